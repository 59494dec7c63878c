"""Where the tracked movers may be over the next seconds. Each has two futures: it goes on, or it stops."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.safety.avoidance.manoeuvres import STEP_S, STEPS
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, row_of, store_row, times
from nprim_models.planners.tracks import NO_TRACKS, Tracks

# These figures were chosen in tuning worlds of the crowds, the cubes and the walkers.
_MAX_MOVERS = 20  # only those that could be met soonest are predicted, which bounds the work
_NEAR_M = 2.5  # a mover is met when it comes this near
_PERSON_M = 1.0  # a mover that is at least this tall,
_SLENDER = 2.5  # and this many times its radius, is taken for a person

_FILTER_S = 0.25  # the time constant of the estimated acceleration
_ABRUPT_MPS2 = 7.0  # a quicker change of velocity is a stop or a reversal, which does not go on
_TRACKER_LAG_S = 0.2  # by which a track's velocity trails that of a mover that accelerates
_KEPT_SHARE = 0.8  # of its acceleration, that a mover is expected to keep
_KEPT_FOR_S = 0.7  # and for how long

# The aircraft plans again with every scan. So what endangers it is a mover's change of course too late to answer.
_REACTION_S = 0.55  # to notice a change and to get out of the way
_LATER_SHARE = 0.12  # of the time beyond that, with which the spread goes on growing
_STOPPED_FOR_S = 0.8  # how long before each moment a mover has stopped, in its second future
_STOP_CHANCE = 0.25  # of that future, against the first
_LEAST_SPREAD_M = 0.04  # for the roughness of a track's outline
_POSITION_SD_SHARE = 0.5  # of the track's deviation, which counts in the spread; its tails are wider than a Gaussian's
_VELOCITY_SD_SHARE = 0.4  # likewise, in the rate at which the spread grows
_TURNING_SHARE = 0.1  # of its speed, which adds to that rate,
_PER_MPS2_S = 0.03  # as does this, for each m/s^2 of its acceleration,
_STARTING_MPS = 0.07  # and this for a person, who may set off in any direction
# A sluggish aircraft has to answer sooner and from farther off, as a person starts or turns at once.
AGILE_LAG_S = 0.06  # of its tilt rate; the figures above are for an aircraft with no more lag than this
_REACTION_PER_LAG = 4.0  # what each further second of lag adds to the time to react,
_STARTING_PER_LAG_MPS2 = 3.5  # and to a person's rate

_ROOM_FOR_THINGS = 0.15  # of the room that a person is given
_UNCROWDED = 5  # with more movers near than this, each is given less room, since there is less to give

NO_PHANTOMS = np.empty((0, 2))


class Prediction(NamedTuple):
    """The futures of the movers near by, a row each, at the steps of a manoeuvre."""

    centres: Array  # (n, STEPS + 1, 3)
    spreads_m: Array  # (n, STEPS + 1): the distance over which the chance of being hit falls by a factor of e
    chances: Array  # (n,): how likely each future is
    sizes_m: Array  # (n, 2): its radius and its half height
    rooms: Array  # (n,): how much it is worth to keep well away from it, up to 1
    room_share: float  # what is left of that worth in a crowd, up to 1
    kept_m: float  # the aircraft's radius and margin
    phantoms_W: Array  # (m, 2): the places, seen from above, from which an untracked person may step out
    reaction_s: float  # that the aircraft needs to notice that, and to begin to brake


class Predictor:
    """Predicts tracks, with an acceleration that it estimates from the changes of their velocities."""

    def __init__(self, lag_s: float = 0.0) -> None:
        """`lag_s` is how long the aircraft's tilt rate takes to follow a command."""
        beyond_s = max(lag_s - AGILE_LAG_S, 0.0)
        self._caution = _REACTION_S + _REACTION_PER_LAG * beyond_s, _STARTING_MPS + _STARTING_PER_LAG_MPS2 * beyond_s
        self._tracks, self._accelerations = NO_TRACKS, np.empty((0, 3))

    def predict(
        self,
        tracks: Tracks,
        time_s: float,
        position: Array,
        speed_mps: float,
        kept_m: float,
        phantoms_W: Array = NO_PHANTOMS,
    ) -> Prediction:
        """Predict, from `time_s` on, the movers that an aircraft at this position and top speed could meet."""
        if tracks is not self._tracks:
            self._tracks, self._accelerations = tracks, _filtered(self._tracks, self._accelerations, tracks)
        aircraft = tuple(position.tolist()), float(speed_mps)
        futures = _predict(tracks, self._accelerations, time_s, *aircraft, *self._caution)
        return Prediction(*futures, kept_m, phantoms_W, self._caution[0])


@compiled
def is_person(radius_m: float, half_height_m: float) -> bool:
    """Return whether a mover of this size is taken for a person."""
    return 2 * half_height_m >= max(_PERSON_M, _SLENDER * radius_m)


@compiled
def _filtered(before: Tracks, before_mps2: Array, tracks: Tracks) -> Array:
    accelerations, elapsed_s = np.zeros((len(tracks.ids), 3)), tracks.time_s - before.time_s
    for i, j in np.ndindex(len(tracks.ids), len(before.ids)):
        if tracks.ids[i] == before.ids[j] and elapsed_s > 0:
            measured = times(1 / elapsed_s, minus(row_of(tracks.velocities_W, i), row_of(before.velocities_W, j)))
            if norm(measured) < _ABRUPT_MPS2:
                last = row_of(before_mps2, j)
                store_row(accelerations, i, plus(last, elapsed_s / (elapsed_s + _FILTER_S), minus(measured, last)))
    return accelerations


@compiled
def _within_reach(tracks: Tracks, time_s: float, position: Vector, speed_mps: float) -> Array:
    """Return the rows of the tracks that could be met within the horizon, the soonest first."""
    meeting_s = np.empty(len(tracks.ids))
    for i in range(len(meeting_s)):
        velocity = row_of(tracks.velocities_W, i)
        east, north, _ = minus(plus(row_of(tracks.centres_W, i), time_s - tracks.time_s, velocity), position)
        apart_m = math.hypot(east, north)
        closing_mps = -(east * velocity[0] + north * velocity[1]) / max(apart_m, 1e-9)
        meeting_s[i] = (apart_m - tracks.radii_m[i] - _NEAR_M) / (speed_mps + max(closing_mps, 0.0))
    return np.argsort(meeting_s)[: min((meeting_s < STEPS * STEP_S).sum(), _MAX_MOVERS)]


@compiled
def _predict(
    tracks: Tracks,
    accelerations: Array,
    time_s: float,
    position: Vector,
    speed_mps: float,
    reaction_s: float,
    starting_mps: float,
) -> tuple[Array, Array, Array, Array, Array, float]:
    near = _within_reach(tracks, time_s, position, speed_mps)
    count, room_share = 2 * len(near), _UNCROWDED / max(len(near), _UNCROWDED)
    centres, spreads_m = np.empty((count, STEPS + 1, 3)), np.empty((count, STEPS + 1))
    chances, sizes_m, rooms = np.ones(count), np.empty((count, 2)), np.zeros(count)
    for row in range(count):
        i, has_stopped = near[row % len(near)], row >= len(near)
        radius_m, half_height_m = tracks.radii_m[i], tracks.half_heights_m[i]
        sizes_m[row, 0], sizes_m[row, 1] = radius_m, half_height_m
        is_human = is_person(radius_m, half_height_m)
        if has_stopped:
            chances[row] = _STOP_CHANCE
        else:
            rooms[row] = (1.0 if is_human else _ROOM_FOR_THINGS) * room_share
        acceleration = row_of(accelerations, i)
        velocity = plus(row_of(tracks.velocities_W, i), _TRACKER_LAG_S, acceleration)
        growth_mps = _VELOCITY_SD_SHARE * tracks.velocity_sd_mps[i] + starting_mps * is_human
        growth_mps += _TURNING_SHARE * norm(velocity) + _PER_MPS2_S * norm(acceleration)
        for k in range(STEPS + 1):
            ahead_s = time_s - tracks.time_s + k * STEP_S
            moving_s, gaining_s = max(ahead_s - _STOPPED_FOR_S * has_stopped, 0.0), min(ahead_s, _KEPT_FOR_S)
            centre = plus(row_of(tracks.centres_W, i), moving_s, velocity)
            store_row(centres[row], k, plus(centre, _KEPT_SHARE * gaining_s * (ahead_s - gaining_s / 2), acceleration))
            unanswered_s = min(ahead_s, reaction_s) + _LATER_SHARE * max(ahead_s - reaction_s, 0.0)
            spreads_m[row, k] = (
                _LEAST_SPREAD_M + _POSITION_SD_SHARE * tracks.position_sd_m[i] + growth_mps * unanswered_s
            )
    return centres, spreads_m, chances, sizes_m, rooms, room_share

"""Where tracked movers may be over the next seconds, and the risk that a path runs among them."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.safety.manoeuvres import STEP_S, STEPS
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, row_of, store_row, times
from nprim_models.planners.tracks import NO_TRACKS, Tracks

P = np.array(
    [
        12.0,  # 0 collision s
        0.6,  # 1 discount time
        0.55,  # 2 reaction
        0.4,  # 3 sd share
        0.10,  # 4 turn share of speed
        0.07,  # 5 walker floor
        0.12,  # 6 later growth
        0.15,  # 7 stop weight
        0.8,  # 8 stop lag
        0.5,  # 9 approach per mps
        0.25,  # 10 comfort weight
        0.7,  # 11 comfort m
        4.5,  # 12 static s
        0.07,  # 13 static m
        0.03,  # 14 effort
        0.04,  # 15 base sigma
        1.0,  # 16 static discount
        0.3,  # 17 room
        0.1,  # 18 vertical
        1.5,  # 19 fence
        2.5,  # 20 fence m
        2.0,  # 21 effort margin
        0.5,  # 22 pos sd
        2.3,  # 23 penetration
        0.1,  # 24 accepted
        0.2,  # 25 lag
        0.7,  # 26 pulled
        0.8,  # 27 share
        0.03,  # 28 spread per pull
        0.4,  # 29 faster
        0.2,  # 30 weight
        0.25,  # 31 filter
        0.15,  # 32 height
        0.3,  # 33 room of others
        5.0,  # 34 cap
    ]
)
_FUTURES = 2
_FAR_SPREADS = 6.0
_PERSON_M = 1.0  # a mover that is at least this tall is taken for a person
_MAX_MOVERS = 20  # the nearest that are considered, which bounds the work


class Prediction(NamedTuple):
    """The futures of the movers near by, a row each. A mover has two: it keeps its velocity, or it stops."""

    centres: Array  # (n, STEPS + 1, 3)
    spreads_m: Array  # (n, STEPS + 1): the distance over which the chance of being hit falls by a factor of e
    costs_s: Array  # (n, STEPS + 1): of touching it then
    sizes_m: Array  # (n, 3): its radius and half height, and the room that it is given
    kept_m: float  # the aircraft's radius and margin
    P: Array


@compiled
def predict(
    tracks: Tracks, accelerations: Array, time_s: float, position: Vector, speed_mps: float, kept_m: float, P: Array
) -> Prediction:
    """Predict, from `time_s` on, the movers that an aircraft at this position and top speed could meet."""
    meeting_s = np.empty(len(tracks.ids))
    for i in range(len(meeting_s)):
        velocity = row_of(tracks.velocities_W, i)
        offset = minus(plus(row_of(tracks.centres_W, i), time_s - tracks.time_s, velocity), position)
        apart_m = math.hypot(offset[0], offset[1])
        closing_mps = -(offset[0] * velocity[0] + offset[1] * velocity[1]) / max(apart_m, 1e-9)
        meeting_s[i] = (apart_m - tracks.radii_m[i] - 2.5) / (speed_mps + max(closing_mps, 0.0))
    near = np.argsort(meeting_s)[: min((meeting_s < STEPS * STEP_S).sum(), _MAX_MOVERS)]
    centres, sizes_m = np.empty((_FUTURES * len(near), STEPS + 1, 3)), np.zeros((_FUTURES * len(near), 3))
    spreads_m, costs_s = np.empty(centres.shape[:2]), np.empty(centres.shape[:2])
    for row in range(len(centres)):
        i, future = near[row % len(near)], row // len(near)
        centre, velocity, pull = row_of(tracks.centres_W, i), row_of(tracks.velocities_W, i), row_of(accelerations, i)
        is_person = 2 * tracks.half_heights_m[i] >= max(_PERSON_M, 2.5 * tracks.radii_m[i])
        unsure_mps = P[3] * tracks.velocity_sd_mps[i] + P[4] * norm(velocity) + P[5] * is_person + P[28] * norm(pull)
        store_row(sizes_m, row, (tracks.radii_m[i], tracks.half_heights_m[i], (1.0 if is_person else P[33]) * (not future)))
        velocity = plus(velocity, P[25], pull)
        for k in range(STEPS + 1):
            ahead_s = time_s - tracks.time_s + k * STEP_S
            unanswered_s = min(ahead_s, P[2]) + P[6] * max(ahead_s - P[2], 0.0)
            pulled_s = min(ahead_s, P[26])
            place = plus(plus(centre, ahead_s, velocity), P[27] * pulled_s * (ahead_s - pulled_s / 2), pull)
            store_row(centres[row], k, plus(place, (0.0, -1.0, P[29])[future] * min(ahead_s, P[8]), velocity))
            spreads_m[row, k] = P[15] + P[22] * tracks.position_sd_m[i] + unsure_mps * unanswered_s
            costs_s[row, k] = (1.0, P[7], P[30])[future] * P[0] * math.exp(-k * STEP_S / P[1])
    return Prediction(centres, spreads_m, costs_s, sizes_m, kept_m, P)


@compiled
def add_risks(prediction: Prediction, path: Array, first: int, last: int, peaks_s: Array, allowed_s: float) -> float:
    """Judge the steps of a path (STEPS + 1, 3) that end at `first` up to but not including `last`.

    Raises each future's peak risk in `peaks_s`, and returns the cost of the speed with which those steps pass people.
    """
    centres, spreads_m, costs_s, sizes_m, kept_m, P = prediction
    crowding_s = 0.0
    for i in range(len(centres)):
        allowed_s += peaks_s[i]
        radius_m, half_height_m, room = row_of(sizes_m, i)
        x, y = path[first - 1, 0] - centres[i, first - 1, 0], path[first - 1, 1] - centres[i, first - 1, 1]
        for k in range(first, last):
            last_x, last_y, x, y = x, y, path[k, 0] - centres[i, k, 0], path[k, 1] - centres[i, k, 1]
            far_m = radius_m + kept_m + max(_FAR_SPREADS * spreads_m[i, k], 4 * P[11] * (room > 0))
            if min(x * x + y * y, last_x * last_x + last_y * last_y) > far_m**2:
                continue
            dx, dy = x - last_x, y - last_y
            back = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
            apart_m = math.sqrt((x - back * dx) ** 2 + (y - back * dy) ** 2)
            level_m, vertical_m = apart_m - radius_m, abs(path[k, 2] - centres[i, k, 2]) - half_height_m
            gap_m = max(level_m, vertical_m) if min(level_m, vertical_m) < 0 else math.sqrt(level_m**2 + vertical_m**2)
            spreads = (gap_m - kept_m) / spreads_m[i, k]
            own_x, own_y = path[k, 0] - path[k - 1, 0], path[k, 1] - path[k - 1, 1]
            if spreads < _FAR_SPREADS:
                toward_mps = -(own_x * last_x + own_y * last_y) / (STEP_S * math.sqrt(last_x**2 + last_y**2 + 1e-9))
                chance = math.exp(-spreads) if spreads > 0 else 1 - P[23] * spreads
                peaks_s[i] = max(peaks_s[i], costs_s[i, k] * chance * (1 + P[9] * max(toward_mps, 0.0)) / 2)
            if room:
                nearness = max(1 - max(gap_m - kept_m, 0.0) / (4 * P[11]), 0.0) ** 4
                crowding_s += room * P[10] * nearness * (STEP_S + (own_x**2 + own_y**2) / STEP_S / 2) * costs_s[i, k] / P[0]
        allowed_s -= peaks_s[i]
        if crowding_s > allowed_s:
            return np.inf
    return crowding_s


@compiled
def path_risk_s(prediction: Prediction, path: Array) -> float:
    """Return the risk of a whole path (STEPS + 1, 3), as the time that is worth spending to avoid it."""
    peaks_s = np.zeros(len(prediction.centres))
    return add_risks(prediction, path, 1, STEPS + 1, peaks_s, np.inf) + peaks_s.sum()


class Accelerations:
    """Estimates each track's acceleration from the changes of its velocity."""

    def __init__(self) -> None:
        self._tracks, self._mps2 = NO_TRACKS, np.empty((0, 3))

    def of(self, tracks: Tracks) -> Array:
        """Return the accelerations (n, 3) of these tracks, which are the same as the last or newer."""
        if tracks is not self._tracks and (tracks.time_s != self._tracks.time_s or len(tracks.ids) != len(self._mps2)):
            self._tracks, self._mps2 = tracks, _filtered(self._tracks, self._mps2, tracks, P)
        return self._mps2


@compiled
def _filtered(before: Tracks, before_mps2: Array, tracks: Tracks, P: Array) -> Array:
    accelerations, elapsed_s = np.zeros((len(tracks.ids), 3)), tracks.time_s - before.time_s
    for i, j in np.ndindex(len(tracks.ids), len(before.ids)):
        if tracks.ids[i] == before.ids[j] and elapsed_s > 0:
            pull = times(1 / elapsed_s, minus(row_of(tracks.velocities_W, i), row_of(before.velocities_W, j)))
            if norm(pull) < 7.0:
                last = row_of(before_mps2, j)
                store_row(accelerations, i, plus(last, elapsed_s / (elapsed_s + P[31]), minus(pull, last)))
    return accelerations

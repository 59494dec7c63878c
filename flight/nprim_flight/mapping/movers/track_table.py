"""The table of tracks, and the constant-velocity Kalman filter of each."""

import math
from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Vector, norm, vector_at

MAX_TRACKS = 160  # tentative ones included; this bounds the work
NO_TRACK = -1
_WALKING_NOISE_M2PS3 = 0.4  # the spectral density of a mover's acceleration on a level axis
_NOISE_PER_S = 0.12  # what each m^2/s^2 of its squared speed adds, since fast things also turn harder
_FLOATING_NOISE_M2PS3 = 0.2  # likewise on every axis for one that floats, which has no foothold to push against
_SURPRISE_SIGMAS = 3.0  # an innovation beyond this is a manoeuvre, such as a stop or a reversal
_MANOEUVRE_S = 0.12  # how long ago such a manoeuvre is taken to have begun: a little over a scan
_UNCLEAN_SHARE = 0.15  # of that change of velocity, which is allowed for even if the measurement is in doubt
_FIXTURE_HITS = 4  # a tentative track with this many is a fixture, such as a trunk,
_FIXED_WITHIN_M = 0.15  # if it has travelled less than this,
_FIXED_BELOW_MPS = 0.4  # and is slower than this

Track = Any  # a record of TRACK, whose fields compiled code reads as attributes
TRACK = np.dtype(
    [
        ("id", np.int64),  # zero marks a free row
        ("state", float, 6),  # the position and the velocity of its centre
        ("covariance", float, (6, 6)),
        ("travel_W", float, 3),  # the fading integral of its velocity, to which a jump of its outline adds little
        ("place_W", float, 3),  # where a mover has been since `stood_s`
        ("stood_s", float),
        ("width_m", float),  # across the line of sight
        ("height_m", float),  # of all that has been seen of it
        ("radius_m", float),  # that encloses its returns
        ("seen_s", float),
        ("until_s", float),  # when a mover goes back into the map, unless it is seen to move again
        ("doubts", np.int64),  # hits that have not shown that, since it was last lost or last moved without proof
        ("hits", np.int64),  # scans in which it gave returns
        ("whole_hits", np.int64),  # those that showed both its sides
        ("clean_hits", np.int64),  # the last ones in a row whose outline fitted it
        ("absences", np.int64),  # scans since the last hit that saw through its place
        ("evidence", float),  # of motion
        ("hidden_side", float),  # at the last hit: 1 if only its left side was hidden, -1 if only its right, or 0
        ("is_mover", np.bool_),  # otherwise it is tentative, and its returns go into the obstacle map
        ("is_solid", np.bool_),  # at the last hit, it was no wire, twig or ring
        ("is_top_known", np.bool_),
        ("is_bottom_known", np.bool_),
        ("is_short", np.bool_),  # only then is its vertical velocity estimated
        ("kept", np.int64),  # the number of its last returns that are kept
    ],
    align=True,
)


@inlined
def centre_of(track: Track) -> Vector:
    return track.state[0], track.state[1], track.state[2]


@inlined
def velocity_of(track: Track) -> Vector:
    return track.state[3], track.state[4], track.state[5]


@inlined
def is_mover(track: Track) -> bool:
    """Return whether a row holds a mover."""
    return track.id != 0 and track.is_mover


@inlined
def is_floating(track: Track) -> bool:
    """Return whether a track is short, and free space has been seen under it."""
    return track.is_short and track.is_bottom_known


@compiled
def travel_m(track: Track) -> float:
    """Return how far a track has lately come."""
    return norm(vector_at(track.travel_W, 0))


@compiled
def is_fixture(track: Track) -> bool:
    """Return whether a tentative track has stayed in its place for some time."""
    is_still = travel_m(track) < _FIXED_WITHIN_M and norm(velocity_of(track)) < _FIXED_BELOW_MPS
    return is_still and track.hits >= _FIXTURE_HITS and not track.is_mover


@compiled
def level_sd(track: Track, first: int) -> float:
    """Return the deviation in the worst level direction: of the position if `first` is 0, or the velocity if 3."""
    xx, yy = track.covariance[first, first], track.covariance[first + 1, first + 1]
    return math.sqrt((xx + yy) / 2 + math.sqrt((xx - yy) ** 2 / 4 + track.covariance[first, first + 1] ** 2))


@compiled
def predict(track: Track, elapsed_s: float) -> None:
    """Move a track on in time."""
    state, covariance = track.state, track.covariance
    walking_m2ps3 = _WALKING_NOISE_M2PS3 + _NOISE_PER_S * (state[3] ** 2 + state[4] ** 2)
    for axis in range(3):
        state[axis] += elapsed_s * state[axis + 3]
        for other in range(6):
            covariance[axis, other] += elapsed_s * covariance[axis + 3, other]
    for axis in range(3):
        for other in range(6):
            covariance[other, axis] += elapsed_s * covariance[other, axis + 3]
        noise = walking_m2ps3 if axis < 2 and not is_floating(track) else _FLOATING_NOISE_M2PS3
        noise *= axis < 2 or track.is_short
        covariance[axis, axis] += noise * elapsed_s**3 / 3
        covariance[axis, axis + 3] += noise * elapsed_s**2 / 2
        covariance[axis + 3, axis] += noise * elapsed_s**2 / 2
        covariance[axis + 3, axis + 3] += noise * elapsed_s


@compiled
def correct(track: Track, way: Vector, innovation_m: float, sd_m: float, age_s: float, is_clean: bool) -> None:
    """Take in a measurement of the centre along a unit vector, which was made `age_s` ago.

    A surprise is put down to a manoeuvre if the measurement is clean, and otherwise to an error of the position.
    """
    row = way[0], way[1], way[2], -age_s * way[0], -age_s * way[1], -age_s * way[2]
    if innovation_m**2 > _SURPRISE_SIGMAS**2 * _variance(track, row, sd_m):
        step_mps = innovation_m / (_MANOEUVRE_S + age_s)
        _allow_for_step(track, way, innovation_m, step_mps * (1.0 if is_clean else _UNCLEAN_SHARE))
    _update(track, row, innovation_m, sd_m)


@compiled
def correct_velocity(track: Track, way: Vector, innovation_mps: float, sd_mps: float) -> None:
    """Take in a measurement of the velocity along a unit vector, which shows that there has been a manoeuvre."""
    _allow_for_step(track, way, _MANOEUVRE_S * innovation_mps, innovation_mps)
    _allow_for_step(track, way, _MANOEUVRE_S * innovation_mps / 2, 0.0)  # when it began is not known
    _update(track, (0.0, 0.0, 0.0, way[0], way[1], way[2]), innovation_mps, sd_mps)


@compiled
def _allow_for_step(track: Track, way: Vector, step_m: float, step_mps: float) -> None:
    steps = step_m, step_mps
    for i in range(6):
        for j in range(6):
            track.covariance[i, j] += steps[i // 3] * way[i % 3] * steps[j // 3] * way[j % 3]


@compiled
def _variance(track: Track, row: tuple[float, ...], sd: float) -> float:
    """Return the variance of the innovation of a measurement with this row of the observation matrix."""
    variance = sd**2
    for i in range(6):
        for j in range(6):
            variance += row[i] * track.covariance[i, j] * row[j]
    return variance


@compiled
def _update(track: Track, row: tuple[float, ...], innovation: float, sd: float) -> None:
    state, covariance, spread, weight = track.state, track.covariance, np.zeros(6), 1 / _variance(track, row, sd)
    for i in range(6):
        for j in range(6):
            spread[i] += covariance[i, j] * row[j]
    for i in range(6):
        state[i] += weight * spread[i] * innovation
        for j in range(6):
            covariance[i, j] -= weight * spread[i] * spread[j]

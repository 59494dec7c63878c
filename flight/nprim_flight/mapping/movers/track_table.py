"""The table of tracks, and the constant-velocity Kalman filter of each."""

import math
from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Vector, norm, vector_at

MAX_TRACKS = 160  # tentative ones included; this bounds the work
NO_TRACK = -1
_WALKING_NOISE_M2PS3 = 0.5  # the spectral density of a mover's acceleration on a level axis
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
    for axis in range(3):
        state[axis] += elapsed_s * state[axis + 3]
        for other in range(6):
            covariance[axis, other] += elapsed_s * covariance[axis + 3, other]
    for axis in range(3):
        for other in range(6):
            covariance[other, axis] += elapsed_s * covariance[other, axis + 3]
        noise = _WALKING_NOISE_M2PS3 if axis < 2 and not is_floating(track) else _FLOATING_NOISE_M2PS3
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
    state, covariance = track.state, track.covariance
    row = way[0], way[1], way[2], -age_s * way[0], -age_s * way[1], -age_s * way[2]
    spread = _times_row(track, row)
    variance_m2 = sd_m**2
    for i in range(6):
        variance_m2 += row[i] * spread[i]
    if innovation_m**2 > _SURPRISE_SIGMAS**2 * variance_m2:
        step = innovation_m / (_MANOEUVRE_S + age_s)
        change = _MANOEUVRE_S + age_s, 1.0 if is_clean else _UNCLEAN_SHARE
        for i in range(6):
            for j in range(6):
                covariance[i, j] += step**2 * change[i // 3] * way[i % 3] * change[j // 3] * way[j % 3]
        spread = _times_row(track, row)
        variance_m2 = sd_m**2
        for i in range(6):
            variance_m2 += row[i] * spread[i]
    for i in range(6):
        state[i] += spread[i] * innovation_m / variance_m2
        for j in range(6):
            covariance[i, j] -= spread[i] * spread[j] * (1 / variance_m2)


@inlined
def _times_row(track: Track, row: tuple[float, ...]) -> tuple[float, ...]:
    return (
        _entry(track, 0, row),
        _entry(track, 1, row),
        _entry(track, 2, row),
        _entry(track, 3, row),
        _entry(track, 4, row),
        _entry(track, 5, row),
    )


@compiled
def _entry(track: Track, i: int, row: tuple[float, ...]) -> float:
    total = 0.0
    for j in range(6):
        total += track.covariance[i, j] * row[j]
    return total

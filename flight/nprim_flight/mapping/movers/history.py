"""The range images of the last second and a half, and what they say of a place: free, on a surface, or unknown."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, axes_in, locate
from nprim_models.core.blocks import as_columns, columns, in_axes
from nprim_models.core.compiling import borrowing, compiled
from nprim_models.core.geometry import Array, Vector, minus, row_of
from nprim_models.core.simd import SIMD_WIDTH, bits, broadcast, gather, smallest

KEPT_SCANS = 16  # older free space is no evidence of motion, since the pose may have drifted since
CELL_RAD = math.radians(2)  # of the range images
ENTERED, GLIMPSED, PASSED, SETTLED, PASTS = 1, 2, 4, 8, 16  # the bits of what `survey` returns, and their bound
BEYOND_M = 0.2  # how far rays must pass a place for it to be free: well over the errors of range and position
_BEFORE_SURFACE_M = 0.1  # a place this far in front of a cell's nearest return still lies on that surface,
_BEHIND_SURFACE_M = 0.25  # and so does one this far behind it, since surfaces slant
_SURVEYED_LAGS = 15, 14, 12, 10, 8, 6, 5, 4, 3, 2, 1  # scans back, from the oldest


class History(NamedTuple):
    """A ring of scans. Scan number `n` lies in row `n % KEPT_SCANS` of each array, which has a column for each cell."""

    fov: FieldOfView
    poses: Array
    seen_m: Array  # how far the sensor saw; zero where it saw nothing
    free_m: Array  # how far space was free beyond doubt
    still_m: Array  # the range of the nearest return, or minus infinity if that is the ground's or a mover's
    owners: Array  # the id of the track that has that return, or zero
    nearest_W: Array  # that return, if it has an owner


def empty_history(fov: FieldOfView) -> History:
    """Return a history in which nothing has been seen."""
    shape = KEPT_SCANS, int(fov.rows * fov.columns) + 1
    images = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.full(shape, -np.inf, np.float32)
    return History(fov, np.zeros((KEPT_SCANS, 4, 3)), *images, np.zeros(shape, np.int32), np.empty((*shape, 3)))


@borrowing
def _beyond_m(fov: FieldOfView, poses: Array, images: Array, scan: int, place_W: Vector) -> float:
    pose = poses[scan % KEPT_SCANS]
    x, y, z = minus(place_W, row_of(pose, 3))
    cell, range_m = locate(fov, in_axes(axes_in(pose), (broadcast(x), broadcast(y), broadcast(z))))
    return images[scan % KEPT_SCANS, int(smallest(cell))] - smallest(range_m)


@borrowing
def seen_past_m(history: History, scan: int, place_W: Vector) -> float:
    """Return how far beyond a place the rays of its own cell went. It is negative if the place was not seen."""
    return _beyond_m(history.fov, history.poses, history.seen_m, scan, place_W)


@borrowing
def is_seen_through(history: History, scan: int, place_W: Vector) -> bool:
    """Return whether the rays of a place's own cell passed it in this scan and in the one before."""
    return seen_past_m(history, scan, place_W) > BEYOND_M and seen_past_m(history, scan - 1, place_W) > BEYOND_M


@borrowing
def was_free(history: History, scan: int, place_W: Vector) -> bool:
    """Return whether a scan saw a place to be free beyond doubt."""
    return _beyond_m(history.fov, history.poses, history.free_m, scan, place_W) > 0


@compiled
def survey(history: History, scan: int, places_W: Array) -> Array:
    """Return what the scans before this one say of each of the places (n, 3), at which there is now a return.

    Each is a sum of these bits:
        ENTERED: Two saw it free, and none before them saw a still surface there.
        GLIMPSED: At least one did. That is not enough for a beam, which can lie in a gap of the Mid-360's pattern.
        PASSED: As ENTERED, but by the rays of its own cell alone, which also pass the edges of still things.
        SETTLED: One saw a still surface there, and it is not ENTERED.
    """
    fov, poses, seen_m, free_m, still_m = history.fov, history.poses, history.seen_m, history.free_m, history.still_m
    origin, pasts = row_of(poses[scan % KEPT_SCANS], 3), np.empty(len(places_W), np.uint8)
    places = as_columns(places_W, origin)
    for first in range(0, len(places_W), SIMD_WIDTH):
        (x, y, z), once, twice, surface = columns(places, first), 0, 0, 0  # a bit for each place
        passed_once = passed_twice = glimpsed = 0
        for lag in _SURVEYED_LAGS:
            row = (scan - lag) % KEPT_SCANS
            east, north, up = minus(row_of(poses[row], 3), origin)
            cell, range_m = locate(fov, in_axes(axes_in(poses[row]), (x - east, y - north, z - up)))
            free, behind_m = bits(range_m < gather(free_m, (row, 0), cell)), range_m - gather(still_m, (row, 0), cell)
            once, twice = once | free, twice | (once & free & ~surface)
            glimpsed |= free & ~surface
            passed = bits(range_m + BEYOND_M < gather(seen_m, (row, 0), cell))
            passed_once, passed_twice = passed_once | passed, passed_twice | (passed_once & passed & ~surface)
            surface |= bits((behind_m > -_BEFORE_SURFACE_M) & (behind_m < _BEHIND_SURFACE_M))
        for lane in range(min(SIMD_WIDTH, len(places_W) - first)):
            past = ENTERED if twice >> lane & 1 else SETTLED * (surface >> lane & 1)
            pasts[first + lane] = past | GLIMPSED * (glimpsed >> lane & 1) | PASSED * (passed_twice >> lane & 1)
    return pasts


@borrowing
def unsettle(history: History, track_id: int) -> None:
    """Strike a new mover from the still surfaces, or its own earlier returns would make its places SETTLED."""
    owners, still_m = history.owners.reshape(-1), history.still_m.reshape(-1)
    for i in range(len(owners)):
        still_m[i] = np.float32(-np.inf) if owners[i] == track_id else still_m[i]


@compiled
def is_all_round(fov: FieldOfView) -> bool:
    """Return whether the first and the last column of the images are neighbours."""
    return fov.half_width_rad > math.pi - CELL_RAD / 2

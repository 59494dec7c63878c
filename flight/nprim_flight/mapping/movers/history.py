"""The range images of the last second and a half, and what they say of a place: free, on a surface, or unknown."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, axes_in, locate
from nprim_models.core.blocks import in_axes
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.simd import broadcast, smallest

KEPT_SCANS = 16  # older free space is no evidence of motion, since the pose may have drifted since
CELL_RAD = math.radians(2)  # of the range images
NOBODY = -1  # the owner of a cell that is empty, or shows the ground
BACKGROUND = 0  # the owner of a cell that shows a surface with no track. Any other owner is a track's id
_ID_SLOTS = 4096  # more than the tracks that can begin within the kept scans
_BEYOND_M = 0.2  # how far rays must pass a place for it to be free: well over the errors of range and position
_BEFORE_SURFACE_M = 0.1  # a place this far in front of a cell's nearest return still lies on that surface,
_BEHIND_SURFACE_M = 0.25  # and so does one this far behind it, since surfaces slant
_SETTLED_LAGS = 2, 5, 9, 14  # the scans back at which a surface is looked for


class History(NamedTuple):
    """A ring of scans. Scan number `n` lies in row `n % KEPT_SCANS` of each array."""

    fov: FieldOfView
    images: Array  # in each cell, how far the sensor saw; zero where it saw nothing
    owners: Array  # of each cell's nearest return
    nearest_W: Array  # (KEPT_SCANS, cells, 3): that return, if it has an owner
    poses: Array
    is_mover: Array  # for each `id_slot`, whether that track is a mover, or was one when it ended


def empty_history(fov: FieldOfView) -> History:
    """Return a history in which nothing has been seen."""
    shape = KEPT_SCANS, int(fov.rows * fov.columns) + 1
    images, owners = np.zeros(shape, np.float32), np.full(shape, NOBODY, np.int32)
    return History(fov, images, owners, np.empty((*shape, 3)), np.zeros((KEPT_SCANS, 4, 3)), np.zeros(_ID_SLOTS, bool))


@inlined
def id_slot(owner: int) -> int:
    """Return the place of a track's id, or of BACKGROUND, in `History.is_mover`."""
    return 1 + owner % (_ID_SLOTS - 1) if owner else 0


@compiled
def project(fov: FieldOfView, poses: Array, row: int, place_W: Vector) -> tuple[int, float]:
    """Return a place's cell in the image of this row, and its range."""
    x, y, z = place_W[0] - poses[row, 3, 0], place_W[1] - poses[row, 3, 1], place_W[2] - poses[row, 3, 2]
    cell, range_m = locate(fov, in_axes(axes_in(poses[row]), (broadcast(x), broadcast(y), broadcast(z))))
    return int(smallest(cell)), float(smallest(range_m))


@compiled
def seen_past_m(history: History, scan: int, place_W: Vector) -> float:
    """Return how far beyond a place the rays of its own cell went. It is negative if the place was not seen."""
    cell, range_m = project(history.fov, history.poses, scan % KEPT_SCANS, place_W)
    return history.images[scan % KEPT_SCANS, cell] - range_m


@compiled
def was_free(history: History, scan: int, place_W: Vector) -> bool:
    """Return whether the rays of a place's cell, and of the eight around it, all passed well beyond it."""
    row, fov, images = scan % KEPT_SCANS, history.fov, history.images
    cell, range_m = project(fov, history.poses, row, place_W)
    if images[row, cell] < range_m + _BEYOND_M:
        return False
    width = int(fov.columns)
    up, across = cell // width, cell % width
    if not (0 < up < fov.rows - 1 and (is_all_round(fov) or 0 < across < width - 1)):
        return False
    for first in range((up - 1) * width, (up + 2) * width, width):
        for column in ((across + width - 1) % width, across, (across + 1) % width):
            if images[row, first + column] < range_m + _BEYOND_M:
                return False
    return True


@compiled
def is_settled(history: History, scan: int, place_W: Vector) -> bool:
    """Return whether scans before this one showed a surface at a place that was no mover's, and none saw past it."""
    is_surface = False
    for lag in _SETTLED_LAGS:
        row = (scan - lag) % KEPT_SCANS
        cell, range_m = project(history.fov, history.poses, row, place_W)
        beyond_m = history.images[row, cell] - range_m
        if beyond_m > _BEYOND_M and was_free(history, scan - lag, place_W):
            return False
        owner = history.owners[row, cell]
        if -_BEHIND_SURFACE_M < beyond_m < _BEFORE_SURFACE_M and owner != NOBODY:
            is_surface |= not history.is_mover[id_slot(owner)]
    return is_surface


@compiled
def is_all_round(fov: FieldOfView) -> bool:
    """Return whether the first and the last column of the images are neighbours."""
    return fov.half_width_rad > math.pi - CELL_RAD / 2

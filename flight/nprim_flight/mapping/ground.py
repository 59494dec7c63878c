"""An elevation map of the ground, out to the lidar's full range.

A lidar that looks ahead sees a place only from about twice the aircraft's height away, which is beyond the range of
the obstacle map. So this map keeps, for each upright column, its lowest surface and whether anything stands over that.
"""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.core.frame_change import FrameChange
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, minus, norm, row_of, vector_at

CELL_M = 0.25  # the width of a column
REACH_M = 38.0  # the Mid-360 sees 40 m, and the grid repeats after twice that
_CELLS = 320  # columns along each side of the grid, which wraps around every 80 m
_OVERHEAD_M = 0.5  # what is higher than this above the aircraft is not in the way down
RELIEF_M = 0.15  # of ground that counts as even: grass, and the lidar's noise
_ATTITUDE_ERROR_RAD = 0.01  # of the estimate, which lifts or lowers a return in proportion to its range
_RENEWED_AFTER_S = 15.0  # a column that is seen again after this long starts afresh, since the estimate drifts
_FORGOTTEN_AFTER_S = 120.0  # a column that has not been seen for this long counts as unseen
_AVERAGED_RETURNS = 20.0  # a column's level is a running mean over about this many
_STANDING_RETURNS = 1.5  # more are needed before an obstacle counts, since one alone may be dust
_DOUBT_PER_RETURN = 0.05  # from the ground under it; a 2 cm wire returns a quarter as often as its column's ground
# The fields of a column.
_INDEX_X, _INDEX_Y, _SEEN_S, _LEVEL, _WEIGHT, _RETURNS, _NEAREST, _STANDING, _LOWEST_STANDING = range(9)


class Patch(NamedTuple):
    """A square of the map's columns, flattened row by row. Heights are NaN where nothing was seen."""

    places_W: Array  # (n * n, 2)
    level_m: Array  # of the lowest surface
    standing_m: Array  # of the lowest thing over that surface; infinite where there is none


class GroundMap:
    """A rolling grid of columns around the aircraft."""

    def __init__(self) -> None:
        self._columns = np.full((_CELLS, _CELLS, _LOWEST_STANDING + 1), np.nan)
        self._to_world = FrameChange()
        self._time_s = 0.0

    def add(self, time_s: float, position_W: Array, returns_W: Array) -> None:
        """Take a scan's returns (n, 3) at any range, and the aircraft's position at that time."""
        self._time_s, to_map = time_s, self._to_world.inverse
        _add(self._columns, time_s, to_map.points(position_W), to_map.points(returns_W))

    def follow(self, change: FrameChange) -> None:
        """Move the map with the world frame after a reset of the estimator."""
        self._to_world = self._to_world.then(change)

    def patch(self, centre_W: Array, radius_m: float) -> Patch:
        """Return the square of columns that reaches `radius_m` from the one that holds the centre."""
        half = math.ceil(radius_m / CELL_M)
        middle = np.floor(self._to_world.inverse.points(centre_W)[:2] / CELL_M).astype(int)
        indices = middle + np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1).T
        columns = self._columns[indices[:, 0] % _CELLS, indices[:, 1] % _CELLS]
        is_known = (columns[:, :2] == indices).all(axis=1) & (columns[:, _SEEN_S] > self._time_s - _FORGOTTEN_AFTER_S)
        level_m = np.where(is_known, columns[:, _LEVEL], np.nan)
        standing_m = np.where(
            is_known & (columns[:, _STANDING] > _STANDING_RETURNS), columns[:, _LOWEST_STANDING], np.inf
        )
        places_W = self._to_world.points(np.column_stack([(indices + 0.5) * CELL_M, np.zeros(len(indices))]))
        return Patch(
            places_W[:, :2].copy(), level_m + self._to_world.shift_m[2], standing_m + self._to_world.shift_m[2]
        )

    def height_m(self, position_W: Array) -> float:
        """Return the height above the ground directly under this position, or NaN if none was seen there."""
        levels_m = self.patch(position_W, CELL_M).level_m
        return float(position_W[2] - np.fmin.reduce(levels_m))


@compiled
def _add(columns: Array, time_s: float, position: Array, returns: Array) -> None:
    for i in range(len(returns)):
        x, y, z = point = row_of(returns, i)
        range_m = norm(minus(point, vector_at(position, 0)))
        if not (z < position[2] + _OVERHEAD_M and range_m < REACH_M):
            continue
        index_x, index_y, weight = math.floor(x / CELL_M), math.floor(y / CELL_M), 1 / (1 + range_m**2)
        column = columns[index_x % _CELLS, index_y % _CELLS]
        is_same = column[_INDEX_X] == index_x and column[_INDEX_Y] == index_y
        if not is_same or time_s - column[_SEEN_S] > _RENEWED_AFTER_S:
            column[_INDEX_X], column[_INDEX_Y], column[_STANDING], column[_LOWEST_STANDING] = (
                index_x,
                index_y,
                0,
                np.inf,
            )
            column[_LEVEL], column[_WEIGHT], column[_RETURNS], column[_NEAREST] = z, 0, 0, range_m
        column[_SEEN_S] = time_s
        rise_m, tolerance_m = z - column[_LEVEL], RELIEF_M + _ATTITUDE_ERROR_RAD * (range_m + column[_NEAREST])
        if rise_m > tolerance_m:
            _note_standing(column, z, 1.0)
        elif rise_m < -tolerance_m:  # what was taken for the ground stands over it
            _note_standing(column, column[_LEVEL], column[_RETURNS])
            column[_LEVEL], column[_WEIGHT], column[_RETURNS], column[_NEAREST] = z, weight, 1, range_m
        else:
            column[_WEIGHT] = min(column[_WEIGHT], _AVERAGED_RETURNS * weight) + weight
            column[_LEVEL] += rise_m * weight / column[_WEIGHT]
            column[_RETURNS], column[_NEAREST] = column[_RETURNS] + 1, min(column[_NEAREST], range_m)
            column[_STANDING] -= _DOUBT_PER_RETURN
            if column[_STANDING] <= 0:
                column[_STANDING], column[_LOWEST_STANDING] = 0, np.inf


@compiled
def _note_standing(column: Array, height_m: float, returns: float) -> None:
    column[_STANDING] = min(column[_STANDING] + returns, _AVERAGED_RETURNS)
    column[_LOWEST_STANDING] = min(column[_LOWEST_STANDING], height_m)

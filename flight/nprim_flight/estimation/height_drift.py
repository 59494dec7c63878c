"""Finds by how much the aircraft has sunk without its estimate showing it, as it does on ordinary GPS.

Ground that is seen again, higher in the estimate's frame than before, shows drift. Ground that is higher when it is
first seen is terrain. A lidar that is tilted from its stated mount also makes the ground seem to rise as it comes
nearer, and no scan tells that from drift. So the correction only ever lifts the aircraft, and only while it is low.
"""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.core.frame_change import FrameChange
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array

_CELL_M = 0.25  # the width of a cell
_RANGE_M = 15.0  # horizontally: the ground is in view from up to 7 m, and 0.1 degrees of tilt move it by 3 cm
_CELLS = 128  # along each side of the grid, which wraps around every 32 m
_FLAT_M = 0.15  # a cell whose returns span more height than this holds a trunk or a step
_SAME_M = 0.3  # a cell that has moved by more since the last scan shows another surface
_RENEWED_AFTER_S = 15.0  # a cell that is seen again after this long starts afresh
_MIN_CELLS = 30  # that must be seen again, for a scan to say anything of the drift
_UNDER_CELLS = 6  # to each side: from the ground, the nearest ground in view is about 1 m away
_NOISE_M = 0.1  # of drift that is left uncorrected, so that a good estimate is flown as it is
_HIGHEST_KEPT_M = 4.0  # a flight higher above its take-off than this is probably over higher ground
_CATCH_UP_MPS = 0.03  # for earlier drift, over rising ground. Slow, since it moves the aircraft within its map
# The fields of a cell. Its level is free of drift; the lowest and the highest return are those of its last scan.
_INDEX_X, _INDEX_Y, _LEVEL, _SEEN_S, _LOWEST, _HIGHEST = range(6)


class Sinking(NamedTuple):
    """What the scans show of the drift in height."""

    sunk_m: float = 0.0  # how far the aircraft is below the height that PX4 estimates; negative if it is above
    correction_m: float = 0.0  # the part of that which is to be taken off the estimate


class HeightDrift:
    """Compares each scan with the ground seen before. `sinking` counts from `start` on.

    Args:
        take_off_m: The height of the aircraft's climb.
        radius_m: Its radius, which stands in for the height of its legs.
    """

    def __init__(self, take_off_m: float, radius_m: float) -> None:
        self.sinking = Sinking()
        self._ground_m, self._take_off_m, self._radius_m = math.nan, take_off_m, radius_m
        self._cells = np.full((_CELLS, _CELLS, _HIGHEST + 1), np.nan)
        self._drift_m = 0.0  # the sum of all steps, which levels the cells
        self._under_m = math.nan  # the level of the ground that was last known under the aircraft
        self._time_s, self._corrected_m = math.inf, 0.0  # of the last scan

    def start(self, ground_m: float) -> None:
        """Begin a flight, whose goals count from this estimated height of the aircraft as it stands."""
        self._ground_m = ground_m

    def follow(self, change: FrameChange) -> None:
        """Start the grid afresh after a reset of the estimator, whose step is no drift."""
        self._cells[:] = np.nan
        self._ground_m, self._under_m = self._ground_m + change.shift_m[2], self._under_m + change.shift_m[2]

    def add(self, time_s: float, position_W: Array, returns_W: Array, corrected_m: float) -> float:
        """Take a scan, and update `sinking`.

        Args:
            time_s: The scan's time.
            position_W: The aircraft's position then.
            returns_W: (n, 3) The returns at any range.
            corrected_m: The correction that has already been taken off those heights.

        Returns:
            By how much the ground has risen since the last scan, in the frame that the returns are given in.
        """
        step_m = _compare(self._cells, time_s, position_W, returns_W, corrected_m - self._drift_m)
        self._drift_m += step_m
        if math.isfinite(under_m := _level_under(self._cells, position_W)):
            self._under_m = under_m
        if math.isfinite(self._ground_m):
            self._correct(position_W, step_m, max(0.0, time_s - self._time_s))
        risen_m = step_m - (corrected_m - self._corrected_m)
        self._time_s, self._corrected_m = time_s, corrected_m
        return risen_m

    def _correct(self, position_W: Array, step_m: float, elapsed_s: float) -> None:
        sunk_m, correction_m = self.sinking
        # The height over the ground that a flight on level ground would have, less the one that it has uncorrected.
        meant_m = min(max(self._take_off_m, position_W[2] - self._ground_m), _HIGHEST_KEPT_M) + self._radius_m
        short_m = np.nan_to_num(meant_m - (position_W[2] - self._drift_m - self._under_m))
        sunk_m = max(sunk_m + step_m, min(0.0, short_m))  # a seeming rise must not hide a later sinking
        most_m = min(sunk_m - _NOISE_M, correction_m + max(0.0, step_m) + _CATCH_UP_MPS * elapsed_s)
        self.sinking = Sinking(float(sunk_m), float(max(0.0, min(max(correction_m, short_m), most_m))))


@compiled
def _compare(cells: Array, time_s: float, position: Array, returns: Array, shift_m: float) -> float:
    """Return by how much the ground that is seen again has risen, and add the new ground to the grid."""
    hit, count = np.empty((len(returns), 2), np.int64), 0
    for i in range(len(returns)):
        x, y, z = returns[i, 0], returns[i, 1], returns[i, 2] + shift_m
        if not (returns[i, 2] < position[2] and (x - position[0]) ** 2 + (y - position[1]) ** 2 < _RANGE_M**2):
            continue
        index_x, index_y = math.floor(x / _CELL_M), math.floor(y / _CELL_M)
        cell = cells[index_x % _CELLS, index_y % _CELLS]
        if cell[_SEEN_S] != time_s:
            if not (
                cell[_INDEX_X] == index_x and cell[_INDEX_Y] == index_y and time_s - cell[_SEEN_S] < _RENEWED_AFTER_S
            ):
                cell[_INDEX_X], cell[_INDEX_Y], cell[_LEVEL] = index_x, index_y, np.nan
            cell[_SEEN_S], cell[_LOWEST], cell[_HIGHEST] = time_s, z, z
            hit[count, 0], hit[count, 1], count = index_x % _CELLS, index_y % _CELLS, count + 1
        cell[_LOWEST], cell[_HIGHEST] = min(cell[_LOWEST], z), max(cell[_HIGHEST], z)

    rises_m, compared, same = np.empty(count), 0, 0
    for i in range(count):
        cell = cells[hit[i, 0], hit[i, 1]]
        if cell[_HIGHEST] - cell[_LOWEST] < _FLAT_M and math.isfinite(cell[_LEVEL]):
            rises_m[same], compared = (cell[_LOWEST] + cell[_HIGHEST]) / 2 - cell[_LEVEL], compared + 1
            same += abs(rises_m[same]) < _SAME_M
    step_m = np.median(rises_m[:same]) if same >= max(_MIN_CELLS, compared / 2) else 0.0

    for i in range(count):
        cell = cells[hit[i, 0], hit[i, 1]]
        level_m = (cell[_LOWEST] + cell[_HIGHEST]) / 2 - step_m
        if cell[_HIGHEST] - cell[_LOWEST] >= _FLAT_M:
            cell[_LEVEL] = np.nan
        elif not level_m > cell[_LEVEL] - _SAME_M:  # it is new, or what was taken for the ground stands over it
            cell[_LEVEL] = level_m
    return step_m


@compiled
def _level_under(cells: Array, position: Array) -> float:
    """Return the median level of the cells around the position, or NaN if none has one."""
    levels_m, count = np.empty((2 * _UNDER_CELLS + 1) ** 2), 0
    middle_x, middle_y = math.floor(position[0] / _CELL_M), math.floor(position[1] / _CELL_M)
    for index_x in range(middle_x - _UNDER_CELLS, middle_x + _UNDER_CELLS + 1):
        for index_y in range(middle_y - _UNDER_CELLS, middle_y + _UNDER_CELLS + 1):
            cell = cells[index_x % _CELLS, index_y % _CELLS]
            if cell[_INDEX_X] == index_x and cell[_INDEX_Y] == index_y and math.isfinite(cell[_LEVEL]):
                levels_m[count], count = cell[_LEVEL], count + 1
    return np.median(levels_m[:count]) if count else np.nan

"""Finds obstacles in the vertical column that the aircraft climbs through at take-off."""

import math
from collections import deque

import numpy as np

from nprim_flight.core.frame_change import FrameChange
from nprim_models.core.geometry import Array

MAX_DRIFT_M = 0.75  # from the column's axis; beyond it, the take-off is given up
_OVERSHOOT_M = 0.75  # how much farther a 10 m/s wind carried a 1.8 kg aircraft on PX4, before it was down again
COLUMN_CLEARANCE_M = MAX_DRIFT_M + _OVERSHOOT_M  # beyond the radius
_SLACK_M = 0.1  # asked for on top before arming, so that noise does not end a climb that was allowed
_GRASS_M = 0.15  # above the aircraft's centre as it stands: it has risen by more before it drifts
_UNEVENNESS = 0.15  # what that grows by for each metre beyond the radius
_CELL_M = 0.15  # the size of the cells in which returns are counted
_SCANS = 10  # that are remembered
_CONFIRMING_SCANS = 4  # of those must hit a cell for it to count: a wire does, and dust does not


class TakeOffColumn:
    """Tracks the lowest obstacle above the place of take-off."""

    def __init__(self, radius_m: float) -> None:
        self.ceiling_m = math.inf  # the height of the lowest thing in the column
        self.is_climbing = False  # until then, the column stands wherever the aircraft does
        self._radius_m, self._base_W, self._up_W = radius_m, np.zeros(3), np.array([0.0, 0.0, 1.0])
        self._cells: deque[Array] = deque(maxlen=_SCANS)  # those that each scan hit, as numbers

    def follow(self, change: FrameChange) -> None:
        """Move the column with the world frame after a reset of the estimator."""
        self._base_W, self._up_W = change.points(self._base_W), change.vectors(self._up_W)

    def add(self, R_WB: Array, p_WB: Array, returns_W: Array) -> None:
        """Take a scan's pose and its returns (n, 3), and update `ceiling_m`."""
        if not self.is_climbing:
            self._base_W, self._up_W = p_WB, R_WB[:, 2]
        offsets, clearance_m = returns_W - self._base_W, COLUMN_CLEARANCE_M + (0.0 if self.is_climbing else _SLACK_M)
        beyond_m = np.hypot(offsets[:, 0], offsets[:, 1]) - self._radius_m
        height_m = np.minimum(offsets[:, 2], offsets @ self._up_W)  # uphill, over the slope that it stood on
        inside = offsets[(beyond_m < clearance_m) & (height_m > _GRASS_M + _UNEVENNESS * np.maximum(beyond_m, 0))]
        # The height is the number's leading part, so that the smallest number is the lowest cell.
        self._cells.append(np.unique(np.floor(inside / _CELL_M) @ (2.0**-16, 2.0**-8, 1.0)))
        cells, scans = np.unique(np.concatenate(self._cells), return_counts=True)
        confirmed = cells[scans >= _CONFIRMING_SCANS]
        self.ceiling_m = self._base_W[2] + _CELL_M * round(confirmed[0]) if len(confirmed) else math.inf

"""Tells a mover that has left the view from a lidar that has been covered. Either may empty a scan."""

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, count_in_view
from nprim_flight.mapping.movers.segmentation import WIDEST_M
from nprim_models.core.geometry import Array

_STEP_M = 0.6  # that a mover can go from one scan to the next
_WAYS = np.array([way for way in np.ndindex(3, 3, 3) if way != (1, 1, 1)]) - 1.0
_STEPS_W = _STEP_M * _WAYS / np.linalg.norm(_WAYS, axis=1, keepdims=True)


def may_have_left(fov: FieldOfView, pose: Array, returns_W: Array) -> bool:
    """Return whether the last scan's returns (n, 3) may all be from one mover, which has since left this view."""
    if not len(returns_W) or np.ptp(returns_W[:, :2], axis=0).max() > WIDEST_M:
        return False
    return any(count_in_view(fov, pose, returns_W + step_W) == 0 for step_W in _STEPS_W)

"""The inputs of YOPO's network, which are the same in training and in flight."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.fence import Fence
from nprim_models.scan import Sensor

SENSOR = Sensor(kind="depth", range_m=20.0, rate_hz=30.0, columns=160, rows=96, mount_tilt_deg=5.0)
REACH_M = 8.0  # a trajectory lasts as long as this takes at the speed limit
_FAR_M = 20.0  # the authors clip depths here
_LEVELS = 255  # and quantise them to eight bits


def image_of(sensor: Sensor, ranges_m: Array, R_WS: Array, p_WS: Array, fence: Fence) -> Array:
    """Return a depth image (rows, columns) from 0 to 1, with the fence drawn in as walls."""
    depth_m = sensor.depth_m(np.minimum(ranges_m, fence.ranges_m(p_WS, R_WS, sensor.rays_S)))
    return np.rint(np.clip(depth_m.astype(np.float32), 0, _FAR_M) * (_LEVELS / _FAR_M)) / _LEVELS


def state_of(velocity_S: Array, acceleration_S: Array, goal_S: Array, speed_mps: float) -> Array:
    """Return (..., 9): velocity, acceleration and the goal's direction, normalised by the speed limit."""
    direction = goal_S / np.maximum(np.linalg.norm(goal_S, axis=-1, keepdims=True), 1e-9)
    parts = [velocity_S / speed_mps, acceleration_S * REACH_M / speed_mps**2, direction]
    return np.concatenate(parts, axis=-1, dtype=np.float32)

"""Flies YOPO's cheapest trajectory, anew on every image. There is no map, no check and no fallback."""

import math
from collections.abc import Callable

import numpy as np

from nprim_models.baselines.yopo.inputs import REACH_M, image_of, state_of
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise

_YAW_RATE_RADPS = 0.3 * math.pi  # the authors' limit


class YopoPlanner:
    """The planner `yopo`."""

    gaze = Gaze(0.0, _YAW_RATE_RADPS)

    def __init__(self, briefing: Briefing, network: Callable[[Array, Array], Array], sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing, self._network = briefing, network

    def plan(self, observation: Observation) -> Piecewise | None:
        if not observation.scans:
            return None
        scan, speed_mps, start = observation.scans[-1], self._briefing.speed_mps, observation.start
        assert scan.ranges_m is not None
        R_WS, p_WS = scan.pose
        goal_W = observation.goal_W - start[0]
        with self._briefing.stages("model"):
            image = image_of(scan.sensor, scan.ranges_m, R_WS, p_WS, self._briefing.fence)
            state = state_of(start[1] @ R_WS, start[2] @ R_WS, goal_W @ R_WS, speed_mps)
            candidates = self._network(image[None], state[None, None])[0, 0]
        with self._briefing.stages("back_end"):
            units = np.array([[REACH_M], [speed_mps], [speed_mps**2 / REACH_M]])
            end = units * candidates[candidates[:, 9].argmin(), :9].reshape(3, 3) @ R_WS.T
            end[0] += start[0]
            x, y, _ = start[1] / max(math.hypot(*start[1]), 1e-9) + state[6:] @ R_WS.T
            self.gaze = Gaze(0.0, _YAW_RATE_RADPS, math.atan2(y, x))
            return Piecewise.through(np.array([start, end]), np.array([0.0, REACH_M / speed_mps]))

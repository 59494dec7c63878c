"""The control: a planner that ignores obstacles, to show that the benchmark can be failed."""

import numpy as np

from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic, quintic_to_rest


class StraightPlanner:
    """The planner `straight`."""

    def __init__(self, briefing: Briefing, library: Library, sensor: Sensor) -> None:
        self.sensor = sensor
        self._reach_m = library.radius_m
        self._duration_s = library.duration_s * library.cruise_mps / briefing.speed_mps

    def plan(self, observation: Observation) -> Quintic:
        position = observation.start[0]
        to_goal = observation.goal_W - position
        end = position + to_goal * self._reach_m / max(self._reach_m, float(np.linalg.norm(to_goal)))
        return quintic_to_rest(observation.start, end, self._duration_s)

"""Between the world at the flight's speed, and frame V at the library's speed.

Running a trajectory k times as fast keeps its path and scales velocity by k and acceleration by k squared, so one
library and one policy serve any speed limit.
"""

import numpy as np

from nprim_models.fence import Fence
from nprim_models.frames import points_in_frame, velocity_frame
from nprim_models.geometry import Array
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives.library import Library, Problem
from nprim_models.trajectory import Quintic

_ALLOWED_FOR_M = 0.18  # the radius and extra margin that the planners' own clearances cover
_POWERS = np.arange(5.0, -1.0, -1.0)[:, None]


class LocalFrame:
    def __init__(self, observation: Observation, briefing: Briefing, library: Library) -> None:
        self._observation = observation
        self._fence: Fence = briefing.fence
        self._pace = observation.caution.speed_share * briefing.speed_mps / library.cruise_mps
        # Clearance to keep beyond the planner's own: for a larger aircraft, and for one that tracks badly.
        self.spare_m = max(0.0, briefing.radius_m + observation.caution.margin_m - _ALLOWED_FOR_M)
        self.origin_W = observation.start[0]
        self.R_WV = velocity_frame(observation.start[1] / self._pace, observation.heading_rad)
        self.start = observation.start @ self.R_WV * np.array([[0.0], [1 / self._pace], [1 / self._pace**2]])
        self.goal = (observation.goal_W - self.origin_W) @ self.R_WV

    def points(self, points_W: Array) -> Array:
        return points_in_frame(points_W, self.R_WV, self.origin_W)

    def cloud(self) -> Array:
        """What the paper's network is shown: the newest scan, with the fence drawn into it."""
        scan = self._observation.surroundings.newest
        return self.points(np.concatenate([scan.points_W, self._fence.points_in_view(scan)]))

    def problem(self, points_V: Array) -> Problem:
        return Problem(self.start, self.goal, points_V, self._fence.walls(self.R_WV, self.origin_W))

    def to_world(self, coefficients_V: Array, duration_s: float) -> Quintic:
        coefficients_W = coefficients_V @ self.R_WV.T * self._pace**_POWERS
        coefficients_W[5] = self.origin_W
        return Quintic(coefficients_W, duration_s / self._pace)

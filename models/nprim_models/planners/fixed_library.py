"""A stand-in for planners whose library is computed offline, to show what that costs in continuity.

Such a library is indexed by speed alone. Each primitive is the least-acceleration cubic from that speed to rest, so
it starts with an acceleration of its own, whatever the aircraft's is.
"""

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives import reach
from nprim_models.primitives.library import CLEARANCE_CAP_M, COLLISION_STEPS, Expert, Labels
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic


class FixedLibraryPlanner:
    """The planner `fixed-library`."""

    def __init__(self, briefing: Briefing, expert: Expert, sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing, self._expert = briefing, expert
        self._library = reach.grown_for(expert.library, briefing.speed_mps)
        self._duration_s = 1.5 * self._library.radius_m / self._library.cruise_mps  # at which a cubic cruises

    def plan(self, observation: Observation) -> Quintic | None:
        frame, T = LocalFrame(observation, self._briefing, self._library), self._duration_s
        ends, velocity = self._library.end_points_V, frame.start[1]
        coefficients = np.zeros((len(ends), 6, 3))
        coefficients[:, 2], coefficients[:, 3] = (velocity * T - 2 * ends) / T**3, (3 * ends - 2 * velocity * T) / T**2
        coefficients[:, 4] = velocity
        paths = np.vander(np.linspace(0, T, COLLISION_STEPS + 1), 6) @ coefficients

        clearance_m = _clearances(paths, frame.map_points(self._library.radius_m + CLEARANCE_CAP_M))
        cost = self._expert.target_weight * np.linalg.norm(paths - frame.goal, axis=2).min(axis=1)
        labels = Labels(np.ones(len(ends), bool), clearance_m >= self._expert.safe_m, clearance_m, cost)
        ranking = labels.ranking(self._expert)
        return frame.to_world(coefficients[ranking[0]], T) if len(ranking) else None


@compiled
def _clearances(paths: Array, points: Array) -> Array:
    squared = np.full(len(paths), CLEARANCE_CAP_M**2)
    for i in range(len(paths)):
        for x, y, z in paths[i]:
            for j in range(len(points)):
                squared[i] = min(
                    squared[i], (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (points[j, 2] - z) ** 2
                )
    return np.sqrt(squared)

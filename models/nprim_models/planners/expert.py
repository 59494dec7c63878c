"""The primitive expert as a planner: it remembers recent scans, and falls back on shorter primitives."""

import numpy as np

from nprim_models.geometry import Array, compiled
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives.library import Expert
from nprim_models.primitives.solvers import label
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic, coefficients_to_rest

_REACHES = (1.0, 0.6, 0.35)  # of the library's radius, tried in turn
_MERGE_M = 0.05  # successive scans return much the same points


class ExpertPlanner:
    def __init__(self, briefing: Briefing, expert: Expert, sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing = briefing
        self._library = expert.library
        self._experts = [_shortened(expert, reach) for reach in _REACHES]

    def plan(self, observation: Observation) -> Quintic | None:
        frame = LocalFrame(observation, self._briefing, self._library)
        problem = frame.problem(_one_per_cell(frame.points(observation.history.points_W), _MERGE_M))
        for expert in self._experts:
            best = label(expert, problem).best(expert)
            if best is not None:
                library = expert.library
                coefficients = coefficients_to_rest(problem.start, library.end_points_V[best], library.duration_s)
                return frame.to_world(coefficients, library.duration_s)
        return None


def _shortened(expert: Expert, reach: float) -> Expert:
    # The square root keeps the peak acceleration, so that a short primitive brakes instead of doubling back.
    size = {"radius_m": expert.library.radius_m * reach, "duration_s": expert.library.duration_s * reach**0.5}
    return expert.model_copy(update={"library": expert.library.model_copy(update=size)})


@compiled
def _one_per_cell(points: Array, cell_m: float) -> Array:
    """Drop points whose cell already has one. A clash in the table only lets a duplicate through."""
    slots = np.full(1 << 14, -1, np.int64)
    kept = np.empty_like(points)
    count = 0
    for i in range(len(points)):
        cell = 0
        for axis in range(3):
            cell = (cell << 20) + int(points[i, axis] / cell_m + (1 << 19))
        slot = (cell * 0x2545F4914F6CDD1D >> 40) & (len(slots) - 1)
        if slots[slot] != cell:
            slots[slot] = cell
            kept[count, 0], kept[count, 1], kept[count, 2] = points[i, 0], points[i, 1], points[i, 2]
            count += 1
    return kept[:count]

"""The primitive expert as a planner: it remembers what it has seen, and slows down on shorter primitives."""

import math
from collections.abc import Iterator

from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives import reach
from nprim_models.primitives.library import CLEARANCE_CAP_M, Expert
from nprim_models.primitives.solvers import label
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic, coefficients_to_rest

_CANDIDATES_PER_REACH = 6  # primitives that a guard may try, before shorter ones are offered


class ExpertPlanner:
    """The planner `expert`."""

    def __init__(self, briefing: Briefing, expert: Expert, sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing = briefing
        self._expert = expert

    def plan(self, observation: Observation) -> Quintic | None:
        return next(self.candidates(observation), None)

    def candidates(self, observation: Observation) -> Iterator[Quintic]:
        """Yield safe primitives, best first: the best few of the full length, and then of each shorter one."""
        full = reach.grown_for(self._expert.library, min(self._briefing.speed_mps, observation.caution.pace_mps))
        frame = LocalFrame(observation, self._briefing, full)
        around_W = observation.surroundings.points_near(frame.origin_W, full.radius_m + CLEARANCE_CAP_M)
        problem = frame.problem(frame.points(around_W))
        margins = {name: getattr(self._expert, name) + frame.spare_m for name in ("inflation_m", "comfort_m")}
        for library in reach.shortened(full, math.hypot(*problem.start[1]), math.hypot(*problem.goal)):
            expert = self._expert.model_copy(update=margins | {"library": library})
            for index in label(expert, problem).ranking(expert)[:_CANDIDATES_PER_REACH]:
                coefficients = coefficients_to_rest(problem.start, library.end_points_V[index], library.duration_s)
                yield frame.to_world(coefficients, library.duration_s)

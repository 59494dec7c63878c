"""How a baseline notices that a guard has taken the aircraft off its plan. Without a guard that never happens."""

import math

from nprim_models.planners.protocol import Observation
from nprim_models.trajectory import Piecewise

_APART_M = 0.3  # less than the 0.5 m from which the guard no longer joins a plan


def is_overruled(running: Piecewise | None, elapsed_s: float, observation: Observation) -> bool:
    """Whether the aircraft's reference has left the planner's running trajectory, so that it must plan afresh."""
    if running is None or elapsed_s >= running.duration_s:
        return False
    return math.dist(running.sample(elapsed_s)[0].tolist(), observation.start[0].tolist()) > _APART_M

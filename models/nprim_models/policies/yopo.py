"""Builds YOPO's planner from a policy file."""

import numpy as np

from nprim_models.baselines.yopo.planner import YopoPlanner
from nprim_models.planners.protocol import Briefing
from nprim_models.policies.policy import Policy
from nprim_models.scan import Sensor


def yopo_planner(
    briefing: Briefing, policy: Policy, sensor: Sensor, rng: np.random.Generator, input_noise: float
) -> YopoPlanner:
    """YOPO draws no random numbers, and input noise does not apply to a baseline."""
    return YopoPlanner(briefing, policy.infer, sensor)

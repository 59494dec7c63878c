"""Planners by name, and how each is built for one flight."""

from collections.abc import Callable

import numpy as np

from nprim_flight.safety.check import Check
from nprim_flight.safety.full_guard import FullGuard
from nprim_flight.safety.guard import Guard
from nprim_models.learning.policy import Policy
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.fixed_library import FixedLibraryPlanner
from nprim_models.planners.learned import POLICY_PLANNERS
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.planners.straight import StraightPlanner
from nprim_sim_workers.jobs.trial import Trial

PLANNERS: dict[str, Callable[[Briefing, Trial], Planner]] = {
    "expert": lambda briefing, trial: ExpertPlanner(briefing, trial.expert, trial.sensor),
    "fixed-library": lambda briefing, trial: FixedLibraryPlanner(briefing, trial.expert, trial.sensor),
    "straight": lambda briefing, trial: StraightPlanner(briefing, trial.expert.library, trial.sensor),
}


def build(trial: Trial, policy: Policy | None, rng: np.random.Generator) -> tuple[Planner, Guard | None]:
    briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, trial.scenario.fence)
    if policy is None:
        return PLANNERS[trial.planner](briefing, trial), None
    planner = POLICY_PLANNERS[policy.card.recipe](briefing, policy, trial.sensor, rng, trial.input_noise)
    if trial.guard == "off":
        return planner, None
    if trial.guard == "check":
        return planner, Check(briefing)
    return planner, FullGuard(briefing, trial.vehicle.envelope, ExpertPlanner(briefing, trial.expert, trial.sensor))

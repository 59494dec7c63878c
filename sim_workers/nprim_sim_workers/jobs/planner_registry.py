"""Planners by name, and how each is built for one flight."""

from collections.abc import Callable

import numpy as np

from nprim_flight.guard import Guard
from nprim_models.learning.policy import SHIPPED, Policy
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.learned import LearnedPlanner
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.planners.straight import StraightPlanner
from nprim_sim_workers.jobs.trial import Trial

SHIPPED_POLICIES = {
    "neural-primitive": SHIPPED / "npe2enet.pt",
    "npe2enet": SHIPPED / "npe2enet.pt",
}
PLANNERS: dict[str, Callable[[Briefing, Trial], Planner]] = {
    "expert": lambda briefing, trial: ExpertPlanner(briefing, trial.expert, trial.sensor),
    "straight": lambda briefing, trial: StraightPlanner(briefing, trial.expert.library, trial.sensor),
}


def build(trial: Trial, policy: Policy | None, rng: np.random.Generator) -> tuple[Planner, Guard | None]:
    briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, trial.scenario.fence)
    if policy is None:
        return PLANNERS[trial.planner](briefing, trial), None
    planner = LearnedPlanner(briefing, policy, rng, trial.input_noise)
    if trial.guard == "off":
        return planner, None
    return planner, Guard(briefing, PLANNERS["expert"](briefing, trial) if trial.guard == "full" else None)

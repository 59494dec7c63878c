"""Planners by name, and how each is built for one flight."""

from collections.abc import Callable
from inspect import getmodule

import numpy as np

from nprim_flight.safety.check import Check
from nprim_flight.safety.full_guard import FullGuard
from nprim_flight.safety.guard import Guard
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.baselines import occupancy
from nprim_models.baselines.ego.planner import EgoPlanner
from nprim_models.baselines.fast.planner import FastPlanner
from nprim_models.baselines.super import occupancy as super_occupancy
from nprim_models.baselines.super.planner import SuperPlanner
from nprim_models.baselines.yopo import inputs as yopo_inputs
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.fixed_library import FixedLibraryPlanner
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.planners.straight import StraightPlanner
from nprim_models.policies.policy import Policy
from nprim_sim_workers.jobs.trial import Trial

PLANNERS: dict[str, Callable[[Briefing, Trial, np.random.Generator], Planner]] = {
    "expert": lambda briefing, trial, _: ExpertPlanner(briefing, trial.expert, trial.sensor),
    "fixed-library": lambda briefing, trial, _: FixedLibraryPlanner(briefing, trial.expert, trial.sensor),
    "straight": lambda briefing, trial, _: StraightPlanner(briefing, trial.expert.library, trial.sensor),
    "fast": lambda briefing, trial, _: FastPlanner(briefing, trial.baselines.fast, trial.sensor),
    "ego": lambda briefing, trial, rng: EgoPlanner(briefing, trial.baselines.ego, trial.sensor, rng),
    "super": lambda briefing, trial, _: SuperPlanner(briefing, trial.baselines.super, trial.sensor),
}
BASELINE_SENSORS = {
    "fast": occupancy.SENSOR,
    "ego": occupancy.SENSOR,
    "super": super_occupancy.SENSOR,
    "yopo": yopo_inputs.SENSOR,
}


def modules_named_by(planner: str) -> list[str]:
    """Those of the classes and functions that its entry calls."""
    names = PLANNERS[planner].__code__.co_names if planner in PLANNERS else ()
    return [module.__name__ for name in names if name in globals() and (module := getmodule(globals()[name]))]


def build(
    trial: Trial, briefing: Briefing, policy: Policy | None, rng: np.random.Generator
) -> tuple[Planner, Guard | None]:
    if policy is None:
        planner = PLANNERS[trial.planner](briefing, trial, rng)
        return planner if trial.baseline else SpeedLimited(planner, briefing.speed_mps, trial.vehicle.envelope), None
    planner = policy.planner(briefing, trial.sensor, rng, trial.input_noise)
    if policy.metadata.baseline:
        return planner, None
    planner = SpeedLimited(planner, briefing.speed_mps, trial.vehicle.envelope)
    if trial.guard == "off":
        return planner, None
    if trial.guard == "check":
        return planner, Check(briefing)
    return planner, FullGuard(briefing, trial.vehicle.envelope, ExpertPlanner(briefing, trial.expert, trial.sensor))

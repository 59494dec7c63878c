"""The built-in planners by name, and how a trial's planner is built for one flight.

To add a planner, write its module and add one entry to `PLANNERS`. Entries name their parts as `module:Name`, so a
planner's code counts toward the identity of its own flights and of no others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from nprim_flight.safety.guard import Guard
from nprim_flight.safety.layer import SafetyLayer
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.policies.policy import Policy
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.worlds.scenario import Course


@dataclass(frozen=True)
class BuiltInPlanner:
    """An entry of the registry.

    Attributes:
        planner_class: The class, as `module:Class`. Its first argument is the briefing.
        arguments: Its other arguments, from the trial and the flight's random generator.
        baseline_sensor: If it reimplements another group's planner, their `Sensor` as `module:NAME`. Such a planner
            flies as it plans, unless it is guarded. Any other must return quintics, and is held to the speed limit.
        is_like_policy: It has the default policy's sensor and primitives, and the guard treats it as a policy.
        sees_true_world: It is an upper bound, and no rival. Its second argument is the course, and its `locate` is
            given the true position before each plan.
    """

    planner_class: str
    arguments: Callable[[Trial, np.random.Generator], tuple[Any, ...]]
    baseline_sensor: str | None = None
    is_like_policy: bool = False
    sees_true_world: bool = False

    @property
    def module(self) -> str:
        return self.planner_class.partition(":")[0]


PLANNERS = {
    "hand-set": BuiltInPlanner(
        "nprim_models.policies.ranker.control:HandSetPlanner", lambda trial, _: (trial.sensor,), is_like_policy=True
    ),
    "teacher": BuiltInPlanner(
        "nprim_sim_workers.jobs.teacher_planner:TeacherPlanner",
        lambda trial, _: (trial.vehicle.envelope, trial.sensor),
        is_like_policy=True,
        sees_true_world=True,
    ),
    "expert": BuiltInPlanner(
        "nprim_models.planners.expert:ExpertPlanner", lambda trial, _: (trial.expert, trial.sensor)
    ),
    "fixed-library": BuiltInPlanner(
        "nprim_models.planners.fixed_library:FixedLibraryPlanner", lambda trial, _: (trial.expert, trial.sensor)
    ),
    "straight": BuiltInPlanner(
        "nprim_models.planners.straight:StraightPlanner", lambda trial, _: (trial.expert.library, trial.sensor)
    ),
    "fast": BuiltInPlanner(
        "nprim_models.baselines.fast.planner:FastPlanner",
        lambda trial, _: (trial.baselines.fast, trial.sensor),
        baseline_sensor="nprim_models.baselines.occupancy:SENSOR",
    ),
    "ego": BuiltInPlanner(
        "nprim_models.baselines.ego.planner:EgoPlanner",
        lambda trial, rng: (trial.baselines.ego, trial.sensor, rng),
        baseline_sensor="nprim_models.baselines.occupancy:SENSOR",
    ),
    "super": BuiltInPlanner(
        "nprim_models.baselines.super.planner:SuperPlanner",
        lambda trial, _: (trial.baselines.super, trial.sensor),
        baseline_sensor="nprim_models.baselines.super.occupancy:SENSOR",
    ),
}


def sees_true_world(trial: Trial) -> bool:
    """Whether the trial's planner is an upper bound, which knows what no aircraft could."""
    return trial.planner in PLANNERS and PLANNERS[trial.planner].sees_true_world


def build_planner(
    trial: Trial, briefing: Briefing, course: Course, policy: Policy | None, rng: np.random.Generator
) -> Planner:
    """Build the trial's policy or built-in planner, with nothing around it. Only an upper bound gets the course."""
    if policy:
        return policy.planner(briefing, trial.sensor, rng, trial.input_noise)
    entry = PLANNERS[trial.planner]
    truth = [course] if entry.sees_true_world else []
    return resolve_name(entry.planner_class)(briefing, *truth, *entry.arguments(trial, rng))


def behind_safety_layer(trial: Trial, briefing: Briefing, planner: Planner) -> tuple[Planner, Guard | None]:
    """Return the planner as the trial flies it, and its guard if it has one."""
    # Without a guard, baselines and users' planners fly as they plan, while ours still keep to the speed limit.
    is_ours = trial.is_policy or (trial.planner in PLANNERS and not trial.baseline)
    if trial.guard == "off" and not is_ours:
        return planner, None
    is_policy = trial.is_policy or (trial.planner in PLANNERS and PLANNERS[trial.planner].is_like_policy)
    layer = SafetyLayer(trial.guard, briefing, trial.vehicle.envelope, is_policy)
    return layer.limit(planner), layer.guard(trial.sensor)

"""The faults `policy-raises` and `policy-nan` for a user's planner class."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.core.plugins import load_plugin
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.trajectory import Quintic
from nprim_sim_workers.jobs.sitl_settings import Injection
from nprim_sim_workers.sitl.injection import AFTER_M

_MODULE = "planner_with_fault"


def write_failing_planner(name: str, fault: Injection, folder: Path) -> str:
    """Write a module beside the user's code that wraps the planner `name`, and return the wrapper's name."""
    source = f"from {__name__} import failing\n\nPlanner = failing({name!r}, {fault!r})\n"
    (folder / f"{_MODULE}.py").write_text(source, encoding="utf-8")
    return f"{_MODULE}:Planner"


def failing(name: str, fault: Injection) -> type:
    """A subclass of the planner that fails once it is far from its start. The self-test's flights are shorter."""
    sound: Any = load_plugin(name, Path(), "planner")

    class Failing(sound):
        def __init__(self, briefing: Briefing) -> None:
            super().__init__(briefing)
            self.__first_W: list[float] = []

        def plan(self, observation: Observation) -> Any:
            self.__first_W = self.__first_W or observation.start[0].tolist()
            if math.dist(observation.start[0], self.__first_W) < AFTER_M:
                return super().plan(observation)
            if fault == "policy-raises":
                raise RuntimeError("an injected failure")
            return Quintic(np.full((6, 3), np.nan), 1.0)

    return Failing

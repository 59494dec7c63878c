"""Finds the planner that a campaign means by a name: a built-in one, an official one, a user's own or a policy."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

from nprim_flight.navigation.user_planner import sensor_of
from nprim_models.baselines.yopo import inputs as yopo_inputs
from nprim_models.core.plugins import is_plugin_name
from nprim_models.errors import unknown_name
from nprim_models.policies.default_policy import policy_for_simulation
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.policies.policy import read_policy_file
from nprim_models.policies.shipped import SHIPPED_POLICIES, policy_path
from nprim_models.scan import Sensor
from nprim_sim_workers.external.plugins.bundle import pack_planner
from nprim_sim_workers.external.ros.workspace import OFFICIAL_PLANNERS, PREFIX
from nprim_sim_workers.jobs.identity import source_sha256
from nprim_sim_workers.jobs.planner_registry import PLANNERS

PLANNER_NAMES = (*SHIPPED_POLICIES, *PLANNERS, *OFFICIAL_PLANNERS)


@dataclass(frozen=True)
class Entrant:
    """A planner that takes part in a campaign."""

    name: str
    baseline: str | None = None  # the published planner that it is, or reimplements
    sensor: Sensor | None = None  # where the planner fixes it
    content: bytes | None = None  # a policy file, or a user's packed code
    metadata: PolicyMetadata | None = None  # of a policy file

    @cached_property
    def sha256(self) -> str | None:
        return hashlib.sha256(self.content).hexdigest() if self.content else None

    @cached_property
    def source_sha256(self) -> str | None:
        return source_sha256(self.content) if self.content and not self.metadata else None

    @property
    def is_policy(self) -> bool:
        """Whether it is a policy other than a baseline's, to which the guard and input noise always apply."""
        return self.metadata is not None and self.baseline is None

    @property
    def is_official(self) -> bool:
        """Whether it is a baseline's own ROS nodes."""
        return self.name in OFFICIAL_PLANNERS


def find_entrant(name: str, folder: Path, policies: Mapping[str, Path], classes: Mapping[str, type]) -> Entrant:
    """Find a planner, and read its files.

    Args:
        name: A built-in name, a policy file or `module:Class`.
        folder: Where a relative path starts, and where a user's module is looked for.
        policies: Policy files that have a name of their own, besides the shipped ones.
        classes: Users' planners that are already loaded, by name.

    Raises:
        InputError: There is no such planner, or its files cannot be used.
    """
    if name in classes:
        return Entrant(name, sensor=sensor_of(classes[name], name))
    if name in PLANNERS or name in OFFICIAL_PLANNERS:
        if (entry := PLANNERS.get(baseline := name.removeprefix(PREFIX))) is None:
            return Entrant(name, baseline, yopo_inputs.SENSOR)  # our YOPO is a policy, so the registry lacks it
        return Entrant(name, baseline, resolve_name(entry.baseline_sensor)) if entry.baseline_sensor else Entrant(name)
    if is_plugin_name(name):
        code, sensor = pack_planner(name, folder)
        return Entrant(name, None, sensor, code)
    if not (name in policies or name in SHIPPED_POLICIES or name.lower().endswith(".pt")):
        raise unknown_name("planner", name, [*PLANNER_NAMES, "FILE.pt", "module:Class"])
    content = read_policy_file(policies.get(name) or policy_path(name, folder))
    metadata = policy_for_simulation(content, name).metadata
    return Entrant(name, metadata.baseline, None, content, metadata)

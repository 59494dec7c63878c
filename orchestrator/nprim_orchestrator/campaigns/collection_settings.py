"""Settles a collection from a user's settings, preset, aircraft and policy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nprim_models.core.config_files import changed, overlay
from nprim_models.core.files import typed_path
from nprim_models.core.plugins import is_plugin_name
from nprim_models.errors import InputError
from nprim_models.policies.shipped import existing_policy_path
from nprim_orchestrator.campaigns.aircraft import AircraftLike, with_aircraft
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_orchestrator.campaigns.scenario_files import find_scenario
from nprim_orchestrator.campaigns.vehicle_model import with_model
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import SCENARIOS
from nprim_sim_workers.worlds.sites import decode_site

if TYPE_CHECKING:
    from nprim_models.policies.metadata import PolicyMetadata


class PolicyPilot(NamedTuple):
    """A policy that flies while the teacher labels."""

    content: bytes
    sha256: str
    metadata: "PolicyMetadata"

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> "PolicyPilot":
        """From a file, or a shipped policy's name."""
        from nprim_models.policies.policy import Policy, read_policy_file  # no other pilot needs torch

        content = read_policy_file(existing_policy_path(os.fspath(name)))
        policy = Policy(content, os.fspath(name))
        return cls(content, policy.sha256, policy.metadata)


def collection_from(
    values: Mapping[str, Any],
    source: str,
    options: Mapping[str, Any] | None = None,
    aircraft: AircraftLike | None = None,
    policy: PolicyPilot | None = None,
) -> Collection:
    """Lay the options over a file's values and the aircraft, and those over the preset. `source` names the file."""
    options = dict(options or {})
    preset = options.pop("preset", None)
    is_chosen = preset is not None or "preset" in values
    values, options = with_model(with_aircraft(values, source, aircraft), source, options)
    values = with_preset(values, preset, aircraft is not None)
    if is_chosen:  # the paper's preset changes no key, and yet its aircraft is to be held fixed
        values = overlay({"vehicle": {"controller": Vehicle().controller}}, values)
    stated = overlay(values, options)
    if "policy_sha256" in stated or (stated.get("pilot") == "policy" and not policy):
        raise InputError("name the policy that is to fly with --policy FILE.pt")
    if policy and stated.get("pilot", "policy") != "policy":
        raise InputError(f"either the policy or the {stated['pilot']} can be the pilot; keep one of them")
    if policy:
        options |= {"pilot": "policy", "policy_sha256": policy.sha256}
    if "own_scenarios" in stated:
        raise InputError("name your own scenarios in `scenarios`, or with --scenarios")
    if isinstance(names := values.get("scenarios"), list):  # a path in a file starts from the file's folder
        values["scenarios"] = [_from_folder(name, Path(source).parent) for name in names]
    return changed(changed(Collection(), values, source), options)


def _from_folder(name: Any, folder: Path) -> Any:
    is_file = isinstance(name, str) and name not in SCENARIOS and not is_plugin_name(name)
    return str(typed_path(name, folder)) if is_file else name


def with_own_scenarios(collection: Collection) -> tuple[Collection, dict[str, bytes]]:
    """Read the scenarios that are not built in. Returns the collection that has them, and their files by SHA-256."""
    if set(collection.scenarios) <= set(SCENARIOS):
        return collection, {}
    own, files = [], dict[str, bytes]()
    for name in collection.scenarios:
        scenario, its_files = find_scenario(name, {}, Path())
        if scenario.site_sha256 and decode_site(its_files[scenario.site_sha256]).world.voxels:
            raise InputError(f"{name} is a scan. Scans are kept for testing, so that no policy has seen them")
        own.append(scenario)
        files |= its_files
    return collection.model_copy(update={"own_scenarios": tuple(own)}), files

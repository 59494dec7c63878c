"""Settles a collection from a user's settings, preset, aircraft and policy."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from nprim_models.core.config_files import changed, overlay
from nprim_models.errors import InputError
from nprim_models.policies.shipped import existing_policy_path
from nprim_orchestrator.campaigns.aircraft import AircraftLike, with_aircraft
from nprim_orchestrator.campaigns.presets import with_preset
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.vehicle.vehicle import Vehicle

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
    values = with_preset(with_aircraft(values, source, aircraft), preset, aircraft is not None)
    if is_chosen:  # the paper's preset changes no key, and yet its aircraft is to be held fixed
        values = overlay({"vehicle": {"controller": Vehicle().controller}}, values)
    stated = overlay(values, options)
    if "policy_sha256" in stated or (stated.get("pilot") == "policy" and not policy):
        raise InputError("name the policy that is to fly with --policy FILE.pt")
    if policy and stated.get("pilot", "policy") != "policy":
        raise InputError(f"either the policy or the {stated['pilot']} can be the pilot; keep one of them")
    if policy:
        options |= {"pilot": "policy", "policy_sha256": policy.sha256}
    return changed(changed(Collection(), values, source), options)

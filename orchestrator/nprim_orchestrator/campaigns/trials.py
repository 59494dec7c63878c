"""Finds the files that a campaign names, and gives its trials."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from os.path import normpath
from pathlib import Path
from typing import Any

from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_models.baselines.settings import Baselines
from nprim_models.core.config_files import flattened
from nprim_models.core.plugins import is_plugin_name
from nprim_models.core.settings import parse
from nprim_models.errors import InputError, unknown_name
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.policies.policy import Policy, read_policy_file
from nprim_models.policies.shipped import SHIPPED_POLICIES, policy_path
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Sensor
from nprim_orchestrator.campaigns.campaign import Campaign, Variant
from nprim_orchestrator.campaigns.scenario_files import find_scenario, require_fair_worlds
from nprim_sim_workers.backends.simulator import require_able_to_simulate
from nprim_sim_workers.core.release import release
from nprim_sim_workers.external.plugins.bundle import pack_planner
from nprim_sim_workers.external.ros.workspace import OFFICIAL_PLANNERS, PREFIX, find_build
from nprim_sim_workers.jobs.identity import source_sha256, with_code
from nprim_sim_workers.jobs.planner_registry import BASELINE_SENSORS, PLANNERS
from nprim_sim_workers.jobs.plausible_settings import require_plausible
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import Scenario

_OWN_COLUMNS = ("guard", "input_noise", "simulation.name", "vehicle.controller")  # every row has these already


@dataclass(frozen=True)
class Planned:
    trial: Trial
    seeds: range
    traces: bool


@dataclass(frozen=True)
class Resolved:
    planned: list[Planned]
    files: dict[str, bytes]  # policies, users' code and scanned worlds, by SHA-256
    notes: list[str] = field(default_factory=list)  # on what was asked for and does not apply

    @property
    def trials(self) -> list[Trial]:
        return [one.trial for one in self.planned]

    @property
    def flights(self) -> int:
        return sum(len(one.seeds) for one in self.planned)


@dataclass(frozen=True)
class Folders:
    """Where relative paths start."""

    planners: Path = field(default_factory=Path)
    scenarios: Path = field(default_factory=Path)
    campaign: Path = field(default_factory=Path)
    policies: dict[str, Path] = field(default_factory=dict)  # by a name of their own


@dataclass(frozen=True)
class _Entrant:
    name: str
    baseline: str | None = None  # the published planner that it is, or reimplements
    sensor: Sensor | None = None  # where it is fixed
    content: bytes | None = None
    metadata: PolicyMetadata | None = None

    @cached_property
    def sha256(self) -> str | None:
        return hashlib.sha256(self.content).hexdigest() if self.content else None

    @cached_property
    def source_sha256(self) -> str | None:
        return source_sha256(self.content) if self.content and not self.metadata else None

    @property
    def is_guarded(self) -> bool:
        """Whether a guard and input noise apply to it."""
        return self.metadata is not None and self.baseline is None


def resolve(variants: Sequence[Variant], folders: Folders) -> Resolved:
    entrant_of = cache(lambda name: _entrant(name, folders.planners, SHIPPED_POLICIES | folders.policies))
    scenario_of = cache(lambda name, changes: find_scenario(name, json.loads(changes), folders.scenarios))
    planned: dict[str, Planned] = {}
    sites: dict[str, bytes] = {}
    checked: set[str] = set()
    everyone = list(dict.fromkeys(normpath(name) for variant in variants for name in variant.campaign.planners))
    for variant in variants:
        campaign = variant.campaign
        for name in map(normpath, campaign.delays_s):
            if name not in everyone:
                _require_planner(name, entrant_of, everyone)
        if campaign.delays_s and "vehicle.navigation.delay_s" in variant.swept:
            raise InputError("delays_s would overrule the sweep of vehicle.navigation.delay_s; keep one of them")
        for name, speed_mps, planner in product(campaign.scenarios, campaign.speeds_mps, campaign.planners):
            scenario, files = scenario_of(normpath(name), json.dumps(campaign.scenario))
            sites |= files
            trial = _trial(variant, entrant_of(normpath(planner)), normpath(name), scenario, speed_mps, folders)
            require_plausible(trial)
            require_fair_worlds(trial, campaign.seeds, files, checked)
            planned.setdefault(json.dumps(trial.labels), Planned(trial, campaign.seeds, campaign.traces))
    contents = {one.sha256: one.content for one in map(entrant_of, everyone) if one.sha256 and one.content}
    return Resolved(list(planned.values()), sites | contents, _notes(variants, entrant_of))


def _notes(variants: Sequence[Variant], entrant_of: Callable[[str], _Entrant]) -> list[str]:
    """A user who left the guard at its default may still expect it on a planner of their own."""
    unguarded, noiseless = dict[str, None](), dict[str, None]()
    for campaign in (variant.campaign for variant in variants):
        others = [one for name in campaign.planners if not (one := entrant_of(normpath(name))).is_guarded]
        is_expected = "guard" in campaign.model_fields_set or any(one.source_sha256 for one in others)
        unguarded |= {one.name: None for one in others if is_expected and campaign.guard != "off"}
        noiseless |= {one.name: None for one in others if campaign.input_noise}
    notes = {
        "The guard applies only to Neural-Primitive policies. These fly unguarded": unguarded,
        "Input noise applies only to Neural-Primitive policies. These fly without it": noiseless,
    }
    return [f"{words}: {', '.join(names)}." for words, names in notes.items() if names]


def _require_planner(name: str, entrant_of: Callable[[str], _Entrant], everyone: list[str]) -> None:
    """It may be one that `--planners` has left out."""
    try:
        entrant_of(name)
    except InputError:
        raise unknown_name("planner in delays_s", name, everyone) from None


def _entrant(name: str, folder: Path, policies: dict[str, Path]) -> _Entrant:
    if name in PLANNERS or name in OFFICIAL_PLANNERS:
        baseline = name.removeprefix(PREFIX)
        return _Entrant(name, baseline, BASELINE_SENSORS[baseline]) if baseline in BASELINE_SENSORS else _Entrant(name)
    if is_plugin_name(name):
        code, own_sensor = pack_planner(name, folder)
        return _Entrant(name, None, own_sensor, code)
    if not (name in policies or name.lower().endswith(".pt")):
        raise unknown_name(
            "planner", name, [*SHIPPED_POLICIES, *PLANNERS, *OFFICIAL_PLANNERS, "FILE.pt", "module:Class"]
        )
    content = read_policy_file(policies.get(name) or policy_path(name, folder))
    metadata = Policy(content, name).metadata
    return _Entrant(name, metadata.baseline, None, content, metadata)


def _trial(
    variant: Variant, entrant: _Entrant, name: str, scenario: Scenario, speed_mps: float, folders: Folders
) -> Trial:
    campaign, baseline = variant.campaign, entrant.baseline
    if baseline == "yopo":
        scenario = scenario.model_copy(update={"tolerance_m": campaign.baselines.yopo.tolerance_m})
    is_official, profile = entrant.name in OFFICIAL_PLANNERS, campaign.baselines.super.profile
    # As the campaign holds them, so that 1 and 1.0 are one value.
    held = flattened(campaign.model_dump(mode="json")) if variant.swept else {}
    delays_s = {normpath(planner): delay_s for planner, delay_s in campaign.delays_s.items()}
    own_sensor = _own_sensor(campaign, entrant, speed_mps)
    sensor = _with_changes(own_sensor, campaign.sensor, entrant.name)
    trial = Trial(
        release=release(),
        study=variant.study,
        swept={key: held[key] for key in sorted(variant.swept) if key not in _OWN_COLUMNS},
        planner=entrant.name,
        baseline=baseline,
        policy_sha256=entrant.sha256 if entrant.metadata else None,
        code_sha256=None if entrant.metadata else entrant.sha256,
        source_sha256=entrant.source_sha256,
        build=find_build(campaign.ros, baseline, profile, folders.campaign) if is_official and baseline else None,
        guard=campaign.guard if entrant.is_guarded else "off",
        input_noise=campaign.input_noise if entrant.is_guarded else 0.0,
        expert=campaign.expert,
        baselines=Baselines(**{key: own for key, own in campaign.baselines if key == baseline}),
        sensor=sensor,
        is_own_mount=sensor.name == own_sensor.name,
        shared_sensor_keys=tuple(sorted(campaign.sensor.model_fields_set)),
        is_own_delay=entrant.name in delays_s,
        scenario_name=name,
        scenario=scenario,
        worlds=campaign.worlds,
        speed_mps=speed_mps,
        simulation=campaign.simulation,
        vehicle=_vehicle(campaign.vehicle, delays_s.get(entrant.name)),
    )
    require_able_to_simulate(trial.simulation, trial.sensor)
    if campaign.simulation.perfect_tracking and campaign.vehicle.controller != "se3":
        raise InputError(f"perfect tracking leaves no place for the controller {campaign.vehicle.controller}")
    return with_code(trial)


def _vehicle(vehicle: Vehicle, delay_s: float | None) -> Vehicle:
    """Through PX4, plans take as long to act as they do in the flight program, unless the campaign says otherwise."""
    if delay_s is None and (vehicle.controller == "se3" or "delay_s" in vehicle.navigation.model_fields_set):
        return vehicle
    navigation = vehicle.navigation.model_copy(update={"delay_s": PLANNING_DELAY_S if delay_s is None else delay_s})
    return vehicle.model_copy(update={"navigation": navigation})


def _own_sensor(campaign: Campaign, entrant: _Entrant, speed_mps: float) -> Sensor:
    """A planner whose primitives grow with speed also looks farther."""
    if entrant.metadata:
        return entrant.metadata.sensor_at(speed_mps)
    own = entrant.sensor or sensor_for(Sensor(), speed_mps)
    takes_depth = entrant.baseline in ("ego", "fast") and getattr(campaign.baselines, entrant.baseline).input == "depth"
    return own.model_copy(update={"kind": "depth"}) if takes_depth and entrant.name in OFFICIAL_PLANNERS else own


def _with_changes(own: Sensor, changes: Sensor, planner: str) -> Sensor:
    chosen: dict[str, Any] = changes.model_dump(include=changes.model_fields_set)
    if "kind" in chosen and changes.spec.mount_tilt_deg is not None:
        chosen.setdefault("mount_tilt_deg", changes.spec.mount_tilt_deg)
    for key in ("kind", "rows", "columns"):
        if own.spec.is_camera and chosen.get(key, getattr(own, key)) != getattr(own, key):
            raise InputError(f"{planner} takes a {own.columns} x {own.rows} depth image, so sensor.{key} cannot change")
    return parse(Sensor, own.model_dump() | chosen, f"the sensor of {planner}")

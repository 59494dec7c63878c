"""Settles one trial from a campaign's settings and the planner's own: its guard, its sensor and its delay."""

from os.path import normpath
from pathlib import Path
from typing import Any

from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_flight.safety.guard import GuardLevel
from nprim_models.baselines.settings import Baselines
from nprim_models.core.config_files import flattened
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_models.planners.policy_inputs import SENSOR
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Sensor
from nprim_orchestrator.campaigns.campaign import Campaign, Variant
from nprim_orchestrator.campaigns.entrants import Entrant
from nprim_sim_workers.backends.simulator import require_able_to_simulate
from nprim_sim_workers.core.release import release
from nprim_sim_workers.external.ros.workspace import find_build
from nprim_sim_workers.jobs.identity import with_code
from nprim_sim_workers.jobs.planner_registry import PLANNERS
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import Scenario

# Keys that every row already shows, so a sweep of one needs no column of its own.
_OWN_COLUMNS = ("guard", "guarded", "input_noise", "simulation.name", "vehicle.controller")


def trial_of(
    variant: Variant, entrant: Entrant, name: str, scenario: Scenario, speed_mps: float, ros_folder: Path
) -> Trial:
    """Settle all the settings with which one planner flies the scenario called `name` at one speed."""
    campaign, baseline = variant.campaign, entrant.baseline
    guard = guard_of(campaign, entrant)
    if baseline == "yopo":
        scenario = scenario.model_copy(update={"tolerance_m": campaign.baselines.yopo.tolerance_m})
    is_official, profile = entrant.is_official, campaign.baselines.super.profile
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
        build=find_build(campaign.ros, baseline, profile, ros_folder) if is_official and baseline else None,
        guard=guard,
        input_noise=campaign.input_noise if entrant.is_policy else 0.0,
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
    trial.vehicle.require_suited(trial.sensor)
    if campaign.simulation.perfect_tracking and campaign.vehicle.controller != "se3":
        raise InputError(f"perfect tracking leaves no place for the controller {campaign.vehicle.controller}")
    return with_code(trial)


def guard_of(campaign: Campaign, entrant: Entrant) -> GuardLevel:
    """The campaign's guard for a policy and for a planner that it names in `guarded`, and none for any other."""
    if not (entrant.is_policy or entrant.name in map(normpath, campaign.guarded)):
        return "off"
    if entrant.is_official:
        cause = "its nodes send only the present setpoint, so there is no plan to check ahead"
        raise InputError(f"{entrant.name} cannot be guarded: {cause}; guard our {entrant.baseline} instead")
    return campaign.guard


def _vehicle(vehicle: Vehicle, delay_s: float | None) -> Vehicle:
    """Through PX4, plans take as long to act as they do in the flight program, unless the campaign says otherwise."""
    if delay_s is None and (vehicle.controller == "se3" or "delay_s" in vehicle.navigation.model_fields_set):
        return vehicle
    navigation = vehicle.navigation.model_copy(update={"delay_s": PLANNING_DELAY_S if delay_s is None else delay_s})
    return vehicle.model_copy(update={"navigation": navigation})


def _own_sensor(campaign: Campaign, entrant: Entrant, speed_mps: float) -> Sensor:
    """A planner whose primitives grow with speed also looks farther."""
    if entrant.metadata:
        return entrant.metadata.sensor_at(speed_mps)
    is_like_policy = entrant.name in PLANNERS and PLANNERS[entrant.name].is_like_policy
    own = entrant.sensor or sensor_for(SENSOR if is_like_policy else Sensor(), speed_mps)
    takes_depth = entrant.baseline in ("ego", "fast") and getattr(campaign.baselines, entrant.baseline).input == "depth"
    return own.model_copy(update={"kind": "depth"}) if takes_depth and entrant.is_official else own


def _with_changes(own: Sensor, changes: Sensor, planner: str) -> Sensor:
    chosen: dict[str, Any] = changes.model_dump(include=changes.model_fields_set)
    if "kind" in chosen and changes.spec.mount_tilt_deg is not None:
        chosen.setdefault("mount_tilt_deg", changes.spec.mount_tilt_deg)
    if changes.has_stated_range and (changes if "kind" in chosen else own).spec.tracking_range_m:
        chosen["tracking_range_m"] = changes.range_m
    for key in ("kind", "rows", "columns"):
        if own.spec.is_camera and chosen.get(key, getattr(own, key)) != getattr(own, key):
            raise InputError(f"{planner} takes a {own.columns} x {own.rows} depth image, so sensor.{key} cannot change")
    return parse(Sensor, own.model_dump() | chosen, f"the sensor of {planner}")

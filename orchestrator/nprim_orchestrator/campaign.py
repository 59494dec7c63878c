"""A campaign says what to benchmark. Resolving it finds its files and gives its trials."""

import hashlib
import re
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from os.path import normpath
from pathlib import Path
from typing import Annotated

from pydantic import Field

from nprim_flight.px4.steering import PLANNING_DELAY_S
from nprim_flight.safety.guard import GuardLevel
from nprim_models.baselines.settings import Baselines
from nprim_models.errors import InputError, unknown_name
from nprim_models.learning.policy import Policy, read_policy_file
from nprim_models.learning.shipped import SHIPPED_POLICIES
from nprim_models.primitives.library import Expert
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import MID360_TILT_DEG, Sensor
from nprim_models.settings import Settings
from nprim_orchestrator.config_files import load
from nprim_sim_workers.guests.luggage import pack
from nprim_sim_workers.jobs.planner_registry import BASELINE_SENSORS, PLANNERS
from nprim_sim_workers.jobs.trial import BenchStream, Trial
from nprim_sim_workers.seeds import MAX_SEED, WORLDS_PER_SEED, generator, world_seed
from nprim_sim_workers.simulator import Simulation, require_able_to_simulate
from nprim_sim_workers.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import SCENARIOS, Scenario


class Campaign(Settings):
    planners: tuple[str, ...] = Field(("neural-primitive", "expert", "straight"), min_length=1)
    scenarios: tuple[str, ...] = Field(("dense",), min_length=1)
    episodes: int = Field(100, ge=1, le=WORLDS_PER_SEED)  # for each planner in each scenario
    seed: int = Field(0, ge=0, le=MAX_SEED)
    worlds: BenchStream = "benchmark"
    speeds_mps: tuple[Annotated[float, Field(ge=0.5, le=10)], ...] = Field((4.0,), min_length=1)
    guard: GuardLevel = "full"
    input_noise: float = Field(0.0, ge=0, le=1)  # on a policy's inputs, as a proportion of each
    traces: bool = False
    simulation: Simulation = Simulation()
    vehicle: Vehicle = Vehicle()
    expert: Expert = Expert()
    baselines: Baselines = Baselines()
    sensor: Sensor = Sensor()

    @property
    def seeds(self) -> range:
        return range(world_seed(self.seed, 0), world_seed(self.seed, self.episodes))


@dataclass(frozen=True)
class Resolved:
    trials: list[Trial]
    files: dict[str, bytes]  # policies and users' code, by SHA-256


def resolve(campaign: Campaign, planner_folder: Path, scenario_folder: Path) -> Resolved:
    """Relative paths to policies and scenario files start from these folders."""
    scenarios = {name: _find_scenario(name, scenario_folder) for name in map(normpath, campaign.scenarios)}
    guests = {name: pack(name, planner_folder) for name in campaign.planners if re.fullmatch(r"[\w.]+:\w+", name)}
    files = {
        name: None if name in guests else _find_policy(name, planner_folder)
        for name in map(normpath, campaign.planners)
    }
    codes = {name: hashlib.sha256(guest.code).hexdigest() for name, guest in guests.items()}
    sensors = BASELINE_SENSORS | {name: guest.sensor for name, guest in guests.items()}
    policies = {name: Policy(content, name) for name, content in files.items() if content is not None}
    trials = [
        Trial(
            release=version("neural-primitive"),
            planner=planner,
            policy_sha256=policies[planner].sha256 if planner in policies else None,
            code_sha256=codes.get(planner),
            guard=campaign.guard if planner in policies else "off",
            input_noise=campaign.input_noise if planner in policies else 0.0,
            expert=campaign.expert,
            baselines=Baselines(**{name: own for name, own in campaign.baselines if name == planner}),
            sensor=_sensor(campaign, sensors.get(planner), policies.get(planner), speed_mps),
            scenario_name=name,
            scenario=scenario,
            worlds=campaign.worlds,
            speed_mps=speed_mps,
            simulation=campaign.simulation,
            vehicle=_vehicle(campaign.vehicle),
        )
        for (name, scenario), speed_mps, planner in product(
            scenarios.items(), dict.fromkeys(campaign.speeds_mps), files
        )
    ]
    for trial in trials:
        require_able_to_simulate(trial.simulation, trial.sensor)
    if campaign.simulation.perfect_tracking and campaign.vehicle.controller != "se3":
        raise InputError(f"perfect tracking leaves no place for the controller {campaign.vehicle.controller}")
    by_hash = {policies[name].sha256: content for name, content in files.items() if content}
    return Resolved(trials, by_hash | {codes[name]: guest.code for name, guest in guests.items()})


def _vehicle(vehicle: Vehicle) -> Vehicle:
    """Through PX4, plans take as long to act as they do in the flight program, unless the campaign says otherwise."""
    if vehicle.controller == "se3" or "delay_s" in vehicle.navigation.model_fields_set:
        return vehicle
    return vehicle.model_copy(
        update={"navigation": vehicle.navigation.model_copy(update={"delay_s": PLANNING_DELAY_S})}
    )


def _sensor(campaign: Campaign, declared: Sensor | None, policy: Policy | None, speed_mps: float) -> Sensor:
    """A planner's own, with what the campaign sets. A planner whose primitives grow with speed also looks farther."""
    chosen = {name: value for name, value in campaign.sensor if name in campaign.sensor.model_fields_set}
    sensor = declared or (policy.card.sensor if policy else Sensor())
    if not declared and (policy is None or policy.card.recipe != "npe2enet"):
        sensor = sensor_for(sensor, speed_mps)
    if chosen.get("kind") == "mid360":
        chosen.setdefault("mount_tilt_deg", MID360_TILT_DEG)
    return sensor.model_copy(update=chosen)


def _find_policy(name: str, folder: Path) -> bytes | None:
    if name in PLANNERS:
        return None
    if name in SHIPPED_POLICIES:
        return read_policy_file(SHIPPED_POLICIES[name])
    if name.lower().endswith(".pt"):
        return read_policy_file(folder / Path(name).expanduser())
    raise unknown_name("planner", name, [*SHIPPED_POLICIES, *PLANNERS, "FILE.pt", "module:Class"])


def _find_scenario(name: str, folder: Path) -> Scenario:
    if name in SCENARIOS:
        return SCENARIOS[name]
    if not name.lower().endswith(".toml"):
        raise unknown_name("scenario", name, [*SCENARIOS, "FILE.toml"])
    scenario = load(Scenario(), folder / Path(name).expanduser())
    try:
        scenario.forest.grow(generator("tuning", "world", 0))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return scenario

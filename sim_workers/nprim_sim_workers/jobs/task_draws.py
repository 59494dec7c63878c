"""The tasks of each shard. They are a pure function of the collection's settings and the shard's index."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_flight.safety.guard import GuardLevel
from nprim_models.core.config_files import overlay
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_models.planners.policy_inputs import SENSOR
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import MID360_TILT_DEG, Sensor
from nprim_sim_workers.backends.simulator import can_cast
from nprim_sim_workers.core.seeds import WORLDS_PER_SEED, generator, world_seed
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.mix import Mix, has_movers
from nprim_sim_workers.jobs.tasks import Tasks, random_course, random_map
from nprim_sim_workers.vehicle.presets import PRESETS
from nprim_sim_workers.vehicle.random_airframe import random_airframe
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.scenario import SCENARIOS, Course, Scenario

FOREST = "forest"  # a kind of world, beside the built-in scenarios
RANDOM = "random"  # another: a task in a random map
_DENSE = SCENARIOS["dense"]
_SPARSEST_M = SCENARIOS["sparse"].forest.spacing_m  # the widest spacing of trunks
_RANDOM_TASK_M = 26.0  # the mean distance from a random task's start to its goal
_AIRCRAFT_KEYS = ("vehicle.airframe", "vehicle.controller", "vehicle.gains", "vehicle.px4")
_WIND_KEYS = ("vehicle.conditions.wind_mps", "vehicle.conditions.gust_mps")
_RANDOM_MAP_KEYS = tuple(f"tasks.{key}" for key in Tasks.model_fields if key not in ("per_map", "replan_m"))
_FIELD = overlay(*PRESETS["field"])
_MID360 = {"kind": "mid360", "mount_tilt_deg": MID360_TILT_DEG}
_STRIDES = np.sqrt([2.0, 3.0, 5.0, 7.0])  # of a Kronecker sequence: no rational combination of them is whole
_WARM_UP = Scenario(forest=Forest(size_m=(4.0, 6.0, 10.0), cylinders=2, rings=1), start=(-4, 0, 3), goal=(4, 0, 3))


@dataclass(frozen=True)
class Task:
    """All that is drawn for one flight."""

    world: str  # its kind, or the name of its scenario
    course: Course
    speed_mps: float
    vehicle: Vehicle
    sensor: Sensor
    guard: GuardLevel = "off"


class _Quantiles(NamedTuple):
    """Numbers from 0 to 1 that make the main choices."""

    world: float
    aircraft: float
    speed: float
    guard: float


def expert_tasks(config: Collection, index: int, files: Mapping[str, bytes] | None = None) -> list[Task]:
    """The paper's tasks, which share one random map; or the courses of the shard's scenario."""
    seed, tasks, speed_mps = world_seed(config.seed, index), list[Task](), config.speed_mps
    name = config.scenarios[index % len(config.scenarios)] if config.scenarios else RANDOM
    world = None if config.scenarios else random_map(config.tasks, generator("training", "world", seed))
    for number in range(config.tasks.per_map):
        rng = generator("training", "task", seed, number)
        if world:
            course = random_course(world, config.tasks, speed_mps, rng)
        else:
            world_rng = generator("training", "world", seed, number)
            course = config.scenario(name).course(world_rng, files, config.vehicle.airframe.radius_m, speed_mps)
        tasks.append(Task(name, course, speed_mps, _with_replanning(config, config.vehicle, rng), config.sensor))
    return tasks


def mixed_tasks(
    config: Collection, index: int, policy: PolicyMetadata | None = None, files: Mapping[str, bytes] | None = None
) -> list[Task]:
    """Tasks from the collection's mix, each in a world of its own. `policy` is the pilot's, if a policy flies."""
    seed, per_map, tasks = world_seed(config.seed, index), config.tasks.per_map, list[Task]()
    # Isaac Lab flies a shard's tasks as one batch, with one airframe and sensor. Gazebo is slow to change them.
    is_shared = config.simulation.name != "native"
    weakest: GuardLevel = "check" if policy and policy.baseline else "off"  # its plans must be fitted to the limit
    for number in range(per_map):
        own = _quantiles(config.seed, index * per_map + number)
        shared = _quantiles(config.seed, index) if is_shared else own
        aircraft_rng = generator("training", "task", seed, 0 if is_shared else number).spawn(1)[0]
        rng, world_rng = (generator("training", purpose, seed, number) for purpose in ("task", "world"))

        world = _world(config, index, shared.world)
        aircraft = _aircraft(config, shared.aircraft, aircraft_rng)
        vehicle = _vehicle(config, aircraft.get("vehicle", {}), rng)
        speed_mps = _speed_mps(config, world, vehicle, shared.speed, aircraft_rng)
        mount = aircraft.get("sensor") or (_MID360 if has_movers(world) else {})
        sensor = flown_sensor(config, policy, speed_mps, mount)
        if world == RANDOM:
            course = random_course(random_map(config.tasks, world_rng), config.tasks, speed_mps, rng)
        else:
            scenario = _forest(config, rng) if world == FOREST else config.scenario(world)
            course = scenario.course(world_rng, files, vehicle.airframe.radius_m, speed_mps)
        guard: GuardLevel = "full" if own.guard < config.mix.guarded_share else weakest
        tasks.append(Task(world, course, speed_mps, vehicle, sensor, guard))
    return tasks


def warm_up_task(config: Collection, policy: PolicyMetadata | None) -> Task:
    """A short guarded flight, which compiles most of what the others run."""
    course, speed_mps = _WARM_UP.course(generator("tuning", "world", 0)), Mix().usual_speed_mps
    return Task(FOREST, course, speed_mps, config.vehicle, flown_sensor(config, policy, speed_mps, {}), "full")


def flown_sensor(config: Collection, policy: PolicyMetadata | None, speed_mps: float, mount: dict[str, Any]) -> Sensor:
    """The pilot's own sensor, with what the user states of it; or else the drawn `mount`, where that can be flown."""
    own = policy.sensor_at(speed_mps) if policy else sensor_for(SENSOR, speed_mps)
    if config.states("sensor", *_AIRCRAFT_KEYS):
        stated = config.stated_values("sensor")
        for key in ("kind", "rows", "columns"):
            if own.spec.is_camera and stated.get(key, getattr(own, key)) != getattr(own, key):
                raise InputError(f"the policy takes a {own.columns} x {own.rows} depth image, so sensor.{key} is fixed")
        reach = {"tracking_range_m": stated["range_m"]} if "range_m" in stated else {}
        return parse(Sensor, own.model_dump() | reach | stated, "the pilot's sensor")
    drawn = parse(Sensor, own.model_dump() | mount)
    return drawn if can_cast(config.simulation, drawn) and not (policy and policy.mount_problem(drawn)) else own


def _quantiles(seed: int, number: int) -> _Quantiles:
    """A low-discrepancy sequence, so that even a small dataset has each kind of task in its share."""
    offsets = generator("training", "task", world_seed(seed, 0), WORLDS_PER_SEED).random(len(_STRIDES))
    return _Quantiles(*((offsets + number * _STRIDES) % 1).tolist())


def _world(config: Collection, index: int, quantile: float) -> str:
    mix = config.mix
    if config.scenarios:
        return config.scenarios[index % len(config.scenarios)]
    if config.states(*_RANDOM_MAP_KEYS) and not config.states("mix"):
        return RANDOM
    weights = {FOREST: mix.forest_weight, RANDOM: mix.random_weight, "poles": mix.poles_weight}
    weights |= dict.fromkeys(mix.mover_scenarios, mix.movers_weight / len(set(mix.mover_scenarios)))
    # The weights are of samples, and a longer flight gives more of those.
    bounds = np.cumsum([weight / _length_m(name) for name, weight in weights.items()])
    return list(weights)[bounds.searchsorted(quantile * bounds[-1], side="right")]


def _length_m(world: str) -> float:
    scenario = SCENARIOS.get(world, _DENSE)
    return _RANDOM_TASK_M if world == RANDOM else math.dist(scenario.start, scenario.goal)


def _aircraft(config: Collection, quantile: float, rng: np.random.Generator) -> dict[str, Any]:
    """The tables `vehicle` and `sensor`, where they differ from the paper's."""
    mix = config.mix
    if config.states(*_AIRCRAFT_KEYS):
        return {}
    random = {"vehicle": {"airframe": random_airframe(rng, mix.radius_m)}}
    if quantile < mix.px4_share and not config.simulation.perfect_tracking:
        return _FIELD if quantile < mix.field_share * mix.px4_share else overlay(_FIELD, random)
    return random if quantile >= 1 - mix.random_se3_share else {}


def _vehicle(config: Collection, drawn: dict[str, Any], rng: np.random.Generator) -> Vehicle:
    mix, values = config.mix, overlay(drawn, config.stated_values("vehicle"))
    if values.get("controller", "se3") != "se3":
        values = overlay({"navigation": {"delay_s": PLANNING_DELAY_S}}, values)
        if not config.states(*_WIND_KEYS) and rng.random() < mix.windy_share:
            wind_mps, gust_mps, from_rad = rng.uniform(0, (mix.max_wind_mps, mix.max_gust_mps, math.tau)).tolist()
            wind_W = [wind_mps * math.cos(from_rad), wind_mps * math.sin(from_rad), 0.0]
            values = overlay(values, {"conditions": {"wind_mps": wind_W, "gust_mps": gust_mps}})
    vehicle = parse(Vehicle, values)
    return _with_replanning(config, vehicle, rng) if config.states("tasks.replan_m") else vehicle


def _with_replanning(config: Collection, vehicle: Vehicle, rng: np.random.Generator) -> Vehicle:
    navigation = vehicle.navigation.model_copy(update={"replan_m": rng.uniform(*config.tasks.replan_m)})
    return vehicle.model_copy(update={"navigation": navigation})


def _speed_mps(config: Collection, world: str, vehicle: Vehicle, quantile: float, rng: np.random.Generator) -> float:
    mix = config.mix
    if config.states("speed_mps"):
        return config.speed_mps
    if world == "poles":
        range_mps = mix.poles_mps
    elif quantile < mix.usual_speed_share:
        range_mps = mix.usual_speed_mps, mix.usual_speed_mps
    else:
        range_mps = mix.slow_mps if quantile < mix.usual_speed_share + mix.slow_share else mix.fast_mps
    fastest_mps = math.inf if vehicle.controller == "se3" else mix.px4_max_mps
    return round(float(rng.uniform(*np.minimum(range_mps, fastest_mps))), 1)


def _forest(config: Collection, rng: np.random.Generator) -> Scenario:
    """One of the family of `sparse`, `dense` and `thicket`, whose trunks are all as evenly spread."""
    mix, dense, quantile = config.mix, _DENSE.forest, rng.random()
    if quantile < mix.dense_share + mix.thicket_share:
        trunks = (dense if quantile < mix.dense_share else SCENARIOS["thicket"].forest).cylinders
    else:
        trunks = int(rng.integers(*mix.trunks, endpoint=True))
    columns = round(config.tasks.column_share * trunks) if rng.random() < mix.with_columns_share else 0
    spacing_m = min(_SPARSEST_M, dense.spacing_m * math.sqrt(dense.cylinders / max(trunks, 1)))
    start, goal = ((x, rng.uniform(-mix.aside_m, mix.aside_m), rng.uniform(*mix.height_m)) for x, _, _ in _DENSE.stops)
    forest = Forest(cylinders=trunks - columns, columns=columns, rings=trunks // 4, spacing_m=spacing_m)
    return Scenario(forest=forest, start=start, goal=goal)

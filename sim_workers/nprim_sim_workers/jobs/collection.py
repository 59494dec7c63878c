"""One job of `nprim collect`: a random map, a few random tasks in it, and a shard of those that succeeded."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from nprim_flight.navigator import Navigation
from nprim_models.errors import InputError, NprimError
from nprim_models.files import write_whole
from nprim_models.geometry import Array
from nprim_models.learning.dataset import encode_shard, shard_name
from nprim_models.planners.demonstrator import Demonstration, Demonstrator
from nprim_models.planners.protocol import Briefing
from nprim_models.primitives.library import Expert
from nprim_models.scan import Sensor
from nprim_models.settings import Settings, parse
from nprim_sim_workers.episode import fly
from nprim_sim_workers.judge import Outcome
from nprim_sim_workers.release import release
from nprim_sim_workers.seeds import MAX_SEED, generator, world_seed
from nprim_sim_workers.simulator import SIMULATORS, Simulation, Simulator, lack_of, prove_simulator
from nprim_sim_workers.squadron import fly_together
from nprim_sim_workers.vehicle import Vehicle
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.scenario import SCENARIOS, Course
from nprim_sim_workers.worlds.scene import Scene
from nprim_sim_workers.worlds.world import World

_BENCHMARK = SCENARIOS["dense"]  # tasks share its size, fence and tolerance, never its worlds
_ROOM_M = 1.0  # round starts and goals (the authors' value)
_CANDIDATES = 4096


class Tasks(Settings):
    """What is drawn at random. Pairs are the ends of a uniform range."""

    per_map: int = Field(4, ge=1, le=100)
    trunks: tuple[NonNegativeInt, NonNegativeInt] = (40, 160)  # the authors'; rings are a quarter as many
    column_share: float = Field(0.25, ge=0, le=1)  # of the trunks; the rest are cylinders
    height_m: tuple[PositiveFloat, PositiveFloat] = (1.0, 6.0)  # of starts and goals: where the rings are
    min_distance_m: float = Field(15.0, ge=2, le=45)
    max_start_acceleration_mps2: float = Field(2.0, ge=0)  # on each axis
    replan_m: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.3)  # the authors'

    @model_validator(mode="after")
    def _ranges_rise(self) -> "Tasks":
        if any(low > high for low, high in (self.trunks, self.height_m, self.replan_m)):
            raise ValueError("a range must be written [low, high]")
        return self


class Collection(Settings):
    """Everything that decides what a dataset holds, apart from its size."""

    seed: int = Field(0, ge=0, le=MAX_SEED)
    simulation: Simulation = Simulation()
    speed_mps: float = Field(4.0, ge=0.5, le=10)
    tasks: Tasks = Tasks()
    expert: Expert = Expert(comfort_m=0.8, comfort_weight=80.0)  # a learner's errors need room: see docs/method.md
    sensor: Sensor = Sensor()
    vehicle: Vehicle = Vehicle()

    @model_validator(mode="after")
    def _one_replanning_distance(self) -> "Collection":
        if self.vehicle.navigation.replan_m != Navigation().replan_m:
            raise ValueError("collection draws its replanning distance from tasks.replan_m; set that instead")
        return self

    def record(self) -> dict[str, Any]:
        """What each shard stores of this. Another release may have another expert."""
        return self.model_dump(mode="json") | {"release": release()}


@dataclass(frozen=True)
class Shard:
    content: bytes | None  # None once the worker has written it itself
    samples: int
    outcomes: list[Outcome]  # of all tasks, kept or not


@dataclass(frozen=True)
class Drop:
    """The dataset's folder, for workers that share it with the driver."""

    token: Path  # a file in it
    suffix: str

    def takes(self, index: int, content: bytes) -> bool:
        """After any failure the shard goes by the driver, which can say what is wrong."""
        with suppress(OSError):
            if self.token.exists():
                write_whole(self.token.with_name(shard_name(index) + self.suffix), content)
                return True
        return False


@dataclass(frozen=True)
class Collector:
    collection: Collection
    drop: Drop | None = None

    @property
    def memory_gib(self) -> float:
        return SIMULATORS[self.collection.simulation.name].memory_gib

    def lack(self) -> str | None:
        return lack_of(self.collection.simulation)

    def lost(self, index: int, cause: str) -> Shard:
        """An empty shard in the place of one that could not be made."""
        seed = world_seed(self.collection.seed, index)
        return Shard(encode_shard({}, seed, self.collection.record(), lost=cause), 0, [])

    def start(self) -> None:
        prove_simulator(self.collection.simulation, self.collection.vehicle.airframe, self.collection.sensor)

    def run(self, index: int) -> Shard:
        config, tasks = self.collection, self.collection.tasks
        seed = world_seed(config.seed, index)
        world = _random_map(tasks, generator("training", "world", seed))
        kept: dict[int, list[Demonstration]] = {}
        outcomes = []
        flights = [partial(self._fly_task, world, seed, task) for task in range(tasks.per_map)]
        for task, (outcome, steps) in enumerate(fly_together(config.simulation, flights)):
            outcomes.append(outcome)
            if outcome is Outcome.SUCCESS:
                kept[index * tasks.per_map + task] = steps
        content = encode_shard(kept, seed, config.record())
        return Shard(
            None if self.drop and self.drop.takes(index, content) else content, sum(map(len, kept.values())), outcomes
        )

    def _fly_task(
        self, world: World, seed: int, task: int, simulator: Simulator
    ) -> tuple[Outcome, list[Demonstration]]:
        config = self.collection
        rng = generator("training", "task", seed, task)
        course = _random_course(world, config, rng)
        navigation = config.vehicle.navigation.model_copy(update={"replan_m": rng.uniform(*config.tasks.replan_m)})
        vehicle = config.vehicle.model_copy(update={"navigation": navigation})
        briefing = Briefing(config.speed_mps, vehicle.airframe.radius_m, course.fence)
        teacher = Demonstrator(briefing, config.expert, config.sensor, generator("training", "planner", seed, task))
        conditions_rng = generator("training", "conditions", seed, task)
        flight = fly(simulator, course, teacher, None, vehicle, config.speed_mps, conditions_rng)
        if flight.outcome is Outcome.PLANNER_ERROR:
            raise NprimError(f"the expert failed in map {seed}: {flight.detail}")
        return flight.outcome, [step for step in teacher.demonstrations if step.time_s <= flight.score.time_s]


def training_scene(record: dict[str, Any], seed: int) -> Scene:
    """One of a dataset's maps, grown again from its seed."""
    tasks, y = parse(Tasks, record["tasks"]), _BENCHMARK.forest.size_m[1] / 2
    low, high = tasks.height_m
    viewpoints_W = np.array([[_BENCHMARK.start[0], -y, low], [-_BENCHMARK.start[0], y, high]])
    return Scene(_random_map(tasks, generator("training", "world", seed)), _BENCHMARK.fence, viewpoints_W)


def _random_map(tasks: Tasks, rng: np.random.Generator) -> World:
    trunks = int(rng.integers(*tasks.trunks, endpoint=True))
    columns = round(tasks.column_share * trunks)
    return Forest(cylinders=trunks - columns, columns=columns, rings=trunks // 4).grow(rng)


def _random_course(world: World, config: Collection, rng: np.random.Generator) -> Course:
    start, goal = _start_and_goal(world, config.tasks, rng)
    heading_rad = rng.uniform(-math.pi, math.pi)
    speed_mps = rng.uniform(0, config.speed_mps)
    return Course(
        world,
        tuple(start.tolist()),
        heading_rad,
        (tuple(goal.tolist()),),
        _BENCHMARK.tolerance_m,
        _BENCHMARK.fence,
        velocity=(speed_mps * math.cos(heading_rad), speed_mps * math.sin(heading_rad), 0.0),
        acceleration=tuple((config.tasks.max_start_acceleration_mps2 * rng.uniform(-1, 1, 3)).tolist()),
    )


def _start_and_goal(world: World, tasks: Tasks, rng: np.random.Generator) -> Array:
    x, y, _ = np.array(_BENCHMARK.forest.size_m) / 2
    low, high = np.array([[-x, -y, tasks.height_m[0]], [x, y, tasks.height_m[1]]])
    for shares in rng.random((_CANDIDATES, 2, 3)):
        pair = low + (high - low) * shares
        if math.dist(*pair.tolist()) >= tasks.min_distance_m and all(
            min(_BENCHMARK.fence.depth_m(place)[0], world.clearance_m(place)[0]) >= _ROOM_M for place in pair[:, None]
        ):
            return pair
    raise InputError(f"found no start and goal {_ROOM_M:g} m clear of everything; loosen the [tasks] table")

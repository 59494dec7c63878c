"""One job of `nprim collect`: a few tasks in a random map or in a scenario, and a shard of those that succeeded."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from nprim_flight.navigation.navigator import Navigation
from nprim_models.core.files import write_whole
from nprim_models.core.settings import Settings
from nprim_models.errors import NprimError, unknown_name
from nprim_models.planners.demonstrator import Demonstration, Demonstrator
from nprim_models.planners.protocol import Briefing
from nprim_models.primitives.library import Expert
from nprim_models.scan import Sensor
from nprim_models.training.dataset import encode_shard, shard_name
from nprim_sim_workers.backends.simulator import SIMULATORS, Simulation, lack_of, prove_simulator
from nprim_sim_workers.core.release import reached_from, release
from nprim_sim_workers.core.seeds import MAX_SEED, generator, world_seed
from nprim_sim_workers.env.flight import Setup
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.vector import fly_all
from nprim_sim_workers.jobs.plausible_settings import require_plausible
from nprim_sim_workers.jobs.tasks import Tasks, random_course, random_map, require_possible
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import SCENARIOS
from nprim_sim_workers.worlds.world import World


class Collection(Settings):
    """Everything that decides what a dataset holds, apart from its size."""

    seed: int = Field(0, ge=0, le=MAX_SEED)
    simulation: Simulation = Simulation()
    speed_mps: float = Field(4.0, ge=0.5, le=10)
    tasks: Tasks = Tasks()
    scenarios: tuple[str, ...] = Field((), exclude_if=lambda names: not names)  # built-in; in place of the random maps
    expert: Expert = Expert(comfort_m=0.8, comfort_weight=80.0)  # a learner's errors need room: see docs/method.md
    sensor: Sensor = Sensor()
    vehicle: Vehicle = Vehicle()

    @model_validator(mode="after")
    def _one_replanning_distance(self) -> "Collection":
        if self.vehicle.navigation.replan_m != Navigation().replan_m:
            raise ValueError("collection draws its replanning distance from tasks.replan_m; set that instead")
        return self

    def require_flyable(self) -> None:
        """Refuse settings that cannot be flown, before any worker starts."""
        require_plausible(self)
        require_possible(self.tasks)
        for name in self.scenarios:
            if name not in SCENARIOS:
                raise unknown_name("built-in scenario", name, SCENARIOS)

    @property
    def modules(self) -> frozenset[str]:
        """The modules that a collection runs."""
        backend = SIMULATORS[self.simulation.name].module.rpartition(".")[0]
        return reached_from([__name__, backend, self.sensor.spec.module])

    def record(self) -> dict[str, Any]:
        """What each shard stores of this, with the release of the code that collects: another may label otherwise."""
        return self.model_dump(mode="json") | {"release": release(self.modules)}


@dataclass(frozen=True)
class Shard:
    """The output of one job."""

    content: bytes | None  # None once the worker has written it itself
    samples: int
    outcomes: list[Outcome]  # of all tasks, kept or not


@dataclass(frozen=True)
class SharedFolder:
    """The dataset's folder, for workers that share it with the driver."""

    token: Path  # a file in it
    suffix: str

    def try_write(self, index: int, content: bytes) -> bool:
        """Write a shard, and return whether that worked. If not, it goes to the driver, which can say what is wrong."""
        with suppress(OSError):
            if self.token.exists():
                write_whole(self.token.with_name(shard_name(index) + self.suffix), content)
                return True
        return False


@dataclass(frozen=True)
class Collector:
    """What each worker of a collection runs."""

    collection: Collection
    shared_folder: SharedFolder | None = None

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
        world = None if config.scenarios else random_map(tasks, generator("training", "world", seed))
        kept: dict[int, list[Demonstration]] = {}
        outcomes: list[Outcome] = []
        setups, teachers = zip(*(self._prepare(world, index, task) for task in range(tasks.per_map)), strict=True)
        for task, flight in enumerate(fly_all(config.simulation, setups, teachers)):
            if flight.outcome is Outcome.PLANNER_ERROR:
                raise NprimError(f"the expert failed in map {seed}: {flight.detail}")
            outcomes.append(flight.outcome)
            if flight.outcome is Outcome.SUCCESS:
                steps = [step for step in teachers[task].demonstrations if step.time_s <= flight.score.time_s]
                kept[index * tasks.per_map + task] = steps
        content = encode_shard(kept, seed, config.record())
        return Shard(
            None if self.shared_folder and self.shared_folder.try_write(index, content) else content,
            sum(map(len, kept.values())),
            outcomes,
        )

    def _prepare(self, world: World | None, index: int, task: int) -> tuple[Setup, Demonstrator]:
        """Without a map, the task is the course of the shard's scenario, in a world of its own."""
        config, seed = self.collection, world_seed(self.collection.seed, index)
        rng = generator("training", "task", seed, task)
        if world:
            course = random_course(world, config.tasks, config.speed_mps, rng)
        else:
            scenario = SCENARIOS[config.scenarios[index % len(config.scenarios)]]
            course = scenario.course(generator("training", "world", seed, task), speed_mps=config.speed_mps)
        navigation = config.vehicle.navigation.model_copy(update={"replan_m": rng.uniform(*config.tasks.replan_m)})
        vehicle = config.vehicle.model_copy(update={"navigation": navigation})
        briefing = Briefing(config.speed_mps, vehicle.airframe.radius_m, course.fence)
        planner_rng = generator("training", "planner", seed, task)
        teacher = Demonstrator(briefing, config.expert, config.sensor, planner_rng, bool(course.world.movers))
        conditions_rng = generator("training", "conditions", seed, task)
        return Setup(course, config.sensor, vehicle, config.speed_mps, conditions_rng), teacher

"""One job of `nprim collect`: a few flights, and the shard that holds their samples."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nprim_flight.safety.layer import SafetyLayer
from nprim_models.core.files import write_whole
from nprim_models.errors import NprimError
from nprim_models.planners.demonstrator import Demonstrator
from nprim_models.planners.protocol import Briefing, Planner, SelfPacedPlanner
from nprim_models.policies.metadata import PolicyMetadata
from nprim_models.training.dataset import encode_shard, shard_name
from nprim_sim_workers.backends.simulator import SIMULATORS, Simulation, lack_of, prove_simulator
from nprim_sim_workers.core.seeds import generator, world_seed
from nprim_sim_workers.env.flight import Flight, Setup
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.vector import fly_all
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.labeller import Labeller, max_samples
from nprim_sim_workers.jobs.task_draws import Task, expert_tasks, mixed_tasks, warm_up_task
from nprim_sim_workers.teacher.teacher import Teacher

if TYPE_CHECKING:
    from nprim_models.policies.policy import Policy


@dataclass(frozen=True)
class Shard:
    """The output of one job."""

    content: bytes | None  # None once the worker has written it itself
    samples: int
    outcomes: list[Outcome]  # of all tasks, kept or not
    labelling_s: float = 0.0  # spent on the teacher's labels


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
    policy_file: bytes | None = None  # of the pilot, if that is a policy; so workers need no shared disk
    files: Mapping[str, bytes] | None = None  # of the user's own scenarios, by their SHA-256

    @property
    def memory_gib(self) -> float:
        return SIMULATORS[self.collection.simulation.name].memory_gib

    def lack(self) -> str | None:
        return lack_of(self.collection.simulation)

    def lost(self, index: int, cause: str) -> Shard:
        """An empty shard in the place of one that could not be made."""
        seed = world_seed(self.collection.seed, index)
        return Shard(encode_shard({}, [], seed, self.collection.record(), lost=cause), 0, [])

    def start(self) -> None:
        config = self.collection
        prove_simulator(config.simulation, config.vehicle.airframe, config.sensor, config.vehicle.model)
        if config.pilot != "expert":  # a job that had to compile the teacher and the guard could be taken for hung
            setup, planner, _ = self._with_teacher(warm_up_task(config, self._metadata), 0, 0)
            fly_all(Simulation(), [setup], [planner])

    def run(self, index: int) -> Shard:
        config, seed = self.collection, world_seed(self.collection.seed, index)
        is_expert = config.pilot == "expert"
        files = self.files
        tasks = expert_tasks(config, index, files) if is_expert else mixed_tasks(config, index, self._metadata, files)
        prepare = self._with_expert if is_expert else self._with_teacher
        setups, planners, labellers = zip(*(prepare(task, seed, i) for i, task in enumerate(tasks)), strict=True)
        flights = fly_all(config.simulation, setups, planners)
        kept = {}
        for number, flight in enumerate(flights):
            if flight.outcome is Outcome.PLANNER_ERROR and config.pilot != "policy":
                raise NprimError(f"the {config.pilot} failed in map {seed}: {flight.detail}")
            if not is_expert:
                kept[index * len(tasks) + number] = labellers[number].samples
            elif flight.outcome is Outcome.SUCCESS:
                samples = labellers[number].demonstrations
                kept[index * len(tasks) + number] = [one for one in samples if one.time_s <= flight.score.time_s]
        content = encode_shard(kept, list(map(_summary, tasks, flights)), seed, config.record())
        return Shard(
            None if self.shared_folder and self.shared_folder.try_write(index, content) else content,
            sum(map(len, kept.values())),
            [flight.outcome for flight in flights],
            0.0 if is_expert else sum(labeller.labelling_s for labeller in labellers),
        )

    @cached_property
    def _policy(self) -> "Policy | None":
        if self.policy_file is None:
            return None
        from nprim_models.policies.policy import Policy  # which loads torch, and no other pilot needs that

        return Policy(self.policy_file, "the pilot")

    @property
    def _metadata(self) -> PolicyMetadata | None:
        return self._policy.metadata if self._policy else None

    def _with_expert(self, task: Task, seed: int, number: int) -> tuple[Setup, Planner, Demonstrator]:
        """A flight's setup and planner, and what will hold its samples."""
        expert = self._expert(task, seed, number)
        rng = generator("training", "conditions", seed, number)
        return Setup(task.course, task.sensor, task.vehicle, task.speed_mps, rng), expert, expert

    def _with_teacher(self, task: Task, seed: int, number: int) -> tuple[Setup, Planner, Labeller]:
        """The same for a flight that the teacher labels. Its pilot is behind the speed limit, as in a benchmark."""
        briefing, envelope, policy = _briefing(task), task.vehicle.envelope, self._policy
        teacher = Teacher(task.course, briefing.radius_m, envelope, self.collection.teacher)
        pilot_rng = generator("training", "planner", seed, number).spawn(1)[0]
        pilot = policy.planner(briefing, task.sensor, pilot_rng) if policy else None
        expert, replan_m = self._expert(task, seed, number), task.vehicle.navigation.replan_m
        labeller = Labeller(briefing, task.sensor, teacher, expert, pilot, replan_m, max_samples(task.course, replan_m))
        layer = SafetyLayer(task.guard, briefing, envelope, is_policy=not (policy and policy.metadata.baseline))
        setup = Setup(
            task.course,
            task.sensor,
            task.vehicle,
            task.speed_mps,
            generator("training", "conditions", seed, number),
            layer.guard(task.sensor),
            is_self_paced=isinstance(pilot, SelfPacedPlanner),
            judges_each_plan=True,  # so that nothing is labelled after a collision
            tell_teacher=teacher.locate,
        )
        return setup, layer.limit(labeller), labeller

    def _expert(self, task: Task, seed: int, number: int) -> Demonstrator:
        config, rng = self.collection, generator("training", "planner", seed, number)
        return Demonstrator(_briefing(task), config.expert, config.sensor, rng, bool(task.course.world.movers))


def _briefing(task: Task) -> Briefing:
    return Briefing(task.speed_mps, task.vehicle.airframe.radius_m, task.course.fence)


def _summary(task: Task, flight: Flight) -> dict[str, Any]:
    """What a shard says of each of its tasks."""
    vehicle = task.vehicle
    return {
        "outcome": flight.outcome.value,
        "world": task.world,
        "speed_mps": task.speed_mps,
        "controller": vehicle.controller,
        "radius_m": vehicle.airframe.radius_m,
        "sensor": task.sensor.name,
        "wind_mps": vehicle.conditions.wind_mps,
        "gust_mps": vehicle.conditions.gust_mps,
        "guard": task.guard,
    }

"""One job of `nprim bench`: an episode in, its measurements out."""

import io
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any, cast

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.navigation.user_planner import UserPlanner
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.planners.protocol import Briefing, Planner, SelfPacedPlanner
from nprim_models.policies.default_policy import policy_for_simulation
from nprim_sim_workers.backends.simulator import (
    SIMULATORS,
    Simulation,
    lack_of,
    prove_simulator,
)
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.flight import Flight, Observer, Setup
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.track_history import CENTRE, NO_HISTORY, held_at
from nprim_sim_workers.env.vector import fly_all
from nprim_sim_workers.external.plugins.proxy import PlannerProxy, PluginProcess
from nprim_sim_workers.external.ros.planner import OfficialPlanner
from nprim_sim_workers.external.ros.workspace import PREFIX
from nprim_sim_workers.jobs.planner_registry import behind_safety_layer, build_planner, sees_true_world
from nprim_sim_workers.jobs.trial import EpisodeSpec, Trial
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.scenario import Course, Scenario

TRACE_VERSION = 1
_ROS_MEMORY_GIB = 2.5
OUTLINE_STEPS = 20  # 10 Hz is enough to draw a flight
_ARRIVED = Scenario(forest=Forest(cylinders=0, rings=0), goal=(-30.99, 0.0, 3.0), tolerance_m=1.1)


@dataclass(frozen=True)
class Result:
    measures: dict[str, Any]  # columns of episodes.csv
    outline: Array = field(default_factory=lambda: np.empty((0, 3), np.float32))  # positions, for drawing
    plan_s: Sequence[float] = ()
    trace: bytes | None = None
    last_tracks: Array = field(default_factory=NO_HISTORY.copy)  # rows of the track history at its end, for drawing

    @classmethod
    def lost(cls, cause: str) -> "Result":
        return cls({"outcome": Outcome.INFRASTRUCTURE_ERROR.value, "detail": cause})


def drones_at_once(trial: Trial) -> int:
    """A planner in another process has that process to itself."""
    return 1 if trial.code_sha256 or trial.build else SIMULATORS[trial.simulation.name].drones


class Benchmarker:
    def __init__(
        self, trials: Sequence[Trial], files: Mapping[str, bytes], classes: Mapping[str, type] | None = None
    ) -> None:
        """Take the trials whose episodes it will fly.

        Args:
            trials: The trials.
            files: Policies, code and scans, by SHA-256. They travel with it, so workers need no shared disk.
            classes: Users' planners that run in this very process, by name.
        """
        self._trials, self._files, self._classes = trials, files, classes or {}

    @property
    def memory_gib(self) -> float:
        nodes_gib = _ROS_MEMORY_GIB * any(trial.build for trial in self._trials)
        return max(SIMULATORS[trial.simulation.name].memory_gib for trial in self._trials) + nodes_gib

    def lack(self) -> str | None:
        lacks = (lack_of(trial.simulation) or (trial.build.lack() if trial.build else None) for trial in self._trials)
        return next(filter(None, lacks), None)

    def load(self) -> None:
        """Load the planners' files, which is all that `run` needs."""
        files, trials = self._files, self._trials
        hashes = {trial.policy_sha256 for trial in trials}
        self._policies = {sha256: policy_for_simulation(files[sha256], sha256) for sha256 in hashes if sha256}
        self._plugin_processes = {
            trial.planner: PluginProcess(trial.planner, files[trial.code_sha256])
            for trial in trials
            if trial.code_sha256
        }

    def start(self) -> None:
        """Load, prove the simulator and warm every planner up, as a worker does before its first job."""
        self.load()
        trials, first = self._trials, self._trials[0]
        prove_simulator(first.simulation, first.vehicle.airframe, first.sensor, first.vehicle.model)
        # Compiling and loading must not be charged to the first flight's planning time.
        for trial in {
            (trial.planner, trial.sensor.kind, trial.vehicle.controller, trial.guard): trial
            for trial in trials
            if not (trial.code_sha256 or trial.build)
        }.values():
            for warm_up in trial.warm_ups:
                self.fly(EpisodeSpec(warm_up, 0))
        for trial in {trial.build.sha256: trial for trial in trials if trial.build}.values():
            woken = self.fly(
                EpisodeSpec(trial.model_copy(update={"scenario": _ARRIVED, "simulation": Simulation()}), 0)
            )
            if cause := woken.measures["detail"]:
                raise InputError(f"{trial.planner} does not start: {cause}")

    def run(self, episodes: Sequence[EpisodeSpec], observer: Observer | None = None) -> list[Result]:
        """Fly episodes of one trial, no more of them than `drones_at_once`."""
        results, prepared = dict[int, Result](), dict[int, tuple[Setup, Planner]]()
        with ExitStack() as processes:
            for index, episode in enumerate(episodes):
                try:
                    course = episode.trial.course(episode.seed, self._files)
                except InputError as error:  # others of its worlds could be made, so this one alone is lost
                    results[index] = Result.lost(str(error))
                else:
                    prepared[index] = self._prepare(episode, course, processes, observer)
            setups, planners = [one[0] for one in prepared.values()], [one[1] for one in prepared.values()]
            flights = fly_all(episodes[0].trial.simulation, setups, planners)
        for index, setup, planner, flight in zip(prepared, setups, planners, flights, strict=True):
            if isinstance(planner, OfficialPlanner):  # its time is that of its nodes, and not of our waiting for them
                flight = replace(flight, plan_s=planner.plan_s, busy_s=sum(planner.plan_s), replans=len(planner.plan_s))
            results[index] = _result(episodes[index], setup, flight)
        return [results[index] for index in range(len(episodes))]

    def fly(self, episode: EpisodeSpec, observer: Observer | None = None) -> Result:
        return self.run([episode], observer)[0]

    def _prepare(
        self, episode: EpisodeSpec, course: Course, processes: ExitStack, observer: Observer | None
    ) -> tuple[Setup, Planner]:
        trial = episode.trial
        briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, course.fence)
        planner = self._planner(episode, briefing, course, processes)
        protected, guard = behind_safety_layer(trial, briefing, planner)
        setup = Setup(
            course,
            trial.sensor,
            trial.vehicle,
            trial.speed_mps,
            generator(trial.worlds, "conditions", episode.seed),
            guard,
            is_self_paced=isinstance(planner, SelfPacedPlanner),
            stages=briefing.stages,
            observer=observer,
            tell_teacher=cast(Any, planner).locate if sees_true_world(trial) else None,
        )
        return setup, protected

    def _planner(self, episode: EpisodeSpec, briefing: Briefing, course: Course, processes: ExitStack) -> Planner:
        trial, is_guarded = episode.trial, episode.trial.guard != "off"
        if trial.build:
            name = trial.planner.removeprefix(PREFIX)
            nodes = OfficialPlanner(name, trial.build, briefing, trial.baselines, trial.sensor)
            return processes.enter_context(closing(nodes))
        if trial.code_sha256:
            return PlannerProxy(self._plugin_processes[trial.planner], briefing, trial.sensor, is_guarded)
        if trial.planner in self._classes:
            return UserPlanner(self._classes[trial.planner], briefing, trial.sensor, is_guarded, logs_tracebacks=True)
        policy = self._policies[trial.policy_sha256] if trial.policy_sha256 else None
        return build_planner(trial, briefing, course, policy, generator(trial.worlds, "planner", episode.seed))


def _result(episode: EpisodeSpec, setup: Setup, flight: Flight) -> Result:
    p50_ms, p99_ms = (1e3 * np.percentile(flight.plan_s, [50, 99])).tolist() if flight.plan_s else (None, None)
    measures = asdict(flight.score) | {
        "outcome": flight.outcome.value,
        "detail": flight.detail,
        "tracking_rms_m": flight.tracking_rms_m,
        "acceleration_jump_mps2": flight.acceleration_jump_mps2,
        "plan_ms_p50": p50_ms,
        "plan_ms_p99": p99_ms,
        "slowest_cycle_ms": 1e3 * flight.slowest_cycle_s,
        "replans": flight.replans,
        "guard_interventions": flight.interventions,
        "planning_ms_per_s": 1e3 * flight.busy_s / max(flight.score.time_s, STEP_S),
    }
    measures |= flight.contact.columns if flight.contact else {}
    spent_s = setup.stages.spent_s | {"other": max(flight.busy_s - sum(setup.stages.spent_s.values()), 0.0)}
    measures |= {f"{stage}_ms": 1e3 * total_s / max(len(flight.plan_s), 1) for stage, total_s in spent_s.items()}
    traced = episode, setup.course, flight.states, flight.references_W, flight.tracks
    trace = encode_trace(*traced) if episode.traced else None
    return Result(
        measures, outline_of(flight.states), flight.plan_s, trace, held_at(flight.tracks, flight.score.time_s)
    )


def outline_of(states: Array) -> Array:
    positions = states[:, POSITION_XYZ]
    return np.vstack([positions[::OUTLINE_STEPS], positions[-1:]], dtype=np.float32)


def encode_trace(
    episode: EpisodeSpec, course: Course, states: Array, references_W: Array | None, tracks: Array
) -> bytes:
    """Return a flight as an HDF5 file, in the scenario's frame. `tracks` is its track history."""
    import h5py  # slow to load, and most flights have no trace

    buffer, origin, movers = io.BytesIO(), course.origin, course.world.movers
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format="nprim-trace", version=TRACE_VERSION, episode_id=episode.id)
        file["time_s"] = np.arange(len(states)) * STEP_S
        file["position_m"] = states[:, POSITION_XYZ] + origin
        if references_W is not None:
            file["reference_m"] = references_W + origin
        file["velocity_mps"] = states[:, VELOCITY_XYZ].astype(np.float32)
        file["attitude_wxyz"] = states[:, ATTITUDE_WXYZ].astype(np.float32)
        if movers:
            file["movers/time_s"] = times_s = np.arange(0, len(states), OUTLINE_STEPS) * STEP_S
            file["movers/centre_m"] = np.array([movers.centres_at(time_s) for time_s in times_s]) + origin
            file["movers/half_size_m"], file["movers/is_round"] = movers.half_sizes_m, movers.is_round
        if len(tracks):
            tracks = tracks.copy()
            tracks[:, CENTRE] += origin
            file["tracks"] = tracks
    return buffer.getvalue()

"""One job of `nprim bench`: an episode in, its measurements out."""

import io
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import h5py
import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.safety.guard import Guard
from nprim_models.core.geometry import Array, Vector
from nprim_models.errors import InputError
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.policies.policy import Policy
from nprim_sim_workers.backends.simulator import (
    SIMULATORS,
    Simulation,
    Simulator,
    lack_of,
    open_simulator,
    prove_simulator,
)
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.episode import Flight, Observer, fly
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.vector import fly_together
from nprim_sim_workers.external.plugins.proxy import PlannerProxy, PluginProcess
from nprim_sim_workers.external.ros.planner import OfficialPlanner
from nprim_sim_workers.external.ros.workspace import PREFIX
from nprim_sim_workers.jobs.planner_registry import build
from nprim_sim_workers.jobs.trial import Episode, Trial
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.scenario import Scenario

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

    @classmethod
    def lost(cls, cause: str) -> "Result":
        return cls({"outcome": Outcome.INFRASTRUCTURE_ERROR.value, "detail": cause})


def drones_at_once(trial: Trial) -> int:
    """A planner in another process has that process to itself."""
    return 1 if trial.code_sha256 or trial.build else SIMULATORS[trial.simulation.name].drones


class Benchmarker:
    def __init__(self, trials: Sequence[Trial], files: Mapping[str, bytes]) -> None:
        """`files` are policies, code and scans, by SHA-256. They travel with it, so workers need no shared disk."""
        self._trials, self._files = trials, files

    @property
    def memory_gib(self) -> float:
        nodes_gib = _ROS_MEMORY_GIB * any(trial.build for trial in self._trials)
        return max(SIMULATORS[trial.simulation.name].memory_gib for trial in self._trials) + nodes_gib

    def lack(self) -> str | None:
        lacks = (lack_of(trial.simulation) or (trial.build.lack() if trial.build else None) for trial in self._trials)
        return next(filter(None, lacks), None)

    def start(self) -> None:
        files, trials = self._files, self._trials
        self._policies = {sha: Policy(files[sha], sha) for sha in {trial.policy_sha256 for trial in trials} if sha}
        self._plugin_processes = {
            trial.planner: PluginProcess(trial.planner, files[trial.code_sha256])
            for trial in trials
            if trial.code_sha256
        }
        first = self._trials[0]
        prove_simulator(first.simulation, first.vehicle.airframe, first.sensor)
        # Compiling and loading must not be charged to the first flight's planning time.
        for trial in {
            (trial.planner, trial.sensor.kind, trial.vehicle.controller, trial.guard): trial
            for trial in trials
            if not (trial.code_sha256 or trial.build)
        }.values():
            self.fly(Episode(trial.warm_up, 0))
        for trial in {trial.build.sha256: trial for trial in trials if trial.build}.values():
            woken = self.fly(Episode(trial.model_copy(update={"scenario": _ARRIVED, "simulation": Simulation()}), 0))
            if cause := woken.measures["detail"]:
                raise InputError(f"{trial.planner} does not start: {cause}")

    def run(self, episodes: Sequence[Episode]) -> list[Result]:
        """All of one trial, and no more than it can fly at once."""
        return fly_together(episodes[0].trial.simulation, [partial(self.fly, episode, None) for episode in episodes])

    def fly(self, episode: Episode, observer: Observer | None = None, simulator: Simulator | None = None) -> Result:
        trial, seed = episode.trial, episode.seed
        policy = self._policies[trial.policy_sha256] if trial.policy_sha256 else None
        try:
            course = trial.course(seed, self._files)
        except InputError as error:  # others of its worlds could be made, so this one alone is lost
            return Result.lost(str(error))
        briefing = Briefing(trial.speed_mps, trial.vehicle.airframe.radius_m, course.fence)
        seat, rng = simulator or open_simulator(trial.simulation), generator(trial.worlds, "conditions", seed)

        def flown_by(planner: Planner, guard: Guard | None = None) -> Flight:
            return fly(seat, course, planner, guard, trial.vehicle, trial.speed_mps, rng, briefing.stages, observer)

        guard = None
        if trial.build:
            name = trial.planner.removeprefix(PREFIX)
            with closing(OfficialPlanner(name, trial.build, briefing, trial.baselines, trial.sensor)) as nodes:
                flight = flown_by(nodes)
            flight = replace(flight, plan_s=nodes.plan_s, busy_s=sum(nodes.plan_s), replans=len(nodes.plan_s))
        elif trial.code_sha256:
            flight = flown_by(PlannerProxy(self._plugin_processes[trial.planner], briefing, trial.sensor))
        else:
            planner, guard = build(trial, briefing, policy, generator(trial.worlds, "planner", seed))
            flight = flown_by(planner, guard)
        p50_ms, p99_ms = (1e3 * np.percentile(flight.plan_s, [50, 99])).tolist() if flight.plan_s else (None, None)
        measures = asdict(flight.score) | {
            "outcome": flight.outcome.value,
            "detail": flight.detail,
            "tracking_rms_m": flight.tracking_rms_m,
            "acceleration_jump_mps2": flight.acceleration_jump_mps2,
            "plan_ms_p50": p50_ms,
            "plan_ms_p99": p99_ms,
            "replans": flight.replans,
            "guard_interventions": guard.interventions if guard else 0,
            "planning_ms_per_s": 1e3 * flight.busy_s / max(flight.score.time_s, STEP_S),
        }
        spent_s = briefing.stages.spent_s | {"other": max(flight.busy_s - sum(briefing.stages.spent_s.values()), 0.0)}
        measures |= {f"{stage}_ms": 1e3 * total_s / max(len(flight.plan_s), 1) for stage, total_s in spent_s.items()}
        trace = encode_trace(episode, flight.states, flight.references_W, course.origin) if episode.traced else None
        return Result(measures, outline_of(flight.states), flight.plan_s, trace)


def outline_of(states: Array) -> Array:
    positions = states[:, POSITION_XYZ]
    return np.vstack([positions[::OUTLINE_STEPS], positions[-1:]], dtype=np.float32)


def encode_trace(episode: Episode, states: Array, references_W: Array | None, origin: Vector = (0, 0, 0)) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs.update(format="nprim-trace", version=TRACE_VERSION, episode_id=episode.id)
        file["time_s"] = np.arange(len(states)) * STEP_S
        file["position_m"] = states[:, POSITION_XYZ] + origin
        if references_W is not None:
            file["reference_m"] = references_W + origin
        file["velocity_mps"] = states[:, VELOCITY_XYZ].astype(np.float32)
        file["attitude_wxyz"] = states[:, ATTITUDE_WXYZ].astype(np.float32)
    return buffer.getvalue()

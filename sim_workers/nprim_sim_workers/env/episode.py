"""Flies one course: the simulator, the navigator and the tracker, called in turn under simulated time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import Protocol

import numpy as np

from nprim_flight.control.braking import free_stop
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.control.tracker import Tracker
from nprim_flight.core.airframe import POSITION_XYZ, level_state
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigation.navigator import Navigator
from nprim_flight.navigation.self_paced import SelfPacedNavigator
from nprim_flight.safety.guard import Guard
from nprim_models.core.geometry import Array
from nprim_models.core.stages import Stages
from nprim_models.errors import HarnessError, NoWayForward, NprimError
from nprim_models.planners.protocol import Planner, SelfPacedPlanner
from nprim_models.scan import Scan
from nprim_sim_workers.backends.simulator import Simulator
from nprim_sim_workers.core.heartbeat import HEARTBEAT
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.judge import Judge, Outcome, Score
from nprim_sim_workers.sensors.grid import GridLidar
from nprim_sim_workers.sensors.mid360 import Mid360
from nprim_sim_workers.vehicle.conditions import Disturbances
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import Course

_NAVIGATOR_STEPS = 4  # 50 Hz
_WIND_STEPS = 20
_FIRST_STEPS = 4096  # that there is room for
_JUDGE_STEPS = 50  # the judge looks back over every step, so this sets only how long a finished flight runs on


@dataclass(frozen=True)
class Flight:
    outcome: Outcome
    detail: str  # the cause, where the outcome alone does not give it
    score: Score
    states: Array  # (n, STATE_SIZE), STEP_S apart
    references_W: Array  # (n, 3): where the drone was meant to be
    acceleration_jump_mps2: float  # the largest, where one trajectory took over from another
    replans: int
    plan_s: list[float]  # wall time per commit, from raw scans on
    busy_s: float  # all of it, also after the last commit

    @property
    def tracking_rms_m(self) -> float:
        return math.sqrt(((self.states[:, POSITION_XYZ] - self.references_W) ** 2).sum(axis=1).mean())


class Observer(Protocol):
    def see(self, time_s: float, scans: Sequence[Scan], commit: TimedTrajectory | None) -> None:
        """After each call of the navigator."""

    def end(self, flight: Flight) -> None: ...


def fly(
    simulator: Simulator,
    course: Course,
    planner: Planner,
    guard: Guard | None,
    vehicle: Vehicle,
    speed_mps: float,
    rng: np.random.Generator,
    stages: Stages | None = None,
    observer: Observer | None = None,
) -> Flight:
    sensor = planner.sensor
    disturbances = Disturbances(vehicle.conditions, rng)
    first = TimedTrajectory(
        0.0, free_stop(np.array([course.start, course.velocity, course.acceleration])), course.heading_rad
    )
    surroundings = LocalMap(vehicle.airframe.radius_m, stages)
    task = surroundings, course.goals, course.tolerance_m, vehicle.navigation, first
    navigator = (
        SelfPacedNavigator(planner, *task)
        if isinstance(planner, SelfPacedPlanner)
        else Navigator(planner, guard, *task)
    )
    judge = Judge(course, vehicle.airframe.radius_m, speed_mps)
    state = level_state(course.start, course.heading_rad, course.velocity)
    controller = vehicle.build_controller(state)
    tracker = Tracker(first, controller.lead_s)
    simulator.reset(course.world, vehicle.conditions.true_airframe(vehicle.airframe), sensor, state[None])

    lidar = (
        Mid360(course.world, sensor, disturbances, rng)
        if sensor.kind == "mid360"
        else GridLidar(lambda: simulator.ranges()[0], sensor, disturbances)
    )
    states, motions = np.empty((_FIRST_STEPS, len(state))), np.empty((_FIRST_STEPS, 4, 3))
    scans: list[Scan] = []
    running, jump_mps2, busy_s = first, 0.0, 0.0
    plan_s: list[float] = []
    outcome, detail = None, ""
    for step in count():
        time_s = step * STEP_S
        estimate = disturbances.estimate(state, time_s)
        if scan := lidar.poll(step, state, estimate):
            scans.append(scan)

        if step % _NAVIGATOR_STEPS == 0:
            began = perf_counter()
            try:
                commit = navigator.update(time_s, estimate, scans)
            except NoWayForward as error:
                commit, outcome, detail = None, Outcome.STUCK, str(error)
            except HarnessError:
                raise
            except Exception as error:  # whatever goes wrong inside a planner costs only its flight
                commit, outcome, detail = None, Outcome.PLANNER_ERROR, _cause(error)
            busy_s += perf_counter() - began
            HEARTBEAT.beats += 1
            if observer:
                observer.see(time_s, scans, commit)
            scans.clear()
            if commit:
                tracker.commit(commit)
                now_s = max(time_s, commit.start_s)
                jump_mps2 = max(jump_mps2, math.dist(commit.sample(now_s)[2], running.sample(now_s)[2]))
                running = commit
                plan_s.append(busy_s)
                busy_s = 0.0

            if (
                not outcome
                and isinstance(navigator, Navigator)
                and not navigator.goals_left
                and time_s > running.end_s + 1
            ):
                outcome, detail = Outcome.STUCK, "it stopped at the goal by its own estimate, which is wrong"

        reference = tracker.reference(time_s)
        if step == len(states):
            states, motions = np.concatenate([states, states]), np.concatenate([motions, motions])
        states[step], motions[step] = state, reference.motion
        if outcome or step % _JUDGE_STEPS == 0:
            if (verdict := judge.watch(states[: step + 1])) and not (outcome and step == 0):
                outcome, detail = verdict, ""
            if outcome:
                break
        if step % _WIND_STEPS == 0:
            wind_W = disturbances.wind(_WIND_STEPS * STEP_S)
        state = simulator.step(controller.command(estimate, reference)[None], wind_W)[0]

    assert outcome is not None
    flown = slice(judge.last_step + 1)
    flight = Flight(
        outcome,
        detail,
        judge.score(states),
        states[flown].copy(),
        motions[flown, 0].copy(),
        jump_mps2,
        navigator.replans,
        plan_s,
        sum(plan_s) + busy_s,
    )
    if observer:
        observer.end(flight)
    return flight


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, NprimError) else f"{type(error).__name__}: {error}"

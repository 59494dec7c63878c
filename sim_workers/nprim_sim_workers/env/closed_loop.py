"""One drone's sensor, navigator, tracker, controller and judge, between a simulator's states and its commands."""

import math
from collections.abc import Callable
from time import perf_counter, thread_time

import numpy as np

from nprim_flight.control.braking import free_stop
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.control.tracker import Tracker
from nprim_flight.core.airframe import POSITION_XYZ, level_state
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigation.navigator import Navigator
from nprim_flight.navigation.self_paced import SelfPacedNavigator
from nprim_models.core.geometry import Array
from nprim_models.errors import HarnessError, NoWayForward, NprimError
from nprim_models.planners.protocol import Observation
from nprim_models.planners.tracks import Tracks
from nprim_models.scan import Scan
from nprim_sim_workers.backends.simulator import SecondOpinion
from nprim_sim_workers.core.heartbeat import HEARTBEAT
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.decision import Decision
from nprim_sim_workers.env.flight import Flight, Setup
from nprim_sim_workers.env.judge import Judge, Outcome, with_second_opinion
from nprim_sim_workers.env.track_history import tabulated
from nprim_sim_workers.sensors.model import GivesPose, SensorSetup, build_sensor_model
from nprim_sim_workers.vehicle.conditions import Disturbances

_NAVIGATOR_STEPS = 4  # 50 Hz, as on the aircraft
_WIND_STEPS = 20  # 10 Hz: a gust lasts for seconds
_JUDGE_STEPS = 50  # the judge looks back over every step, so this sets only how long a finished flight runs on
_INITIAL_CAPACITY = 4096  # steps: 20 s, which most flights fit in
_SETTLING_S = 1.0  # after the last trajectory's end, before a drone that believes it has arrived counts as stuck


class ClosedLoop:
    """It owns neither the simulator nor the planner, so that one simulator can step many drones at once.

    For each step of the simulator, call `sense`, then `accept` if that returned an observation, and then `command`.
    """

    def __init__(self, setup: Setup, ranges: Callable[[], Array], second_opinion: SecondOpinion | None = None) -> None:
        """`ranges` gives what the simulator's own sensor measures for this drone at the present step."""
        course, vehicle, sensor = setup.course, setup.vehicle, setup.sensor
        self.setup, self._second_opinion = setup, second_opinion
        self.step = -1  # of the state that was last sensed
        self.state = level_state(course.start, course.heading_rad, course.velocity)  # the true one
        self.wind_W = np.zeros(3)
        self.flight: Flight | None = None  # once it is over

        start = np.array([course.start, course.velocity, course.acceleration])
        self._running = TimedTrajectory(0.0, free_stop(start), course.heading_rad)
        self._surroundings = surroundings = LocalMap(vehicle.airframe.radius_m, setup.stages)
        route = surroundings, course.goals, course.tolerance_m, vehicle.navigation, self._running
        self._navigator = (
            SelfPacedNavigator(*route)
            if setup.is_self_paced and not setup.guard
            else Navigator(sensor, setup.guard, *route, setup.is_self_paced)
        )
        self._disturbances = Disturbances(vehicle.conditions, setup.rng)
        self._is_exact = self._disturbances.has_exact_state
        self._controller = vehicle.build_controller(self.state, self._disturbances.link_rng)
        self._tracker = Tracker(self._running, self._controller.lead_s)
        self._judge = Judge(course, vehicle.airframe.radius_m, setup.speed_mps)
        sensing = course.world, vehicle.airframe.radius_m, ranges, self._disturbances, setup.rng
        panorama = second_opinion.panorama if second_opinion else None
        self._lidar = build_sensor_model(SensorSetup(sensor, *sensing, vehicle.pose == "lidar", panorama))
        self._pose = self._lidar.pose if isinstance(self._lidar, GivesPose) else None

        self._states = np.empty((_INITIAL_CAPACITY, len(self.state)))
        self._motions = np.empty((_INITIAL_CAPACITY, 4, 3))
        self._scans: list[Scan] = []  # since the navigator's last cycle
        # Asking for tracks runs the mapping, which a baseline with a map of its own must not be charged for.
        self._keeps_tracks = bool(setup.guard or (course.world.movers and not setup.is_self_paced))
        self._tracks: list[Tracks] = []  # after each scan that left any
        self._failure: tuple[Outcome, str] | None = None  # of the navigator or the planner
        self._verdict: Outcome | None = None  # of the judge
        self._jump_mps2 = self._busy_s = self._cycle_s = self._slowest_cycle_s = 0.0
        self._plan_s: list[float] = []
        self._scan_s: list[float] = []  # of onboard work, from each scan to the next

    @property
    def states(self) -> Array:
        """(n, STATE_SIZE): the true states so far, STEP_S apart."""
        return self.flight.states if self.flight else self._states[: self.step + 1]

    @property
    def distance_left_m(self) -> float:
        """In straight lines through the goals that the judge has not yet seen reached."""
        return self._judge.distance_left_m(self.states[-1, POSITION_XYZ])

    def sense(self, state: Array) -> Observation | None:
        """Take the true state at the next step. Returns the planner's observation if a plan is due."""
        self.step = step = self.step + 1
        if step == len(self._states):
            self._states, self._motions = np.concatenate([self._states] * 2), np.concatenate([self._motions] * 2)
        self.state = self._states[step] = state
        estimate = state if self._is_exact else self._disturbances.estimate(state, step * STEP_S)
        self._estimate = estimate = self._pose.estimate(state, estimate) if self._pose else estimate
        if scan := self._lidar.poll(step, state, estimate):
            self._scans.append(scan)
            self._busy_s += self._lidar.processing_s
            self._scan_s.append(self._lidar.processing_s + (self._pose.processing_s if self._pose else 0.0))
        if step % _NAVIGATOR_STEPS:
            return None

        began_s, began_cpu_s = perf_counter(), thread_time()
        try:
            answer = self._navigator.update(step * STEP_S, estimate, self._scans)
            if self._scans and self._keeps_tracks and len((tracks := self._surroundings.tracks).ids):
                self._tracks.append(tracks)
        except Exception as error:
            answer, self._failure = None, _failure_from(error)
        self._busy_s += perf_counter() - began_s
        self._cycle_s = thread_time() - began_cpu_s
        if not isinstance(answer, Observation):
            self._end_cycle(answer)
            return None
        if self.setup.tell_teacher:
            self.setup.tell_teacher(state[POSITION_XYZ])
        if self.setup.judges_each_plan:
            self._verdict = self._judge.update(self.states)
        return None if self._verdict else answer

    def accept(self, decision: Decision) -> None:
        """Take the answer to the observation that `sense` returned."""
        began_s, began_cpu_s = perf_counter(), thread_time()
        try:
            if decision.error:
                raise decision.error
            timed = self._navigator.accept(decision.trajectory, decision.gaze)
        except Exception as error:
            timed, self._failure = None, _failure_from(error)
        self._busy_s += decision.planning_s + perf_counter() - began_s
        self._cycle_s += decision.cpu_s + thread_time() - began_cpu_s
        self._end_cycle(timed)

    def command(self) -> Array | None:
        """(COMMAND_SIZE,) for the simulator's next step, which flies in `wind_W`; or None once the flight is over."""
        step = self.step
        reference = self._tracker.reference(step * STEP_S)
        self._motions[step] = reference.motion
        if estimator := self._pose or self._disturbances.estimator:
            self._motions[step, 0] -= estimator.position_m  # it moves the map and the plan alike: no tracking error
        if (self._failure or step % _JUDGE_STEPS == 0) and not self._verdict:
            self._verdict = self._judge.update(self.states)
        if self._failure or self._verdict:
            self._finish()
            return None
        if step % _WIND_STEPS == 0:
            self.wind_W = self._disturbances.wind(_WIND_STEPS * STEP_S)
        return self._controller.command(self._estimate, reference)

    def _end_cycle(self, timed: TimedTrajectory | None) -> None:
        time_s = self.step * STEP_S
        HEARTBEAT.beats += 1
        self._slowest_cycle_s = max(self._slowest_cycle_s, self._cycle_s)
        if self._scan_s:
            self._scan_s[-1] += self._cycle_s
        if self.setup.observer:
            self.setup.observer.see(time_s, self._scans, timed)
        self._scans.clear()
        if timed:
            self._tracker.follow(timed)
            takeover_s = max(time_s, timed.start_s)
            jump_mps2 = math.dist(timed.sample(takeover_s)[2], self._running.sample(takeover_s)[2])
            self._running, self._jump_mps2 = timed, max(self._jump_mps2, jump_mps2)
            self._plan_s.append(self._busy_s)
            self._busy_s = 0.0
        is_mistaken = self._navigator.has_arrived and not self._judge.has_arrived
        if not self._failure and is_mistaken and time_s > self._running.end_s + _SETTLING_S:
            self._failure = Outcome.STUCK, "it stopped at the goal by its own estimate, which is wrong"

    def _finish(self) -> None:
        # What the judge finds happened first, except at the first step: a planner that cannot start gets no success.
        if self._failure and (not self._verdict or self.step == 0):
            outcome, detail = self._failure
        else:
            assert self._verdict is not None
            is_held_back = self.setup.guard and self._verdict in (Outcome.STUCK, Outcome.TIMEOUT)
            outcome, detail = self._verdict, self.setup.guard.notice if self.setup.guard and is_held_back else ""
        contact = self._judge.contact if outcome is Outcome.COLLISION else None
        if self._second_opinion and not (contact and contact.is_mover):
            touched = self._second_opinion.first_contact_step()
            outcome, detail = with_second_opinion(outcome, detail, self._judge.last_step, touched)
        flown, guard = slice(self._judge.last_step + 1), self.setup.guard
        self.flight = Flight(
            outcome,
            detail,
            self._judge.score(self._states),
            self._states[flown].copy(),
            self._motions[flown, 0].copy(),
            self._jump_mps2,
            self._navigator.replans,
            guard.interventions if guard else 0,
            self._plan_s,
            sum(self._plan_s) + self._busy_s,
            self._slowest_cycle_s,
            self.setup.course.origin,
            contact,
            tabulated(one for one in self._tracks if one.time_s <= self._judge.last_step * STEP_S),
            self._scan_s,
        )
        if self.setup.observer:
            self.setup.observer.end(self.flight)


def _failure_from(error: Exception) -> tuple[Outcome, str]:
    """How a flight ends when planning raises. A fault of our own machinery is raised again, so the job is retried."""
    if isinstance(error, HarnessError):
        raise error
    if isinstance(error, NoWayForward):
        return Outcome.STUCK, str(error)
    return Outcome.PLANNER_ERROR, str(error) if isinstance(error, NprimError) else f"{type(error).__name__}: {error}"

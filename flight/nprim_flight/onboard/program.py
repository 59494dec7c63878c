"""The control loop's process: the only one with the link to PX4, and the owner of the clock."""

import gc
import math
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from nprim_dashboards.catalogue import Metrics
from nprim_flight.control.px4_steering import PERIOD_S, envelope_under_px4
from nprim_flight.core.airframe import POSITION_XYZ
from nprim_flight.drivers.px4 import parameters
from nprim_flight.drivers.px4.coast import describe_coast
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.link import Link, connect
from nprim_flight.drivers.px4.messages import Message, round_trips
from nprim_flight.drivers.px4.status_text import StatusTexts
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_flight.estimation.odometry.health import OdometryHealth
from nprim_flight.estimation.odometry.status import HealthReceiver
from nprim_flight.log.program_hash import program_sha256
from nprim_flight.log.topics import SETUP, Record
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.acts import ACT_COMMAND, act_from_command, act_from_words
from nprim_flight.onboard.attendance import Attendance
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.health_monitor import Report
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_flight.onboard.operator_acts import answer
from nprim_flight.onboard.orders import StartLidar
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.preflight import (
    NOT_ARMABLE,
    arming_problems,
    odometry_problems,
    sensing_problems,
    timing_problems,
)
from nprim_flight.onboard.recorder import Recorder
from nprim_flight.onboard.self_test import SelfTest
from nprim_flight.onboard.setpoint_generator import warm_up
from nprim_flight.onboard.subprocesses import STOP_SIGNALS, Subprocesses, start_subprocesses
from nprim_flight.onboard.supervisor import Supervisor
from nprim_flight.onboard.take_off import wrong_heading
from nprim_flight.onboard.terminal_input import TerminalInput
from nprim_models.errors import NprimError

_ASK_TIME_S = 0.1  # between the round trips that tie PX4's clock to ours
_ASK_STREAMS_S = 2.0  # between requests for PX4's telemetry streams, before the flight
_MAX_WAIT_S = 25.0  # a Mid-360 takes up to 10 s to spin up, and some more to boot
_STEADY_S = 1.0  # for which the pre-flight checks must pass without a break
_LAST_TEXTS_S = 2.5  # for the last status texts to leave, after the flight
_SAY_AFTER_S = 1.0  # a problem that has lasted this long is named while the program waits


class Refused(NprimError):
    """The pre-flight checks have failed, so nothing was armed."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("not ready to fly: " + ". ".join(problems))
        self.problems = problems


@contextmanager
def start_program(mission: Mission, url: str, planner: str, log_file: Path, metrics: Metrics) -> Iterator["Program"]:
    """Start the subprocesses and connect to PX4, and end them all afterwards.

    Args:
        mission: What to fly, and on which aircraft.
        url: The MAVLink connection.
        planner: A shipped policy, a policy file or `module:Class`.
        log_file: The flight log, which must not exist yet.
        metrics: Where the flight's metrics go.
    """
    with ExitStack() as stack:
        terminal = NonBlockingSender[str](lambda text: print(text, flush=True), 100)
        stack.callback(terminal.close)
        health = HealthReceiver(own.status_port) if (own := mission.aircraft.odometry) else None
        if health:
            stack.enter_context(health.socket)
        subprocesses = stack.enter_context(start_subprocesses(mission, planner, log_file))
        warm_up(mission.aircraft)
        link = stack.enter_context(connect(url))
        recorder = Recorder(subprocesses.log, metrics, terminal.send, StatusTexts(link.broadcast))
        yield Program(mission, link, subprocesses, recorder, health)


class Program:
    """The flight program: call `check`, and then `fly` or `shadow`."""

    def __init__(
        self,
        mission: Mission,
        link: Link,
        subprocesses: Subprocesses,
        recorder: Recorder,
        health: HealthReceiver | None,
    ) -> None:
        self.telemetry, self.recorder = Telemetry(), recorder
        self._mission, self._link, self._subprocesses = mission, link, subprocesses
        self._health_receiver, self._health = health, OdometryHealth()
        self._terminal: TerminalInput | None = None
        self.report = Report()
        self._new_reports: list[Report] = []  # of this cycle: an arrival or a fault is reported only once
        self._parameters: dict[str, float] = {}
        self._self_test: SelfTest | None = None
        self._supervisor: Supervisor | None = None
        self._asked_time_s = self._asked_streams_s = 0.0

    def check(self, shadow: bool) -> Route:
        """Wait until all is ready, or raise `Refused`. It arms nothing and changes no mode."""
        self._parameters = self._link.read_parameters(parameters.TYPES)
        self.wait(lambda: self.telemetry.armed is not None)
        problems = list(parameters.missing_gains(self._parameters))
        if not shadow:
            problems = self._harmful_parameters()
        if self.telemetry.armed and not shadow:
            problems = ["the aircraft is already armed, and only one that was armed here is flown; land and disarm it"]
        if self._link.autopilots > 1:
            problems = ["more than one autopilot is on this link; connect to one aircraft alone"]
        if problems:
            raise Refused(problems)
        self.wait(lambda: self._self_test is not None)
        assert self._self_test is not None
        if not shadow and (problems := list(timing_problems(self._self_test.name, self._self_test.plan_s))):
            raise Refused(problems)
        self._start_lidar()
        route = self._await_route(shadow, _MAX_WAIT_S)
        name, sha256, is_policy, _ = self._self_test
        setup = {
            "release": version("neural-primitive"),
            "program_sha256": program_sha256(),
            "planner": name,
            "policy_sha256" if is_policy else "code_sha256": sha256,
        }
        setup_of_flight = {"mission": self._mission.model_dump(mode="json"), "parameters": self._parameters}
        self._subprocesses.log.send(Record(SETUP, time.monotonic(), setup | setup_of_flight))
        return route

    @property
    def coast(self) -> str:
        """How far PX4's own stop would carry the aircraft, in words. It is known once `check` has passed."""
        return describe_coast(self._parameters, self._mission.speed_mps)

    def wait(self, is_over: Callable[[], bool]) -> None:
        """Wait until `is_over`, and keep reading from PX4 and the planning process meanwhile."""
        for _ in self._cycles(is_over):
            pass

    def fly(self, terminal: int | None, wait_s: float | None) -> FaultEvent | None:
        """Check once more, arm, and fly to the end.

        Args:
            terminal: The file descriptor at which an operator types acts, if there is one.
            wait_s: How long to wait for an act once PX4 holds. By default that depends on whether anybody is there.

        Returns:
            The fault that ended the flight early, if any did.
        """
        self._parameters = self._link.read_parameters(parameters.TYPES)
        if problems := self._harmful_parameters():
            raise Refused(problems)
        gains, timeout_s = Px4Gains.from_parameters(self._parameters), self._parameters["COM_OF_LOSS_T"]
        gc.collect()
        gc.freeze()
        sys.setswitchinterval(0.001)
        route = self._await_route(False, _STEADY_S)  # no waiting now: somebody may walk up to see what is wrong
        stop_signals = _catch_stop_signals()
        senders = self._link.send, self._subprocesses.orders.send
        self._terminal = None if terminal is None else TerminalInput(terminal)
        attendance = Attendance(terminal is not None, wait_s)
        supervisor = Supervisor(
            self._mission, route, gains, timeout_s, self.telemetry, *senders, time.monotonic(), attendance
        )
        supervisor.take_report(time.monotonic(), self.report)
        self._supervisor = supervisor
        for now_s in self._cycles(lambda: supervisor.phase == Phase.DONE):
            if stop_signals:
                supervisor.fail(now_s, FaultEvent(Fault.INTERRUPTED, f"{signal.Signals(stop_signals.pop()).name} came"))
            supervisor.step(now_s)
        self._terminal, ended_s = None, time.monotonic()
        self.wait(lambda: self.recorder.has_told_all or time.monotonic() - ended_s > _LAST_TEXTS_S)
        return supervisor.outcome

    def shadow(self, route: Route) -> None:
        """Plan and log until the last goal or Ctrl-C. Nothing is commanded."""
        assert self.telemetry.odometry is not None
        stop_signals, fault_event, is_turned, state = _catch_stop_signals(), None, False, self.telemetry.odometry.state
        aircraft, gains = self._mission.aircraft, Px4Gains.from_parameters(self._parameters)
        envelope = envelope_under_px4(aircraft.airframe, gains, aircraft.control, self.telemetry.odometry_delay_s)
        self._subprocesses.orders.send(
            NavigationRequest.of(self._mission, route, envelope, time.monotonic(), state, shadow=True)
        )
        for now_s in self._cycles(lambda: bool(stop_signals) or any(report.arrived for report in self._new_reports)):
            for report in self._new_reports:
                if report.fault_event and report.fault_event != fault_event:
                    fault_event = report.fault_event
                    self.recorder.event(now_s, "fault", f"This would have ended the flight: {fault_event.detail}")
                if not is_turned and (cause := wrong_heading(report.lidar.mount)):
                    is_turned = True
                    self.recorder.event(now_s, "fault", f"This would have ended the take-off: {cause}")

    def _harmful_parameters(self) -> list[str]:
        has_own_odometry = self._mission.aircraft.odometry is not None
        return list(parameters.harmful_parameters(self._parameters, self._mission.speed_mps, has_own_odometry))

    def _start_lidar(self) -> None:
        """Never on an armed aircraft, whose odometry may be living on that stream."""
        lidar = self._mission.aircraft.lidar
        is_shared = bool(lidar.multicast or self._parameters.get("EKF2_EV_CTRL", 1))
        if (lidar.mode or ("listen" if is_shared else "own")) == "own" and not self.telemetry.armed:
            self._subprocesses.orders.send(StartLidar())

    def _await_route(self, shadow: bool, max_wait_s: float) -> Route:
        telemetry, began_s = self.telemetry, time.monotonic()
        last_problem_s = began_s
        since_s: dict[str, float] = {}  # of each kind of problem; infinite once it has been named
        for now_s in self._cycles(lambda: False):
            if shadow:
                problems = list(sensing_problems(now_s, telemetry, self.report))
            else:
                problems = [
                    *odometry_problems(self._health),
                    *arming_problems(now_s, self._mission, telemetry, self.report),
                ]
            if problems and now_s - began_s > max_wait_s:
                reasons = "; ".join(self._link.arming_problems())
                raise Refused(
                    [f"{NOT_ARMABLE}: {reasons}" if reasons and NOT_ARMABLE in one else one for one in problems]
                )
            for problem in problems:
                cause = problem.partition(";")[0]
                if now_s - since_s.setdefault(kind := re.sub(r"\d", "", cause), now_s) > _SAY_AFTER_S:
                    since_s[kind] = math.inf
                    self.recorder.event(now_s, "waiting", f"Waiting: {cause}")
            last_problem_s = now_s if problems else last_problem_s
            if now_s - last_problem_s > _STEADY_S:
                break
        assert telemetry.odometry is not None
        ground_W = tuple(telemetry.odometry.state[POSITION_XYZ])
        is_placed = telemetry.has_fix or self._mission.aircraft.is_placed_without_gps
        return self._mission.route(ground_W, telemetry.place_deg if is_placed else None)

    def _cycles(self, is_over: Callable[[], bool]) -> Iterator[float]:
        """Yields the time every PERIOD_S, with all news taken in."""
        due_s = time.monotonic()
        while not is_over():
            time.sleep(max(0.0, due_s - time.monotonic()))
            self._take_news(time.monotonic())
            self._take_health(time.monotonic())
            yield (now_s := time.monotonic())
            self._take_acts(now_s)  # after the step, which has seen by then whether the pilot has taken over
            self.recorder.step(now_s, self.telemetry, self._supervisor)
            due_s = max(due_s + PERIOD_S, now_s + PERIOD_S / 2)

    def _take_health(self, now_s: float) -> None:
        if self._health_receiver:
            self._health = self._health_receiver.health(now_s)
            self.recorder.odometry_health(now_s, self._health)
            if self._supervisor:
                self._supervisor.take_health(now_s, self._health)

    def _take_acts(self, now_s: float) -> None:
        supervisor = self._supervisor
        for line in self._terminal.lines() if self._terminal else ():
            self.recorder.event(now_s, *answer(now_s, partial(act_from_words, line), supervisor)[1])
        for (name, fields), sender in self._link.receive_from_ground():
            if name == "HEARTBEAT" and supervisor:
                supervisor.attendance.heartbeat_s = now_s
            elif fields.get("command") == ACT_COMMAND:
                result, notice = answer(now_s, partial(act_from_command, fields), supervisor)
                self._link.send(Message("COMMAND_ACK", {"command": ACT_COMMAND, "result": result} | sender))
                self.recorder.event(now_s, *notice)

    def _take_news(self, now_s: float) -> None:
        supervisor = self._supervisor
        if now_s - self._asked_time_s > _ASK_TIME_S:
            for message in round_trips(now_s):
                self._link.send(message)
            self._asked_time_s = now_s
        if not supervisor and now_s - self._asked_streams_s > _ASK_STREAMS_S:
            self._link.ask_for_streams()
            self._asked_streams_s = now_s
        for message, arrival_s in self._link.receive():
            if (odometry := self.telemetry.take(message, arrival_s)) and self._self_test:
                self._subprocesses.orders.send(odometry)
                if supervisor:
                    supervisor.take_odometry(now_s, odometry)
        self._new_reports.clear()
        for news in self._subprocesses.news():
            if isinstance(news, SelfTest):
                self._self_test = news
            elif isinstance(news, Report):
                self.report = news
                self._new_reports.append(news)
                self.recorder.report(news)
                if supervisor:
                    supervisor.take_report(now_s, news)
            elif supervisor:
                supervisor.fail(now_s, FaultEvent(Fault.PLANNER, str(news)))
            else:
                assert isinstance(news, NprimError)
                raise news


def _catch_stop_signals() -> list[int]:
    """From now on, collect stop signals in the returned list. An exception in flight would skip the braking."""
    caught: list[int] = []
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, _: caught.append(number))
    return caught

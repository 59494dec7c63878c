"""One flight, from arming to the hand-over to PX4. It owns no clock or socket: call `step` every PERIOD_S.

Phases only move forward, so a fault latches. A mode is asked for only on a fresh report that nobody chose another.
"""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from nprim_flight.control.px4_steering import PERIOD_S, PLANNING_DELAY_S, SWITCH_S
from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ, level_state, speed_of
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import Message, Mode, mode_name, set_armed, set_mode, setpoint_message
from nprim_flight.drivers.px4.setpoints import MotionSetpoint, Setpoint
from nprim_flight.drivers.px4.telemetry import Odometry, Telemetry
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.faults import SILENCING, Fault, FaultEvent
from nprim_flight.onboard.health_monitor import JUMP_M, ODOMETRY_AGE_S, Report, fault_events, jump_between
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.orders import Climb, Order, Resume
from nprim_flight.onboard.setpoint_generator import MAX_SETPOINT_OFFSET_M, SetpointGenerator
from nprim_flight.onboard.take_off import STILL_MPS, TakeOff
from nprim_flight.safety.verification import MAX_ERROR_M
from nprim_models.core.geometry import Array, yaw_of

OFF_TRACK_M = MAX_ERROR_M + 0.15  # a larger tracking error is a fault, as the guard passes no plan that comes near it
_FRESH_MODE_S = 0.05  # a mode is asked for only on a report of PX4's mode that is newer than this
_FRESH_STATE_S = 0.08  # older odometry is not used for feedback
_LEVEL_S = 0.1  # after braking, for the attitude to settle
_ANSWER_S = 3.0  # for PX4 to show that it did as asked
_SETTLE_S = 2.0  # the longest wait for the aircraft to come to rest, as in gusts it never does
_UNHELD_WIND_MPS2 = 0.25  # what is left for PX4's Hold to find by itself, which moves it by about 0.1 m
_MAX_CHARGING_S = 8.0  # the longest wait for that; it is enough for a wind of 10 m/s
_MAX_LATE_S = 0.02  # past a plan's start: by then it is at most 0.02 m/s from the one that is running
_MAX_LATE_PLANS = 5  # in a row
_URGENT_SEARCH_S = 60.0  # for ground to land on, with a low battery
_CORRECTION_MPS = 0.3  # the fastest that the height is corrected: five times the usual drift of ordinary GPS
_HOLD = (Mode.HOLD, Mode.LAND)  # Hold keeps clear of what is below. PX4 refuses it when it lacks a position


class Phase(IntEnum):
    """The phases of a flight, in their order."""

    ARMING = 0
    ENGAGING = 1  # armed, and waiting for Offboard
    CLIMBING = 2
    DESCENDING = 3  # back down the take-off column, in place of the next three
    NAVIGATING = 4
    SEEKING_GROUND = 5
    BRAKING = 6
    HANDING_OVER = 7
    WATCHING = 8  # nothing more is sent
    DONE = 9


_PLANNED = (Phase.NAVIGATING, Phase.SEEKING_GROUND)  # the phases in which the planning process leads


class Supervisor:
    """The state machine of a flight, which also decides what is done about each fault."""

    def __init__(
        self,
        mission: Mission,
        route: Route,
        gains: Px4Gains,
        loss_timeout_s: float,
        telemetry: Telemetry,
        send: Callable[[Message], None],
        order: Callable[[Order], None],
        now_s: float,
    ) -> None:
        """`send` leads to PX4, and `order` to the planning process."""
        assert telemetry.odometry is not None
        self.phase = Phase.ARMING
        self.fault_event: FaultEvent | None = None  # the first
        self.braking_s: float | None = None
        self.streamed: Message | None = None  # the setpoint sent in the last step
        self.setpoint_generator = SetpointGenerator(
            mission.aircraft, gains, telemetry.odometry_delay_s, now_s, telemetry.odometry.state
        )
        self._mission, self._route, self._telemetry, self._send = mission, route, telemetry, send
        self._order, self._loss_timeout_s = order, loss_timeout_s
        self._odometry, self._spread_m = telemetry.odometry, telemetry.odometry.spread_m
        self._take_off = TakeOff(mission, route)
        self._report = Report()
        self._first_mode = telemetry.intended_mode
        self._final_modes = [*_HOLD]  # tried in turn
        self._now_s = self._phase_s = self._stepped_s = now_s
        self._asked_s = -math.inf
        self._armed_s: float | None = None  # when it was asked for
        self._had_remote = mission.aircraft.needs_remote
        self.wants_plans = self._is_velocity_wrong = False
        self.late_plans = 0  # that were dropped
        self._late_in_a_row = self._resumes = 0
        self._urgent_s = math.inf  # since when the battery is low
        order(Climb(self._take_off.ground_W[2]))

    def take_odometry(self, now_s: float, odometry: Odometry) -> None:
        """Take new odometry, and follow any jump in it."""
        jump, self._odometry = jump_between(self._odometry, odometry), odometry
        if jump is None:
            # After a turn of an outside pose, PX4 corrects its velocity for seconds, which would pass for wind.
            if self.phase >= Phase.CLIMBING and self._is_airborne(odometry.state) and not self._is_velocity_wrong:
                self.setpoint_generator.wind.add(odometry.time_s, odometry.state)
            return
        self._take_off.follow(jump.change)
        self.setpoint_generator.change_frame(jump.change)
        # When an outside pose turns, PX4 keeps its velocity in the old frame. With GPS, only the heading was wrong.
        self._is_velocity_wrong |= self.phase in _PLANNED and not (jump.has_turned_velocity or self._telemetry.has_fix)
        if jump.step_m > JUMP_M or self.phase >= Phase.NAVIGATING:  # PX4 resets its heading in every take-off
            size = f"{jump.step_m:.1f} m and {math.degrees(abs(jump.change.turn_rad)):.0f} degrees"
            self.fail(now_s, FaultEvent(Fault.JUMP, f"PX4's estimate jumped by {size}"))

    def _is_airborne(self, state: Array) -> bool:
        return Phase.DESCENDING < self.phase < Phase.WATCHING or self._take_off.is_off_ground(state)

    def take_report(self, now_s: float, report: Report) -> None:
        """Take a report of the planning process, with its new trajectory or its fault."""
        self._report, self._now_s = report, now_s
        if report.fault_event:
            self.fail(now_s, report.fault_event)
        elif self.phase in _PLANNED and report.arrived:
            self._final_modes = [Mode.LAND] if report.is_seeking_ground else [*_HOLD]
            self._brake()
        elif self.phase in _PLANNED and report.resumes == self._resumes:
            if report.is_seeking_ground and self.phase == Phase.NAVIGATING:
                self._enter(Phase.SEEKING_GROUND)
            if report.trajectory and now_s > report.time_s + PLANNING_DELAY_S + _MAX_LATE_S:
                self._drop_late_plan()
            elif report.trajectory:
                self._late_in_a_row = 0
                self.setpoint_generator.follow(report.trajectory)

    def fail(self, now_s: float, fault_event: FaultEvent) -> None:
        """React to a fault as the present phase requires. Only the first fault is kept as the flight's."""
        self._now_s = now_s
        if self.phase >= Phase.WATCHING:
            if fault_event.fault == Fault.INTERRUPTED:
                self._enter(Phase.DONE)
            return
        is_first, self.fault_event = self.fault_event is None, self.fault_event or fault_event
        if fault_event.fault in SILENCING:
            self._enter(Phase.WATCHING)
        elif self.phase <= Phase.ENGAGING:
            if self._armed_s is not None:
                self._send(set_armed(False))
            self._enter(Phase.DONE)
        elif self.phase == Phase.CLIMBING:
            self._final_modes, self.braking_s = [Mode.LAND], now_s
            self._enter(Phase.DESCENDING)
        elif fault_event.fault == Fault.BATTERY:
            if self.phase in _PLANNED and self._urgent_s == math.inf:
                self._final_modes, self._urgent_s = [Mode.LAND], now_s
                self._request()
                self.braking_s = self._resume(must_land=True)
                self._enter(Phase.SEEKING_GROUND)
        elif self.phase in _PLANNED:
            self._final_modes = [*_HOLD]
            self._brake()
        elif is_first and self.phase == Phase.BRAKING:
            self._final_modes = [*_HOLD]

    def step(self, now_s: float) -> None:
        """Run one cycle: check for faults, and send this phase's setpoint or command."""
        gap_s, self._now_s, self._stepped_s, self.streamed = now_s - self._stepped_s, now_s, now_s, None
        if gap_s > self._loss_timeout_s:  # our news is old, and a setpoint now would undo PX4's failsafe
            self._fail(Fault.STALLED, f"this program stalled for {gap_s:.2f} s")
        self._check_mode()
        self._had_remote |= self._telemetry.has_remote
        if self.phase < Phase.WATCHING:
            for fault_event in fault_events(now_s, self._telemetry, self._report, self._spread_m, self._had_remote):
                self.fail(now_s, fault_event)
        if Phase.CLIMBING <= self.phase < Phase.HANDING_OVER and self.phase != Phase.DESCENDING:
            self._correct_height()
        if self.phase == Phase.ARMING:
            self._arm()
        elif self.phase in (Phase.ENGAGING, Phase.CLIMBING):
            self._climb()
        elif self.phase == Phase.DESCENDING:
            self._descend()
        elif self.phase < Phase.WATCHING:
            self._steer()
        elif self.phase == Phase.WATCHING:
            self._await_end()

    def _correct_height(self) -> None:
        """The odometry itself is corrected, so that the goals, the fence and the maps all stay on the real ground."""
        behind_m, step_m = (
            self._report.sinking.correction_m - self._telemetry.height_correction_m,
            _CORRECTION_MPS * PERIOD_S,
        )
        self._telemetry.height_correction_m += min(max(behind_m, -step_m), step_m)

    def _check_mode(self) -> None:
        mode, intended = self._telemetry.mode, self._telemetry.intended_mode
        if self.phase == Phase.ENGAGING and mode == Mode.OFFBOARD:
            self._enter(Phase.CLIMBING)
        if self.phase == Phase.HANDING_OVER and intended == self._final_modes[0]:
            self._enter(Phase.WATCHING)
        self._first_mode = Mode.HOLD if intended == Mode.HOLD else self._first_mode
        ours = {Phase.ARMING: (self._first_mode, Mode.HOLD), Phase.ENGAGING: (Mode.HOLD, Mode.OFFBOARD)}
        if self.phase < Phase.WATCHING and intended not in ours.get(self.phase, (Mode.OFFBOARD,)):
            self._fail(Fault.PILOT, f"the pilot or the ground station chose {mode_name(intended)}")
        elif Phase.ENGAGING <= self.phase < Phase.WATCHING and not self._telemetry.armed:
            self._fail(Fault.FAILSAFE, "PX4 disarmed")
        elif Phase.CLIMBING <= self.phase < Phase.WATCHING and mode != Mode.OFFBOARD:
            self._fail(Fault.FAILSAFE, f"PX4 went to {mode_name(mode)}")

    def _arm(self) -> None:
        """In Hold, to show that the failsafes' mode can run. Only once: a second try could undo a pilot's disarm."""
        telemetry = self._telemetry
        if self._armed_s is None and telemetry.armed:
            self._fail(Fault.PILOT, "somebody else armed the aircraft")
        elif self._armed_s is None:
            if self._now_s - self._phase_s > _ANSWER_S:
                self._fail(Fault.TAKE_OFF, "PX4 did not enter Hold")
            elif telemetry.mode != Mode.HOLD:
                self._ask(set_mode(Mode.HOLD))
            elif self._ask(set_armed(True)):
                self._armed_s = self._now_s
        elif telemetry.arming_refused_s >= self._armed_s:
            self._armed_s = None
            self._fail(Fault.TAKE_OFF, "PX4 refused to arm; see its reasons in the ground station")
        elif telemetry.armed:
            self._enter(Phase.ENGAGING)
        elif self._now_s - self._armed_s > _ANSWER_S:
            self._fail(Fault.TAKE_OFF, "PX4 did not arm, or was disarmed again")

    def _climb(self) -> None:
        state, mount, elapsed_s = self._odometry.state, self._report.lidar.mount, self._now_s - self._phase_s
        self._stream(self._take_off.climbing(self._now_s, state, mount, self.setpoint_generator.wind.acceleration_mps2))
        if self.phase == Phase.ENGAGING:
            self._ask(set_mode(Mode.OFFBOARD))
            if elapsed_s > _ANSWER_S:
                self._fail(Fault.TAKE_OFF, "PX4 did not enter Offboard")
        elif fault_event := self._take_off.fault_event(state, self._report, elapsed_s):
            self.fail(self._now_s, fault_event)
        elif self._take_off.is_up(state, mount) and self._telemetry.throttle:
            self.setpoint_generator.stop_from_state(self._now_s, state)
            self.setpoint_generator.use_chosen_control(self._telemetry.throttle)
            self._enter(Phase.NAVIGATING)

    def _descend(self) -> None:
        state, is_fresh = self._odometry.state, self._now_s - self._odometry.time_s <= _FRESH_STATE_S
        self._stream(self._take_off.descending(state, self.setpoint_generator.wind.acceleration_mps2))
        if not is_fresh or self._take_off.is_down(state, self._now_s - self._phase_s):
            self.setpoint_generator.stop_from_state(self._now_s, state)
            self._enter(Phase.HANDING_OVER)

    def _steer(self) -> None:
        is_fresh = self._now_s - self._odometry.time_s <= _FRESH_STATE_S
        state = self._odometry.state_at(self._now_s)
        overdue_s = self._now_s - self.setpoint_generator.newest.end_s
        is_usable = is_fresh and not (self._is_velocity_wrong and overdue_s < 0)
        self._stream(self.setpoint_generator.setpoint(self._now_s, state if is_usable else None))
        if self.phase >= Phase.BRAKING and not is_fresh and overdue_s > _LEVEL_S:
            self.setpoint_generator.leave_feedback_to_px4()
        if self.phase in _PLANNED:
            if self._now_s - self._phase_s >= SWITCH_S:  # in which PX4 changes over to the chosen kind of setpoint
                self._request()
            self._check_course(state)
        elif overdue_s > 0 and self._now_s - self._telemetry.heard_s > 2 * ODOMETRY_AGE_S:
            self._enter(Phase.WATCHING)  # silence leaves it to the failsafe, whatever happened that we did not hear
        elif self.phase == Phase.BRAKING:
            if overdue_s > (SWITCH_S if is_fresh and speed_of(state) < STILL_MPS else _SETTLE_S):
                self._end_braking(is_fresh and not self._is_velocity_wrong and overdue_s < _SETTLE_S + _MAX_CHARGING_S)
        else:
            self._hand_over()

    def _end_braking(self, can_wait: bool) -> None:
        """PX4's own modes start from its integrator. If that does not hold the wind, they drift by half a metre."""
        generator = self.setpoint_generator
        if not (can_wait and generator.unheld_wind_mps2 > _UNHELD_WIND_MPS2):
            self._enter(Phase.HANDING_OVER)
        elif generator.sends_attitude:
            # PX4 keeps the last attitude while it changes over, so that one must only balance the wind.
            self._stream(generator.setpoint(self._now_s, None))
            generator.leave_feedback_to_px4()

    def _check_course(self, state: Array) -> None:
        # In gusts that the guard has allowed for, it must stay in charge: PX4's Hold is softer, and sees no trees.
        allowed_m = min(np.fmax(OFF_TRACK_M, self._report.margin_m), MAX_SETPOINT_OFFSET_M)
        if self.setpoint_generator.error_m > allowed_m:
            self._fail(Fault.OFF_TRACK, f"the aircraft is {self.setpoint_generator.error_m:.2f} m off its trajectory")
            self.setpoint_generator.stop_from_state(self._now_s, state)
        elif self._route.fence.depth_m(state[None, POSITION_XYZ])[0] < 0:
            self._fail(Fault.FENCE, "the aircraft is outside the fence")
        elif self._now_s - self._urgent_s > _URGENT_SEARCH_S:
            self._brake()

    def _request(self) -> None:
        """Starts the navigation, if it has not begun, from the aircraft's present reference."""
        if not self.wants_plans:
            held = level_state(tuple(self.setpoint_generator.reference_W), yaw_of(self._odometry.state[ATTITUDE:]))
            envelope, ground_W = self.setpoint_generator.envelope, self._take_off.ground_W
            self._order(
                NavigationRequest.of(self._mission, self._route, envelope, self._now_s, held, take_off_W=ground_W)
            )
            self.wants_plans = True

    def _drop_late_plan(self) -> None:
        """The aircraft has flown past where it began, so flying it would step the reference."""
        self.late_plans, self._late_in_a_row = self.late_plans + 1, self._late_in_a_row + 1
        if self._late_in_a_row < _MAX_LATE_PLANS:
            self._resume(must_land=False)
        else:
            self._fail(Fault.PLANNER, f"{_MAX_LATE_PLANS} plans in a row came too late to be flown")

    def _resume(self, must_land: bool) -> float:
        """Brake, and have the planner go on from that. Returns when the braking starts."""
        braking_s, self._resumes = self.setpoint_generator.brake(self._now_s), self._resumes + 1
        self._order(Resume(self.setpoint_generator.newest, must_land))
        return braking_s

    def _hand_over(self) -> None:
        if self._now_s - self._phase_s <= _ANSWER_S:
            self._ask(set_mode(self._final_modes[0]))
        elif len(self._final_modes) == 1:
            self._fail(Fault.FAILSAFE, "PX4 did not take over")
        else:
            self._fail(Fault.POSE, "PX4 did not take over")
            self._final_modes, self._phase_s = self._final_modes[1:], self._now_s

    def _await_end(self) -> None:
        telemetry = self._telemetry
        is_heard = self._now_s - telemetry.mode_s < 2 * _ANSWER_S
        is_settled = telemetry.mode_s > self._phase_s and telemetry.mode not in (Mode.LAND, Mode.OFFBOARD)
        if (is_settled and not telemetry.on_ground) or not (is_heard and telemetry.armed):
            self._enter(Phase.DONE)

    def _stream(self, setpoint: Setpoint) -> None:
        if isinstance(setpoint, MotionSetpoint):  # PX4's own height is not corrected
            setpoint = setpoint._replace(
                position=np.add(setpoint.position, (0.0, 0.0, self._odometry.height_correction_m))
            )
        if np.isfinite(np.hstack(setpoint)).all():
            self.streamed = setpoint_message(setpoint)
            self._send(self.streamed)
        else:
            self._fail(Fault.PLANNER, "a setpoint held NaN, and was not sent")
            self.setpoint_generator.stop_from_state(self._now_s, self._odometry.state)
            self.setpoint_generator.leave_feedback_to_px4()

    def _ask(self, message: Message) -> bool:
        """Send a command once for each fresh report of PX4's mode, and return whether it was sent."""
        mode_s = self._telemetry.mode_s
        if is_due := mode_s > self._asked_s and self._now_s - mode_s < _FRESH_MODE_S:
            self._asked_s = mode_s
            self._send(message)
        return is_due

    def _brake(self) -> None:
        braking_s = self.setpoint_generator.brake(self._now_s)
        self.braking_s = self.braking_s or braking_s
        self._enter(Phase.BRAKING)

    def _fail(self, fault: Fault, detail: str) -> None:
        self.fail(self._now_s, FaultEvent(fault, detail))

    def _enter(self, phase: Phase) -> None:
        self.phase, self._phase_s = phase, self._now_s
        if self.wants_plans and phase not in _PLANNED:
            self.wants_plans = False
            self._order(None)

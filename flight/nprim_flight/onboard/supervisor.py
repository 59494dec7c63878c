"""One flight, from arming to the hand-over to PX4. It owns no clock or socket: call `step` every PERIOD_S.

Phases only move forward, so a fault latches. A mode is asked for only on a fresh report that nobody chose another.
"""

import math
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from nprim_flight.airframe import ATTITUDE, POSITION, POSITION_XYZ, speed_of
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.faults import SILENCING, Fault, Trouble, mode_after
from nprim_flight.onboard.helm import Helm
from nprim_flight.onboard.watch import JUMP_M, ODOMETRY_AGE_S, Report, jump_between, troubles
from nprim_flight.px4.gains import Px4Gains
from nprim_flight.px4.messages import Message, Mode, mode_name, set_armed, set_mode, setpoint_message
from nprim_flight.px4.steering import MotionSetpoint, Setpoint
from nprim_flight.px4.telemetry import Odometry, Telemetry
from nprim_models.geometry import Array, yaw_of

OFF_TRACK_M = 0.75
HEADROOM_M = 0.2  # beyond the radius
_FRESH_MODE_S, _FRESH_STATE_S = 0.05, 0.08
_LEVEL_S = 0.1  # after braking, for the attitude to settle
_ANSWER_S = 3.0  # for PX4 to show that it did as asked
_CLIMB_MPS, _CLIMB_LEAD_M, _LIFT_OFF_S = 1.0, 0.3, 15.0
_THERE_M, _STILL_MPS, _PAUSE_S, _SETTLE_S = 0.2, 0.25, 0.6, 2.0


class Phase(IntEnum):
    ARMING = 0
    ENGAGING = 1  # armed, and waiting for Offboard
    CLIMBING = 2
    NAVIGATING = 3
    BRAKING = 4
    HANDING_OVER = 5
    WATCHING = 6  # nothing more is sent
    DONE = 7


class Supervisor:
    def __init__(
        self,
        mission: Mission,
        route: Route,
        gains: Px4Gains,
        loss_timeout_s: float,
        telemetry: Telemetry,
        send: Callable[[Message], None],
        now_s: float,
    ) -> None:
        assert telemetry.odometry is not None
        self.phase = Phase.ARMING
        self.trouble: Trouble | None = None  # the first
        self.braking_s: float | None = None
        self.streamed: Message | None = None  # the setpoint sent in the last step
        self.helm = Helm(mission.aircraft, gains, now_s, telemetry.odometry.state)
        self._mission, self._route, self._telemetry, self._send = mission, route, telemetry, send
        self._loss_timeout_s = loss_timeout_s
        self._odometry, self._spread_m = telemetry.odometry, telemetry.odometry.spread_m
        self._hover_W = np.array(route.hover_W)
        self._report = Report()
        self._first_mode = telemetry.intended_mode
        self._final_modes = [Mode.LAND] if mission.finish == "land" else [Mode.HOLD, Mode.LAND]  # tried in turn
        self._now_s = self._phase_s = self._stepped_s = now_s
        self._asked_s = -math.inf
        self._armed_s: float | None = None  # when it was asked for
        self._had_remote = mission.aircraft.needs_remote

    @property
    def wants_plans(self) -> bool:
        """After a pause, in which PX4 changes over to the chosen kind of setpoint."""
        return self.phase == Phase.NAVIGATING and self._now_s - self._phase_s >= _PAUSE_S

    def take_odometry(self, now_s: float, odometry: Odometry) -> None:
        jump, self._odometry = jump_between(self._odometry, odometry), odometry
        if jump is None:
            return
        step, turn_rad = jump
        self._hover_W += step
        self.helm.follow_jump(step, turn_rad)
        if math.hypot(*step) > JUMP_M or self.phase >= Phase.NAVIGATING:  # PX4 resets its heading in every take-off
            size = f"{math.hypot(*step):.1f} m and {math.degrees(abs(turn_rad)):.0f} degrees"
            self.fail(now_s, Trouble(Fault.JUMP, f"PX4's estimate jumped by {size}"))

    def take_report(self, now_s: float, report: Report) -> None:
        self._report = report
        if report.trouble:
            self.fail(now_s, report.trouble)
        elif self.phase == Phase.NAVIGATING:
            if report.commit:
                self.helm.commit(report.commit)
            if report.arrived:
                self._now_s = now_s
                self._brake()

    def fail(self, now_s: float, trouble: Trouble) -> None:
        self._now_s = now_s
        if self.phase >= Phase.WATCHING:
            if trouble.fault == Fault.INTERRUPTED:
                self._enter(Phase.DONE)
            return
        is_first, self.trouble = self.trouble is None, self.trouble or trouble
        if trouble.fault in SILENCING:
            self._enter(Phase.WATCHING)
        elif self.phase <= Phase.ENGAGING:
            if self._armed_s is not None:
                self._send(set_armed(False))
            self._enter(Phase.DONE)
        elif self.phase == Phase.CLIMBING:
            self._final_modes = [Mode.LAND]  # back down the column that it came through
            self.helm.stop_afresh(now_s, self._odometry.state)
            self.braking_s = now_s
            self._enter(Phase.HANDING_OVER)
        elif is_first and self.phase <= Phase.BRAKING:
            self._final_modes = list(dict.fromkeys([mode_after(trouble.fault), Mode.LAND]))
            if self.phase == Phase.NAVIGATING:
                self._brake()

    def step(self, now_s: float) -> None:
        gap_s, self._now_s, self._stepped_s, self.streamed = now_s - self._stepped_s, now_s, now_s, None
        if gap_s > self._loss_timeout_s:  # our news is old, and a setpoint now would undo PX4's failsafe
            self._fail(Fault.STALLED, f"this program stalled for {gap_s:.2f} s")
        self._watch_mode()
        self._had_remote |= self._telemetry.has_remote
        if self.phase < Phase.WATCHING:
            for trouble in troubles(now_s, self._telemetry, self._report, self._spread_m, self._had_remote):
                self.fail(now_s, trouble)
        if self.phase == Phase.ARMING:
            self._arm()
        elif self.phase in (Phase.ENGAGING, Phase.CLIMBING):
            self._climb()
        elif self.phase < Phase.WATCHING:
            self._steer()
        elif self.phase == Phase.WATCHING:
            self._await_end()

    def _watch_mode(self) -> None:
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
        state, (x, y, top_m), elapsed_s = self._odometry.state, self._hover_W, self._now_s - self._phase_s
        height_m, yaw_rad = state[POSITION + 2], yaw_of(state[ATTITUDE:])
        position = np.array([x, y, min(top_m, height_m + _CLIMB_LEAD_M)])
        rate_mps = max(0.0, min(_CLIMB_MPS - _CLIMB_LEAD_M, top_m - height_m - _THERE_M / 2))
        self._stream(MotionSetpoint(position, np.array([0.0, 0.0, rate_mps]), np.zeros(3), yaw_rad, 0.0))
        if self.phase == Phase.ENGAGING:
            self._ask(set_mode(Mode.OFFBOARD))
            if elapsed_s > _ANSWER_S:
                self._fail(Fault.TAKE_OFF, "PX4 did not enter Offboard")
        elif self._report.ceiling_m < top_m + self._mission.aircraft.radius_m + HEADROOM_M:
            self._fail(Fault.TAKE_OFF, "the lidar sees something in the way above")
        elif math.dist(state[POSITION : POSITION + 2], (x, y)) > OFF_TRACK_M:
            self._fail(Fault.OFF_TRACK, "the aircraft drifted out of its take-off column")
        elif elapsed_s > _LIFT_OFF_S + self._mission.take_off_m / _CLIMB_MPS:
            self._fail(Fault.TAKE_OFF, "the aircraft did not come to rest at its take-off height")
        elif abs(top_m - height_m) < _THERE_M and speed_of(state) < _STILL_MPS and self._telemetry.throttle:
            self.helm.stop_afresh(self._now_s, state)
            self.helm.use_chosen_control(self._telemetry.throttle)
            self._enter(Phase.NAVIGATING)

    def _steer(self) -> None:
        is_fresh = self._now_s - self._odometry.time_s <= _FRESH_STATE_S
        state = self._odometry.state_at(self._now_s)
        self._stream(self.helm.setpoint(self._now_s, state if is_fresh else None))
        overdue_s = self._now_s - self.helm.newest.end_s
        if self.phase > Phase.NAVIGATING and not is_fresh and overdue_s > _LEVEL_S:
            self.helm.leave_feedback_to_px4()
        if self.phase == Phase.NAVIGATING:
            self._watch_course(state)
        elif overdue_s > 0 and self._now_s - self._telemetry.heard_s > 2 * ODOMETRY_AGE_S:
            self._enter(Phase.WATCHING)  # silence leaves it to the failsafe, whatever happened that we did not hear
        elif self.phase == Phase.BRAKING:
            if overdue_s > (_PAUSE_S if is_fresh and speed_of(state) < _STILL_MPS else _SETTLE_S):
                self._enter(Phase.HANDING_OVER)
        else:
            self._hand_over()

    def _watch_course(self, state: Array) -> None:
        if self.helm.error_m > OFF_TRACK_M:
            self._fail(Fault.OFF_TRACK, f"the aircraft is {self.helm.error_m:.2f} m off its trajectory")
            self.helm.stop_afresh(self._now_s, state)
        elif self._route.fence.depth_m(state[None, POSITION_XYZ])[0] < 0:
            self._fail(Fault.FENCE, "the aircraft is outside the fence")

    def _hand_over(self) -> None:
        if self._now_s - self._phase_s <= _ANSWER_S:
            self._ask(set_mode(self._final_modes[0]))
        elif len(self._final_modes) == 1:
            self._fail(Fault.FAILSAFE, "PX4 did not take over")
        else:  # PX4 refuses Hold when it lacks a position
            self._fail(Fault.POSE, "PX4 did not take over")
            self._final_modes, self._phase_s = self._final_modes[1:], self._now_s

    def _await_end(self) -> None:
        telemetry = self._telemetry
        is_heard = self._now_s - telemetry.mode_s < 2 * _ANSWER_S
        is_settled = telemetry.mode_s > self._phase_s and telemetry.mode not in (Mode.LAND, Mode.OFFBOARD)
        if (is_settled and not telemetry.on_ground) or not (is_heard and telemetry.armed):
            self._enter(Phase.DONE)

    def _stream(self, setpoint: Setpoint) -> None:
        if np.isfinite(np.hstack(setpoint)).all():
            self.streamed = setpoint_message(setpoint)
            self._send(self.streamed)
        else:
            self._fail(Fault.PLANNER, "a setpoint held NaN, and was not sent")
            self.helm.stop_afresh(self._now_s, self._odometry.state)
            self.helm.leave_feedback_to_px4()

    def _ask(self, message: Message) -> bool:
        """Once for each fresh report of the mode."""
        mode_s = self._telemetry.mode_s
        if is_due := mode_s > self._asked_s and self._now_s - mode_s < _FRESH_MODE_S:
            self._asked_s = mode_s
            self._send(message)
        return is_due

    def _brake(self) -> None:
        self.braking_s = self.helm.brake(self._now_s)
        self._enter(Phase.BRAKING)

    def _fail(self, fault: Fault, detail: str) -> None:
        self.fail(self._now_s, Trouble(fault, detail))

    def _enter(self, phase: Phase) -> None:
        self.phase, self._phase_s = phase, self._now_s

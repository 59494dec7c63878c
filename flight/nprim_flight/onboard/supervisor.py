"""One flight, from arming to its end. It owns no clock or socket: call `step` every PERIOD_S.

A fault latches. Once PX4 holds the aircraft, only an operator's act takes it back, and after the pilot nothing does.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from nprim_flight.control.px4_steering import PERIOD_S, SWITCH_S
from nprim_flight.core.airframe import ATTITUDE, POSITION, POSITION_XYZ, speed_of
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import Message, Mode, set_mode
from nprim_flight.drivers.px4.telemetry import Odometry, Telemetry
from nprim_flight.estimation.odometry.health import OdometryHealth
from nprim_flight.missions.mission import Mission, Route
from nprim_flight.onboard.acts import WORDS
from nprim_flight.onboard.attendance import Attendance
from nprim_flight.onboard.battery import BatteryWatch
from nprim_flight.onboard.faults import FINAL, SILENCING, Fault, FaultEvent, Notice
from nprim_flight.onboard.health_monitor import JUMP_M, ODOMETRY_AGE_S, Report, fault_events, jump_between
from nprim_flight.onboard.itinerary import Itinerary, Task
from nprim_flight.onboard.mode_watch import ModeWatch
from nprim_flight.onboard.odometry_watch import OdometryWatch
from nprim_flight.onboard.orders import Climb, Order
from nprim_flight.onboard.phases import PLANNED, Phase
from nprim_flight.onboard.planning_orders import PlanningOrders
from nprim_flight.onboard.px4_commands import ANSWER_S, Px4Commands
from nprim_flight.onboard.setpoint_generator import SetpointGenerator
from nprim_flight.onboard.setpoint_stream import SetpointStream
from nprim_flight.onboard.take_off import STILL_MPS, TakeOff
from nprim_models.core.geometry import Array, yaw_of

_UNWATCHED_S = 1.0  # in a longer stall while PX4 holds, the pilot may have taken over and chosen Hold again
_URGENT_SEARCH_S = 60.0  # for ground to land on, with a low battery
_CORRECTION_MPS = 0.3  # the fastest that the height is corrected: five times the usual drift of ordinary GPS
_HELD_UP_M = 0.3  # a descent that has stopped this far above its reference has met the ground
_HOLD = (Mode.HOLD, Mode.LAND)  # Hold keeps clear of what is below. PX4 refuses it when it lacks a position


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
        attendance: Attendance | None = None,
    ) -> None:
        """`send` leads to PX4, and `order` to the planning process. Without `attendance`, there is no operator yet."""
        assert telemetry.odometry is not None
        self.phase = Phase.ARMING
        self.fault_event: FaultEvent | None = None  # the first since the aircraft last set off
        self.braking_s: float | None = None
        self.notices: list[Notice] = []  # until somebody takes them
        self.setpoint_generator = SetpointGenerator(
            mission.aircraft, gains, telemetry.odometry_delay_s, now_s, telemetry.odometry.state
        )
        self.itinerary, self.attendance = Itinerary(mission, route), attendance or Attendance()
        self.planning = PlanningOrders(mission, self.setpoint_generator, order)
        self.stream = SetpointStream(self.setpoint_generator, telemetry.odometry, send, self._fail)
        self._mission, self._route, self._telemetry, self._modes = mission, route, telemetry, ModeWatch(telemetry)
        self._commands, self._loss_timeout_s = Px4Commands(telemetry, send), loss_timeout_s
        self._odometry, self._spread_m = telemetry.odometry, telemetry.odometry.spread_m
        self._take_off, self._battery, self._own_odometry = TakeOff(mission, route), BatteryWatch(), OdometryWatch()
        self._report = Report()
        self._final_modes = [*_HOLD]  # tried in turn
        self._now_s = self._phase_s = self._stepped_s = now_s
        self._had_remote = mission.aircraft.needs_remote
        self._has_warned_of_battery = self._is_descending_blind = False
        self._is_final = False  # whether a fault has come that no act can undo
        self._stopped_by: FaultEvent | None = None  # an earlier fault, after which the mission was not resumed
        self._urgent_s = math.inf  # since when it lands on a low battery
        self._wait_s = 0.0  # for the operator
        order(Climb(self._take_off.ground_W[2]))

    @property
    def outcome(self) -> FaultEvent | None:
        """Why the flight has ended early, or None if it has ended as the mission or the operator said."""
        unfinished = FaultEvent(Fault.INTERRUPTED, "the operator stopped the mission, and did not resume it")
        return self.fault_event or self._stopped_by or (None if self.itinerary.is_finished else unfinished)

    @property
    def speed_mps(self) -> float:
        return speed_of(self._odometry.state)

    @property
    def is_landing_urgently(self) -> bool:
        return self._urgent_s < math.inf

    def take_odometry(self, now_s: float, odometry: Odometry) -> None:
        """Take new odometry, and follow any jump in it."""
        jump, self._odometry = jump_between(self._odometry, odometry), odometry
        if jump is None:
            # After a turn of an outside pose, PX4 corrects its velocity for seconds, which would pass for wind.
            if self.phase >= Phase.CLIMBING and self._is_airborne(odometry.state) and not self.stream.is_velocity_wrong:
                self.setpoint_generator.wind.add(odometry.time_s, odometry.state)
            return
        self._take_off.follow(jump.change)
        self.setpoint_generator.change_frame(jump.change)
        # When an outside pose turns, PX4 keeps its velocity in the old frame. With GPS, only the heading was wrong.
        self.stream.is_velocity_wrong |= self.phase in PLANNED and not (
            jump.has_turned_velocity or self._telemetry.has_fix
        )
        if jump.step_m > JUMP_M or self.phase > Phase.DESCENDING:  # PX4 resets its heading in every take-off
            size = f"{jump.step_m:.1f} m and {math.degrees(abs(jump.change.turn_rad)):.0f} degrees"
            self.fail(now_s, FaultEvent(Fault.JUMP, f"PX4's estimate jumped by {size}"))

    def _is_airborne(self, state: Array) -> bool:
        is_up = Phase.DESCENDING < self.phase < Phase.WATCHING or self.phase == Phase.AWAITING_OPERATOR
        return is_up or self._take_off.is_off_ground(state)

    def take_health(self, now_s: float, health: OdometryHealth) -> None:
        """Take the health of our own odometry. Call it before each step, if the aircraft has that odometry."""
        if notice := self._own_odometry.take(now_s, health):
            self.notices.append(notice)
        self.planning.limit_speed(self._own_odometry.max_mps)

    def take_report(self, now_s: float, report: Report) -> None:
        """Take a report of the planning process, with its new trajectory or its fault."""
        self._report, self._now_s = report, now_s
        is_of_leg = self.phase in PLANNED and self.planning.is_of_present_leg(report)
        if is_of_leg and report.goals_left is not None and not self.is_landing_urgently:
            self.itinerary.note_goals_left(report.goals_left)
        if report.fault_event:
            self.fail(now_s, report.fault_event)
        elif self.phase in PLANNED and report.arrived:
            if is_of_leg:
                self.itinerary.note_arrival()
            self._brake([Mode.LAND] if is_of_leg and report.is_seeking_ground else _HOLD)
        elif self.phase in PLANNED and self.planning.is_current(report):
            if report.is_seeking_ground and self.phase != Phase.SEEKING_GROUND:
                self._enter(Phase.SEEKING_GROUND)
            if fault_event := self.planning.follow(now_s, report):
                self.fail(now_s, fault_event)

    def pause(self, now_s: float) -> None:
        """Brake, and have PX4 hold. `operator_acts` says when this may be called, and when `set_off` may."""
        self._now_s, self._final_modes = now_s, [*_HOLD]
        if self.phase in PLANNED:
            self._brake()

    def set_off(self, now_s: float) -> None:
        """Fly the itinerary's task, at an operator's word."""
        self._now_s, self.itinerary.is_turning_back = now_s, False
        self._stopped_by = None if self.itinerary.task == Task.MISSION else self.fault_event or self._stopped_by
        if self.phase in PLANNED:
            self._change_leg()
        else:
            self.setpoint_generator.leave_feedback_to_px4()
            self.setpoint_generator.stop_from_state(now_s, self._odometry.state)
            self._enter(Phase.RESUMING)
        self.fault_event, self.braking_s = None, None

    def present_faults(self) -> Iterator[FaultEvent]:
        """Yield every fault that holds at this moment, root causes first."""
        if fault_event := self._own_odometry.fault_event:
            yield fault_event
        yield from fault_events(self._now_s, self._telemetry, self._report, self._spread_m, self._had_remote)
        if self.phase == Phase.AWAITING_OPERATOR and (fault_event := self._fence_fault(self._odometry.state)):
            yield fault_event

    def must_go_home(self, is_new_goal: bool = False) -> bool:
        """Whether the battery is needed for the way home, and the task leads to no nearer landing."""
        home_m, limit_mps = self.itinerary.path.length_m, min(self._mission.speed_mps, self._own_odometry.max_mps)
        is_needed = self._battery.is_needed_for(home_m, limit_mps)
        return is_needed and (
            is_new_goal or self.itinerary.way_to_landing_m(self._odometry.state[POSITION_XYZ]) > home_m
        )

    def fail(self, now_s: float, fault_event: FaultEvent) -> None:
        """React to a fault as the present phase requires. Only the first fault is kept as the flight's."""
        self._now_s, fault = now_s, fault_event.fault
        self._is_final |= fault in FINAL
        if self.phase == Phase.AWAITING_OPERATOR and self._is_final:
            self.notices.append(Notice("refusal", f"No longer waiting: {fault_event.detail}"))
            self._enter(Phase.DONE)
        elif self.phase >= Phase.WATCHING:
            if fault == Fault.INTERRUPTED:
                self._enter(Phase.DONE)
        elif not (fault == Fault.BATTERY and self.phase == Phase.RESUMING):  # that one waits for Offboard, and lands
            is_first, phase = self._note(fault_event), self.phase
            self._react(fault, is_first)
            if self.phase != phase and not is_first:
                self.notices.append(Notice("fault", f"Also ({fault.value}): {fault_event.detail}"))

    def _note(self, fault_event: FaultEvent) -> bool:
        """Keep a fault if it is the first, and return whether it is."""
        is_first, self.fault_event = self.fault_event is None, self.fault_event or fault_event
        return is_first

    def _react(self, fault: Fault, is_first: bool) -> None:
        if fault in SILENCING:
            self._enter(Phase.WATCHING)
        elif self.phase <= Phase.ENGAGING:
            self._commands.disarm()
            self._enter(Phase.DONE)
        elif self.phase == Phase.CLIMBING:
            self._final_modes, self.braking_s = [Mode.LAND], self._now_s
            self._enter(Phase.DESCENDING)
        elif fault == Fault.BATTERY:
            if self.phase in PLANNED and not self.is_landing_urgently:
                self._start_navigation()
                self._urgent_s = self._now_s
                self.braking_s = self.planning.resume(self._now_s, must_land=True)
                self._enter(Phase.SEEKING_GROUND)
        elif self.phase in PLANNED:
            self._brake()
        elif is_first and self.phase == Phase.BRAKING:
            self._final_modes = [*_HOLD]

    def step(self, now_s: float) -> None:
        """Run one cycle: check for faults, and send this phase's setpoint or command."""
        gap_s, self._now_s, self._stepped_s = now_s - self._stepped_s, now_s, now_s
        self.stream.begin_cycle(now_s, self._odometry)
        # Our news is old, and a setpoint now would undo PX4's failsafe.
        if gap_s > (self._loss_timeout_s if self.phase < Phase.WATCHING else _UNWATCHED_S):
            self._fail(Fault.STALLED, f"this program stalled for {gap_s:.2f} s")
        self._check_mode()
        self._had_remote |= self._telemetry.has_remote
        if self.phase < Phase.WATCHING:
            self._check_health()
        is_up = Phase.RESUMING <= self.phase < Phase.HANDING_OVER or self.phase == Phase.AWAITING_OPERATOR
        if is_up or self.phase == Phase.CLIMBING:
            self._correct_height()
        if is_up:
            self._mind_way_home()
        if self.phase == Phase.ARMING:
            self._arm()
        elif self.phase in (Phase.ENGAGING, Phase.CLIMBING):
            self._climb()
        elif self.phase == Phase.DESCENDING:
            self._descend()
        elif self.phase == Phase.RESUMING:
            self._take_back()
        elif self.phase < Phase.WATCHING:
            self._steer()
        elif self.phase == Phase.WATCHING:
            self._await_end()
        elif self.phase == Phase.AWAITING_OPERATOR:
            self._await_operator()

    def _check_health(self) -> None:
        watch = self._own_odometry
        for fault_event in self.present_faults():
            if not (fault_event == watch.fault_event and watch.can_turn_back and self.phase in PLANNED):
                self.fail(self._now_s, fault_event)
            elif not (self.phase == Phase.TURNING_BACK or self.is_landing_urgently):
                self.itinerary.turn_back()
                self._divert(FaultEvent(Fault.POSE, f"{fault_event.detail}, so the aircraft turns back"))
        if self.phase == Phase.TURNING_BACK and watch.has_recovered and self.itinerary.has_come_back:
            self._brake()

    def _mind_way_home(self) -> None:
        path, position_W = self.itinerary.path, self._odometry.state[POSITION_XYZ]
        (path.retrace if self.phase in (Phase.RETURNING, Phase.TURNING_BACK) else path.extend)(position_W)
        self._battery.take(self._now_s, self._telemetry.battery_share)
        if self.phase == Phase.NAVIGATING and self.must_go_home():
            self.itinerary.task = Task.HOME
            self._divert(FaultEvent(Fault.BATTERY, f"the battery is needed for the {path.length_m:.0f} m home"))
        elif self.phase == Phase.AWAITING_OPERATOR and not self._has_warned_of_battery and self.must_go_home(True):
            self._has_warned_of_battery = True
            self.notices.append(Notice("battery", "The battery is needed for the way home; give return now"))

    def _divert(self, fault_event: FaultEvent) -> None:
        """Fly the itinerary's new leg because of a fault."""
        if not self._note(fault_event):
            self.notices.append(Notice("fault", f"Also ({fault_event.fault.value}): {fault_event.detail}"))
        self._change_leg()

    def _change_leg(self) -> None:
        if self.planning.is_navigating:
            self.braking_s = self.planning.resume(self._now_s, leg=self.itinerary.leg)
        self._enter(self.itinerary.phase)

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
        if self.phase == Phase.RESUMING and mode == Mode.OFFBOARD:
            self._set_off_in_offboard()
        if self.phase == Phase.HANDING_OVER and intended == self._final_modes[0]:
            self._wait_s = self.attendance.wait_s(self._now_s, self.itinerary.is_finished) * (intended == Mode.HOLD)
            self._enter(Phase.WATCHING)
        if fault_event := self._modes.fault_event(self.phase):
            self.fail(self._now_s, fault_event)

    def _arm(self) -> None:
        if fault_event := self._commands.arm(self._now_s, self._now_s - self._phase_s):
            self.fail(self._now_s, fault_event)
        elif self._commands.has_armed:
            self._enter(Phase.ENGAGING)

    def _climb(self) -> None:
        state, mount, elapsed_s = self._odometry.state, self._report.lidar.mount, self._now_s - self._phase_s
        self.stream.send(
            self._take_off.climbing(self._now_s, state, mount, self.setpoint_generator.wind.acceleration_mps2)
        )
        if self.phase == Phase.ENGAGING:
            self._commands.ask(self._now_s, set_mode(Mode.OFFBOARD))
            if elapsed_s > ANSWER_S:
                self._fail(Fault.TAKE_OFF, "PX4 did not enter Offboard")
        elif fault_event := self._take_off.fault_event(state, self._report, elapsed_s):
            self.fail(self._now_s, fault_event)
        elif self._take_off.is_up(state, mount) and self._telemetry.throttle:
            self.setpoint_generator.stop_from_state(self._now_s, state)
            self.setpoint_generator.use_chosen_control(self._telemetry.throttle)
            self._enter(Phase.NAVIGATING)

    def _take_back(self) -> None:
        """After a fault it asks no more, but streams on: a request may be on its way, and Offboard needs setpoints."""
        self.stream.track(is_stopping=False)
        if self._now_s - self._phase_s > ANSWER_S:
            self._fail(Fault.TAKE_OFF, "PX4 did not enter Offboard")
            self._enter(Phase.WATCHING)
        elif not self.fault_event and self._now_s - self._phase_s < ANSWER_S / 2:  # so the last answer comes in time
            self._commands.ask(self._now_s, set_mode(Mode.OFFBOARD))

    def _set_off_in_offboard(self) -> None:
        self.setpoint_generator.stop_from_state(self._now_s, self._odometry.state)
        if self.fault_event:
            self._brake()
            return
        assert self._telemetry.throttle  # since the take-off
        self.setpoint_generator.use_chosen_control(self._telemetry.throttle)
        self._enter(self.itinerary.phase)

    def _descend(self) -> None:
        state = self._odometry.state
        self.stream.send(self._take_off.descending(state, self.setpoint_generator.wind.acceleration_mps2))
        if not self.stream.is_state_fresh or self._take_off.is_down(state, self._now_s - self._phase_s):
            self.setpoint_generator.stop_from_state(self._now_s, state)
            self._enter(Phase.HANDING_OVER)

    def _steer(self) -> None:
        self.stream.track(is_stopping=self.phase >= Phase.BRAKING)
        if self.phase in PLANNED:
            if self._now_s - self._phase_s >= SWITCH_S:  # in which PX4 changes over to the chosen kind of setpoint
                self._start_navigation()
            self._check_course(self._odometry.state_at(self._now_s))
        elif self.stream.overdue_s > 0 and self._now_s - self._telemetry.heard_s > 2 * ODOMETRY_AGE_S:
            self._enter(Phase.WATCHING)  # silence leaves it to the failsafe, whatever happened that we did not hear
        elif self.phase == Phase.HANDING_OVER:
            self._hand_over()
        elif self._is_descending_blind:
            self._await_ground()
        elif self._own_odometry.is_blind and self.stream.overdue_s > 0:
            self._land_blind()
        elif self.stream.prepare_hand_over():
            self._enter(Phase.HANDING_OVER)

    def _land_blind(self) -> None:
        """Come down to the mapped ground before PX4 lands, as the IMU alone holds the position for only seconds.

        PX4's own descent takes twice as long, and its integrator does not yet hold the wind.
        """
        height_m = self._report.height_m - self._mission.aircraft.radius_m
        if height_m > 0 and self.stream.is_state_fresh and not self.stream.is_velocity_wrong:
            self._is_descending_blind = True
            self.setpoint_generator.descend(self._now_s, self._odometry.state, height_m)
        else:
            self._have_px4_land()

    def _await_ground(self) -> None:
        state, stream = self._odometry.state, self.stream
        is_held_up = state[POSITION + 2] - self.setpoint_generator.reference_W[2] > _HELD_UP_M
        if (is_held_up and speed_of(state) < 2 * STILL_MPS) or stream.overdue_s > 0 or not stream.is_state_fresh:
            self._have_px4_land()

    def _have_px4_land(self) -> None:
        self._final_modes = [Mode.LAND]  # whatever a pause or a fault has asked for since: Hold would have no position
        self._enter(Phase.HANDING_OVER)

    def _check_course(self, state: Array) -> None:
        if fault_event := self.stream.off_track(self._report.margin_m):
            self.fail(self._now_s, fault_event)
            self.setpoint_generator.stop_from_state(self._now_s, state)
        elif fault_event := self._fence_fault(state):
            self.fail(self._now_s, fault_event)
        elif self._now_s - self._urgent_s > _URGENT_SEARCH_S:
            self._brake([Mode.LAND])

    def _fence_fault(self, state: Array) -> FaultEvent | None:
        is_outside = self._route.fence.depth_m(state[None, POSITION_XYZ])[0] < 0
        return FaultEvent(Fault.FENCE, "the aircraft is outside the fence") if is_outside else None

    def _start_navigation(self) -> None:
        if not self.planning.is_navigating:
            heading_rad = yaw_of(self._odometry.state[ATTITUDE:])
            self.planning.start(self._now_s, self.itinerary.leg, heading_rad, self._take_off.ground_W)

    def _hand_over(self) -> None:
        if self._now_s - self._phase_s <= ANSWER_S:
            self._commands.ask(self._now_s, set_mode(self._final_modes[0]))
        elif len(self._final_modes) == 1:
            self._fail(Fault.FAILSAFE, "PX4 did not take over")
        else:
            self._fail(Fault.POSE, "PX4 did not take over")
            self._final_modes, self._phase_s = self._final_modes[1:], self._now_s

    def _await_end(self) -> None:
        telemetry = self._telemetry
        is_heard = self._now_s - telemetry.mode_s < 2 * ANSWER_S
        is_settled = telemetry.mode_s > self._phase_s and telemetry.mode not in (Mode.LAND, Mode.OFFBOARD)
        if not (is_heard and telemetry.armed):
            self._enter(Phase.DONE)
        elif is_settled and not telemetry.on_ground:
            is_held = telemetry.mode == telemetry.intended_mode == Mode.HOLD
            self._enter(Phase.AWAITING_OPERATOR if is_held and self._wait_s and not self._is_final else Phase.DONE)
            if self.phase == Phase.AWAITING_OPERATOR:
                self.notices.append(Notice("operator", f"Holding. Within {self._wait_s:g} s, give {WORDS}"))

    def _await_operator(self) -> None:
        if self._now_s - self._telemetry.mode_s > 2 * ANSWER_S:  # the pilot may have flown it meanwhile
            self._fail(Fault.FAILSAFE, "PX4 is no longer heard")
        elif self._now_s - max(self._phase_s, self.attendance.acted_s) > self._wait_s:
            self._fail(Fault.INTERRUPTED, f"no act came in {self._wait_s:g} s")

    def _brake(self, final_modes: Sequence[Mode] = _HOLD) -> None:
        braking_s, self._final_modes = self.setpoint_generator.brake(self._now_s), [*final_modes]
        self.braking_s = self.braking_s or braking_s
        self._enter(Phase.BRAKING)

    def _fail(self, fault: Fault, detail: str) -> None:
        self.fail(self._now_s, FaultEvent(fault, detail))

    def _enter(self, phase: Phase) -> None:
        self.phase, self._phase_s, self._is_descending_blind = phase, self._now_s, False
        if phase not in PLANNED:
            self.planning.end()
        if phase == Phase.HANDING_OVER:
            self._urgent_s = math.inf

"""The stream of setpoints to PX4: with what feedback they are made, and when it may end."""

from collections.abc import Callable

import numpy as np

from nprim_flight.control.px4_steering import SWITCH_S
from nprim_flight.core.airframe import speed_of
from nprim_flight.drivers.px4.messages import Message, setpoint_message
from nprim_flight.drivers.px4.setpoints import MotionSetpoint, Setpoint
from nprim_flight.drivers.px4.telemetry import Odometry
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.setpoint_generator import MAX_SETPOINT_OFFSET_M, SetpointGenerator
from nprim_flight.onboard.take_off import STILL_MPS
from nprim_flight.safety.verification import MAX_ERROR_M

OFF_TRACK_M = MAX_ERROR_M + 0.15  # a larger tracking error is a fault, as the guard passes no plan that comes near it
_FRESH_STATE_S = 0.08  # older odometry is not used for feedback
_LEVEL_S = 0.1  # after braking, for the attitude to settle
_SETTLE_S = 2.0  # the longest wait for the aircraft to come to rest, as in gusts it never does
_UNHELD_WIND_MPS2 = 0.25  # what is left for PX4's Hold to find by itself, which moves it by about 0.1 m
_MAX_CHARGING_S = 8.0  # the longest wait for that; it is enough for a wind of 10 m/s


class SetpointStream:
    """Sends the setpoints of one flight. Call `begin_cycle` before anything else in each cycle."""

    def __init__(
        self,
        generator: SetpointGenerator,
        odometry: Odometry,
        send: Callable[[Message], None],
        fail: Callable[[Fault, str], None],
    ) -> None:
        """`send` leads to PX4, and `fail` takes a fault at once."""
        self.sent: Message | None = None  # in this cycle
        self.is_velocity_wrong = False  # PX4's, after a jump
        self._generator, self._send, self._fail = generator, send, fail
        self._now_s, self._odometry = odometry.time_s, odometry

    def begin_cycle(self, now_s: float, odometry: Odometry) -> None:
        self._now_s, self._odometry, self.sent = now_s, odometry, None

    @property
    def is_state_fresh(self) -> bool:
        return self._now_s - self._odometry.time_s <= _FRESH_STATE_S

    @property
    def overdue_s(self) -> float:
        """The time since the newest trajectory ended."""
        return self._now_s - self._generator.newest.end_s

    def send(self, setpoint: Setpoint) -> None:
        """Send a setpoint, unless it holds NaN."""
        if isinstance(setpoint, MotionSetpoint):  # PX4's own height is not corrected
            setpoint = setpoint._replace(
                position=np.add(setpoint.position, (0.0, 0.0, self._odometry.height_correction_m))
            )
        if np.isfinite(np.hstack(setpoint)).all():
            self.sent = setpoint_message(setpoint)
            self._send(self.sent)
        else:
            self._fail(Fault.PLANNER, "a setpoint held NaN, and was not sent")
            self._generator.stop_from_state(self._now_s, self._odometry.state)
            self._generator.leave_feedback_to_px4()

    def track(self, is_stopping: bool) -> None:
        """Send the setpoint of the running trajectory, with feedback if the state is fit for that."""
        is_usable = self.is_state_fresh and not (self.is_velocity_wrong and self.overdue_s < 0)
        self.send(self._generator.setpoint(self._now_s, self._odometry.state_at(self._now_s) if is_usable else None))
        if is_stopping and not self.is_state_fresh and self.overdue_s > _LEVEL_S:
            self._generator.leave_feedback_to_px4()

    def off_track(self, margin_m: float) -> FaultEvent | None:
        """Return the fault if the aircraft is too far from its trajectory, given the guard's margin."""
        # In gusts that the guard has allowed for, it must stay in charge: PX4's Hold is softer, and sees no trees.
        if (error_m := self._generator.error_m) > min(np.fmax(OFF_TRACK_M, margin_m), MAX_SETPOINT_OFFSET_M):
            return FaultEvent(Fault.OFF_TRACK, f"the aircraft is {error_m:.2f} m off its trajectory")
        return None

    def prepare_hand_over(self) -> bool:
        """Take a step toward the end of a braking, and return whether PX4 can take over.

        PX4's own modes start from its integrator. If that does not hold the wind, they drift by half a metre.
        """
        generator, is_fresh = self._generator, self.is_state_fresh
        if self.overdue_s <= (SWITCH_S if is_fresh and speed_of(self._odometry.state) < STILL_MPS else _SETTLE_S):
            return False
        can_wait = is_fresh and not self.is_velocity_wrong and self.overdue_s < _SETTLE_S + _MAX_CHARGING_S
        if not (can_wait and generator.unheld_wind_mps2 > _UNHELD_WIND_MPS2):
            return True
        if generator.sends_attitude:
            # PX4 keeps the last attitude while it changes over, so that one must only balance the wind.
            self.send(generator.setpoint(self._now_s, None))
            generator.leave_feedback_to_px4()
        return False

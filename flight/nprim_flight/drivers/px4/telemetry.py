"""What PX4 has reported, in our frames and on our clock."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, POSITION, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.core.clock import ClockOffset
from nprim_flight.core.smoothing import StateSmoother
from nprim_flight.drivers.px4.frames import swap_attitude, swap_body, swap_world
from nprim_flight.drivers.px4.messages import ARM, OUR_PING, Message
from nprim_models.core.geometry import Array

# By name: each message's number, and the rate in Hz to ask for. The heartbeat's mode is up to a second late.
STREAMS = {
    "ODOMETRY": (331, 100),
    "CURRENT_MODE": (436, 50),  # PX4 sends it on a change, and otherwise twice a second
    "EXTENDED_SYS_STATE": (245, 5),
    "SYS_STATUS": (1, 5),
    "GPS_RAW_INT": (24, 2),
    "GLOBAL_POSITION_INT": (33, 5),
    "ATTITUDE_TARGET": (83, 10),
    "TIMESYNC": (111, 10),  # PX4's own requests, which carry its clock
}
ODOMETRY_FIELDS = ("x", "y", "z", "vx", "vy", "vz", "rollspeed", "pitchspeed", "yawspeed")
HEARD = (*STREAMS, "HEARTBEAT", "PING", "COMMAND_ACK")  # all the messages that are subscribed to
ARMED_FLAG = 128  # MAV_MODE_FLAG_SAFETY_ARMED
REMOTE_FLAG = 1 << 16  # MAV_SYS_STATUS_SENSOR_RC_RECEIVER
ARMABLE_FLAG = 1 << 28  # MAV_SYS_STATUS_PREARM_CHECK
ON_GROUND = 1  # MAV_LANDED_STATE_ON_GROUND
_FIX_3D = 3  # GPS_FIX_TYPE_3D_FIX
_ACCEPTED = (0, 5)  # MAV_RESULT_ACCEPTED and MAV_RESULT_IN_PROGRESS
_CLOCK_WINDOW_S = 2.0  # over which the offset of PX4's clock is estimated


class Odometry(NamedTuple):
    """One state estimate from PX4."""

    time_s: float  # when it was measured, which is before it arrived
    state: Array
    spread_m: float  # the estimator's own standard deviation, horizontally; infinite if it gives none
    resets: int = 0  # the estimator's count of its resets
    height_correction_m: float = 0.0  # that has been taken off PX4's height

    def state_at(self, time_s: float) -> Array:
        """Return the state extrapolated to this time at constant velocity."""
        state = self.state.copy()
        state[POSITION_XYZ] += (time_s - self.time_s) * state[VELOCITY_XYZ]
        return state


class Telemetry:
    """The latest that PX4 has reported. A field is None until its message has arrived."""

    def __init__(self) -> None:
        self.heard_s = self.mode_s = self.status_s = -math.inf
        self.odometry: Odometry | None = None
        self.invalid_s = -math.inf  # when odometry last held NaN
        self.mode: int | None = None
        self.intended_mode: int | None = None  # in a failsafe, this is still what was last chosen
        self.armed: bool | None = None
        self.on_ground: bool | None = None
        self.armable = self.has_fix = self.has_remote = False
        self.arming_refused_s = -math.inf
        self.battery_share: float | None = None
        self.place_deg: tuple[float, float] | None = None
        self.throttle: float | None = None
        self.height_correction_m = 0.0  # taken off the height of all odometry from now on; the supervisor sets it
        self._clock = ClockOffset(_CLOCK_WINDOW_S)
        self._smoother = StateSmoother()
        self._round_trips_s: deque[float] = deque(maxlen=20)
        self._stamps_s: deque[float] = deque(maxlen=20)
        self._delays_s: deque[float] = deque(maxlen=20)

    @property
    def is_timed(self) -> bool:
        """Whether PX4's clock has been synchronised with ours."""
        return bool(self._round_trips_s) and not math.isnan(self._clock.offset_s)

    @property
    def odometry_hz(self) -> float:
        """The rate of the recent odometry."""
        stamps_s = self._stamps_s
        return (len(stamps_s) - 1) / (stamps_s[-1] - stamps_s[0]) if len(stamps_s) > 2 else 0.0

    @property
    def odometry_delay_s(self) -> float:
        """The smallest age at which recent odometry has arrived."""
        return min(self._delays_s, default=math.inf)

    def take(self, message: Message, arrival_s: float) -> Odometry | None:
        """Take in a message, and return it as `Odometry` if it is valid odometry and the newest.

        A field that PX4 sent as NaN arrives from MAVSDK as None.
        """
        name, fields = message
        self.heard_s = arrival_s
        if name == "ODOMETRY":
            return self._take_odometry(fields, arrival_s)
        if name == "TIMESYNC":
            self._clock.add(arrival_s, (fields["tc1"] or fields["ts1"]) / 1e9)
            if fields["tc1"]:  # an answer
                self._take_round_trip(arrival_s - fields["ts1"] / 1e9)
        elif name == "PING" and fields["seq"] == OUR_PING:
            self._take_round_trip(arrival_s - fields["time_usec"] / 1e6)
        elif name == "CURRENT_MODE":
            self.mode, self.intended_mode = fields["custom_mode"], fields["intended_custom_mode"]
            self.mode_s = arrival_s
        elif name == "HEARTBEAT":
            self.armed = bool(fields["base_mode"] & ARMED_FLAG)
        elif name == "COMMAND_ACK" and fields["command"] == ARM and fields["result"] not in _ACCEPTED:
            self.arming_refused_s = arrival_s
        elif name == "EXTENDED_SYS_STATE":
            self.on_ground = fields["landed_state"] == ON_GROUND
        elif name == "SYS_STATUS":
            self.status_s = arrival_s
            self.armable = bool(fields["onboard_control_sensors_health"] & ARMABLE_FLAG)
            self.has_remote = bool(fields["onboard_control_sensors_present"] & REMOTE_FLAG)
            self.battery_share = fields["battery_remaining"] / 100 if 0 <= fields["battery_remaining"] <= 100 else None
        elif name == "GPS_RAW_INT":
            self.has_fix = fields["fix_type"] >= _FIX_3D
        elif name == "GLOBAL_POSITION_INT":
            self.place_deg = fields["lat"] / 1e7, fields["lon"] / 1e7
        elif name == "ATTITUDE_TARGET" and (thrust := fields["thrust"]) is not None and 0 <= thrust <= 1:
            self.throttle = thrust if self.throttle is None else (2 * self.throttle + thrust) / 3
        return None

    def _take_round_trip(self, elapsed_s: float) -> None:
        if 0 <= elapsed_s < 1:  # or else somebody else asked
            self._round_trips_s.append(elapsed_s)

    def _take_odometry(self, fields: Mapping[str, Any], arrival_s: float) -> Odometry | None:
        stamp_s = fields["time_usec"] / 1e6
        if not self.is_timed or (self._stamps_s and stamp_s <= self._stamps_s[-1]):
            return None
        values = np.array([*(fields[name] for name in ODOMETRY_FIELDS), *fields["q"]], float)
        state = np.array(
            [*swap_world(values[:3]), *swap_world(values[3:6]), *swap_attitude(values[9:]), *swap_body(values[6:9])]
        )
        is_rotation = abs(math.hypot(*state[ATTITUDE_WXYZ]) - 1) < 0.01
        if not (np.isfinite(state).all() and is_rotation and fields["child_frame_id"] == fields["frame_id"]):
            self.invalid_s = arrival_s
            return None
        self._stamps_s.append(stamp_s)
        if self.odometry and self.odometry.resets != fields["reset_counter"]:
            self._smoother.forget()
        state = self._smoother.smoothed(stamp_s, state).copy()
        # The delay is taken from round trips. By arrival times alone, a link that is always late would look prompt.
        time_s = stamp_s + self._clock.offset_s - min(self._round_trips_s) / 2
        self._delays_s.append(arrival_s - time_s)
        # Senders mark an unknown variance by NaN, by -1, or by leaving it zero. No estimator is that sure.
        variances_m2 = np.array(fields["pose_covariance"], float)[[0, 6]]
        spread_m = math.sqrt(variances_m2.sum()) if (variances_m2 > 0).all() else math.inf
        state[POSITION + 2] -= self.height_correction_m
        self.odometry = Odometry(
            min(time_s, arrival_s), state, spread_m, fields["reset_counter"], self.height_correction_m
        )
        return self.odometry

"""A stand-in for PX4, for where no PX4 build is at hand. It is not PX4: it has no estimator, and few modes."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, BODY_RATE, POSITION, POSITION_XYZ, VELOCITY, Airframe
from nprim_flight.drivers.px4.frames import swap_attitude, swap_body, swap_world, swap_yaw
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import ARM, COMPANION, LOCAL_NED, SET_INTERVAL, SET_MODE, Message, Mode
from nprim_flight.drivers.px4.parameters import TYPES
from nprim_flight.drivers.px4.setpoints import AttitudeSetpoint, MotionSetpoint, Setpoint
from nprim_flight.drivers.px4.telemetry import ARMABLE_FLAG, ARMED_FLAG, ODOMETRY_FIELDS, REMOTE_FLAG, STREAMS
from nprim_models.core.geometry import Array
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.codec import Codec
from nprim_sim_workers.sitl.outside_pose import OutsidePose
from nprim_sim_workers.sitl.own_odometry import FusedPose
from nprim_sim_workers.sitl.setup import place_deg
from nprim_sim_workers.sitl.stand_in_modes import Modes

# Those of PX4 1.17.
STOCK_PARAMETERS: dict[str, float] = {
    **{name.upper(): value for name, value in Px4Gains() if not name.startswith("mc_ref_")},
    "COM_OBL_RC_ACT": 0,
    "COM_OF_LOSS_T": 1.0,
    "COM_RC_OVERRIDE": 1,
    "COM_RC_IN_MODE": 3,
    "COM_LOW_BAT_ACT": 0,
    "NAV_RCL_ACT": 2,
    "COM_RCL_EXCEPT": 0,
    "NAV_DLL_ACT": 0,
    "GF_ACTION": 2,
    "COM_FLTT_LOW_ACT": 0,
    "COM_FLT_TIME_MAX": -1,
    "COM_WIND_MAX_ACT": 0,
    "COM_ACT_FAIL_ACT": 0,
    "COM_IMB_PROP_ACT": 0,
    "NAV_TRAFF_AVOID": 1,
    "COM_PARACHUTE": 0,
    "COM_ARM_ODID": 0,
    "COM_DISARM_LAND": 2.0,
    "COM_POS_LOW_EPH": -1.0,
    "COM_POS_LOW_ACT": 3,
    "MAV_FWDEXTSP": 1,
    "MPC_XY_VEL_MAX": 12.0,
    "MPC_ACC_HOR": 3.0,
    "MPC_JERK_MAX": 8.0,
    "MPC_JERK_AUTO": 4.0,
    "MPC_TILTMAX_LND": 12.0,
    "SYS_VEHICLE_RESP": -0.4,
    "EKF2_EV_CTRL": 0,
    "RTL_RETURN_ALT": 30.0,
}
_NEW_IN_1_18 = {"MAN_OVERRIDE_SPD": 1.0, "MC_REF_W_N": 50.0, "MC_REF_FF": 0.0, "COM_GNSSLOSS_ACT": 0}
_GONE_IN_1_18 = ("COM_RC_OVERRIDE", "COM_IMB_PROP_ACT")
_RATES_HZ = {"HEARTBEAT": 1.0, "ODOMETRY": 30.0, "CURRENT_MODE": 0.5, "EXTENDED_SYS_STATE": 1.0, "SYS_STATUS": 5.0}
_BASE_MODES = {Mode.OFFBOARD: 17, Mode.POSITION: 81}  # HEARTBEAT's `base_mode` while disarmed; in other modes it is 29
_MODE_COMMANDS = {21: Mode.LAND, 22: Mode.TAKEOFF}  # MAV_CMD_NAV_LAND and MAV_CMD_NAV_TAKEOFF
_ACCEPTED = 0  # MAV_RESULT_ACCEPTED
_REJECTED = 1  # MAV_RESULT_TEMPORARILY_REJECTED
_UNSUPPORTED = 3  # MAV_RESULT_UNSUPPORTED
_INT32 = 6  # MAV_PARAM_TYPE_INT32
_FLOAT = 9  # MAV_PARAM_TYPE_REAL32
_BOOT_S = 1.5  # before it can be armed
_BLIND_S = 5.0  # without an outside pose, after which it has no position
_STATUS_S = 0.5  # between reports of a mode that has not changed


class StandIn:
    """The stand-in autopilot, which takes and gives decoded messages."""

    def __init__(
        self, airframe: Airframe, parameters: Mapping[str, float], pose: OutsidePose | FusedPose | None
    ) -> None:
        """It has the parameters of PX4 1.18 if it is given one that only that release has, and else those of 1.17."""
        self.parameters = STOCK_PARAMETERS | dict(parameters)
        if _NEW_IN_1_18.keys() & parameters.keys():
            self.parameters = _NEW_IN_1_18 | {
                n: value for n, value in self.parameters.items() if n not in _GONE_IN_1_18
            }
        self.modes = Modes(airframe, self.parameters)
        self.outbox: list[Message] = []
        self._pose, self._rates_hz = pose, dict(_RATES_HZ)
        self._due_s: dict[str, float] = {}
        self._time_s = self._status_s = 0.0
        self._posed_s = -_BLIND_S if isinstance(pose, FusedPose) else 0.0
        self._status: dict[str, Any] = {}
        self._origin_W: Array | None = None

    def step(self, time_s: float, body: Body) -> Array:
        if self._origin_W is None:
            self._origin_W = body.state[POSITION_XYZ].copy()
        self._time_s, self._state = time_s, body.state.copy()
        if self._pose:
            self._state = self._pose.distort(self._state)
        self._state[POSITION_XYZ] -= self._origin_W
        if not self._pose or self._pose.step(body.state) is not None:
            self._posed_s = time_s
        self.modes.has_position = time_s - self._posed_s < _BLIND_S
        command = self.modes.step(time_s, self._state, body.is_on_ground)
        for name, rate_hz in self._rates_hz.items():
            if time_s >= self._due_s.get(name, 0.0) - 1e-6 and (fields := self._fields(name)):
                self._due_s[name] = time_s + 1 / rate_hz
                self.outbox.append(Message(name, fields))
        return command

    def take(self, message: Message) -> None:
        name, fields = message
        if name in ("SET_POSITION_TARGET_LOCAL_NED", "SET_ATTITUDE_TARGET"):
            if np.isfinite(np.hstack(setpoint := setpoint_from(fields))).all():
                self.modes.take_setpoint(setpoint)
        elif name == "ODOMETRY" and isinstance(self._pose, FusedPose):
            self._pose.take(fields)
        elif name == "MANUAL_CONTROL":
            self.modes.take_sticks(fields["y"] / 1000)
        elif name == "PING" and not fields["target_system"]:  # and not TIMESYNC: PX4's answers are often misaddressed
            self.outbox.append(Message(name, fields | {"target_system": 1, "target_component": COMPANION}))
        elif name == "PARAM_REQUEST_READ" and (key := fields["param_id"]) in self.parameters:
            value, kind = self.parameters[key], _INT32 if TYPES.get(key) is int else _FLOAT
            packed = struct.unpack("<f", struct.pack("<i", int(value)))[0] if kind == _INT32 else value
            self.outbox.append(
                Message("PARAM_VALUE", {"param_id": key.encode(), "param_value": packed, "param_type": kind})
            )
        elif name == "COMMAND_LONG":
            for result in self._obey(fields["command"], *(fields[f"param{index}"] for index in (1, 2, 3))):
                self.outbox.append(Message("COMMAND_ACK", {"command": fields["command"], "result": result}))

    def _obey(self, command: int, first: float, second: float, third: float) -> list[int]:
        if command == SET_MODE:  # PX4 accepts at once, and only then says what it really did
            mode = next((mode for mode in Mode if (mode >> 16 & 0xFF, mode >> 24) == (second, third)), None)
            return [_ACCEPTED, _ACCEPTED if mode and self.modes.choose(mode) else _REJECTED]
        if command in _MODE_COMMANDS:
            return [_ACCEPTED if self.modes.choose(_MODE_COMMANDS[command]) else _REJECTED]
        if command == ARM:
            return [_ACCEPTED if self._time_s > _BOOT_S and self.modes.set_armed(first == 1) else _REJECTED]
        names = [name for name, (number, _) in STREAMS.items() if number == first]
        if command == SET_INTERVAL and names and second > 0:
            self._rates_hz[names[0]] = 1e6 / second
            return [_ACCEPTED]
        return [_UNSUPPORTED]

    def _fields(self, name: str) -> dict[str, Any] | None:
        modes, is_ready = self.modes, self._time_s > _BOOT_S
        if name == "ODOMETRY":
            return self._odometry()
        if name == "HEARTBEAT":
            base_mode = _BASE_MODES.get(modes.mode, 29) + ARMED_FLAG * modes.is_armed
            status = 5 if modes.is_in_failsafe else 4 if modes.is_armed else 3 * is_ready
            kind = {"type": 2, "autopilot": 12, "mavlink_version": 3}
            return kind | {"base_mode": base_mode, "custom_mode": modes.mode, "system_status": status}
        if name == "CURRENT_MODE":
            status_fields = {"custom_mode": modes.mode, "intended_custom_mode": modes.intended}
            if status_fields == self._status and self._time_s - self._status_s < _STATUS_S:
                return None
            self._status, self._status_s = status_fields, self._time_s
            return status_fields
        if name == "GLOBAL_POSITION_INT":
            latitude_deg, longitude_deg = place_deg(self._state)
            return {"lat": round(1e7 * latitude_deg), "lon": round(1e7 * longitude_deg)}
        simple: dict[str, dict[str, Any]] = {
            "EXTENDED_SYS_STATE": {"landed_state": (4 if modes.mode == Mode.LAND else 2) if modes.is_flying else 1},
            "SYS_STATUS": {
                "onboard_control_sensors_present": REMOTE_FLAG * modes.has_remote,
                "onboard_control_sensors_health": ARMABLE_FLAG * (is_ready and modes.can_arm),
                "battery_remaining": 90,
            },
            "GPS_RAW_INT": {"fix_type": 0 if self._pose else 3},
            "TIMESYNC": {"tc1": 0, "ts1": round(1e9 * self._time_s)},
            "ATTITUDE_TARGET": {"thrust": modes.throttle},
        }
        return simple[name]

    def _odometry(self) -> dict[str, Any]:
        state = self._state
        values = *swap_world(state[POSITION:]), *swap_world(state[VELOCITY:]), *swap_body(state[BODY_RATE:])
        variance_m2 = (0.05 + 0.1 * (self._time_s - self._posed_s) ** 1.5) ** 2
        return dict(zip(ODOMETRY_FIELDS, values, strict=True)) | {
            "time_usec": round(1e6 * self._time_s),
            "frame_id": LOCAL_NED,
            "child_frame_id": LOCAL_NED,
            "reset_counter": self._pose.resets if self._pose else 0,
            "q": swap_attitude(state[ATTITUDE_WXYZ]),
            "pose_covariance": [variance_m2 * (index in (0, 6, 11)) for index in range(21)],
        }


def setpoint_from(fields: Mapping[str, Any]) -> Setpoint:
    """Decode a setpoint message's fields into our frames."""
    if "q" in fields:
        return AttitudeSetpoint(np.array(swap_attitude(fields["q"])), fields["thrust"], -fields["body_yaw_rate"])
    vectors = (np.array(swap_world([fields[kind + axis] for axis in "xyz"])) for kind in ("", "v", "af"))
    return MotionSetpoint._make([*vectors, swap_yaw(fields["yaw"]), -fields["yaw_rate"]])


class StandInOnWire:
    """The stand-in as the rig's autopilot, which exchanges encoded datagrams."""

    def __init__(self, stand_in: StandIn) -> None:
        self.step, self._stand_in, self._codec = stand_in.step, stand_in, Codec()
        self._odometry_codec, self._heartbeats = Codec(), list[Message]()

    def exchange(self, datagrams: list[bytes]) -> list[bytes]:
        for message in (message for datagram in datagrams for message in self._codec.decode(datagram)):
            self._stand_in.take(message)
        messages, self._stand_in.outbox = self._stand_in.outbox, []
        self._heartbeats = [message for message in messages if message.name == "HEARTBEAT"]
        return [self._codec.encode(message) for message in messages]

    def exchange_with_odometry(self, datagrams: list[bytes]) -> list[bytes]:
        """The odometry's port, on which only the heartbeat goes out."""
        for message in (message for datagram in datagrams for message in self._odometry_codec.decode(datagram)):
            self._stand_in.take(message)
        return [self._odometry_codec.encode(message) for message in self._heartbeats]

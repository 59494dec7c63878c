"""The MAVLink messages that are sent to PX4, as names and fields."""

from enum import IntEnum
from typing import Any, NamedTuple

from nprim_flight.drivers.px4.frames import swap_attitude, swap_world, swap_yaw
from nprim_flight.drivers.px4.setpoints import MotionSetpoint, Setpoint

SET_MODE = 176  # MAV_CMD_DO_SET_MODE
ARM = 400  # MAV_CMD_COMPONENT_ARM_DISARM
SET_INTERVAL = 511  # MAV_CMD_SET_MESSAGE_INTERVAL
LOCAL_NED = 1  # MAV_FRAME_LOCAL_NED
COMPANION = 195  # the flight program's MAVLink component: MAV_COMP_ID_PATHPLANNER, which MAVSDK gives a companion
GROUND_STATION = 6  # MAV_TYPE_GCS
ACCEPTED = 0  # MAV_RESULT_ACCEPTED
NOT_NOW = 1  # MAV_RESULT_TEMPORARILY_REJECTED
DENIED = 2  # MAV_RESULT_DENIED
OUR_PING = 2**30  # a sequence number that the pings of PX4 and of MAVSDK do not reach
_IGNORE_ROLL_AND_PITCH_RATES = 3  # bits of ATTITUDE_TARGET_TYPEMASK


class Message(NamedTuple):
    """A MAVLink message, by the names in MAVLink's own definitions."""

    name: str
    fields: dict[str, Any]


class Mode(IntEnum):
    """PX4's custom mode: the main mode in the third byte, and the sub-mode in the fourth."""

    POSITION = 3 << 16
    TAKEOFF = 4 << 16 | 2 << 24
    HOLD = 4 << 16 | 3 << 24
    RETURN = 4 << 16 | 5 << 24
    LAND = 4 << 16 | 6 << 24
    OFFBOARD = 6 << 16


def mode_name(mode: int | None) -> str:
    """Return the name of a custom mode, for a message to the user."""
    return next((known.name.title() for known in Mode if known == mode), "another mode")


def command(number: int, *values: float) -> Message:
    """Return a COMMAND_LONG with these parameters, and zero for the rest."""
    parameters = {f"param{index}": float(value) for index, value in enumerate((*values, *[0.0] * 7)[:7], 1)}
    return Message("COMMAND_LONG", {"command": number, "confirmation": 0} | parameters)


def set_mode(mode: Mode) -> Message:
    """Return the command that asks for this flight mode."""
    return command(SET_MODE, 1, mode >> 16 & 0xFF, mode >> 24)


def set_armed(armed: bool) -> Message:
    """Return the command to arm or disarm. It is never forced, so PX4 refuses to disarm in the air."""
    return command(ARM, armed)


def round_trips(now_s: float) -> tuple[Message, Message]:
    """Return two messages whose answers time the link.

    Either answer will do. PX4 leaves the address of its answer to TIMESYNC unset, and MAVSDK then often drops it.
    """
    ping = {"time_usec": round(now_s * 1e6), "seq": OUR_PING, "target_system": 0, "target_component": 0}
    return Message("TIMESYNC", {"tc1": 0, "ts1": round(now_s * 1e9)}), Message("PING", ping)


def setpoint_message(setpoint: Setpoint) -> Message:
    """Return the offboard message for a setpoint, converted to PX4's frames."""
    if isinstance(setpoint, MotionSetpoint):
        values = [value for vector in setpoint[:3] for value in swap_world(vector)]
        fields = dict(zip(("x", "y", "z", "vx", "vy", "vz", "afx", "afy", "afz"), values, strict=True))
        fields |= {"yaw": swap_yaw(setpoint.yaw_rad), "yaw_rate": -setpoint.yaw_rate_radps}
        header = {"time_boot_ms": 0, "coordinate_frame": LOCAL_NED, "type_mask": 0}
        return Message("SET_POSITION_TARGET_LOCAL_NED", header | fields)
    return Message(
        "SET_ATTITUDE_TARGET",
        {
            "time_boot_ms": 0,
            "type_mask": _IGNORE_ROLL_AND_PITCH_RATES,
            "q": swap_attitude(setpoint.q_WB),
            "body_roll_rate": 0.0,
            "body_pitch_rate": 0.0,
            "body_yaw_rate": -setpoint.yaw_rate_radps,
            "thrust": float(setpoint.throttle),
        },
    )

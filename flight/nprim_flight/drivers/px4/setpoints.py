"""The two kinds of offboard setpoint that PX4 is sent, in our frames."""

from typing import NamedTuple

from nprim_models.core.geometry import Array


class MotionSetpoint(NamedTuple):
    """A setpoint for PX4's position controller."""

    position: Array
    velocity: Array
    acceleration: Array
    yaw_rad: float
    yaw_rate_radps: float


class AttitudeSetpoint(NamedTuple):
    """A setpoint for PX4's attitude controller."""

    q_WB: Array
    throttle: float  # 0 to 1
    yaw_rate_radps: float


Setpoint = MotionSetpoint | AttitudeSetpoint

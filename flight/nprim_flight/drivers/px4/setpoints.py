"""The two kinds of offboard setpoint that PX4 is sent, in our frames."""

from typing import NamedTuple

from nprim_models.core.geometry import Array


class MotionSetpoint(NamedTuple):
    position: Array
    velocity: Array
    acceleration: Array
    yaw_rad: float
    yaw_rate_radps: float


class AttitudeSetpoint(NamedTuple):
    q_WB: Array
    throttle: float  # 0 to 1
    yaw_rate_radps: float


Setpoint = MotionSetpoint | AttitudeSetpoint

"""The aircraft, and the two arrays that pass between it and the flight code."""

import math

import numpy as np
from pydantic import Field, PositiveFloat

from nprim_models.core.geometry import Array, Vector, attitude
from nprim_models.core.settings import Settings

GRAVITY_MPS2 = 9.81

# A state is a flat array, so that it crosses into compiled code, a batch or a pipe unchanged. Where its parts start:
POSITION, VELOCITY, ATTITUDE, BODY_RATE, STATE_SIZE = 0, 3, 6, 10, 13  # the attitude is q_WB as w, x, y, z
POSITION_XYZ, VELOCITY_XYZ, ATTITUDE_WXYZ = (
    slice(POSITION, VELOCITY),
    slice(VELOCITY, ATTITUDE),
    slice(ATTITUDE, BODY_RATE),
)
# A command is a collective thrust (N), a torque in the body (N m), and the state that they aim at.
THRUST, TORQUE, DESIRED, COMMAND_SIZE = 0, 1, 4, 4 + STATE_SIZE


class Airframe(Settings):
    """A quadrotor in X form. The radius is the paper's; the rest is a typical 1 kg aircraft of that size."""

    radius_m: float = Field(0.15, gt=0, le=1)
    mass_kg: PositiveFloat = 1.0
    inertia_kgm2: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.005, 0.005, 0.009)
    arm_m: PositiveFloat = 0.11  # centre to rotor
    thrust_to_weight: float = Field(3.0, gt=1)
    yaw_torque_per_thrust_m: PositiveFloat = 0.016
    motor_lag_s: PositiveFloat = 0.03
    drag_per_s: float = Field(0.2, ge=0)  # deceleration per unit of airspeed

    @property
    def max_thrust_n(self) -> float:
        return self.thrust_to_weight * self.mass_kg * GRAVITY_MPS2


def level_state(position: Vector, yaw_rad: float, velocity: Vector = (0.0, 0.0, 0.0)) -> Array:
    return np.array([*position, *velocity, *attitude((0.0, 0.0, 1.0), yaw_rad), 0.0, 0.0, 0.0])


def speed_of(state: Array) -> float:
    return math.hypot(*state[VELOCITY_XYZ])

"""The airframe's physical parameters, and the layout of the state and command arrays."""

import math

import numpy as np
from pydantic import Field, PositiveFloat

from nprim_models.core.geometry import Array, Vector, attitude
from nprim_models.core.settings import Settings

GRAVITY_MPS2 = 9.81

# A state is a flat array, so that it passes unchanged into compiled code, a batch or a pipe. Its parts start at:
POSITION = 0  # m, in the world frame
VELOCITY = 3  # m/s, in the world frame
ATTITUDE = 6  # the quaternion q_WB, as w, x, y, z
BODY_RATE = 10  # rad/s, in the body frame
STATE_SIZE = 13
POSITION_XYZ = slice(POSITION, VELOCITY)
VELOCITY_XYZ = slice(VELOCITY, ATTITUDE)
ATTITUDE_WXYZ = slice(ATTITUDE, BODY_RATE)

# A command is a flat array too. Its parts start at:
THRUST = 0  # N, of all rotors together
TORQUE = 1  # N m, in the body frame
DESIRED = 4  # the state that the controller aims at
COMMAND_SIZE = DESIRED + STATE_SIZE


class Airframe(Settings):
    """A quadrotor in X form. The radius is the paper's; the rest is a typical 1 kg aircraft of that size."""

    radius_m: float = Field(0.15, gt=0, le=1)  # to the tips of the propellers
    mass_kg: PositiveFloat = 1.0
    inertia_kgm2: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.005, 0.005, 0.009)
    arm_m: PositiveFloat = 0.11  # from the centre to a rotor
    thrust_to_weight: float = Field(3.0, gt=1)
    yaw_torque_per_thrust_m: PositiveFloat = 0.016  # a rotor's drag torque over its thrust
    motor_lag_s: PositiveFloat = 0.03  # the time constant of a rotor's thrust
    drag_per_s: float = Field(0.2, ge=0)  # deceleration per unit of airspeed

    @property
    def max_thrust_n(self) -> float:
        """The thrust of all rotors together at full throttle."""
        return self.thrust_to_weight * self.mass_kg * GRAVITY_MPS2


def level_state(position: Vector, yaw_rad: float, velocity: Vector = (0.0, 0.0, 0.0)) -> Array:
    """Return the state of an aircraft that is level and not rotating."""
    return np.array([*position, *velocity, *attitude((0.0, 0.0, 1.0), yaw_rad), 0.0, 0.0, 0.0])


def speed_of(state: Array) -> float:
    """Return the speed of a state, in m/s."""
    return math.hypot(*state[VELOCITY_XYZ])

"""Geometric tracking control on SE(3) (Lee, Leok and McClamroch, 2010), with jerk and drag feed-forward."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from nprim_flight.control.response import Response
from nprim_flight.control.tracker import Reference
from nprim_flight.core.airframe import (
    ATTITUDE,
    BODY_RATE,
    COMMAND_SIZE,
    DESIRED,
    GRAVITY_MPS2,
    POSITION,
    THRUST,
    TORQUE,
    VELOCITY,
    Airframe,
)
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    Vector,
    attitude,
    axes_of,
    cross,
    dot,
    minus,
    norm,
    plus,
    row_of,
    store,
    times,
    unrotate,
    vector_at,
)
from nprim_models.core.settings import Settings

_MIN_LIFT_MPS2 = 0.1 * GRAVITY_MPS2  # the rotors cannot pull down, and the attitude needs a direction


class Gains(Settings):
    """The controller's gains per unit of mass or inertia: stiffness in 1/s^2 and damping in 1/s."""

    position: PositiveFloat = 10.0
    velocity: PositiveFloat = 6.0
    tilt: PositiveFloat = 300.0
    tilt_rate: PositiveFloat = 30.0
    yaw: PositiveFloat = 40.0
    yaw_rate: PositiveFloat = 12.0
    max_tilt_deg: float = Field(70.0, gt=0, lt=90)  # three times the weight holds height up to 70.5 degrees

    def for_motors(self, lag_s: float) -> "Gains":
        """Return these gains with those at their defaults scaled down for slow motors, which would oscillate."""
        share, defaults = min(1.0, Airframe().motor_lag_s / lag_s), Gains()
        # The tilt loop slows as the motors do, and the position loop, which had margin to spare, by the root of that.
        shares = {"tilt": share**2, "tilt_rate": share, "position": share, "velocity": math.sqrt(share)}
        at_default = {name: part for name, part in shares.items() if getattr(self, name) == getattr(defaults, name)}
        return self.model_copy(update={name: part * getattr(self, name) for name, part in at_default.items()})

    def response(self, airframe: Airframe) -> Response:
        """Return the model of this airframe's closed loop under these gains."""
        gains, ideal = self.for_motors(airframe.motor_lag_s), Response()
        slowness = max(1.0, airframe.motor_lag_s / Airframe().motor_lag_s)  # of the motors, and of the tilt loop too
        level_mps2 = GRAVITY_MPS2 * min(
            math.tan(math.radians(gains.max_tilt_deg)), math.sqrt(airframe.thrust_to_weight**2 - 1)
        )
        loop = gains.position, gains.velocity, gains.tilt / gains.tilt_rate, ideal.lag_s * slowness**1.5
        return Response(*loop, ideal.max_jerk_mps3 / slowness, level_mps2, 0.0, airframe.drag_per_s)


class _Constants(NamedTuple):
    mass: float
    inertia: Vector
    drag: float
    max_acceleration: float
    max_tilt_tangent: float
    position_gain: float
    velocity_gain: float
    attitude_gains: Vector
    rate_gains: Vector


class Se3Controller:
    """Turns a state and a reference into thrust and torque. It is the simulators' default controller."""

    lead_s = 0.0

    def __init__(self, airframe: Airframe, gains: Gains) -> None:
        gains = gains.for_motors(airframe.motor_lag_s)
        constants = _Constants(
            airframe.mass_kg,
            airframe.inertia_kgm2,
            airframe.drag_per_s,
            airframe.max_thrust_n / airframe.mass_kg,
            math.tan(math.radians(gains.max_tilt_deg)),
            gains.position,
            gains.velocity,
            (gains.tilt, gains.tilt, gains.yaw),
            (gains.tilt_rate, gains.tilt_rate, gains.yaw_rate),
        )
        self._constants = tuple(constants)  # a named tuple takes three times as long to pass into compiled code

    def command(self, state: Array, reference: Reference) -> Array:
        """Return the command (COMMAND_SIZE,) that tracks the reference from this state."""
        return _command(self._constants, state, *reference)


@compiled
def _thrust_vector(k: _Constants, state: Array, reference: Array) -> Vector:
    """Return the thrust per unit mass. Where the limits bind, height comes before sideways tracking."""
    velocity = row_of(reference, 1)
    wanted = plus(row_of(reference, 2), k.drag, velocity)
    wanted = plus(wanted, k.position_gain, minus(row_of(reference, 0), vector_at(state, POSITION)))
    wanted = plus(wanted, k.velocity_gain, minus(velocity, vector_at(state, VELOCITY)))
    lift = min(max(wanted[2] + GRAVITY_MPS2, _MIN_LIFT_MPS2), k.max_acceleration)
    max_sideways = min(lift * k.max_tilt_tangent, math.sqrt(k.max_acceleration**2 - lift**2))
    share = min(1.0, max_sideways / max(math.hypot(wanted[0], wanted[1]), 1e-12))
    return share * wanted[0], share * wanted[1], lift


@compiled
def _command(constants: Any, state: Array, reference: Array, yaw_rad: float, yaw_rate_radps: float) -> Array:
    k, command = _Constants(*constants), np.empty(COMMAND_SIZE)
    thrust = _thrust_vector(k, state, reference)
    up = times(1 / norm(thrust), thrust)
    store(command, DESIRED + ATTITUDE, attitude(up, yaw_rad))
    actual, desired = axes_of(state[ATTITUDE:]), axes_of(command[DESIRED + ATTITUDE :])

    thrust_change = plus(row_of(reference, 3), k.drag, row_of(reference, 2))
    desired_rate_W = plus(times(1 / max(norm(thrust), GRAVITY_MPS2 / 2), cross(up, thrust_change)), yaw_rate_radps, up)
    rate = vector_at(state, BODY_RATE)
    rate_error = minus(rate, unrotate(actual, desired_rate_W))
    attitude_error = (
        (dot(desired[2], actual[1]) - dot(desired[1], actual[2])) / 2,
        (dot(desired[0], actual[2]) - dot(desired[2], actual[0])) / 2,
        (dot(desired[1], actual[0]) - dot(desired[0], actual[1])) / 2,
    )
    gyroscopic = cross(rate, (k.inertia[0] * rate[0], k.inertia[1] * rate[1], k.inertia[2] * rate[2]))
    for axis in range(3):
        correction = k.attitude_gains[axis] * attitude_error[axis] + k.rate_gains[axis] * rate_error[axis]
        command[TORQUE + axis] = gyroscopic[axis] - k.inertia[axis] * correction

    command[THRUST] = k.mass * max(0.0, dot(thrust, actual[2]))
    store(command, DESIRED + POSITION, row_of(reference, 0))
    store(command, DESIRED + VELOCITY, row_of(reference, 1))
    store(command, DESIRED + BODY_RATE, unrotate(desired, desired_rate_W))
    return command

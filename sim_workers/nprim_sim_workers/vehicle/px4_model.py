"""A model of PX4's multicopter control: from a setpoint and a state to thrust and torque.

The loops and their gains are PX4's, and nothing in them is fitted. examples/fit_px4_model.py compares them with PX4.
"""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from nprim_flight.core.airframe import (
    ATTITUDE,
    GRAVITY_MPS2,
    POSITION,
    VELOCITY,
    VELOCITY_XYZ,
    Airframe,
)
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.setpoints import MotionSetpoint, Setpoint
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    Quaternion,
    Vector,
    attitude,
    axes_of,
    cross,
    dot,
    matrix_of,
    norm,
    plus,
    row_of,
    times,
    unrotate,
    wrap_angle,
    yaw_of,
)
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.px4_rate_loop import RateLoop

_DELAY_STEPS = 1  # from a setpoint's arrival to its effect, since PX4's loops run once for each of our steps
_MAX_RATES_RADPS = (math.radians(220), math.radians(220), math.radians(200))  # MC_ROLLRATE_MAX, pitch and yaw
_MAX_FED_FORWARD_RADPS = math.radians(100)  # MC_REF_FF_MAX
_MIN_THROTTLE = 0.12  # MPC_THR_MIN
_SMOOTHING = 1 - math.exp(-2 * math.pi * 5 * STEP_S)  # MPC_VELD_LP


class _Constants(NamedTuple):
    position: Vector
    velocity: Vector
    integral: Vector
    damping: Vector
    climb_mps: float
    descent_mps: float
    tilt_tangent: float
    attitude: Vector
    hover_throttle: float


class Px4Model:
    """PX4's position, attitude and rate loops for one aircraft, starting in a hover at `state`."""

    def __init__(
        self,
        airframe: Airframe,
        gains: Px4Gains,
        state: Array,
    ) -> None:
        self.throttle = 1 / airframe.thrust_to_weight
        self._rate_loop = RateLoop(airframe, state)
        self._delayed: deque[Setpoint] = deque(maxlen=_DELAY_STEPS + 1)
        self._memory = np.zeros((3, 3))  # the integrator, the last velocity and the smoothed acceleration
        self._memory[1] = state[VELOCITY_XYZ]
        self._filter_radps, self._fed_forward = gains.mc_ref_w_n, gains.mc_ref_ff
        self._filtered = np.array(
            [matrix_of(state[ATTITUDE:])[:, 2], (0.0, 0.0, 0.0)]
        )  # the body's z axis, and its rate
        constants = _Constants(
            (gains.mpc_xy_p, gains.mpc_xy_p, gains.mpc_z_p),
            (gains.mpc_xy_vel_p_acc, gains.mpc_xy_vel_p_acc, gains.mpc_z_vel_p_acc),
            (gains.mpc_xy_vel_i_acc, gains.mpc_xy_vel_i_acc, gains.mpc_z_vel_i_acc),
            (gains.mpc_xy_vel_d_acc, gains.mpc_xy_vel_d_acc, 0.0),
            gains.mpc_z_vel_max_up,
            gains.mpc_z_vel_max_dn,
            math.tan(math.radians(gains.mpc_tiltmax_air)),
            (gains.mc_roll_p, gains.mc_pitch_p, gains.mc_yaw_p),
            self.throttle,
        )
        self._constants = tuple(constants)  # a plain tuple passes into compiled code sooner

    def command(self, state: Array, newest: Setpoint) -> Array:
        """Return the command (COMMAND_SIZE,) for this state and the newest setpoint. Call it every STEP_S."""
        self._delayed.append(newest)
        setpoint = self._delayed[0]
        if isinstance(setpoint, MotionSetpoint):
            q_WD, self.throttle = _follow_motion(self._constants, self._memory, state, *setpoint[:4])
        else:
            q_WD, self.throttle = tuple(setpoint.q_WB), setpoint.throttle
            self._memory[:] = 0.0
            self._memory[1] = state[VELOCITY_XYZ]
        rate_W = (0.0, 0.0, float(setpoint.yaw_rate_radps))
        if self._filter_radps:
            q_WD, rate_W = _filter(self._filtered, np.array(q_WD), rate_W, self._filter_radps, self._fed_forward)
        rates = _rate_setpoint(self._constants, state, np.array(q_WD), rate_W)
        return self._rate_loop.command(state, rates, self.throttle)


@compiled
def _follow_motion(
    constants: Any, memory: Array, state: Array, position: Array, velocity: Array, acceleration: Array, yaw_rad: float
) -> tuple[Quaternion, float]:
    """Run one step of the position controller, and return the attitude setpoint and the throttle."""
    k, wanted, errors = _Constants(*constants), np.empty(3), np.empty(3)
    for axis in range(3):
        actual = state[VELOCITY + axis]
        memory[2, axis] += _SMOOTHING * ((actual - memory[1, axis]) / STEP_S - memory[2, axis])
        memory[1, axis] = actual
        speed = velocity[axis] + k.position[axis] * (position[axis] - state[POSITION + axis])
        errors[axis] = (min(max(speed, -k.descent_mps), k.climb_mps) if axis == 2 else speed) - actual
        feedback = k.velocity[axis] * errors[axis] + memory[0, axis] - k.damping[axis] * memory[2, axis]
        wanted[axis] = acceleration[axis] + feedback

    share = min(1.0, k.tilt_tangent * GRAVITY_MPS2 / max(math.hypot(wanted[0], wanted[1]), 1e-12))
    lean = (share * wanted[0], share * wanted[1], GRAVITY_MPS2)
    up = times(1 / norm(lean), lean)
    throttle = min(1.0, max(_MIN_THROTTLE, k.hover_throttle * (1 + wanted[2] / GRAVITY_MPS2) / up[2]))
    produced = (up[0] * throttle * GRAVITY_MPS2 / k.hover_throttle, up[1] * throttle * GRAVITY_MPS2 / k.hover_throttle)
    if math.hypot(wanted[0], wanted[1]) > math.hypot(*produced):  # anti-windup
        for axis in range(2):
            errors[axis] -= 2 / k.velocity[axis] * (wanted[axis] - produced[axis])
    for axis in range(3):
        memory[0, axis] += k.integral[axis] * errors[axis] * STEP_S
    return attitude(up, yaw_rad), throttle


@compiled
def _filter(
    filtered: Array, q_WD: Array, rate_W: Vector, frequency_radps: float, fed_forward: float
) -> tuple[Quaternion, Vector]:
    """One exact step of the critically damped filter on the tilt. Returns the setpoint and the rate to feed forward."""
    wanted, decay = axes_of(q_WD)[2], math.exp(-frequency_radps * STEP_S)
    for axis in range(3):
        error = filtered[0, axis] - wanted[axis]
        growth = (filtered[1, axis] + frequency_radps * error) * STEP_S
        filtered[0, axis] = wanted[axis] + (error + growth) * decay
        filtered[1, axis] = (filtered[1, axis] - frequency_radps * growth) * decay
    up = times(1 / norm(row_of(filtered, 0)), row_of(filtered, 0))
    turning = times(fed_forward, cross(up, row_of(filtered, 1)))
    share = _MAX_FED_FORWARD_RADPS / max(norm(turning), _MAX_FED_FORWARD_RADPS)
    return attitude(up, yaw_of(q_WD)), plus(rate_W, share, turning)


@compiled
def _rate_setpoint(constants: Any, state: Array, q_WD: Array, rate_W: Vector) -> Array:
    """Run the attitude loop. Tilt and yaw are corrected separately, each in proportion to its error."""
    k, actual, up = _Constants(*constants), axes_of(state[ATTITUDE:]), axes_of(q_WD)[2]
    tilt = unrotate(actual, times(math.sqrt(2 / max(1 + dot(actual[2], up), 1e-6)), cross(actual[2], up)))
    errors = (tilt[0], tilt[1], wrap_angle(yaw_of(q_WD) - yaw_of(state[ATTITUDE:])))
    turning, rates = unrotate(actual, rate_W), np.empty(3)
    for axis in range(3):
        limit = _MAX_RATES_RADPS[axis]
        rates[axis] = min(max(k.attitude[axis] * errors[axis] + turning[axis], -limit), limit)
    return rates

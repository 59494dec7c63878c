"""A model of PX4's rate controller and control allocation, with stock gains.

PX4's gains act on shares of the motors' range, and not on torques. How quickly an aircraft answers therefore depends
on its thrust, arms and inertia. In yaw, a 1.8 kg aircraft is slow and overshoots.
"""

import math

import numpy as np

from nprim_flight.core.airframe import BODY_RATE, COMMAND_SIZE, THRUST, TORQUE, Airframe
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector
from nprim_sim_workers.core.time_step import STEP_S

# For roll, pitch and yaw.
_P = (0.15, 0.15, 0.2)  # MC_ROLLRATE_P and its like
_I = (0.2, 0.2, 0.1)  # MC_ROLLRATE_I
_D = (0.003, 0.003, 0.0)  # MC_ROLLRATE_D
_MAX_INTEGRAL = 0.3  # MC_RR_INT_LIM
_RATE_SMOOTHING = 1 - math.exp(-math.tau * 40 * STEP_S / math.sqrt(2))  # the lag of IMU_GYRO_CUTOFF, as first order
_DERIVATIVE_SMOOTHING = 1 - math.exp(-math.tau * 20 * STEP_S)  # IMU_DGYRO_CUTOFF
_YAW_SMOOTHING = 1 - math.exp(-math.tau * 2 * STEP_S)  # MC_YAW_TQ_CUTOFF
_TILT_SHARE = math.sqrt(0.5)  # of a motor's range, for a roll or pitch command of 1; a yaw command takes all of it
_YAW_HEADROOM = 0.15  # of a motor's range: yaw may take this much from the thrust
_RATE, _DERIVATIVE, _INTEGRAL, _OUTPUT = range(4)  # the rows of the loop's memory


class RateLoop:
    """From body rates and a throttle to the simulator's thrust and torque."""

    def __init__(self, airframe: Airframe, state: Array) -> None:
        self._memory = np.zeros((4, 3))
        self._memory[_RATE] = state[BODY_RATE:]
        lever_m = airframe.arm_m / math.sqrt(2)
        self._levers_m, self._max_thrust_n = (lever_m, lever_m, airframe.yaw_torque_per_thrust_m), airframe.max_thrust_n

    def command(self, state: Array, rates_radps: Array, throttle: float) -> Array:
        """Return the command (COMMAND_SIZE,). Call it every STEP_S."""
        return _command(self._memory, state, rates_radps, throttle, self._levers_m, self._max_thrust_n)


@compiled
def _command(memory: Array, state: Array, rates: Array, throttle: float, levers_m: Vector, thrust_n: float) -> Array:
    for axis in range(3):
        change = _RATE_SMOOTHING * (state[BODY_RATE + axis] - memory[_RATE, axis])
        memory[_RATE, axis] += change
        memory[_DERIVATIVE, axis] += _DERIVATIVE_SMOOTHING * (change / STEP_S - memory[_DERIVATIVE, axis])
        error = rates[axis] - memory[_RATE, axis]
        output = _P[axis] * error + memory[_INTEGRAL, axis] - _D[axis] * memory[_DERIVATIVE, axis]
        memory[_OUTPUT, axis] += (_YAW_SMOOTHING if axis == 2 else 1.0) * (output - memory[_OUTPUT, axis])

    wanted = _TILT_SHARE * memory[_OUTPUT, 0], _TILT_SHARE * memory[_OUTPUT, 1], memory[_OUTPUT, 2]
    throttle, shares = _allocated(throttle, wanted)
    command = np.zeros(COMMAND_SIZE)
    command[THRUST] = throttle * thrust_n
    for axis in range(3):
        command[TORQUE + axis] = shares[axis] * thrust_n * levers_m[axis]
        error = rates[axis] - memory[_RATE, axis]
        if (wanted[axis] - shares[axis]) * error <= 0:  # it does not integrate into a saturation
            integral = memory[_INTEGRAL, axis] + _I[axis] * error * STEP_S
            memory[_INTEGRAL, axis] = min(max(integral, -_MAX_INTEGRAL), _MAX_INTEGRAL)
    return command


@compiled
def _allocated(throttle: float, wanted: Vector) -> tuple[float, Vector]:
    """Fit thrust and torques into the motors' range. Thrust gives way to tilt but never rises, and yaw comes last."""
    roll, pitch, yaw = wanted
    spread = abs(roll) + abs(pitch)
    throttle = min(throttle, max(1 - spread, 0.5))
    share = 1.0 if spread <= throttle else throttle / spread
    roll, pitch = share * roll, share * pitch
    # The two motors that a yaw speeds up differ by one of these, and the two that it slows down by the other.
    rising, falling = (abs(roll - pitch), abs(roll + pitch)) if yaw > 0 else (abs(roll + pitch), abs(roll - pitch))
    size = max(0.0, min(abs(yaw), throttle - falling, 1 + _YAW_HEADROOM - throttle - rising))
    return min(throttle, 1 - rising - size), (roll, pitch, math.copysign(size, yaw))

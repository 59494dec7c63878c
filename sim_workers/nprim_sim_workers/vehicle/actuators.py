"""From commands to the wrench on the body: mixing, thrust limits, motor lag and drag. Gazebo has its own."""

import math
from typing import Any, NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, GRAVITY_MPS2, THRUST, TORQUE, VELOCITY, Airframe
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, axes_of, minus, plus, row_of, store, times, vector_at
from nprim_sim_workers.core.time_step import STEP_S

# Each rotor's share in roll, pitch and yaw: front left, back left, back right, front right.
_ROLL = 1.0, 1.0, -1.0, -1.0
_PITCH = -1.0, 1.0, 1.0, -1.0
_YAW = 1.0, -1.0, 1.0, -1.0


class _Constants(NamedTuple):
    lever_m: float
    yaw_lever_m: float
    max_rotor_n: float
    response: float  # the share of a change in demand that a rotor follows within one step
    drag_n_per_mps: float


class Actuators:
    """The rotors of a batch of drones, which start at hover thrust."""

    def __init__(self, airframe: Airframe, drones: int) -> None:
        self.rotors_n = np.full((drones, 4), airframe.mass_kg * GRAVITY_MPS2 / 4)
        constants = _Constants(
            airframe.arm_m / math.sqrt(2),
            airframe.yaw_torque_per_thrust_m,
            airframe.max_thrust_n / 4,
            1 - math.exp(-STEP_S / airframe.motor_lag_s),
            airframe.drag_per_s * airframe.mass_kg,
        )
        self.constants = tuple(constants)  # a plain tuple passes into compiled code sooner

    def step(self, states: Array, commands: Array, wind_W: Array) -> Array:
        """Advance the rotors by STEP_S, in one wind (3,) for all drones or one (n, 3) for each.

        Returns:
            (n, 6) The force in the world frame, without gravity, then the torque in the body frame.
        """
        return actuate(self.constants, self.rotors_n, states, commands, wind_W)


@compiled
def actuate(constants: Any, rotors_n: Array, states: Array, commands: Array, wind_W: Array) -> Array:
    """The compiled form of `Actuators.step`, for other compiled code. It updates `rotors_n` in place."""
    k, winds_W, wrenches = _Constants(*constants), wind_W.reshape(-1, 3), np.empty((len(states), 6))
    demands = np.empty(4)
    for drone in range(len(states)):
        command, state = commands[drone], states[drone]
        roll, pitch = command[TORQUE] / k.lever_m, command[TORQUE + 1] / k.lever_m
        yaw = command[TORQUE + 2] / k.yaw_lever_m / 4
        for i in range(4):
            demands[i] = min(max((command[THRUST] + _ROLL[i] * roll + _PITCH[i] * pitch) / 4, 0.0), k.max_rotor_n)
            # Yaw gets only the authority that is left, as in an autopilot's mixer.
            headroom_n = k.max_rotor_n - demands[i] if _YAW[i] * yaw > 0 else demands[i]
            yaw = min(max(yaw, -headroom_n), headroom_n)

        thrust, torque = 0.0, (0.0, 0.0, 0.0)
        for i in range(4):
            rotors_n[drone, i] += k.response * (demands[i] + _YAW[i] * yaw - rotors_n[drone, i])
            thrust += rotors_n[drone, i]
            levers = (_ROLL[i] * k.lever_m, _PITCH[i] * k.lever_m, _YAW[i] * k.yaw_lever_m)
            torque = plus(torque, rotors_n[drone, i], levers)
        airspeed = minus(vector_at(state, VELOCITY), row_of(winds_W, drone % len(winds_W)))
        store(wrenches[drone], 0, plus(times(thrust, axes_of(state[ATTITUDE:])[2]), -k.drag_n_per_mps, airspeed))
        store(wrenches[drone], 3, torque)
    return wrenches

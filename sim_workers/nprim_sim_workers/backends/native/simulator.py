"""A rigid body under the shared actuator model."""

import math
from typing import Any

import numpy as np

from nprim_flight.core.airframe import (
    ATTITUDE,
    BODY_RATE,
    DESIRED,
    GRAVITY_MPS2,
    POSITION,
    POSITION_XYZ,
    VELOCITY,
    VELOCITY_XYZ,
    Airframe,
)
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, cross, multiply, norm, plus, store, times, vector_at
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.actuators import Actuators, actuate
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.world import World


class NativeSimulator:
    def __init__(self, perfect_tracking: bool = False) -> None:
        self._perfect_tracking = perfect_tracking

    def reset(self, world: World, airframe: Airframe, sensor: Sensor, states: Array, model: object = None) -> None:
        self._world, self._sensor, self._states = world, sensor, states.copy()
        self._actuators, self._steps = Actuators(airframe, len(states)), 0
        self._constants = (*self._actuators.constants, airframe.mass_kg, *airframe.inertia_kgm2)

    def step(self, commands: Array, wind_W: Array) -> Array:
        self._steps += 1
        if self._perfect_tracking:
            self._states = commands[:, DESIRED:].copy()
            self._states[:, POSITION_XYZ] += STEP_S * self._states[:, VELOCITY_XYZ]
        else:
            self._states = _step(self._constants, self._actuators.rotors_n, self._states, commands, wind_W)
        return self._states

    def ranges(self) -> Array:
        return cast_sensor(self._world, self._sensor, self._states, self._steps * STEP_S)


def start(simulation: Simulation) -> NativeSimulator:
    return NativeSimulator(simulation.perfect_tracking)


@compiled
def _step(constants: Any, rotors_n: Array, states: Array, commands: Array, wind_W: Array) -> Array:
    """In one call, which costs more than the arithmetic does."""
    return integrate(states, actuate(constants[:-4], rotors_n, states, commands, wind_W), constants[-4], constants[-3:])


@compiled
def integrate(states: Array, wrenches: Array, mass_kg: float, inertia: Vector) -> Array:
    """One step of semi-implicit Euler."""
    after = np.empty_like(states)
    for drone in range(len(states)):
        state, wrench, new = states[drone], wrenches[drone], after[drone]
        acceleration = plus((0.0, 0.0, -GRAVITY_MPS2), 1 / mass_kg, vector_at(wrench, 0))
        velocity = plus(vector_at(state, VELOCITY), STEP_S, acceleration)
        store(new, VELOCITY, velocity)
        store(new, POSITION, plus(vector_at(state, POSITION), STEP_S, velocity))

        rate = vector_at(state, BODY_RATE)
        gyroscopic = cross(rate, (inertia[0] * rate[0], inertia[1] * rate[1], inertia[2] * rate[2]))
        for axis in range(3):
            new[BODY_RATE + axis] = rate[axis] + STEP_S * (wrench[3 + axis] - gyroscopic[axis]) / inertia[axis]
        rate = vector_at(new, BODY_RATE)
        half_angle = norm(rate) * STEP_S / 2
        x, y, z = times(math.sin(half_angle) / max(norm(rate), 1e-12), rate)
        q = (state[ATTITUDE], state[ATTITUDE + 1], state[ATTITUDE + 2], state[ATTITUDE + 3])
        store(new, ATTITUDE, multiply(q, (math.cos(half_angle), x, y, z)))
    return after

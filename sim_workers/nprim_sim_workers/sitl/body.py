"""The native rigid body, with ground to stand on and outside forces for injected faults."""

import numpy as np

from nprim_flight.core.airframe import (
    ATTITUDE,
    ATTITUDE_WXYZ,
    BODY_RATE,
    GRAVITY_MPS2,
    POSITION_XYZ,
    VELOCITY,
    VELOCITY_XYZ,
    Airframe,
    level_state,
)
from nprim_models.core.geometry import Array, Vector, attitude, matrix_of, yaw_of
from nprim_sim_workers.backends.native.simulator import integrate
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.legs import Legs
from nprim_sim_workers.vehicle.actuators import Actuators
from nprim_sim_workers.worlds.world import World

_GRIP_PER_S = 20.0  # how quickly the floor, or whatever holds the aircraft, stops it


class Body:
    """The true aircraft. `held_per_s` damps its velocity and `push_mps2` accelerates it, as faults require."""

    def __init__(self, airframe: Airframe, x: float, y: float, heading_rad: float) -> None:
        self._legs = Legs(airframe.radius_m)
        self.rest_m = self._legs.rest_m
        self.state = self.before = level_state((x, y, self.rest_m), heading_rad)
        self.held_per_s, self.push_mps2 = 0.0, np.zeros(3)
        self._airframe, self._actuators = airframe, Actuators(airframe, 1)

    def stand_under(self, start: Vector, world: World) -> None:
        """Put it on this world's ground, which it can also land on from now on."""
        self._legs = Legs(self._airframe.radius_m, world)
        place = tuple(self._legs.place_under(start).tolist())
        self.state = self.before = level_state(place, yaw_of(self.state[ATTITUDE:]))

    @property
    def is_on_ground(self) -> bool:
        return self._legs.touch(self.state[POSITION_XYZ])

    @property
    def force_mps2(self) -> Array:
        """What an accelerometer feels, in the world's axes."""
        return (self.state - self.before)[VELOCITY_XYZ] / STEP_S + (0.0, 0.0, GRAVITY_MPS2)

    @property
    def own_imu(self) -> tuple[Array, Array] | None:
        """The specific force and the body rate in the body's axes, if a simulator's own IMU measures them."""
        return None

    def step(self, command: Array, wind_W: Array) -> None:
        self.before, airframe = self.state, self._airframe
        velocity = self.state[VELOCITY_XYZ]
        wrench = self._actuators.step(self.state[None], command[None], wind_W)
        wrench[0, :3] += airframe.mass_kg * (self.push_mps2 - self.held_per_s * velocity)
        self.state = integrate(self.state[None], wrench, airframe.mass_kg, airframe.inertia_kgm2)[0]
        if self.is_on_ground and self.state[VELOCITY + 2] <= 0:
            slowed = velocity * (1 - _GRIP_PER_S * STEP_S)
            place = self.before[POSITION_XYZ] + STEP_S * slowed
            self.state = level_state(tuple(place), yaw_of(self.before[ATTITUDE:]), tuple(slowed))
            # It settles on its legs by turning, since an estimator would lose its way at a step that no gyroscope saw.
            up = matrix_of(self.before[ATTITUDE:])[:, 2]
            rate_W = _GRIP_PER_S * np.cross(up, (0.0, 0.0, 1.0))
            up = up + STEP_S * np.cross(rate_W, up)
            self.state[ATTITUDE_WXYZ] = attitude(tuple(up / np.linalg.norm(up)), yaw_of(self.before[ATTITUDE:]))
            self.state[BODY_RATE:] = rate_W @ matrix_of(self.before[ATTITUDE:])

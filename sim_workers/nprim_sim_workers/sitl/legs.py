"""Where a SITL aircraft touches down: on the floor, or on the ground of a scan, a cave or a mesh."""

import math

import numpy as np

from nprim_models.core.geometry import Array, Vector
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.vehicle.multirotor import Multirotor
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.world import World

LEGS_M = 0.1  # below the radius
_TOUCHING_M = 0.02  # feet this near to a surface stand on it
_FEET_APART_M = 0.07  # less than a voxel's width, so that none passes between them


class Legs:
    """A level disc of feet under the aircraft, as wide as it is. Only the floor and terrain can be stood on."""

    def __init__(self, radius_m: float, world: World | None = None, rest_m: float | None = None) -> None:
        self.rest_m, self._terrain = radius_m + LEGS_M if rest_m is None else rest_m, world.terrain if world else None
        across_m = np.linspace(-radius_m, radius_m, 2 * math.ceil(radius_m / _FEET_APART_M) + 1)
        self._feet = np.array(
            [(x, y, -self.rest_m) for x in across_m for y in across_m if math.hypot(x, y) <= radius_m]
        )
        self._reach_m = math.hypot(radius_m, self.rest_m) + _TOUCHING_M

    def touch(self, position: Array) -> bool:
        """Whether an aircraft whose centre is here stands on something."""
        if position[2] <= self.rest_m + _TOUCHING_M:
            return True
        if not self._terrain or self._terrain.clearance_m(position[None].copy())[0] > self._reach_m:
            return False
        return bool(self._terrain.clearance_m(position + self._feet).min() <= _TOUCHING_M)

    def place_under(self, start: Vector) -> Array:
        """Return the centre of an aircraft that has been lowered from this place until it stands."""
        place = np.array(start, float)
        while self._terrain and place[2] > self.rest_m:
            if (gap_m := self._terrain.clearance_m(place + self._feet).min()) <= _TOUCHING_M / 2:
                return place
            place[2] -= gap_m
        return np.array([*start[:2], self.rest_m])


def legs_of(vehicle: Vehicle, simulation: Simulation, world: World) -> Legs:
    """In Gazebo an aircraft stands on its own shapes, so the ground is then within its radius."""
    is_own = simulation.name == "gazebo"
    rest_m = (vehicle.model or Multirotor.of(vehicle.airframe)).rest_m if is_own else None
    return Legs(vehicle.airframe.radius_m, world, rest_m)

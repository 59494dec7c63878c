"""A training map for a learner that has no expert, such as YOPO: views from anywhere, and a distance field."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.fence import Fence
from nprim_models.scan import Sensor
from nprim_sim_workers.worlds.ray_caster import cast, turned
from nprim_sim_workers.worlds.world import World

_CELL_M = 0.2  # of the distance field, as YOPO's authors have it
_BEYOND_M = np.array([16.0, 2.0, 2.0])  # how far it reaches past the viewpoints and the fence's top
_FAR_M = 4.0  # distances are capped at this


class Scene:
    def __init__(self, world: World, fence: Fence, viewpoints_W: Array) -> None:
        """`viewpoints_W` (2, 3) are the corners of the box that it is seen from."""
        self.fence, self._world, self._viewpoints_W = fence, world, viewpoints_W
        low = np.array([*viewpoints_W[0, :2], 0.0]) - _BEYOND_M
        high = np.array([*viewpoints_W[1, :2], fence.max[2]]) + _BEYOND_M
        shape = np.ceil((high - low) / _CELL_M).astype(int) + 1
        self.corners_W = np.array([low, low + _CELL_M * (shape - 1)])
        walls_m = fence.depth_m(low + _CELL_M * np.indices(tuple(shape)).reshape(3, -1).T).reshape(shape)
        self.distances_m = np.minimum(world.clearance_grid_m(low, _CELL_M, shape, _FAR_M), walls_m, dtype=np.float32)

    def viewpoint(self, clearance_m: float, rng: np.random.Generator) -> Array:
        """Draw a position that has at least this clearance."""
        while True:
            place = rng.uniform(self._viewpoints_W[0], self._viewpoints_W[1], 3)
            if self.distances_m[tuple(np.rint((place - self.corners_W[0]) / _CELL_M).astype(int))] >= clearance_m:
                return place

    def ranges_m(self, sensor: Sensor, R_WS: Array, p_WS: Array) -> Array:
        return cast(self._world, p_WS, turned(sensor.rays_S, R_WS), sensor.range_m)

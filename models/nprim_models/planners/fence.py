"""The box that a flight must stay in, in the forms that planners can use."""

import numpy as np
from pydantic import model_validator

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, columns_of, plus, rotate, row_of, store_row, vector_at
from nprim_models.core.settings import Settings
from nprim_models.scan import Scan, ray_grid

FAR_M = 1e9  # stands for "no limit", which JSON cannot hold
_GRID_M = 0.25  # between the points that stand for a wall; less than the aircraft's width
# The rays that draw a wall into a scan are few, so that it does not crowd real obstacles out of a network's input.
_WALL_COLUMNS = 16
_WALL_ROWS = 10


class Fence(Settings):
    """A box with the corners `min` and `max`, each (x, y, z) in metres. By default it has no limits."""

    min: Vector = (-FAR_M, -FAR_M, -FAR_M)
    max: Vector = (FAR_M, FAR_M, FAR_M)

    @model_validator(mode="after")
    def _has_volume(self) -> "Fence":
        if any(low >= high for low, high in zip(self.min, self.max, strict=True)):
            raise ValueError("min must be below max on every axis")
        return self

    def depth_m(self, points_W: Array) -> Array:
        """Return how far inside the fence each of (n, 3) points is. It is negative outside."""
        return depths_m(points_W, self.min, self.max)

    def walls(self, R_WV: Array, origin_W: Array) -> Array:
        """Return (6, 4) rows (n, d) in frame V, such that a point p lies n . p + d inside that wall."""
        return _walls(R_WV, origin_W, self.min, self.max)

    def points_near(self, centre_W: Array, radius_m: float) -> Array:
        """Return a close grid of points on whatever walls lie within the radius."""
        return _wall_grid(centre_W, radius_m, self.min, self.max)

    def points_in_view(self, scan: Scan) -> Array:
        """Return what the sensor would see if the fence were a wall, for planners that take only points."""
        sensor = scan.sensor
        rays_S = ray_grid(sensor.horizontal_deg, sensor.vertical_deg, _WALL_COLUMNS, _WALL_ROWS)
        return _wall_returns(*scan.pose, rays_S, sensor.range_m, self.min, self.max)

    def ranges_m(self, p_WS: Array, R_WS: Array, rays_S: Array) -> Array:
        """Return how far each ray runs before it leaves the fence."""
        return _wall_ranges(R_WS, p_WS, rays_S, self.min, self.max)


@compiled
def depths_m(points: Array, low: Vector, high: Vector) -> Array:
    depths = np.full(len(points), np.inf)
    for i in range(len(points)):
        for axis in range(3):
            depths[i] = min(depths[i], points[i, axis] - low[axis], high[axis] - points[i, axis])
    return depths


@compiled
def _walls(R_WV: Array, origin: Array, low: Vector, high: Vector) -> Array:
    walls = np.empty((6, 4))
    for axis in range(3):
        for column in range(3):
            walls[axis, column], walls[3 + axis, column] = R_WV[axis, column], -R_WV[axis, column]
        walls[axis, 3], walls[3 + axis, 3] = origin[axis] - low[axis], high[axis] - origin[axis]
    return walls


@compiled
def _wall_grid(centre: Array, radius_m: float, low: Vector, high: Vector) -> Array:
    half = int(radius_m / _GRID_M)
    points = np.empty((6 * (2 * half + 1) ** 2, 3))
    count = 0
    for wall in range(6):
        axis = wall % 3
        level = low[axis] if wall < 3 else high[axis]
        disc_radius_squared = radius_m**2 - (level - centre[axis]) ** 2
        for i in range(-half, half + 1 if disc_radius_squared > 0 else -half):
            for j in range(-half, half + 1):
                if (i * i + j * j) * _GRID_M**2 <= disc_radius_squared:
                    points[count, axis] = level
                    points[count, (axis + 1) % 3] = centre[(axis + 1) % 3] + i * _GRID_M
                    points[count, (axis + 2) % 3] = centre[(axis + 2) % 3] + j * _GRID_M
                    count += 1
    return points[:count]


@compiled
def _to_wall_m(origin: Vector, ray: Vector, low: Vector, high: Vector) -> float:
    range_m = np.inf
    for axis in range(3):
        if ray[axis] != 0:
            range_m = min(range_m, ((high[axis] if ray[axis] > 0 else low[axis]) - origin[axis]) / ray[axis])
    return range_m


@compiled
def _wall_ranges(R_WS: Array, p_WS: Array, rays_S: Array, low: Vector, high: Vector) -> Array:
    ranges_m, axes, origin = np.empty(len(rays_S)), columns_of(R_WS), vector_at(p_WS, 0)
    for i in range(len(rays_S)):
        ranges_m[i] = _to_wall_m(origin, rotate(axes, row_of(rays_S, i)), low, high)
    return ranges_m


@compiled
def _wall_returns(R_WS: Array, p_WS: Array, rays_S: Array, range_m: float, low: Vector, high: Vector) -> Array:
    points_W, count = np.empty_like(rays_S), 0
    for i, wall_m in enumerate(_wall_ranges(R_WS, p_WS, rays_S, low, high)):
        if 0 < wall_m <= range_m:
            store_row(points_W, count, plus(vector_at(p_WS, 0), wall_m, rotate(columns_of(R_WS), row_of(rays_S, i))))
            count += 1
    return points_W[:count]

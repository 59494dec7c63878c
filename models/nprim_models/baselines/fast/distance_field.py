"""Fast-Planner's signed distance to the inflated map, kept up to date where the sensor last looked."""

import math

import numpy as np

from nprim_models.baselines.voxels import Grid, cell_of, is_within
from nprim_models.geometry import Array, Vector, compiled, inlined

FAR_M = 100.0  # the field stores how much nearer than this a voxel is, so that it starts as zeros
_NONE = 1e9


@compiled
def update(field: Array, grid: Grid, box: Array) -> None:
    (x0, y0, z0), (x1, y1, z1) = box[0], box[1]
    blocked = grid.blocked[x0:x1, y0:y1, z0:z1]
    if blocked.size:
        outside, inside = _squared_distances(blocked, 1), _squared_distances(blocked, 0)
        signed = np.where(blocked != 0, 1 - np.sqrt(inside), np.sqrt(outside)) * grid.cell_m
        field[x0:x1, y0:y1, z0:z1] = FAR_M - np.minimum(signed, FAR_M)


@compiled
def _squared_distances(blocked: Array, target: int) -> Array:
    """The exact transform of Felzenszwalb and Huttenlocher, one axis at a time."""
    squared = np.where(blocked == target, np.float32(0.0), np.float32(_NONE))
    longest = max(squared.shape)
    heights, apexes, starts = np.empty(longest), np.empty(longest, np.int64), np.empty(longest + 1)
    for lines in (squared.transpose(0, 1, 2), squared.transpose(0, 2, 1), squared.transpose(1, 2, 0)):
        for i in range(lines.shape[0]):
            for j in range(lines.shape[1]):
                count = 0
                for k in range(lines.shape[2]):
                    height = lines[i, j, k]
                    if height >= _NONE:
                        continue
                    start = -np.inf
                    while count:
                        last = apexes[count - 1]
                        start = (height + k * k - heights[count - 1] - last * last) / (2 * (k - last))
                        if start > starts[count - 1]:
                            break
                        count -= 1
                    heights[count], apexes[count], starts[count] = height, k, start
                    count += 1
                piece = 0
                for k in range(lines.shape[2] if count else 0):
                    while piece + 1 < count and starts[piece + 1] < k:
                        piece += 1
                    lines[i, j, k] = heights[piece] + (k - apexes[piece]) ** 2
    return squared


@inlined
def _at_cell(field: Array, cell_m: float, x: int, y: int, z: int) -> float:
    """The grid's faces are walls."""
    nx, ny, nz = field.shape
    wall_m = cell_m * (1 + min(x, y, z, nx - 1 - x, ny - 1 - y, nz - 1 - z))
    return min(wall_m, FAR_M - field[x, y, z]) if is_within(field.shape, (x, y, z)) else wall_m


@compiled
def nearest_m(field: Array, grid: Grid, points: Array) -> Array:
    """By voxel."""
    distances_m = np.empty(len(points))
    for i in range(len(points)):
        x, y, z = cell_of(grid.origin, grid.cell_m, (points[i, 0], points[i, 1], points[i, 2]))
        distances_m[i] = _at_cell(field, grid.cell_m, x, y, z)
    return distances_m


@compiled
def interpolate(field: Array, origin: Vector, cell_m: float, point: Vector) -> tuple[float, Vector]:
    """The distance and its gradient."""
    u, v, w = (
        (point[0] - origin[0]) / cell_m - 0.5,
        (point[1] - origin[1]) / cell_m - 0.5,
        (point[2] - origin[2]) / cell_m - 0.5,
    )
    x, y, z = math.floor(u), math.floor(v), math.floor(w)
    distance_m = dx = dy = dz = 0.0
    for corner in range(8):
        i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
        a, b, c = 1 - abs(u - x - i), 1 - abs(v - y - j), 1 - abs(w - z - k)
        value = _at_cell(field, cell_m, x + i, y + j, z + k)
        distance_m += a * b * c * value
        dx, dy, dz = (
            dx + (2 * i - 1) * b * c * value,
            dy + (2 * j - 1) * a * c * value,
            dz + (2 * k - 1) * a * b * value,
        )
    return distance_m, (dx / cell_m, dy / cell_m, dz / cell_m)

"""Fast-Planner's signed distance to the inflated map, kept up to date where the sensor last looked."""

import math

import numpy as np

from nprim_models.baselines.voxels import Grid, cell_of, is_within
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, row_of
from nprim_models.core.simd import SIMD_WIDTH, absolute, bits, broadcast, load, minimum, root, save, where

FAR_M = 100.0  # the field stores how much nearer than this a voxel is, so that it starts as zeros
_NONE = 1e9  # the squared distance that stands for no such voxel at all


@compiled
def update(field: Array, grid: Grid, box: Array) -> None:
    """Recompute the field inside a box of voxels, given as (2, 3) corners, from the blocked voxels in that box."""
    (x0, y0, z0), (x1, y1, z1) = box[0], box[1]
    blocked = grid.blocked[x0:x1, y0:y1, z0:z1]
    if not blocked.size:
        return
    nx, ny, nz = blocked.shape
    is_blocked = np.zeros((nx, ny, -(-nz // SIMD_WIDTH) * SIMD_WIDTH), np.float32)
    for x, y in np.ndindex(nx, ny):
        source, target = grid.blocked[x0 + x, y0 + y, z0:z1], is_blocked[x, y]
        for z in range(nz):
            target[z] = source[z]
    outside, inside = _distances(is_blocked, nz, 1.0), _distances(is_blocked, nz, 0.0)
    for x, y in np.ndindex(nx, ny):
        target, outside_row, inside_row = field[x0 + x, y0 + y, z0:z1], outside[x, y], inside[x, y]
        for z in range(nz):
            signed = 1 - inside_row[z] if inside_row[z] > 0 else outside_row[z]
            target[z] = FAR_M - min(signed * grid.cell_m, FAR_M)


@compiled
def _distances(is_blocked: Array, nz: int, target: float) -> Array:
    """Return the exact distance in cells to the nearest voxel that holds the target, one axis at a time."""
    nx, ny, width = is_blocked.shape
    first, second = np.empty_like(is_blocked), np.empty_like(is_blocked)
    for y, part in np.ndindex(ny, width // SIMD_WIDTH):
        z, apart = part * SIMD_WIDTH, broadcast(_NONE)
        for x in range(nx):
            apart = where(absolute(load(is_blocked, (x, y, z)) - target) < 0.5, 0, apart + 1)
            save(first, (x, y, z), apart)
        for x in range(nx - 1, -1, -1):
            apart = minimum(apart + 1, load(first, (x, y, z)))
            save(first, (x, y, z), minimum(apart * apart, _NONE))
    for x, y, part in np.ndindex(nx, ny, width // SIMD_WIDTH):
        z, step = part * SIMD_WIDTH, 1
        best = load(first, (x, y, z))
        real = (1 << min(SIMD_WIDTH, nz - z)) - 1
        while step < ny and bits(best > step * step) & real:  # nothing farther along the axis can be nearer
            either = minimum(load(first, (x, max(y - step, 0), z)), load(first, (x, min(y + step, ny - 1), z)))
            best, step = minimum(best, either + step * step), step + 1
        save(second, (x, y, z), best)
    column = np.full(3 * width, _NONE, np.float32)
    for x, y in np.ndindex(nx, ny):
        for z in range(nz):
            column[width + z] = second[x, y, z]
        for z in range(0, width, SIMD_WIDTH):
            best, step, real = load(column, (width + z,)), 1, (1 << min(SIMD_WIDTH, nz - z)) - 1
            while step < nz and bits(best > step * step) & real:
                either = minimum(load(column, (width + z - step,)), load(column, (width + z + step,)))
                best, step = minimum(best, either + step * step), step + 1
            save(first, (x, y, z), root(best))
    return first


@inlined
def _at_cell(field: Array, cell_m: float, x: int, y: int, z: int) -> float:
    """Return a voxel's signed distance. The grid's faces count as walls."""
    nx, ny, nz = field.shape
    wall_m = cell_m * (1 + min(x, y, z, nx - 1 - x, ny - 1 - y, nz - 1 - z))
    return min(wall_m, FAR_M - field[x, y, z]) if is_within(field.shape, (x, y, z)) else wall_m


@compiled
def nearest_m(field: Array, grid: Grid, points: Array) -> Array:
    """Return the signed distance of the voxel that each point lies in."""
    distances_m = np.empty(len(points))
    for i in range(len(points)):
        x, y, z = cell_of(grid.origin, grid.cell_m, row_of(points, i))
        distances_m[i] = _at_cell(field, grid.cell_m, x, y, z)
    return distances_m


@compiled
def interpolate(field: Array, origin: Vector, cell_m: float, point: Vector) -> tuple[float, Vector]:
    """Return the trilinear interpolation of the distance at a point, and its gradient."""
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

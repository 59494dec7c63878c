"""Fast-Planner's signed distance to the inflated map, kept up to date where the sensor last looked."""

import math

import numpy as np

from nprim_models.baselines.voxels import Grid, cell_of, is_within
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, row_of

FAR_M = 100.0  # the field stores how much nearer than this a voxel is, so that it starts as zeros
_NONE_CELLS = 31_623  # the distance that stands for no such voxel at all; its square still fits an int32
_NONE_SQUARED = 10**9  # the same, squared


@compiled
def update(field: Array, grid: Grid, box: Array) -> None:
    """Recompute the field inside a box of voxels, given as (2, 3) corners, from the blocked voxels in that box."""
    (x0, y0, z0), (x1, y1, z1) = box[0], box[1]
    nx, ny, nz = grid.blocked[x0:x1, y0:y1, z0:z1].shape
    if not nx * ny * nz:
        return
    blocked = np.empty((nx, ny, nz), np.uint8)
    for x, y in np.ndindex(nx, ny):
        source, target = grid.blocked[x0 + x, y0 + y, z0:z1], blocked[x, y]
        for z in range(nz):
            target[z] = source[z]
    to_blocked, to_free = _squared_along_x(blocked, 1), _squared_along_x(blocked, 0)
    nearer_m = np.empty(nz * ny, np.float32)
    for x in range(nx):
        outside, inside = _squared_in_slice(to_blocked[x]), _squared_in_slice(to_free[x])
        for i in range(len(nearer_m)):
            signed = 1 - np.sqrt(np.float32(inside[i])) if inside[i] > 0 else np.sqrt(np.float32(outside[i]))
            nearer_m[i] = FAR_M - min(signed * grid.cell_m, FAR_M)
        for y in range(ny):
            target = field[x0 + x, y0 + y, z0:z1]
            for z in range(nz):
                target[z] = nearer_m[np.uint64(z * ny + y)]


@compiled
def _squared_along_x(blocked: Array, target: int) -> Array:
    """Return the squared distance in cells, along x, to the nearest voxel that holds the target.

    It is the first pass of an exact Euclidean distance transform. Like the others, it runs over long contiguous rows
    of int32, which LLVM vectorises.
    """
    nx, ny, nz = blocked.shape
    squared, apart = np.empty((nx, ny * nz), np.int32), np.full(ny * nz, _NONE_CELLS, np.int32)
    for x in range(nx):
        row, plane = squared[x], blocked[x].reshape(-1)
        for i in range(len(apart)):
            row[i] = apart[i] = np.int32(0) if plane[i] == target else np.int32(apart[i] + 1)
    for x in range(nx - 1, -1, -1):
        row = squared[x]
        for i in range(len(apart)):
            apart[i] = _minimum(apart[i] + 1, row[i])
            row[i] = _minimum(apart[i] * apart[i], _NONE_SQUARED)
    return squared.reshape(nx, ny, nz)


@compiled
def _squared_in_slice(along_x: Array) -> Array:
    """Take one (y, z) slice through the passes along y and along z. The result is flat, with y varying fastest."""
    ny, nz = along_x.shape
    along_y, transposed = _squared_across_rows(along_x), np.empty((nz, ny), np.int32)
    for y in range(ny):
        for z in range(nz):
            transposed[z, y] = along_y[y, z]
    return _squared_across_rows(transposed).reshape(-1)


@compiled
def _squared_across_rows(squared: Array) -> Array:
    """Return for each entry the minimum, over its column, of an entry plus the square of how many rows off it is."""
    rows, width = squared.shape
    flat, best = squared.reshape(-1), squared.copy().reshape(-1)
    for step in range(1, rows):
        cost, shift, largest = step * step, step * width, np.int32(0)
        for source, lowered in ((flat[shift:], best[:-shift]), (flat[:-shift], best[shift:])):
            for i in range(len(lowered)):
                lowered[i] = _minimum(lowered[i], source[i] + cost)
                largest = np.int32(max(largest, lowered[i]))
        if largest <= cost:  # no farther row can be nearer
            break
    return best.reshape(rows, width)


@inlined
def _minimum(a: int, b: int) -> np.int32:
    """Numba widens integers to 64 bits, which would halve the number in each vector."""
    return min(np.int32(a), np.int32(b))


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

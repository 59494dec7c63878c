"""Solid voxels, for worlds that have no simple shapes. Each brick of 4 x 4 x 4 is the bits of one word."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, row_of

FAR_M = 2.0  # no clearance is looked for beyond this
_WIDEST_GAP = 2  # cells, that `close_gaps` fills
_CLOSING_ROUNDS = 2  # the second joins the cells that the first has added


class Voxels(NamedTuple):
    """An occupancy grid, with its lowest corner and the side of a voxel."""

    corner: Vector
    cell_m: float
    bricks: Array  # (x, y, z) uint64

    @classmethod
    def empty(cls, corner: Vector, cell_m: float, shape: Array) -> "Voxels":
        return cls(corner, cell_m, np.zeros(-(-shape // 4), np.uint64))

    @property
    def box(self) -> Array:
        return np.add(self.corner, [(0, 0, 0), 4 * self.cell_m * np.array(self.bricks.shape)])

    def fill(self, cells: Array) -> None:
        _fill(self.bricks, cells.astype(np.int32, copy=False))

    def close_gaps(self) -> None:
        """Join cells that are up to two apart in any direction, so that no ray slips between a surface's points."""
        for _ in range(_CLOSING_ROUNDS):
            _close_gaps(self.bricks.copy(), self.bricks)

    def cells(self) -> Array:
        return _cells(self.bricks, int(np.bitwise_count(self.bricks).sum()))

    def centres(self) -> Array:
        return (self.cells() + 0.5) * self.cell_m + self.corner

    def are_solid(self, cells: Array) -> Array:
        return _are_solid(self.bricks, cells.astype(np.int32, copy=False))

    def clearance_m(self, points: Array, far_m: float = FAR_M) -> Array:
        return self.cell_m * _distances(self.bricks, (points - self.corner) / self.cell_m, far_m / self.cell_m)

    def shorten(self, ranges_m: Array, origin_W: Array, rays_W: Array, range_m: float) -> None:
        """Shorten each range, in place, to where its ray first meets a voxel."""
        origins = np.atleast_2d((origin_W - self.corner) / self.cell_m)
        _shorten(self.bricks, self.cell_m, ranges_m, origins, rays_W, range_m)


@inlined
def _bit(x: int, y: int, z: int) -> np.uint64:
    return np.uint64(1) << np.uint64((x & 3) << 4 | (y & 3) << 2 | z & 3)


@inlined
def _is_solid(bricks: Array, x: int, y: int, z: int) -> bool:
    if min(x, y, z) < 0 or x >> 2 >= bricks.shape[0] or y >> 2 >= bricks.shape[1] or z >> 2 >= bricks.shape[2]:
        return False
    return bricks[x >> 2, y >> 2, z >> 2] & _bit(x, y, z) != 0


@inlined
def set_cell(bricks: Array, x: int, y: int, z: int) -> None:
    bricks[x >> 2, y >> 2, z >> 2] |= _bit(x, y, z)


@compiled
def _fill(bricks: Array, cells: Array) -> None:
    for i in range(len(cells)):
        x, y, z = cells[i, 0], cells[i, 1], cells[i, 2]
        if 0 <= z < 4 * bricks.shape[2]:
            set_cell(bricks, x, y, z)


@compiled
def _are_solid(bricks: Array, cells: Array) -> Array:
    return np.array([_is_solid(bricks, cells[i, 0], cells[i, 1], cells[i, 2]) for i in range(len(cells))])


@compiled
def _cells(bricks: Array, count: int) -> Array:
    cells, filled = np.empty((count, 3), np.int32), 0
    for (i, j, k), word in np.ndenumerate(bricks):
        for bit in range(64 if word else 0):
            if word >> np.uint64(bit) & np.uint64(1):
                cells[filled, 0], cells[filled, 1], cells[filled, 2] = (
                    4 * i + (bit >> 4),
                    4 * j + (bit >> 2 & 3),
                    4 * k + (bit & 3),
                )
                filled += 1
    return cells


@compiled
def _close_gaps(before: Array, bricks: Array) -> None:
    for (i, j, k), word in np.ndenumerate(before):
        for bit in range(64 if word else 0):
            if not word >> np.uint64(bit) & np.uint64(1):
                continue
            x, y, z = 4 * i + (bit >> 4), 4 * j + (bit >> 2 & 3), 4 * k + (bit & 3)
            for way in range(14, 27):  # one of each pair of opposite directions
                dx, dy, dz = way // 9 - 1, way // 3 % 3 - 1, way % 3 - 1
                widest = _WIDEST_GAP if abs(dx) + abs(dy) + abs(dz) == 1 else _WIDEST_GAP - 1
                for reach in range(1, widest + 2):
                    if _is_solid(before, x + reach * dx, y + reach * dy, z + reach * dz):
                        for step in range(1, reach):
                            set_cell(bricks, x + step * dx, y + step * dy, z + step * dz)
                        break


@inlined
def _squared_to_cube(x: float, y: float, z: float, size: float) -> float:
    """Return the squared distance to a cube, from a place that is given relative to its lowest corner."""
    return max(-x, x - size, 0.0) ** 2 + max(-y, y - size, 0.0) ** 2 + max(-z, z - size, 0.0) ** 2


@compiled
def _distances(bricks: Array, points: Array, far: float) -> Array:
    distances, reach = np.empty(len(points)), far
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        if n:  # it can be no farther than from the last point, plus the way from there
            moved = math.sqrt((x - points[n - 1, 0]) ** 2 + (y - points[n - 1, 1]) ** 2 + (z - points[n - 1, 2]) ** 2)
            reach = min(far, distances[n - 1] + moved + 1e-6)
        best = reach**2
        for i in range(max(math.floor((x - reach) / 4), 0), min(math.floor((x + reach) / 4) + 1, bricks.shape[0])):
            for j in range(max(math.floor((y - reach) / 4), 0), min(math.floor((y + reach) / 4) + 1, bricks.shape[1])):
                for k in range(
                    max(math.floor((z - reach) / 4), 0), min(math.floor((z + reach) / 4) + 1, bricks.shape[2])
                ):
                    word, u, v, w = bricks[i, j, k], x - 4 * i, y - 4 * j, z - 4 * k
                    for bit in range(64 if word and _squared_to_cube(u, v, w, 4.0) < best else 0):
                        if word >> np.uint64(bit) & np.uint64(1):
                            best = min(best, _squared_to_cube(u - (bit >> 4), v - (bit >> 2 & 3), w - (bit & 3), 1.0))
        distances[n] = math.sqrt(best)
    return distances


@inlined
def _leaving(origin: float, inverse: float, cell: int, size: int) -> float:
    """Return how far along a ray it leaves, on one axis, the cube of this size that holds the cell."""
    return ((cell & -size) + (size if inverse > 0 else 0) - origin) * inverse


@compiled
def _shorten(bricks: Array, cell_m: float, ranges_m: Array, origins: Array, rays: Array, range_m: float) -> None:
    inverse = np.empty(3)
    for n in range(len(rays)):
        origin = row_of(origins, min(n, len(origins) - 1))
        along, end = 0.0, min(ranges_m[n], range_m) / cell_m
        for axis in range(3):
            inverse[axis] = 1 / (rays[n, axis] if abs(rays[n, axis]) > 1e-12 else 1e-12)
            one, other = -origin[axis] * inverse[axis], (4 * bricks.shape[axis] - origin[axis]) * inverse[axis]
            along, end = max(along, min(one, other)), min(end, max(one, other))
        while along < end:
            within = along + 1e-6
            x = min(max(int(origin[0] + within * rays[n, 0]), 0), 4 * bricks.shape[0] - 1)
            y = min(max(int(origin[1] + within * rays[n, 1]), 0), 4 * bricks.shape[1] - 1)
            z = min(max(int(origin[2] + within * rays[n, 2]), 0), 4 * bricks.shape[2] - 1)
            word = bricks[x >> 2, y >> 2, z >> 2]
            if word & _bit(x, y, z):
                ranges_m[n] = along * cell_m
                break
            size = 1 if word else 4
            across = min(_leaving(origin[0], inverse[0], x, size), _leaving(origin[1], inverse[1], y, size))
            along = max(within, min(across, _leaving(origin[2], inverse[2], z, size)))

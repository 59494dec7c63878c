"""The true world: a floor with solids, voxels or triangles, and movers. Only simulators and the judge may see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, distance_to_segment, minus, norm, plus, rotate, row_of, vector_at
from nprim_sim_workers.worlds.movers import NO_MOVERS, Movers, to_corner, to_upright
from nprim_sim_workers.worlds.scripted_movers import Mover
from nprim_sim_workers.worlds.surfaces import Surfaces
from nprim_sim_workers.worlds.voxels import Voxels

_BLOCK = 16  # cells to a side, of the larger cubes in which a grid of clearances is filled
_TILE = 4  # and of the smaller


@dataclass(frozen=True, eq=False)
class World:
    """The obstacles above an endless floor at z = 0, in metres. A world generator may give each as a list of rows.

    Attributes:
        cylinders: Upright on the floor, as rows of (x, y, radius, height).
        columns: Boxes on the floor, as rows of (x, y, half length, half width, yaw in radians, height).
        capsules: Rods with round ends in any direction, as rows of (x1, y1, z1, x2, y2, z2, radius).
        voxels: The cubes of a scan or of caves. A user's generator leaves it out.
        boxes: Axis-aligned at any height, as rows of (x, y, z of the centre, half size along x, y and z).
        movers: The obstacles that move. A user's generator gives a list of `Mover`.
        surfaces: The triangles of a mesh or of a Gazebo world. A user's generator leaves it out.
    """

    cylinders: Array = field(default_factory=lambda: np.empty((0, 4)))
    columns: Array = field(default_factory=lambda: np.empty((0, 6)))
    capsules: Array = field(default_factory=lambda: np.empty((0, 7)))
    voxels: Voxels | None = None
    boxes: Array = field(default_factory=lambda: np.empty((0, 6)))
    movers: Movers = NO_MOVERS
    surfaces: Surfaces | None = None

    if TYPE_CHECKING:  # a user's generator may give lists, which become arrays when its world is checked

        def __init__(
            self,
            cylinders: ArrayLike = ...,
            columns: ArrayLike = ...,
            capsules: ArrayLike = ...,
            voxels: Voxels | None = None,
            boxes: ArrayLike = ...,
            movers: Movers | Sequence[Mover] = ...,
            surfaces: Surfaces | None = None,
        ) -> None: ...

    @property
    def solids(self) -> tuple[Array, Array, Array, Array]:
        """The cylinders, the columns, the capsules and the boxes."""
        return self.cylinders, self.columns, self.capsules, self.boxes

    @property
    def terrain(self) -> Voxels | Surfaces | None:
        """What it has of a scan, caves, a mesh or a Gazebo world."""
        return self.voxels or self.surfaces

    def clearance_m(self, points: Array, times_s: ArrayLike | None = None) -> Array:
        """Return each point's distance to the nearest surface, negative inside a solid.

        Args:
            points: (n, 3) The points. A short path is quickest.
            times_s: (n,) A time for each, or one for all. Without it, only what is still counts.
        """
        clearances_m = _clearances(points, *self.solids)
        if self.movers and times_s is not None:
            clearances_m = np.minimum(clearances_m, self.movers.clearance_m(points, times_s))
        return np.minimum(clearances_m, self.terrain.clearance_m(points)) if self.terrain else clearances_m

    def clearance_grid_m(self, first_W: Array, cell_m: float, shape: Array, far_m: float, yaw: float = 0.0) -> Array:
        """Return the distance to the floor and all that is still, up to `far_m`, on a grid from `first_W`.

        The grid's x axis is turned from the world's by `yaw`, in radians.
        """
        heights_m = np.minimum(first_W[2] + cell_m * np.arange(shape[2]), far_m)
        grid = np.tile(heights_m, (shape[0], shape[1], 1))
        _lower_near_solids(grid, first_W, cell_m, far_m, yaw, self.solids)
        if self.terrain:
            R_WG = np.array([[math.cos(yaw), -math.sin(yaw), 0.0], [math.sin(yaw), math.cos(yaw), 0.0], [0, 0, 1]])
            centres_W = first_W + cell_m * np.indices(tuple(shape)).reshape(3, -1).T @ R_WG.T
            np.minimum(grid, self.terrain.clearance_m(centres_W, far_m).reshape(shape), out=grid)
        return grid


@compiled
def column_frame(column: Array, x: float, y: float) -> tuple[float, float]:
    """Return a horizontal vector in the column's own axes."""
    cos, sin = math.cos(column[4]), math.sin(column[4])
    return cos * x + sin * y, cos * y - sin * x


@inlined
def _to_solid(point: Vector, index: int, cylinders: Array, columns: Array, capsules: Array, boxes: Array) -> float:
    """Return the signed distance to one solid. The index counts through the four tables in turn."""
    if index < len(cylinders):
        cylinder = cylinders[index]
        sideways = norm((point[0] - cylinder[0], point[1] - cylinder[1], 0.0)) - cylinder[2]
        return to_corner(sideways, point[2] - cylinder[3])
    if index < len(cylinders) + len(columns):
        column = columns[index - len(cylinders)]
        x, y = column_frame(column, point[0] - column[0], point[1] - column[1])
        return to_corner(to_corner(abs(x) - column[2], abs(y) - column[3]), point[2] - column[5])
    if index < len(cylinders) + len(columns) + len(capsules):
        capsule = capsules[index - len(cylinders) - len(columns)]
        return distance_to_segment(point, vector_at(capsule, 0), vector_at(capsule, 3)) - capsule[6]
    box = boxes[index - len(cylinders) - len(columns) - len(capsules)]
    return to_upright(minus(point, vector_at(box, 0)), vector_at(box, 3), False)


@compiled
def _lower_near_solids(grid: Array, first: Array, cell_m: float, far_m: float, yaw: float, solids: Any) -> None:
    """Work through blocks, tiles and cells, and at each size drop the solids that cannot be the nearest in it."""
    cylinders, columns, capsules, boxes = solids
    axes = (math.cos(yaw), math.sin(yaw), 0.0), (-math.sin(yaw), math.cos(yaw), 0.0), (0.0, 0.0, 1.0)
    lattice, everything = (vector_at(first, 0), axes, cell_m), np.arange(sum([len(table) for table in solids]))
    nx, ny, nz = grid.shape
    for a, b, c in np.ndindex(-(-nx // _BLOCK), -(-ny // _BLOCK), -(-nz // _BLOCK)):
        in_block = _maybe_nearest(everything, (a * _BLOCK, b * _BLOCK, c * _BLOCK), _BLOCK, lattice, far_m, solids)
        for tile in np.ndindex(_BLOCK // _TILE, _BLOCK // _TILE, _BLOCK // _TILE):
            i, j, k = a * _BLOCK + tile[0] * _TILE, b * _BLOCK + tile[1] * _TILE, c * _BLOCK + tile[2] * _TILE
            if not (len(in_block) and i < nx and j < ny and k < nz):
                continue
            for near in _maybe_nearest(in_block, (i, j, k), _TILE, lattice, far_m, solids):
                for x, y, z in np.ndindex(min(_TILE, nx - i), min(_TILE, ny - j), min(_TILE, nz - k)):
                    point = plus(lattice[0], cell_m, rotate(axes, (float(i + x), float(j + y), float(k + z))))
                    distance_m = _to_solid(point, near, cylinders, columns, capsules, boxes)
                    grid[i + x, j + y, k + z] = min(grid[i + x, j + y, k + z], distance_m)


@compiled
def _maybe_nearest(indices: Array, corner: Any, side: int, lattice: Any, far_m: float, solids: Any) -> Array:
    """Return those of the solids that may be the nearest, within `far_m`, to a cell of a cube of cells."""
    (first, axes, cell_m), (cylinders, columns, capsules, boxes), half = lattice, solids, (side - 1) / 2
    centre = plus(first, cell_m, rotate(axes, (corner[0] + half, corner[1] + half, corner[2] + half)))
    to_centre, half_diagonal_m = np.empty(len(indices)), math.sqrt(3) * cell_m * half
    for i in range(len(indices)):
        to_centre[i] = _to_solid(centre, indices[i], cylinders, columns, capsules, boxes)
    nearest_m = to_centre.min() if len(indices) else far_m
    return indices[to_centre <= min(nearest_m + half_diagonal_m, far_m) + half_diagonal_m]


@compiled
def _clearances(points: Array, cylinders: Array, columns: Array, capsules: Array, boxes: Array) -> Array:
    first = row_of(points, 0)
    extent = 0.0
    clearances = np.empty(len(points))
    for i in range(len(points)):
        extent = max(extent, norm(minus(row_of(points, i), first)))
        clearances[i] = points[i, 2]
    nearest_to_first = first[2]
    for index in range(len(cylinders) + len(columns) + len(capsules) + len(boxes)):
        to_first = _to_solid(first, index, cylinders, columns, capsules, boxes)
        nearest_to_first = min(nearest_to_first, to_first)
        if to_first <= nearest_to_first + 2 * extent:  # or else it cannot be the nearest to any of the points
            for i in range(len(points)):
                distance = _to_solid(row_of(points, i), index, cylinders, columns, capsules, boxes)
                clearances[i] = min(clearances[i], distance)
    return clearances

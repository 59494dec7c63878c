"""A voxel grid round a course, and A* on it. Outside the grid is blocked, which is how these planners get the fence."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, row_of, store
from nprim_models.errors import NprimError
from nprim_models.planners.protocol import Briefing

_AROUND_M = (15.0, 15.0, 7.0)  # how far the grid reaches beyond the start and the goal
_MAX_CELLS = 400_000_000  # a byte each, to bound the memory
_TILE = 32  # the search looks a node up by its cell, modulo this
Cell = tuple[int, int, int]


class Grid(NamedTuple):
    origin: Vector
    cell_m: float
    blocked: Array  # (x, y, z) uint8


def box_around(briefing: Briefing, start: Array, goal: Array, inside_m: float) -> Array:
    """Return the (2, 3) corners of a box round the start and the goal that stays `inside_m` within the fence."""
    low = np.maximum(np.minimum(start, goal) - _AROUND_M, np.add(briefing.fence.min, inside_m))
    high = np.minimum(np.maximum(start, goal) + _AROUND_M, np.subtract(briefing.fence.max, inside_m))
    return np.array([low, high])


def grid_around(briefing: Briefing, start: Array, goal: Array, cell_m: float, inside_m: float) -> Grid:
    low, high = box_around(briefing, start, goal, inside_m)
    shape = np.maximum((high - low) / cell_m + 1e-6, 1).astype(int)
    if math.prod(shape.tolist()) > _MAX_CELLS:
        raise NprimError("the course is too large for this planner's fixed map")
    return Grid(tuple(low.tolist()), cell_m, np.zeros(shape, np.uint8))


@compiled
def cell_of(origin: Vector, cell_m: float, point: Vector) -> Cell:
    x, y, z = (point[0] - origin[0]) / cell_m, (point[1] - origin[1]) / cell_m, (point[2] - origin[2]) / cell_m
    return math.floor(x), math.floor(y), math.floor(z)


@compiled
def centre_of(origin: Vector, cell_m: float, cell: Cell) -> Vector:
    return (
        origin[0] + (cell[0] + 0.5) * cell_m,
        origin[1] + (cell[1] + 0.5) * cell_m,
        origin[2] + (cell[2] + 0.5) * cell_m,
    )


@compiled
def is_within(shape: Cell, cell: Cell) -> bool:
    return 0 <= cell[0] < shape[0] and 0 <= cell[1] < shape[1] and 0 <= cell[2] < shape[2]


@inlined
def is_blocked(grid: Grid, point: Vector) -> bool:
    cell = cell_of(grid.origin, grid.cell_m, point)
    return not is_within(grid.blocked.shape, cell) or grid.blocked[cell] != 0


@compiled
def first_blocked(grid: Grid, points: Array) -> int:
    """Return the index of the first point that is blocked, or the number of points if none is."""
    for i in range(len(points)):
        if is_blocked(grid, row_of(points, i)):
            return i
    return len(points)


@compiled
def search(grid: Grid, start: Vector, goal: Vector, diagonal: bool, longest_m: float, max_nodes: int) -> Array:
    """A* over 26 neighbours, to the goal or until a path is this long. Gives cell centres, or none if it fails.

    The heuristic is the diagonal distance or the Euclidean one. The node budget stands for a time limit.
    """
    first, last = cell_of(grid.origin, grid.cell_m, start), cell_of(grid.origin, grid.cell_m, goal)
    capacity, blocked = max_nodes + 27, grid.blocked
    cells, costs, parents = np.empty((capacity, 3), np.int64), np.empty(capacity), np.empty(capacity, np.int64)
    closed, numbers = np.empty(capacity, np.bool_), np.full(_TILE**3, -1, np.int32)
    chained = np.empty(capacity, np.int32)  # the node before it in the same place of `numbers`
    store(cells[0], 0, first)
    numbers[_slot(first)], chained[0], costs[0], parents[0], closed[0], count, queue = (
        0,
        -1,
        0.0,
        -1,
        False,
        1,
        [(0.0, 0)],
    )
    while queue and count < max_nodes:
        node = heapq.heappop(queue)[1]
        if closed[node]:
            continue
        closed[node], (x, y, z) = True, _cell(cells, node)
        if (x, y, z) == last or costs[node] * grid.cell_m >= longest_m:
            return _centres_to(grid, cells, parents, node)
        for dx in range(-1, 2):
            for dy in range(-1, 2):
                for dz in range(-1, 2):
                    cell = (x + dx, y + dy, z + dz)
                    if not is_within(blocked.shape, cell) or blocked[cell]:
                        continue
                    number = numbers[_slot(cell)] + 0  # in 64 bits, as the queue holds it
                    while number >= 0 and _cell(cells, number) != cell:
                        number = chained[number]
                    if number < 0:
                        number, count = count, count + 1
                        cells[number, 0], cells[number, 1], cells[number, 2] = cell
                        chained[number], numbers[_slot(cell)] = numbers[_slot(cell)], number
                        costs[number], closed[number] = np.inf, False
                    cost = costs[node] + math.sqrt(dx * dx + dy * dy + dz * dz)
                    if cost < costs[number] and not closed[number]:
                        costs[number], parents[number] = cost, node
                        heapq.heappush(queue, (cost + 1.0001 * _cells_apart(cell, last, diagonal), number))
    return np.empty((0, 3))


@compiled
def _slot(cell: Cell) -> int:
    return (cell[0] % _TILE * _TILE + cell[1] % _TILE) * _TILE + cell[2] % _TILE


@inlined
def _cell(cells: Array, node: int) -> Cell:
    return cells[node, 0], cells[node, 1], cells[node, 2]


@compiled
def _centres_to(grid: Grid, cells: Array, parents: Array, node: int) -> Array:
    path = [node]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    centres = np.empty((len(path), 3))
    for i, step in enumerate(path[::-1]):
        store(centres[i], 0, centre_of(grid.origin, grid.cell_m, _cell(cells, step)))
    return centres


@compiled
def _cells_apart(one: Cell, other: Cell, diagonal: bool) -> float:
    """Return the heuristic, in cells."""
    x, y, z = abs(one[0] - other[0]), abs(one[1] - other[1]), abs(one[2] - other[2])
    if not diagonal:
        return math.sqrt(x * x + y * y + z * z)
    shortest, longest = min(x, y, z), max(x, y, z)
    middle = x + y + z - shortest - longest
    return math.sqrt(3) * shortest + math.sqrt(2) * (middle - shortest) + longest - middle

"""A* on a level grid, in which whatever has not been mapped counts as open: flying there will show."""

import heapq
import math

import numpy as np

from nprim_flight.mapping.obstacles import KEPT_WITHIN_M
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.planners.fence import Fence

_CELL_M = 0.15  # the side of a cell: the default aircraft's radius
_COMFORT_M = 0.5  # beyond what it must keep off; nearer cells cost more
_BORDER_M = 2.0  # round all that is mapped, so that there is always a way round the outside
_LOOK_AHEAD_M = 7.0  # the farthest that a waypoint lies
_MIN_AHEAD_M = 1.0  # the nearest that a waypoint lies, even if the line to it is not open


def find_waypoint(
    points: Array, start: Array, goal: Array, arrival_m: float, fence: Fence, keep_off_m: float
) -> Array | None:
    """The farthest place on the best way to the goal that lies in a straight, open line; all in two dimensions."""
    reach_m = KEPT_WITHIN_M + _BORDER_M
    target = start + (goal - start) * reach_m / max(reach_m, math.dist(start, goal))
    known = np.vstack([points, start, target])
    low = np.maximum(known.min(axis=0) - _BORDER_M, np.minimum(np.add(fence.min[:2], keep_off_m), start))
    high = np.minimum(known.max(axis=0) + _BORDER_M, np.maximum(np.subtract(fence.max[:2], keep_off_m), start))
    shape = ((high - low) / _CELL_M).astype(int) + 1
    clearance_m = _clearance_field((points - low) / _CELL_M, shape[0], shape[1], keep_off_m + _COMFORT_M) - keep_off_m
    first = np.minimum(((start - low) / _CELL_M).round().astype(int), shape - 1)
    cells = _search(clearance_m, first[0], first[1], (target - low) / _CELL_M, max(arrival_m / _CELL_M, 1.0))
    if not len(cells):
        return None
    farthest = _farthest_in_line(clearance_m, cells)
    return goal if farthest == len(cells) - 1 and math.dist(start, goal) < reach_m else low + cells[farthest] * _CELL_M


@compiled
def _clearance_field(points: Array, width: int, height: int, max_m: float) -> Array:
    """Each cell's distance to the nearest point, up to `max_m`."""
    squared = np.full((width, height), (max_m / _CELL_M) ** 2)
    span = math.ceil(max_m / _CELL_M)
    for x, y in points:
        for i in range(max(0, int(x) - span), min(width, int(x) + span + 2)):
            for j in range(max(0, int(y) - span), min(height, int(y) + span + 2)):
                squared[i, j] = min(squared[i, j], (i - x) ** 2 + (j - y) ** 2)
    return np.sqrt(squared) * _CELL_M


@compiled
def _search(clearance_m: Array, start_x: int, start_y: int, goal: Array, arrival: float) -> Array:
    """(n, 2) cells from the start to near the goal; none if there is no way."""
    width, height = clearance_m.shape
    costs, parents = np.full((width, height), np.inf), np.full((width, height), -1)
    done = np.zeros((width, height), np.bool_)
    costs[start_x, start_y] = 0.0
    frontier = [(0.0, start_x * height + start_y)]
    while frontier:
        index = heapq.heappop(frontier)[1]
        x, y = index // height, index % height
        if done[x, y]:
            continue
        done[x, y] = True
        if math.hypot(x - goal[0], y - goal[1]) <= arrival:
            return _trace_back(parents, index)
        for i in range(max(0, x - 1), min(width, x + 2)):
            for j in range(max(0, y - 1), min(height, y + 2)):
                if (
                    clearance_m[i, j] < 0 and clearance_m[i, j] <= clearance_m[x, y]
                ):  # a start inside the margin may climb out
                    continue
                cost = costs[x, y] + math.hypot(i - x, j - y) * (1 + 4 * (1 - clearance_m[i, j] / _COMFORT_M) ** 2)
                if cost < costs[i, j]:
                    costs[i, j], parents[i, j] = cost, index
                    heapq.heappush(frontier, (cost + math.hypot(i - goal[0], j - goal[1]), i * height + j))
    return np.empty((0, 2), np.int64)


@compiled
def _trace_back(parents: Array, index: int) -> Array:
    height = parents.shape[1]
    cells = np.empty((parents.size, 2), np.int64)
    first = len(cells)
    while index >= 0:
        first -= 1
        cells[first, 0], cells[first, 1] = index // height, index % height
        index = parents[index // height, index % height]
    return cells[first:]


@compiled
def _farthest_in_line(clearance_m: Array, cells: Array) -> int:
    """A line counts as open if it has nearly as much clearance as the way itself has up to there."""
    x, y = cells[0, 0], cells[0, 1]
    farthest, tightest_m = 0, 0.6 * _COMFORT_M
    for k in range(len(cells)):
        dx, dy = cells[k, 0] - x, cells[k, 1] - y
        ahead_m = math.hypot(dx, dy) * _CELL_M
        if ahead_m > _LOOK_AHEAD_M:
            break
        tightest_m = min(tightest_m, clearance_m[cells[k, 0], cells[k, 1]])
        steps = max(abs(dx), abs(dy), 1)
        for step in range(steps + 1):
            if clearance_m[round(x + dx * step / steps), round(y + dy * step / steps)] < tightest_m - 0.05:
                break
        else:
            farthest = k
        if ahead_m <= _MIN_AHEAD_M:
            farthest = k
    return farthest

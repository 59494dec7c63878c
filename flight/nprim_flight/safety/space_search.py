"""A* in three dimensions, for terrain that no level slice describes. It climbs no more steeply than the sensor sees."""

import heapq
import math

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.planners.fence import Fence

REACH_M = np.array([15.0, 15.0, 6.0])  # of the searched box, to each side of the aircraft along x, y and z
_WIDE_M = 0.4  # a cell's width
_TALL_M = 0.15  # a cell's height: one step along and one up make 21 degrees
_COMFORT_M = 0.5  # beyond the required clearance; nearer cells cost more
_LOOK_AHEAD_M = 6.0  # the farthest that a waypoint lies
_MIN_AHEAD_M = 1.0  # the nearest that a waypoint lies, even if the line to it is not open
_CLIMB_COST_M = 0.3  # added for each step up or down
_TURN_COST_M = 3.0  # added for a sharp turn, or the way would zigzag up on the spot, into unseen space
_MAX_NODES = 20_000  # the budget of one search
_GREED = 1.3  # the weight of the heuristic, as in weighted A*


def find_waypoint_in_space(
    points: Array, start: Array, goal: Array, arrival_m: float, fence: Fence, keep_off_m: float
) -> Array | None:
    """The farthest place in a straight, open line on the best way toward the goal. Unmapped space counts as open."""
    size = np.array([_WIDE_M, _WIDE_M, _TALL_M])
    below = np.clip(start - np.add(fence.min, keep_off_m), 0, REACH_M) // size
    # Ground that gave no return is not a way through.
    below[2] = min(
        below[2], (start[2] - min(start[2], goal[2], points[:, 2].min(initial=np.inf) + keep_off_m)) // _TALL_M
    )
    above = np.clip(np.subtract(fence.max, keep_off_m) - start, 0, REACH_M) // size
    low, shape = start - below * size, (below + above + 1).astype(int)
    clearance_m = _clearance_field(points - low, shape[0], shape[1], shape[2], keep_off_m + _COMFORT_M) - np.float32(
        keep_off_m
    )
    target = start + (goal - start) * min(1.0, *REACH_M / np.maximum(np.abs(goal - start), 1e-9))
    is_near = math.dist(target, goal) < 1e-6
    cells = _search(clearance_m, below.astype(np.int64), target - low, max(arrival_m if is_near else 3.0, _WIDE_M))
    if len(cells) < 2:
        return goal if len(cells) else None
    farthest = _farthest_in_line(clearance_m, cells)
    waypoint = low + cells[farthest] * size
    return goal if math.dist(waypoint, goal) <= max(arrival_m, _WIDE_M) else waypoint


@compiled
def _clearance_field(points: Array, width: int, depth: int, height: int, max_m: float) -> Array:
    """Each cell's distance to the nearest point, up to `max_m`."""
    squared = np.full((width, depth, height), max_m**2, np.float32)
    for x, y, z in points:
        for i in range(max(0, math.ceil((x - max_m) / _WIDE_M)), min(width, math.floor((x + max_m) / _WIDE_M) + 1)):
            for j in range(max(0, math.ceil((y - max_m) / _WIDE_M)), min(depth, math.floor((y + max_m) / _WIDE_M) + 1)):
                level = (i * _WIDE_M - x) ** 2 + (j * _WIDE_M - y) ** 2
                for k in range(
                    max(0, math.ceil((z - max_m) / _TALL_M)), min(height, math.floor((z + max_m) / _TALL_M) + 1)
                ):
                    squared[i, j, k] = min(squared[i, j, k], level + (k * _TALL_M - z) ** 2)
    return np.sqrt(squared)


@compiled
def _search(clearance_m: Array, start: Array, goal: Array, arrival_m: float) -> Array:
    """(n, 3) cells to near the goal, or to the best place once the budget is spent; none if there is no way."""
    width, depth, height = clearance_m.shape
    clearances_m = clearance_m.ravel()
    costs, parents = np.full(clearances_m.size, np.inf, np.float32), np.full(clearances_m.size, -1, np.int32)
    done, index, left = (
        np.zeros(clearances_m.size, np.bool_),
        (start[0] * depth + start[1]) * height + start[2],
        _MAX_NODES,
    )
    costs[index], frontier = 0.0, [(0.0, index)]
    while left:
        if not frontier:
            return np.empty((0, 3), np.int64)
        index = heapq.heappop(frontier)[1]
        if done[index]:
            continue
        done[index], left = True, left - 1
        x, y, z = index // (depth * height), index // height % depth, index % height
        if (x * _WIDE_M - goal[0]) ** 2 + (y * _WIDE_M - goal[1]) ** 2 + (z * _TALL_M - goal[2]) ** 2 <= arrival_m**2:
            break
        parent = parents[index]
        came_x, came_y = x - parent // (depth * height), y - parent // height % depth
        for i in range(max(0, x - 1), min(width, x + 2)):
            for j in range(max(0, y - 1), min(depth, y + 2)):
                for k in range(max(0, z - 1), min(height, z + 2) if i != x or j != y else 0):
                    other = (i * depth + j) * height + k
                    if done[other] or (clearances_m[other] < 0 and clearances_m[other] <= clearances_m[index]):
                        continue
                    step_m = _WIDE_M * math.hypot(i - x, j - y) + _CLIMB_COST_M * abs(k - z)
                    if parent >= 0 and (i - x) * came_x + (j - y) * came_y <= 0:
                        step_m += _TURN_COST_M
                    cost = costs[index] + step_m * (1 + 4 * (1 - clearances_m[other] / _COMFORT_M) ** 2)
                    if cost < costs[other]:
                        costs[other], parents[other] = cost, index
                        level_m, layers = (
                            math.hypot(i * _WIDE_M - goal[0], j * _WIDE_M - goal[1]),
                            abs(k - goal[2] / _TALL_M),
                        )
                        to_go_m = max(level_m, layers * _WIDE_M) + layers * _CLIMB_COST_M
                        heapq.heappush(frontier, (cost + _GREED * to_go_m, other))
    way = [index]
    while parents[way[-1]] >= 0:
        way.append(np.int64(parents[way[-1]]))
    indices = np.array(way[::-1])
    return np.column_stack((indices // (depth * height), indices // height % depth, indices % height))


@compiled
def _farthest_in_line(clearance_m: Array, cells: Array) -> int:
    """A line counts as open if it has nearly as much clearance as the way itself has up to there, and is no steeper."""
    farthest, tightest_m = 1, 0.6 * _COMFORT_M
    for k in range(len(cells)):
        dx, dy, dz = cells[k] - cells[0]
        if math.hypot(dx, dy) * _WIDE_M > _LOOK_AHEAD_M or abs(dz) > math.hypot(dx, dy):
            break
        tightest_m, steps = (
            min(tightest_m, clearance_m[cells[k, 0], cells[k, 1], cells[k, 2]]),
            max(abs(dx), abs(dy), 1),
        )
        min_m = np.inf
        for step in range(steps + 1):
            x, y, z = cells[0] + (cells[k] - cells[0]) * step / steps
            min_m = min(min_m, clearance_m[round(x), round(y), round(z)])
        if min_m >= tightest_m - 0.05 or math.hypot(dx, dy) * _WIDE_M <= _MIN_AHEAD_M:
            farthest = max(k, 1)
    return farthest

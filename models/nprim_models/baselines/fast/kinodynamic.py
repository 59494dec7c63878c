"""A* over positions and velocities, whose edges are constant accelerations."""

import heapq
import math

import numpy as np

from nprim_models.baselines.voxels import Grid, cell_of, is_blocked
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store, times, vector_at

# These are the authors' values.
_TIME_WEIGHT = 10.0  # the cost of a second, against squared acceleration
_HEURISTIC_WEIGHT = 5 * 2.0001
_EDGE_S = 0.6  # the duration of a motion primitive
_FIRST_EDGE_S = 0.8  # the longest first edge, which keeps the present acceleration
_FIRST_EDGES = 20  # durations that are tried for it
_EDGE_SAMPLES = 5  # collision checks along an edge
_SHOT_SAMPLES = 10  # likewise along the analytic cubic to the goal
_MAX_NODES = 100_000
_NEAR_GOAL_M = 1.0  # on each axis; from there that cubic is tried

# The columns of a node's row, and their number.
_POSITION, _VELOCITY, _INPUT, _DURATION, _COST, _SCORE, _PARENT, _CLOSED, _WIDTH = 0, 3, 6, 9, 10, 11, 12, 13, 14


@compiled
def cost_to_go(offset: Vector, velocity: Vector, speed_mps: float) -> tuple[float, float]:
    """Return the minimum cost of a cubic that comes to rest this far off, and its duration."""
    a, b, c = 12 * dot(offset, offset), -12 * dot(velocity, offset), 4 * dot(velocity, velocity)
    shortest_s = max(abs(offset[0]), abs(offset[1]), abs(offset[2]), 1e-6) / (speed_mps / 2)
    # Newton's method, from above, on the quartic whose largest root is the cost's last minimum.
    T = 1e-6 + 2 * max(
        math.sqrt(c / _TIME_WEIGHT), (2 * abs(b) / _TIME_WEIGHT) ** (1 / 3), (3 * a / _TIME_WEIGHT) ** 0.25
    )
    for _ in range(30):
        slope = 4 * _TIME_WEIGHT * T**3 - 2 * c * T - 2 * b
        step = (_TIME_WEIGHT * T**4 - c * T**2 - 2 * b * T - 3 * a) / slope
        if shortest_s > T or slope <= 0 or abs(step) < 1e-6:
            break
        T -= step
    T, S = max(T, shortest_s), shortest_s
    late, early = a / T**3 + b / T**2 + c / T + _TIME_WEIGHT * T, a / S**3 + b / S**2 + c / S + _TIME_WEIGHT * S
    return (late, T) if late < early else (early, S)


@compiled
def search(
    grid: Grid, start: Array, goal: Vector, limits: tuple[float, float], horizon_m: float, keeps_acceleration: bool
) -> tuple[Array, Array, bool]:
    """Return the path as cubics (n, 4, 3), their durations, and whether it ends on the goal. It is empty on failure."""
    nodes, count, origin = np.empty((_MAX_NODES, _WIDTH)), 1, row_of(start, 0)
    nodes[0], nodes[0, _PARENT] = 0.0, -1
    nodes[0, :_INPUT] = start[:2].ravel()
    numbers, queue = {cell_of(grid.origin, grid.cell_m, origin): 0}, [(0.0, 0)]
    while queue and count < _MAX_NODES - 125:
        node = heapq.heappop(queue)[1]
        position, velocity = vector_at(nodes[node], _POSITION), vector_at(nodes[node], _VELOCITY)
        offset = minus(goal, position)
        if max(abs(offset[0]), abs(offset[1]), abs(offset[2])) <= _NEAR_GOAL_M:
            return _path(nodes, node, _shot(grid, position, velocity, offset, limits[0]))
        if norm(minus(position, origin)) >= horizon_m:
            return _path(nodes, node, (np.empty((0, 4, 3)), 0.0))
        nodes[node, _CLOSED], is_first, siblings_from = 1.0, keeps_acceleration and node == 0, count
        for edge in range(_FIRST_EDGES if is_first else 125):
            control = times(limits[1] / 2, (edge // 25 - 2.0, edge // 5 % 5 - 2.0, edge % 5 - 2.0))
            control, duration_s = (
                (row_of(start, 2), _FIRST_EDGE_S * (edge + 1) / _FIRST_EDGES) if is_first else (control, _EDGE_S)
            )
            end, speed = _after(position, velocity, control, duration_s), plus(velocity, duration_s, control)
            if max(abs(speed[0]), abs(speed[1]), abs(speed[2])) > limits[0]:
                continue
            cell = cell_of(grid.origin, grid.cell_m, end)
            number = numbers[cell] if cell in numbers else count  # noqa: SIM401  Numba's `get` gives an optional.
            if number < count and nodes[number, _CLOSED]:
                continue
            is_clear = True
            for sample in range(1, _EDGE_SAMPLES + 1):
                is_clear = is_clear and not is_blocked(
                    grid, _after(position, velocity, control, duration_s * sample / _EDGE_SAMPLES)
                )
            if not is_clear:
                continue
            cost = nodes[node, _COST] + (dot(control, control) + _TIME_WEIGHT) * duration_s
            score = cost + _HEURISTIC_WEIGHT * cost_to_go(minus(goal, end), speed, limits[0])[0]
            if number == count:
                numbers[cell], count = count, count + 1
                heapq.heappush(queue, (score, number))
            elif score >= nodes[number, _SCORE] if number >= siblings_from else cost >= nodes[number, _COST]:
                continue
            store(nodes[number], 0, (*end, *speed, *control, duration_s, cost, score, float(node), 0.0))
    return np.empty((0, 4, 3)), np.empty(0), False


@compiled
def _after(position: Vector, velocity: Vector, control: Vector, time_s: float) -> Vector:
    return plus(plus(position, time_s, velocity), time_s**2 / 2, control)


@compiled
def _shot(grid: Grid, position: Vector, velocity: Vector, offset: Vector, speed_mps: float) -> tuple[Array, float]:
    """Return one cubic to rest on the goal and its duration, or no cubic if it collides."""
    T = cost_to_go(offset, velocity, speed_mps)[1]
    square, cube = plus(times(3 / T**2, offset), -2 / T, velocity), plus(times(-2 / T**3, offset), 1 / T**2, velocity)
    for sample in range(1, _SHOT_SAMPLES + 1):
        t = T * sample / _SHOT_SAMPLES
        if is_blocked(grid, plus(_after(position, velocity, times(2.0, square), t), t**3, cube)):
            return np.empty((0, 4, 3)), 0.0
    return np.array([position, velocity, square, cube]).reshape(1, 4, 3), T


@compiled
def _path(nodes: Array, node: int, shot: tuple[Array, float]) -> tuple[Array, Array, bool]:
    chain = [node]
    while nodes[chain[-1], _PARENT] >= 0:
        chain.append(int(nodes[chain[-1], _PARENT]))
    edges = len(chain) - 1
    cubics, durations_s = np.zeros((edges + len(shot[0]), 4, 3)), np.full(edges + len(shot[0]), shot[1])
    cubics[edges:] = shot[0]
    for edge in range(edges):
        parent, child = nodes[chain[edges - edge]], nodes[chain[edges - edge - 1]]
        cubics[edge, 0], cubics[edge, 1] = parent[_POSITION:_VELOCITY], parent[_VELOCITY:_INPUT]
        cubics[edge, 2], durations_s[edge] = child[_INPUT:_DURATION] / 2, child[_DURATION]
    return cubics, durations_s, len(shot[0]) > 0

"""The true clearance and the cost-to-go, on a grid that lies along one leg of a course."""

import math

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, vector_at
from nprim_models.planners.fence import Fence
from nprim_models.primitives.velocity_changes import TOP_SPEED
from nprim_sim_workers.teacher.costs import Weights, nearness_s
from nprim_sim_workers.worlds.world import World

CELL_M = 0.2  # interpolation then misjudges a wire's clearance by under 3 cm
FAR_M = 1.3  # clearance is not measured beyond this
_BEYOND_M = np.array([4.0, 8.0, 2.4])  # how far the grid reaches past the leg: along it, to its sides, up and down
_EXACT_M = 1.0  # around the goal, the cost-to-go is the straight distance
_RESOLVED_M = 0.06  # of further required clearance, as gusts bring, which may close the gaps that it leads through
_WALL_S = 40.0  # for each metre through an obstacle: dearer than any detour within the grid, but finite
_MAX_ROUNDS = 6  # of sweeps; one is enough for a forest, and each further one rounds another dead end
_SETTLED_S = 0.05  # a round that changes the start's cost-to-go by less is the last
_DIRECT_SHARE = 1.08  # of the straight cost: a start that costs less lies in no dead end


class Field:
    """The still world around a leg, on cells whose x axis points along it.

    Attributes:
        R_WG: The axes of the grid.
        first_W: The centre of its first cell.
        clearance_m: The distance from each cell to the nearest surface or wall of the fence.
    """

    def __init__(self, world: World, fence: Fence, start_W: Array, goal_W: Array, weights: Weights) -> None:
        east, north, up = (goal_W - start_W).tolist()
        yaw = math.atan2(north, east)
        cos, sin = math.cos(yaw), math.sin(yaw)
        self.R_WG = np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
        # The goal lies on a cell's centre, so that the solution is exact along the leg.
        low = np.floor((np.array([-math.hypot(east, north), 0.0, min(-up, 0.0)]) - _BEYOND_M) / CELL_M)
        high = np.ceil((np.array([0.0, 0.0, max(-up, 0.0)]) + _BEYOND_M) / CELL_M)
        low[2] = min(max(low[2], math.floor((max(fence.min[2], 0.0) - goal_W[2]) / CELL_M) - 1), -1)
        high[2] = max(min(high[2], math.ceil((fence.max[2] - goal_W[2]) / CELL_M) + 1), 1)
        self.first_W, shape = goal_W + self.R_WG @ (CELL_M * low), (high - low + 1).astype(int)
        self.clearance_m = world.clearance_grid_m(self.first_W, CELL_M, shape, FAR_M, yaw).astype(np.float32)
        _lower_to_fence(self.clearance_m, self.first_W, self.R_WG, fence.min, fence.max)
        start = np.rint(self.in_cells(start_W)).astype(int).clip(0, shape - 1)
        self._ends, self._weights = (tuple((-low).tolist()), tuple(start.tolist())), weights
        self._solved_for_m = -math.inf

    def in_cells(self, place_W: Array) -> Array:
        """Return a place in the grid's own coordinates."""
        return (place_W - self.first_W) @ self.R_WG / CELL_M

    def cost_to_go_s(self, required_m: float) -> Array:
        """Return the least cost from each cell to the goal. It is solved again if the required clearance has grown."""
        if required_m > self._solved_for_m + _RESOLVED_M:
            self._solved_for_m = required_m
            self._cost_to_go_s = _cost_to_go(self.clearance_m, *self._ends, required_m, self._weights)
        return self._cost_to_go_s


@inlined
def read(grid: Array, place: Vector) -> float:
    """Interpolate a grid at a place that is given in cells. Outside it, the nearest cells are read."""
    x = min(max(place[0], 0.0), grid.shape[0] - 1.001)
    y = min(max(place[1], 0.0), grid.shape[1] - 1.001)
    z = min(max(place[2], 0.0), grid.shape[2] - 1.001)
    i, j, k, one = np.uint32(x), np.uint32(y), np.uint32(z), np.uint32(1)
    x, y, z = x - i, y - j, z - k
    a = grid[i, j, k] + z * (grid[i, j, k + one] - grid[i, j, k])
    b = grid[i, j + one, k] + z * (grid[i, j + one, k + one] - grid[i, j + one, k])
    c = grid[i + one, j, k] + z * (grid[i + one, j, k + one] - grid[i + one, j, k])
    d = grid[i + one, j + one, k] + z * (grid[i + one, j + one, k + one] - grid[i + one, j + one, k])
    return (1 - x) * (a + y * (b - a)) + x * (c + y * (d - c))


@compiled
def _lower_to_fence(grid: Array, first_W: Array, R_WG: Array, low: Vector, high: Vector) -> None:
    along, across = (R_WG[0, 0], R_WG[1, 0], 0.0), (R_WG[0, 1], R_WG[1, 1], 0.0)
    for i, j in np.ndindex(grid.shape[:2]):
        x, y, z = plus(plus(vector_at(first_W, 0), CELL_M * i, along), CELL_M * j, across)
        level_m = min(x - low[0], high[0] - x, y - low[1], high[1] - y)
        for k in range(grid.shape[2]):
            grid[i, j, k] = min(grid[i, j, k], level_m, z + CELL_M * k - low[2], high[2] - z - CELL_M * k)


@compiled
def _cost_to_go(
    clearance_m: Array, goal: Vector, start: tuple[int, int, int], required_m: float, weights: Weights
) -> Array:
    """Solve the eikonal equation by fast sweeping. Dijkstra on a grid would favour its axes by several per cent."""
    nx, ny, nz = clearance_m.shape
    free_s, steps_s = CELL_M * (1 / TOP_SPEED + weights.length_s), np.empty(clearance_m.shape, np.float32)
    costs_s = np.full((nx + 2, ny + 2, nz + 2), 1e6, np.float32)
    for i, j, k in np.ndindex(nx, ny, nz):
        steps_s[i, j, k] = free_s + CELL_M * nearness_s(weights, float(clearance_m[i, j, k]) - required_m, _WALL_S)
        if abs(i - goal[0]) * CELL_M <= _EXACT_M:
            cells = norm(minus((float(i), float(j), float(k)), goal))
            if cells * CELL_M <= _EXACT_M:
                costs_s[i + 1, j + 1, k + 1] = free_s * cells
    before_s = np.inf
    for rounds in range(_MAX_ROUNDS):
        for sweep in range(8 if rounds else 4):  # most of a leg is solved by sweeping back from its goal
            _sweep(costs_s, steps_s, sweep < 4, sweep & 1 > 0, sweep & 2 > 0)
        start_s = costs_s[start[0] + 1, start[1] + 1, start[2] + 1]
        straight_s = free_s * norm(minus((float(start[0]), float(start[1]), float(start[2])), goal))
        if rounds == 0:
            for sweep in range(4):  # the few cells beyond the goal
                _sweep(costs_s[int(goal[0]) :], steps_s[int(goal[0]) :], False, sweep & 1 > 0, sweep & 2 > 0)
        if before_s - start_s < _SETTLED_S or start_s < _DIRECT_SHARE * straight_s:
            break
        before_s = start_s
    return costs_s[1:-1, 1:-1, 1:-1].copy()


@compiled
def _sweep(costs_s: Array, steps_s: Array, x_falls: bool, y_falls: bool, z_falls: bool) -> None:
    nx, ny, nz = steps_s.shape
    for x in range(nx):
        i = nx - x if x_falls else x + 1
        for y in range(ny):
            j = ny - y if y_falls else y + 1
            for z in range(nz):
                k = nz - z if z_falls else z + 1
                a = np.float64(min(costs_s[i - 1, j, k], costs_s[i + 1, j, k]))
                b = np.float64(min(costs_s[i, j - 1, k], costs_s[i, j + 1, k]))
                c = np.float64(min(costs_s[i, j, k - 1], costs_s[i, j, k + 1]))
                a, b, c = min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)
                step_s = steps_s[i - 1, j - 1, k - 1]
                cost_s = a + step_s
                if cost_s > b:
                    cost_s = (a + b + math.sqrt(2 * step_s**2 - (a - b) ** 2)) / 2
                    if cost_s > c:
                        spread = (a - b) ** 2 + (a - c) ** 2 + (b - c) ** 2
                        cost_s = (a + b + c + math.sqrt(max(3 * step_s**2 - spread, 0.0))) / 3
                costs_s[i, j, k] = min(costs_s[i, j, k], cost_s)

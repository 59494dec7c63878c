"""SUPER's map: one hit occupies a voxel for good, and a coarser grid holds the inflation."""

from functools import cache

import numpy as np

from nprim_models.baselines.settings import Super
from nprim_models.baselines.voxels import Grid, cell_of, centre_of, grid_around, is_within
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, distance_to_segment, minus, norm, row_of, vector_at
from nprim_models.planners.protocol import Briefing
from nprim_models.scan import Scan, Sensor

SENSOR = Sensor(range_m=15.0, rate_hz=10.0, columns=160, rows=92)
_NEAREST_M = 0.5  # nearer returns are dropped
_ESCAPE_M = 3.0  # how far from a blocked point a free cell is looked for


@cache
def _ball(reach: int) -> Array:
    """Return the offsets of the cells within this many, nearest first."""
    offsets = np.indices((2 * reach + 1,) * 3).reshape(3, -1).T - reach
    squared = (offsets**2).sum(axis=1)
    return offsets[np.argsort(squared, kind="stable")[: (squared <= reach**2).sum()]]


class Occupancy:
    def __init__(self, briefing: Briefing, settings: Super, start: Array, goal: Array) -> None:
        self.fine = grid_around(briefing, start, goal, settings.cell_m, 0.0)
        self.inflated = grid_around(briefing, start, goal, 2 * settings.cell_m, settings.radius_m)
        corners = np.add(self.fine.origin, [(0, 0, 0), settings.cell_m * np.array(self.fine.blocked.shape)])
        self.bounds = corners + np.array([[settings.radius_m], [-settings.radius_m]])  # for the aircraft's centre
        self._inflation = _ball(settings.inflation_cells)

    def add(self, scan: Scan) -> None:
        _mark(self.fine, self.inflated, self._inflation, tuple(scan.p_WB.tolist()), scan.points_W)

    def nearest_free(self, point: Array) -> Array | None:
        found = _nearest_free(self.inflated, tuple(point.tolist()), _ball(round(_ESCAPE_M / self.inflated.cell_m)))
        return None if np.isnan(found[0]) else np.array(found)


@compiled
def _mark(fine: Grid, inflated: Grid, inflation: Array, sensor_W: Vector, points: Array) -> None:
    occupied, blocked = fine.blocked, inflated.blocked
    for i in range(len(points)):
        point = row_of(points, i)
        cell = cell_of(fine.origin, fine.cell_m, point)
        if is_within(occupied.shape, cell) and not occupied[cell] and norm(minus(point, sensor_W)) >= _NEAREST_M:
            occupied[cell] = 1
            x, y, z = cell_of(inflated.origin, inflated.cell_m, point)
            for k in range(len(inflation)):
                near = (x + inflation[k, 0], y + inflation[k, 1], z + inflation[k, 2])
                if is_within(blocked.shape, near):
                    blocked[near] = 1


@compiled
def _nearest_free(grid: Grid, point: Vector, offsets: Array) -> Vector:
    x, y, z = cell_of(grid.origin, grid.cell_m, point)
    for k in range(len(offsets)):
        cell = (x + offsets[k, 0], y + offsets[k, 1], z + offsets[k, 2])
        if is_within(grid.blocked.shape, cell) and not grid.blocked[cell]:
            return centre_of(grid.origin, grid.cell_m, cell) if k else point
    return np.nan, np.nan, np.nan


@compiled
def occupied_in(fine: Grid, low: Array, high: Array) -> Array:
    """Return the centres of the occupied voxels in a box."""
    x0, y0, z0 = cell_of(fine.origin, fine.cell_m, vector_at(low, 0))
    x1, y1, z1 = cell_of(fine.origin, fine.cell_m, vector_at(high, 0))
    x0, y0, z0 = max(x0, 0), max(y0, 0), max(z0, 0)
    part = fine.blocked[x0 : max(x1 + 1, 0), y0 : max(y1 + 1, 0), z0 : max(z1 + 1, 0)]
    points, count = np.empty((part.size, 3)), 0
    for x in range(part.shape[0]):
        for y in range(part.shape[1]):
            is_any = np.uint8(0)  # most columns are empty, and this finds it without a branch
            for z in range(part.shape[2]):
                is_any |= part[x, y, z]
            for z in range(part.shape[2] if is_any else 0):
                if part[x, y, z]:
                    centre = centre_of(fine.origin, fine.cell_m, (x0 + x, y0 + y, z0 + z))
                    points[count, 0], points[count, 1], points[count, 2] = centre
                    count += 1
    return points[:count]


@compiled
def last_in_sight(points: Array, path: Array, radius_m: float, longest_m: float) -> int:
    """Return the index of the last place on a path up to which straight lines from its start are clear and short."""
    start = row_of(path, 0)
    for k in range(1, len(path)):
        place = row_of(path, k)
        if norm(minus(place, start)) > longest_m:
            return k - 1
        for i in range(len(points)):
            if distance_to_segment(row_of(points, i), start, place) < radius_m:
                return k - 1
    return len(path) - 1

"""The map that EGO-Planner and Fast-Planner share. Space that was not observed counts as free."""

import math

import numpy as np

from nprim_models.baselines.settings import Ego, Fast
from nprim_models.baselines.voxels import Grid, cell_of, grid_around, is_within
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, row_of
from nprim_models.planners.protocol import Briefing
from nprim_models.scan import Scan, Sensor

SENSOR = Sensor(range_m=5.0, rate_hz=20.0, columns=160, rows=92)  # every second pixel of a 320 x 184 image
CELL_M = 0.1  # the authors' voxel size
_RAY_M = 4.5  # the authors' length at which a depth ray is cut
_NEAREST_M = 0.2  # they drop nearer depths
_CLOUD_BOX_M = (5.5, 5.5, 4.5)  # the authors' half sizes of the box that each point cloud replaces
_RECENT = 4096  # cells that are remembered, so that most are inflated only once


def _log_odds(probability: float) -> float:
    """Return the log-odds above the lower clamp, where every voxel starts."""
    return math.log(probability / (1 - probability)) - math.log(0.12 / 0.88)


_STEP = math.log(0.65 / 0.35)  # in log-odds, of a hit or a miss; these three probabilities are the authors'
_OCCUPIED = _log_odds(0.8)
_HIGHEST = _log_odds(0.9)  # the upper clamp


class Occupancy:
    """An inflated occupancy grid that spans the course."""

    def __init__(self, briefing: Briefing, settings: Ego | Fast, start: Array, goal: Array) -> None:
        self._cells = math.ceil(settings.inflation_m / CELL_M)
        self.grid = grid_around(briefing, start, goal, CELL_M, self._cells * CELL_M)
        self._odds = np.zeros(self.grid.blocked.shape, np.float32) if settings.input == "depth" else None
        self._marked = np.zeros((*self.grid.blocked.shape[:2], 2), np.int16)  # each column's span of blocked voxels

    def add(self, scan: Scan) -> Array | None:
        """Take in a scan. Returns the (2, 3) corners of the box of voxels that was observed, if there is one."""
        R_WS, p_WS = scan.pose
        points_W = scan.points_W
        if self._odds is not None:
            misses_W = p_WS + 2 * _RAY_M * (np.empty((0, 3)) if scan.missed_S is None else scan.missed_S) @ R_WS.T
            box = _fuse(self.grid, self._odds, tuple(p_WS.tolist()), np.concatenate([points_W, misses_W]))
            _inflate(self.grid.blocked, self._odds, box, self._cells)
            return box
        if not len(points_W):
            return None
        return _replace(self.grid, self._marked, tuple(p_WS.tolist()), points_W, self._cells)


@compiled
def _inflate_voxel(blocked: Array, x: int, y: int, z: int, by: int) -> None:
    for i in range(max(x - by, 0), min(x + by + 1, blocked.shape[0])):
        for j in range(max(y - by, 0), min(y + by + 1, blocked.shape[1])):
            for k in range(max(z - by, 0), min(z + by + 1, blocked.shape[2])):
                blocked[i, j, k] = 1


@inlined
def _grow(box: Array, cell: tuple[int, int, int], by: int, shape: tuple[int, int, int]) -> None:
    for axis in range(3):
        box[0, axis] = max(min(box[0, axis], cell[axis] - by), 0)
        box[1, axis] = min(max(box[1, axis], cell[axis] + by + 1), shape[axis])


@compiled
def _replace(grid: Grid, marked: Array, sensor_W: Vector, points: Array, cells: int) -> Array:
    """Replace what was mapped round the sensor with the points. `marked` lets it skip the empty columns."""
    blocked, shape = grid.blocked, grid.blocked.shape
    low, high = _within(grid, plus(sensor_W, -1.0, _CLOUD_BOX_M)), _within(grid, plus(sensor_W, 1.0, _CLOUD_BOX_M))
    for x in range(low[0], high[0]):
        for y in range(low[1], high[1]):
            if marked[x, y, 0] < high[2] and low[2] < marked[x, y, 1]:
                blocked[x, y, max(low[2], marked[x, y, 0]) : min(high[2], marked[x, y, 1])] = 0
                if low[2] <= marked[x, y, 0]:
                    marked[x, y, 0] = high[2]
                if marked[x, y, 1] <= high[2]:
                    marked[x, y, 1] = low[2]

    box, recent = np.array([[1 << 30] * 3, [0] * 3]), np.full(_RECENT, -1 << 62)
    _grow(box, cell_of(grid.origin, CELL_M, sensor_W), 0, shape)
    for n in range(len(points)):
        x, y, z = cell_of(grid.origin, CELL_M, row_of(points, n))
        slot, key = (x * 73 + y * 1031 + z) % _RECENT, ((x << 20) + y << 20) + z
        if recent[slot] == key:
            continue
        recent[slot], bottom, top = key, max(z - 1, 0), min(z + 2, shape[2])
        _grow(box, (x, y, z), cells, shape)
        for i in range(max(x - cells, 0), min(x + cells + 1, shape[0]) if bottom < top else 0):
            for j in range(max(y - cells, 0), min(y + cells + 1, shape[1])):
                blocked[i, j, bottom] = blocked[i, j, (bottom + top) >> 1] = blocked[i, j, top - 1] = 1
                marked[i, j, 0], marked[i, j, 1] = min(marked[i, j, 0], bottom), max(marked[i, j, 1], top)
    return box


@compiled
def _within(grid: Grid, point: Vector) -> list[int]:
    return [
        min(max(int((point[axis] - grid.origin[axis]) // CELL_M), 0), grid.blocked.shape[axis]) for axis in range(3)
    ]


@compiled
def _fuse(grid: Grid, odds: Array, sensor_W: Vector, ends: Array) -> Array:
    """Update once each voxel that a ray touched: as a hit, if its hits are at least as many as its passes."""
    reach, home = int(_RAY_M / CELL_M) + 2, cell_of(grid.origin, CELL_M, sensor_W)
    corner, size = (home[0] - reach, home[1] - reach, home[2] - reach), 2 * reach + 1
    votes, marks = np.zeros((size, size, size), np.int16), np.zeros((size, size, size), np.uint8)
    box = np.array([[1 << 30] * 3, [0] * 3])
    _grow(box, home, 0, odds.shape)
    for i in range(len(ends)):
        ray = minus(row_of(ends, i), sensor_W)
        length_m = norm(ray)
        if length_m < _NEAREST_M:
            continue
        end = plus(sensor_W, min(1.0, _RAY_M / length_m), ray)
        cell = cell_of(grid.origin, CELL_M, end)
        local = (cell[0] - corner[0], cell[1] - corner[1], cell[2] - corner[2])
        votes[local] += 1 if length_m <= _RAY_M else -1
        if marks[local] & 2:  # another ray has ended here, and gone the same way
            continue
        marks[local] |= 3
        _grow(box, cell, 0, odds.shape)
        steps = int(max(abs(cell[0] - home[0]), abs(cell[1] - home[1]), abs(cell[2] - home[2])))
        for step in range(1, steps):
            cell = cell_of(grid.origin, CELL_M, plus(end, step / steps, minus(sensor_W, end)))
            local = (cell[0] - corner[0], cell[1] - corner[1], cell[2] - corner[2])
            votes[local] -= 1
            if marks[local] & 4:  # from here to the sensor_W, an earlier ray has been
                break
            marks[local] |= 5
    for x in range(box[0, 0], box[1, 0]):
        for y in range(box[0, 1], box[1, 1]):
            for z in range(box[0, 2], box[1, 2]):
                local = (x - corner[0], y - corner[1], z - corner[2])
                if is_within(marks.shape, local) and marks[local] and (votes[local] >= 0 or odds[x, y, z] > 0):
                    odds[x, y, z] = min(max(odds[x, y, z] + (_STEP if votes[local] >= 0 else -_STEP), 0.0), _HIGHEST)
    return box


@compiled
def _inflate(blocked: Array, odds: Array, box: Array, cells: int) -> None:
    """Rebuild the inflated layer in a box. Voxels just outside the box reach into it, so they are inflated too."""
    blocked[box[0, 0] : box[1, 0], box[0, 1] : box[1, 1], box[0, 2] : box[1, 2]] = 0
    for x in range(max(box[0, 0] - cells, 0), min(box[1, 0] + cells, odds.shape[0])):
        for y in range(max(box[0, 1] - cells, 0), min(box[1, 1] + cells, odds.shape[1])):
            for z in range(max(box[0, 2] - cells, 0), min(box[1, 2] + cells, odds.shape[2])):
                if odds[x, y, z] > _OCCUPIED:
                    _inflate_voxel(blocked, x, y, z, cells)

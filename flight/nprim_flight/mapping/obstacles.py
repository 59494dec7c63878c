"""Remembered returns: the latest in each small cell, kept until later scans have looked through it often enough."""

import math

import numpy as np

from nprim_flight.mapping.views import Window, locate
from nprim_models.geometry import Array, compiled

KEPT_WITHIN_M = 30.0
_CELL_M = 0.1
_CAPACITY = 1 << 17
_SWEEP_EVERY_M = 10.0
# Evidence counts the returns that a wire of this thickness would have been expected to give. So a false return
# fades within a second or two, and a real wire is not erased by rays that merely straddle it.
_THINNEST_M = 0.02
_PER_RETURN, _MOST_EVIDENCE = 4.0, 12.0
_BEYOND_M = 0.2  # how far past a point the sensor must see for that to count against it


class Obstacles:
    def __init__(self) -> None:
        self._points = np.empty((_CAPACITY, 3))
        self._evidence = np.empty(_CAPACITY, np.float32)
        self._cells = np.empty(_CAPACITY, np.int64)
        self._table = np.zeros(2 * _CAPACITY, np.int32)  # open addressing; an index plus one, or zero
        self._count = 0
        self._swept_at: Array | None = None

    def update(self, points_W: Array, window: Window, pose: Array, image: Array, ray_spacing_rad: float) -> None:
        if self._swept_at is None:
            self._swept_at = pose[3]
        if math.dist(pose[3], self._swept_at) > _SWEEP_EVERY_M or self._count + len(points_W) > _CAPACITY:
            self._sweep(pose[3])
        _doubt(self._points[: self._count], self._evidence, window, pose, image, _THINNEST_M / ray_spacing_rad)
        self._insert(points_W, np.full(len(points_W), _PER_RETURN, np.float32))

    def near(self, centre_W: Array, radius_m: float, confirmed: bool = False) -> Array:
        """Confirmed points have returned more than once."""
        return _near(self._points[: self._count], self._evidence, centre_W, radius_m, _PER_RETURN * confirmed)

    def _insert(self, points_W: Array, evidence: Array) -> None:
        self._count = _insert(points_W, evidence, self._points, self._evidence, self._cells, self._table, self._count)

    def _sweep(self, centre_W: Array) -> None:
        """Drop what has faded or been left behind, and the farthest of the rest if room is short."""
        distances_m = np.linalg.norm(self._points[: self._count] - centre_W, axis=1)
        kept = np.flatnonzero((self._evidence[: self._count] > 0) & (distances_m < KEPT_WITHIN_M))
        if len(kept) > _CAPACITY // 2:
            kept = kept[np.argsort(distances_m[kept], kind="stable")[: _CAPACITY // 2]]
        self._table[:], self._count, self._swept_at = 0, 0, centre_W
        self._insert(self._points[kept], self._evidence[kept])


@compiled
def _insert(new: Array, gains: Array, points: Array, evidence: Array, cells: Array, table: Array, count: int) -> int:
    for i in range(len(new)):
        cell = 0
        for axis in range(3):
            cell = (cell << 20) | (math.floor(new[i, axis] / _CELL_M) & 0xFFFFF)
        slot = (cell * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)
        while table[slot] and cells[table[slot] - 1] != cell:
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            if count == len(points):
                continue
            cells[count], evidence[count] = cell, 0.0
            count += 1
            table[slot] = count
        index = table[slot] - 1
        points[index, 0], points[index, 1], points[index, 2] = new[i, 0], new[i, 1], new[i, 2]
        evidence[index] = min(_MOST_EVIDENCE, max(evidence[index], 0.0) + gains[i])
    return count


@compiled
def _doubt(points: Array, evidence: Array, window: Window, pose: Array, image: Array, certain_within_m: float) -> None:
    rows, columns = image.shape
    for i in range(len(points)):
        if evidence[i] <= 0:
            continue
        row, column, range_m = locate(window, pose, (points[i, 0], points[i, 1], points[i, 2]), rows, columns)
        if 0 < row < rows - 1 and 0 < column < columns - 1:
            free_m = window.range_m
            for r in range(row - 1, row + 2):  # the neighbours too, or a trunk's outline would wear away
                free_m = min(free_m, image[r, column - 1], image[r, column], image[r, column + 1])
            if range_m + _BEYOND_M < free_m:
                evidence[i] -= min(1.0, certain_within_m / range_m)


@compiled
def _near(points: Array, evidence: Array, centre: Array, radius_m: float, least: float) -> Array:
    near = np.empty_like(points)
    count = 0
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 <= radius_m**2 and evidence[i] > least:
            near[count, 0], near[count, 1], near[count, 2] = x, y, z
            count += 1
    return near[:count]

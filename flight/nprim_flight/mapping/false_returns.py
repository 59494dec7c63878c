"""Finds the returns from rain and dust, with a detector that keeps a constant false alarm rate.

A drop returns once, at a random place, while a wire returns again and again from a line. So the filter counts the
returns of the last few scans in small cells, and measures how many stay isolated. While next to none do, every return
is believed. Otherwise a return needs more neighbours than false returns at the measured rate would give it by chance.
"""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView
from nprim_models.core.blocks import columns, in_axes, squared_length
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, columns_of, dot, minus, plus, rotate, row_of, store_row
from nprim_models.core.simd import SIMD_WIDTH, bits, broadcast, floor, fma, save

_WITHIN_M = 4.0  # of the sensor; a drop is too faint to return from farther away
_MEASURED_M = 3.0  # returns within this range give the rate; beyond it, a wire's own are often isolated
_NEAREST_M = 0.5  # the range from which false returns are taken to be spread evenly
_CELL_M = 0.1  # a return's neighbours are those in its own cell and the 26 around it
_SIDE = 128  # cells along the grid, which repeats through space; a power of two
_SCANS = 4  # whose returns are counted
_MEMORY_SCANS = 30  # the time constant of the measured rate
_ISOLATED_IN_DRY_AIR = 4.5  # returns within that memory, which may be the tips of twigs
_ONSET_SHARE = 0.75  # of one scan's false returns, to which the rate rises at once
_FALSE_ALARMS = 0.005  # false returns that may pass in each scan
_UNEVENNESS = 2.0  # the density of rays, and so of false returns, in the densest part of a view over its mean
_LINE_SHARE = 1 / 25  # of the returns within two cells; a wire has more in its own cell, and a drop by a wall has less
_SURELY_REAL = 64  # returns in one cell; further ones are neither counted nor tested
_ISOLATED, _RATE = range(2)  # the two running measures


class _History(NamedTuple):
    """The last `_SCANS` scans. Each has a row in the last two arrays."""

    counts: Array  # of their returns in each cell
    measures: Array  # the fading sum of returns that stayed isolated, and the false returns in a scan
    positions_W: Array  # of the sensor
    isolated: Array  # the number of returns that were isolated when they came


class FalseReturnFilter:
    """Tells false returns from those of obstacles, scan by scan, without being told the weather."""

    def __init__(self, fov: FieldOfView) -> None:
        self._solid_angle_sr = 2 * fov.half_width_rad * (math.sin(fov.highest_rad) - math.sin(fov.lowest_rad))
        self._history = _History(
            np.zeros(_SIDE**3, np.uint8), np.zeros(2), np.full((_SCANS, 3), np.inf), np.zeros(_SCANS, np.int64)
        )
        self._cells = [np.empty(0, np.uint32)] * _SCANS  # of each scan's returns, the isolated ones first
        self._row = 0

    def find(self, returns_S: Array, pose: Array) -> tuple[Array, int]:
        """Take the next scan, and find its returns that are probably false.

        Args:
            returns_S: (3, n) The returns, from `as_columns`. NaN stands for none.
            pose: (4, 3) The sensor's pose, from `sensor_pose`.

        Returns:
            Their indices, and how many of them, from the first, lie in open air. The others lie beside a surface,
            and may well be part of it.
        """
        row = self._row = (self._row + 1) % _SCANS
        scan = returns_S, pose, self._solid_angle_sr
        self._cells[row], false, in_air = _find(*self._history, row, self._cells[row], *scan)
        return false, in_air


@compiled
def _find(
    counts: Array,
    measures: Array,
    positions_W: Array,
    isolated: Array,
    row: int,
    expired: Array,
    returns_S: Array,
    pose: Array,
    solid_angle_sr: float,
) -> tuple[Array, Array, int]:
    """Put a scan in the place of the oldest, whose cells are `expired`. Return its cells, and what `find` returns."""
    measures *= 1 - 1 / _MEMORY_SCANS
    for cell in expired[: isolated[row]]:
        measures[_ISOLATED] += _neighbours(counts, cell, 1) == 0
    for cell in expired:
        counts[cell] -= 1
    near, cells = _count(counts, returns_S, pose)
    store_row(positions_W, row, row_of(pose, 3))

    isolated[row] = 0
    for k in range(len(near)):
        is_alone = counts[cells[k]] == 1 and _is_measured(_return_at(returns_S, near[k]))
        if is_alone and not _neighbours(counts, cells[k], 1):
            first, isolated[row] = isolated[row], isolated[row] + 1
            near[first], near[k], cells[first], cells[k] = near[k], near[first], cells[k], cells[first]
    if measures[_ISOLATED] + isolated.sum() < _ISOLATED_IN_DRY_AIR:
        return cells, near[:0], 0

    rate = max(measures[_RATE], isolated[row], 1 / _MEMORY_SCANS)
    false, in_air = _test(counts, positions_W, near, cells, returns_S, pose, rate, solid_angle_sr)
    measured = 0
    for index in false[:in_air]:
        measured += _is_measured(_return_at(returns_S, index))
    # Dense false returns are seldom isolated, so the rate is that of all that chance explains.
    measures[_RATE] = max(measures[_RATE] + measured / _MEMORY_SCANS, _ONSET_SHARE * measured)
    return cells, false, in_air


@compiled
def _test(
    counts: Array,
    positions_W: Array,
    near: Array,
    cells: Array,
    returns_S: Array,
    pose: Array,
    rate: float,
    solid_angle_sr: float,
) -> tuple[Array, int]:
    """Return what `find` does, for this number of false returns in a scan."""
    false, found, in_air, allowed = np.empty_like(near), 0, 0, _FALSE_ALARMS / rate
    in_cell_at_1_m = _UNEVENNESS * rate * _CELL_M**3 / (solid_angle_sr * (_MEASURED_M - _NEAREST_M))
    axes = row_of(pose, 0), row_of(pose, 1), row_of(pose, 2)
    for k in range(len(near)):
        own, return_S, in_cell = int(counts[cells[k]]), _return_at(returns_S, near[k]), 0.0
        return_W = plus(row_of(pose, 3), 1.0, rotate(axes, return_S))
        for scan in range(_SCANS):  # rays spread, so false returns thin out with the square of the range
            offset = minus(return_W, row_of(positions_W, scan))
            in_cell += in_cell_at_1_m / max(dot(offset, offset), _NEAREST_M**2)
        if _is_beyond_chance(own - 1, in_cell, allowed):
            continue
        is_supported = _is_beyond_chance(_neighbours(counts, cells[k], 1), 27 * in_cell, allowed)
        if not is_supported or own < _LINE_SHARE * _neighbours(counts, cells[k], 2):
            false[found], found = near[k], found + 1
            if not is_supported:
                false[in_air], false[found - 1], in_air = near[k], false[in_air], in_air + 1
    return false[:found], in_air


@compiled
def _count(counts: Array, returns_S: Array, pose: Array) -> tuple[Array, Array]:
    """Count the returns within `_WITHIN_M`, and return the indices and the cells of those that were counted."""
    near, cells, count = np.empty(returns_S.shape[1], np.uint32), np.empty(returns_S.shape[1], np.uint32), 0
    rows_of_R_WS, span_m, lanes = columns_of(pose), _SIDE * _CELL_M, np.empty(SIMD_WIDTH, np.uint32)
    sensor = pose[3, 0] % span_m, pose[3, 1] % span_m, pose[3, 2] % span_m
    for first in range(0, len(near), SIMD_WIDTH):
        vectors = columns(returns_S, first)
        flags = bits(squared_length(vectors) < _WITHIN_M**2)
        if not flags:
            continue
        cell = broadcast(0)
        for axis, part in enumerate(in_axes(rows_of_R_WS, vectors)):
            whole = floor((part + sensor[axis]) * (1 / _CELL_M))
            cell = fma(cell, _SIDE, fma(floor(whole * (1 / _SIDE)), -_SIDE, whole))
        save(lanes, (0,), cell)
        for lane in range(SIMD_WIDTH):
            near[count], cells[count] = first + lane, lanes[lane]
            count += flags >> lane & 1
    counted = 0
    for k in range(count):
        near[counted], cells[counted], has_room = near[k], cells[k], counts[cells[k]] < _SURELY_REAL
        counts[cells[k]] += has_room
        counted += has_room
    return near[:counted], cells[:counted]


@compiled
def _neighbours(counts: Array, cell: int, reach: int) -> int:
    """Return the number of other returns within this many cells of a return's own."""
    x, y, z, total = np.int64(cell) // _SIDE**2, np.int64(cell) // _SIDE, np.int64(cell), -1
    for i in range(x - reach, x + reach + 1):
        for j in range(y - reach, y + reach + 1):
            for k in range(z - reach, z + reach + 1):
                total += int(counts[((i % _SIDE) * _SIDE + j % _SIDE) * _SIDE + k % _SIDE])
    return total


@compiled
def _is_beyond_chance(count: int, expected: float, allowed: float) -> bool:
    """Whether a Poisson variable reaches this count with less than the allowed probability, by an upper bound."""
    chance = 1.0
    for n in range(1, count + 1):
        chance *= expected / n
        if chance < allowed:
            break
    return chance < allowed


@compiled
def _return_at(returns_S: Array, index: int) -> Vector:
    return np.float64(returns_S[0, index]), np.float64(returns_S[1, index]), np.float64(returns_S[2, index])


@compiled
def _is_measured(return_S: Vector) -> bool:
    return dot(return_S, return_S) < _MEASURED_M**2

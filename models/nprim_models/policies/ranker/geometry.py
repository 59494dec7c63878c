"""Exact distances from segments and rays to a cloud, in SIMD code. All is in library units."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, times
from nprim_models.core.simd import SIMD_WIDTH, aligned, broadcast, fma, load, maximum, minimum, save, smallest, where
from nprim_models.policies.ranker.layout import BANDS, COLUMNS, HALF_HEIGHT, HALF_WIDTH, ROWS, WIDEST_SIGHT

_SLAB = 0.25  # the thickness along x by which points are sorted
_FIRST_X = -4.0  # of the first slab, which also takes all that lies behind it
_SLABS = 64  # the last takes all that lies beyond it
_STRIP = 1.0  # the width along y by which they are sorted first
_STRIPS = 12  # evenly to both sides; the outermost take all that lies beyond them
_FAR = 1e6  # where padding points lie
_PADDED_COLUMNS = -(-COLUMNS // SIMD_WIDTH) * SIMD_WIDTH


class Cloud(NamedTuple):
    """Points, sorted into strips along y and slabs along x, so that a segment is tested only against those near it."""

    xyz: Array  # (3, n and some padding) float32
    firsts: Array  # (_STRIPS * _SLABS + 1,): where each slab of each strip starts


@inlined
def _slab(x: float) -> int:
    return int(min(max((x - _FIRST_X) / _SLAB, 0.0), _SLABS - 1.0)) if x == x else 0


@inlined
def _strip(y: float) -> int:
    """Return the number of the first slab of the strip that holds `y`."""
    return _SLABS * int(min(max(y / _STRIP + _STRIPS / 2, 0.0), _STRIPS - 1.0)) if y == y else 0


@compiled
def sorted_cloud(points: Array, size_m: float) -> Cloud:
    """Scale points (n, 3) to library units, and sort them."""
    firsts, xyz = np.zeros(_STRIPS * _SLABS + 2, np.int64), aligned(3, len(points) + SIMD_WIDTH)
    slabs = np.empty(len(points), np.int64)
    for i in range(len(points)):
        slabs[i] = _strip(points[i, 1] / size_m) + _slab(points[i, 0] / size_m)
        firsts[slabs[i] + 2] += 1
    for k in range(2, len(firsts)):  # each start is kept one place late, and filling its slab moves it to the next
        firsts[k] += firsts[k - 1]
    xyz[:, len(points) :] = _FAR
    for i, slab in enumerate(slabs):
        for axis in range(3):
            xyz[axis, firsts[slab + 1]] = points[i, axis] / size_m
        firsts[slab + 1] += 1
    return Cloud(xyz, firsts[:-1])


@inlined
def segment_clearance(xyz: Array, firsts: Array, a: Vector, b: Vector, within: float) -> float:
    """Return the distance from a segment to the cloud, up to `within`."""
    line = minus(b, a)
    inverse, least = 1 / max(dot(line, line), 1e-9), broadcast(within**2)
    back, front = _slab(min(a[0], b[0]) - within), _slab(max(a[0], b[0]) + within) + 1
    for strip in range(_strip(min(a[1], b[1]) - within), _strip(max(a[1], b[1]) + within) + 1, _SLABS):
        for i in range(firsts[strip + back], firsts[strip + front], SIMD_WIDTH):
            x, y, z = load(xyz, (0, i)) - a[0], load(xyz, (1, i)) - a[1], load(xyz, (2, i)) - a[2]
            along = fma(x, line[0] * inverse, fma(y, line[1] * inverse, z * (line[2] * inverse)))
            along = minimum(maximum(along, 0.0), 1.0)
            x, y, z = fma(along, -line[0], x), fma(along, -line[1], y), fma(along, -line[2], z)
            least = minimum(fma(x, x, fma(y, y, z * z)), least)
    return math.sqrt(smallest(least))


@inlined
def free_cone(xyz: Array, firsts: Array, place: Vector) -> float:
    """Return the tangent of the half angle of the widest free cone from the origin to a place, up to WIDEST_SIGHT."""
    length = max(norm(place), 1e-3)
    (a, b, c), least = times(1 / length, place), broadcast(WIDEST_SIGHT**2)
    radius = WIDEST_SIGHT * length
    back, front = _slab(0.0), _slab(place[0] + radius) + 1
    for strip in range(_strip(min(place[1] - radius, 0.0)), _strip(max(place[1] + radius, 0.0)) + 1, _SLABS):
        for i in range(firsts[strip + back], firsts[strip + front], SIMD_WIDTH):
            x, y, z = load(xyz, (0, i)), load(xyz, (1, i)), load(xyz, (2, i))
            along = fma(x, a, fma(y, b, z * c))
            squared = fma(x, x, fma(y, y, z * z)) / (along * along) - 1
            least = minimum(where((along > 0) & (along < length) & (x >= 0), squared, 1.0), least)
    return math.sqrt(max(smallest(least), 0.0))


@compiled
def ray_table(cloud: Cloud, within: float) -> Array:
    """Return (bands, ROWS, COLUMNS and some padding): how near each ray passes to the points of each band.

    A distance is measured in the point's own plane across x, and up to `within`.
    """
    table = np.full((len(BANDS) - 1, ROWS, _PADDED_COLUMNS), within**2, np.float32)
    slopes = (HALF_WIDTH * (2 * np.arange(_PADDED_COLUMNS) / (COLUMNS - 1) - 1)).astype(np.float32)
    xyz, row_step = cloud.xyz, 2 * HALF_HEIGHT / (ROWS - 1)
    for i in range(cloud.firsts[-1]):
        x, y, z, band = xyz[0, i], xyz[1, i], xyz[2, i], -1
        for edge in BANDS:
            band += x >= edge
        if not 0 <= band < len(table):
            continue
        for row in range(ROWS):
            above = (z - x * (row * row_step - HALF_HEIGHT)) ** 2
            if above < within**2:
                for column in range(0, _PADDED_COLUMNS, SIMD_WIDTH):
                    aside = fma(load(slopes, (column,)), -x, y)
                    save(
                        table, (band, row, column), minimum(fma(aside, aside, above), load(table, (band, row, column)))
                    )
    return np.sqrt(table)


@inlined
def read_table(table: Array, band: int, across: float, up: float, columns: int) -> float:
    """Interpolate between the four nearest rays. `across` and `up` run from -1 to 1; beyond, the outermost are read."""
    rows = table.shape[1]
    column = min(max((across + 1) * ((columns - 1) / 2), 0.0), columns - 1.0001)
    row = min(max((up + 1) * ((rows - 1) / 2), 0.0), rows - 1.0001)
    i, j = np.uint32(row if row == row else 0.0), np.uint32(column if column == column else 0.0)
    below = table[band, i, j] + (column - j) * (table[band, i, j + 1] - table[band, i, j])
    above = table[band, i + 1, j] + (column - j) * (table[band, i + 1, j + 1] - table[band, i + 1, j])
    return below + (row - i) * (above - below)

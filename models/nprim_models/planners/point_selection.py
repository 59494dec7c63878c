"""Selects the points of the map that the default policy takes as its input."""

import math

import numpy as np

from nprim_models.core.blocks import (
    EVIDENCE,
    Blocks,
    X,
    Y,
    Z,
    blocks_within,
    columns,
    in_axes,
    local,
    offsets,
    squared_length,
)
from nprim_models.core.compiling import compiled
from nprim_models.core.frames import points_in_frame
from nprim_models.core.geometry import Array, columns_of, rotate, row_of, store
from nprim_models.core.simd import SIMD_WIDTH, absolute, aligned, floor, fma, load, save, where

# Only points inside the fan of primitives count. It is widened by the comfort distance and the drift of acceleration.
_ASIDE_M = 2.0  # beyond its sides
_ABOVE_M = 1.1  # beyond its top and bottom
_BEHIND_M = 0.5  # behind the aircraft
_RISE = 0.35  # the slope of its top and bottom: about 20 degrees, beyond which few primitives climb
_FAN_V = np.array(
    [[1, 0, 0, _BEHIND_M], [1, 1, 0, _ASIDE_M], [1, -1, 0, _ASIDE_M], [_RISE, 0, 1, _ABOVE_M], [_RISE, 0, -1, _ABOVE_M]]
)
_FARTHEST_M = 30.0  # all that a map keeps; single precision could number no more cells
_CELLS_M = (0.12, 0.2, 0.28)  # the voxel size in the near, middle and far band of distance
_BANDS = (0.1, 0.35)  # the near and middle bands end at these shares of the squared range


@compiled
def points_ahead(blocks: Blocks, walls_W: Array, R_WV: Array, origin_W: Array, range_m: float) -> Array:
    """Return (n, 3) in frame V: the map's points and those on walls near the fan of primitives, one to a voxel."""
    axes, planes = columns_of(R_WV), _FAN_V.copy()
    for plane in range(len(planes)):
        store(planes[plane], 0, rotate(axes, row_of(planes, plane)))
    chosen, origin = blocks_within(blocks, origin_W, range_m, planes), local(blocks, origin_W)
    points_V, first = aligned(3, SIMD_WIDTH * len(chosen) + len(walls_W)), 0
    for block in chosen:
        is_point = load(blocks.points, (block, EVIDENCE, 0)) > 0
        for axis, part in enumerate(in_axes(axes, offsets(blocks.points, block, origin))):
            save(points_V, (axis, first), where(is_point, part, np.nan))
        first += SIMD_WIDTH
    walls_V = points_in_frame(walls_W, R_WV, origin_W)
    for i in range(points_V.shape[1] - first):
        for axis in range(3):
            points_V[axis, first + i] = walls_V[i, axis] if i < len(walls_V) else np.nan
    return _downsampled(points_V, range_m)


@compiled
def _downsampled(points_V: Array, range_m: float) -> Array:
    """Keep one point in each voxel. Voxels grow with distance, where there is time to correct."""
    within_m = min(range_m, _FARTHEST_M)
    half = math.ceil(within_m / _CELLS_M[2]) + 1
    behind = math.ceil(_BEHIND_M / _CELLS_M[0])
    cells, deep, wide = np.empty(points_V.shape[1], np.uint32), behind + half, 2 * half
    for first in range(0, len(cells), SIMD_WIDTH):
        x, y, z = vectors = columns(points_V, first)
        squared = squared_length(vectors)
        is_near, is_middle = squared < _BANDS[0] * within_m**2, squared < _BANDS[1] * within_m**2
        per_m = where(is_near, 1 / _CELLS_M[0], where(is_middle, 1 / _CELLS_M[1], 1 / _CELLS_M[2]))
        cell = where(is_near, 0, where(is_middle, deep, 2 * deep)) + floor(x * per_m) + behind
        cell = fma(fma(cell, wide, floor(y * per_m) + half), wide, floor(z * per_m) + half)
        is_in_fan = (absolute(y) <= x + _ASIDE_M) & (absolute(z) <= fma(_RISE, x, _ABOVE_M)) & (x >= -_BEHIND_M)
        save(cells, (first,), where(is_in_fan & (squared <= within_m**2), cell, 0))

    is_free, kept, count = np.ones(3 * deep * wide**2, np.uint8), np.empty(len(cells), np.uint32), np.uint64(0)
    is_free[0] = 0
    for i in range(len(cells)):  # a branch here would be mispredicted
        cell, kept[count] = cells[i], i
        count, is_free[cell] = count + is_free[cell], 0
    downsampled = np.empty((count, 3), np.float32)
    for row, i in enumerate(kept[:count]):
        downsampled[row, 0], downsampled[row, 1], downsampled[row, 2] = points_V[X, i], points_V[Y, i], points_V[Z, i]
    return downsampled

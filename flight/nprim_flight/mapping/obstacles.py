"""Remembered returns: the latest in each small cell, kept until later scans have looked through it often enough."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.window import Window, axes_in, locate
from nprim_models.blocks import (
    BRICK_M,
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
from nprim_models.compiling import compiled
from nprim_models.geometry import Array, Axes, Vector
from nprim_models.lanes import LANES, absolute, aligned, floor, fma, gather, least, load, save, spread, where

KEPT_WITHIN_M = 30.0
_SWEEP_EVERY_M = 10.0
_SIDE = 8  # cells along a brick
_CELL_M = BRICK_M / _SIDE
_SPAN = 128  # bricks along the directory, which holds all that can be seen between two sweeps
_MOST_BRICKS, _MOST_BLOCKS = 1 << 14, 1 << 15
# Evidence counts the returns that a wire of this thickness would have been expected to give. So a false return
# fades within a second or two, and a real wire is not erased by rays that merely straddle it.
_THINNEST_M = 0.02
PER_RETURN, _MOST_EVIDENCE = 4.0, 12.0
_BEYOND_M = 0.2  # how far past a point the sensor must see for that to count against it


class _Index(NamedTuple):
    """From a cell to its slot: a lane of a block, counted over all blocks. Brick 0 and block 0 stand for none."""

    directory: Array  # by place: the brick
    slots: Array  # by brick and cell
    free: Array  # by brick: the next slot of its newest block


class Obstacles:
    def __init__(self) -> None:
        centres, points = aligned(3, _MOST_BLOCKS), aligned(_MOST_BLOCKS, 4 * LANES).reshape(-1, 4, LANES)
        centres[:, 0] = np.nan
        self.blocks = Blocks(np.zeros(3), centres, points, 1)
        slots = np.empty((_MOST_BRICKS, _SIDE**3), np.uint32)
        self._index = _Index(np.zeros(_SPAN**3, np.uint16), slots, np.empty(_MOST_BRICKS, np.uint32))
        self._bricks = 1

    def update(self, returns_S: Array, window: Window, pose: Array, image: Array, ray_spacing_rad: float) -> None:
        """`returns_S` is (3, n), as `as_columns` makes them."""
        is_crowded = max(self.blocks.used / _MOST_BLOCKS, self._bricks / _MOST_BRICKS) > 0.75
        if is_crowded or math.dist(pose[3].tolist(), self.blocks.origin_W.tolist()) > _SWEEP_EVERY_M:
            self.blocks, self._bricks = _sweep(self.blocks, self._index, pose[3])
        certain_within_m = _THINNEST_M / ray_spacing_rad
        used, self._bricks = _update(
            self.blocks, self._index, self._bricks, returns_S, window, pose, image, certain_within_m
        )
        self.blocks = Blocks(*self.blocks[:3], used)


@compiled
def _update(
    blocks: Blocks,
    index: _Index,
    bricks: int,
    returns_S: Array,
    window: Window,
    pose: Array,
    image: Array,
    certain_within_m: float,
) -> tuple[int, int]:
    _doubt(blocks, window, pose, _eroded(image, window), certain_within_m)
    x, y, z = axes_in(pose)
    rows_of_R_WS = (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])
    return _insert(blocks, index, bricks, _placed(returns_S, rows_of_R_WS, local(blocks, pose[3])))


@compiled
def _placed(returns_S: Array, rows_of_R_WS: Axes, sensor: Vector) -> Array:
    """(4, n): X, Y, Z and the evidence to add."""
    new = aligned(4, returns_S.shape[1])
    for first in range(0, new.shape[1], LANES):
        vectors = columns(returns_S, first)
        for axis, part in enumerate(in_axes(rows_of_R_WS, vectors)):
            save(new, (axis, first), part + sensor[axis])
        save(new, (EVIDENCE, first), where(squared_length(vectors) < KEPT_WITHIN_M**2, PER_RETURN, 0))
    return new


@compiled
def _insert(blocks: Blocks, index: _Index, bricks: int, new: Array) -> tuple[int, int]:
    """Returns how many blocks and bricks are now in use."""
    places, cells = np.empty(new.shape[1], np.uint32), np.empty(new.shape[1], np.uint32)
    for first in range(0, len(cells), LANES):
        place = cell = spread(0)
        is_point = load(new, (EVIDENCE, first)) > 0
        for axis in range(3):
            whole = floor(load(new, (axis, first)) * (1 / _CELL_M))
            brick = floor(whole * (1 / _SIDE))
            place, cell = fma(place, _SPAN, brick + _SPAN // 2), fma(cell, _SIDE, fma(brick, -_SIDE, whole))
            is_point = is_point & (absolute(brick) < _SPAN // 2)
        save(places, (first,), where(is_point, place, 0))
        save(cells, (first,), where(is_point, cell, 0))

    (directory, slots, free), points, centres, used = index, blocks.points, blocks.centres, blocks.used
    for i in range(len(cells)):
        place, cell = places[i], cells[i]
        brick = directory[place]
        if not brick:
            if not place or bricks == _MOST_BRICKS:
                continue
            brick, bricks = np.uint16(bricks), bricks + 1
            directory[place], free[brick] = brick, 0
            slots[brick, :] = 0
        slot = slots[brick, cell]
        if not slot:
            if not free[brick] % LANES:
                if used == _MOST_BLOCKS:
                    continue
                for axis, stride in enumerate((_SPAN**2, _SPAN, 1)):
                    centres[axis, used] = (place // stride % _SPAN - _SPAN // 2 + 0.5) * BRICK_M
                points[used, :, :] = 0.0
                free[brick], used = LANES * used, used + 1
            slot = free[brick]
            slots[brick, cell] = slot
            free[brick] += 1
        block, lane = np.uint32(slot // LANES), np.uint32(slot % LANES)
        points[block, X, lane], points[block, Y, lane], points[block, Z, lane] = new[X, i], new[Y, i], new[Z, i]
        evidence = max(points[block, EVIDENCE, lane], np.float32(0)) + new[EVIDENCE, i]
        points[block, EVIDENCE, lane] = min(evidence, np.float32(_MOST_EVIDENCE))
    return used, bricks


@compiled
def _eroded(image: Array, window: Window) -> Array:
    """The least range in each cell and its neighbours, or a trunk's outline would wear away. The rim sees nothing."""
    width, free_m, level_m = int(window.columns), np.zeros_like(image), np.empty(len(image) - 3, np.float32)
    for i in range(len(level_m)):
        level_m[i] = min(image[i], image[i + 1], image[i + 2], np.float32(window.range_m))
    inner_m, below_m, middle_m, above_m = free_m[width + 1 :], level_m, level_m[width:], level_m[2 * width :]
    for i in range(len(above_m)):
        inner_m[i] = min(below_m[i], middle_m[i], above_m[i])
    free_m[::width] = free_m[width - 1 :: width] = 0.0
    return free_m


@compiled
def _doubt(blocks: Blocks, window: Window, pose: Array, free_m: Array, certain_within_m: float) -> None:
    sides = np.zeros((2 if window.half_width_rad < 1.5 else 0, 4))
    sin, cos = math.sin(1.01 * window.half_width_rad), math.cos(1.01 * window.half_width_rad)
    for side, axis in np.ndindex(len(sides), 3):
        sides[side, axis] = sin * pose[0, axis] + (2 * side - 1) * cos * pose[1, axis]
    axes, sensor, points = axes_in(pose), local(blocks, pose[3]), blocks.points
    for block in blocks_within(blocks, pose[3], window.range_m - _BEYOND_M, sides):
        cell, range_m = locate(window, in_axes(axes, offsets(points, block, sensor)))
        is_looked_through = range_m + _BEYOND_M < gather(free_m, (0,), cell)
        doubt = where(is_looked_through, least(certain_within_m / range_m, 1), 0)
        save(points, (block, EVIDENCE, 0), load(points, (block, EVIDENCE, 0)) - doubt)


@compiled
def _sweep(blocks: Blocks, index: _Index, centre_W: Array) -> tuple[Blocks, int]:
    """Start again round a new origin, without what has faded or been left behind, or the farthest if room is short."""
    origin_W, radius_m = np.rint(centre_W / BRICK_M) * BRICK_M, KEPT_WITHIN_M
    origin, centre, points = local(blocks, origin_W), local(blocks, centre_W), blocks.points
    chosen = blocks_within(blocks, centre_W, radius_m, np.empty((0, 4)))
    old = points[chosen]
    while True:
        for block in range(1, blocks.used):
            x, y, z = blocks.centres[X, block], blocks.centres[Y, block], blocks.centres[Z, block]
            index.directory[
                (int(x / BRICK_M + _SPAN / 2) * _SPAN + int(y / BRICK_M + _SPAN / 2)) * _SPAN
                + int(z / BRICK_M + _SPAN / 2)
            ] = 0
        kept = aligned(4, LANES * len(old))
        for block in range(len(old)):
            for axis, part in enumerate(offsets(old, block, origin)):
                save(kept, (axis, LANES * block), part)
            is_near = squared_length(offsets(old, block, centre)) < radius_m**2
            save(kept, (EVIDENCE, LANES * block), where(is_near, load(old, (block, EVIDENCE, 0)), 0))
        used, bricks = _insert(Blocks(origin_W, blocks.centres, points, 1), index, 1, kept)
        blocks, radius_m = Blocks(origin_W, blocks.centres, points, used), 0.8 * radius_m
        if used <= _MOST_BLOCKS // 2 and bricks <= _MOST_BRICKS // 2:
            return blocks, bricks

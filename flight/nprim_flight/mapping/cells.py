"""A sparse voxel grid that keeps one point for each cell, in blocks that SIMD code can scan.

Space is divided into bricks of 8 x 8 x 8 cells. A directory gives the brick at each place, and the brick gives the
block and the slot in it that hold each cell's point.
"""

import mmap
from typing import NamedTuple

import numpy as np

from nprim_models.core.blocks import BRICK_M, EVIDENCE, Blocks, X, Y, Z, local, offsets
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, minus, norm
from nprim_models.core.simd import SIMD_WIDTH, absolute, aligned, bits, broadcast, floor, fma, load, save, where

_SIDE = 8  # cells along a brick
CELL_M = BRICK_M / _SIDE
_SPAN = 128  # bricks along the directory, which repeats through space: nothing that is kept lies so far apart
_SPAN_M = _SPAN * BRICK_M
_NOWHERE = _SPAN**3  # the directory's last entry, for points that are not stored
_MAX_BRICKS = 1 << 14  # these two bound the map's memory, and let 16 bits index it
_MAX_BLOCKS = 1 << 15
# A brick's row holds, in turn: each cell's index among the brick's points, plus SIMD_WIDTH; a zero and the numbers
# of its blocks, from column _BLOCKS; and its number of points, in column _SIZE. Brick 0 and block 0 mean none.
_BLOCKS = _SIDE**3
_SIZE = _BLOCKS + 1 + _SIDE**3 // SIMD_WIDTH


class Index(NamedTuple):
    """The tables that lead from a position to its point among the `Blocks`."""

    directory: Array  # each place's brick, or zero
    bricks: Array
    places: Array  # each brick's place, or _NOWHERE
    free_bricks: Array  # these two are stacks, with their heights in front
    free_blocks: Array


def empty() -> tuple[Blocks, Index]:
    """Return an empty grid."""
    # Little of the directory is ever touched. NumPy would ask for huge pages, and the first touch of one takes 3 ms.
    return _empty(np.frombuffer(mmap.mmap(-1, 2 * (_NOWHERE + 1), access=mmap.ACCESS_COPY), np.uint16))


@compiled
def _empty(directory: Array) -> tuple[Blocks, Index]:
    points = aligned(_MAX_BLOCKS, 4 * SIMD_WIDTH).reshape(-1, 4, SIMD_WIDTH)
    bricks, places = np.empty((_MAX_BRICKS, _SIZE + SIMD_WIDTH), np.uint16), np.full(_MAX_BRICKS, _NOWHERE, np.uint32)
    free_bricks, free_blocks = _stack(_MAX_BRICKS), _stack(_MAX_BLOCKS)
    index = Index(directory, bricks, places, free_bricks, free_blocks)
    centres = aligned(3, _MAX_BLOCKS)
    bricks[0, :], centres[:, 0] = 0, np.nan
    return Blocks(np.zeros(3), centres, points, 1), index


@compiled
def _stack(end: int) -> Array:
    stack = np.arange(end, 0, -1).astype(np.uint16)
    stack[0] = end - 1
    return stack


@inlined
def _pop(stack: Array) -> int:
    stack[0] -= 1
    return stack[stack[0] + 1]


@inlined
def _push(stack: Array, item: int) -> None:
    stack[0] += 1
    stack[stack[0]] = item


@compiled
def free_share(index: Index) -> float:
    """Return the share of the blocks or of the bricks that is free, whichever is smaller."""
    return min(index.free_blocks[0] / _MAX_BLOCKS, index.free_bricks[0] / _MAX_BRICKS)


@compiled
def insert(blocks: Blocks, index: Index, new: Array, max_evidence: float) -> int:
    """Store points, and return the new `blocks.used`. `new` is (4, n): X, Y, Z and the evidence to add."""
    (places, cells), points, used = _addresses(new), blocks.points.reshape(-1), blocks.used
    slots, unknown, count = np.empty(len(cells), np.uint32), np.empty(len(cells), np.uint32), np.uint64(0)
    directory, bricks, _, free_bricks, free_blocks = index
    # In a single loop, each point's reads would wait for the last one's writes.
    for i in range(len(cells)):
        slots[i] = _slot(bricks, directory[places[i]], cells[i])
    for i in range(len(cells)):
        unknown[count] = i
        count += np.uint64((slots[i] < 4 * SIMD_WIDTH) & (places[i] != _NOWHERE))
    for i in unknown[:count]:
        place, cell = places[i], cells[i]
        if not (free_bricks[0] and free_blocks[0]):
            break
        if not directory[place]:
            directory[place] = _pop(free_bricks)
            index.places[directory[place]] = place
            bricks[directory[place], :] = 0
        brick = directory[place]
        size = bricks[brick, _SIZE]
        if not bricks[brick, cell]:
            if not size % SIMD_WIDTH:
                block = bricks[brick, _BLOCKS + 1 + size // SIMD_WIDTH] = _pop(free_blocks)
                for axis in range(4):
                    save(blocks.points, (block, axis, 0), broadcast(0))
                for axis in range(3):
                    blocks.centres[axis, block] = (_brick_of(new[axis, i]) + 0.5) * BRICK_M
                used = max(used, block + 1)
            bricks[brick, cell], bricks[brick, _SIZE] = SIMD_WIDTH + size, size + 1
        slots[i] = _slot(bricks, brick, cell)
    for i in range(len(cells)):
        x, y, z, evidence = (
            slots[i],
            slots[i] + np.uint32(SIMD_WIDTH),
            slots[i] + np.uint32(2 * SIMD_WIDTH),
            slots[i] + np.uint32(3 * SIMD_WIDTH),
        )
        points[x], points[y], points[z] = new[X, i], new[Y, i], new[Z, i]
        points[evidence] = min(max(points[evidence], np.float32(0)) + new[EVIDENCE, i], np.float32(max_evidence))
    return used


@inlined
def _slot(bricks: Array, brick: int, cell: int) -> int:
    """Return the flat index of a cell's X in `blocks.points`. For a cell without a point, that lies in block 0."""
    entry = bricks[brick, cell]
    return 4 * SIMD_WIDTH * bricks[brick, np.uint32(_BLOCKS + entry // SIMD_WIDTH)] + entry % SIMD_WIDTH


@inlined
def _brick_of(coordinate_m: float) -> float:
    """Return a coordinate's brick number, rounded exactly as `_addresses` rounds it."""
    return np.floor(coordinate_m * np.float32(_SIDE / BRICK_M) / np.float32(_SIDE))


@compiled
def _addresses(new: Array) -> tuple[Array, Array]:
    """Return each point's place in the directory, and its cell in that brick."""
    places, cells = np.empty(new.shape[1], np.uint32), np.empty(new.shape[1], np.uint32)
    for first in range(0, len(cells), SIMD_WIDTH):
        place = cell = broadcast(0)
        is_point = load(new, (EVIDENCE, first)) > 0
        for axis in range(3):
            whole = floor(load(new, (axis, first)) * (_SIDE / BRICK_M))
            brick = floor(whole * (1 / _SIDE))
            place = fma(place, _SPAN, fma(floor(brick * (1 / _SPAN)), -_SPAN, brick))
            cell, is_point = fma(cell, _SIDE, fma(brick, -_SIDE, whole)), is_point & (absolute(brick) < 2 * _SPAN)
        save(places, (first,), where(is_point, place, _NOWHERE))
        save(cells, (first,), where(is_point, cell, 0))
    return places, cells


@compiled
def forget(blocks: Blocks, index: Index, centre_W: Array, radius_m: float, faded_too: bool) -> None:
    """Free the bricks beyond the radius, and if asked those whose points have all faded."""
    centre, centres, bricks = local(blocks, centre_W), blocks.centres, index.bricks
    for brick in np.flatnonzero(index.places != _NOWHERE):
        first, end = bricks[brick, _BLOCKS + 1], _BLOCKS + 1 + (bricks[brick, _SIZE] + SIMD_WIDTH - 1) // SIMD_WIDTH
        is_alive = not faded_too
        for part in range(_BLOCKS + 1, end if faded_too else 0):
            is_alive |= bits(load(blocks.points, (bricks[brick, part], EVIDENCE, 0)) > 0) != 0
        if is_alive and norm(minus((centres[X, first], centres[Y, first], centres[Z, first]), centre)) < radius_m:
            continue
        for part in range(_BLOCKS + 1, end):
            centres[X, bricks[brick, part]] = np.nan
            _push(index.free_blocks, bricks[brick, part])
        index.directory[index.places[brick]], index.places[brick] = 0, _NOWHERE
        _push(index.free_bricks, int(brick))


@compiled
def follow(blocks: Blocks, centre_W: Array) -> None:
    """Move the origin toward the centre by whole spans of the directory, so that float32 stays good to 0.01 mm."""
    x, y, z = np.rint((centre_W - blocks.origin_W) / _SPAN_M) * _SPAN_M
    for block in range(blocks.used if x or y or z else 0):
        for axis, part in enumerate(offsets(blocks.points, block, (x, y, z))):
            save(blocks.points, (block, axis, 0), part)
            blocks.centres[axis, block] -= (x, y, z)[axis]
    blocks.origin_W[:] += np.array([x, y, z])


@inlined
def blocks_of_brick(directory: Array, bricks: Array, i: int, j: int, k: int) -> tuple[int, int, int]:
    """Return the row of `bricks` for the brick with these whole coordinates, and the columns that hold its blocks."""
    brick = directory[(i % _SPAN * _SPAN + j % _SPAN) * _SPAN + k % _SPAN]
    return brick, _BLOCKS + 1, _BLOCKS + 1 + (int(bricks[brick, _SIZE]) + SIMD_WIDTH - 1) // SIMD_WIDTH

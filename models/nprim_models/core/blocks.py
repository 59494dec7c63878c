"""The local map's points as compiled code reads them: in blocks of sixteen, each from one small cube (a brick)."""

from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Axes, Vector, minus, row_of, vector_at
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, aligned, bits, broadcast, fma, load

BRICK_M = 0.8  # the side of a brick: eight of the map's 0.1 m cells
X, Y, Z, EVIDENCE = range(4)  # the rows of a block
NO_PLANES = np.empty((0, 4))


class Blocks(NamedTuple):
    """All points of a map. Positions are single-precision offsets from an origin that follows the aircraft."""

    origin_W: Array  # (3,)
    centres: Array  # (3, capacity): of each block's brick
    points: Array  # (capacity, 4, SIMD_WIDTH): X, Y, Z and EVIDENCE. A slot without evidence above zero holds no point
    used: int  # the number of blocks, from the first, that may hold points


NO_BLOCKS = Blocks(np.zeros(3), np.empty((3, 0), np.float32), np.empty((0, 4, SIMD_WIDTH), np.float32), 0)


@compiled
def blocks_within(blocks: Blocks, centre_W: Array, radius_m: float, planes: Array) -> Array:
    """Return the indices of the blocks that can reach into a sphere and to the inner side of all the planes.

    A plane is a row (n, d), with n . (p - centre) + d >= 0 on its inner side.
    """
    centre, found, count = local(blocks, centre_W), np.empty(blocks.used + SIMD_WIDTH, np.uint32), 0
    reach_m = radius_m + 0.87 * BRICK_M  # half a brick's diagonal
    for first in range(0, blocks.used, SIMD_WIDTH):
        x = load(blocks.centres, (X, first)) - centre[0]
        y = load(blocks.centres, (Y, first)) - centre[1]
        z = load(blocks.centres, (Z, first)) - centre[2]
        inside = squared_length((x, y, z)) <= reach_m * reach_m
        if not bits(inside):
            continue
        for i in range(len(planes)):
            normal = row_of(planes, i)
            corner_m = 0.501 * BRICK_M * (abs(normal[0]) + abs(normal[1]) + abs(normal[2]))
            inside = inside & (along(normal, (x, y, z)) >= -planes[i, 3] - corner_m)
        flags = bits(inside)
        for lane in range(min(SIMD_WIDTH, blocks.used - first) if flags else 0):
            found[count] = first + lane
            count += flags >> lane & 1
    return found[:count]


@compiled
def points_within(blocks: Blocks, centre_W: Array, radius_m: float, planes: Array, evidence: float) -> Array:
    """Return (n, 3) in the world frame: the points inside a sphere and planes that have more evidence than this."""
    chosen, centre, points = blocks_within(blocks, centre_W, radius_m, planes), local(blocks, centre_W), blocks.points
    points_W, count = np.empty((SIMD_WIDTH * len(chosen), 3)), 0
    x, y, z = blocks.origin_W[0], blocks.origin_W[1], blocks.origin_W[2]
    for block in chosen:
        vectors = offsets(points, block, centre)
        inside = (squared_length(vectors) <= radius_m * radius_m) & (load(points, (block, EVIDENCE, 0)) > evidence)
        for i in range(len(planes)):
            inside = inside & (along(row_of(planes, i), vectors) >= -planes[i, 3])
        flags = bits(inside)
        for lane in range(SIMD_WIDTH if flags else 0):
            points_W[count, 0] = x + points[block, X, lane]
            points_W[count, 1] = y + points[block, Y, lane]
            points_W[count, 2] = z + points[block, Z, lane]
            count += flags >> lane & 1
    return points_W[:count]


@compiled
def as_columns(points: Array, origin: Vector) -> Array:
    """Return (3, n) single-precision offsets, padded to whole SIMD vectors with NaN, which fails every comparison."""
    assert points.shape[1] == 3
    offsets = aligned(3, len(points))
    xs, ys, zs, flat = offsets[0], offsets[1], offsets[2], points.ravel()
    for i in range(len(points)):
        xs[i], ys[i], zs[i] = flat[3 * i] - origin[0], flat[3 * i + 1] - origin[1], flat[3 * i + 2] - origin[2]
    offsets[:, len(points) :] = np.nan
    return offsets


@inlined
def local(blocks: Blocks, point_W: Array) -> Vector:
    """Return a point of the world as an offset from the map's origin."""
    return minus(vector_at(point_W, 0), vector_at(blocks.origin_W, 0))


@inlined
def offsets(points: Array, block: int, place: Vector) -> SimdVector:
    """Return the x, y and z vectors from a place to each point of a block."""
    return (
        load(points, (block, X, 0)) - place[0],
        load(points, (block, Y, 0)) - place[1],
        load(points, (block, Z, 0)) - place[2],
    )


@inlined
def columns(points: Array, first: int) -> SimdVector:
    """Return the x, y and z vectors of sixteen points of a (3, n) array."""
    return load(points, (X, first)), load(points, (Y, first)), load(points, (Z, first))


@inlined
def along(axis: Vector, vectors: SimdVector) -> SimdVector:
    """Return the dot product of an axis with each of sixteen vectors."""
    return fma(axis[0], vectors[0], fma(axis[1], vectors[1], broadcast(axis[2]) * vectors[2]))


@inlined
def in_axes(axes: Axes, vectors: SimdVector) -> SimdVector:
    return along(axes[0], vectors), along(axes[1], vectors), along(axes[2], vectors)


@inlined
def squared_length(vectors: SimdVector) -> SimdVector:
    return fma(vectors[0], vectors[0], fma(vectors[1], vectors[1], vectors[2] * vectors[2]))

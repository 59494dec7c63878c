"""Distance queries against the obstacle map and the fence, for compiled code."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.cells import blocks_of_brick
from nprim_models.core.blocks import BRICK_M, EVIDENCE, offsets, squared_length
from nprim_models.core.compiling import borrowing, compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, row_of, times, vector_at
from nprim_models.core.simd import SIMD_WIDTH, load, smallest, where


class Space(NamedTuple):
    """The obstacle map's tables and the fence, as they stand until the next scan."""

    origin_W: Array
    points: Array  # as in `Blocks`
    directory: Array  # these two are from `cells.Index`
    bricks: Array
    fence: Array  # (2, 3): its lowest and its highest corner


@borrowing
def nearest(space: Space, place_W: Vector, within_m: float) -> tuple[float, Vector, int]:
    """Find the nearest mapped point or wall of the fence.

    Returns:
        Its distance, or `within_m` if nothing is nearer; the unit vector that leads away from it; and the work that
        the query took, as the number of bricks and blocks that it looked at.
    """
    away = (0.0, 0.0, 0.0)
    for axis in range(3):
        for sign, depth_m in (
            (1.0, place_W[axis] - space.fence[0, axis]),
            (-1.0, space.fence[1, axis] - place_W[axis]),
        ):
            if depth_m < within_m:
                within_m, away = depth_m, (sign * (axis == 0), sign * (axis == 1), sign * (axis == 2))
    if not within_m > 0:
        return within_m, away, 1
    x, y, z = place = minus(place_W, vector_at(space.origin_W, 0))
    points, directory, bricks = space.points, space.directory, space.bricks
    least_m2, chosen, work = within_m**2, 0, 1
    for i in _bricks_within(x, within_m):
        for j in _bricks_within(y, within_m):
            level_m2 = _gap_m(x, i) ** 2 + _gap_m(y, j) ** 2
            for k in _bricks_within(z, within_m):
                if level_m2 + _gap_m(z, k) ** 2 >= least_m2:
                    continue
                brick, first, end = blocks_of_brick(directory, bricks, i, j, k)
                work += 1 + end - first
                for part in range(first, end):
                    block = bricks[brick, part]
                    is_point = load(points, (block, EVIDENCE, 0)) > 0
                    squared_m2 = smallest(where(is_point, squared_length(offsets(points, block, place)), np.inf))
                    if squared_m2 < least_m2:
                        least_m2, chosen = squared_m2, block
    if not chosen:
        return within_m, away, work
    distance_m = np.inf
    for slot in range(SIMD_WIDTH):
        offset = minus(place, (points[chosen, 0, slot], points[chosen, 1, slot], points[chosen, 2, slot]))
        if points[chosen, EVIDENCE, slot] > 0 and norm(offset) < distance_m:
            distance_m, away = norm(offset), offset
    return distance_m, times(1 / max(distance_m, 1e-9), away), work


@inlined
def _bricks_within(coordinate_m: float, within_m: float) -> range:
    return range(math.floor((coordinate_m - within_m) / BRICK_M), math.floor((coordinate_m + within_m) / BRICK_M) + 1)


@inlined
def _gap_m(coordinate_m: float, brick: int) -> float:
    return max(brick * BRICK_M - coordinate_m, coordinate_m - (brick + 1) * BRICK_M, 0.0)


@compiled
def clearances_m(space: Space, places_W: Array, within_m: float) -> Array:
    """Return the distance from each of (n, 3) places to the map or the fence, up to `within_m`."""
    return np.array([nearest(space, row_of(places_W, k), within_m)[0] for k in range(len(places_W))])


@compiled
def segment_clearance_m(first_m: float, second_m: float, length_m: float) -> float:
    """Return the clearance that a straight segment has at least, from its length and the clearances of its ends.

    The spheres around both ends are free, and they are narrowest where they meet.
    """
    if abs(first_m**2 - second_m**2) >= length_m**2 or min(first_m, second_m) <= 0:
        return min(first_m, second_m)
    along_m = (first_m**2 - second_m**2 + length_m**2) / (2 * length_m)
    return math.sqrt(max(first_m**2 - along_m**2, 0.0))

"""Removes from the obstacle map the points that a mover laid before it was found."""

import numpy as np

from nprim_flight.mapping.movers.history import ENTERED, History, seen_past_m, survey
from nprim_models.core.blocks import EVIDENCE, NO_PLANES, Blocks, blocks_within
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, distance_to_segment, minus, norm, plus, store_row, vector_at
from nprim_models.core.simd import SIMD_WIDTH

_MARGIN_M = 0.1  # around the volume that a mover swept, for the error of its first positions
_SEEN_PAST_M = 0.15  # how far the rays of a suspect's cell must pass it
_MAX_SUSPECTS = 4096  # the oldest are given up, and fade as any point does


class Trails:
    """The suspects: mapped points in the volume that a mover swept. Each is erased once its place is seen to be free.

    One that returns again is a suspect no longer, so a wire or a trunk beside the mover stays.
    """

    def __init__(self) -> None:
        self._suspects = np.empty((0, 5))  # each one's block and slot, and the coordinates stored there

    def erase(self, blocks: Blocks, swept: Array, history: History, scan: int) -> None:
        """Take the volumes of new movers, as `Changes.swept`, and erase the suspects that the newest scan shows."""
        if len(swept) or len(self._suspects):
            self._suspects = _erase(blocks, self._suspects, swept, history, scan)[-_MAX_SUSPECTS:]


@inlined
def _stored(points: Array, block: int, slot: int) -> Vector:
    return np.float64(points[block, 0, slot]), np.float64(points[block, 1, slot]), np.float64(points[block, 2, slot])


@compiled
def _erase(blocks: Blocks, suspects: Array, swept: Array, history: History, scan: int) -> Array:
    for volume in swept:
        suspects = np.concatenate((suspects, _suspects_in(blocks, volume, history, scan)))
    points, origin_W, count = blocks.points, vector_at(blocks.origin_W, 0), 0
    for suspect in suspects:
        block, slot, stored = int(suspect[0]), int(suspect[1]), vector_at(suspect, 2)
        if points[block, EVIDENCE, slot] <= 0 or _stored(points, block, slot) != stored:
            continue
        if seen_past_m(history, scan, plus(origin_W, 1.0, stored)) > _SEEN_PAST_M:
            points[block, EVIDENCE, slot] = 0
            continue
        for column in range(len(suspect)):
            suspects[count, column] = suspect[column]
        count += 1
    return suspects[:count]


@compiled
def _suspects_in(blocks: Blocks, volume: Array, history: History, scan: int) -> Array:
    """Erase the points of a swept volume whose places were free before, and return the others as suspects."""
    first, last, radius_m, half_m = (
        vector_at(volume, 0),
        vector_at(volume, 3),
        volume[6] + _MARGIN_M,
        volume[7] + _MARGIN_M,
    )
    near = blocks_within(blocks, volume[3:6], norm(minus(last, first)) + radius_m + half_m, NO_PLANES.copy())
    points, origin_W = blocks.points, vector_at(blocks.origin_W, 0)
    suspects, count = np.empty((SIMD_WIDTH * len(near), 5)), 0
    places_W = np.empty((len(suspects), 3))
    for block in near:
        for slot in range(SIMD_WIDTH):
            stored = _stored(points, block, slot)
            x, y, z = place_W = plus(origin_W, 1.0, stored)
            if (
                points[block, EVIDENCE, slot] <= 0
                or not min(first[2], last[2]) - half_m < z < max(first[2], last[2]) + half_m
                or distance_to_segment((x, y, 0.0), (first[0], first[1], 0.0), (last[0], last[1], 0.0)) > radius_m
            ):
                continue
            suspects[count, 0], suspects[count, 1] = block, slot
            suspects[count, 2], suspects[count, 3], suspects[count, 4] = stored
            store_row(places_W, count, place_W)
            count += 1
    for i, past in enumerate(survey(history, scan, places_W[:count])):
        if past == ENTERED:
            points[int(suspects[i, 0]), EVIDENCE, int(suspects[i, 1])] = 0
    return suspects[:count]

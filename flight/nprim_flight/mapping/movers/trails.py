"""Removes from the obstacle map the points that a mover laid before it was found."""

from typing import Any

import numpy as np

from nprim_flight.mapping.movers.history import ENTERED, SETTLED, History, is_seen_through, survey
from nprim_flight.mapping.movers.track_table import Track
from nprim_models.core.blocks import EVIDENCE, Blocks, blocks_within
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import (
    Array,
    Vector,
    distance_to_segment,
    minus,
    norm,
    plus,
    row_of,
    store,
    store_row,
    vector_at,
)
from nprim_models.core.simd import SIMD_WIDTH

_MARGIN_M = 0.1  # around the volume that a track swept, for the error of its first positions
_SURE_MARGIN_M = 0.04  # likewise where points are erased without being seen through
_SURE_HITS = 2  # clean ones in a row, which show that a new mover's cluster held nothing else
_MAX_SUSPECTS = 4096  # the oldest are given up, and fade as any point does

SWEPT = np.dtype(  # an upright cylinder's way from one centre to another
    [("from_W", float, 3), ("to_W", float, 3), ("radius_m", float), ("half_height_m", float), ("is_sure", np.bool_)],
    align=True,
)


class Trails:
    """The suspects: mapped points in a volume that a track swept. Each is erased once its place is seen through.

    One that returns again is a suspect no longer, so a wire or a trunk beside the mover stays.
    """

    def __init__(self) -> None:
        self._suspects = np.empty((0, 5))  # each one's block and slot, and the coordinates that are stored there

    def erase(self, blocks: Blocks, swept: Array, history: History, scan: int) -> None:
        """Take the newly swept volumes, and erase the suspects that the newest scans show to be a trail."""
        if len(swept) or len(self._suspects):
            self._suspects = _erase(blocks, self._suspects, swept, history, scan)[-_MAX_SUSPECTS:]


@compiled
def note_swept(volume: Any, track: Track) -> None:
    """Fill a record of SWEPT with a track's recent way."""
    for axis in range(3):
        volume.from_W[axis], volume.to_W[axis] = track.state[axis] - track.travel_W[axis], track.state[axis]
    volume.radius_m, volume.half_height_m = track.radius_m, track.height_m / 2 + _MARGIN_M
    volume.is_sure = track.is_mover and track.clean_hits >= _SURE_HITS


@inlined
def _stored(points: Array, block: int, slot: int) -> Vector:
    return np.float64(points[block, 0, slot]), np.float64(points[block, 1, slot]), np.float64(points[block, 2, slot])


@compiled
def _erase(blocks: Blocks, suspects: Array, swept: Array, history: History, scan: int) -> Array:
    for volume in swept:
        suspects = np.concatenate((suspects, _suspects_in(blocks, volume, history, scan)))
    points, origin_W, count = blocks.points, vector_at(blocks.origin_W, 0), 0
    is_listed = np.zeros((blocks.used, SIMD_WIDTH), np.bool_)
    for suspect in suspects:
        block, slot, stored = int(suspect[0]), int(suspect[1]), vector_at(suspect, 2)
        if points[block, EVIDENCE, slot] <= 0 or _stored(points, block, slot) != stored or is_listed[block, slot]:
            continue
        if is_seen_through(history, scan, plus(origin_W, 1.0, stored)):
            points[block, EVIDENCE, slot] = 0
            continue
        store(suspects[count], 0, (float(block), float(slot), *stored))
        is_listed[block, slot], count = True, count + 1
    return suspects[:count]


@compiled
def _aside_m(volume: Any, place_W: Vector) -> float:
    """Return how far a place lies outside a swept volume."""
    (from_x, from_y, from_z), (to_x, to_y, to_z) = vector_at(volume.from_W, 0), vector_at(volume.to_W, 0)
    level_m = distance_to_segment((place_W[0], place_W[1], 0.0), (from_x, from_y, 0.0), (to_x, to_y, 0.0))
    upright_m = max(min(from_z, to_z) - place_W[2], place_W[2] - max(from_z, to_z))
    return max(level_m - volume.radius_m, upright_m - volume.half_height_m)


@compiled
def _suspects_in(blocks: Blocks, volume: Any, history: History, scan: int) -> Array:
    """Return the points in a swept volume, and erase those that the history already shows to be a trail."""
    way_m = norm(minus(vector_at(volume.to_W, 0), vector_at(volume.from_W, 0)))
    reach_m = way_m + max(volume.radius_m, volume.half_height_m) + volume.radius_m + 2 * _MARGIN_M
    near = blocks_within(blocks, volume.to_W.copy(), reach_m, np.empty((0, 4)))
    points, origin_W, count = blocks.points, vector_at(blocks.origin_W, 0), 0
    suspects, places_W = np.empty((SIMD_WIDTH * len(near), 5)), np.empty((SIMD_WIDTH * len(near), 3))
    for block in near:
        for slot in range(SIMD_WIDTH):
            stored = _stored(points, block, slot)
            if points[block, EVIDENCE, slot] > 0 and _aside_m(volume, plus(origin_W, 1.0, stored)) < _MARGIN_M:
                store(suspects[count], 0, (float(block), float(slot), *stored))
                store_row(places_W, count, plus(origin_W, 1.0, stored))
                count += 1
    for i, past in enumerate(survey(history, scan, places_W[:count])):
        is_own = volume.is_sure and not past & SETTLED and _aside_m(volume, row_of(places_W, i)) < _SURE_MARGIN_M
        if is_own or past & ENTERED:
            points[int(suspects[i, 0]), EVIDENCE, int(suspects[i, 1])] = 0
    return suspects[:count]

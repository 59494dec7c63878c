"""The obstacle map: the latest return in each small cell, kept until later scans have seen through it often enough."""

import math

import numpy as np

from nprim_flight.mapping import cells
from nprim_flight.mapping.field_of_view import FieldOfView, axes_in, locate
from nprim_flight.mapping.range_image import eroded
from nprim_models.core.blocks import EVIDENCE, Blocks, blocks_within, columns, in_axes, local, offsets, squared_length
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, columns_of, minus, norm, row_of, store, vector_at
from nprim_models.core.simd import SIMD_WIDTH, aligned, gather, load, minimum, save, where

KEPT_WITHIN_M = 30.0  # of the sensor; farther points are dropped
_PRUNE_EVERY_M = 10.0  # of flight
_LOW_FREE_SHARE = 0.25  # of the grid's memory: with less free, the map is pruned at once
_TARGET_FREE_SHARE = 0.5  # pruning goes on until this much is free
# Evidence counts the returns that a wire of this thickness would have been expected to give. So a false return
# fades within a second or two, and a real wire is not erased by rays that merely straddle it.
_THINNEST_M = 0.02
PER_RETURN = 4.0  # the evidence that one return adds
_MAX_EVIDENCE = 12.0  # so that an obstacle that has gone fades in a bounded time
_BEYOND_M = 0.2  # how far past a point the sensor must see for that to count against it
_IN_FRONT_M = 0.01  # or how far the rays of its own cell must pass it,
_BESIDE_M = 0.35  # while no return around them is nearer than it by this much, which could hide it


class Obstacles:
    """Obstacle points, each with evidence that returns raise and rays that pass through lower."""

    def __init__(self, fov: FieldOfView, ray_spacing_rad: float) -> None:
        self.blocks, self.index = cells.empty()
        self._fov, self._certain_within_m = fov, _THINNEST_M / ray_spacing_rad
        self._pruned_at = np.full(3, np.inf)

    def update(self, returns_S: Array, pose: Array, image: Array) -> None:
        """Integrate a scan: its returns (3, n) from `as_columns`, the sensor's pose, and its range image."""
        view = self._fov, pose, image, self._certain_within_m
        self.blocks = Blocks(*self.blocks[:3], _update(self.blocks, self.index, self._pruned_at, returns_S, *view))

    def add(self, points_W: Array) -> None:
        """Store earlier returns (n, 3)."""
        new = np.zeros((4, -(-len(points_W) // SIMD_WIDTH) * SIMD_WIDTH), np.float32)
        new[:EVIDENCE, : len(points_W)], new[EVIDENCE, : len(points_W)] = (
            (points_W - self.blocks.origin_W).T,
            PER_RETURN,
        )
        self.blocks = Blocks(*self.blocks[:3], cells.insert(self.blocks, self.index, new, _MAX_EVIDENCE))


@compiled
def _prune(blocks: Blocks, index: cells.Index, centre_W: Array) -> None:
    """Drop distant points. If memory is short, also drop those that have faded, and then the farthest of the rest."""
    radius_m = KEPT_WITHIN_M
    cells.forget(blocks, index, centre_W, radius_m, cells.free_share(index) < _TARGET_FREE_SHARE)
    while cells.free_share(index) < _TARGET_FREE_SHARE:
        radius_m *= 0.8
        cells.forget(blocks, index, centre_W, radius_m, True)
    cells.follow(blocks, centre_W)


@compiled
def _update(
    blocks: Blocks,
    index: cells.Index,
    pruned_at: Array,
    returns_S: Array,
    fov: FieldOfView,
    pose: Array,
    image: Array,
    certain_within_m: float,
) -> int:
    if (
        norm(minus(row_of(pose, 3), vector_at(pruned_at, 0))) > _PRUNE_EVERY_M
        or cells.free_share(index) < _LOW_FREE_SHARE
    ):
        _prune(blocks, index, pose[3])
        store(pruned_at, 0, row_of(pose, 3))
    _fade_seen_through(blocks, fov, pose, _free_ranges(image, fov, certain_within_m), certain_within_m)

    new, rows_of_R_WS, sensor = aligned(4, returns_S.shape[1]), columns_of(pose), local(blocks, pose[3])
    for first in range(0, new.shape[1], SIMD_WIDTH):
        vectors = columns(returns_S, first)
        for axis, part in enumerate(in_axes(rows_of_R_WS, vectors)):
            save(new, (axis, first), part + sensor[axis])
        save(new, (EVIDENCE, first), where(squared_length(vectors) < KEPT_WITHIN_M**2, PER_RETURN, 0))
    used = cells.insert(blocks, index, new, _MAX_EVIDENCE)
    radius_m = KEPT_WITHIN_M
    while not cells.free_share(index):  # some were left out, perhaps near ones, so far ones must go instead
        blocks, radius_m = Blocks(blocks.origin_W, blocks.centres, blocks.points, used), 0.8 * radius_m
        cells.forget(blocks, index, pose[3], radius_m, True)
        for first in range(0, new.shape[1], SIMD_WIDTH):
            is_near = squared_length(columns(returns_S, first)) < radius_m**2
            save(new, (EVIDENCE, first), where(is_near, load(new, (EVIDENCE, first)), 0))
        used = cells.insert(blocks, index, new, _MAX_EVIDENCE)
    return used


@compiled
def _free_ranges(image: Array, fov: FieldOfView, certain_within_m: float) -> Array:
    """Return the range in each cell of the image within which a point counts as seen through.

    Either the rays all around it passed well beyond it, or it stands just in front of a surface or beside an edge,
    where an error of the pose or of the range has put it. The second needs rays that are closer than the map's cells.
    """
    free_m, dense_within_m = eroded(image, fov), np.float32(certain_within_m * cells.CELL_M / _THINNEST_M)
    for i in range(len(free_m)):
        near_surface_m = min(image[i] - np.float32(_IN_FRONT_M), free_m[i] + np.float32(_BESIDE_M), dense_within_m)
        free_m[i] = max(free_m[i] - np.float32(_BEYOND_M), near_surface_m if free_m[i] else np.float32(0))
    return free_m


@compiled
def _fade_seen_through(blocks: Blocks, fov: FieldOfView, pose: Array, free_m: Array, certain_within_m: float) -> None:
    sides = np.zeros((2 if fov.half_width_rad < 1.5 else 0, 4))
    sin, cos = math.sin(1.01 * fov.half_width_rad), math.cos(1.01 * fov.half_width_rad)
    for side, axis in np.ndindex(len(sides), 3):
        sides[side, axis] = sin * pose[0, axis] + (2 * side - 1) * cos * pose[1, axis]
    axes, sensor, points = axes_in(pose), local(blocks, pose[3]), blocks.points
    for block in blocks_within(blocks, pose[3], fov.range_m - _BEYOND_M, sides):
        cell, range_m = locate(fov, in_axes(axes, offsets(points, block, sensor)))
        is_looked_through = range_m < gather(free_m, (0,), cell)
        fading = where(is_looked_through, minimum(certain_within_m / range_m, 1), 0)
        save(points, (block, EVIDENCE, 0), load(points, (block, EVIDENCE, 0)) - fading)

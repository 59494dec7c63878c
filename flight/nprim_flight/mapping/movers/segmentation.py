"""Splits a scan into clusters, as connected components of its range image without the ground."""

from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView
from nprim_flight.mapping.movers.history import CELL_RAD, is_all_round
from nprim_flight.mapping.movers.returns import Returns
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, minus, row_of

NO_CLUSTER = -1
WIDEST_M = 2.0  # along a level axis; a wider cluster is background
_STEP_M = 0.2  # returns that differ in range by this, plus a cell's width, may be from one surface
_LINK_M = 0.1  # returns in neighbouring cells are connected if they are this close when seen from above,
_LINK_RAD = 0.025  # plus this share of their range;
_FACING_RAD = 0.005  # or if their ranges differ by no more than _LINK_M plus this share
_PIECES_M = 0.95  # clusters that together are no wider than this on a level axis are pieces of one,
_PIECES_BESIDE_M = 0.25  # if no more than this lies between them on such an axis,
_PIECES_ABOVE_M = 0.7  # and no more than this in height
_MAX_PIECES = 256  # that are compared, which bounds the work in foliage
_HIGHEST_M = 3.5  # above the sensor; higher returns are mostly from crowns, and are out of the aircraft's way
_BASELINE_M = 0.12  # over which a slope is measured, since the range noise would swamp a shorter one
_MAX_BASELINE_ROWS = 4  # beyond which another surface is likely to be met
_STEEPEST_GROUND = 0.8  # rise over run: 39 degrees


class Clusters(NamedTuple):
    """The clusters of a scan, each measured by the nearest returns of its cells."""

    labels: Array  # each cell's cluster, or NO_CLUSTER
    sizes: Array  # in cells
    means_W: Array
    lows_W: Array  # the corners of their bounding boxes
    highs_W: Array


@inlined
def step_m(range_m: float) -> float:
    """Return the greatest difference in range between returns that may be from one surface."""
    return _STEP_M + CELL_RAD * range_m


@compiled
def standing_cells(fov: FieldOfView, returns: Returns, sensor_height_m: float) -> Array:
    """Return, for each cell, one if its return is from neither a level surface below nor far above, or else zero."""
    points_W, ranges_m, nearest = returns.points_W, returns.ranges_m, returns.nearest
    standing, width = np.zeros(len(nearest), np.uint8), int(fov.columns)
    for cell in range(len(nearest) - 1):
        own = nearest[cell]
        if own < 0:
            continue
        x, y, z = row_of(points_W, own)
        if z > sensor_height_m + _HIGHEST_M:
            continue
        is_standing = z > sensor_height_m
        stride = width * min(1 + int(_BASELINE_M / (CELL_RAD * ranges_m[own])), _MAX_BASELINE_ROWS)
        for step in (stride, -stride):
            other = cell + step
            if 0 <= other < len(nearest) and nearest[other] < 0:  # the Mid-360's pattern leaves some cells empty
                other += width if step > 0 else -width
            if not is_standing and 0 <= other < len(nearest) and nearest[other] >= 0:
                other_x, other_y, other_z = row_of(points_W, nearest[other])
                is_steep = (other_z - z) ** 2 > _STEEPEST_GROUND**2 * ((other_x - x) ** 2 + (other_y - y) ** 2)
                apart_m = abs(ranges_m[nearest[other]] - ranges_m[own])
                is_standing = is_steep and apart_m < 2 * step_m(ranges_m[own])
        standing[cell] = is_standing
    return standing


@inlined
def _root(parents: Array, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@compiled
def find_clusters(fov: FieldOfView, returns: Returns, kinds: Array) -> Clusters:
    """Join neighbouring cells that have the same kind and nearly the same range. Cells of kind zero are left out."""
    points_W, ranges_m, nearest = returns.points_W, returns.ranges_m, returns.nearest
    width, wraps, chosen = int(fov.columns), is_all_round(fov), np.flatnonzero(kinds)
    parents = np.arange(len(kinds))
    for cell in chosen:
        across, range_m = cell % width, ranges_m[nearest[cell]]
        beside = cell + 1 if across < width - 1 else cell - across if wraps else cell
        # The Mid-360's pattern has gaps of up to two rows.
        for other in (
            beside,
            beside + width,
            cell + width - (across > 0),
            cell + width,
            cell + 2 * width,
            cell + 3 * width,
        ):
            is_alike = other < len(kinds) and kinds[other] == kinds[cell]
            if not is_alike or parents[other] == parents[cell]:
                continue
            x, y, _ = minus(row_of(points_W, nearest[other]), row_of(points_W, nearest[cell]))
            is_facing = abs(ranges_m[nearest[other]] - range_m) < _LINK_M + _FACING_RAD * range_m
            if is_facing or x * x + y * y < (_LINK_M + _LINK_RAD * range_m) ** 2:
                one, another = _root(parents, int(cell)), _root(parents, int(other))
                parents[max(one, another)] = min(one, another)

    labels, count = np.full(len(kinds), NO_CLUSTER, np.int32), 0
    for cell in chosen:
        root = _root(parents, int(cell))
        labels[cell] = count if root == cell else labels[root]
        count += root == cell
    sizes, means_W = np.zeros(count, np.int64), np.zeros((count, 3))
    lows_W, highs_W = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    for cell in chosen:
        label = labels[cell]
        sizes[label] += 1
        for axis in range(3):
            value_m = points_W[nearest[cell], axis]
            means_W[label, axis] += value_m
            lows_W[label, axis] = min(lows_W[label, axis], value_m)
            highs_W[label, axis] = max(highs_W[label, axis], value_m)
    wholes = _join_pieces(sizes, means_W, lows_W, highs_W)
    for cell in chosen:
        labels[cell] = _root(wholes, labels[cell])
    for label in range(count):
        for axis in range(3):
            means_W[label, axis] /= max(sizes[label], 1)
    return Clusters(labels, sizes, means_W, lows_W, highs_W)


@compiled
def _join_pieces(sizes: Array, sums_W: Array, lows_W: Array, highs_W: Array) -> Array:
    """Join what a lost packet, a thin occluder or a grazing face has split, and return each cluster's parent."""
    parents, pieces, count = np.arange(len(sizes)), np.empty(_MAX_PIECES, np.int64), 0
    for label in range(len(sizes)):
        if max(highs_W[label, 0] - lows_W[label, 0], highs_W[label, 1] - lows_W[label, 1]) > _PIECES_M:
            continue
        for other in pieces[:count]:
            fits = sizes[other] > 0
            for axis in range(3):
                if not fits:
                    break
                low_m, high_m = lows_W[label, axis], highs_W[label, axis]
                gap_m = max(low_m - highs_W[other, axis], lows_W[other, axis] - high_m)
                span_m = max(high_m, highs_W[other, axis]) - min(low_m, lows_W[other, axis])
                fits = gap_m < _PIECES_ABOVE_M if axis == 2 else gap_m < _PIECES_BESIDE_M and span_m < _PIECES_M
            if fits:
                parents[other], sizes[label], sizes[other] = label, sizes[label] + sizes[other], 0
                for axis in range(3):
                    sums_W[label, axis] += sums_W[other, axis]
                    lows_W[label, axis] = min(lows_W[label, axis], lows_W[other, axis])
                    highs_W[label, axis] = max(highs_W[label, axis], highs_W[other, axis])
        if count < _MAX_PIECES:
            pieces[count], count = label, count + 1
    return parents


@inlined
def is_compact(lows_W: Array, highs_W: Array, label: int) -> bool:
    """Return whether a cluster is narrow enough to be one mover."""
    return max(highs_W[label, 0] - lows_W[label, 0], highs_W[label, 1] - lows_W[label, 1]) < WIDEST_M

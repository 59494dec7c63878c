"""A bounding volume hierarchy of triangles, built by the binned surface area heuristic (Wald, 2007)."""

from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array

LEAF_BITS = 3  # of a child's code, that count a leaf's triangles
MAX_DEPTH = 96  # which bounds a traversal's stack
_LEAF_TRIANGLES = 4  # at most
_BINS = 12  # along the axis that is split
_HEURISTIC_DEPTH = MAX_DEPTH - 32  # below it, nodes are halved by count, which ends within 32 levels


class Bvh(NamedTuple):
    """Node 0 is the root. Each node has two children.

    Attributes:
        corners: (m, 3, 3) float32: the triangles, in the order of the leaves.
        boxes: (n, 2, 6) float32: each child's lowest corner, and then its highest.
        children: (n, 2) int32: a node's index, or for a leaf `~(first triangle << LEAF_BITS | count)`.
    """

    corners: Array
    boxes: Array
    children: Array

    @classmethod
    def of(cls, corners: Array) -> "Bvh":
        """Build it over triangles (m, 3, 3), of which there may be none."""
        corners = np.ascontiguousarray(corners, np.float32)
        order, boxes, children = _build(corners)
        return cls(corners[order], boxes, children)


@inlined
def _empty(boxes: Array, row: int) -> None:
    for axis in range(3):
        boxes[row, axis], boxes[row, axis + 3] = np.inf, -np.inf


@inlined
def _grow(boxes: Array, row: int, others: Array, other: int) -> None:
    for axis in range(3):
        boxes[row, axis] = min(boxes[row, axis], others[other, axis])
        boxes[row, axis + 3] = max(boxes[row, axis + 3], others[other, axis + 3])


@inlined
def _half_area(boxes: Array, row: int) -> float:
    x, y, z = boxes[row, 3] - boxes[row, 0], boxes[row, 4] - boxes[row, 1], boxes[row, 5] - boxes[row, 2]
    return x * y + y * z + z * x


@compiled
def _build(corners: Array) -> tuple[Array, Array, Array]:
    count = len(corners)
    order, bounds = np.arange(count, dtype=np.int32), np.empty((count, 6), np.float32)
    for triangle, axis in np.ndindex(count, 3):
        a, b, c = corners[triangle, 0, axis], corners[triangle, 1, axis], corners[triangle, 2, axis]
        bounds[triangle, axis], bounds[triangle, axis + 3] = min(a, b, c), max(a, b, c)
    boxes, children = np.empty((max(count, 1), 2, 6), np.float32), np.empty((max(count, 1), 2), np.int32)
    bins, counts, costs = np.empty((_BINS + 1, 6), np.float32), np.empty(_BINS, np.int64), np.empty(_BINS)
    waiting, nodes = [(0, 0, count, 0)], 1
    while waiting:
        node, first, stop, depth = waiting.pop()
        middle = _partition(bounds, order, first, stop, bins, counts, costs) if depth < _HEURISTIC_DEPTH else first
        if middle in (first, stop):
            middle = (first + stop) // 2
        both = boxes[node]
        for side in range(2):
            low, high = (middle, stop) if side else (first, middle)
            _empty(both, side)
            for triangle in range(low, high):
                _grow(both, side, bounds, triangle)
            if high - low <= _LEAF_TRIANGLES:
                children[node, side] = ~(low << LEAF_BITS | high - low)
            else:
                children[node, side] = nodes
                waiting.append((nodes, low, high, depth + 1))
                nodes += 1
    return order, boxes[:nodes].copy(), children[:nodes].copy()


@compiled
def _partition(bounds: Array, order: Array, first: int, stop: int, bins: Array, counts: Array, costs: Array) -> int:
    """Put the triangles of the cheapest split's lower side first, and return where the others begin.

    `bins`, `counts` and `costs` are room to work in.
    """
    _empty(bins, _BINS)
    for triangle in range(first, stop):
        for axis in range(3):
            twice_centre = bounds[triangle, axis] + bounds[triangle, axis + 3]
            bins[_BINS, axis] = min(bins[_BINS, axis], twice_centre)
            bins[_BINS, axis + 3] = max(bins[_BINS, axis + 3], twice_centre)
    axis, width = 0, 0.0
    for other in range(3):
        if bins[_BINS, other + 3] - bins[_BINS, other] > width:
            axis, width = other, bins[_BINS, other + 3] - bins[_BINS, other]
    if width == 0:
        return first
    low, per_m = float(bins[_BINS, axis]), 0.9999 * _BINS / width

    for row in range(_BINS):
        counts[row] = 0
        _empty(bins, row)
    for triangle in range(first, stop):
        row = int((bounds[triangle, axis] + bounds[triangle, axis + 3] - low) * per_m)
        counts[row] += 1
        _grow(bins, row, bounds, triangle)

    below = above = 0
    _empty(bins, _BINS)
    for row in range(_BINS - 1):
        below += counts[row]
        _grow(bins, _BINS, bins, row)
        costs[row + 1] = below * _half_area(bins, _BINS)
    _empty(bins, _BINS)
    best, least = 1, np.inf
    for row in range(_BINS - 1, 0, -1):
        above += counts[row]
        _grow(bins, _BINS, bins, row)
        cost = costs[row] + above * _half_area(bins, _BINS)
        if cost < least:
            best, least = row, cost

    middle = first
    for triangle in range(first, stop):
        if int((bounds[triangle, axis] + bounds[triangle, axis + 3] - low) * per_m) < best:
            order[middle], order[triangle] = order[triangle], order[middle]
            for column in range(6):
                bounds[middle, column], bounds[triangle, column] = bounds[triangle, column], bounds[middle, column]
            middle += 1
    return middle

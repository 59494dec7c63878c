"""Broad, smooth surfaces seen from below, and how much of a scan stands on them or hangs from them.

Cells are (n, 3) indices, none of them negative. A patch is a square of columns of cells.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nprim_models.core.geometry import Array

STEEPEST = 1.2  # rise over run of ground: 50 degrees
_Z_BITS = 22  # more than thinning gives a cell's index
_LAYER = 5  # cells: four columns of the steepest ground span this
_LAYERS_ABOVE = 3  # that a surface is compared with
_DENSER = 2.0  # a surface over those layers; the underside of foliage or of scattered points is no denser than the rest
STANDING = 10  # cells from a sheet, past which something stands on it or hangs from it
_MIN_NEIGHBOURS = 5  # of a patch's eight: those on a straight edge have five, and those on a line two
_MIN_AREA = 600  # columns: 6 m² at 0.1 m, more than the top of a bush or a table
_UPRIGHT_GAP = 4  # cells up to the next one in a trunk or a wall
_UPRIGHT_SHARE = 0.005  # of a sheet's columns; scattered points at a tenth of its density reach a quarter of this
_LOOSE_SHARE = 0.15  # likewise, for cells of any kind; false returns are rarer than this


class Sheets(NamedTuple):
    """The broad, smooth surfaces of a scan, on a grid of patches."""

    width: int  # of a patch, in cells
    heights: Array  # of each patch's lowest surface, in cells; infinite where it has none
    labels: Array  # for each patch, the number of its sheet; 0 where it is on none

    @property
    def areas(self) -> Array:
        """Of each sheet, in columns."""
        return np.bincount(self.labels.ravel(), self.labels.ravel() > 0) * self.width**2

    def patches(self, cells: Array) -> Array:
        """Return the flat index of each cell's patch."""
        return _patches(cells, self.width, self.labels.shape)

    def outline(self, cells: Array) -> int:
        """The area of the patches that hold any cell, in columns."""
        return int(np.count_nonzero(np.bincount(self.patches(cells)))) * self.width**2

    def nearest(self) -> tuple[Array, Array, Array]:
        """For each patch: the nearest sheet's number, its height there, and the distance to it in cells."""
        distances, indices = ndimage.distance_transform_edt(self.labels == 0, return_indices=True)
        return self.labels[tuple(indices)], self.heights[tuple(indices)], distances * self.width


def find_sheets(cells: Array, width: int, min_cells: int) -> Sheets:
    """Find the sheets. A patch's surface is its lowest layer of `min_cells`, if that is denser than what is above."""
    shape = tuple((cells[:, :2].max(axis=0) // width + 1).tolist())
    keys = _patches(cells, width, shape).astype(np.int64) << _Z_BITS | cells[:, 2]
    keys.sort()
    firsts = np.flatnonzero(keys[min_cells - 1 :] - keys[: max(len(keys) - min_cells + 1, 0)] < _LAYER)
    firsts = firsts[np.diff(keys[firsts] >> _Z_BITS, prepend=-1) > 0]
    middles = keys[(firsts + np.searchsorted(keys, keys[firsts] + _LAYER) - 1) // 2]
    ends = np.searchsorted(keys, middles + (_LAYER // 2 + 1 + _LAYER * np.array([[-1], [0], [_LAYERS_ABOVE]])))
    middles = middles[ends[1] - ends[0] >= _DENSER * (ends[2] - ends[1]) / _LAYERS_ABOVE]
    heights = np.full(shape, np.inf)
    heights.reshape(-1)[middles >> _Z_BITS] = middles % 2**_Z_BITS
    # On a plane, however it slopes, a patch is at the median of the nine round it.
    is_smooth = np.isclose(heights, ndimage.median_filter(heights, 3, mode="nearest"), 0, 1 + width / 4)
    links = _links(smooth := np.where(is_smooth, heights, np.inf), width)
    is_inner = np.bincount(links.ravel(), minlength=heights.size).reshape(shape) >= _MIN_NEIGHBOURS
    pieces = joined_pieces(np.where(is_inner, smooth, np.inf), width)[0]
    is_broad = np.bincount(pieces) * width**2 >= _MIN_AREA
    return Sheets(width, heights, (is_broad.cumsum() * is_broad)[pieces].reshape(shape))


def _patches(cells: Array, width: int, shape: tuple[int, ...]) -> Array:
    return cells[:, 0] // width * shape[1] + cells[:, 1] // width


def joined_pieces(heights: Array, width: int) -> tuple[Array, Array]:
    """Each patch's piece, flat, and the (2, m) pairs of neighbours that join them."""
    links = _links(heights, width)
    graph = coo_array((np.ones(links.shape[1]), links), (heights.size,) * 2)
    return connected_components(graph, directed=False)[1], links


def _links(heights: Array, width: int) -> Array:
    """Neighbouring patches that ground could join."""
    index, ends = np.arange(heights.size).reshape(heights.shape), []
    for here, there in (
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:, 1:], np.s_[:, :-1]),
        (np.s_[1:, 1:], np.s_[:-1, :-1]),
        (np.s_[1:, :-1], np.s_[:-1, 1:]),
    ):
        is_smooth = np.isfinite(heights[here]) & np.isclose(heights[here], heights[there], 0, STEEPEST * width + 1)
        ends.append([index[here][is_smooth], index[there][is_smooth]])
    return np.concatenate(ends, axis=1)


def are_upright(cells: Array) -> Array:
    """Whether each has another close above it, as in a trunk or a wall, and seldom among scattered points."""
    columns = cells[:, 0].astype(np.int64) * (int(cells[:, 1].max()) + 1) + cells[:, 1]
    order = np.argsort(keys := columns << _Z_BITS | cells[:, 2])
    is_upright = np.zeros(len(cells), bool)
    is_upright[order[:-1]] = np.diff(keys[order]) <= _UPRIGHT_GAP
    return is_upright


def outweighs(these: Array, those: Array, areas: Array | float) -> Array:
    """Whether some cells are more than others, by more than false returns on sheets of these areas would make.

    Each is a pair of counts: the cells that are upright, and all of them.
    """
    return (these[0] > those[0] + _UPRIGHT_SHARE * areas) | (these[1] > those[1] + _LOOSE_SHARE * areas)

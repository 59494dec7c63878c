"""The ground under a scan: its lowest points, where those are not the underside of something."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import QhullError

from nprim_models.geometry import Array

PATCH = 4  # cells to a side
_WIDEST_OBJECT, _CONE_REACH = 9, 10  # in patches
_STEEPEST, _ROUGHNESS = 1.2, 4  # rise over run, and cells
_OVERHEAD, _HANGING_SHARE = 10, 0.15
_BESIDE = np.ones((3, 3), bool)


def ground_heights(cells: Array, shape: Array) -> Array:
    """For each patch, in cells. Where it was hidden it is interpolated, and outside the scan it is NaN."""
    lowest = np.full(-(-shape[:2] // PATCH), np.inf)
    np.minimum.at(
        lowest.reshape(-1), cells[:, 0] // PATCH * lowest.shape[1] + cells[:, 1] // PATCH, cells[:, 2].astype(float)
    )
    is_pit = ndimage.rank_filter(lowest, 2, size=3) > lowest + 3 * _ROUGHNESS  # false returns from under the ground
    lowest[is_pit & (ndimage.convolve(np.isfinite(lowest) * 1, _BESIDE) > 6)] = np.inf
    cone = lowest
    for _ in range(_CONE_REACH):
        cone = np.minimum(cone, ndimage.minimum_filter(cone, 3) + _STEEPEST * PATCH)
    is_ground = np.isfinite(lowest) & (
        lowest <= np.minimum(cone, ndimage.grey_opening(lowest, _WIDEST_OBJECT)) + _ROUGHNESS
    )
    is_ground &= ~_hangs(lowest, np.isfinite(lowest) & (lowest > cone + _OVERHEAD))
    heights = np.where(is_ground, lowest, np.nan)
    if (shore := is_ground & ndimage.binary_dilation(~is_ground, _BESIDE)).any():
        try:
            heights[~is_ground] = LinearNDInterpolator(np.argwhere(shore), lowest[shore])(np.argwhere(~is_ground))
        except QhullError:  # they lie in a line, so there is nothing between them
            return heights
    return heights


def _hangs(lowest: Array, is_overhead: Array) -> Array:
    """The patches of a ceiling, a crown or a wire: a smooth piece of which much is high above what is beside it."""
    index, ends = np.arange(lowest.size).reshape(lowest.shape), []
    for here, there in (
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:, 1:], np.s_[:, :-1]),
        (np.s_[1:, 1:], np.s_[:-1, :-1]),
        (np.s_[1:, :-1], np.s_[:-1, 1:]),
    ):
        is_smooth = np.isfinite(lowest[here]) & np.isclose(lowest[here], lowest[there], 0, _STEEPEST * PATCH + 1)
        ends.append([index[here][is_smooth], index[there][is_smooth]])
    links = np.concatenate(ends, axis=1)
    count, pieces = connected_components(
        coo_array((np.ones(links.shape[1]), links), (lowest.size,) * 2), directed=False
    )
    sizes = np.bincount(pieces)
    share = np.bincount(pieces, is_overhead.ravel()) / sizes
    is_line = np.bincount(pieces[links[0]], minlength=count) < 2 * sizes
    return ((share > _HANGING_SHARE) | (is_line & (share > 0)))[pieces].reshape(lowest.shape)


def ground_cells(heights: Array, shape: Array) -> Array:
    """(n, 3): a sheet with its top at those heights, thick enough to have no gap on a slope."""
    nearest = ndimage.distance_transform_edt(np.isnan(heights), return_distances=False, return_indices=True)
    tops = (
        ndimage.zoom(heights[tuple(nearest)], PATCH, order=1, grid_mode=True, mode="nearest").round().astype(np.int32)
    )
    is_known = ~np.isnan(heights).repeat(PATCH, 0).repeat(PATCH, 1)[: shape[0], : shape[1]]
    x, y = (index.astype(np.int32) for index in np.nonzero(is_known))
    return np.concatenate([np.column_stack([x, y, tops[x, y] - depth]) for depth in range(3)])

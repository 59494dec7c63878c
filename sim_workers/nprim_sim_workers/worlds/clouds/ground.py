"""Estimates the ground under a scan: its lowest points, where those are not the underside of something."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import QhullError

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds.sheets import STEEPEST, joined_pieces

PATCH = 4  # cells to a side
_WIDEST_OBJECT = 9  # patches: the width of the morphological opening that removes things lying on the ground
_CONE_REACH = 10  # patches over which the ground may not rise more steeply than STEEPEST
_ROUGHNESS = 4  # cells by which the ground may stand above those two estimates
_OVERHEAD = 10  # cells above that slope, from which a patch is overhead
_HANGING_SHARE = 0.15  # of a smooth piece; with more of it overhead, it is not ground
_THICKNESS = 3  # cells, so that the steepest ground has no gap
_BESIDE = np.ones((3, 3), bool)


def ground_heights(cells: Array, shape: Array) -> Array:
    """Return each patch's height, in cells. Hidden ground is interpolated, and outside the scan it is NaN."""
    lowest = np.full(-(-shape[:2] // PATCH), np.inf)
    np.minimum.at(
        lowest.reshape(-1), cells[:, 0] // PATCH * lowest.shape[1] + cells[:, 1] // PATCH, cells[:, 2].astype(float)
    )
    is_pit = ndimage.rank_filter(lowest, 2, size=3) > lowest + 3 * _ROUGHNESS  # false returns from under the ground
    lowest[is_pit & (ndimage.convolve(np.isfinite(lowest) * 1, _BESIDE) > 6)] = np.inf
    cone = lowest
    for _ in range(_CONE_REACH):
        cone = np.minimum(cone, ndimage.minimum_filter(cone, 3) + STEEPEST * PATCH)
    is_ground = np.isfinite(lowest) & (
        lowest <= np.minimum(cone, ndimage.grey_opening(lowest, _WIDEST_OBJECT)) + _ROUGHNESS
    )
    is_ground &= ~_hangs(lowest, np.isfinite(lowest) & (lowest > cone + _OVERHEAD))
    heights = np.where(is_ground, lowest, np.nan)
    if (rim := is_ground & ndimage.binary_dilation(~is_ground, _BESIDE)).any():
        try:
            heights[~is_ground] = LinearNDInterpolator(np.argwhere(rim), lowest[rim])(np.argwhere(~is_ground))
        except QhullError:  # they lie in a line, so there is nothing between them
            return heights
    return heights


def _hangs(lowest: Array, is_overhead: Array) -> Array:
    """The patches of a ceiling, a crown or a wire: a smooth piece of which much is high above what is beside it."""
    pieces, links = joined_pieces(lowest, PATCH)
    sizes = np.bincount(pieces)
    share = np.bincount(pieces, is_overhead.ravel()) / sizes
    is_line = np.bincount(pieces[links[0]], minlength=len(sizes)) < 2 * sizes
    return ((share > _HANGING_SHARE) | (is_line & (share > 0)))[pieces].reshape(lowest.shape)


def ground_cells(heights: Array, shape: Array) -> Array:
    """Return (n, 3): a sheet with its top at those heights, and a wall down from its edge, so nothing gets under it."""
    nearest = ndimage.distance_transform_edt(np.isnan(heights), return_distances=False, return_indices=True)
    tops = (
        ndimage.zoom(heights[tuple(nearest)], PATCH, order=1, grid_mode=True, mode="nearest").round().astype(np.int32)
    )
    is_known = ~np.isnan(heights).repeat(PATCH, 0).repeat(PATCH, 1)[: shape[0], : shape[1]]
    x, y = (index.astype(np.int32) for index in np.nonzero(is_known))
    tops = tops[: shape[0], : shape[1]]
    # Where the next column is lower by more than the sheet is thick, the sheet reaches down to it.
    bottoms = ndimage.minimum_filter(np.where(is_known, tops + 1, 0), 3, mode="constant")
    depths = np.maximum(tops + 1 - bottoms, _THICKNESS)[x, y]
    below = np.arange(depths.sum(), dtype=np.int32) - np.repeat((depths.cumsum() - depths).astype(np.int32), depths)
    cells = np.repeat(np.column_stack([x, y, tops[x, y]]), depths, axis=0)
    cells[:, 2] -= below
    return cells

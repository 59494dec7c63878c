"""False returns from under the ground, such as the mirror images that puddles and wet floors give."""

import numpy as np
from scipy import ndimage

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds.sheets import STANDING, STEEPEST, Sheets, are_upright, find_sheets, outweighs

# A patch's width, and how many of its cells make a surface. Dense ground comes first, since it hides most under it.
_DENSE = (8, 48)  # three quarters of its columns
_PASSES = (_DENSE, (4, 8), (8, 16), (8, 8), (8, 4), (8, 2), (8, 1))
_REAL = (4, 4)  # likewise, for a sheet that is too dense to be false, such as a pit's floor that wider patches miss
_COVERED_SHARE = 0.7  # of such a sheet, under dense ground: it is then false after all, since a pit is open above
_MAX_ROUNDS = 12  # of a pass; they reach under a crown 20 m wide
_SETTLED = 0.005  # of all false returns so far: a round that finds no more than this is the last
_MARGIN = 2  # cells under the ground that are its own roughness
_TRUNK_RADIUS = 8  # cells: how far a pass reaches into a hole in its sheet, where thinner ground may be
_HOLE_SLOPE = 0.25  # how fast the ground may fall in a hole that shows none, such as a puddle
_MIN_SHARE = 0.05  # of the scan's area; a smaller sheet may be the top of something
_MIRRORED_SHARE = 0.6  # of what stands on a sheet. With more than this under it, it is a roof or an upper floor


def are_under_ground(cells: Array) -> Array:
    """Whether each of the (n, 3) cells lies under a broad surface that is much denser than all that is under it."""
    cells = cells - cells.min(axis=0)
    is_under, is_upright = np.zeros(len(cells), bool), are_upright(cells)
    is_real = _are_over(_open_sheets(cells), cells)
    for width, min_cells in _PASSES:
        # Each round clears the rim of a sheet, which lets it grow over false returns that are denser than it is.
        for _ in range(_MAX_ROUNDS):
            left = ~is_under
            if not (sheets := find_sheets(rest := cells[left], width, min_cells)).labels.any():
                break
            is_under[left] = found = _are_under(sheets, rest, is_upright[left], is_last=min_cells == 1) & ~is_real[left]
            if found.sum() <= _SETTLED * is_under.sum():
                break
    return is_under


def _open_sheets(cells: Array) -> Sheets:
    """Return the sheets that do not lie under a much denser one."""
    sheets, dense = find_sheets(cells, *_REAL), find_sheets(cells, *_DENSE)
    above = tuple(np.indices(sheets.labels.shape) * sheets.width // dense.width)
    is_covered = (dense.labels[above] > 0) & (dense.heights[above] > sheets.heights + STANDING)
    is_false = np.bincount(sheets.labels.ravel(), is_covered.ravel()) * sheets.width**2 > _COVERED_SHARE * sheets.areas
    return sheets._replace(labels=np.where(is_false[sheets.labels], 0, sheets.labels))


def _are_over(sheets: Sheets, cells: Array) -> Array:
    """Whether each cell is on a sheet, or above it or its rim."""
    lows = ndimage.minimum_filter(np.where(sheets.labels > 0, sheets.heights, np.inf), 5)
    return cells[:, 2] >= lows.ravel()[sheets.patches(cells)]


def _are_under(sheets: Sheets, cells: Array, is_upright: Array, is_last: bool) -> Array:
    """Whether each cell is under a sheet that is ground. In the last pass a sheet reaches into every gap."""
    labels, heights, distances = sheets.nearest()
    near = np.minimum(distances, _TRUNK_RADIUS)
    own_slopes = np.hypot(*(ndimage.sobel(heights, axis) for axis in range(2))) / (8 * sheets.width)
    # A sheet goes on at its own slope, which reads too low at its edge: hence a high percentile of those nearby.
    fall = (near + sheets.width) * ndimage.percentile_filter(own_slopes, 70, 7).clip(max=STEEPEST)
    far_slopes = np.where(ndimage.binary_fill_holes(sheets.labels > 0), _HOLE_SLOPE, STEEPEST)
    reach = np.where(is_last | (distances == near), far_slopes * (distances - near), np.inf)
    # The lowest and highest nearby, so that a step or a cliff belongs to neither side.
    lows = np.minimum(ndimage.minimum_filter(heights, 3), heights - fall) - reach
    highs = np.maximum(ndimage.maximum_filter(heights, 3), heights + fall) + reach
    patches, areas = sheets.patches(cells), sheets.areas
    owners = labels.ravel()[patches]
    is_below = cells[:, 2] < lows.ravel()[patches] - _MARGIN
    is_above = cells[:, 2] > highs.ravel()[patches] + STANDING
    below, above = (
        np.array([np.bincount(owners[chosen], minlength=len(areas)) for chosen in (side & is_upright, side)])
        for side in (is_below, is_above)
    )
    is_ground = (areas >= _MIN_SHARE * sheets.outline(cells)) & ~outweighs(below, _MIRRORED_SHARE * above, areas)
    return is_below & is_ground[owners]

"""A scan's range image, which holds the nearest return in each cell of the view, and what is derived from it."""

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, locate
from nprim_models.core.blocks import columns
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.core.simd import SIMD_WIDTH, save

_SAME_SURFACE_SIGMAS = 6.0  # of range noise: returns this far behind a cell's nearest are from the same surface
_MAX_SHIFT_SIGMAS = 2.0  # that a return is moved by at most, so that a wire in front of a wall stays there


@compiled
def render(image: Array, fov: FieldOfView, points_S: Array) -> tuple[Array, Array]:
    """Fill the image from points (3, n), with infinity in empty cells. Return each point's cell and its range."""
    cells, ranges_m = np.empty(points_S.shape[1], np.uint32), np.empty(points_S.shape[1], np.float32)
    for first in range(0, len(cells), SIMD_WIDTH):
        cell, range_m = locate(fov, columns(points_S, first))
        save(cells, (first,), cell)
        save(ranges_m, (first,), range_m)
    image[:] = np.inf
    for i in range(len(cells)):
        image[cells[i]] = min(image[cells[i]], ranges_m[i])
    image[-1] = 0.0
    return cells, ranges_m


@compiled
def fill_gaps(image: Array, fov: FieldOfView) -> None:
    """Fill each gap that is one cell wide, or up to two high, with the farther of the ranges on its two sides.

    A ray that was lost or that a drop cut short, or a gap in the Mid-360's pattern, would otherwise show free space
    behind a wall. In the fringe, any other empty cell may have had no ray at all, and shows nothing.
    """
    width, before = int(fov.columns), image[:-1].copy()
    for back, ahead in ((1, 1), (width, width), (width, 2 * width), (2 * width, width)):
        middle_m, one_side_m, other_side_m = image[back:], before, before[back + ahead :]
        for i in range(len(other_side_m)):
            middle_m[i] = max(one_side_m[i], other_side_m[i]) if middle_m[i] == np.inf else middle_m[i]
    fringe = int(fov.fringe_rows) * width
    for rows_m in (image[:fringe], image[len(before) - fringe :]):
        for i in range(len(rows_m)):
            rows_m[i] = 0.0 if rows_m[i] == np.inf else rows_m[i]


@compiled
def eroded(image: Array, fov: FieldOfView) -> Array:
    """Return the minimum range in each cell and the eight around it, up to the sensor's range. The border is zero."""
    width, around_m, level_m = int(fov.columns), np.zeros_like(image), np.empty(max(len(image) - 3, 0), np.float32)
    for i in range(len(level_m)):
        level_m[i] = min(image[i], image[i + 1], image[i + 2], np.float32(fov.range_m))
    inner_m, below_m, middle_m, above_m = around_m[width + 1 :], level_m, level_m[width:], level_m[2 * width :]
    for i in range(len(above_m)):
        inner_m[i] = min(below_m[i], middle_m[i], above_m[i])
    around_m[::width] = around_m[width - 1 :: width] = 0.0
    return around_m


@compiled
def denoise(points_S: Array, fov: FieldOfView, noise_m: float) -> None:
    """Move each of the points (3, n) that falls short of its cell's mean range back along its ray, toward that mean.

    A map keeps its outermost returns, so the tail of the range noise would otherwise thicken every surface.
    """
    nearest_m = np.empty(int(fov.rows * fov.columns) + 1, np.float32)
    (cells, ranges_m), sums = render(nearest_m, fov, points_S), np.zeros((len(nearest_m), 2), np.float32)
    for i in range(len(cells)):
        if ranges_m[i] < nearest_m[cells[i]] + _SAME_SURFACE_SIGMAS * noise_m and cells[i] < len(nearest_m) - 1:
            sums[cells[i], 0] += ranges_m[i]
            sums[cells[i], 1] += 1
    for i in range(len(cells)):
        mean_m = sums[cells[i], 0] / max(sums[cells[i], 1], 1)
        scale = 1 + min(max(mean_m - ranges_m[i], 0), _MAX_SHIFT_SIGMAS * noise_m) / ranges_m[i]
        for axis in range(3):
            points_S[axis, i] *= scale

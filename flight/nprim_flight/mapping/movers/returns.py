"""Puts a scan into the history, and its returns into the form that the tracker's steps share."""

from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, axes_in
from nprim_flight.mapping.movers.history import BEYOND_M, CELL_RAD, KEPT_SCANS, History
from nprim_flight.mapping.range_image import eroded, fill_gaps, render
from nprim_models.core.blocks import as_columns
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    Vector,
    cross,
    minus,
    norm,
    plus,
    rotate,
    row_of,
    store_row,
    times,
    unrotate,
)
from nprim_models.core.simd import aligned
from nprim_models.scan import AGE_STEP_S, MAX_AGE_STEPS

_SHADOW_SHARE = 0.75  # of a cell's range: a ray that ended farther out met the same surface, and cast no shadow


class Returns(NamedTuple):
    """A scan's returns, in the world frame and in the cells of its range image."""

    points_W: Array  # (n, 3)
    ages_s: Array  # how long before the scan's end each was measured
    ranges_m: Array
    cells: Array  # each one's cell; the last cell holds those that are invalid or out of view
    nearest: Array  # the index of each cell's nearest return, or -1


@compiled
def joined(time_s: float, near_S: Array, near_s: Array, distant_S: Array, distant_s: Array) -> tuple[Array, Array]:
    """Return the near returns (3, n) and the distant ones (k, 3) as columns, and their ages as a log keeps them."""
    far_S, first = as_columns(distant_S, (0.0, 0.0, 0.0)), near_S.shape[1]
    points_S = aligned(3, first + far_S.shape[1])
    ages_s = np.zeros(points_S.shape[1])
    for start, part_S, times_s in ((0, near_S, near_s), (first, far_S, distant_s)):
        for axis in range(3):
            into, source = points_S[axis, start:], part_S[axis]
            for i in range(len(source)):
                into[i] = source[i]
        into_s = ages_s[start:]
        for i in range(min(len(times_s), part_S.shape[1])):
            into_s[i] = AGE_STEP_S * min(max(np.rint((time_s - times_s[i]) / AGE_STEP_S), 0.0), MAX_AGE_STEPS)
    return points_S, ages_s


@compiled
def add_scan(
    history: History,
    scan: int,
    pose: Array,
    last_pose: Array,
    elapsed_s: float,
    points_S: Array,
    ages_s: Array,
    view: Array,
    range_m: float,
) -> Returns:
    """Write a scan's pose, and how far it saw, into the history.

    `view` is its range image from `Views`, which knows the rays that were blocked. `range_m` is how far it reached.
    """
    fov, axes = history.fov, axes_in(pose)
    image, free_m = history.seen_m[scan % KEPT_SCANS], history.free_m[scan % KEPT_SCANS]
    cells, ranges_m = render(image, fov, points_S)
    points_W, nearest = np.empty((len(cells), 3)), np.full(len(image), -1, np.int32)
    for i in range(len(cells)):
        point_S = np.float64(points_S[0, i]), np.float64(points_S[1, i]), np.float64(points_S[2, i])
        store_row(points_W, i, plus(row_of(pose, 3), 1.0, rotate(axes, point_S)))
        nearest[cells[i]] = i if ranges_m[i] == image[cells[i]] else nearest[cells[i]]
    nearest[-1] = -1

    fill_gaps(image, fov)
    is_swept = elapsed_s > 0 and ages_s.any()
    if is_swept:  # the view's edges have moved during the scan, so an empty cell near them may have had no ray
        tilt_rad = norm(cross(row_of(pose, 2), row_of(last_pose, 2)))
        edge = int(fov.columns) * min(int(fov.fringe_rows + tilt_rad / CELL_RAD), int(fov.rows))
        for rows_m in (image[:edge], image[len(image) - 1 - edge :]):
            for i in range(len(rows_m)):
                rows_m[i] = 0.0 if rows_m[i] == np.inf else rows_m[i]
    for cell in range(len(image)):
        image[cell] = min(view[cell] if image[cell] == np.inf else image[cell], np.float32(range_m))
    sure_m = image
    if is_swept:
        velocity_S = unrotate(axes, times(1 / elapsed_s, minus(row_of(pose, 3), row_of(last_pose, 3))))
        sure_m = _with_shadows(image, fov, points_S, ages_s, velocity_S)
    around_m = eroded(sure_m, fov)
    for cell in range(len(image)):
        free_m[cell] = around_m[cell] - np.float32(BEYOND_M)
    for row in range(4):
        store_row(history.poses[scan % KEPT_SCANS], row, row_of(pose, row))
    return Returns(points_W, ages_s, ranges_m, cells, nearest)


@compiled
def _with_shadows(image: Array, fov: FieldOfView, points_S: Array, ages_s: Array, velocity_S: Vector) -> Array:
    """Return the image with each return also in the direction of its own ray, in which its shadow falls.

    Deskewing moves a near return far across the image, and what it hid would otherwise read as open air.
    """
    rays_S, shadowed_m = aligned(3, len(ages_s)), np.empty_like(image)
    for axis in range(3):
        into, source = rays_S[axis], points_S[axis]
        for i in range(len(ages_s)):
            into[i] = source[i] + ages_s[i] * velocity_S[axis]
    render(shadowed_m, fov, rays_S)
    for cell in range(len(image)):
        is_shadow = shadowed_m[cell] < np.float32(_SHADOW_SHARE) * image[cell]
        shadowed_m[cell] = shadowed_m[cell] if is_shadow else image[cell]
    return shadowed_m

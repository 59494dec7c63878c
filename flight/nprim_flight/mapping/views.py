"""Free space, kept as coarse range images of recent scans. A place is seen if one of them looked past it."""

import math

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, axes_in, locate
from nprim_models.core.blocks import as_columns, columns, in_axes, squared_length
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, cross, dot, minus, norm, plus, row_of, times
from nprim_models.core.simd import SIMD_WIDTH, bits, broadcast, gather, maximum, minimum, save

_KEPT = 64  # views
_APART_M = 0.3  # a view is worth keeping if it is this far from the last one,
_APART_COSINE = math.cos(math.radians(8))  # or turned from it by this much
_PROBES = 5  # points that are tested on the body: its front, sides, top and bottom


class Views:
    """A ring buffer of range images, each with the sensor's pose."""

    def __init__(self, fov: FieldOfView) -> None:
        self._fov = fov
        self._images = np.empty((_KEPT, int(fov.rows * fov.columns) + 1), np.float32)
        self._poses = np.empty((_KEPT, 4, 3))
        self._count = 0

    def add(self, pose: Array, returns_S: Array, missed_S: Array | None) -> Array:
        """Add a scan, and return its range image: in each cell, how far the sensor saw before it met anything.

        `missed_S` is given if some rays were blocked, and lists those that are known to have met nothing.
        """
        self._count = _add(self._fov, self._images, self._poses, self._count, pose, returns_S)
        image = self._images[(self._count - 1) % _KEPT]
        if missed_S is not None:
            missed = np.empty_like(image)
            halfway_m = (self._fov.blind_m + self._fov.range_m) / 2
            _render(missed, self._fov, as_columns(missed_S * halfway_m, (0.0, 0.0, 0.0)))
            image[np.isinf(image) & np.isinf(missed)] = 0.0
        return image

    def first_unseen(self, path: Array, radius_m: float, trusted: Array) -> int:
        """Return the index of the first position at which the body enters unseen space, or the path's length.

        Args:
            path: (n, 3) Positions of the body's centre.
            radius_m: The body's radius.
            trusted: (k, 5) Upright capsules that count as seen, as x, y, lowest z, highest z and radius.
        """
        return _first_unseen(path, radius_m, trusted, self._fov, self._images, self._poses, self._count)


@compiled
def _add(fov: FieldOfView, images: Array, poses: Array, count: int, pose: Array, returns_S: Array) -> int:
    """Store a view, and return the new count. It overwrites the last one if that is close to the one before it."""
    last, before = poses[(count - 1) % _KEPT], poses[(count - 2) % _KEPT]
    has_moved = norm(minus(row_of(last, 3), row_of(before, 3))) > _APART_M
    if count < 2 or has_moved or dot(row_of(last, 0), row_of(before, 0)) < _APART_COSINE:
        count += 1
    for row, axis in np.ndindex(4, 3):
        poses[(count - 1) % _KEPT, row, axis] = pose[row, axis]
    _render(images[(count - 1) % _KEPT], fov, returns_S)
    return count


@compiled
def _render(image: Array, fov: FieldOfView, points_S: Array) -> None:
    cells, ranges_m = np.empty(points_S.shape[1], np.uint32), np.empty(points_S.shape[1], np.float32)
    for first in range(0, len(cells), SIMD_WIDTH):
        cell, range_m = locate(fov, columns(points_S, first))
        save(cells, (first,), cell)
        save(ranges_m, (first,), range_m)
    image[:] = np.inf
    for i in range(len(cells)):
        image[cells[i]] = min(image[cells[i]], ranges_m[i])
    image[-1] = 0.0


@compiled
def _probes(path: Array, radius_m: float) -> tuple[Array, Array]:
    """Return points on the body at each position that it moves to, and the index of each one's position."""
    probes, places, count = np.empty((_PROBES * len(path), 3)), np.empty(_PROBES * len(path), np.int64), 0
    for k in range(1, len(path)):
        step = minus(row_of(path, k), row_of(path, k - 1))
        if norm(step) < 1e-6:
            continue
        ahead = times(radius_m / norm(step), step)
        level = math.hypot(step[0], step[1])
        left = (-step[1] / level, step[0] / level, 0.0) if level > 1e-9 else (0.0, 1.0, 0.0)
        up = cross(ahead, left)
        for offset in (ahead, times(radius_m, left), times(-radius_m, left), up, times(-1.0, up)):
            probes[count, 0], probes[count, 1], probes[count, 2] = plus(row_of(path, k), 1.0, offset)
            places[count], count = k, count + 1
    return probes[:count], places


@compiled
def _first_unseen(
    path: Array, radius_m: float, trusted: Array, fov: FieldOfView, images: Array, poses: Array, count: int
) -> int:
    (probes_W, places), start = _probes(path, radius_m), row_of(path, 0)
    probes = as_columns(probes_W, start)
    for first in range(0, len(probes_W), SIMD_WIDTH):
        x, y, z = columns(probes, first)
        unseen = (1 << min(SIMD_WIDTH, len(probes_W) - first)) - 1  # a bit for each probe
        for i in range(len(trusted)):
            axis = minus(row_of(trusted, i), start)
            height = minimum(maximum(z, axis[2]), trusted[i, 3] - start[2])
            unseen &= ~bits(squared_length((x - axis[0], y - axis[1], z - height)) <= broadcast(trusted[i, 4] ** 2))
        for age in range(min(count, _KEPT)):
            if not unseen:
                break
            slot = (count - 1 - age) % _KEPT
            sensor = minus(row_of(poses[slot], 3), start)
            cell, range_m = locate(fov, in_axes(axes_in(poses[slot]), (x - sensor[0], y - sensor[1], z - sensor[2])))
            unseen &= ~bits(range_m < gather(images, (slot, 0), cell))
        for probe in range(SIMD_WIDTH):
            if unseen >> probe & 1:
                return places[first + probe]
    return len(path)

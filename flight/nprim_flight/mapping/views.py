"""Free space, kept as coarse range images of past scans. A place is seen if one of them looked past it."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView, axes_in, locate
from nprim_flight.mapping.range_image import fill_gaps, render
from nprim_models.core.blocks import as_columns, columns, in_axes, squared_length
from nprim_models.core.compiling import borrowing, compiled, inlined
from nprim_models.core.geometry import Array, Vector, cross, dot, minus, norm, plus, row_of, store_row, times, vector_at
from nprim_models.core.simd import (
    SIMD_WIDTH,
    aligned,
    bits,
    broadcast,
    fma,
    gather,
    load,
    maximum,
    minimum,
    root,
    save,
    where,
)

_KEPT = 128  # views: enough for a full turn while rocking in gusts, and for the approach
_APART_M = 0.3  # a view is worth keeping if it is this far from the last one,
_APART_RAD = math.radians(8)  # or turned from it by this much, about any axis
_M_PER_RAD = 0.5  # what a turn adds to the separation of two views; small, as only a move shows the space around
_NEAR_M = 2.0  # a view this far from the aircraft needs twice the separation to be kept
_PROBES = 5  # points that are tested on the body: its front, sides, top and bottom
# After their offsets from the path's start, the rows of probes hold the way outward and the index along the path.
_OUT_X, _OUT_Y, _PLACE, _PROBE_ROWS = 3, 4, 5, 6
# How far ahead they lie, over the body's half width. They enclose its front, so that a slanting wall meets one first.
_TIP_SHARE = 1.25
_RIM_SHARE = 0.45
_BETWEEN_RAYS_RAD = math.radians(1.5)  # a trunk may be this much wider than it looked, so a far view must see wider
_LEAST_ASIDE_M = 0.04  # that must be free beside the body even then
# These are for `seen_along`, which tells a planner roughly what the guard will find.
_RECENT = 12  # views: over a second of flight
_AROUND_M = 1.0  # beyond the body, which was seen from farther back, or is trusted at the start of a flight
_USUAL_ASIDE_M = 0.08  # that the guard asks to be seen beside the body


class Seen(NamedTuple):
    """The kept views, in a form that compiled code can take."""

    fov: FieldOfView
    images: Array
    poses: Array
    order: Array  # their slots, from the newest to the oldest


class Views:
    """Range images, each with its time and the sensor's pose.

    A new one replaces the view that the others most nearly repeat, weighted by distance from the aircraft. So
    turning or hovering does not push out the views from the approach, which alone show the space around the aircraft.
    """

    def __init__(self, fov: FieldOfView) -> None:
        self._fov = fov
        self._images = np.full((_KEPT, int(fov.rows * fov.columns) + 1), 0, np.float32)
        self._poses, self._times_s = np.empty((_KEPT, 4, 3)), np.empty(_KEPT)
        self._separations_m = np.full((_KEPT, _KEPT), np.inf, np.float32)  # in pose, between each two views
        self._order, self._count = np.arange(_KEPT), 0  # the slots, from the newest view to the oldest

    def add(self, time_s: float, pose: Array, returns_S: Array, missed_S: Array | None) -> Array:
        """Add a scan, and return its range image: in each cell, how far the sensor saw before it met anything.

        `missed_S` is given if some rays were blocked, and lists those that are known to have met nothing.
        """
        views = self._images, self._poses, self._separations_m, self._order, self._count
        self._count = _add(self._fov, *views, pose, returns_S)
        image, self._times_s[self._order[0]] = self._images[self._order[0]], time_s
        if missed_S is not None:
            missed = np.empty_like(image)
            halfway_m = (self._fov.blind_m + self._fov.range_m) / 2
            render(missed, self._fov, as_columns(missed_S * halfway_m, (0.0, 0.0, 0.0)))
            image[np.isinf(image) & np.isinf(missed)] = 0.0
        return image

    @property
    def seen(self) -> Seen:
        return Seen(self._fov, self._images, self._poses, self._order[: self._count])

    def first_unseen(
        self,
        path: Array,
        radius_m: float,
        trusted: Array,
        aside_m: float = 0.0,
        above_m: float = 0.0,
        since_s: float = -math.inf,
    ) -> int:
        """Return the index of the first position at which the body enters unseen space, or the path's length.

        Args:
            path: (n, 3) Positions of the body's centre.
            radius_m: The body's radius.
            trusted: (k, 6) Upright cylinders that count as seen, as x, y, lowest z, highest z, radius and rounding.
                Each is grown on all sides by its rounding: zero leaves flat ends, and a radius of zero gives a capsule.
            aside_m: How much more must be seen ahead of the body and to its sides.
            above_m: Likewise above and below it.
            since_s: Only views that were taken at this time or later count. A mover may have entered older ones.
        """
        fov, images, poses, order = self.seen
        if since_s > -math.inf:
            order = order[self._times_s[order] >= since_s]
        return first_unseen_in(Seen(fov, images, poses, order), path, radius_m, aside_m, above_m, trusted)


@compiled
def _add(
    fov: FieldOfView,
    images: Array,
    poses: Array,
    separations_m: Array,
    order: Array,
    count: int,
    pose: Array,
    returns_S: Array,
) -> int:
    """Store a view, and return the new count. It overwrites the last one if that is close to the one before it."""
    moved_m, turned_rad = _difference(poses, order[0], order[1]) if count >= 2 else (np.inf, np.inf)
    if moved_m > _APART_M or turned_rad > _APART_RAD:
        for slot in order[1:count]:
            moved_m, turned_rad = _difference(poses, slot, order[0])
            separations_m[slot, order[0]] = separations_m[order[0], slot] = moved_m + _M_PER_RAD * turned_rad
        age = count if count < _KEPT else _least_worth(poses, separations_m, order)
        slot, count = order[age], min(count + 1, _KEPT)
        for younger in range(age, 0, -1):
            order[younger] = order[younger - 1]
        order[0] = slot
    for row, axis in np.ndindex(4, 3):
        poses[order[0], row, axis] = pose[row, axis]
    render(images[order[0]], fov, returns_S)
    fill_gaps(images[order[0]], fov)
    return count


@inlined
def _difference(poses: Array, one: int, other: int) -> tuple[float, float]:
    """Return the distance between two views, and the chord of the angle between them."""
    squared_m2 = trace = 0.0
    for axis in range(3):
        squared_m2 += (poses[one, 3, axis] - poses[other, 3, axis]) ** 2
        for row in range(3):
            trace += poses[one, row, axis] * poses[other, row, axis]
    return math.sqrt(squared_m2), math.sqrt(max(3 - trace, 0.0))


@compiled
def _least_worth(poses: Array, separations_m: Array, order: Array) -> int:
    """Return the place in `order` of the view whose loss leaves the smallest gap, for its distance from the newest.

    The gap is the separation from the nearest newer view, plus that from the second nearest of any age. Without the
    second term, a line of views would be eaten from its far end instead of being thinned.
    """
    ages, gaps_m = np.empty(_KEPT, np.float32), np.empty(_KEPT, np.float32)
    for age, slot in enumerate(order):
        ages[slot] = age
    for first in range(0, _KEPT, SIMD_WIDTH):
        newer_m = nearest_m = second_m = broadcast(np.inf)
        for slot in range(_KEPT):
            apart_m = load(separations_m, (slot, first))
            newer_m = where(load(ages, (first,)) > ages[slot], minimum(newer_m, apart_m), newer_m)
            nearest_m, second_m = minimum(nearest_m, apart_m), minimum(second_m, maximum(nearest_m, apart_m))
        save(gaps_m, (first,), newer_m + second_m)
    chosen, least = _KEPT - 1, np.inf
    for age in range(1, _KEPT):
        worth = gaps_m[order[age]] / (_NEAR_M + _difference(poses, order[age], order[0])[0])
        if worth <= least:
            chosen, least = age, worth
    return chosen


@borrowing
def _place_probes(probes: Array, path: Array, radius_m: float, aside_m: float, above_m: float) -> int:
    """Write points around the body as it moves into the columns of `probes`, and return their number."""
    for first in range(0, probes.shape[1], SIMD_WIDTH):
        for row in range(_PROBE_ROWS):
            save(probes, (row, first), broadcast(0))
    count, width_m, height_m = 0, radius_m + aside_m, radius_m + above_m
    for k in range(1, len(path)):
        step = minus(row_of(path, k), row_of(path, k - 1))
        if norm(step) < 1e-6:
            continue
        ahead = times(1 / norm(step), step)
        level = math.hypot(step[0], step[1])
        left = (-step[1] / level, step[0] / level, 0.0) if level > 1e-9 else (0.0, 1.0, 0.0)
        up, rim, tip = cross(ahead, left), times(_RIM_SHARE * width_m, ahead), times(_TIP_SHARE * width_m, ahead)
        probes[_OUT_X, count + 1], probes[_OUT_Y, count + 1] = left[0], left[1]
        probes[_OUT_X, count + 2], probes[_OUT_Y, count + 2] = -left[0], -left[1]
        for offset in (
            tip,
            plus(rim, width_m, left),
            plus(rim, -width_m, left),
            plus(rim, height_m, up),
            plus(rim, -height_m, up),
        ):
            place = minus(plus(row_of(path, k), 1.0, offset), row_of(path, 0))
            probes[0, count], probes[1, count], probes[2, count] = place
            probes[_PLACE, count], count = k, count + 1
    return count


@compiled
def first_unseen_in(seen: Seen, path: Array, radius_m: float, aside_m: float, above_m: float, trusted: Array) -> int:
    """`Views.first_unseen`, for compiled code."""
    probes = aligned(_PROBE_ROWS, _PROBES * len(path))
    return _first_unseen(seen, path, radius_m, aside_m, above_m, trusted, probes, True)


@borrowing
def _first_unseen(
    seen: Seen,
    path: Array,
    radius_m: float,
    aside_m: float,
    above_m: float,
    trusted: Array,
    probes: Array,
    is_strict: bool,
) -> int:
    """Return the index along the path of the first probe that no view has seen, or the path's length.

    Widening outward is enough for a view along the path. For a view from the side it only moves a probe along the
    ray, or out through a wall's end. So a strict test also asks that the view saw the probe, and both sides of it.
    """
    fov, images, poses, order = seen
    count, start = _place_probes(probes, path, radius_m, aside_m, above_m), row_of(path, 0)
    for first in range(0, count, SIMD_WIDTH):
        (x, y, z), out_x, out_y = columns(probes, first), load(probes, (_OUT_X, first)), load(probes, (_OUT_Y, first))
        unseen = (1 << min(SIMD_WIDTH, count - first)) - 1  # a bit for each probe
        for i in range(len(trusted)):
            axis = minus(row_of(trusted, i), start)
            beside = maximum(root(squared_length((x - axis[0], y - axis[1], broadcast(0)))) - trusted[i, 4], 0)
            above = z - minimum(maximum(z, axis[2]), trusted[i, 3] - start[2])
            unseen &= ~bits(fma(beside, beside, above * above) <= trusted[i, 5] ** 2)
        for slot in order:
            if not unseen:
                break
            sensor = minus(row_of(poses[slot], 3), start)
            east, north, up = x - sensor[0], y - sensor[1], z - sensor[2]
            wider_m = maximum(
                root(squared_length((east, north, up))) * _BETWEEN_RAYS_RAD - (aside_m - _LEAST_ASIDE_M), 0
            )
            widened = fma(wider_m, out_x, east), fma(wider_m, out_y, north), up
            cell, range_m = locate(fov, in_axes(axes_in(poses[slot]), widened))
            passed = unseen & bits(range_m < gather(images, (slot, 0), cell))
            for side in (-1.0, 1.0, 0.0):
                if is_strict and passed:
                    turn = wider_m / maximum(root(fma(east, east, north * north)), 1e-6) * side
                    beside_ray = fma(turn, 0 - north, east), fma(turn, east, north), up
                    cell, range_m = locate(fov, in_axes(axes_in(poses[slot]), beside_ray))
                    passed &= bits(range_m < gather(images, (slot, 0), cell))
            unseen &= ~passed
        for probe in range(SIMD_WIDTH):
            if unseen >> probe & 1:
                return int(probes[_PLACE, first + probe])
    return len(path)


@compiled
def seen_along(
    seen: Seen, origin_W: Array, rays_W: Array, distances_m: Array, radius_m: float, above_m: float
) -> Array:
    """Return, for each ray, the last of these rising distances to which a body could fly along it in seen space.

    The first distance is not tested. Only the newest views count and the test is not strict, which bounds the work.
    """
    recent, (x, y, z) = Seen(seen.fov, seen.images, seen.poses, seen.order[:_RECENT]), vector_at(origin_W, 0)
    trusted = np.array([[x, y, z, z, 0.0, _AROUND_M + 2 * radius_m]])
    reached_m, path = np.empty(len(rays_W), np.float32), np.empty((len(distances_m), 3))
    probes = aligned(_PROBE_ROWS, _PROBES * len(path))
    for i in range(len(rays_W)):
        for k, distance_m in enumerate(distances_m):
            store_row(path, k, plus((x, y, z), distance_m, row_of(rays_W, i)))
        unseen = _first_unseen(recent, path, radius_m, _USUAL_ASIDE_M, above_m, trusted, probes, False)
        reached_m[i] = distances_m[unseen - 1]
    return reached_m


@borrowing
def is_seen(seen: Seen, place_W: Vector) -> bool:
    """Return whether any view looked past this place."""
    fov, images, poses, order = seen
    for slot in order:
        x, y, z = offset = minus(place_W, (poses[slot, 3, 0], poses[slot, 3, 1], poses[slot, 3, 2]))
        if dot(offset, offset) < fov.range_m**2:
            cell, range_m = locate(fov, in_axes(axes_in(poses[slot]), (broadcast(x), broadcast(y), broadcast(z))))
            if bits(range_m < gather(images, (slot, 0), cell)):
                return True
    return False

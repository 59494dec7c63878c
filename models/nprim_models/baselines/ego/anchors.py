"""EGO's {p, v} pairs, which replace a distance field: planes through which to push a colliding control point."""

from typing import NamedTuple

import numpy as np

from nprim_models.baselines.voxels import Grid, is_blocked, search
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store, times

_MAX_PER_POINT = 48  # anchors that are kept for one control point
_MAX_NODES = 100_000  # of one A* search; it stands for the authors' time limit
_MERGED_SAMPLES = 3  # the authors merge colliding stretches that are this few samples apart
_MAX_PUSHES = 100  # voxels by which a blocked end of a search may be moved


class Anchors(NamedTuple):
    planes: Array  # (points, _MAX_PER_POINT, 6): a place on the obstacle's surface, and the direction out of it
    counts: Array  # (points,)


def no_anchors(points: Array) -> Anchors:
    return Anchors(np.empty((len(points), _MAX_PER_POINT, 6)), np.zeros(len(points), np.int64))


@inlined
def plane_of(planes: Array, i: int, j: int) -> tuple[Vector, Vector]:
    return (planes[i, j, 0], planes[i, j, 1], planes[i, j, 2]), (planes[i, j, 3], planes[i, j, 4], planes[i, j, 5])


@compiled
def last_checked(points: Array) -> int:
    """Return the last control point that is kept clear. Only the first two thirds are."""
    return len(points) - 3 - (len(points) - 6) // 3


@compiled
def colliding_stretches(grid: Grid, points: Array) -> list[tuple[int, int]]:
    """Return the control points before and after each part of the control polygon that is blocked."""
    stretches, entered, free_samples, left = [(0, 0)][:0], -1, 0, 0
    for i in range(3, len(points)):
        if entered < 0 and i > last_checked(points):
            break
        start = row_of(points, i - 1)
        edge = minus(row_of(points, i), start)
        samples = int(2 * norm(edge) / grid.cell_m) + 1
        for sample in range(samples + 1):
            if is_blocked(grid, plus(start, sample / samples, edge)):
                entered, free_samples = (i - 1 if entered < 0 else entered), 0
            elif entered >= 0:
                left, free_samples = (left if free_samples else i), free_samples + 1
                if free_samples > _MERGED_SAMPLES:
                    stretches.append((entered, left))
                    entered = -1
    return stretches


@compiled
def new_stretches(grid: Grid, points: Array, anchors: Anchors) -> list[tuple[int, int]]:
    """Return the stretch round each blocked point that its anchors no longer push. It ends at -1 if none is free."""
    stretches, i = [(0, 0)][:0], 2
    while i <= last_checked(points):
        point = row_of(points, i)
        is_new = is_blocked(grid, point)
        for j in range(anchors.counts[i] if is_new else 0):
            surface, out = plane_of(anchors.planes, i, j)
            is_new = is_new and dot(minus(point, surface), out) >= grid.cell_m
        if is_new:
            before, after = i - 1, i + 1
            while before > 0 and is_blocked(grid, row_of(points, before)):
                before -= 1
            while after < len(points) and is_blocked(grid, row_of(points, after)):
                after += 1
            stretches.append((before, after if after < len(points) else -1))
            i = after
        i += 1
    return stretches


@compiled
def _pushed_free(grid: Grid, point: Vector, away_from: Vector) -> Vector:
    away = minus(point, away_from)
    for _ in range(_MAX_PUSHES):
        if not is_blocked(grid, point):
            break
        point = plus(point, grid.cell_m / max(norm(away), 1e-9), away)
    return point


@compiled
def detour(grid: Grid, points: Array, before: int, after: int) -> Array:
    """Return an A* path between two control points, which is empty if there is none."""
    start, end = row_of(points, before), row_of(points, after)
    start, end = _pushed_free(grid, start, end), _pushed_free(grid, end, start)
    if is_blocked(grid, start) or is_blocked(grid, end):
        return np.empty((0, 3))
    return search(grid, start, end, True, np.inf, _MAX_NODES)


@compiled
def _anchor(grid: Grid, path: Array, point: Vector, tangent: Vector, plane: Array) -> bool:
    """Find where the path crosses the plane normal to the tangent, and step back from there to the obstacle."""
    for offset in range(2 * len(path)):  # from the middle outward
        k = len(path) // 2 + (offset // 2 if offset % 2 else -(offset // 2) - 1)
        if not 0 <= k < len(path) - 1:
            continue
        one, other = minus(row_of(path, k), point), minus(row_of(path, k + 1), point)
        if dot(one, tangent) * dot(other, tangent) > 0 or dot(one, tangent) == dot(other, tangent):
            continue
        out = plus(one, dot(one, tangent) / dot(minus(one, other), tangent), minus(other, one))
        distance_m = length_m = norm(out)
        if length_m < 1e-5:
            return False
        while distance_m >= grid.cell_m and not is_blocked(
            grid, plus(point, (distance_m - grid.cell_m) / length_m, out)
        ):
            distance_m -= grid.cell_m
        store(plane, 0, plus(point, distance_m / length_m, out))
        store(plane, 3, times(1 / length_m, out))
        return True
    return False


@compiled
def add_anchors(grid: Grid, points: Array, before: int, after: int, path: Array, anchors: Anchors) -> None:
    """Add one anchor to each control point of a stretch. A point that finds none takes its nearest neighbour's."""
    planes, found = np.empty((len(points), 6)), [0][:0]
    for i in range(before + 1, after):
        tangent = minus(row_of(points, i + 1), row_of(points, i - 1))
        if _anchor(grid, path, row_of(points, i), tangent, planes[i]):
            found.append(i)
    start, end = row_of(points, before), row_of(points, after)
    if after == before + 1 and _anchor(
        grid, path, times(0.5, plus(start, 1.0, end)), minus(end, start), planes[before]
    ):
        store(planes[before], 0, start)
        found.append(before)
    for i in range(before, after + 1 if found else before):
        nearest = found[0]
        for candidate in found:
            nearest = candidate if abs(candidate - i) < abs(nearest - i) else nearest
        if anchors.counts[i] < _MAX_PER_POINT:
            anchors.planes[i, anchors.counts[i]] = planes[nearest]
            anchors.counts[i] += 1

"""A mesh's polygons cut into triangles by ear clipping, so that a notch such as a doorway stays open."""

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array


def triangles_of(points: Array, corners: Array, counts: Array) -> Array:
    """Return (m, 3) indices of points. `corners` holds each polygon's in turn, and `counts` how many each has."""
    if (counts == 3).all():
        return corners.reshape(-1, 3)
    return _clip_ears(np.ascontiguousarray(points), corners, counts, int((counts - 2).clip(0).sum()))


@inlined
def _turn(points: Array, u: int, v: int, a: int, b: int, c: int) -> float:
    """Twice a triangle's signed area, in the plane of the axes u and v."""
    return (points[b, u] - points[a, u]) * (points[c, v] - points[a, v]) - (points[b, v] - points[a, v]) * (
        points[c, u] - points[a, u]
    )


@compiled
def _facing_plane(points: Array, ring: Array) -> tuple[int, int]:
    """The two axes in whose plane the polygon is largest, in the order that makes it wind anticlockwise."""
    largest, plane = 0.0, (0, 1)
    for u in range(3):
        v, area = (u + 1) % 3, 0.0
        for i in range(1, len(ring) - 1):
            area += _turn(points, u, v, ring[0], ring[i], ring[i + 1])
        if abs(area) > largest:
            largest, plane = abs(area), (u, v) if area > 0 else (v, u)
    return plane


@compiled
def _is_ear(points: Array, u: int, v: int, ring: Array, a: int, b: int, c: int) -> bool:
    """Whether the corner at b is convex, with no other corner in its triangle or on the cut from c to a."""
    if _turn(points, u, v, a, b, c) < 0:
        return False
    for other in ring:
        if (
            _turn(points, u, v, a, b, other) > 0
            and _turn(points, u, v, b, c, other) > 0
            and _turn(points, u, v, c, a, other) >= 0
        ):
            return False
    return True


@compiled
def _clip_ears(points: Array, corners: Array, counts: Array, total: int) -> Array:
    triangles, made, end = np.empty((total, 3), np.int64), 0, 0
    for count in counts:
        end += count
        ring = corners[end - count : end].copy()
        u, v = _facing_plane(points, ring)
        tip = 0
        for left in range(count, 2, -1):
            for _ in range(left):  # a polygon that crosses itself may have no ear, and then loses any corner
                tip = (tip + 1) % left
                if _is_ear(points, u, v, ring[:left], ring[(tip - 1) % left], ring[tip], ring[(tip + 1) % left]):
                    break
            for i in range(3):
                triangles[made, i] = ring[(tip - 1 + i) % left]
            made += 1
            for i in range(tip, left - 1):
                ring[i] = ring[i + 1]
    return triangles

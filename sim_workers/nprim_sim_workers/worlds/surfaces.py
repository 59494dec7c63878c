"""Triangles as exact obstacles: where rays meet them, and how far points are from them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, cross, distance_to_segment, dot, minus, norm, row_of
from nprim_sim_workers.worlds.bvh import LEAF_BITS, MAX_DEPTH, Bvh
from nprim_sim_workers.worlds.voxels import FAR_M

_OVERLAP = 1e-7  # of a triangle's size, by which it is widened so that no ray slips between two of them


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The triangles of a mesh or of a Gazebo world. Both sides of each count.

    Attributes:
        seen: Those that rays meet.
        unseen: Those that only the judge knows: a Gazebo world's collision shapes, where they differ from its visuals.
    """

    seen: Bvh
    unseen: Bvh

    @classmethod
    def of(cls, seen: Array, unseen: Array | None = None) -> "Surfaces":
        """From the triangles' corners (m, 3, 3)."""
        return cls(Bvh.of(seen), Bvh.of(np.empty((0, 3, 3)) if unseen is None else unseen))

    @property
    def corners(self) -> Array:
        """(m, 3, 3) All the triangles, the seen ones first."""
        return np.concatenate([self.seen.corners, self.unseen.corners])

    @property
    def box(self) -> Array:
        """(2, 3) The lowest and the highest corner of all."""
        roots = np.concatenate([self.seen.boxes[0], self.unseen.boxes[0]], dtype=float)
        return np.array([roots[:, :3].min(axis=0), roots[:, 3:].max(axis=0)])

    def clearance_m(self, points: Array, far_m: float = FAR_M) -> Array:
        """Return each point's distance to the nearest triangle, up to `far_m`. It is positive inside a solid too."""
        distances_m, points = np.full(len(points), float(far_m)), np.ascontiguousarray(points, float)
        for tree in (self.seen, self.unseen):
            _lower_to_nearest(*tree, points, distances_m)
        return distances_m

    def shorten(self, ranges_m: Array, origin_W: Array, rays_W: Array, range_m: float) -> Array:
        """Shorten each range, in place, to where its ray first meets a seen triangle.

        Returns:
            For each ray, whether it met a triangle from behind, as it does from inside a solid.
        """
        return _shorten(*self.seen, ranges_m, np.atleast_2d(origin_W), rays_W, float(range_m))


@inlined
def _corner(corners: Array, triangle: int, corner: int) -> Vector:
    return (
        np.float64(corners[triangle, corner, 0]),
        np.float64(corners[triangle, corner, 1]),
        np.float64(corners[triangle, corner, 2]),
    )


@inlined
def _entering(boxes: Array, node: Any, side: int, origin: Vector, inverse: Vector, far: float) -> float:
    """Return where a ray enters a child's box, or +inf if it does not before `far`."""
    near = 0.0
    for axis in range(3):
        one = (boxes[node, side, axis] - origin[axis]) * inverse[axis]
        other = (boxes[node, side, axis + 3] - origin[axis]) * inverse[axis]
        first, last = (one, other) if one < other else (other, one)
        near, far = first if first > near else near, last if last < far else far
    return near if near <= far + 1e-9 else np.inf


@inlined
def _meeting(corners: Array, triangle: Any, origin: Vector, ray: Vector) -> tuple[float, bool]:
    """Return how far along a ray a triangle is, or +inf, and whether it faces away (Möller and Trumbore, 1997)."""
    a = _corner(corners, triangle, 0)
    ab, ac, from_a = minus(_corner(corners, triangle, 1), a), minus(_corner(corners, triangle, 2), a), minus(origin, a)
    across, up = cross(ray, ac), cross(from_a, ab)
    scale = 1 / dot(ab, across)
    u, v, along = scale * dot(from_a, across), scale * dot(ray, up), scale * dot(ac, up)
    is_met = (u >= -_OVERLAP) & (v >= -_OVERLAP) & (u + v <= 1 + _OVERLAP) & (along >= 0)
    return along if is_met else np.inf, scale < 0


@inlined
def _reciprocal(value: float) -> float:
    return 1 / (value if abs(value) > 1e-30 else 1e-30)


@compiled
def _shorten(
    corners: Array, boxes: Array, children: Array, ranges_m: Array, origins: Array, rays: Array, range_m: float
) -> Array:
    from_behind, waiting, entries = np.zeros(len(rays), np.bool_), np.empty(MAX_DEPTH, np.int32), np.empty(MAX_DEPTH)
    for n in range(len(rays)):
        origin, ray = row_of(origins, min(n, len(origins) - 1)), row_of(rays, n)
        inverse = _reciprocal(ray[0]), _reciprocal(ray[1]), _reciprocal(ray[2])
        far, waiting[0], entries[0], count = min(ranges_m[n], range_m), 0, 0.0, 1
        while count:
            count -= 1
            child = waiting[count] if entries[count] <= far else np.int32(~0)
            while child >= 0:  # down to a leaf, by the nearer child
                node = np.uint32(child)
                one = _entering(boxes, node, 0, origin, inverse, far)
                other = _entering(boxes, node, 1, origin, inverse, far)
                side = np.uint32(other < one)
                waiting[count], entries[count] = children[node, np.uint32(1) - side], max(one, other)
                count += entries[count] < np.inf
                child = children[node, side] if min(one, other) < np.inf else np.int32(~0)
            first = ~child >> LEAF_BITS
            for triangle in range(first, first + (~child & (1 << LEAF_BITS) - 1)):
                along, is_behind = _meeting(corners, np.uint32(triangle), origin, ray)
                if along < far:
                    far = ranges_m[n] = along
                    from_behind[n] = is_behind
    return from_behind


@inlined
def _squared_to_box(boxes: Array, node: int, side: int, point: Vector) -> float:
    squared = 0.0
    for axis in range(3):
        squared += max(boxes[node, side, axis] - point[axis], point[axis] - boxes[node, side, axis + 3], 0.0) ** 2
    return squared


@inlined
def _nearer_m(corners: Array, triangle: int, point: Vector, least_m: float) -> float:
    """Return the distance to a triangle, or `least_m` if that is less."""
    a, b, c = _corner(corners, triangle, 0), _corner(corners, triangle, 1), _corner(corners, triangle, 2)
    normal = cross(minus(b, a), minus(c, a))
    to_plane_m = abs(dot(normal, minus(point, a))) / norm(normal)  # NaN for a triangle without area
    if to_plane_m >= least_m:
        return least_m
    is_over = True
    for start, end in ((a, b), (b, c), (c, a)):
        if not dot(normal, cross(minus(end, start), minus(point, start))) > 0:
            is_over, least_m = False, min(least_m, distance_to_segment(point, start, end))
    return to_plane_m if is_over else least_m


@compiled
def _lower_to_nearest(corners: Array, boxes: Array, children: Array, points: Array, distances_m: Array) -> None:
    waiting, entries, nearest = np.empty(MAX_DEPTH, np.int32), np.empty(MAX_DEPTH), 0
    for n in range(len(points) if len(corners) else 0):
        point = row_of(points, n)
        least_m = _nearer_m(corners, nearest, point, distances_m[n])  # the last point's is usually this one's too
        waiting[0], entries[0], count = 0, 0.0, 1
        while count:
            count -= 1
            child = waiting[count]
            if math.sqrt(entries[count]) >= least_m:
                continue
            if child >= 0:
                one, other = _squared_to_box(boxes, child, 0, point), _squared_to_box(boxes, child, 1, point)
                side = int(other < one)
                waiting[count], entries[count] = children[child, 1 - side], max(one, other)
                waiting[count + 1], entries[count + 1] = children[child, side], min(one, other)
                count += 2
                continue
            first = ~child >> LEAF_BITS
            for triangle in range(first, first + (~child & (1 << LEAF_BITS) - 1)):
                distance_m = _nearer_m(corners, triangle, point, least_m)
                if distance_m < least_m:
                    least_m, nearest = distance_m, triangle
        distances_m[n] = least_m

"""The collision check of a sampled path against the map and the fence."""

import numpy as np

from nprim_flight.mapping.local_map import LocalMap
from nprim_models.core.blocks import Blocks, points_within
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, distance_to_segment, dot, minus, norm, row_of, store
from nprim_models.planners.fence import depths_m
from nprim_models.planners.protocol import Briefing

MARGIN_M = 0.1  # beyond the aircraft's radius: the gaps between the map's points, and ordinary tracking error
_SLACK_M = 0.005  # how much nearer an aircraft inside the margin may come, so that it can slide along a surface
_MIN_MARGIN_M = 0.03  # beyond the radius; inside this margin there is no slack
_LEAVING_M = 0.5  # an aircraft inside the margin has this far to get out; farther points get all of it


def first_too_near(path: Array, surroundings: LocalMap, briefing: Briefing, margin_m: float) -> int:
    """Return the index of the first sample that cannot be reached without entering the margin, or the path's length.

    The straight segments between samples are checked too. An aircraft that starts inside the margin may still leave
    it, as long as it comes no nearer.
    """
    wanted_m, min_m, fence = briefing.radius_m + margin_m, briefing.radius_m + _MIN_MARGIN_M, briefing.fence
    return _first_too_near(path, surroundings.blocks, fence.min, fence.max, wanted_m, min_m)


@compiled
def _first_too_near(path: Array, blocks: Blocks, low: Vector, high: Vector, wanted_m: float, min_m: float) -> int:
    inside_m, first = depths_m(path, low, high), 0
    while first < len(path) and inside_m[first] >= _required_m(inside_m[0], wanted_m, min_m):
        first += 1
    points, start, at_start_m = _points_around(path, blocks, wanted_m + 2 * _SLACK_M), row_of(path, 0), np.inf
    for j in range(len(points)):
        at_start_m = min(at_start_m, norm(minus(row_of(points, j), start)))
    for j in range(len(points)):
        point = row_of(points, j)
        required_m, own_m = wanted_m, norm(minus(point, start))
        if own_m < wanted_m + _LEAVING_M:
            required_m = max(_required_m(at_start_m, wanted_m, min_m), min(min_m, own_m - 1e-9))
        for k in range(1, first):
            if distance_to_segment(point, row_of(path, k - 1), row_of(path, k)) < required_m:
                first = k
                break
    return first


@compiled
def _required_m(at_start_m: float, wanted_m: float, min_m: float) -> float:
    # The slack ends at `min_m`, or many plans could add it up to a collision.
    return min(wanted_m, at_start_m - (_SLACK_M if at_start_m > min_m else 1e-9))


@compiled
def _points_around(path: Array, blocks: Blocks, within_m: float) -> Array:
    """The map's points in a box along the path, which holds every point within `within_m` of it."""
    x, y, _ = minus(row_of(path, len(path) - 1), row_of(path, 0))
    x, y = (x / np.hypot(x, y), y / np.hypot(x, y)) if np.hypot(x, y) > 1e-6 else (1.0, 0.0)
    planes = np.zeros((6, 4))
    centre, radius_m = path[len(path) // 3], 0.0
    for side, normal in enumerate(
        ((x, y, 0.0), (-x, -y, 0.0), (-y, x, 0.0), (y, -x, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, -1.0))
    ):
        behind_m = 0.0
        for k in range(len(path)):
            offset = minus(row_of(path, k), row_of(path, len(path) // 3))
            behind_m, radius_m = max(behind_m, -dot(normal, offset)), max(radius_m, dot(offset, offset))
        store(planes[side], 0, (*normal, behind_m + within_m))
    return points_within(blocks, centre, np.sqrt(radius_m) + within_m, planes, 0.0)

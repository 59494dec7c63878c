"""Where a path first comes too near to something."""

import numpy as np

from nprim_flight.mapping.local_map import LocalMap
from nprim_models.geometry import Array, compiled, distance_to_segment, vector_at
from nprim_models.planners.protocol import Briefing

MARGIN_M = 0.1  # beyond the aircraft's radius: the gaps between the map's points, and ordinary tracking error
_SLACK_M = 0.005
_LAST_RESORT_M = 0.03
_LEAVING_M = 0.5  # an aircraft inside the margin has this far to get out; farther points get all of it


def first_too_near(path: Array, surroundings: LocalMap, briefing: Briefing, margin_m: float) -> int:
    """The first place that cannot be reached without entering the margin of a point or the fence; or the length.

    An aircraft that starts inside the margin may still leave it: it must only come no nearer.
    """
    wanted_m, least_m = briefing.radius_m + margin_m, briefing.radius_m + _LAST_RESORT_M
    low, high = path.min(axis=0), path.max(axis=0)
    points = surroundings.points_near((low + high) / 2, float(np.linalg.norm(high - low)) / 2 + wanted_m)
    depths_m = briefing.fence.depth_m(path)
    outside = np.flatnonzero(depths_m < _required_m(depths_m[0], wanted_m, least_m))
    return _first_near_point(path[: outside[0] if len(outside) else None], points, wanted_m, least_m)


@compiled
def _required_m(at_start_m: float, wanted_m: float, least_m: float) -> float:
    # The slack lets it slide along a surface. It ends at `least_m`, or many plans could add it up to a collision.
    return min(wanted_m, at_start_m - (_SLACK_M if at_start_m > least_m else 1e-9))


@compiled
def _first_near_point(path: Array, points: Array, wanted_m: float, least_m: float) -> int:
    low = (path[:, 0].min() - wanted_m, path[:, 1].min() - wanted_m, path[:, 2].min() - wanted_m)
    high = (path[:, 0].max() + wanted_m, path[:, 1].max() + wanted_m, path[:, 2].max() + wanted_m)
    start = vector_at(path[0], 0)
    at_start_m = np.inf
    for j in range(len(points)):
        at_start_m = min(at_start_m, distance_to_segment((points[j, 0], points[j, 1], points[j, 2]), start, start))
    first = len(path)
    for j in range(len(points)):
        point = (points[j, 0], points[j, 1], points[j, 2])
        if low[0] < point[0] < high[0] and low[1] < point[1] < high[1] and low[2] < point[2] < high[2]:
            required_m, own_m = wanted_m, distance_to_segment(point, start, start)
            if own_m < wanted_m + _LEAVING_M:
                required_m = max(_required_m(at_start_m, wanted_m, least_m), min(least_m, own_m - 1e-9))
            previous = start
            for k in range(1, first):
                place = (path[k, 0], path[k, 1], path[k, 2])
                if distance_to_segment(point, previous, place) < required_m:
                    first = k
                    break
                previous = place
    return first

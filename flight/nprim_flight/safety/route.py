"""A route: a polyline that the aircraft works its way along, and that slides aside as the map fills in."""

import math

import numpy as np

from nprim_flight.mapping.nearest import Space, nearest, segment_clearance_m
from nprim_flight.safety.route_search import COMFORT_M
from nprim_models.core.compiling import borrowing, compiled
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row, times

SPACING_M = 0.2  # between its points, when it is made
_WATCHED_M = 14.0  # of the route ahead, which is kept centred and checked
_SEARCHED_M = 3.0  # of the route ahead, in which the aircraft's place is looked for
_PUSHES_M = (0.08, 0.04, 0.02, 0.01)  # by which a point is tried farther from its nearest obstacle, in turn
_MAX_BEND_M = 0.05  # how far a point may be pushed from the middle of its neighbours
_STEEPEST = 0.35  # a slope that no push may make it exceed, or it would slide to where the sensor cannot see
_CORNER_COSINE = math.cos(math.radians(80))  # a route that turns this far from its first direction has a corner
_CORNER_M = 0.6  # an aircraft this near to a corner has reached it
_CHORD = 3  # points, over which a direction is measured


class Route:
    """The points (n, 3) of a way that lie ahead of the aircraft. The first is the one that it is nearest to."""

    def __init__(self, nodes: Array) -> None:
        along_m = arc_lengths_m(nodes)
        at_m = np.linspace(0.0, along_m[-1], max(2, math.ceil(along_m[-1] / SPACING_M) + 1))
        self.points = np.column_stack([np.interp(at_m, along_m, axis) for axis in nodes.T])

    def advance_to(self, position: Array) -> float:
        """Drop the points that the aircraft has passed, and return how far it is from the route."""
        distances_m = np.linalg.norm(self.leg(_SEARCHED_M) - position, axis=1)
        passed = int(distances_m.argmin())
        self.points = self.points[min(passed, len(self.points) - 2) :]
        corner = _corner(self.points, len(self.points))
        if corner < len(self.points) - 2 and corner * SPACING_M < _CORNER_M:
            self.points = self.points[corner:]
        return distances_m.item(passed)

    def leg(self, length_m: float) -> Array:
        """Return the points of the next stretch, which ends at a corner if there is one."""
        return self.points[: _corner(self.points, min(len(self.points), round(length_m / SPACING_M) + 1)) + 1]

    def centre(self, space: Space, required_m: float) -> float:
        """Push the route ahead away from obstacles, and return the least clearance that it then has to spare."""
        return _centre(self.points[: round(_WATCHED_M / SPACING_M)], space, required_m)


@compiled
def arc_lengths_m(path: Array) -> Array:
    """Return the distance along a path (n, 3) to each of its points."""
    along_m = np.zeros(len(path))
    for k in range(1, len(path)):
        along_m[k] = along_m[k - 1] + norm(minus(row_of(path, k), row_of(path, k - 1)))
    return along_m


@compiled
def _corner(points: Array, count: int) -> int:
    """Return the index of the first corner among the first `count` points, or that of the last of them."""
    x, y, _ = minus(row_of(points, min(2, count - 1)), row_of(points, 0))
    for k in range(1, count - 1):
        east, north, _ = minus(row_of(points, min(k + _CHORD, count - 1)), row_of(points, k))
        if x * east + y * north < _CORNER_COSINE * math.hypot(x, y) * math.hypot(east, north):
            return min(k + 1, count - 1)
    return count - 1


@compiled
def _steepness(before: Vector, here: Vector, after: Vector) -> float:
    return max(abs(here[2] - before[2]), abs(after[2] - here[2])) / SPACING_M


@compiled
def _centre(points: Array, space: Space, required_m: float) -> float:
    within_m, clearances_m = required_m + COMFORT_M / 2, np.empty(len(points))
    for push_m in _PUSHES_M:
        for k in range(len(points)):
            if push_m != _PUSHES_M[0] and clearances_m[k] >= within_m:
                continue
            here = row_of(points, k)
            clearances_m[k], away, _ = nearest(space, here, within_m)
            if not 0 < k < len(points) - 1 or clearances_m[k] >= within_m:
                continue
            before, after = row_of(points, k - 1), row_of(points, k + 1)
            along = times(1 / max(norm(minus(after, before)), 1e-9), minus(after, before))
            there = plus(here, push_m, plus(away, -dot(away, along), along))
            middle = times(0.5, plus(before, 1.0, after))
            bends_more = norm(minus(there, middle)) > max(_MAX_BEND_M, norm(minus(here, middle)))
            if bends_more and clearances_m[k] >= required_m:
                continue
            if _steepness(before, there, after) > max(_STEEPEST, _steepness(before, here, after)):
                continue
            there_m = nearest(space, there, within_m)[0]
            if there_m > clearances_m[k]:
                clearances_m[k] = there_m
                store_row(points, k, there)
    is_leaving, least_m = True, COMFORT_M / 2  # a route may start inside the margin
    for k in range(1, len(points)):
        length_m = norm(minus(row_of(points, k), row_of(points, k - 1)))
        spare_m = segment_clearance_m(clearances_m[k - 1], clearances_m[k], length_m) - required_m
        is_leaving &= spare_m < 0 and k * SPACING_M < 1 and clearances_m[k] > clearances_m[0] / 2
        if not is_leaving:
            least_m = min(least_m, spare_m)
    return least_m


@borrowing
def farthest_in_line(points: Array, position: Array, space: Space, required_m: float) -> int:
    """Return the index of the farthest point that a straight line from the position reaches, or of a near one."""
    start, nearby = (position[0], position[1], position[2]), min(len(points) - 1, round(1 / SPACING_M))
    for k in range(len(points) - 1, nearby, -4):
        line = minus(row_of(points, k), start)
        steps = math.ceil(norm(line) / (1.5 * SPACING_M))
        for step in range(steps - 1, 0, -1):
            if nearest(space, plus(start, step / steps, line), required_m)[0] < required_m:
                break
        else:
            return k
    return nearby

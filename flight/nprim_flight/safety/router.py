"""The way out of dead ends: when progress stops, search what has been mapped and hand out waypoints."""

import math
from itertools import product

import numpy as np

from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.obstacles import KEPT_WITHIN_M
from nprim_flight.safety.grid_search import find_waypoint
from nprim_flight.safety.space_search import find_waypoint_in_space
from nprim_models.core.geometry import Array
from nprim_models.errors import NoWayForward
from nprim_models.planners.protocol import Briefing

_PROGRESS_M = 0.5  # coming this much nearer the goal counts as progress
_PATIENCE_M = 3.0  # flown at the speed limit, in the time that progress may take
_CLEARED_M = 3.0  # this much nearer the goal than where progress stopped, the planner goes on alone
_SEARCH_EVERY_S = 0.2  # between searches of the level slices
_GIVE_UP_S = 8.0  # without moving, after which the flight is stuck
_MOVED_M = 1.0  # the distance that counts as moving
_HELD_S = 1.0  # how long a waypoint of the 3D search is kept, since the best way changes with every scan
_REACHED_M = 0.7  # from a waypoint, within which it is no longer kept
_STALLED_S = 2.0  # without moving, after which the present way is given up
_ENCLOSED_S = 12.0  # with no way in the map, after which the flight is stuck
_BARRED_M = 0.9  # ahead of the aircraft, where a way that was not taken is blocked
_LONGEST_LEVEL_M = 35.0  # flown since progress stopped, after which the search becomes 3D
_LONGEST_M = 130.0  # flown since progress stopped, after which the flight is stuck
_GOOD_GAIN_M = 2.8  # a plan that gains less on the goal is poor
_POOR_PLANS = 3  # in a row, which show a dead end
_PRESSING_M = 0.03  # beyond the margin, within which the aircraft first backs away from an obstacle
_OVER_M = (1.0, 2.0)  # the heights above the aircraft of further slices, since a low wall blocks only some
_CLIMB_M = 2.0  # the farthest that the first slice lies above or below the aircraft
_SPARE_M = 0.12  # gaps that only just pass the guard are taken last: planners shy away from them
_SLICE_M = 0.6  # half the thickness of a slice
_COLUMN_M = 0.2  # the side of a column of points
_TALL_M = 0.25  # a column whose points span more height than this blocks a slice


class Router:
    """Watches the progress toward the goal, and gives waypoints around whatever has stopped it."""

    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._goal_W: Array | None = None
        self._waypoint_W: Array = np.zeros(3)
        self._heights_m: list[float] = []  # the levels to search; none while the planner is getting on by itself

    @property
    def is_routing(self) -> bool:
        """Whether progress has stopped, so that the router now chooses the way."""
        return bool(self._heights_m)

    def waypoint(
        self, time_s: float, position: Array, goal_W: Array, arrival_m: float, surroundings: LocalMap, margin_m: float
    ) -> Array:
        """Raises `NoWayForward` when the map shows no way, or the aircraft cannot follow the one that it shows."""
        distance_m = math.dist(position, goal_W)
        if self._goal_W is None or math.dist(goal_W, self._goal_W) > 0:
            self._goal_W, self._heights_m, self._poor_plans = goal_W, [], 0
            self._nearest_m, self._progress_s = distance_m, time_s
            self._moved_from, self._moved_s = position, time_s
        if math.dist(position, self._moved_from) > _MOVED_M:
            self._moved_from, self._moved_s = position, time_s
        if time_s - self._moved_s > _GIVE_UP_S:
            raise NoWayForward("no safe trajectory leads on through space that the sensor can see")

        if distance_m < self._nearest_m - (_CLEARED_M if self._heights_m else _PROGRESS_M):
            self._nearest_m, self._progress_s, self._heights_m = distance_m, time_s, []
        if not self._heights_m and (
            self._poor_plans >= _POOR_PLANS or time_s - self._progress_s > _PATIENCE_M / self._briefing.speed_mps
        ):
            own_m = float(position[2])
            self._heights_m = [min(max(float(goal_W[2]), own_m - _CLIMB_M), own_m + _CLIMB_M), own_m]
            self._heights_m += [own_m + up for up in _OVER_M if own_m + up + _OVER_M[0] < self._briefing.fence.max[2]]
            self._searched_s, self._routed_s, self._routed_m, self._last_W = -math.inf, time_s, 0.0, position
            self._refused_W: list[Array] | None = None  # a list once level slices have failed
            self._enclosed_s = math.inf  # when the slices first showed no way
        if not self._heights_m:
            return goal_W
        is_held = self._refused_W is not None and math.dist(position, self._waypoint_W) > _REACHED_M
        if time_s - self._searched_s >= (_HELD_S if is_held else _SEARCH_EVERY_S):
            self._mind_failure(time_s, position)
            self._searched_s = time_s
            self._waypoint_W = self._search(position, goal_W, arrival_m, surroundings, margin_m)
        return self._waypoint_W

    def _mind_failure(self, time_s: float, position: Array) -> None:
        """A long way round, or a standstill, ends the level slices. After that, a way that is not taken is barred."""
        self._routed_m, self._last_W = self._routed_m + math.dist(position, self._last_W), position
        is_stalled = time_s - max(self._moved_s, self._routed_s) > _STALLED_S
        if self._refused_W is None and (is_stalled or self._routed_m > _LONGEST_LEVEL_M):
            self._refused_W, self._routed_s = [], time_s
        elif self._refused_W is not None and is_stalled:
            way, self._routed_s = self._waypoint_W - position, time_s
            self._refused_W.append(position + _BARRED_M * way / max(math.hypot(*way), 1e-9))
        if time_s - self._enclosed_s > _ENCLOSED_S:
            raise NoWayForward("the map shows no way to the goal")
        if self._routed_m > _LONGEST_M:
            raise NoWayForward(f"{_LONGEST_M:g} m of searching has come no nearer the goal")

    def note_plan(self, start: Array, end: Array) -> None:
        """A plan that gains little on the goal shows a dead end before the aircraft is deep in it."""
        if self._goal_W is not None:
            distance_m = math.dist(start, self._goal_W)
            poor = distance_m - math.dist(end, self._goal_W) < min(_GOOD_GAIN_M, distance_m / 2)
            self._poor_plans = self._poor_plans + 1 if poor and not self._heights_m else 0

    def _search(
        self, position: Array, goal_W: Array, arrival_m: float, surroundings: LocalMap, margin_m: float
    ) -> Array:
        """First in a level slice, as the sensor looks neither up nor down: toward the goal's height if it can."""
        fence = self._briefing.fence
        if fence.depth_m(goal_W[None])[0] < -arrival_m:
            raise NoWayForward("the goal is outside the fence")
        pressing = surroundings.points_near(position, self._briefing.radius_m + margin_m + _PRESSING_M)
        if len(pressing) and math.hypot(*(away := (position - pressing.mean(axis=0)) * (1, 1, 0))) > _PRESSING_M:
            return position + away / math.hypot(*away)  # any way round starts by backing off
        points = surroundings.points_near(position, KEPT_WITHIN_M)
        for height_m, spare_m in product(self._heights_m, (_SPARE_M, 0.0)):
            keep_off_m = self._briefing.radius_m + margin_m + spare_m
            level = _upright(points[np.abs(points[:, 2] - height_m) < _SLICE_M])
            waypoint = find_waypoint(level, position[:2], goal_W[:2], arrival_m, fence, keep_off_m)
            if waypoint is not None and self._refused_W is None:
                return goal_W if math.dist(waypoint, goal_W[:2]) < 1e-9 else np.array([*waypoint, height_m])
            if waypoint is not None:
                break
        else:
            self._enclosed_s = min(self._enclosed_s, self._searched_s)
        if math.dist(position, goal_W) < _CLEARED_M:  # it is circling whatever holds the goal
            self._enclosed_s = min(self._enclosed_s, self._searched_s)
        self._refused_W = self._refused_W or []
        points, keep_off_m = np.vstack([points, *self._refused_W]), self._briefing.radius_m + margin_m + _SPARE_M
        if (waypoint := find_waypoint_in_space(points, position, goal_W, arrival_m, fence, keep_off_m)) is not None:
            return waypoint
        raise NoWayForward("the map shows no way to the goal")


def _upright(points: Array) -> Array:
    """(n, 2): the footprint of what stands tall. Wires, beams and the ground are left for the planner to pass."""
    cells = np.floor(points[:, :2] / _COLUMN_M) @ (2.0**24, 1.0)
    _, first, column = np.unique(cells, return_index=True, return_inverse=True)
    low, high = points[first, 2], points[first, 2]
    np.minimum.at(low, column, points[:, 2])
    np.maximum.at(high, column, points[:, 2])
    return points[(high - low > _TALL_M)[column], :2]

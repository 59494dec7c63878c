"""Finds a way through the map when the planner cannot, and keeps to it for as long as it stays open."""

import math
from collections import deque

import numpy as np

from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.nearest import Space
from nprim_flight.safety.route import SPACING_M, Route
from nprim_flight.safety.route_search import DOUBT_M, PINCH_M, Query, RouteSearch, Status
from nprim_models.core.frames import AT_REST_MPS
from nprim_models.core.geometry import Array

_WORK = 300_000  # of a search in one cycle, in the units of `nearest`: about 3 ms
_ARRIVAL_SHARE = 0.7  # of the distance that counts as arriving: a route ends well inside it
_PROGRESS_M = 0.5  # coming this much nearer to the goal counts as progress
_CLOSE_M = 3.5  # to the goal
_OFF_ROUTE_M = 1.5  # an aircraft this far from its route needs a new one
_RUNNING_OUT_M = 10.0  # a route that does not reach the goal is renewed when this much of it is left
_NARROWED_M = 0.04  # a tight route that has lost this much clearance may no longer be the best one
_CRUISING_MPS = 2.0  # each such speed makes a turn at the start cost once more
_RETRY_S = 1.0  # after a search that found no way, since false points fade and gusts ease
_GROUND_WITHIN_M = 8.0  # the lowest mapped point this near is the lowest that a route may go
_BARRED_AHEAD = 4  # points of the route: where a way that the aircraft could not take is barred
_BACK_OFF_M = 1.2  # along its own track
_TRACK_POINTS = 8  # that are kept for that
_BARRED_KEPT = 16  # such places


class Router:
    """Keeps a route to one goal, and the record of the aircraft's progress toward that goal."""

    def __init__(self, search: RouteSearch, slopes: tuple[float, float], start: Array, goal_W: Array, arrival_m: float):
        self.goal_W = goal_W
        self.route: Route | None = None
        self.has_no_way = False  # by the last search that ended
        self.nearest_m = math.dist(start, goal_W)  # that the aircraft has been to the goal
        self.detour_m = 0.0  # flown since then
        self.circled_m = 0.0  # the part of that which was flown close to the goal
        self._lowest_m = min(start.item(2), goal_W.item(2)) - _PROGRESS_M  # unless ground is seen to be lower
        self._search, self._slopes, self._arrival_m = search, slopes, _ARRIVAL_SHARE * arrival_m
        self._anchor_W = self._position = start.tolist()
        self._track = deque([self._position], _TRACK_POINTS)  # where it has flown, the latest place first
        self._is_backing_off = False
        self._spare_m = 0.0  # the most clearance that the route has had to spare at its tightest place
        self._strayed_m, self._barred_W = 0.0, np.empty((0, 3))
        self._is_searching, self._is_outdated, self._retry_s, self._searched_s = False, True, -math.inf, -math.inf

    @property
    def is_searching(self) -> bool:
        return self._is_searching

    def note_position(self, position: list[float]) -> None:
        """Take the reference's position."""
        flown_m, distance_m = math.dist(position, self._position), math.dist(position, self.goal_W)
        self.detour_m, self._position = self.detour_m + flown_m, position
        if math.dist(position, self._track[0]) > SPACING_M:
            self._track.appendleft(position)
        self.circled_m += flown_m * (distance_m < _CLOSE_M)
        self._strayed_m = max(self._strayed_m, math.dist(position[:2], self._anchor_W[:2]))
        if distance_m < self.nearest_m - _PROGRESS_M:
            self.nearest_m, self._anchor_W = distance_m, position
            self.detour_m = self.circled_m = self._strayed_m = 0.0

    def forget_route(self) -> None:
        """Drop the route and any search for one, as the planner leads again."""
        self.route, self._is_outdated = None, True
        self._is_searching = self._is_backing_off = self.has_no_way = False

    def bar_the_way(self) -> None:
        """Make the route's next stretch dear, as the aircraft could not take it, and ask for a new route.

        If it is barred already, back off first. The sensor sees the space beside a gap only from some way before it.
        """
        was_backing_off, self._is_backing_off, self._is_outdated = self._is_backing_off, False, True
        if not self.route or was_backing_off:
            return
        place = self.route.points[min(_BARRED_AHEAD, len(self.route.points) - 1)]
        is_again = len(self._barred_W) > 0 and math.dist(place, self._barred_W[0]) < _BACK_OFF_M
        self._barred_W = np.vstack([place, self._barred_W[: _BARRED_KEPT - 1]])
        if is_again and len(self._track) > 1:
            way_back = Route(np.array([self._position, *self._track]))
            self.route, self._is_backing_off = Route(way_back.points[: round(_BACK_OFF_M / SPACING_M) + 1]), True

    def update(
        self,
        time_s: float,
        start: Array,
        heading_rad: float,
        surroundings: LocalMap,
        space: Space,
        required_m: float,
        tight_m: float,
    ) -> None:
        """Follow the route, and start a search if it is blocked. A blocked route stays until the next one is found.

        Args:
            time_s: The present time.
            start: The reference's position, velocity and acceleration.
            heading_rad: Where the aircraft faces.
            surroundings: The map.
            space: The same map, with the fence.
            required_m: The clearance that a route must have.
            tight_m: How much more it needs to be flown without creeping.
        """
        if self._is_backing_off and self.route:
            self.route.advance_to(start[0])
            if math.dist(start[0], self.route.points[-1]) > 1.5 * SPACING_M:
                return
            self._is_backing_off = False
        if route := self.route:
            if route.advance_to(start[0]) > _OFF_ROUTE_M:
                self.route, self._is_outdated = None, True
            elif not self._is_outdated and not self._is_searching:
                is_short = math.dist(route.points[-1], self.goal_W) > self._arrival_m + _PROGRESS_M
                is_running_out = is_short and len(route.points) < _RUNNING_OUT_M / SPACING_M
                spare_m = route.centre(space, required_m)
                has_narrowed = spare_m < min(tight_m, self._spare_m - _NARROWED_M)
                self._is_outdated = is_running_out or has_narrowed or spare_m < -1.5 * PINCH_M - DOUBT_M
                self._spare_m = max(self._spare_m, spare_m)
        if self._is_outdated and not self._is_searching and time_s >= self._retry_s:
            self._search.begin(self._query(start, heading_rad, surroundings, required_m, tight_m), self._barred_W)
            self._is_searching, self._is_outdated = True, False
            self._required_m = required_m
            self.search_on(time_s, surroundings, space)
            if self.route:
                self.route.advance_to(start[0])

    def search_on(self, time_s: float, surroundings: LocalMap, space: Space) -> None:
        """Do this cycle's share of the running search, unless that has been done."""
        if time_s <= self._searched_s:
            return
        self._searched_s, status = time_s, self._search.advance(space, surroundings.seen, _WORK)
        self._is_searching = status == Status.RUNNING
        if status == Status.NO_WAY:
            self.route, self.has_no_way, self._is_outdated, self._retry_s = None, True, True, time_s + _RETRY_S
        elif status == Status.FOUND:
            path = self._search.path
            self.route, self.has_no_way = Route(path if len(path) > 1 else np.array([path[0], self.goal_W])), False
            self._spare_m = self.route.centre(space, self._required_m)

    def _query(
        self, start: Array, heading_rad: float, surroundings: LocalMap, required_m: float, tight_m: float
    ) -> Query:
        (x, y, z), (east, north, _), goal = start[0].tolist(), start[1].tolist(), self.goal_W.tolist()
        speed_mps = math.hypot(east, north)
        ground_m = surroundings.points_near(start[0], _GROUND_WITHIN_M)[:, 2].min(initial=math.inf)
        return Query(
            (x, y, z),
            math.atan2(north, east) if speed_mps > AT_REST_MPS else heading_rad,
            speed_mps / _CRUISING_MPS,
            tuple(goal),
            self._arrival_m,
            required_m,
            tight_m,
            *self._slopes,
            min(self._lowest_m, z - 2 * PINCH_M, float(ground_m)),
            (self._anchor_W[0], self._anchor_W[1], self._anchor_W[2]),
            self._strayed_m,
        )

"""Gives the navigator one target at a time: a point of a path, a goal, or a place over the terrain before a goal."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.ground import GroundMap
from nprim_flight.mapping.terrain import terrain_m
from nprim_flight.missions.mission import INSIDE_M, Route
from nprim_flight.navigation.navigator import ARRIVAL_SHARE
from nprim_flight.onboard.flown_path import LOOKAHEAD_M
from nprim_models.core.geometry import Array, Vector

_AHEAD_M = 8.0  # of a target over the terrain: beyond a primitive's reach, and where the ground is still well seen
_ADVANCE_M = 2.0  # of progress, after which it is moved on. No sooner, as each move starts the router afresh


class Target(NamedTuple):
    place_W: Vector
    tolerance_m: float


class Waypoints:
    """Follows a route. It ticks off every point but the last goal, which the navigator itself arrives at."""

    def __init__(self, route: Route, tolerance_m: float, radius_m: float, ground: GroundMap) -> None:
        self._route, self._tolerance_m, self._ground = route, tolerance_m, ground
        self._via_W, self._reached = deque(route.via_W), 0
        self._heights_m = route.fence.min[2] + radius_m + INSIDE_M, route.fence.max[2] - radius_m - INSIDE_M
        self._target: Target | None = None
        self._moves_on_at_m = -math.inf  # the level distance from the goal at which the target is next moved

    @property
    def route_left(self) -> Route:
        """The route without the goals that have been reached."""
        route, left = self._route, slice(self._reached, None)
        return route.model_copy(update={"goals_W": route.goals_W[left], "above_ground_m": route.above_ground_m[left]})

    @property
    def goals_left(self) -> int:
        return len(self._route.goals_W) - self._reached

    def new_target(self, position_W: Array) -> Target | None:
        """Take the aircraft's position, and return the target if it has changed."""
        before = self._target
        while self._via_W and math.dist(position_W, self._via_W[0]) <= LOOKAHEAD_M:
            self._via_W.popleft()
            self._target = None
        target = Target(self._via_W[0], LOOKAHEAD_M) if self._via_W else self._toward_goal(position_W)
        while self.goals_left > 1 and math.dist(position_W, target.place_W) <= ARRIVAL_SHARE * target.tolerance_m:
            self._reached, self._target = self._reached + 1, None
            target = self._toward_goal(position_W)
        self._target = target
        return None if target == before else target

    def _toward_goal(self, position_W: Array) -> Target:
        route = self._route
        goal_W, above_m = route.goals_W[self._reached], route.above_ground_m and route.above_ground_m[self._reached]
        if not above_m:
            return Target(goal_W, self._tolerance_m)
        distance_m = math.dist(position_W[:2], goal_W[:2])
        if self._target and distance_m > self._moves_on_at_m:
            return self._target
        self._moves_on_at_m, is_goal = distance_m - _ADVANCE_M, distance_m <= _AHEAD_M
        place_W = np.array(goal_W) if is_goal else position_W + (goal_W - position_W) * _AHEAD_M / distance_m
        height_m = terrain_m(self._ground, position_W, place_W) + above_m
        place_W[2] = np.clip(position_W[2] if math.isnan(height_m) else height_m, *self._heights_m)
        return Target(tuple(place_W.tolist()), self._tolerance_m if is_goal else LOOKAHEAD_M)

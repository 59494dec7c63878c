"""A mission, and the route that it becomes once the aircraft's place is known."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from nprim_flight.drivers.px4.frames import east_north_m
from nprim_flight.missions.aircraft import RealAircraft
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError
from nprim_models.planners.fence import FAR_M, Fence

MAX_GOALS = 1000
MAX_SPEED_MPS = 7  # the highest that has been flown through PX4
FARTHEST_M = 2000.0  # of a goal from the take-off point; a farther one is probably a mistake
HIGHEST_M = 120.0  # of a goal above or below the take-off point
HIGHEST_OVER_GROUND_M = 10.0  # of a goal above the terrain: from higher up, the lidar sees too little of it
_STEEPEST = math.tan(math.radians(30))  # the slope that the default fence allows for, under goals above the terrain
_FENCE_ASIDE_M = 10.0  # the default fence lies this far to each side of the route,
_FENCE_ABOVE_M = 5.0  # and this far above it
INSIDE_M = 0.25  # how far inside the fence a goal must be, beyond the aircraft's radius


class Goal(Settings):
    """A waypoint, in metres from the take-off point or by latitude and longitude.

    Its height is `up_m` above that point, or `above_ground_m` above the terrain that the lidar sees on the way.
    """

    east_m: float | None = None
    north_m: float | None = None
    latitude_deg: float | None = Field(None, ge=-90, le=90)
    longitude_deg: float | None = Field(None, ge=-180, le=180)
    up_m: float | None = Field(None, ge=-HIGHEST_M, le=HIGHEST_M)
    above_ground_m: float | None = Field(None, ge=1, le=HIGHEST_OVER_GROUND_M)

    @model_validator(mode="after")
    def _is_one_place(self) -> "Goal":
        given = [value is not None for value in (self.east_m, self.north_m, self.latitude_deg, self.longitude_deg)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("give east_m and north_m, or latitude_deg and longitude_deg")
        if (self.up_m is None) == (self.above_ground_m is None):
            raise ValueError("give one height: up_m, or above_ground_m")
        return self

    def offset_m(self, place_deg: tuple[float, float] | None) -> Vector:
        """Return its east, north and up from a take-off point at this latitude and longitude, if that is known.

        A height above the terrain is given as if the terrain were level.
        """
        up_m = self.above_ground_m or self.up_m or 0.0
        if self.latitude_deg is None or self.longitude_deg is None:
            return self.east_m or 0.0, self.north_m or 0.0, up_m
        if place_deg is None:
            cure = "give it in metres, or state origin_deg and heading_deg in the aircraft's [odometry]"
            raise InputError(f"a goal is given by latitude and longitude, but PX4 has no GPS fix; {cure}")
        return *east_north_m(place_deg, (self.latitude_deg, self.longitude_deg)), up_m


class Route(Settings):
    """A mission's goals and fence in PX4's local frame, as east, north and up."""

    hover_W: Vector  # where the take-off ends
    goals_W: tuple[Vector, ...]
    fence: Fence
    above_ground_m: tuple[float | None, ...] = ()  # of each goal, in place of its height here; empty if none has one
    via_W: tuple[Vector, ...] = ()  # a path to follow before the first goal, whose points are passed and not visited


class BareMission(Settings):
    """The keys of a mission file, without its aircraft."""

    goals: tuple[Goal, ...] = Field(min_length=1, max_length=MAX_GOALS)
    speed_mps: float = Field(2.0, ge=0.5, le=MAX_SPEED_MPS)
    take_off_m: float = Field(2.0, ge=0.8, le=30)
    tolerance_m: float = Field(0.5, ge=0.3, le=10)
    finish: Literal["land", "hold"] = "land"
    fence: Fence | None = None  # from the take-off point; by default a box round the route


class Mission(BareMission):
    """The keys of a mission file."""

    aircraft: RealAircraft

    @model_validator(mode="after")
    def _can_be_flown(self) -> "Mission":
        if all(goal.latitude_deg is None for goal in self.goals):
            try:
                self.route((0.0, 0.0, 0.0), None)
            except InputError as error:
                raise ValueError(str(error)) from None
        return self

    def route(self, ground_W: Vector, place_deg: tuple[float, float] | None) -> Route:
        """Return the route for an aircraft that stands at this place.

        Args:
            ground_W: Its position in PX4's local frame.
            place_deg: Its latitude and longitude, or None if they are unknown.

        Raises:
            InputError: A goal is too far away, is not inside the fence, or needs a fix.
        """
        places = np.array([(0.0, 0.0, self.take_off_m), *(goal.offset_m(place_deg) for goal in self.goals)])
        above_ground_m = tuple(goal.above_ground_m for goal in self.goals)
        fence = self.fence or _fence_round(places, (None, *above_ground_m))
        for number, (place, height_m) in enumerate(zip(places, (None, *above_ground_m), strict=True)):
            name = f"goal {number}" if number else "the top of the take-off"
            if (distance_m := math.hypot(*place[:2])) > FARTHEST_M:
                raise InputError(f"{name} is {distance_m:,.0f} m from the aircraft; the limit is {FARTHEST_M:,.0f} m")
            self.require_inside(fence, name, place, height_m is not None)
        hover_W, *goals_W, low_W, high_W = map(tuple, np.vstack([places, fence.min, fence.max]) + ground_W)
        return Route(
            hover_W=hover_W,
            goals_W=tuple(goals_W),
            fence=Fence(min=low_W, max=high_W),
            above_ground_m=above_ground_m if any(above_ground_m) else (),
        )

    def require_inside(self, fence: Fence, name: str, place: Array, is_above_terrain: bool) -> None:
        """Raise `InputError` unless the place is well inside the fence: inside its sides, if its height is unknown."""
        if is_above_terrain:
            fence = Fence(min=(*fence.min[:2], -FAR_M), max=(*fence.max[:2], FAR_M))
        if fence.depth_m(place[None])[0] < (needed_m := self.aircraft.radius_m + INSIDE_M):
            raise InputError(f"{name} is not at least {needed_m:g} m inside the fence")


def _fence_round(places: Array, above_ground_m: tuple[float | None, ...]) -> Fence:
    """The default fence. The terrain's height is unknown before the flight, so its top allows for a steep rise."""
    rises_m = np.minimum(_STEEPEST * np.linalg.norm(places[:, :2], axis=1), HIGHEST_M)
    top_m = max(places[:, 2] + rises_m * [height_m is not None for height_m in above_ground_m]) + _FENCE_ABOVE_M
    low, high = places[:, :2].min(axis=0) - _FENCE_ASIDE_M, places[:, :2].max(axis=0) + _FENCE_ASIDE_M
    return Fence(min=(low[0], low[1], -FAR_M), max=(high[0], high[1], top_m))

"""People who walk about a world. Some are timed to cross the route where the aircraft will be, and none dodges it."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.generator import WorldRequest
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.world import World

_RADIUS_M = 0.25  # of a person
_HEIGHT_M = 1.8  # likewise
_SPEED_MPS = 0.8, 2.0  # the range of a person's speed, from a stroll to a brisk walk
_KEPT_FREE_M = 2.0  # from the start to a person's surface, at all times
_LEG_S = 2.0, 6.0  # the range of the time from one turn or stop to the next
_TURN_RAD = math.pi / 2  # the most, either way, unless something is in the way
_STOP_SHARE = 0.3  # of legs, which end in a stop
_STOP_S = 0.5, 3.0  # the range of a stop's length
_CROSSING_RAD = math.radians(30), math.radians(150)  # the range of the angle between a crossing and the route
_BEFORE_CROSSING_S = 1.0, 4.0  # the range of the time from a person's last turn or stop to the crossing
_AFTER_CROSSING_S = 1.0  # until the next
_PACE = 0.98  # of the speed limit: the speed of an aircraft that flies straight
_SHORTFALL_MPS = 0.08  # the least by which it stays under the limit, as the field aircraft does at 2 m/s
_LAG_S = 1.1  # that it loses in speeding up: 0.7 to 1.4 s for the field aircraft, at 2 and 4 m/s
_SAMPLE_M = 0.1  # between the places at which a leg or the route is tested
_TRIES = 200  # for a place, a crossing or a leg


class Walkers(Settings):
    """The `[walkers]` table, which adds people to a world that has a level floor."""

    count: int = Field(12, ge=0, le=200)
    crossing: int = Field(6, ge=0)  # how many of them are timed to meet the aircraft
    size_m: tuple[PositiveFloat, PositiveFloat] = (50.0, 20.0)  # of the ground that they keep to, round the origin

    @model_validator(mode="after")
    def _crossing_are_counted(self) -> "Walkers":
        if self.crossing > self.count:
            raise ValueError(f"crossing is {self.crossing}, and cannot be more than count, which is {self.count}")
        return self

    def generate(self, world: World, request: WorldRequest) -> Movers:
        """Make the people of one flight.

        Args:
            world: The still obstacles, which they walk round.
            request: The flight's stops, speed limit and random stream.

        Raises:
            InputError: If there is no room for them.
        """
        stops = np.array(request.stops)
        ground, people = _Ground(world, np.divide(self.size_m, 2), stops[0, :2]), []
        route = ground.part_of(stops)
        # Each has a stream of its own, so that those who do not cross walk alike at every speed limit.
        for index, seed in enumerate(request.rng.integers(2**63, size=self.count)):
            own = np.random.default_rng(seed)
            pace_mps = own.uniform(*_SPEED_MPS)
            if index < self.crossing:
                stretch = np.array_split(route, self.crossing)[index]  # so that the crossings spread along the route
                first, last, heading_rad = _crossing(ground, stretch, request.speed_mps, pace_mps, own)
                before = _wander(ground, first, heading_rad + math.pi, pace_mps, 0.0, -1, own)[::-1]
            else:
                last, heading_rad, before = np.array([0.0, *ground.free_place(own)]), own.uniform(0, math.tau), []
            knots = np.array(before + _wander(ground, last, heading_rad, pace_mps, request.duration_s, 1, own))
            path = np.column_stack([knots, np.full(len(knots), _HEIGHT_M / 2)])
            people.append(Motion(True, (_RADIUS_M, _RADIUS_M, _HEIGHT_M / 2), path))
        return Movers.of(people)


@dataclass(frozen=True)
class _Ground:
    """Where people may walk. Its places are (x, y)."""

    world: World
    half_size_m: Array
    start: Array

    def allows(self, here: Array, there: Array) -> bool:
        """Whether a person can walk straight from one place to another."""
        places = np.linspace(here, there, math.ceil(math.dist(here, there) / _SAMPLE_M) + 1)
        if not self._holds(places).all():
            return False
        waists = np.column_stack([places, np.full(len(places), _HEIGHT_M / 2)])
        return bool(self.world.clearance_m(waists).min() >= _RADIUS_M)

    def free_place(self, rng: np.random.Generator) -> Array:
        for _ in range(_TRIES):
            if self.allows(place := rng.uniform(-1, 1, 2) * self.half_size_m, place):
                return place
        raise InputError("walkers have nowhere to stand; enlarge walkers.size_m")

    def part_of(self, stops: Array) -> Array:
        """Return the part of the route that is on this ground, as rows of (distance from the start, x, y, bearing)."""
        legs = np.diff(stops, axis=0)
        ends_m = np.append(0.0, np.linalg.norm(legs, axis=1).cumsum())
        along_m = np.arange(0.0, ends_m[-1], _SAMPLE_M)
        x, y = (np.interp(along_m, ends_m, stops[:, axis]) for axis in range(2))
        bearings_rad = np.arctan2(legs[:, 1], legs[:, 0])[np.searchsorted(ends_m, along_m, "right") - 1]
        route = np.column_stack([along_m, x, y, bearings_rad])
        return route[self._holds(route[:, 1:3])]

    def _holds(self, places: Array) -> Array:
        is_off_start = np.linalg.norm(places - self.start, axis=1) >= _KEPT_FREE_M + _RADIUS_M + _SAMPLE_M / 2
        return is_off_start & (np.abs(places) <= self.half_size_m).all(axis=1)


def _step(heading_rad: float, pace_mps: float) -> Array:
    """Return what one second of walking adds to a knot, which is (time, x, y)."""
    return np.array([1.0, pace_mps * math.cos(heading_rad), pace_mps * math.sin(heading_rad)])


def _crossing(
    ground: _Ground, stretch: Array, limit_mps: float, pace_mps: float, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """Return the two knots and the heading of a leg that meets the aircraft on this stretch of the route."""
    for _ in range(_TRIES if len(stretch) else 0):
        along_m, x, y, bearing_rad = rng.choice(stretch)
        heading_rad = bearing_rad + rng.choice([-1, 1]) * rng.uniform(*_CROSSING_RAD)
        speed_mps = max(min(_PACE * limit_mps, limit_mps - _SHORTFALL_MPS), limit_mps / 2)
        meeting, step = np.array([_LAG_S + along_m / speed_mps, x, y]), _step(heading_rad, pace_mps)
        first, last = meeting - rng.uniform(*_BEFORE_CROSSING_S) * step, meeting + _AFTER_CROSSING_S * step
        if ground.allows(first[1:], last[1:]):
            return first, last, heading_rad
    raise InputError("walkers have no room to cross the route; enlarge walkers.size_m, or lower walkers.crossing")


def _wander(
    ground: _Ground,
    knot: Array,
    heading_rad: float,
    pace_mps: float,
    until_s: float,
    sign: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Return knots from this one until a time: forward in time if `sign` is 1, and backward if it is -1."""
    knots = [knot]
    while sign * (until_s - knots[-1][0]) > 0:
        if rng.random() < _STOP_SHARE:
            knots.append(knots[-1] + (sign * rng.uniform(*_STOP_S), 0, 0))
        for tried in range(_TRIES):
            turned_rad = heading_rad + rng.uniform(-1, 1) * (math.pi if tried else _TURN_RAD)
            end = knots[-1] + rng.uniform(*_LEG_S) * _step(turned_rad, pace_mps) * (sign, 1, 1)
            if ground.allows(knots[-1][1:], end[1:]):
                knots.append(end)
                heading_rad = turned_rad
                break
        else:  # boxed in, so the person stands there
            break
    return knots

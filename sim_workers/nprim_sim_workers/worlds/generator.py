"""What every world generator is given, and what it returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from nprim_models.core.geometry import Vector
from nprim_models.core.settings import Settings
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.route import Route
from nprim_sim_workers.worlds.world import World

_OVERTIME_S = 10.0  # for which movers go on after the time limit, so that none stops in sight of the last scans


def time_limit_s(length_m: float, speed_mps: float) -> float:
    """Return the time that a flight is allowed for a course of this length, at this speed limit."""
    return 20 + 3 * length_m / speed_mps


@dataclass(frozen=True)
class Layout:
    """A world, with whatever its generator decides about the way through it. What is None is left to the scenario.

    Attributes:
        world: The obstacles.
        start: Where the flight starts, as (x, y, z) in metres.
        goal: Where it ends.
        via: Goals to visit, in turn, before the last.
        fence: The box that the flight must stay in.
    """

    world: World
    start: Vector | None = None
    goal: Vector | None = None
    via: Sequence[Vector] | None = None
    fence: Fence | None = None


@dataclass(frozen=True)
class WorldRequest:
    """What a scenario asks of its generator for one flight."""

    rng: np.random.Generator  # the only randomness that a generator may use
    stops: tuple[Vector, ...]  # the start and then the goals, to be kept clear; empty where a route draws them
    route: Route | None
    fence: Fence
    tolerance_m: float  # how near to a goal counts as reaching it
    radius_m: float  # the aircraft's; zero where it is not known
    files: Mapping[str, bytes]  # the files that travel with the trial, by SHA-256
    speed_mps: float  # the flight's limit
    hover_s: float = 0.0  # at the last goal
    column_m: float = 0.0  # the radius of the free column in which a drawn start must lie, for a take-off

    @property
    def duration_s(self) -> float:
        """For how long movers must move."""
        length_m = sum(math.dist(a, b) for a, b in pairwise(self.stops))
        return time_limit_s(length_m, self.speed_mps) + self.hover_s + _OVERTIME_S


class WorldGenerator(Settings):
    """The settings of one kind of world. A subclass is registered by giving it a field in `Scenario`."""

    has_level_floor: ClassVar[bool] = True  # an aircraft can take off from the floor, as it must in SITL
    draws_routes: ClassVar[bool] = False  # it answers a request that has a route with a start and a goal

    def require_within_limits(self) -> None:
        """Raise `InputError` for settings that are too large. It is no validator, as stored results must still open."""

    def generate(self, request: WorldRequest) -> Layout:
        """Make the world of one flight. The result must depend on nothing but the settings and the request."""
        raise NotImplementedError

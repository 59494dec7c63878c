"""Scenarios: a kind of world and a way through it. With a seed, one becomes a course to fly."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError
from nprim_models.planners.fence import FAR_M, Fence
from nprim_sim_workers.worlds.caves import Caves
from nprim_sim_workers.worlds.clouds import Unit, Up
from nprim_sim_workers.worlds.clouds.site import Site, decode_site
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.route import Route
from nprim_sim_workers.worlds.world import World

_Length = Annotated[float, Field(ge=1, le=2000)]


@dataclass(frozen=True)
class Course:
    """In the simulator's frame, which has its floor at zero and its coordinates small."""

    world: World
    start: Vector
    heading_rad: float
    goals: tuple[Vector, ...]
    tolerance_m: float
    fence: Fence
    velocity: Vector = (0.0, 0.0, 0.0)
    acceleration: Vector = (0.0, 0.0, 0.0)
    origin: Vector = (0.0, 0.0, 0.0)  # of that frame, in the scenario's coordinates

    def straight_m(self, position: Vector, goals_reached: int = 0) -> float:
        """The distance from a position through the goals that are left."""
        return sum(math.dist(a, b) for a, b in pairwise([position, *self.goals[goals_reached:]]))


class Scenario(Settings):
    """The defaults are the paper's benchmark."""

    forest: Forest = Forest()
    caves: Caves | None = None  # in place of the forest
    cloud: str | None = None  # likewise: a scan's file
    unit: Unit | None = None  # of that file; all else here is in metres. Default: its coordinate system's, or metres
    up: Up | None = None  # likewise its axis that points up. Default: z
    tile_m: tuple[_Length, _Length] | None = None  # the size to which the scan is repeated
    site_sha256: str | None = None  # of the world that was made from it
    start: Vector = (-32.0, 0.0, 3.0)
    via: tuple[Vector, ...] = ()  # goals to visit, in turn, before the last
    goal: Vector = (32.0, 0.0, 3.0)
    route: Route | None = None  # in place of those three
    tolerance_m: float = Field(1.0, gt=0)
    fence: Fence = Fence(min=(-FAR_M, -10.0, -FAR_M), max=(FAR_M, 10.0, 10.0))

    @model_validator(mode="after")
    def _fits_together(self) -> "Scenario":
        if self.cloud and self.caves:
            raise ValueError("a scenario has a cloud or caves, and not both")
        if self.tile_m and not self.cloud:
            raise ValueError("tile_m repeats a cloud, and there is none")
        if (self.unit or self.up) and not self.cloud:
            raise ValueError("unit and up describe a cloud, and there is none")
        if self.route and not (self.cloud or self.caves):
            raise ValueError("a route is drawn in a cloud or in caves; in a forest, set start and goal")
        if not (self.route or self.cloud) and (self.start[2] <= 0 or self.fence.depth_m(np.array([self.start]))[0] < 0):
            raise ValueError("start must be above the floor (z = 0) and inside the fence")
        return self

    @property
    def stops(self) -> tuple[Vector, ...]:
        return () if self.route else (self.start, *self.via, self.goal)

    def course(self, rng: np.random.Generator, files: Mapping[str, bytes] | None = None) -> Course:
        """`files` hold a scan's world, by its hash."""
        site = decode_site(files[self.site_sha256]) if files and self.site_sha256 else None
        origin = site.origin if site else (0.0, 0.0, 0.0)
        box = np.array([self.fence.min, self.fence.max]) - origin
        if site:
            world, drawn = self._in_site(site, box, rng)
        elif self.caves:
            world, drawn = self._in_caves(self.caves, box, rng)
        else:
            world, drawn = self.forest.grow(rng, self.stops), None
        start, *goals = map(tuple, (np.subtract(self.stops, origin) if drawn is None else drawn).tolist())
        heading_rad = math.atan2(goals[0][1] - start[1], goals[0][0] - start[0])
        fence = Fence(min=tuple(box[0].tolist()), max=tuple(box[1].tolist()))
        return Course(world, start, heading_rad, tuple(goals), self.tolerance_m, fence, origin=origin)

    def _in_site(self, site: Site, box: Array, rng: np.random.Generator) -> tuple[World, Array | None]:
        world, box = site.world, np.array(box)
        box[:, :2] = box[:, :2].clip(*site.voxels.box[:, :2])
        if not self.route:
            return world, None
        return world, self.route.draw(world, box, site.ground_at, lambda pair: np.array(True), rng)

    def _in_caves(
        self, caves: Caves, box: Array, rng: np.random.Generator, tries: int = 5
    ) -> tuple[World, Array | None]:
        voxels, is_open = caves.grow(rng)
        world = World(voxels=voxels)

        def are_open(pair: Array) -> Array:
            return is_open[tuple(((pair - voxels.corner) // voxels.cell_m).astype(int).T)]

        if not self.route:
            return world, None
        try:
            return world, self.route.draw(world, box.clip(*voxels.box), lambda _: np.zeros(1), are_open, rng)
        except InputError:
            if not tries:
                raise
        return self._in_caves(caves, box, rng, tries - 1)  # rock filled the corners that are far enough apart


SCENARIOS = {
    "dense": Scenario(),
    "sparse": Scenario(forest=Forest(cylinders=40, rings=10, spacing_m=4.0)),
    "trap": Scenario(forest=Forest(cylinders=20, rings=0, spacing_m=4.0, traps=3)),
    "wires": Scenario(forest=Forest(cylinders=40, rings=0, spacing_m=4.0, wires=40)),
    "rooms": Scenario(
        forest=Forest(size_m=(18.0, 12.0, 3.0), cylinders=6, columns=6, rings=0, rooms=(3, 2)),
        start=(-6.0, -3.0, 1.2),
        via=((0.0, 3.0, 1.5), (6.0, -3.0, 1.0)),
        goal=(-6.0, 3.0, 1.5),
        tolerance_m=0.5,
        fence=Fence(max=(FAR_M, FAR_M, 3.0)),  # the ceiling
    ),
    "caves": Scenario(
        caves=Caves(), route=Route(height_m=(2.0, 8.0)), fence=Fence(min=(-30.0, -25.0, -FAR_M), max=(30.0, 25.0, 10.0))
    ),
}

"""Scenarios: a kind of world and a way through it. With a seed, a scenario becomes the course of one flight."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import le
from typing import Annotated, get_args, get_origin

import numpy as np
from pydantic import Field, model_validator

from nprim_models.core.geometry import Vector
from nprim_models.core.settings import Settings
from nprim_models.planners.fence import FAR_M, Fence
from nprim_sim_workers.worlds.caves import Caves
from nprim_sim_workers.worlds.clouds import Unit, Up
from nprim_sim_workers.worlds.crowd import Crowd
from nprim_sim_workers.worlds.cubes import Cubes
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.poles import Poles
from nprim_sim_workers.worlds.route import Route
from nprim_sim_workers.worlds.scripted_movers import MAX_MOVERS, Mover, packed
from nprim_sim_workers.worlds.sites import Site, decode_site
from nprim_sim_workers.worlds.user_generator import UserGenerator
from nprim_sim_workers.worlds.walkers import Walkers
from nprim_sim_workers.worlds.world import World

DEFAULT_SPEED_MPS = 4.0  # the paper's limit, for a world that is made without a flight

_Length = Annotated[float, Field(ge=1, le=2000)]


@dataclass(frozen=True)
class Course:
    """One flight's world, start, goals and fence, in the simulator's frame, whose floor is at z = 0."""

    world: World
    start: Vector
    heading_rad: float
    goals: tuple[Vector, ...]
    tolerance_m: float
    fence: Fence
    velocity: Vector = (0.0, 0.0, 0.0)
    acceleration: Vector = (0.0, 0.0, 0.0)
    origin: Vector = (0.0, 0.0, 0.0)  # of that frame, in the scenario's coordinates
    hover_s: float = 0.0  # for which the flight goes on after the last goal is reached

    def straight_m(self, position: Vector, goals_reached: int = 0) -> float:
        """Return the straight distance from a position through the goals that are left."""
        return sum(math.dist(a, b) for a, b in pairwise([position, *self.goals[goals_reached:]]))

    def as_json(self) -> str:
        """Return a course whose world has no terrain as text, which `from_json` reads."""
        *solids, boxes = (table.tolist() for table in self.world.solids)
        movers = [(is_round, half_m, path.tolist()) for is_round, half_m, path in self.world.movers.motions]
        optional = {key: rows for key, rows in {"boxes": boxes, "movers": movers}.items() if rows}
        return json.dumps(vars(self) | {"world": solids, "fence": self.fence.model_dump()} | optional)

    @classmethod
    def from_json(cls, text: str) -> "Course":
        values = json.loads(text)
        cylinders, columns, capsules = map(np.array, values["world"])
        boxes = np.reshape(values.pop("boxes", []), (-1, 6))
        movers = Movers.of(
            [Motion(is_round, half_m, np.array(path)) for is_round, half_m, path in values.pop("movers", [])]
        )
        world = World(cylinders.reshape(-1, 4), columns.reshape(-1, 6), capsules.reshape(-1, 7), None, boxes, movers)
        return cls(**values | {"world": world, "fence": Fence(**values["fence"])})


class Scenario(Settings):
    """A kind of world and the way through it. The defaults are the paper's benchmark."""

    # The registry of world generators: each such field is a table of a scenario file. At most one is given.
    forest: Forest = Forest()  # used where no other is given
    caves: Caves | None = None
    poles: Poles | None = Field(None, exclude_if=lambda value: value is None)
    crowd: Crowd | None = Field(None, exclude_if=lambda value: value is None)
    cubes: Cubes | None = Field(None, exclude_if=lambda value: value is None)
    generator: UserGenerator | None = Field(None, exclude_if=lambda value: value is None)

    # These add to any such world.
    walkers: Walkers | None = Field(None, exclude_if=lambda value: value is None)
    movers: tuple[Mover, ...] = Field((), max_length=MAX_MOVERS, exclude_if=lambda value: not value)

    world: str | None = Field(None, exclude_if=lambda value: value is None)  # a Gazebo world's file, or else
    cloud: str | None = None  # a scan's or a mesh's, in place of a generator
    unit: Unit | None = None  # of that file; all else here is in metres. Default: its coordinate system's, or metres
    up: Up | None = None  # that file's axis that points up. Default: its coordinate system's, or z
    tile_m: tuple[_Length, _Length] | None = None  # the size to which the scan is repeated
    site_sha256: str | None = None  # of the world that was made from that file
    start: Vector = (-32.0, 0.0, 3.0)
    via: tuple[Vector, ...] = ()  # goals to visit, in turn, before the last
    goal: Vector = (32.0, 0.0, 3.0)
    route: Route | None = None  # draws a start and a goal for each flight, in place of those three
    tolerance_m: float = Field(1.0, gt=0)  # how near to a goal counts as reaching it
    hover_s: float = Field(0.0, ge=0, le=600, exclude_if=lambda value: not value)  # at the last goal, before success
    fence: Fence = Fence(min=(-FAR_M, -10.0, -FAR_M), max=(FAR_M, 10.0, 10.0))

    @model_validator(mode="after")
    def _fits_together(self) -> "Scenario":
        if len(sources := self.world_keys) > 1:
            raise ValueError(f"a scenario has {sources[0]} or {sources[1]}, and not both")
        if self.tile_m and not self.site_file:
            raise ValueError("tile_m repeats a cloud, and there is none")
        if (self.unit or self.up) and not self.site_file:
            raise ValueError("unit and up describe a cloud, and there is none")
        if self.route and not (self.site_file or self.world_generator.draws_routes):
            raise ValueError("a route is drawn in a cloud, a Gazebo world or caves; in this world, set start and goal")
        if self.walkers and not self.has_level_floor:
            raise ValueError("walkers need a level floor; in a cloud, a Gazebo world or caves, list [[movers]]")
        is_start_final = not (self.route or self.site_file or self.generator)
        # Not by `depth_m`: the built-in scenarios are checked on import, and a first kernel takes 0.3 s to load.
        is_inside = all(map(le, (*self.fence.min, *self.start), (*self.start, *self.fence.max)))
        if is_start_final and not (self.start[2] > 0 and is_inside):
            raise ValueError("start must be above the floor (z = 0) and inside the fence")
        return self

    @property
    def site_file(self) -> str | None:
        """The scan, the mesh or the Gazebo world that it flies in."""
        return self.world or self.cloud

    @property
    def world_keys(self) -> list[str]:
        """The keys that are given in place of the default forest. A valid scenario has one at most."""
        return [key for key in ("world", "cloud", *GENERATORS) if key != "forest" and getattr(self, key)]

    @property
    def world_generator(self) -> WorldGenerator:
        """The generator that makes its worlds, unless it has a site's file."""
        return next((getattr(self, key) for key in self.world_keys if key in GENERATORS), self.forest)

    @property
    def has_level_floor(self) -> bool:
        """Whether an aircraft can take off from the floor, as it must in SITL."""
        return not self.site_file and self.world_generator.has_level_floor

    @property
    def file_hashes(self) -> list[str]:
        """The SHA-256 of each file that `course` needs: a site, or the code of a user's generator."""
        return [*filter(None, [self.site_sha256, self.generator.code_sha256 if self.generator else None])]

    @property
    def stops(self) -> tuple[Vector, ...]:
        """The start and then the goals, or nothing where a route draws them."""
        return () if self.route else (self.start, *self.via, self.goal)

    def course(
        self,
        rng: np.random.Generator,
        files: Mapping[str, bytes] | None = None,
        radius_m: float = 0.0,
        speed_mps: float = DEFAULT_SPEED_MPS,
        column_m: float = 0.0,
    ) -> Course:
        """Make the course of one flight.

        Args:
            rng: The random stream that decides the world.
            files: The files that `file_hashes` names, by their hashes.
            radius_m: The aircraft's radius, for the checks on a user's world. It changes no world.
            speed_mps: The flight's speed limit. It decides when walkers cross, and for how long movers move.
            column_m: For a take-off, the radius that must be free round a start that is drawn in a site.

        Raises:
            InputError: If no world can be made of these settings and this stream.
        """
        asked = rng, self.stops, self.route, self.fence, self.tolerance_m, radius_m, files or {}, speed_mps
        request = WorldRequest(*asked, self.hover_s, column_m)
        if files and self.site_sha256:
            site = decode_site(files[self.site_sha256])
            layout, origin = _layout_in(site, request), site.origin
        else:
            layout, origin = self.world_generator.generate(request), (0.0, 0.0, 0.0)
        stops = [
            self.start if layout.start is None else layout.start,
            *(self.via if layout.via is None else layout.via),
            self.goal if layout.goal is None else layout.goal,
        ]
        start, *goals = map(tuple, np.array(stops, float).tolist())
        heading_rad = math.atan2(goals[0][1] - start[1], goals[0][0] - start[0])
        fence = layout.fence or self.fence
        world = layout.world
        if self.walkers:
            people = self.walkers.generate(world, replace(request, stops=(start, *goals)))
            world = replace(world, movers=world.movers + people)
        if self.movers:
            world = replace(world, movers=world.movers + packed(self.movers).shifted(np.negative(origin)))
        return Course(
            world, start, heading_rad, tuple(goals), self.tolerance_m, fence, origin=origin, hover_s=self.hover_s
        )


def _layout_in(site: Site, request: WorldRequest) -> Layout:
    """Return a site's world, with the stops and the fence moved into the simulator's frame."""
    box = np.array([request.fence.min, request.fence.max]) - site.origin
    fence = Fence(min=tuple(box[0].tolist()), max=tuple(box[1].tolist()))
    if request.route:
        box[:, :2] = box[:, :2].clip(*site.box[:, :2])
        are_open = partial(site.are_open, box=box)
        stops = request.route.draw(site.world, box, site.ground_at, are_open, request.rng, request.column_m)
    else:
        stops = np.subtract(request.stops, site.origin)
    start, *via, goal = stops
    return Layout(site.world, start, goal, via, fence)


GENERATORS: dict[str, type[WorldGenerator]] = {  # by their keys in a scenario file
    key: kind
    for key, field in Scenario.model_fields.items()
    for kind in get_args(field.annotation) or [field.annotation]
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, WorldGenerator)
}

_SPARSE = Forest(cylinders=40, rings=10, spacing_m=4.0)

SCENARIOS = {
    "dense": Scenario(),
    "sparse": Scenario(forest=_SPARSE),
    "thicket": Scenario(forest=Forest(cylinders=330, rings=80, spacing_m=1.4)),
    "poles": Scenario(
        poles=Poles(),
        start=(-50.0, 0.0, 1.5),
        goal=(50.0, 0.0, 1.5),
        fence=Fence(min=(-FAR_M, -7.5, -FAR_M), max=(FAR_M, 7.5, 3.5)),
    ),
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
    "walkers": Scenario(
        forest=_SPARSE,
        walkers=Walkers(),
        start=(-32.0, 0.0, 1.3),
        goal=(32.0, 0.0, 1.3),
        fence=Fence(min=(-FAR_M, -10.0, -FAR_M), max=(FAR_M, 10.0, 1.9)),  # too low to fly over a person
    ),
    **{
        f"crowd-{moving}": Scenario(
            crowd=Crowd(moving=moving, still=still),
            start=(0.0, -15.0, 2.0),
            goal=(0.0, 15.0, 2.0),
            fence=Fence(min=(-5.0, -FAR_M, -FAR_M), max=(5.0, FAR_M, 3.0)),  # no way over the crowd, or beside it
        )
        for moving, still in ((7, 7), (13, 13), (25, 19))
    },
    **{
        f"cubes-{count}": Scenario(
            cubes=Cubes(count=count),
            start=(0.0, 0.0, 2.0),
            goal=(105.0, 0.0, 2.0),
            tolerance_m=0.5,
            fence=Fence(min=(-FAR_M, -6.0, 0.5), max=(FAR_M, 6.0, 4.5)),  # closes the empty air round the obstacles
        )
        for count in (50, 100, 200)
    },
}

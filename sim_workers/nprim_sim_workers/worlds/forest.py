"""Random maps of cylinders, square columns and rings, sized as the paper's authors size them."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.structures import NARROWEST_ROOM_M, Walls, wires
from nprim_sim_workers.worlds.world import World

_RING_SEGMENTS = 20  # capsules in a ring
_RING_THICKNESS_M = 0.1  # the diameter of those capsules
_KEPT_FREE_M = 1.5  # from a stop or a door to any trunk's centre
_GAP_M = 0.5  # from the same to the surface of a trunk that is too thick for that to be enough
_CANDIDATES = 4096  # positions that are drawn in one round of placement
_ROUNDS = 50  # random placement jams near 185 trunks in the dense map, so the attempts must be bounded
_LONGEST_M = 4000.0  # the side of the floor that Gazebo and Isaac Lab are given
_THICKEST_M = 50.0  # the largest radius of a trunk: that of a tower block

RoomCount = Annotated[int, Field(ge=0, le=20)]


class Forest(WorldGenerator):
    """The `[forest]` table: a map centred on the origin. The defaults are the paper's dense map."""

    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (50.0, 20.0, 10.0)
    cylinders: int = Field(160, ge=0, le=5000)
    columns: int = Field(0, ge=0, le=5000)
    rings: int = Field(40, ge=0, le=2000)
    spacing_m: float = Field(2.0, ge=0)  # between the centres of cylinders and columns
    trunk_radius_m: tuple[PositiveFloat, PositiveFloat] | None = None  # drawn evenly, in place of the paper's
    ring_height_m: tuple[PositiveFloat, PositiveFloat] = (1.0, 5.0)  # of their centres
    traps: int = Field(0, ge=0, le=100)
    rooms: tuple[RoomCount, RoomCount] = (0, 0)  # along x and y
    wires: int = Field(0, ge=0, le=2000)

    def require_within_limits(self) -> None:
        for key, max_m in {"size_m": _LONGEST_M, "ring_height_m": _LONGEST_M, "trunk_radius_m": _THICKEST_M}.items():
            if max(lengths_m := getattr(self, key) or [0]) > max_m:
                raise InputError(f"forest.{key} is {list(lengths_m)}, and the limit is {max_m:,.0f} m")
        if all(self.rooms) and (narrowest_m := np.divide(self.size_m[:2], self.rooms).min()) < NARROWEST_ROOM_M:
            raise InputError(
                f"forest.rooms would be {narrowest_m:.2g} m wide, and the limit is {NARROWEST_ROOM_M:g} m, "
                "to hold a door; ask for fewer, or a larger size_m"
            )

    def generate(self, request: WorldRequest) -> Layout:
        return Layout(self.grow(request.rng, request.stops))

    def grow(self, rng: np.random.Generator, stops: Sequence[Vector] = ()) -> World:
        """Make a world in which no trunk stands at a stop (a start or a goal), or in a gap or a door."""
        walls = Walls(self.size_m)
        walls.add_traps(self.traps, rng)
        walls.add_rooms(*self.rooms, rng)
        centres = self._scatter(rng, np.array([*(stop[:2] for stop in stops), *walls.gaps]).reshape(-1, 2))
        radii = rng.uniform(0.5, 0.7, len(centres)) * rng.uniform(0.5, 1.5, len(centres)) / 2
        if self.trunk_radius_m:
            radii = rng.uniform(min(self.trunk_radius_m), max(self.trunk_radius_m), len(centres))
        yaws = rng.uniform(0, np.pi / 2, len(centres))
        heights = np.full(len(centres), self.size_m[2])
        return World(
            cylinders=np.column_stack([centres, radii, heights])[: self.cylinders],
            columns=np.vstack(
                [np.column_stack([centres, radii, radii, yaws, heights])[self.cylinders :], *walls.columns]
            ),
            capsules=np.vstack([self._rings(rng), wires(self.wires, self.size_m, rng)]),
        )

    def _anywhere(self, rng: np.random.Generator, count: int) -> Array:
        return rng.uniform(-0.5, 0.5, (count, 2)) * self.size_m[:2]

    def _scatter(self, rng: np.random.Generator, kept_free: Array) -> Array:
        """Return the trunks' centres, by random sequential placement."""
        centres = np.empty((self.cylinders + self.columns, 2))
        widest_m = max(self.trunk_radius_m or [0]) * (math.sqrt(2) if self.columns else 1)  # a column's corner
        free_m, placed = max(_KEPT_FREE_M, widest_m + _GAP_M), 0
        for _ in range(_ROUNDS):
            candidates = self._anywhere(rng, _CANDIDATES)
            allowed = (np.linalg.norm(candidates[:, None] - kept_free, axis=2) >= free_m).all(axis=1)
            placed = _place(centres, placed, candidates[allowed], self.spacing_m)
            if placed == len(centres):
                return centres
        raise InputError(
            f"only {placed} of {len(centres)} trunks fit {self.spacing_m:g} m apart in "
            f"{self.size_m[0]:g} x {self.size_m[1]:g} m; ask for fewer, or for less spacing"
        )

    def _rings(self, rng: np.random.Generator) -> Array:
        """Return upright ellipses that face roughly along x, each as a closed chain of capsules."""
        x, y = self._anywhere(rng, self.rings).T[:, :, None]
        low, high = (min(self.ring_height_m), 0.3, 0.3, -0.5), (max(self.ring_height_m), 0.7, 1.2, 0.5)
        z, half_width, half_height, yaw = rng.uniform(low, high, (self.rings, 4)).T[:, :, None]
        angle = np.linspace(0, 2 * np.pi, _RING_SEGMENTS, endpoint=False)
        across = half_width * np.cos(angle)
        corners = np.stack([x - across * np.sin(yaw), y + across * np.cos(yaw), z + half_height * np.sin(angle)], -1)
        radii = np.full((self.rings, _RING_SEGMENTS, 1), _RING_THICKNESS_M / 2)
        return np.concatenate([corners, np.roll(corners, -1, axis=1), radii], axis=-1).reshape(-1, 7)


@compiled
def _place(centres: Array, placed: int, candidates: Array, spacing_m: float) -> int:
    for i in range(len(candidates)):
        if placed == len(centres):
            break
        x, y = candidates[i, 0], candidates[i, 1]
        for j in range(placed):
            if (centres[j, 0] - x) ** 2 + (centres[j, 1] - y) ** 2 < spacing_m**2:
                break
        else:
            centres[placed, 0], centres[placed, 1] = x, y
            placed += 1
    return placed

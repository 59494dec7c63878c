"""Thin, leaning poles in a long corridor: a look-alike of the map on which SUPER was flown at high speed."""

import math

import numpy as np
from pydantic import Field, PositiveFloat

from nprim_models.core.geometry import distance_to_segment
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.world import World

_KEPT_FREE_M = 2.0  # from a stop, and from the floor under it, to a pole's surface: room to take off and to land
_TRIES_PER_POLE = 100  # a pole is drawn again if it stands in that room


class Poles(WorldGenerator):
    """The `[poles]` table. Each pole stands on the floor, anywhere in a map that is centred on the origin."""

    size_m: tuple[PositiveFloat, PositiveFloat] = (110.0, 15.0)
    count: int = Field(65, ge=0, le=5000)
    thickness_m: tuple[PositiveFloat, PositiveFloat] = (0.1, 0.2)  # the range of their diameters
    length_m: float = Field(4.0, gt=0, le=50)
    max_lean_deg: float = Field(45.0, ge=0, le=90)  # the lean is drawn evenly up to this, in any direction

    def generate(self, request: WorldRequest) -> Layout:
        rng, poles = request.rng, list[tuple[float, ...]]()
        kept_free = [(x, y, share * z) for x, y, z in request.stops for share in (0.0, 0.5, 1.0)]
        for _ in range(_TRIES_PER_POLE * self.count):
            if len(poles) == self.count:
                break
            x, y = (rng.uniform(-0.5, 0.5, 2) * self.size_m).tolist()
            lean_rad, bearing_rad = math.radians(rng.uniform(0, self.max_lean_deg)), rng.uniform(0, math.tau)
            aside_m, up_m = self.length_m * math.sin(lean_rad), self.length_m * math.cos(lean_rad)
            foot, top = (x, y, 0.0), (x + aside_m * math.cos(bearing_rad), y + aside_m * math.sin(bearing_rad), up_m)
            radius_m = rng.uniform(min(self.thickness_m), max(self.thickness_m)) / 2
            if all(distance_to_segment(place, foot, top) >= _KEPT_FREE_M + radius_m for place in kept_free):
                poles.append((*foot, *top, radius_m))
        if len(poles) < self.count:
            raise InputError(f"only {len(poles)} of {self.count} poles stand clear of the start and the goals")
        return Layout(World(capsules=np.reshape(poles, (-1, 7))))

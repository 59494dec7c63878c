"""Scenarios: a kind of forest and a route through it. With a seed, one becomes a course to fly."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pydantic import Field, model_validator

from nprim_models.fence import FAR_M, Fence
from nprim_models.geometry import Vector
from nprim_models.settings import Settings
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.world import World


@dataclass(frozen=True)
class Course:
    world: World
    start: Vector
    heading_rad: float
    goals: tuple[Vector, ...]
    tolerance_m: float
    fence: Fence
    velocity: Vector = (0.0, 0.0, 0.0)
    acceleration: Vector = (0.0, 0.0, 0.0)

    def straight_m(self, position: Vector, goals_reached: int = 0) -> float:
        """The distance from a position through the goals that are left."""
        return sum(math.dist(a, b) for a, b in pairwise([position, *self.goals[goals_reached:]]))


class Scenario(Settings):
    """The defaults are the paper's benchmark."""

    forest: Forest = Forest()
    start: Vector = (-32.0, 0.0, 3.0)
    via: tuple[Vector, ...] = ()  # goals to visit, in turn, before the last
    goal: Vector = (32.0, 0.0, 3.0)
    tolerance_m: float = Field(1.0, gt=0)
    fence: Fence = Fence(min=(-FAR_M, -10.0, -FAR_M), max=(FAR_M, 10.0, 10.0))

    @model_validator(mode="after")
    def _starts_in_the_air(self) -> "Scenario":
        if self.start[2] <= 0 or self.fence.depth_m(np.array([self.start]))[0] < 0:
            raise ValueError("start must be above the floor (z = 0) and inside the fence")
        return self

    def course(self, rng: np.random.Generator) -> Course:
        goals = (*self.via, self.goal)
        heading_rad = math.atan2(goals[0][1] - self.start[1], goals[0][0] - self.start[0])
        return Course(
            self.forest.grow(rng, (self.start, *goals)), self.start, heading_rad, goals, self.tolerance_m, self.fence
        )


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
}

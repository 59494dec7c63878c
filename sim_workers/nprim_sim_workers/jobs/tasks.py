"""The random maps and tasks that a dataset is flown in."""

import math
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings, parse
from nprim_models.errors import InputError
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.scenario import SCENARIOS, Course
from nprim_sim_workers.worlds.scene import Scene
from nprim_sim_workers.worlds.world import World

_BENCHMARK = SCENARIOS["dense"]  # tasks share its size, fence and tolerance, never its worlds
_CLEARANCE_M = 1.0  # round starts and goals (the authors' value)
_CANDIDATES = 4096  # pairs of a start and a goal that are tried before the settings are taken to allow none
_MAX_TRUNKS = 180  # random placement jammed at 177 to 194 in 150 maps, and at under 180 in two
_MAX_ACCELERATION_MPS2 = 20.0  # of a start: all that the default aircraft has beyond its weight
_FARTHEST_REPLAN_M = 5.0  # the length of a primitive


class Tasks(Settings):
    """What is drawn at random. Pairs are the ends of a uniform range."""

    per_map: int = Field(4, ge=1, le=100)
    trunks: tuple[NonNegativeInt, NonNegativeInt] = (40, 160)  # the authors'; rings are a quarter as many
    column_share: float = Field(0.25, ge=0, le=1)  # of the trunks; the rest are cylinders
    height_m: tuple[PositiveFloat, PositiveFloat] = (1.0, 6.0)  # of starts and goals: where the rings are
    min_distance_m: float = Field(15.0, ge=2, le=45)
    max_start_acceleration_mps2: float = Field(2.0, ge=0)  # on each axis
    replan_m: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.3)  # the authors'

    @model_validator(mode="after")
    def _ranges_rise(self) -> "Tasks":
        if any(low > high for low, high in (self.trunks, self.height_m, self.replan_m)):
            raise ValueError("a range must be written [low, high]")
        return self


def require_possible(tasks: Tasks) -> None:
    """Not a validator, since a stored dataset may hold any values."""
    for key, value, limit in (
        ("trunks", tasks.trunks[1], _MAX_TRUNKS),
        ("max_start_acceleration_mps2", tasks.max_start_acceleration_mps2, _MAX_ACCELERATION_MPS2),
        ("replan_m", tasks.replan_m[1], _FARTHEST_REPLAN_M),
    ):
        if value > limit:
            raise InputError(f"tasks.{key} reaches {value:g}, and the limit is {limit:g}")
    _start_and_goal(World(), tasks, generator("tuning", "task", 0))


def training_scene(record: dict[str, Any], seed: int) -> Scene:
    """One of a dataset's maps, grown again from its seed."""
    tasks, y = parse(Tasks, record["tasks"]), _BENCHMARK.forest.size_m[1] / 2
    low, high = tasks.height_m
    viewpoints_W = np.array([[_BENCHMARK.start[0], -y, low], [-_BENCHMARK.start[0], y, high]])
    return Scene(random_map(tasks, generator("training", "world", seed)), _BENCHMARK.fence, viewpoints_W)


def random_map(tasks: Tasks, rng: np.random.Generator) -> World:
    trunks = int(rng.integers(*tasks.trunks, endpoint=True))
    columns = round(tasks.column_share * trunks)
    return Forest(cylinders=trunks - columns, columns=columns, rings=trunks // 4).grow(rng)


def random_course(world: World, tasks: Tasks, limit_mps: float, rng: np.random.Generator) -> Course:
    start, goal = _start_and_goal(world, tasks, rng)
    heading_rad = rng.uniform(-math.pi, math.pi)
    speed_mps = rng.uniform(0, limit_mps)
    return Course(
        world,
        tuple(start.tolist()),
        heading_rad,
        (tuple(goal.tolist()),),
        _BENCHMARK.tolerance_m,
        _BENCHMARK.fence,
        velocity=(speed_mps * math.cos(heading_rad), speed_mps * math.sin(heading_rad), 0.0),
        acceleration=tuple((tasks.max_start_acceleration_mps2 * rng.uniform(-1, 1, 3)).tolist()),
    )


def _start_and_goal(world: World, tasks: Tasks, rng: np.random.Generator) -> Array:
    x, y, _ = np.array(_BENCHMARK.forest.size_m) / 2
    low, high = np.array([[-x, -y, tasks.height_m[0]], [x, y, tasks.height_m[1]]])
    for shares in rng.random((_CANDIDATES, 2, 3)):
        pair = low + (high - low) * shares
        if math.dist(*pair.tolist()) >= tasks.min_distance_m and all(
            min(_BENCHMARK.fence.depth_m(place)[0], world.clearance_m(place)[0]) >= _CLEARANCE_M
            for place in pair[:, None]
        ):
            return pair
    raise InputError(f"found no start and goal {_CLEARANCE_M:g} m clear of everything; loosen the [tasks] table")

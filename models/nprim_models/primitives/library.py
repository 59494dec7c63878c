"""The library of minimum-jerk primitives, the expert's settings, and the input and output of its solvers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_models.scan import ray_grid

LIMIT_SAMPLES = 20  # times at which the dynamic limits are checked: the paper's N_s
COST_STEPS = 10  # segments over which the cost is summed: the paper's N, as its authors set it
COLLISION_STEPS = 40  # 0.05 s apart, as in the paper's check
CLEARANCE_CAP_M = 1.0  # clearance is not measured beyond this


class Library(Settings):
    """Primitives from the present state to rest on a sphere. Defaults are the authors' unless a comment says not."""

    radius_m: float = Field(5.0, gt=0, le=20)
    duration_s: float = Field(2.0, gt=0, le=20)
    horizontal_deg: float = Field(90.0, gt=0, le=360)
    vertical_deg: float = Field(60.0, gt=0, le=180)
    columns: int = Field(10, ge=2, le=64)
    rows: int = Field(7, ge=2, le=64)
    max_velocity_mps: float = Field(10.0, gt=0)  # on each axis of frame V
    max_acceleration_mps2: float = Field(12.0, gt=0)

    @property
    def end_points_V(self) -> Array:
        """(rows * columns, 3): bottom row first, each row from right to left."""
        return self.radius_m * ray_grid(self.horizontal_deg, self.vertical_deg, self.columns, self.rows)

    @property
    def cruise_mps(self) -> float:
        """The steady speed of frequent replanning: the one at which a primitive starts with zero jerk."""
        return self.radius_m / (0.6 * self.duration_s)


class Expert(Settings):
    """The settings by which the expert chooses a primitive."""

    solver: Literal["closed-form", "literal"] = "closed-form"
    library: Library = Library()
    voxel_m: float = Field(0.1, ge=0.05, le=0.3)
    inflation_m: float = Field(0.2, gt=0, le=0.7)
    target_weight: float = Field(10.0, ge=0)
    length_weight: float = Field(1.0, ge=0)
    # Ours: a cost per metre of clearance lacking to comfort_m. A weight of 0 leaves the paper's cost.
    comfort_m: float = Field(0.6, ge=0, le=CLEARANCE_CAP_M)
    comfort_weight: float = Field(20.0, ge=0)

    @property
    def safe_m(self) -> float:
        """A primitive that passes nearer than this to a point is unsafe."""
        return self.inflation_m + self.voxel_m * 3**0.5 / 2


@dataclass(frozen=True)
class Problem:
    """One replanning step, in frame V and at the library's own speed."""

    start: Array  # (3, 3): position (zero), velocity, acceleration
    goal: Array  # (3,)
    points: Array  # (n, 3) float32
    walls: Array  # (k, 4), as `Fence.walls` gives them


@dataclass(frozen=True)
class Labels:
    """What a solver finds out about every primitive."""

    feasible: Array  # (m,) bool: within the dynamic limits
    safe: Array  # (m,) bool
    clearance_m: Array  # (m,), at most CLEARANCE_CAP_M
    cost: Array  # (m,): the paper's equation 5

    def ranking(self, expert: Expert) -> Array:
        """Return the indices of the feasible, safe primitives, best first."""
        return _ranking(self.feasible, self.safe, self.clearance_m, self.cost, expert.comfort_m, expert.comfort_weight)

    def choice(self, expert: Expert) -> int:
        """Return the best primitive. If none is safe, a learner still needs a label: the clearest feasible one."""
        ranking = self.ranking(expert)
        return int(ranking[0] if len(ranking) else np.lexsort((self.clearance_m, self.feasible))[-1])


@compiled
def _ranking(feasible: Array, safe: Array, clearance_m: Array, cost: Array, comfort_m: float, weight: float) -> Array:
    allowed = np.flatnonzero(feasible & safe)
    costs = cost[allowed] + weight * np.maximum(0.0, comfort_m - clearance_m[allowed])
    return allowed[np.argsort(costs, kind="mergesort")]

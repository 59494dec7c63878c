"""The baselines' parameters. Each is its authors' value, unless a comment gives theirs."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nprim_models.core.settings import Settings


class _VoxelPlanner(Settings):
    input: Literal["depth", "cloud"] = "cloud"  # depth is fused over time; a cloud replaces the map around the aircraft
    inflation_m: float = Field(0.199, gt=0, le=1)  # 0.099, which is less than the aircraft's radius
    replan_m: PositiveFloat = 1.5


class Ego(_VoxelPlanner):
    """The parameters of EGO-Planner."""

    acceleration_mps2: PositiveFloat = 3.0  # on each axis
    horizon_m: float = Field(7.5, ge=2, le=30)
    spacing_m: float = Field(0.4, ge=0.1, le=2)  # of control points
    clearance_m: PositiveFloat = 0.5


class Fast(_VoxelPlanner):
    """The parameters of Fast-Planner."""

    acceleration_mps2: PositiveFloat = 4.0  # on each axis; 2, for a speed of 3 m/s
    horizon_m: float = Field(7.0, ge=2, le=30)
    spacing_m: float = Field(0.5, ge=0.1, le=2)
    clearance_m: PositiveFloat = 0.4


_Weights = tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]


class Objective(Settings):
    """The weights of one of SUPER's two optimisations."""

    time: PositiveFloat
    extra: NonNegativeFloat  # the attractor to each overlap's centre; for the backup, a late switch
    limits: _Weights  # corridor, speed, acceleration, body rate and thrust; zero turns one off
    tolerance: PositiveFloat


_STATIC_DENSE = {
    "acceleration_mps2": 15.0,
    "cell_m": 0.05,
    "inflation_cells": 3,
    "seed_line_m": 1.0,
    "corridor_margin_m": 0.8,
    "backup_line_m": 6.0,
    "kept_m": 1.0,
}
_OBJECTIVES = {
    "click_smooth_ros1": (
        Objective(time=1.2e4, extra=1e3, limits=(5e6, 5e5, 5e5, 5e5, 1e5), tolerance=5e-6),
        Objective(time=1200, extra=1e5, limits=(1e6, 1e5, 1e5, 1e5, 1e5), tolerance=1e-6),
    ),
    "static_dense": (
        Objective(time=1e7, extra=5e8, limits=(5e9, 5e8, 5e8, 0, 0), tolerance=5e-6),
        Objective(time=100, extra=1e7, limits=(1e10, 1e8, 1e8, 0, 0), tolerance=1e-5),
    ),
}


class Super(Settings):
    """The parameters of SUPER."""

    profile: Literal["click_smooth_ros1", "static_dense"] = "click_smooth_ros1"  # it sets the other defaults
    acceleration_mps2: PositiveFloat = 5.0
    body_rate_radps: PositiveFloat = 2.5
    thrust_mps2: tuple[PositiveFloat, PositiveFloat] = (6.0, 20.0)
    horizon_m: float = Field(7.0, ge=2, le=30)
    radius_m: float = Field(0.2, gt=0, le=1)
    cell_m: float = Field(0.1, ge=0.05, le=0.5)
    inflation_cells: int = Field(2, ge=1, le=10)  # of twice that size
    seed_line_m: PositiveFloat = 1.2
    corridor_margin_m: float = Field(1.0, gt=0, le=3)
    backup_line_m: PositiveFloat = 5.0
    kept_m: PositiveFloat = 4.0

    @model_validator(mode="after")
    def _with_profile(self) -> "Super":
        """Apply the profile. Its values are set directly, so that they still count as defaults."""
        if self.profile == "static_dense":
            vars(self).update({key: value for key, value in _STATIC_DENSE.items() if key not in self.model_fields_set})
        return self

    @property
    def objectives(self) -> tuple[Objective, Objective]:
        """The weights for the exploratory trajectory, and for the backup trajectory."""
        return _OBJECTIVES[self.profile]


class Yopo(Settings):
    tolerance_m: PositiveFloat = 4.0  # the paper's for it: it does not know how far off its goal is, and never brakes


class Baselines(Settings):
    """The `[baselines]` table of a campaign."""

    fast: Fast = Fast()
    ego: Ego = Ego()
    super: Super = Super()
    yopo: Yopo = Yopo()

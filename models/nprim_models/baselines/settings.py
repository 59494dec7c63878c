"""The baselines' parameters. Each is its authors' value, unless a comment gives theirs."""

from typing import Literal

from pydantic import Field, PositiveFloat

from nprim_models.settings import Settings


class _VoxelPlanner(Settings):
    input: Literal["depth", "cloud"] = "cloud"  # depth is fused over time; a cloud replaces the map around the aircraft
    inflation_m: float = Field(0.199, gt=0, le=1)  # 0.099, which is less than the aircraft's radius
    replan_m: PositiveFloat = 1.5


class Ego(_VoxelPlanner):
    acceleration_mps2: PositiveFloat = 6.0  # on each axis; 3, for a speed of 2 m/s
    horizon_m: float = Field(7.5, ge=2, le=30)
    spacing_m: float = Field(0.4, ge=0.1, le=2)  # of control points
    clearance_m: PositiveFloat = 0.5


class Fast(_VoxelPlanner):
    acceleration_mps2: PositiveFloat = 4.0  # on each axis; 2, for a speed of 3 m/s
    horizon_m: float = Field(7.0, ge=2, le=30)
    spacing_m: float = Field(0.5, ge=0.1, le=2)
    clearance_m: PositiveFloat = 0.4


class Super(Settings):
    """The profile `click_smooth_ros1`."""

    acceleration_mps2: PositiveFloat = 5.0
    body_rate_radps: PositiveFloat = 2.5
    thrust_mps2: tuple[PositiveFloat, PositiveFloat] = (6.0, 20.0)
    horizon_m: float = Field(7.0, ge=2, le=30)
    radius_m: float = Field(0.2, gt=0, le=1)
    inflation_m: float = Field(0.4, gt=0, le=2)
    seed_line_m: PositiveFloat = 1.2
    corridor_margin_m: float = Field(1.0, gt=0, le=3)
    backup_line_m: PositiveFloat = 5.0
    kept_m: PositiveFloat = 4.0


class Baselines(Settings):
    fast: Fast = Fast()
    ego: Ego = Ego()
    super: Super = Super()

"""The ranges from which a collection draws its worlds, speed limits, aircraft and wind: the `[mix]` table."""

from typing import Annotated

from pydantic import Field, model_validator

from nprim_models.core.settings import Settings
from nprim_models.errors import InputError, unknown_name
from nprim_sim_workers.worlds.scenario import SCENARIOS

Share = Annotated[float, Field(ge=0, le=1)]
SpeedLimit = Annotated[float, Field(ge=0.5, le=15)]  # as in a benchmark
_Trunks = Annotated[int, Field(ge=0, le=400)]  # more would leave gaps that the larger airframes cannot pass
_Height = Annotated[float, Field(ge=1, le=9)]  # a metre clear of the floor and the fence
_Radius = Annotated[float, Field(ge=0.1, le=0.5)]
_ROUNDING = 1e-9  # by which shares that add up to 1 may exceed it


class Mix(Settings):
    """Pairs are the ends of a uniform range."""

    # The kinds of world, by their weights among the samples.
    forest_weight: float = Field(72.0, ge=0)
    random_weight: float = Field(8.0, ge=0)  # the random maps of `tasks`, with any heading and speed at the start
    poles_weight: float = Field(8.0, ge=0)
    movers_weight: float = Field(12.0, ge=0)
    mover_scenarios: tuple[str, ...] = Field(
        ("walkers", "crowd-7", "crowd-13", "crowd-25", "cubes-50", "cubes-100", "cubes-200"), min_length=1
    )

    dense_share: Share = 0.3  # of the forests, with as many trunks as `dense`
    thicket_share: Share = 0.35  # with as many as `thicket`
    trunks: tuple[_Trunks, _Trunks] = (40, 330)  # of the other forests: from `sparse` to `thicket`
    with_columns_share: Share = 0.25  # of the forests, in which `tasks.column_share` of the trunks are square
    height_m: tuple[_Height, _Height] = (1.0, 5.0)  # of a forest's start and goal: where the rings are
    aside_m: float = Field(5.0, ge=0, le=9)  # how far each may lie from the forest's centre line

    usual_speed_mps: SpeedLimit = 4.0  # the paper's
    usual_speed_share: Share = 0.45
    slow_mps: tuple[SpeedLimit, SpeedLimit] = (1.5, 4.0)
    slow_share: Share = 0.05
    fast_mps: tuple[SpeedLimit, SpeedLimit] = (4.0, 10.0)  # for the other tasks
    poles_mps: tuple[SpeedLimit, SpeedLimit] = (8.0, 15.0)
    px4_max_mps: SpeedLimit = 7.0  # the fastest that the guard was checked at under PX4

    px4_share: Share = 0.3  # of the tasks: an aircraft with PX4, a Mid-360 and the `field` preset's imperfections
    field_share: Share = 0.4  # of those, with that preset's own airframe; the others have a random one
    random_se3_share: Share = 0.08  # of the tasks: a random airframe under SE(3). The rest have the paper's
    radius_m: tuple[_Radius, _Radius] = (0.2, 0.35)  # of a random airframe

    windy_share: Share = 0.5  # of the tasks under PX4
    max_wind_mps: float = Field(5.0, ge=0, le=15)  # from any side
    max_gust_mps: float = Field(1.5, ge=0, le=5)

    guarded_share: Share = 2 / 3  # of the tasks, under the full guard. The others show where a mistake leads

    @model_validator(mode="after")
    def _adds_up(self) -> "Mix":
        for key in ("trunks", "height_m", "slow_mps", "fast_mps", "poles_mps", "radius_m"):
            if getattr(self, key)[0] > getattr(self, key)[1]:
                raise ValueError(f"{key} must be written [low, high]")
        for one, other in (("dense", "thicket"), ("usual_speed", "slow"), ("px4", "random_se3")):
            if (total := getattr(self, f"{one}_share") + getattr(self, f"{other}_share")) > 1 + _ROUNDING:
                raise ValueError(f"{one}_share and {other}_share add up to {total:g}, which is more than 1")
        if not self.forest_weight + self.random_weight + self.poles_weight + self.movers_weight:
            raise ValueError("at least one kind of world needs a weight above 0")
        return self


def require_moving(scenarios: tuple[str, ...]) -> None:
    if unknown := [name for name in scenarios if name not in SCENARIOS]:
        raise unknown_name("built-in scenario", unknown[0], SCENARIOS)
    if still := [name for name in scenarios if not has_movers(name)]:
        raise InputError(f"mix.mover_scenarios has {still[0]}, in which nothing moves; name it in `scenarios` instead")


def has_movers(name: str) -> bool:
    """Whether anything moves in the built-in scenario of this name."""
    scenario = SCENARIOS.get(name)
    return bool(scenario and (scenario.walkers or scenario.crowd or scenario.cubes))

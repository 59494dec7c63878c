"""A mover as a user writes it: in `[[movers]]` of a scenario file, or in a world generator."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import Field, field_validator

from nprim_models.core.settings import Settings
from nprim_sim_workers.worlds.movers import Motion, Movers

MAX_MOVERS = 1000  # of one world; the largest built-in one has 130
_MAX_KNOTS = 10_000  # of one path: 200 s at 50 Hz
_MAX_SIZE_M = 50.0  # of a radius or a height, as for the trunks of a forest
MAX_SPEED_MPS = 50.0  # faster than any road vehicle; the judge's work grows with it
_MAX_TIME_S = 1e6  # either side of zero; a time beyond it is on some other clock, such as the Unix epoch's
_MAX_METRES = 1e8  # of a coordinate: more than any map projection gives


class Mover(Settings):
    """An upright cylinder that moves, such as a person.

    Attributes:
        radius_m: Its radius.
        height_m: Its height.
        path: Rows of (time in seconds, x, y, z). The centre of its base follows them in straight lines, and rests at
            the ends. Time is on the trace's clock, which starts with the navigation.
    """

    radius_m: float = Field(gt=0, le=_MAX_SIZE_M)
    height_m: float = Field(gt=0, le=_MAX_SIZE_M)
    path: Sequence[Sequence[float]]

    @field_validator("path", mode="before")
    @classmethod
    def _takes_arrays(cls, path: object) -> object:
        return path.tolist() if isinstance(path, np.ndarray) else path

    @field_validator("path")
    @classmethod
    def _can_be_followed(cls, path: Sequence[Sequence[float]]) -> tuple[tuple[float, ...], ...]:
        if not path or any(len(row) != 4 for row in path):
            raise ValueError("it must have one or more rows of [time_s, x, y, z]")
        if len(path) > _MAX_KNOTS:
            raise ValueError(f"it has {len(path):,} rows, and the limit is {_MAX_KNOTS:,}")
        for time_s, *place in path:
            if abs(time_s) > _MAX_TIME_S:
                raise ValueError(f"times count from the flight's start, and {time_s:g} s is beyond {_MAX_TIME_S:,.0f}")
            if max(map(abs, place)) > _MAX_METRES:
                raise ValueError(f"{place} is beyond the limit of {_MAX_METRES:,.0f} m")
        for (from_s, *here), (to_s, *there) in pairwise(path):
            if to_s <= from_s:
                raise ValueError(f"its times must increase, and {to_s:g} s follows {from_s:g} s")
            if (speed_mps := math.dist(here, there) / (to_s - from_s)) > MAX_SPEED_MPS:
                raise ValueError(
                    f"it moves at {speed_mps:.4g} m/s after {from_s:g} s, and the limit is {MAX_SPEED_MPS:g} m/s"
                )
        return tuple(map(tuple, path))

    @property
    def motion(self) -> Motion:
        """The same, with the path of its centre."""
        half_height_m = self.height_m / 2
        return Motion(True, (self.radius_m, self.radius_m, half_height_m), np.add(self.path, (0, 0, 0, half_height_m)))


def packed(movers: Sequence[Mover]) -> Movers:
    """Return the movers as a world holds them."""
    return Movers.of([mover.motion for mover in movers])

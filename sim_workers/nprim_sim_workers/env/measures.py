"""What the judge measures of every flight, in simulation and in SITL alike.

To add a measure, write its function and give it a field in `Score`. It then becomes a column of episodes.csv and, if it
has a heading, a mean in the summary and the report.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.worlds.scenario import Course


class JudgedPath(NamedTuple):
    """The true path of one flight, from its start to the step at which it ended."""

    course: Course
    positions: Array  # (n, 3), STEP_S apart
    velocities: Array  # (n, 3)
    remaining_m: float  # the straight distance from its end through the goals that are left
    min_clearance_m: float  # found on a finer path than `positions`
    mover_clearance_m: float  # likewise, of the movers alone; +inf if there are none


class Measure(NamedTuple):
    """How a column is computed, and how tables show it."""

    compute: Callable[[JudgedPath], float | None]  # None where the flight has no such measure
    heading: str | None = None  # of its mean over successful flights; without one, tables show no mean
    digits: int = 2  # after the decimal point


def _flown_m(path: JudgedPath) -> float:
    return np.linalg.norm(np.diff(path.positions, axis=0), axis=1).sum()


def _length_m(path: JudgedPath) -> float:
    """The distance flown, plus the straight distance that is left."""
    return _flown_m(path) + path.remaining_m


def _time_s(path: JudgedPath) -> float:
    return round((len(path.positions) - 1) * STEP_S, 6)


def _jerk_integral(path: JudgedPath) -> float:
    """The integral of the squared jerk, in m^2/s^5."""
    return ((np.diff(path.velocities, n=2, axis=0) / STEP_S**2) ** 2).sum() * STEP_S


def _min_clearance_m(path: JudgedPath) -> float:
    """From the aircraft's centre to the nearest surface."""
    return path.min_clearance_m


def _peak_speed_mps(path: JudgedPath) -> float:
    return np.linalg.norm(path.velocities, axis=1).max()


def _mean_speed_mps(path: JudgedPath) -> float:
    """The distance flown, over the time that it took."""
    return _flown_m(path) / max(_time_s(path), STEP_S)


def _mover_clearance_m(path: JudgedPath) -> float | None:
    """From the aircraft's centre to the nearest mover's surface."""
    return path.mover_clearance_m if math.isfinite(path.mover_clearance_m) else None


@dataclass(frozen=True)
class Score:
    """The measures of one flight. Each field is named as its column is."""

    length_m: Annotated[float, Measure(_length_m, "length m")]
    time_s: Annotated[float, Measure(_time_s, "time s")]
    jerk_integral: Annotated[float, Measure(_jerk_integral, "jerk m²/s⁵", digits=0)]
    min_clearance_m: Annotated[float, Measure(_min_clearance_m, "clearance m")]
    peak_speed_mps: Annotated[float, Measure(_peak_speed_mps)]  # tables show its maximum, beside the speed limit
    mean_speed_mps: Annotated[float, Measure(_mean_speed_mps, "mean m/s")]
    mover_clearance_m: Annotated[float | None, Measure(_mover_clearance_m)]  # tables show it where there are movers

    @classmethod
    def of(cls, path: JudgedPath) -> "Score":
        values = {column: measure.compute(path) for column, measure in MEASURES.items()}
        floats: dict[str, Any] = {column: None if value is None else float(value) for column, value in values.items()}
        return cls(**floats)


MEASURES: dict[str, Measure] = {  # by column
    column: hint.__metadata__[0] for column, hint in get_type_hints(Score, include_extras=True).items()
}

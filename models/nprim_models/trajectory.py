"""Trajectories: anything that can be sampled by time, and the minimum-jerk quintic."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nprim_models.compiling import compiled
from nprim_models.geometry import Array


class Trajectory(Protocol):
    @property
    def duration_s(self) -> float: ...

    def sample(self, time_s: float) -> Array:
        """(4, 3): position, velocity, acceleration and jerk in the world, for 0 <= time_s <= duration_s."""

    def positions(self, times_s: Array) -> Array:
        """(n, 3)"""


@dataclass(frozen=True)
class Quintic:
    coefficients: Array  # (6, 3), highest power first as in the paper
    duration_s: float

    def sample(self, time_s: float) -> Array:
        return _derivatives(self.coefficients, time_s)

    def positions(self, times_s: Array) -> Array:
        return _positions(self.coefficients, times_s)


@compiled
def evenly(from_s: float, to_s: float, count: int) -> Array:
    """`np.linspace`, for a tenth of its cost."""
    return np.linspace(from_s, to_s, count)


@compiled
def coefficients_to_rest(start: Array, end: Array, duration_s: float) -> Array:
    """The minimum-jerk quintic from `start` (rows: position, velocity, acceleration) to rest at `end`."""
    T = duration_s
    c = np.empty((6, 3))
    for axis in range(3):
        p, v, a = start[0, axis], start[1, axis], start[2, axis]
        gap = end[axis] - p
        c[0, axis] = (6 * gap - 3 * v * T - 0.5 * a * T**2) / T**5
        c[1, axis] = (-15 * gap + 8 * v * T + 1.5 * a * T**2) / T**4
        c[2, axis] = (10 * gap - 6 * v * T - 1.5 * a * T**2) / T**3
        c[3, axis], c[4, axis], c[5, axis] = a / 2, v, p
    return c


def quintic_to_rest(start: Array, end: Array, duration_s: float) -> Quintic:
    return Quintic(coefficients_to_rest(start, end, duration_s), duration_s)


@compiled
def _derivatives(c: Array, t: float) -> Array:
    out = np.empty((4, 3))
    for axis in range(3):
        c5, c4, c3, c2, c1, c0 = c[0, axis], c[1, axis], c[2, axis], c[3, axis], c[4, axis], c[5, axis]
        out[0, axis] = ((((c5 * t + c4) * t + c3) * t + c2) * t + c1) * t + c0
        out[1, axis] = (((5 * c5 * t + 4 * c4) * t + 3 * c3) * t + 2 * c2) * t + c1
        out[2, axis] = ((20 * c5 * t + 12 * c4) * t + 6 * c3) * t + 2 * c2
        out[3, axis] = (60 * c5 * t + 24 * c4) * t + 6 * c3
    return out


@compiled
def _positions(c: Array, times_s: Array) -> Array:
    out = np.zeros((len(times_s), 3))
    for i in range(len(times_s)):
        for power in range(6):
            for axis in range(3):
                out[i, axis] = out[i, axis] * times_s[i] + c[power, axis]
    return out

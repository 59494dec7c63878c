"""Trajectories: the protocol that a planner's result must follow, the quintic, and piecewise polynomials."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array

_SAMPLING_S = 0.02  # between the knots of a resampled trajectory: one period of the navigator


class Trajectory(Protocol):
    """A path in the world frame, as a function of the time since it began."""

    @property
    def duration_s(self) -> float: ...

    def sample(self, time_s: float) -> Array:
        """(4, 3): position, velocity, acceleration and jerk in the world, for 0 <= time_s <= duration_s."""

    def positions(self, times_s: Array) -> Array:
        """(n, 3): the positions at these times."""


@dataclass(frozen=True)
class Quintic:
    """One polynomial of the fifth degree for each axis."""

    coefficients: Array  # (6, 3), highest power first as in the paper
    duration_s: float

    def sample(self, time_s: float) -> Array:
        return _quintic_derivatives(self.coefficients, time_s)

    def positions(self, times_s: Array) -> Array:
        return quintic_positions(self.coefficients, times_s)


@compiled
def evenly(from_s: float, to_s: float, count: int) -> Array:
    """Return what `np.linspace` does, for a tenth of its cost."""
    return np.linspace(from_s, to_s, count)


@compiled
def coefficients_to_rest(start: Array, end: Array, duration_s: float) -> Array:
    """Return (6, 3): the minimum-jerk quintic from `start` (position, velocity, acceleration) to rest at `end`."""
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
    """Return the minimum-jerk trajectory from a state to rest at a position.

    Args:
        start: (3, 3), whose rows are the position, velocity and acceleration.
        end: (3,), the position at which it stops.
        duration_s: How long it takes.
    """
    return Quintic(coefficients_to_rest(start, end, duration_s), duration_s)


@compiled
def _quintic_derivatives(c: Array, t: float) -> Array:
    out = np.empty((4, 3))
    for axis in range(3):
        c5, c4, c3, c2, c1, c0 = c[0, axis], c[1, axis], c[2, axis], c[3, axis], c[4, axis], c[5, axis]
        out[0, axis] = ((((c5 * t + c4) * t + c3) * t + c2) * t + c1) * t + c0
        out[1, axis] = (((5 * c5 * t + 4 * c4) * t + 3 * c3) * t + 2 * c2) * t + c1
        out[2, axis] = ((20 * c5 * t + 12 * c4) * t + 6 * c3) * t + 2 * c2
        out[3, axis] = (60 * c5 * t + 24 * c4) * t + 6 * c3
    return out


@compiled
def quintic_positions(c: Array, times_s: Array) -> Array:
    """Return (n, 3): the positions of the quintic with these coefficients at these times."""
    out = np.zeros((len(times_s), 3))
    for i in range(len(times_s)):
        for power in range(6):
            for axis in range(3):
                out[i, axis] = out[i, axis] * times_s[i] + c[power, axis]
    return out


@dataclass(frozen=True)
class Piecewise:
    """A piecewise polynomial. B-splines, MINCO trajectories and users' own types are converted to this."""

    coefficients: Array  # (pieces, powers, 3), lowest power first, each in the time since its piece began
    breaks_s: Array  # (pieces + 1,), from zero

    @classmethod
    def standing(cls, position: Array, duration_s: float = 1.0) -> "Piecewise":
        """Return a trajectory that hovers at one position."""
        return cls(np.array(position, float).reshape(1, 1, 3), np.array([0.0, duration_s]))

    @classmethod
    def through(cls, states: Array, times_s: Array) -> "Piecewise":
        """Return the quintics that pass through states (n, 3, 3) of position, velocity and acceleration, at these
        times.
        """
        (p, v, a), (q, w, b), T = states[:-1].swapaxes(0, 1), states[1:].swapaxes(0, 1), np.diff(times_s)[:, None]
        gaps = np.stack([q - p - v * T - a * T**2 / 2, (w - v - a * T) * T, (b - a) * T**2], axis=1)
        high = np.array([[10.0, -4.0, 0.5], [-15.0, 7.0, -1.0], [6.0, -3.0, 0.5]]) @ gaps
        low = np.stack([p, v, a / 2], axis=1)
        return cls(
            np.concatenate([low, high / T[:, None] ** np.array([[3], [4], [5]])], axis=1), np.array(times_s, float)
        )

    @classmethod
    def like(cls, trajectory: Trajectory) -> "Piecewise":
        """Resample any trajectory as quintics."""
        times_s = np.linspace(0, trajectory.duration_s, math.ceil(trajectory.duration_s / _SAMPLING_S) + 1)
        return cls.through(np.array([trajectory.sample(time_s)[:3] for time_s in times_s], float), times_s)

    @property
    def duration_s(self) -> float:
        return float(self.breaks_s[-1])

    def sample(self, time_s: float) -> Array:
        return derivatives(self.coefficients, self.breaks_s, time_s, 4)

    def positions(self, times_s: Array) -> Array:
        return _piecewise_positions(self.coefficients, self.breaks_s, times_s)

    def between(self, from_s: float, to_s: float) -> "Piecewise":
        """Return the part between two times, with its clock starting at zero."""
        inner_s = self.breaks_s[(self.breaks_s > from_s) & (self.breaks_s < to_s)]
        first, powers = _piece_at(self.breaks_s, from_s), self.coefficients.shape[1]
        coefficients = self.coefficients[first : first + len(inner_s) + 1].copy()
        factorials = np.cumprod(np.maximum(np.arange(powers), 1))[:, None]
        coefficients[0] = derivatives(self.coefficients, self.breaks_s, from_s, powers) / factorials
        return Piecewise(coefficients, np.array([from_s, *inner_s, to_s]) - from_s)

    def then(self, other: "Piecewise") -> "Piecewise":
        """Return this trajectory followed by another."""
        count, powers = len(self.coefficients), max(self.coefficients.shape[1], other.coefficients.shape[1])
        coefficients = np.zeros((count + len(other.coefficients), powers, 3))
        coefficients[:count, : self.coefficients.shape[1]] = self.coefficients
        coefficients[count:, : other.coefficients.shape[1]] = other.coefficients
        return Piecewise(coefficients, np.append(self.breaks_s, self.duration_s + other.breaks_s[1:]))


@compiled
def _piece_at(breaks_s: Array, time_s: float) -> int:
    return min(max(int(np.searchsorted(breaks_s, time_s, side="right")) - 1, 0), len(breaks_s) - 2)


@compiled
def derivatives(coefficients: Array, breaks_s: Array, time_s: float, count: int) -> Array:
    """Return (count, 3): the position and its derivatives. A time outside the trajectory gives its nearer end."""
    time_s = min(max(time_s, 0.0), breaks_s[-1])
    piece, out = _piece_at(breaks_s, time_s), np.zeros((count, 3))
    for order in range(count):
        for power in range(coefficients.shape[1] - 1, order - 1, -1):
            factor = 1.0
            for step in range(order):
                factor *= power - step
            for axis in range(3):
                out[order, axis] = (
                    out[order, axis] * (time_s - breaks_s[piece]) + factor * coefficients[piece, power, axis]
                )
    return out


@compiled
def _piecewise_positions(coefficients: Array, breaks_s: Array, times_s: Array) -> Array:
    out = np.zeros((len(times_s), 3))
    for i in range(len(times_s)):
        time_s = min(max(times_s[i], 0.0), breaks_s[-1])
        piece = _piece_at(breaks_s, time_s)
        for power in range(coefficients.shape[1] - 1, -1, -1):
            for axis in range(3):
                out[i, axis] = out[i, axis] * (time_s - breaks_s[piece]) + coefficients[piece, power, axis]
    return out

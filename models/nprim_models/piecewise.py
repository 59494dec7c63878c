"""Piecewise polynomials: the form to which B-splines, MINCO and a user's own trajectories are brought."""

import math
from dataclasses import dataclass

import numpy as np

from nprim_models.compiling import compiled
from nprim_models.geometry import Array
from nprim_models.trajectory import Trajectory

_SAMPLING_S = 0.02


@dataclass(frozen=True)
class Piecewise:
    coefficients: Array  # (pieces, powers, 3), lowest power first, each in the time since its piece began
    breaks_s: Array  # (pieces + 1,), from zero

    @classmethod
    def standing(cls, position: Array, duration_s: float = 1.0) -> "Piecewise":
        return cls(np.array(position, float).reshape(1, 1, 3), np.array([0.0, duration_s]))

    @classmethod
    def through(cls, states: Array, times_s: Array) -> "Piecewise":
        """Quintics through states (n, 3, 3): position, velocity and acceleration."""
        (p, v, a), (q, w, b), T = states[:-1].swapaxes(0, 1), states[1:].swapaxes(0, 1), np.diff(times_s)[:, None]
        gaps = np.stack([q - p - v * T - a * T**2 / 2, (w - v - a * T) * T, (b - a) * T**2], axis=1)
        high = np.array([[10.0, -4.0, 0.5], [-15.0, 7.0, -1.0], [6.0, -3.0, 0.5]]) @ gaps
        low = np.stack([p, v, a / 2], axis=1)
        return cls(
            np.concatenate([low, high / T[:, None] ** np.array([[3], [4], [5]])], axis=1), np.array(times_s, float)
        )

    @classmethod
    def like(cls, trajectory: Trajectory) -> "Piecewise":
        times_s = np.linspace(0, trajectory.duration_s, math.ceil(trajectory.duration_s / _SAMPLING_S) + 1)
        return cls.through(np.array([trajectory.sample(time_s)[:3] for time_s in times_s], float), times_s)

    @property
    def duration_s(self) -> float:
        return float(self.breaks_s[-1])

    def sample(self, time_s: float) -> Array:
        return derivatives(self.coefficients, self.breaks_s, time_s, 4)

    def positions(self, times_s: Array) -> Array:
        return positions(self.coefficients, self.breaks_s, times_s)

    def between(self, from_s: float, to_s: float) -> "Piecewise":
        inner_s = self.breaks_s[(self.breaks_s > from_s) & (self.breaks_s < to_s)]
        first, powers = _piece_at(self.breaks_s, from_s), self.coefficients.shape[1]
        coefficients = self.coefficients[first : first + len(inner_s) + 1].copy()
        factorials = np.cumprod(np.maximum(np.arange(powers), 1))[:, None]
        coefficients[0] = derivatives(self.coefficients, self.breaks_s, from_s, powers) / factorials
        return Piecewise(coefficients, np.array([from_s, *inner_s, to_s]) - from_s)

    def then(self, other: "Piecewise") -> "Piecewise":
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
    """(count, 3), from the position up. A time outside the trajectory gives its nearer end."""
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
def positions(coefficients: Array, breaks_s: Array, times_s: Array) -> Array:
    out = np.zeros((len(times_s), 3))
    for i in range(len(times_s)):
        time_s = min(max(times_s[i], 0.0), breaks_s[-1])
        piece = _piece_at(breaks_s, time_s)
        for power in range(coefficients.shape[1] - 1, -1, -1):
            for axis in range(3):
                out[i, axis] = out[i, axis] * (time_s - breaks_s[piece]) + coefficients[piece, power, axis]
    return out

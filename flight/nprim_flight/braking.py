"""Two ways to stop, both continuous up to acceleration."""

import math

import numpy as np

from nprim_models.geometry import Array
from nprim_models.trajectory import Quintic, Trajectory, quintic_to_rest

BRAKING_MPS2 = 9.0  # a tilt of 43 degrees
_SHORTEST_STOP_S = 0.3  # ten times the motors' lag


def _stop_duration_s(velocity: Array) -> float:
    # Speed falls along a smoothstep, whose steepest slope is 1.5.
    return max(_SHORTEST_STOP_S, 1.5 * math.hypot(*velocity) / BRAKING_MPS2)


def free_stop(start: Array) -> Quintic:
    """The least-jerk way to rest from `start` (position, velocity, acceleration), wherever that ends."""
    position, velocity, acceleration = start[:3]
    duration_s = _stop_duration_s(velocity)
    end = position + velocity * duration_s / 2 + acceleration * duration_s**2 / 12
    return quintic_to_rest(start[:3], end, duration_s)


class StopAlong:
    """Stops without leaving a trajectory's path, by slowing its clock to a halt."""

    def __init__(self, path: Trajectory, from_s: float) -> None:
        self._path = path
        self._from_s = from_s
        # The slowed clock advances by half the duration, and must not run off the end.
        self.duration_s = min(_stop_duration_s(path.sample(from_s)[1]), 2 * (path.duration_s - from_s))

    def sample(self, time_s: float) -> Array:
        T = self.duration_s
        u = time_s / T
        rate, change, second_change = 1 - 3 * u**2 + 2 * u**3, 6 * (u**2 - u) / T, (12 * u - 6) / T**2
        p, v, a, j = self._path.sample(float(self._clock(np.array(time_s))))
        return np.array(
            [p, v * rate, a * rate**2 + v * change, j * rate**3 + 3 * a * rate * change + v * second_change]
        )

    def positions(self, times_s: Array) -> Array:
        return self._path.positions(self._clock(times_s))

    def _clock(self, times_s: Array) -> Array:
        u = times_s / self.duration_s
        return self._from_s + self.duration_s * (u - u**3 + u**4 / 2)

"""Estimates the wind's force from the part of the tilt that neither accelerates the aircraft nor balances its drag."""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, GRAVITY_MPS2, VELOCITY
from nprim_flight.drivers.px4.telemetry import Odometry
from nprim_models.core.geometry import matrix_of

_AVERAGING_S = 3.0  # the filter's time constant, which is longer than a gust


class WindEstimate:
    """A low-pass estimate of the horizontal acceleration that the wind gives the aircraft."""

    def __init__(self, drag_per_s: float) -> None:
        self._drag_per_s, self._push_mps2 = drag_per_s, np.zeros(2)

    @property
    def push_mps2(self) -> float:
        """The size of that acceleration."""
        return math.hypot(*self._push_mps2)

    def add(self, before: Odometry, after: Odometry) -> None:
        """Take two consecutive state estimates from the air."""
        elapsed_s, up = min(after.time_s - before.time_s, _AVERAGING_S), matrix_of(after.state[ATTITUDE:])[:, 2]
        velocity_before, velocity = (odometry.state[VELOCITY : VELOCITY + 2] for odometry in (before, after))
        own_mps2 = GRAVITY_MPS2 * up[:2] / max(up[2], 0.5) - self._drag_per_s * velocity
        self._push_mps2 += (velocity - velocity_before - elapsed_s * (own_mps2 + self._push_mps2)) / _AVERAGING_S

"""A disturbance observer for the wind's horizontal force.

It takes the part of the aircraft's acceleration that neither its tilt nor its drag in still air explains. The thrust is
inferred from the vertical acceleration, so the estimate depends on neither the motors nor the mass.
"""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, GRAVITY_MPS2, VELOCITY, Airframe
from nprim_flight.core.frame_change import FrameChange
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, axes_of

GUST_TIME_S = 0.3  # the time constant for control: well under a gust's 2 s, and no shorter than the tilt's own lag
MEAN_TIME_S = 3.0  # the time constant for the mean wind, which is longer than a gust
_MAX_MPS2 = 6.5  # a gust of 22 m/s at a drag of 0.3/s. More is something that holds the aircraft, and must not wind up
_MAX_GAP_S = 0.2  # between states; across a longer one the tilt is not known
_MIN_UP = 0.5  # the cosine of the largest tilt from which the thrust is inferred


class WindEstimate:
    """A low-pass estimate of the acceleration that the wind gives the aircraft."""

    def __init__(self, airframe: Airframe, time_constant_s: float) -> None:
        self.acceleration_mps2 = np.zeros(3)  # in the world frame; its z is always zero
        self._drag_per_s, self._time_constant_s = airframe.drag_per_s, time_constant_s
        self._last: tuple[float, Array] | None = None

    @property
    def size_mps2(self) -> float:
        return math.hypot(*self.acceleration_mps2)

    def add(self, time_s: float, state: Array) -> None:
        """Take the estimated state at this time. The aircraft must be in the air, or the ground counts as wind."""
        if self._last and 0 < (elapsed_s := time_s - self._last[0]) <= _MAX_GAP_S:
            self.acceleration_mps2 = _updated(
                self.acceleration_mps2, self._last[1], state, elapsed_s, self._drag_per_s, self._time_constant_s
            )
        self._last = time_s, state

    def follow(self, change: FrameChange) -> None:
        """Turn the estimate with the frame after a reset of PX4's estimator, whose jump is no acceleration."""
        self.acceleration_mps2, self._last = change.vectors(self.acceleration_mps2), None


@compiled
def _updated(estimate: Array, before: Array, after: Array, elapsed_s: float, drag_per_s: float, time_s: float) -> Array:
    ups = axes_of(before[ATTITUDE:])[2], axes_of(after[ATTITUDE:])[2]
    # What thrust and wind together gave on each axis, on average between the two states.
    driven = np.empty(3)
    for axis in range(3):
        was, now = before[VELOCITY + axis], after[VELOCITY + axis]
        driven[axis] = (now - was) / elapsed_s + drag_per_s * (was + now) / 2
    thrust = (driven[2] + GRAVITY_MPS2) / max((ups[0][2] + ups[1][2]) / 2, _MIN_UP)
    updated, share = np.zeros(3), 1 - math.exp(-elapsed_s / time_s)
    for axis in range(2):
        wind = driven[axis] - thrust * (ups[0][axis] + ups[1][axis]) / 2
        updated[axis] = estimate[axis] + share * (wind - estimate[axis])
    return updated * (_MAX_MPS2 / max(math.hypot(updated[0], updated[1]), _MAX_MPS2))

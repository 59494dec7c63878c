"""What a reset of the estimator does to the world frame: a rotation about the vertical, then a translation."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, POSITION_XYZ, VELOCITY_XYZ
from nprim_models.core.geometry import Array


@dataclass(frozen=True)
class FrameChange:
    """Converts coordinates in the old world frame to those of the same thing in the new one."""

    turn_rad: float = 0.0
    shift_m: Array = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def about(cls, pivot: Array, turn_rad: float, step_m: Array | float = 0.0) -> "FrameChange":
        """Return a rotation about the pivot, which itself moves by `step_m`."""
        return cls(turn_rad, pivot + step_m - cls(turn_rad).vectors(pivot))

    @cached_property
    def _rotation(self) -> Array:
        cos, sin = math.cos(self.turn_rad), math.sin(self.turn_rad)
        return np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])

    @cached_property
    def inverse(self) -> "FrameChange":
        return FrameChange(-self.turn_rad, -self.shift_m @ self._rotation)

    def then(self, later: "FrameChange") -> "FrameChange":
        """Return this change followed by a later one."""
        return FrameChange(self.turn_rad + later.turn_rad, later.points(self.shift_m))

    def vectors(self, vectors: Array) -> Array:
        """Convert directions or velocities (..., 3), which are only rotated."""
        return vectors @ self._rotation.T

    def points(self, points: Array) -> Array:
        """Convert positions (..., 3)."""
        return self.vectors(points) + self.shift_m

    def state(self, state: Array) -> Array:
        """Convert a state. Its body rate does not change."""
        changed, (w, x, y, z) = state.copy(), state[ATTITUDE_WXYZ].tolist()
        cos, sin = math.cos(self.turn_rad / 2), math.sin(self.turn_rad / 2)
        changed[POSITION_XYZ], changed[VELOCITY_XYZ] = (
            self.points(state[POSITION_XYZ]),
            self.vectors(state[VELOCITY_XYZ]),
        )
        changed[ATTITUDE_WXYZ] = cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w
        return changed

"""Tracks: what the aircraft believes about the obstacles that move, from its own scans alone."""

from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array


class Tracks(NamedTuple):
    """The tracked movers at one time, a row each. Each is an upright cylinder that encloses what has been seen of it.

    Attributes:
        time_s: The time that the estimates are for, which is that of the newest scan.
        ids: (n,) Whole numbers, each kept by its track for as long as that lasts.
        centres_W: (n, 3) The centres of the cylinders.
        velocities_W: (n, 3) Their velocities.
        radii_m: (n,) Their radii.
        half_heights_m: (n,) Half their heights.
        position_sd_m: (n,) The standard deviation of the centre, on each level axis.
        velocity_sd_mps: (n,) Likewise of the velocity.
        seen_s: (n,) When each last gave returns. Since then it has been predicted.
    """

    time_s: float
    ids: Array
    centres_W: Array
    velocities_W: Array
    radii_m: Array
    half_heights_m: Array
    position_sd_m: Array
    velocity_sd_mps: Array
    seen_s: Array

    def centres_at(self, time_s: float) -> Array:
        """Return the centres (n, 3) at another time, if each mover keeps its velocity."""
        return self.centres_W + (time_s - self.time_s) * self.velocities_W


NO_TRACKS = Tracks(0.0, np.empty(0, np.int64), np.empty((0, 3)), np.empty((0, 3)), *np.empty((5, 0)))

"""What an aircraft hit, and whether it was flying toward it or was run into."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.world import World

TOWARD_MPS = 0.1  # of approach; a hovering aircraft drifts more slowly than this
CONTACT_COLUMNS = ("hit", "approach_mps", "moving_toward")  # of episodes.csv
_GRADIENT_STEP_M = 0.01  # of the finite difference that gives the surface's normal


@dataclass(frozen=True, eq=False)
class Contact:
    """A collision, from the true world and the true state.

    Attributes:
        is_mover: Whether the nearest surface was a mover's, or else a still one.
        direction_W: (3,) The unit vector from the aircraft's centre to the nearest point of that surface.
        approach_mps: The aircraft's own velocity along that vector. It is negative if it was backing away.
    """

    is_mover: bool
    direction_W: Array
    approach_mps: float

    @classmethod
    def at(cls, world: World, position: Array, velocity: Array, time_s: float) -> "Contact":
        """Describe the collision of an aircraft that has this position and velocity at this time."""
        probes = position + _GRADIENT_STEP_M * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        still_m, moving_m = world.clearance_m(probes), world.movers.clearance_m(probes, time_s)
        is_mover = bool(moving_m[0] < still_m[0])
        ahead_m, behind_m = (moving_m if is_mover else still_m)[1:].reshape(2, 3)
        direction_W = (behind_m - ahead_m) / max(float(np.linalg.norm(behind_m - ahead_m)), 1e-9)
        return cls(is_mover, direction_W, float(velocity @ direction_W))

    @property
    def is_toward(self) -> bool:
        return self.approach_mps > TOWARD_MPS

    @property
    def columns(self) -> dict[str, Any]:
        """Its part of a row of episodes.csv."""
        values = "moving" if self.is_mover else "still", self.approach_mps, self.is_toward
        return dict(zip(CONTACT_COLUMNS, values, strict=True))


def approach_in_words(approach_mps: float) -> str:
    """Say how the aircraft moved relative to what it hit."""
    return f"moving toward it at {approach_mps:.1f} m/s" if approach_mps > TOWARD_MPS else "not moving toward it"

"""What a way of steering can be trusted to follow. The full guard lets nothing beyond it through."""

import math
from dataclasses import dataclass

from nprim_flight.airframe import GRAVITY_MPS2, Airframe
from nprim_flight.braking import BRAKING_MPS2
from nprim_models.compiling import compiled
from nprim_models.geometry import Array, minus, norm, row_of, times

_THRUST_SHARE = 0.85  # the rest is the controller's
_MIN_LIFT_MPS2 = 0.4 * GRAVITY_MPS2
_SPEED_SHARE = 1.15  # of the limit; a primitive from rest peaks at 1.125, and is replaced before that


@dataclass(frozen=True)
class Envelope:
    thrust_mps2: float
    tilt_deg: float = 62.0
    braking_mps2: float = BRAKING_MPS2
    climb_mps: float = math.inf
    descent_mps: float = math.inf
    speed_step_mps: float = math.inf  # how far above its present speed a plan may aim

    def allows(self, path: Array, step_s: float, speed_mps: float) -> bool:
        """A path of places that are evenly spaced in time, under a speed limit."""
        limits = float(speed_mps), float(self.thrust_mps2), float(self.climb_mps), float(self.descent_mps)
        return _allows(path, step_s, math.tan(math.radians(self.tilt_deg)), *limits)


def usable_thrust_mps2(airframe: Airframe) -> float:
    return _THRUST_SHARE * airframe.thrust_to_weight * GRAVITY_MPS2


@compiled
def _allows(
    path: Array,
    step_s: float,
    tilt_tangent: float,
    speed_mps: float,
    thrust_mps2: float,
    climb_mps: float,
    descent_mps: float,
) -> bool:
    before = times(1 / step_s, minus(row_of(path, 1), row_of(path, 0)))
    fastest_mps = max(_SPEED_SHARE * speed_mps, 1.02 * norm(before))
    for k in range(1, len(path)):
        velocity = times(1 / step_s, minus(row_of(path, k), row_of(path, k - 1)))
        x, y, z = times(1 / step_s, minus(velocity, before))
        sideways, lift, before = math.sqrt(x * x + y * y), z + GRAVITY_MPS2, velocity
        if not (
            norm(velocity) <= fastest_mps
            and -descent_mps <= velocity[2] <= climb_mps
            and sideways**2 + lift**2 <= thrust_mps2**2
            and lift >= _MIN_LIFT_MPS2
            and sideways <= tilt_tangent * lift
        ):
            return False
    return True

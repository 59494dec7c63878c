"""What a way of steering can be trusted to follow. The full guard lets nothing beyond it through."""

import math
from dataclasses import dataclass

from nprim_flight.airframe import GRAVITY_MPS2, Airframe
from nprim_flight.braking import BRAKING_MPS2

_THRUST_SHARE = 0.85  # the rest is the controller's


@dataclass(frozen=True)
class Envelope:
    thrust_mps2: float
    tilt_deg: float = 62.0
    braking_mps2: float = BRAKING_MPS2
    climb_mps: float = math.inf
    descent_mps: float = math.inf
    speed_step_mps: float = math.inf  # how far above its present speed a plan may aim


def usable_thrust_mps2(airframe: Airframe) -> float:
    return _THRUST_SHARE * airframe.thrust_to_weight * GRAVITY_MPS2

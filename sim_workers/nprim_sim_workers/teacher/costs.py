"""What the teacher trades against what. Every cost is in seconds of flight, at the library's speed."""

import math
from typing import NamedTuple

from nprim_models.core.compiling import inlined
from nprim_models.core.settings import Settings

ROOM_M = 0.4  # of slack, beyond which a place costs nothing
_TOUCHING_M = -0.13  # the slack at which the paper's aircraft touches an obstacle


class Weights(NamedTuple):
    """`Teaching`, as compiled code takes it."""

    jerk_s: float
    length_s: float
    near_s: float
    near_m: float
    inside_s: float
    rejected_s: float
    hidden_s: float
    mover_margin_m: float


class Teaching(Settings):
    """The teacher's weights. They were chosen in tuning worlds."""

    jerk_s: float = 0.001  # for each unit of the integral of squared jerk
    length_s: float = 0.6  # for each metre flown, beyond the time that it takes
    near_s: float = 0.3  # for each metre flown at the required clearance
    near_m: float = 0.045  # of further clearance, over which that falls by a factor of e
    inside_s: float = 22.0  # for each metre flown, times the clearance that is lacking
    rejected_s: float = 0.45  # for a plan that the full guard would replace
    hidden_s: float = 0.25  # for a later plan whose stop would probably be out of sight
    mover_margin_m: float = 0.3  # that is kept from a mover, beyond the required clearance

    @property
    def weights(self) -> Weights:
        return Weights(**self.model_dump())


@inlined
def nearness_s(weights: Weights, slack_m: float, touching_s: float) -> float:
    """Return the cost of each metre that is flown with this much more clearance than is required.

    `touching_s` is added where the aircraft would touch the obstacle.
    """
    if slack_m > 0:
        return weights.near_s * math.exp(-slack_m / weights.near_m) if slack_m < ROOM_M else 0.0
    return weights.near_s - weights.inside_s * slack_m + touching_s * (slack_m < _TOUCHING_M)

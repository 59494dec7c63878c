"""A small model of how an aircraft and its controller follow a reference, from which tracking errors are predicted."""

import math
from dataclasses import dataclass

from nprim_flight.core.airframe import GRAVITY_MPS2


@dataclass(frozen=True)
class Response:
    """The closed loop from a reference to the aircraft's motion. The default is the paper's aircraft under SE(3).

    Attributes:
        position_per_s2: The acceleration that the controller asks for, per metre of error.
        velocity_per_s: Likewise, per m/s of error.
        tilt_per_s: The jerk that it asks for, per m/s^2 of error in the acceleration.
        lag_s: How long the tilt rate takes to follow a command: the link, the rate loop and the motors together.
        max_jerk_mps3: The jerk at the highest tilt rate.
        max_level_mps2: The level thrust at the highest tilt.
        tilt_lead_s: How far ahead of the tilt its setpoint must be. That setpoint is bound by the highest tilt too.
        drag_per_s: The airframe's drag.
    """

    position_per_s2: float = 10.0
    velocity_per_s: float = 6.0
    tilt_per_s: float = 10.0
    lag_s: float = 0.05
    max_jerk_mps3: float = 80.0
    max_level_mps2: float = GRAVITY_MPS2 * math.tan(math.radians(70))
    tilt_lead_s: float = 0.0
    drag_per_s: float = 0.2

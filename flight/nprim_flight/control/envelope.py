"""The flight envelope: the motion that a controller can be trusted to track. The full guard enforces it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from nprim_flight.control.braking import BRAKING_MPS2, JERK_MPS3
from nprim_flight.control.response import Response
from nprim_flight.core.airframe import GRAVITY_MPS2, Airframe
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, minus, norm, row_of, times

_THRUST_SHARE = 0.85  # of full thrust that a plan may use; the rest is for the controller's corrections
_MIN_LIFT_MPS2 = 0.4 * GRAVITY_MPS2  # the rotors need some thrust left to control the attitude with
_MAX_JERK_MPS3 = 1.5 * JERK_MPS3  # sideways, in a hover. Less lift needs a faster tilt, and has less torque for it
_SPEED_SHARE = 1.005  # of the limit: retiming finds a plan's peak from samples, to within 0.2 %
_KEPT_SHARE = 1.02  # of the limit, up to which a flight counts as having kept it


@dataclass(frozen=True)
class Envelope:
    """The limits on a plan's thrust per unit mass, tilt, braking, vertical speed and jerk."""

    thrust_mps2: float
    tilt_deg: float = 62.0
    braking_mps2: float = BRAKING_MPS2
    climb_mps: float = math.inf
    descent_mps: float = math.inf
    speed_step_mps: float = math.inf  # how far above its present speed a plan may aim
    jerk_mps3: float = JERK_MPS3  # along the path, while gaining speed
    speed_share: float = 1.0  # of the limit, that a plan may use; the rest is for the controller's overshoot
    response: Response = field(default_factory=Response)  # how closely it follows a plan within these limits
    overshoot_mps: float = 0.0  # by which the true speed may pass a plan's, however slow that is

    @property
    def accelerations_mps2(self) -> tuple[float, float]:
        """The largest acceleration that it allows in level flight, and the largest both upward and downward."""
        by_thrust_mps2 = math.sqrt(max(0.0, self.thrust_mps2**2 - GRAVITY_MPS2**2))
        level_mps2 = min(by_thrust_mps2, GRAVITY_MPS2 * math.tan(math.radians(self.tilt_deg)))
        return level_mps2, min(max(0.0, self.thrust_mps2 - GRAVITY_MPS2), GRAVITY_MPS2 - _MIN_LIFT_MPS2)

    def planned_mps(self, limit_mps: float) -> float:
        """Return the highest speed that a plan may have, for the aircraft to keep this limit."""
        return max(min(self.speed_share * limit_mps, _KEPT_SHARE * limit_mps - self.overshoot_mps), limit_mps / 2)

    def allows(self, path: Array, step_s: float, speed_mps: float) -> bool:
        """Return whether a path keeps within the envelope.

        Args:
            path: (n, 3) Positions, evenly spaced in time.
            step_s: The time between them.
            speed_mps: The speed limit. A path that starts above it may only slow down.
        """
        return keeps_within(path, step_s, float(speed_mps), self.bounds)

    @cached_property
    def bounds(self) -> tuple[float, ...]:
        """Its limits, as `keeps_within` takes them."""
        return math.tan(math.radians(self.tilt_deg)), *map(float, (self.thrust_mps2, self.climb_mps, self.descent_mps))


def usable_thrust_mps2(airframe: Airframe) -> float:
    """Return the thrust per unit mass that a plan may ask of this airframe."""
    return _THRUST_SHARE * airframe.thrust_to_weight * GRAVITY_MPS2


@compiled
def keeps_within(path: Array, step_s: float, speed_mps: float, bounds: tuple[float, ...]) -> bool:
    """`Envelope.allows`, for compiled code."""
    tilt_tangent, thrust_mps2, climb_mps, descent_mps = bounds
    before = times(1 / step_s, minus(row_of(path, 1), row_of(path, 0)))
    last_x = last_y = 0.0
    for k in range(1, len(path)):
        velocity = times(1 / step_s, minus(row_of(path, k), row_of(path, k - 1)))
        x, y, z = times(1 / step_s, minus(velocity, before))
        fastest_mps = max(_SPEED_SHARE * speed_mps, norm(before))
        sideways, lift, before = math.sqrt(x * x + y * y), z + GRAVITY_MPS2, velocity
        jerk_mps3, last_x, last_y = math.hypot(x - last_x, y - last_y) / step_s * (k > 2), x, y
        if not (
            norm(velocity) <= fastest_mps
            and -descent_mps <= velocity[2] <= climb_mps
            and sideways**2 + lift**2 <= thrust_mps2**2
            and lift >= _MIN_LIFT_MPS2
            and sideways <= tilt_tangent * lift
            and jerk_mps3 <= _MAX_JERK_MPS3 * (lift / GRAVITY_MPS2) ** 2
        ):
            return False
    return True

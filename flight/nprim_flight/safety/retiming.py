"""Slowing a quintic to fit limits on its motion. It stays a quintic, and keeps its start and where it leads."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.control.braking import BRAKING_MPS2, stop_duration_s
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, dot, norm, plus, row_of, times
from nprim_models.trajectory import Quintic

_SAMPLES = 64  # a peak between two of them passes both by under 0.2 %
_STRETCH_STEP = 1.04  # of the duration; finer than most ranges of durations that fit
_MAX_STRETCH = 3.0  # enough for a 5 m primitive to set off toward 10 m/s
_HALVINGS = 5  # of that step, which leaves the duration within 0.13 % of the shortest
_REACH_SHARES = (1.0, 0.8, 0.6, 0.4)  # a nearer end cuts off an acceleration sooner than any stretching does
_FLOWN_SHARE = 0.25  # of a plan's duration: the next one normally takes over before that
_COAST_SHARE = 4 / 27  # the most that a free stop adds to the speed, over its first acceleration times its duration
_ROUNDING = 1 + 1e-9  # a plan's first acceleration has been turned into frame V and back


class Limits(NamedTuple):
    """The bounds on a retimed plan's motion."""

    speed_mps: float
    # The half axes of an ellipsoid that holds the acceleration, braking aside, in the part of the plan that is flown.
    level_mps2: float = math.inf
    vertical_mps2: float = math.inf
    jerk_mps3: float = math.inf  # along the path, while the speed rises


def retimed(plan: Quintic, start: Array, limits: Limits) -> Quintic | None:
    """Return the plan if it keeps to the limits, or else its quickest variant that does, or None if there is none.

    `start` is the position, velocity and acceleration that the plan takes over from. It may be beyond a limit, and
    the plan may then only come back toward that limit.
    """
    motion = plan.coefficients, float(plan.duration_s), tuple(start[2].tolist())
    is_fit, coefficients, duration_s = _quickest_fit(*motion, tuple(map(float, limits)))
    return Quintic(coefficients, duration_s) if is_fit else None


@compiled
def _quickest_fit(c: Array, T: float, a0: Vector, limits: tuple[float, ...]) -> tuple[bool, Array, float]:
    """Search for the shortest duration that fits. A very long one overshoots again, so it steps up before bisecting."""
    is_broken = not (T > 0 and math.isfinite(c.sum()))  # the navigator refuses it, and gives the cause
    if is_broken or fits(c, T, a0, limits):
        return True, c, T
    for share in _REACH_SHARES:
        too_quick = share
        while too_quick < _MAX_STRETCH * share:
            enough = too_quick * _STRETCH_STEP
            if fits(_variant(c, T, a0, share, enough), enough * T, a0, limits):
                for _ in range(_HALVINGS):
                    middle = (too_quick + enough) / 2
                    if fits(_variant(c, T, a0, share, middle), middle * T, a0, limits):
                        enough = middle
                    else:
                        too_quick = middle
                return True, _variant(c, T, a0, share, enough), enough * T
            too_quick = enough
    return False, c, T


@compiled
def _variant(c: Array, T: float, a0: Vector, share: float, stretch: float) -> Array:
    """The plan, scaled about its start by `share` in length and by `stretch` in time.

    That would change the start's velocity and acceleration, so the quintic Hermite functions of those two put them
    back. Both vanish at the end. For a minimum-jerk primitive, the result is the one to the scaled end.
    """
    variant = c.copy()
    for axis in range(3):
        v, half_a = c[4, axis] * T * (stretch - share), a0[axis] / 2 * T**2 * (stretch**2 - share)
        variant[0, axis] = (share * c[0, axis] * T**5 - 3 * v - half_a) / (stretch * T) ** 5
        variant[1, axis] = (share * c[1, axis] * T**4 + 8 * v + 3 * half_a) / (stretch * T) ** 4
        variant[2, axis] = (share * c[2, axis] * T**3 - 6 * v - 3 * half_a) / (stretch * T) ** 3
        variant[3, axis] = (share * c[3, axis] * T**2 + half_a) / (stretch * T) ** 2
    return variant


@compiled
def fits(c: Array, T: float, a0: Vector, limits: tuple[float, ...]) -> bool:
    """Whether the quintic with coefficients c, duration T and first acceleration a0 keeps to the `Limits`."""
    max_mps, level_mps2, vertical_mps2, max_mps3 = limits
    speed_mps, effort = np.inf, _ROUNDING * _effort(row_of(c, 4), a0, level_mps2, vertical_mps2)
    for k in range(_SAMPLES + 1):
        t = T * (k / _SAMPLES) ** 2  # closest at the start, which may be at the limit and still gaining
        velocity = acceleration = half_jerk = (0.0, 0.0, 0.0)
        for row in range(5):  # Horner's rule, for the velocity and its derivatives
            half_jerk, acceleration = plus(acceleration, t, half_jerk), plus(velocity, t, acceleration)
            velocity = plus(times(5.0 - row, row_of(c, row)), t, velocity)
        last_mps, speed_mps = speed_mps, norm(velocity)
        if speed_mps > max(max_mps, last_mps):
            return False
        if dot(velocity, acceleration) > 0 and 2 * abs(dot(velocity, half_jerk)) > max_mps3 * speed_mps:
            return False
        if t <= _FLOWN_SHARE * T:
            last_effort, effort = effort, _effort(velocity, acceleration, level_mps2, vertical_mps2)
            if effort > max(1.0, last_effort):
                return False
    # A regressed plan need not end at rest, and if none follows it the tracker brakes from there.
    return speed_mps + _COAST_SHARE * norm(acceleration) * stop_duration_s(speed_mps, BRAKING_MPS2) <= max_mps


@compiled
def _effort(velocity: Vector, acceleration: Vector, level_mps2: float, vertical_mps2: float) -> float:
    """The acceleration's size, where 1 is on the limits' ellipsoid. Braking is left out, as softening it is unsafe."""
    braking_per_s = max(0.0, -dot(velocity, acceleration)) / max(dot(velocity, velocity), 1e-18)
    x, y, z = plus(acceleration, braking_per_s, velocity)
    return (x * x + y * y) / level_mps2**2 + (z / vertical_mps2) ** 2

"""Slowing a quintic to fit a speed limit. It stays a quintic, and keeps its start and where it leads."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.braking import BRAKING_MPS2, stop_duration_s
from nprim_models.compiling import compiled
from nprim_models.geometry import Array, Vector, dot, norm, plus, row_of, times
from nprim_models.trajectory import Quintic

_SAMPLES = 64  # a peak between two of them passes both by under 0.2 %
_STRETCH_STEP = 1.04  # finer than most ranges of durations that fit
_MOST_STRETCH = 3.0  # enough for a 5 m primitive to set off toward 10 m/s through PX4
_HALVINGS = 5  # of that step, which leaves the duration within 0.13 % of the shortest
_REACH_SHARES = (1.0, 0.8, 0.6, 0.4)  # a nearer end cuts off an acceleration sooner than any stretching does
_COAST_SHARE = 4 / 27  # the most that a free stop adds to the speed, over its first acceleration times its duration


class Limits(NamedTuple):
    speed_mps: float
    acceleration_mps2: float = math.inf  # along the path, while the speed rises
    jerk_mps3: float = math.inf  # likewise


def retimed(plan: Quintic, limits: Limits) -> Quintic | None:
    """The plan unchanged if it keeps to the limits, or else its quickest variant that does; None if there is none.

    A start that is beyond a limit is allowed, but may only come back toward it.
    """
    fits, coefficients, duration_s = _quickest_fit(plan.coefficients, float(plan.duration_s), tuple(map(float, limits)))
    return Quintic(coefficients, duration_s) if fits else None


@compiled
def _quickest_fit(c: Array, duration_s: float, limits: Vector) -> tuple[bool, Array, float]:
    """Too long a duration overshoots again, so the search goes up in steps before it bisects."""
    is_broken = not (duration_s > 0 and math.isfinite(c.sum()))  # the navigator refuses it, and gives the cause
    if is_broken or not _exceeds(c, duration_s, limits):
        return True, c, duration_s
    variant = np.empty((6, 3))
    for share in _REACH_SHARES:
        too_quick = share
        while too_quick < _MOST_STRETCH * share:
            enough = too_quick * _STRETCH_STEP
            if _variant_fits(c, duration_s, share, enough, limits, variant):
                for _ in range(_HALVINGS):
                    middle = (too_quick + enough) / 2
                    if _variant_fits(c, duration_s, share, middle, limits, variant):
                        enough = middle
                    else:
                        too_quick = middle
                _variant_fits(c, duration_s, share, enough, limits, variant)
                return True, variant, enough * duration_s
            too_quick = enough
    return False, c, duration_s


@compiled
def _variant_fits(c: Array, T: float, share: float, stretch: float, limits: Vector, variant: Array) -> bool:
    """Fills `variant` with the plan, scaled about its start by `share` in length and by `stretch` in time.

    That would change the start's velocity and acceleration, so the quintic Hermite functions of those two put them
    back. Both vanish at the end. For a minimum-jerk primitive, the result is the one to the scaled end.
    """
    for axis in range(3):
        v, half_a = c[4, axis] * T * (stretch - share), c[3, axis] * T**2 * (stretch**2 - share)
        variant[0, axis] = (share * c[0, axis] * T**5 - 3 * v - half_a) / (stretch * T) ** 5
        variant[1, axis] = (share * c[1, axis] * T**4 + 8 * v + 3 * half_a) / (stretch * T) ** 4
        variant[2, axis] = (share * c[2, axis] * T**3 - 6 * v - 3 * half_a) / (stretch * T) ** 3
        variant[3, axis], variant[4, axis], variant[5, axis] = c[3, axis], c[4, axis], c[5, axis]
    return not _exceeds(variant, stretch * T, limits)


@compiled
def _exceeds(c: Array, duration_s: float, limits: Vector) -> bool:
    most_mps, most_mps2, most_mps3 = limits
    speed_mps = gain_mps2 = np.inf
    for k in range(_SAMPLES + 1):
        t = duration_s * (k / _SAMPLES) ** 2  # closest at the start, which may be at the limit and still gaining
        velocity = acceleration = half_jerk = (0.0, 0.0, 0.0)
        for row in range(5):  # Horner's rule, for the velocity and its derivatives
            half_jerk, acceleration = plus(acceleration, t, half_jerk), plus(velocity, t, acceleration)
            velocity = plus(times(5.0 - row, row_of(c, row)), t, velocity)
        last_mps, last_mps2, speed_mps = speed_mps, gain_mps2, norm(velocity)
        along = times(1 / max(speed_mps, 1e-9), velocity)
        gain_mps2 = dot(along, acceleration)
        if (
            speed_mps > max(most_mps, last_mps)
            or gain_mps2 > max(most_mps2, last_mps2)
            or (gain_mps2 > 0 and 2 * abs(dot(along, half_jerk)) > most_mps3)
        ):
            return True
    # A regressed plan need not end at rest, and if none follows it the tracker brakes from there.
    return speed_mps + _COAST_SHARE * norm(acceleration) * stop_duration_s(speed_mps, BRAKING_MPS2) > most_mps

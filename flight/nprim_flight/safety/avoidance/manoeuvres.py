"""Manoeuvres: two changes of velocity, each as quick as the limits allow, and each followed by a cruise."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row, times, vector_at
from nprim_models.trajectory import Piecewise

STEP_S = 0.1  # between the positions at which a manoeuvre is judged
STEPS = 24  # so the horizon is 2.4 s: a mover's velocity says little about where it will be later
_SHORTEST_S = 0.45  # of a change, so that a small one is gentle
_LONGEST_S = 2.2  # likewise; the second change must begin within the horizon
_STRETCH_STEP = 1.12  # of that duration, until the change keeps to the limits
_CHECKED_SHARES = (0.1, 0.2, 0.35, 0.5, 0.65)  # of the duration, at which the speed and the acceleration are checked
_LEAST_CRUISE_S = 1e-3  # a piece of a trajectory may not be empty
_ZERO = (0.0, 0.0, 0.0)

# A manoeuvre is a row: its first velocity, its second, and when the change to that begins. Zero there means none yet.
SECOND, SWITCH, COLUMNS = 3, 6, 7


class Agility(NamedTuple):
    """The limits on a manoeuvre."""

    speed_mps: float
    level_mps2: float
    vertical_mps2: float
    jerk_mps3: float
    lag_s: float  # of the tilt rate behind its command


class Change(NamedTuple):
    """A change of velocity along a cubic that ends with no acceleration, and the cruise after it."""

    position: Vector
    velocity: Vector
    acceleration: Vector
    half_jerk: Vector
    sixth_snap: Vector
    aim: Vector  # the velocity that it ends with
    duration_s: float  # NaN if no duration keeps to the limits


@inlined
def _over(position: Vector, velocity: Vector, acceleration: Vector, aim: Vector, T: float) -> Change:
    gap = minus(aim, velocity)
    half_jerk, sixth_snap = (
        plus(times(3 / T**2, gap), -2 / T, acceleration),
        plus(times(-2 / T, gap), 1.0, acceleration),
    )
    return Change(position, velocity, acceleration, half_jerk, times(1 / T**2, sixth_snap), aim, T)


@compiled
def quickest_change(position: Vector, velocity: Vector, acceleration: Vector, aim: Vector, limits: Agility) -> Change:
    """Return the quickest change to the velocity `aim`. A start beyond a limit may only come back toward it."""
    fastest_mps = max(limits.speed_mps, norm(velocity)) + 1e-9
    hardest = max(1.0, _effort(acceleration, limits))
    duration_s = max(_SHORTEST_S, norm(minus(aim, velocity)) / limits.level_mps2)
    while duration_s < _LONGEST_S:
        change = _over(position, velocity, acceleration, aim, duration_s)
        last_half_jerk = plus(change.half_jerk, 3 * duration_s, change.sixth_snap)
        fits = 2 * max(norm(change.half_jerk), norm(last_half_jerk)) <= limits.jerk_mps3
        for share in _CHECKED_SHARES:
            if fits:
                t = share * duration_s
                gain = plus(acceleration, t, plus(change.half_jerk, t, change.sixth_snap))
                pull = plus(acceleration, 2 * t, plus(change.half_jerk, 1.5 * t, change.sixth_snap))
                fits = norm(plus(velocity, t, gain)) <= fastest_mps and _effort(pull, limits) <= hardest
        if fits:
            return change
        duration_s *= _STRETCH_STEP
    return Change(position, velocity, acceleration, _ZERO, _ZERO, aim, np.nan)


@inlined
def _effort(acceleration: Vector, limits: Agility) -> float:
    x, y, z = acceleration
    return (x * x + y * y) / limits.level_mps2**2 + (z / limits.vertical_mps2) ** 2


@compiled
def position_at(change: Change, time_s: float) -> Vector:
    """Return the position this long after the change began."""
    t = min(time_s, change.duration_s)
    mean = plus(times(1 / 2, change.acceleration), t, plus(times(1 / 3, change.half_jerk), t / 4, change.sixth_snap))
    return plus(plus(change.position, t, plus(change.velocity, t, mean)), time_s - t, change.aim)


@compiled
def second_change(first: Change, from_s: float, aim: Vector, limits: Agility) -> Change:
    """Return the change to `aim` that begins at `from_s`, in the cruise after the first."""
    gap = minus(aim, first.aim)
    level_s, vertical_s = math.hypot(gap[0], gap[1]) / limits.level_mps2, abs(gap[2]) / limits.vertical_mps2
    # From no acceleration, the peaks of the acceleration and of the jerk are 1.5 and 6 times their means.
    by_jerk_s = math.sqrt(6 * math.sqrt(dot(gap, gap)) / limits.jerk_mps3)
    duration_s = max(_SHORTEST_S, 1.5 * math.hypot(level_s, vertical_s), by_jerk_s)
    return _over(position_at(first, from_s), first.aim, _ZERO, aim, duration_s)


def as_trajectory(start: Array, row: Array, limits: Agility) -> Piecewise:
    """Return a manoeuvre as a trajectory from `start`, which holds a position, a velocity and an acceleration."""
    return Piecewise(*_pieces(start, row, limits))


@compiled
def _pieces(start: Array, row: Array, limits: Agility) -> tuple[Array, Array]:
    first = quickest_change(row_of(start, 0), row_of(start, 1), row_of(start, 2), vector_at(row, 0), limits)
    switch_s = max(row[SWITCH], first.duration_s + _LEAST_CRUISE_S)
    second, coefficients = second_change(first, switch_s, vector_at(row, SECOND), limits), np.zeros((4, 5, 3))
    for piece, change in ((0, first), (2, second)):
        store_row(coefficients[piece], 0, change.position)
        store_row(coefficients[piece], 1, change.velocity)
        store_row(coefficients[piece], 2, times(1 / 2, change.acceleration))
        store_row(coefficients[piece], 3, times(1 / 3, change.half_jerk))
        store_row(coefficients[piece], 4, times(1 / 4, change.sixth_snap))
        store_row(coefficients[piece + 1], 0, position_at(change, change.duration_s))
        store_row(coefficients[piece + 1], 1, change.aim)
    settled_s = switch_s + second.duration_s
    return coefficients, np.array([0.0, first.duration_s, switch_s, settled_s, settled_s + STEPS * STEP_S])

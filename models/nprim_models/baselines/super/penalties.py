"""The penalties on both of SUPER's trajectories, as integrals over time: the corridor, and the vehicle's limits."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.baselines.minco import basis
from nprim_models.baselines.settings import Objective
from nprim_models.baselines.super.polytopes import hinge
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, plus, row_of, store_row, times

CORRIDOR, SPEED, ACCELERATION, BODY_RATE, THRUST = range(5)  # the penalty terms
_GRAVITY = (0.0, 0.0, 9.81)  # m/s^2


class Constraints(NamedTuple):
    """The corridor, limits and weights of one optimisation, as compiled code takes them."""

    planes: Array  # of every piece's polytope, end to end
    firsts: Array  # (pieces + 1,): where each one's begin
    limits: tuple[float, float, float, float, float]  # speed, acceleration, body rate, minimum and maximum thrust
    weights: tuple[float, float, float, float, float]  # in the order of the indices above
    intervals: int
    time_weight: float
    extra_weight: float
    tolerance: float

    @classmethod
    def of(cls, chain: list[Array], limits: tuple[float, ...], objective: Objective, intervals: int) -> "Constraints":
        firsts = np.append(0, np.cumsum([len(planes) for planes in chain]))
        return cls._make(
            [
                np.vstack(chain),
                firsts,
                limits,
                objective.limits,
                intervals,
                objective.time,
                objective.extra,
                objective.tolerance,
            ]
        )


@compiled
def duration_of(variable: float) -> tuple[float, float]:
    """Map an unconstrained variable to a positive duration. Returns that, and its derivative."""
    if variable > 0:
        return 1 + variable + variable**2 / 2, 1 + variable
    duration_s = 1 / (1 - variable + variable**2 / 2)
    return duration_s, (1 - variable) * duration_s**2


def variable_of(duration_s: float) -> float:
    """Return the variable for which `duration_of` gives this duration."""
    return math.sqrt(2 * duration_s - 1) - 1 if duration_s > 1 else 1 - math.sqrt(2 / duration_s - 1)


@inlined
def _limit_penalties(k: Constraints, v: Vector, a: Vector, j: Vector, slopes: Array, violations: Array) -> float:
    """Fills the slopes by velocity, acceleration and jerk. Thrust and body rate follow from flatness, without drag."""
    speed, acceleration, rate, min_thrust, max_thrust = k.limits
    f = plus(a, 1.0, _GRAVITY)
    squared = max(dot(f, f), 1e-6)
    across, thrust = plus(j, -dot(j, f) / squared, f), math.sqrt(squared) - (min_thrust + max_thrust) / 2
    turning = dot(across, across) / squared
    excesses = (
        dot(v, v) - speed**2,
        dot(a, a) - acceleration**2,
        turning - rate**2,
        thrust**2 - (max_thrust - min_thrust) ** 2 / 4,
    )
    cost, factors = 0.0, (0.0, 0.0, 0.0, 0.0)
    for term in range(4):
        value, slope = hinge(excesses[term])
        violations[SPEED + term] = max(violations[SPEED + term], excesses[term])
        cost += k.weights[SPEED + term] * value
        factors = (factors[1], factors[2], factors[3], 2 * k.weights[SPEED + term] * slope)
    by_acceleration = plus(
        times(factors[1], a), factors[3] * thrust / math.sqrt(squared) - factors[2] * turning / squared, f
    )
    store_row(slopes, 1, times(factors[0], v))
    store_row(slopes, 2, plus(by_acceleration, -factors[2] * dot(j, f) / squared**2, across))
    store_row(slopes, 3, times(factors[2] / squared, across))
    return cost


@compiled
def penalties(
    k: Constraints,
    coefficients: Array,
    durations_s: Array,
    by_coefficient: Array,
    by_duration: Array,
    violations: Array,
) -> float:
    """Integrate by the trapezoid rule. It adds to both gradients, and leaves each term's largest in `violations`."""
    bases, motion, slopes, planes, total = np.empty((5, 8)), np.empty((5, 3)), np.empty((4, 3)), k.planes, 0.0
    violations[:] = 0.0
    for piece in range(len(durations_s)):
        step_s, own = durations_s[piece] / k.intervals, coefficients[piece]
        for sample in range(k.intervals + 1):
            store_row(slopes, 0, (0.0, 0.0, 0.0))
            for order in range(5):
                basis(bases, order, 0, 8, sample * step_s, order)
                value = (0.0, 0.0, 0.0)
                for power in range(order, 8):
                    value = plus(value, bases[order, power], row_of(own, power))
                store_row(motion, order, value)
            cost = _limit_penalties(k, row_of(motion, 1), row_of(motion, 2), row_of(motion, 3), slopes, violations)
            for face in range(k.firsts[piece], k.firsts[piece + 1]):
                outside_m = dot(row_of(planes, face), row_of(motion, 0)) - planes[face, 3]
                if outside_m > 0:
                    excess, slope = hinge(outside_m)
                    cost, violations[CORRIDOR] = (
                        cost + k.weights[CORRIDOR] * excess,
                        max(violations[CORRIDOR], outside_m),
                    )
                    for axis in range(3):
                        slopes[0, axis] += k.weights[CORRIDOR] * slope * planes[face, axis]
            if not cost:
                continue
            share = 1.0 if 0 < sample < k.intervals else 0.5
            total += share * step_s * cost
            by_duration[piece] += share * cost / k.intervals
            for order in range(4):
                for axis in range(3):
                    weighted = share * step_s * slopes[order, axis]
                    by_duration[piece] += weighted * motion[order + 1, axis] * sample / k.intervals
                    for power in range(order, 8):
                        by_coefficient[piece, power, axis] += weighted * bases[order, power]
    return total


def is_acceptable(constraints: Constraints, violations: Array, terms: range | tuple[int, ...]) -> bool:
    """Whether these terms' violations are all within their tolerances."""
    speed, acceleration, rate, _, thrust = constraints.limits
    allowed = (0.2, 0.05 * speed, 0.05 * acceleration, 0.05 * rate, 0.05 * thrust)
    return all(violations[term] <= allowed[term] for term in terms if constraints.weights[term])

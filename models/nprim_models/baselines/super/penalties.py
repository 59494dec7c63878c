"""What both of SUPER's trajectories are held to, as integrals over time: the corridor, and the vehicle's limits."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.baselines.minco import basis
from nprim_models.baselines.settings import Aims
from nprim_models.baselines.super.polytopes import hinge
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, plus, row_of, store_row, times

CORRIDOR, SPEED, ACCELERATION, BODY_RATE, THRUST = range(5)
_GRAVITY = (0.0, 0.0, 9.81)


class Demands(NamedTuple):
    planes: Array  # of every piece's polytope, end to end
    firsts: Array  # (pieces + 1,): where each one's begin
    limits: tuple[float, float, float, float, float]  # speed, acceleration, body rate, and the least and most thrust
    weights: tuple[float, float, float, float, float]  # in the order of the indices above
    intervals: int
    time_weight: float
    extra_weight: float
    tolerance: float

    @classmethod
    def of(cls, chain: list[Array], limits: tuple[float, ...], aims: Aims, intervals: int) -> "Demands":
        firsts = np.append(0, np.cumsum([len(planes) for planes in chain]))
        return cls._make(
            [np.vstack(chain), firsts, limits, aims.limits, intervals, aims.time, aims.extra, aims.tolerance]
        )


@compiled
def duration_of(variable: float) -> tuple[float, float]:
    """A positive duration from a free number, and its slope."""
    if variable > 0:
        return 1 + variable + variable**2 / 2, 1 + variable
    duration_s = 1 / (1 - variable + variable**2 / 2)
    return duration_s, (1 - variable) * duration_s**2


def variable_of(duration_s: float) -> float:
    return math.sqrt(2 * duration_s - 1) - 1 if duration_s > 1 else 1 - math.sqrt(2 / duration_s - 1)


@inlined
def _limit_penalties(k: Demands, v: Vector, a: Vector, j: Vector, slopes: Array, worst: Array) -> float:
    """Fills the slopes by velocity, acceleration and jerk. Thrust and body rate follow from flatness, without drag."""
    speed, acceleration, rate, least, most = k.limits
    f = plus(a, 1.0, _GRAVITY)
    squared = max(dot(f, f), 1e-6)
    across, thrust = plus(j, -dot(j, f) / squared, f), math.sqrt(squared) - (least + most) / 2
    turning = dot(across, across) / squared
    excesses = (
        dot(v, v) - speed**2,
        dot(a, a) - acceleration**2,
        turning - rate**2,
        thrust**2 - (most - least) ** 2 / 4,
    )
    cost, pulls = 0.0, (0.0, 0.0, 0.0, 0.0)
    for term in range(4):
        value, slope = hinge(excesses[term])
        worst[SPEED + term] = max(worst[SPEED + term], excesses[term])
        cost += k.weights[SPEED + term] * value
        pulls = (pulls[1], pulls[2], pulls[3], 2 * k.weights[SPEED + term] * slope)
    by_acceleration = plus(times(pulls[1], a), pulls[3] * thrust / math.sqrt(squared) - pulls[2] * turning / squared, f)
    store_row(slopes, 1, times(pulls[0], v))
    store_row(slopes, 2, plus(by_acceleration, -pulls[2] * dot(j, f) / squared**2, across))
    store_row(slopes, 3, times(pulls[2] / squared, across))
    return cost


@compiled
def penalties(
    k: Demands, coefficients: Array, durations_s: Array, by_coefficient: Array, by_duration: Array, worst: Array
) -> float:
    """By the trapezoid rule. It adds to both gradients, and leaves each term's largest violation in `worst`."""
    bases, motion, slopes, planes, total = np.empty((5, 8)), np.empty((5, 3)), np.empty((4, 3)), k.planes, 0.0
    worst[:] = 0.0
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
            cost = _limit_penalties(k, row_of(motion, 1), row_of(motion, 2), row_of(motion, 3), slopes, worst)
            for face in range(k.firsts[piece], k.firsts[piece + 1]):
                outside_m = dot(row_of(planes, face), row_of(motion, 0)) - planes[face, 3]
                if outside_m > 0:
                    excess, slope = hinge(outside_m)
                    cost, worst[CORRIDOR] = cost + k.weights[CORRIDOR] * excess, max(worst[CORRIDOR], outside_m)
                    for axis in range(3):
                        slopes[0, axis] += k.weights[CORRIDOR] * slope * planes[face, axis]
            if not cost:
                continue
            share = 1.0 if 0 < sample < k.intervals else 0.5
            total += share * step_s * cost
            by_duration[piece] += share * cost / k.intervals
            for order in range(4):
                for axis in range(3):
                    pull = share * step_s * slopes[order, axis]
                    by_duration[piece] += pull * motion[order + 1, axis] * sample / k.intervals
                    for power in range(order, 8):
                        by_coefficient[piece, power, axis] += pull * bases[order, power]
    return total


def is_acceptable(demands: Demands, worst: Array, terms: range | tuple[int, ...]) -> bool:
    speed, acceleration, rate, _, thrust = demands.limits
    allowed = (0.2, 0.05 * speed, 0.05 * acceleration, 0.05 * rate, 0.05 * thrust)
    return all(worst[term] <= allowed[term] for term in terms if demands.weights[term])

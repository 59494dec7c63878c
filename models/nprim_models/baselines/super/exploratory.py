"""SUPER's exploratory trajectory: least snap and time through the corridor, to rest at its end."""

import numpy as np

from nprim_models.baselines import minco
from nprim_models.baselines.lbfgs import minimise
from nprim_models.baselines.settings import Aims
from nprim_models.baselines.super import penalties as terms
from nprim_models.baselines.super.penalties import Demands, duration_of, is_acceptable, penalties, variable_of
from nprim_models.baselines.super.polytopes import hinge
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, dot, minus, plus, row_of, store
from nprim_models.trajectory import Piecewise

_INTERVALS, _MEMORY, _MAX_EVALUATIONS = 15, 256, 3000
_SNAP = (24.0, 120.0, 360.0, 840.0)  # the fourth derivative's factors

_Problem = tuple[Demands, Array, Array, Array, Array]


def optimise(
    start: Array,
    end: Array,
    chain: list[Array],
    balls: Array,
    durations_s: Array,
    limits: tuple[float, ...],
    aims: Aims,
) -> Piecewise | None:
    """`start` is (4, 3), and `end` a position."""
    demands = Demands.of(chain, limits, aims, _INTERVALS)
    x, at_rest, worst = np.append(balls[:, :3], [*map(variable_of, durations_s)]), np.zeros((4, 3)), np.zeros(5)
    at_rest[0] = end
    cost = _minimise(x, (demands, start, at_rest, balls, worst))
    if not (
        np.isfinite(cost)
        and is_acceptable(demands, worst, (terms.CORRIDOR, terms.ACCELERATION, terms.BODY_RATE, terms.THRUST))
    ):
        return None
    durations_s = np.array([duration_of(variable)[0] for variable in x[3 * len(balls) :]])
    return minco.through(start, x[: 3 * len(balls)].reshape(-1, 3), at_rest, durations_s)


@compiled
def _minimise(x: Array, problem: _Problem) -> float:
    minimise(cost_of, x, problem, _MEMORY, _MAX_EVALUATIONS, 0.0, problem[0].tolerance)
    return cost_of(x, np.empty_like(x), problem)


@compiled
def cost_of(x: Array, gradient: Array, problem: _Problem) -> float:
    demands, start, end, balls, worst = problem
    junctions, variables = x[: 3 * len(balls)].reshape(len(balls), 3), x[3 * len(balls) :]
    durations_s = np.array([duration_of(variable)[0] for variable in variables])
    coefficients, factors = minco.solve(start, junctions, end, durations_s)
    by_coefficient, by_duration = np.zeros_like(coefficients), np.full(len(durations_s), demands.time_weight)
    cost = demands.time_weight * durations_s.sum() + penalties(
        demands, coefficients, durations_s, by_coefficient, by_duration, worst
    )
    for piece, T in enumerate(durations_s):
        for one in range(4):
            for other in range(4):
                rate = _SNAP[one] * _SNAP[other] * T ** (one + other)
                for axis in range(3):
                    a, b = coefficients[piece, 4 + one, axis], coefficients[piece, 4 + other, axis]
                    cost += a * b * rate * T / (one + other + 1)
                    by_coefficient[piece, 4 + one, axis] += 2 * b * rate * T / (one + other + 1)
                    by_duration[piece] += a * b * rate
    by_row = minco.pull_back(factors, coefficients, durations_s, by_coefficient, by_duration)
    for i in range(len(balls)):
        offset = minus(row_of(junctions, i), row_of(balls, i))
        value, slope = hinge(dot(offset, offset) - (balls[i, 3] / 2) ** 2)
        cost += demands.extra_weight * value
        store(gradient, 3 * i, plus(row_of(by_row, 8 * i + 7), 2 * demands.extra_weight * slope, offset))
    for piece, variable in enumerate(variables):
        gradient[3 * len(balls) + piece] = by_duration[piece] * duration_of(variable)[1]
    return cost

"""SUPER's exploratory trajectory, which minimises snap and time through the corridor, to rest at its end."""

import numpy as np

from nprim_models.baselines import minco
from nprim_models.baselines.lbfgs import minimise
from nprim_models.baselines.settings import Objective
from nprim_models.baselines.super import penalties as terms
from nprim_models.baselines.super.penalties import Constraints, duration_of, is_acceptable, penalties, variable_of
from nprim_models.baselines.super.polytopes import hinge
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, dot, minus, plus, row_of, store
from nprim_models.trajectory import Piecewise

_INTERVALS = 15  # of each piece, over which the penalties are integrated
_MEMORY = 256  # correction pairs of L-BFGS
_MAX_EVALUATIONS = 3000  # of the cost; it stands for the authors' time limit
_SNAP = (24.0, 120.0, 360.0, 840.0)  # the fourth derivative's factors

_Problem = tuple[Constraints, Array, Array, Array, Array]


def optimise(
    start: Array,
    end: Array,
    chain: list[Array],
    balls: Array,
    durations_s: Array,
    limits: tuple[float, ...],
    objective: Objective,
) -> Piecewise | None:
    """Return the trajectory from a state (4, 3) to rest at a position, or None if it breaks the constraints."""
    constraints = Constraints.of(chain, limits, objective, _INTERVALS)
    x, at_rest, violations = np.append(balls[:, :3], [*map(variable_of, durations_s)]), np.zeros((4, 3)), np.zeros(5)
    at_rest[0] = end
    cost = _minimise(x, (constraints, start, at_rest, balls, violations))
    if not (
        np.isfinite(cost)
        and is_acceptable(constraints, violations, (terms.CORRIDOR, terms.ACCELERATION, terms.BODY_RATE, terms.THRUST))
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
    constraints, start, end, balls, violations = problem
    junctions, variables = x[: 3 * len(balls)].reshape(len(balls), 3), x[3 * len(balls) :]
    durations_s = np.array([duration_of(variable)[0] for variable in variables])
    coefficients, factors = minco.solve(start, junctions, end, durations_s)
    by_coefficient, by_duration = np.zeros_like(coefficients), np.full(len(durations_s), constraints.time_weight)
    cost = constraints.time_weight * durations_s.sum() + penalties(
        constraints, coefficients, durations_s, by_coefficient, by_duration, violations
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
    by_row = minco.backpropagate(factors, coefficients, durations_s, by_coefficient, by_duration)
    for i in range(len(balls)):
        offset = minus(row_of(junctions, i), row_of(balls, i))
        value, slope = hinge(dot(offset, offset) - (balls[i, 3] / 2) ** 2)
        cost += constraints.extra_weight * value
        store(gradient, 3 * i, plus(row_of(by_row, 8 * i + 7), 2 * constraints.extra_weight * slope, offset))
    for piece, variable in enumerate(variables):
        gradient[3 * len(balls) + piece] = by_duration[piece] * duration_of(variable)[1]
    return cost

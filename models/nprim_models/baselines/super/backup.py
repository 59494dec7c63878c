"""SUPER's backup trajectory: it leaves the exploratory one as late as it can, and stops inside a polytope in sight."""

import math

import numpy as np

from nprim_models.baselines import minco
from nprim_models.baselines.lbfgs import minimise
from nprim_models.baselines.settings import Objective
from nprim_models.baselines.super.penalties import Constraints, duration_of, is_acceptable, penalties, variable_of
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, row_of, store, store_row, vector_at
from nprim_models.trajectory import Piecewise, derivatives

_INTERVALS = 12  # of each piece, over which the penalties are integrated
_MEMORY = 256  # correction pairs of L-BFGS
_MAX_EVALUATIONS = 3000  # of the cost; it stands for the authors' time limit
_EARLIEST_S = 0.01  # at which the backup may take over

_Problem = tuple[Constraints, Array, Array, float, Array]


def with_backup(
    exploratory: Piecewise, planes: Array, latest_s: float, limits: tuple[float, ...], objective: Objective
) -> Piecewise | None:
    """Return the exploratory trajectory's start followed by a stop, or None. It leaves the polytope at `latest_s`."""
    if latest_s <= 2 * _EARLIEST_S:
        return None
    constraints = Constraints.of([planes, planes], limits, objective, _INTERVALS)
    end, speed_mps = exploratory.sample(latest_s)[0], math.hypot(*exploratory.sample(latest_s)[1])
    switch_s = min(max((_EARLIEST_S + latest_s) / 2, latest_s - speed_mps / limits[1]), 0.95 * latest_s)
    start, duration_s = exploratory.sample(switch_s)[0], max(2 * (latest_s - switch_s), 0.2)
    angle = math.asin(2 * (switch_s - _EARLIEST_S) / (latest_s - _EARLIEST_S) - 1)
    x, violations = np.array([*(start + 0.85 * (end - start)), *end, variable_of(duration_s), angle]), np.zeros(5)
    cost = _minimise(x, (constraints, exploratory.coefficients, exploratory.breaks_s, latest_s, violations))
    if not (np.isfinite(cost) and is_acceptable(constraints, violations, range(5))):
        return None
    switch_s, at_rest = _switch_s(x[7], latest_s), np.vstack([x[3:6], np.zeros((3, 3))])
    stop = minco.through(exploratory.sample(switch_s), x[None, :3], at_rest, np.full(2, duration_of(x[6])[0] / 2))
    return exploratory.between(0.0, switch_s).then(stop)


@compiled
def _switch_s(angle: float, latest_s: float) -> float:
    return _EARLIEST_S + (latest_s - _EARLIEST_S) * (1 + math.sin(angle)) / 2


@compiled
def _minimise(x: Array, problem: _Problem) -> float:
    minimise(cost_of, x, problem, _MEMORY, _MAX_EVALUATIONS, 0.0, problem[0].tolerance)
    return cost_of(x, np.empty_like(x), problem)


@compiled
def cost_of(x: Array, gradient: Array, problem: _Problem) -> float:
    """The variables are the midpoint, the end, the duration and the time of the switch."""
    constraints, exploratory, breaks_s, latest_s, violations = problem
    (duration_s, slope), switch_s = duration_of(x[6]), _switch_s(x[7], latest_s)
    start = derivatives(exploratory, breaks_s, switch_s, 5)
    end, durations_s = np.zeros((4, 3)), np.full(2, duration_s / 2)
    store_row(end, 0, vector_at(x, 3))
    coefficients, factors = minco.solve(start[:4], x[:3].reshape(1, 3), end, durations_s)
    by_coefficient, by_duration = np.zeros_like(coefficients), np.full(2, constraints.time_weight)
    cost = penalties(constraints, coefficients, durations_s, by_coefficient, by_duration, violations)
    by_row = minco.backpropagate(factors, coefficients, durations_s, by_coefficient, by_duration)
    store(gradient, 0, (*row_of(by_row, 7), *row_of(by_row, 12), slope * by_duration.mean()))
    gradient[7] = (
        ((by_row[:4] * start[1:]).sum() - constraints.extra_weight) * (latest_s - _EARLIEST_S) * math.cos(x[7]) / 2
    )
    return cost + constraints.time_weight * duration_s + constraints.extra_weight * (latest_s - switch_s)

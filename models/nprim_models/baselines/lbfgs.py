"""L-BFGS with a weak Wolfe line search, which copes with the kinks of penalty functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array

_DECREASE = 1e-4  # the Armijo condition's constant, at its customary value
_CURVATURE = 0.9  # the weak Wolfe condition's constant, likewise
_MAX_TRIALS = 40  # steps that one line search may try
_PAST = 3  # iterations over which the cost must fall by its tolerance


@inlined
def minimise(
    cost: Callable[[Array, Array, Any], float],
    x: Array,
    problem: Any,
    memory: int,
    max_evaluations: int,
    gradient_tolerance: float,
    cost_tolerance: float,
) -> float:
    """Moves `x` to a minimum, and returns the cost there. `cost(x, gradient, problem)` may give -inf to stop at once.

    It is inlined, since Numba does not cache a function that is handed another.
    """
    gradient, last_x, last_gradient = np.zeros(len(x)), x.copy(), np.zeros(len(x))
    moves, changes, past = np.empty((memory, len(x))), np.empty((memory, len(x))), np.full(_PAST, np.inf)
    curvatures = np.empty(memory)
    direction, last, slope, step, low, high = np.zeros(len(x)), np.inf, 0.0, 0.0, 0.0, np.inf
    iterations = stored = trials = 0
    for evaluation in range(max_evaluations):
        value = cost(x, gradient, problem)
        if value == -np.inf:
            return value
        if evaluation and not value <= last + _DECREASE * step * slope:
            high = step
        elif evaluation and _dot(gradient, direction) < _CURVATURE * slope:
            low = step
        else:
            if evaluation:
                stored += _remember(moves, changes, curvatures, stored % memory, x, last_x, gradient, last_gradient)
            copy_into(last_x, x)
            copy_into(last_gradient, gradient)
            last = value
            is_flat = math.sqrt(_dot(gradient, gradient)) <= gradient_tolerance * max(1.0, math.sqrt(_dot(x, x)))
            if is_flat or past[iterations % _PAST] - value < cost_tolerance * max(1.0, abs(value)):
                break
            past[iterations % _PAST], iterations = value, iterations + 1
            direction = _direction(gradient, moves, changes, curvatures, stored)
            slope, step, low, high, trials = _dot(gradient, direction), 1.0, 0.0, np.inf, -1
        trials += 1
        if trials > _MAX_TRIALS:
            break
        if trials:
            step = 2 * step if high == np.inf else (low + high) / 2
        for i in range(len(x)):
            x[i] = last_x[i] + step * direction[i]
    copy_into(x, last_x)
    return last


@compiled
def copy_into(target: Array, source: Array) -> None:
    """Copy between contiguous arrays of one size. Numba's own slice assignment is ten times slower."""
    flat_target, flat_source = target.reshape(-1), source.reshape(-1)
    for i in range(len(flat_source)):
        flat_target[i] = flat_source[i]


@compiled
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inlined
def _row_dot(rows: Array, row: int, b: Array) -> float:
    total = 0.0
    for i in range(len(b)):
        total += rows[row, i] * b[i]
    return total


@compiled
def _remember(
    moves: Array,
    changes: Array,
    curvatures: Array,
    slot: int,
    x: Array,
    last_x: Array,
    gradient: Array,
    last_gradient: Array,
) -> int:
    """Store a correction pair, if its curvature is positive. Returns the number that were stored."""
    curvature = 0.0
    for i in range(len(x)):
        curvature += (x[i] - last_x[i]) * (gradient[i] - last_gradient[i])
    if curvature <= 1e-300:
        return 0
    curvatures[slot] = curvature
    for i in range(len(x)):
        moves[slot, i], changes[slot, i] = x[i] - last_x[i], gradient[i] - last_gradient[i]
    return 1


@compiled
def _direction(gradient: Array, moves: Array, changes: Array, curvatures: Array, stored: int) -> Array:
    """Return the search direction, by the two-loop recursion."""
    if not stored:
        return -gradient / math.sqrt(_dot(gradient, gradient))
    direction, memory, shares = -gradient, len(moves), np.empty(len(moves))
    for age in range(min(stored, memory)):
        slot = (stored - 1 - age) % memory
        share = shares[slot] = _row_dot(moves, slot, direction) / curvatures[slot]
        for i in range(len(direction)):
            direction[i] -= share * changes[slot, i]
    newest = (stored - 1) % memory
    direction *= curvatures[newest] / _row_dot(changes, newest, changes[newest])
    for age in range(min(stored, memory) - 1, -1, -1):
        slot = (stored - 1 - age) % memory
        share = shares[slot] - _row_dot(changes, slot, direction) / curvatures[slot]
        for i in range(len(direction)):
            direction[i] += share * moves[slot, i]
    return direction

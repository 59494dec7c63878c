"""L-BFGS with a weak Wolfe line search, which copes with the kinks of penalty functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nprim_models.geometry import Array, compiled, inlined

_DECREASE, _CURVATURE, _MOST_TRIALS, _PAST = 1e-4, 0.9, 40, 3


@inlined
def minimise(
    cost: Callable[[Array, Array, Any], float],
    x: Array,
    problem: Any,
    memory: int,
    most_evaluations: int,
    gradient_tolerance: float,
    cost_tolerance: float,
) -> float:
    """Moves `x` to a minimum, and returns the cost there. `cost(x, gradient, problem)` may give -inf to stop at once.

    It is inlined, since Numba does not cache a function that is handed another.
    """
    gradient, last_x, last_gradient = np.zeros(len(x)), x.copy(), np.zeros(len(x))
    moves, changes, past = np.empty((memory, len(x))), np.empty((memory, len(x))), np.full(_PAST, np.inf)
    direction, last, slope, step, low, high = np.zeros(len(x)), np.inf, 0.0, 0.0, 0.0, np.inf
    iterations = stored = trials = 0
    for evaluation in range(most_evaluations):
        value = cost(x, gradient, problem)
        if value == -np.inf:
            return value
        if evaluation and not value <= last + _DECREASE * step * slope:
            high = step
        elif evaluation and _dot(gradient, direction) < _CURVATURE * slope:
            low = step
        else:
            if evaluation:
                stored += _remember(
                    moves[stored % memory], changes[stored % memory], x, last_x, gradient, last_gradient
                )
            last_x[:], last_gradient[:], last = x, gradient, value
            is_flat = math.sqrt(_dot(gradient, gradient)) <= gradient_tolerance * max(1.0, math.sqrt(_dot(x, x)))
            if is_flat or past[iterations % _PAST] - value < cost_tolerance * max(1.0, abs(value)):
                break
            past[iterations % _PAST], iterations = value, iterations + 1
            direction = _direction(gradient, moves, changes, stored)
            slope, step, low, high, trials = _dot(gradient, direction), 1.0, 0.0, np.inf, -1
        trials += 1
        if trials > _MOST_TRIALS:
            break
        if trials:
            step = 2 * step if high == np.inf else (low + high) / 2
        x[:] = last_x + step * direction
    x[:] = last_x
    return last


@compiled
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _remember(move: Array, change: Array, x: Array, last_x: Array, gradient: Array, last_gradient: Array) -> int:
    if _dot(x - last_x, gradient - last_gradient) <= 1e-300:
        return 0
    move[:], change[:] = x - last_x, gradient - last_gradient
    return 1


@compiled
def _direction(gradient: Array, moves: Array, changes: Array, stored: int) -> Array:
    if not stored:
        return -gradient / math.sqrt(_dot(gradient, gradient))
    direction, memory = -gradient, len(moves)
    shares, curvatures = np.empty(memory), np.empty(memory)
    for age in range(min(stored, memory)):
        slot = (stored - 1 - age) % memory
        curvatures[slot] = _dot(moves[slot], changes[slot])
        shares[slot] = _dot(moves[slot], direction) / curvatures[slot]
        for i in range(len(direction)):
            direction[i] -= shares[slot] * changes[slot, i]
    newest = (stored - 1) % memory
    direction *= curvatures[newest] / _dot(changes[newest], changes[newest])
    for age in range(min(stored, memory) - 1, -1, -1):
        slot = (stored - 1 - age) % memory
        share = shares[slot] - _dot(changes[slot], direction) / curvatures[slot]
        for i in range(len(direction)):
            direction[i] += share * moves[slot, i]
    return direction

"""MINCO (Wang et al., 2022): the polynomial of least effort through waypoints, and gradients through it.

With s derivatives fixed at each end, a piece has 2s coefficients. The rows of the system are ordered so that
it needs no pivoting.
"""

import numpy as np

from nprim_models.baselines.lbfgs import copy_into
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, plus, row_of, store
from nprim_models.trajectory import Piecewise


def through(start: Array, waypoints: Array, end: Array, durations_s: Array) -> Piecewise:
    """Return the trajectory through the waypoints. `start` and `end` are (s, 3): 3 minimises jerk, and 4 snap."""
    coefficients, _ = solve(start.copy(), waypoints.copy(), end.copy(), durations_s)
    return Piecewise(coefficients, np.append(0.0, np.cumsum(durations_s)))


@inlined
def basis(out: Array, row: int, first: int, powers: int, time_s: float, order: int) -> None:
    """Write into part of a row what each coefficient, from `order` up, contributes to that derivative at this time."""
    term = 1.0
    for power in range(2, order + 1):
        term *= power
    for power in range(order, powers):
        out[row, first + power] = term
        term *= time_s * (power + 1) / (power + 1 - order)


@compiled
def _order_of_row(row: int, s: int, is_last: bool) -> int:
    """Return the derivative that a row at a piece's end holds: continuity from s up, the waypoint, then below s."""
    return row if is_last else row + s if row < s - 1 else max(row - s, 0)


@compiled
def solve(start: Array, waypoints: Array, end: Array, durations_s: Array) -> tuple[Array, Array]:
    """Return the coefficients (pieces, 2s, 3), and the LU factors of the banded system."""
    s, pieces = len(start), len(durations_s)
    n = 2 * s
    matrix, values, at_zero = np.zeros((n * pieces, n * pieces)), np.zeros((n * pieces, 3)), np.empty((1, n))
    for order in range(s):
        basis(matrix, order, 0, n, 0.0, order)
    copy_into(values[:s], start)
    copy_into(values[-s:], end)
    for piece in range(pieces):
        is_last = piece == pieces - 1
        for row in range(s if is_last else n):
            order, line = _order_of_row(row, s, is_last), n * piece + s + row
            basis(matrix, line, n * piece, n, durations_s[piece], order)
            if not is_last and row == s - 1:
                store(values[line], 0, row_of(waypoints, piece))
            elif not is_last:
                basis(at_zero, 0, 0, n, 0.0, order)
                matrix[line, n * piece + n + order] = -at_zero[0, order]

    size = len(matrix)
    for k in range(size):
        for i in range(k + 1, min(k + n + 1, size)):
            if matrix[i, k] != 0:
                matrix[i, k] /= matrix[k, k]
                for j in range(k + 1, min(k + n + 1, size)):
                    matrix[i, j] -= matrix[i, k] * matrix[k, j]
    _substitute(matrix, values, n, False)
    return values.reshape(pieces, n, 3), matrix


@compiled
def _substitute(factors: Array, values: Array, band: int, transposed: bool) -> None:
    size = len(factors)
    for k in range(size):
        _eliminate(factors, values, k, k + 1, min(k + band + 1, size), transposed, transposed)
    for k in range(size - 1, -1, -1):
        _eliminate(factors, values, k, max(k - band, 0), k, transposed, not transposed)


@inlined
def _eliminate(factors: Array, values: Array, k: int, first: int, last: int, transposed: bool, divides: bool) -> None:
    x, y, z = row_of(values, k)
    if divides:
        x, y, z = x / factors[k, k], y / factors[k, k], z / factors[k, k]
        values[k, 0], values[k, 1], values[k, 2] = x, y, z
    for i in range(np.uint64(first), np.uint64(last)):
        factor = factors[k, i] if transposed else factors[i, k]
        values[i, 0], values[i, 1], values[i, 2] = plus(row_of(values, i), -factor, (x, y, z))


@compiled
def backpropagate(
    factors: Array, coefficients: Array, durations_s: Array, by_coefficient: Array, by_duration: Array
) -> Array:
    """Complete a cost's gradient by duration, and return its gradient by the value of each row of the system.

    The start's rows come first, the end's last, and waypoint i is row 2s(i + 1) - 1.
    """
    pieces, n, _ = coefficients.shape
    adjoint, weights = by_coefficient.reshape(pieces * n, 3).copy(), np.empty((1, n))
    _substitute(factors, adjoint, n, True)
    for piece in range(pieces):
        is_last = piece == pieces - 1
        for row in range(n // 2 if is_last else n):
            order = _order_of_row(row, n // 2, is_last) + 1
            basis(weights, 0, 0, n, durations_s[piece], order)
            for power in range(order, n):
                for axis in range(3):
                    change = weights[0, power] * coefficients[piece, power, axis]
                    by_duration[piece] -= adjoint[n * piece + n // 2 + row, axis] * change
    return adjoint

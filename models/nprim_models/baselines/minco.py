"""MINCO (Wang et al., 2022): the polynomial of least effort through waypoints, and gradients through it.

With s derivatives fixed at each end, a piece has 2s coefficients. The rows of the system are ordered so that
it needs no pivoting.
"""

import numpy as np

from nprim_models.geometry import Array, compiled
from nprim_models.piecewise import Piecewise


def through(start: Array, waypoints: Array, end: Array, durations_s: Array) -> Piecewise:
    """`start` and `end` are (s, 3): 3 gives the least jerk, and 4 the least snap."""
    coefficients, _ = solve(start, waypoints, end, durations_s)
    return Piecewise(coefficients, np.append(0.0, np.cumsum(durations_s)))


@compiled
def basis(out: Array, time_s: float, order: int) -> None:
    """What each coefficient contributes to this derivative at this time."""
    term = 1.0
    for power in range(2, order + 1):
        term *= power
    out[:order] = 0.0
    for power in range(order, len(out)):
        out[power] = term
        term *= time_s * (power + 1) / (power + 1 - order)


@compiled
def _order_of_row(row: int, s: int, is_last: bool) -> int:
    """Of the rows at a piece's end: continuity from order s up, the waypoint, and continuity below s."""
    return row if is_last else row + s if row < s - 1 else max(row - s, 0)


@compiled
def solve(start: Array, waypoints: Array, end: Array, durations_s: Array) -> tuple[Array, Array]:
    """The coefficients (pieces, 2s, 3), and the system's factors."""
    s, pieces = len(start), len(durations_s)
    n = 2 * s
    matrix, values, at_zero = np.zeros((n * pieces, n * pieces)), np.zeros((n * pieces, 3)), np.empty(n)
    for order in range(s):
        basis(matrix[order, :n], 0.0, order)
    values[:s], values[-s:] = start, end
    for piece in range(pieces):
        is_last = piece == pieces - 1
        for row in range(s if is_last else n):
            order, line = _order_of_row(row, s, is_last), n * piece + s + row
            basis(matrix[line, n * piece : n * piece + n], durations_s[piece], order)
            if not is_last and row == s - 1:
                values[line] = waypoints[piece]
            elif not is_last:
                basis(at_zero, 0.0, order)
                matrix[line, n * piece + n + order] = -at_zero[order]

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
        for axis in range(3):
            values[k, axis] /= factors[k, k] if transposed else 1.0
            for i in range(k + 1, min(k + band + 1, size)):
                values[i, axis] -= (factors[k, i] if transposed else factors[i, k]) * values[k, axis]
    for k in range(size - 1, -1, -1):
        for axis in range(3):
            values[k, axis] /= 1.0 if transposed else factors[k, k]
            for i in range(max(k - band, 0), k):
                values[i, axis] -= (factors[k, i] if transposed else factors[i, k]) * values[k, axis]


@compiled
def pull_back(
    factors: Array, coefficients: Array, durations_s: Array, by_coefficient: Array, by_duration: Array
) -> Array:
    """Completes a cost's gradient by duration, and gives that by each row's value.

    Those rows are the start's first, the end's last, and waypoint i at 2s(i + 1) - 1.
    """
    pieces, n, _ = coefficients.shape
    adjoint, weights = by_coefficient.reshape(pieces * n, 3).copy(), np.empty(n)
    _substitute(factors, adjoint, n, True)
    for piece in range(pieces):
        is_last = piece == pieces - 1
        for row in range(n // 2 if is_last else n):
            basis(weights, durations_s[piece], _order_of_row(row, n // 2, is_last) + 1)
            for power in range(n):
                for axis in range(3):
                    change = weights[power] * coefficients[piece, power, axis]
                    by_duration[piece] -= adjoint[n * piece + n // 2 + row, axis] * change
    return adjoint

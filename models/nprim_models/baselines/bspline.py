"""Cubic B-splines, as EGO-Planner and Fast-Planner use them. Limits hold on each axis, not on the norm."""

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.trajectory import Piecewise


def fit(samples: Array, span_s: float, ends: Array) -> Array:
    """Fit control points by least squares. `ends` is (4, 3): the first and last velocity, then acceleration."""
    count, rows = len(samples), np.arange(len(samples))
    matrix = np.zeros((count + 4, count + 2))
    matrix[rows, rows], matrix[rows, rows + 1], matrix[rows, rows + 2] = 1 / 6, 4 / 6, 1 / 6
    matrix[count, :3] = matrix[count + 1, -3:] = np.array([-1, 0, 1]) / (2 * span_s)
    matrix[count + 2, :3] = matrix[count + 3, -3:] = np.array([1, -2, 1]) / span_s**2
    return np.ascontiguousarray(np.linalg.solve(matrix.T @ matrix, matrix.T @ np.vstack([samples, ends])))


def uniform_knots(points: Array, span_s: float) -> Array:
    return span_s * (np.arange(len(points) + 4) - 3.0)


def curve(points: Array, knots_s: Array) -> Piecewise:
    """Return the spline as a piecewise polynomial."""
    return Piecewise(_coefficients(points, knots_s), knots_s[3:-3] - knots_s[3])


@compiled
def rates(points: Array, knots_s: Array) -> tuple[Array, Array]:
    """Return the control points of the velocity and of the acceleration."""
    velocities = 3 * (points[1:] - points[:-1]) / (knots_s[4:-1] - knots_s[1:-4]).reshape(-1, 1)
    return velocities, 2 * (velocities[1:] - velocities[:-1]) / (knots_s[4:-2] - knots_s[2:-4]).reshape(-1, 1)


@compiled
def _coefficients(points: Array, knots_s: Array) -> Array:
    (velocities, accelerations), out = rates(points, knots_s), np.empty((len(points) - 3, 4, 3))
    for i in range(len(out)):
        t1, t2, t3, t4, t5 = knots_s[i + 1], knots_s[i + 2], knots_s[i + 3], knots_s[i + 4], knots_s[i + 5]
        share = (t3 - t2) / (t4 - t2)
        for axis in range(3):
            before = points[i, axis] + (t3 - t1) / (t4 - t1) * (points[i + 1, axis] - points[i, axis])
            after = points[i + 1, axis] + (t3 - t2) / (t5 - t2) * (points[i + 2, axis] - points[i + 1, axis])
            out[i, 0, axis] = before + share * (after - before)
            out[i, 1, axis] = velocities[i, axis] + share * (velocities[i + 1, axis] - velocities[i, axis])
            out[i, 2, axis] = accelerations[i, axis] / 2
            out[i, 3, axis] = (accelerations[i + 1, axis] - accelerations[i, axis]) / (6 * (t4 - t3))
    return out


@compiled
def smoothness_cost(points: Array, weight: float, gradient: Array) -> float:
    """Return the sum of squared third differences. Like each cost term, it adds to `gradient`."""
    total = 0.0
    for i in range(len(points) - 3):
        for axis in range(3):
            jerk = points[i + 3, axis] - 3 * points[i + 2, axis] + 3 * points[i + 1, axis] - points[i, axis]
            total += jerk**2
            gradient[i, axis] -= 2 * weight * jerk
            gradient[i + 1, axis] += 6 * weight * jerk
            gradient[i + 2, axis] -= 6 * weight * jerk
            gradient[i + 3, axis] += 2 * weight * jerk
    return weight * total


@compiled
def feasibility_cost(
    points: Array, span_s: float, limits: tuple[float, float], squared: bool, weight: float, gradient: Array
) -> float:
    """Return the squared excess of velocity and acceleration: of their squares for Fast, of their sizes for EGO."""
    total = 0.0
    for order in (1, 2):
        per = span_s if order == 1 else span_s * span_s
        scale = weight / span_s**2 if order == 1 and not squared else weight
        for i in range(len(points) - order):
            for axis in range(3):
                step = points[i + 1, axis] - points[i, axis]
                rate = (step if order == 1 else points[i + 2, axis] - points[i + 1, axis] - step) / per
                excess = rate**2 - limits[order - 1] ** 2 if squared else abs(rate) - limits[order - 1]
                if excess > 0:
                    total += scale * excess**2
                    slope = 2 * scale * excess * (2 * rate if squared else np.sign(rate)) / per
                    gradient[i + order, axis] += slope
                    gradient[i + order - 1, axis] -= order * slope
                    gradient[i, axis] += (order - 1) * slope
    return total

"""Fast-Planner's back end: smooth the spline away from obstacles, then stretch its knots where it is too fast."""

import math

import numpy as np

from nprim_models.baselines.bspline import feasibility_cost, rates, smoothness_cost
from nprim_models.baselines.fast.distance_field import interpolate
from nprim_models.baselines.lbfgs import copy_into, minimise
from nprim_models.baselines.voxels import Grid
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, norm, row_of

# The weights of the cost's terms are the authors'.
_SMOOTHNESS = 10.0
_DISTANCE = 5.0
_FEASIBILITY = 1e-5
_END = 0.01
_MEMORY = 16  # correction pairs of L-BFGS
_MAX_EVALUATIONS = 300  # of the cost; it stands for the authors' time limit
_PASSES = 3  # over the knots, to stretch them
_MAX_STRETCH = 1.1  # the factor by which a span may grow at a time
_SLACK = 1e-4  # the share by which a limit may be exceeded

Limits = tuple[float, float]
_Problem = tuple[Array, float, Limits, Array, Grid, float, Array]


@compiled
def cost_of(x: Array, gradient: Array, problem: _Problem) -> float:
    points, span_s, limits, field, grid, clearance_m, end = problem
    last = 3 + len(x) // 3
    copy_into(points[3:last], x)
    slopes = np.zeros_like(points)
    cost = smoothness_cost(points, _SMOOTHNESS, slopes) + feasibility_cost(
        points, span_s, limits, True, _FEASIBILITY, slopes
    )
    for i in range(3, last):
        distance_m, away = interpolate(field, grid.origin, grid.cell_m, row_of(points, i))
        if distance_m < clearance_m:
            cost += _DISTANCE * (distance_m - clearance_m) ** 2
            for axis in range(3):
                slopes[i, axis] += 2 * _DISTANCE * (distance_m - clearance_m) * away[axis] / max(norm(away), 1e-4)
    for axis in range(3):
        shift = (points[-3, axis] + 4 * points[-2, axis] + points[-1, axis]) / 6 - end[axis]
        cost += _END * shift**2
        slopes[-3, axis] += _END * shift / 3
        slopes[-2, axis] += 4 * _END * shift / 3
        slopes[-1, axis] += _END * shift / 3
    copy_into(gradient, slopes[3:last])
    return cost


@compiled
def optimise(
    points: Array, span_s: float, limits: Limits, field: Array, grid: Grid, clearance_m: float, is_end_fixed: bool
) -> None:
    """Optimise the free control points in place."""
    last = len(points) - 3 * is_end_fixed
    x, end = points[3:last].copy().ravel(), (points[-3] + 4 * points[-2] + points[-1]) / 6
    problem = (points, span_s, limits, field, grid, clearance_m, end)
    minimise(cost_of, x, problem, _MEMORY, _MAX_EVALUATIONS, 1e-6, 1e-7)
    points[3:last] = x.reshape(-1, 3)


@compiled
def stretch(points: Array, knots_s: Array, limits: Limits) -> None:
    """Lengthen the knot spans in place where a limit is exceeded. The result is used even if it is still too fast."""
    for _ in range(_PASSES):
        for i in range(len(points) - 1):
            excess = np.abs(rates(points, knots_s)[0][i]).max() / limits[0]
            if excess > 1 + _SLACK:
                _lengthen(
                    knots_s, i + 1, 3, (min(excess + _SLACK, _MAX_STRETCH) - 1) * (knots_s[i + 4] - knots_s[i + 1]) / 3
                )
        for i in range(len(points) - 2):
            excess = math.sqrt(np.abs(rates(points, knots_s)[1][i]).max() / limits[1])
            if excess > 1 + _SLACK:
                added_s = (min(excess + _SLACK, _MAX_STRETCH) - 1) * (knots_s[i + 4] - knots_s[i + 2]) / 2
                _lengthen(knots_s, 1 if i in (1, 2) else i + 2, 4 if i in (1, 2) else 2, added_s)


@compiled
def _lengthen(knots_s: Array, first: int, spans: int, added_s: float) -> None:
    for knot in range(first + 1, len(knots_s)):
        knots_s[knot] += added_s * min(knot - first, spans)

"""EGO's two optimisations: rebounding from obstacles, and refitting after time was stretched."""

import numpy as np

from nprim_models.baselines.bspline import feasibility_cost, smoothness_cost
from nprim_models.baselines.ego.anchors import Anchors, new_stretches, plane_of
from nprim_models.baselines.lbfgs import copy_into, minimise
from nprim_models.baselines.voxels import Grid
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, dot, minus, norm, plus, row_of, times

# All are the authors' values, except the budget of evaluations.
COLLISION_WEIGHT = 0.5
_FEASIBILITY_WEIGHT = 0.1
_MEMORY = 16  # correction pairs of L-BFGS
_MAX_EVALUATIONS = 300  # of the cost, in one optimisation
_SMOOTH_ENOUGH = 0.1  # smoothness cost per control point, below which it looks for new collisions
_FIRST_CHECK = 4  # evaluations before it first looks
_ALONG_SHARE = 1 / 25  # the weight of an error along the curve, against one across it

Limits = tuple[float, float]
_Rebound = tuple[Array, float, Limits, Grid, Anchors, float, float, Array]
_Refit = tuple[Array, float, Limits, Array]


@compiled
def rebound_cost(x: Array, gradient: Array, problem: _Rebound) -> float:
    points, span_s, limits, grid, anchors, clearance_m, weight, evaluations = problem
    copy_into(points[3:-3], x)
    slopes = np.zeros_like(points)
    cost = smoothness_cost(points, 1.0, slopes)
    evaluations[0] += 1
    is_checked = evaluations[0] > _FIRST_CHECK and cost / (len(points) - 6) < _SMOOTH_ENOUGH
    if is_checked and len(new_stretches(grid, points, anchors)):
        return -np.inf
    for i in range(3, len(points) - 3):
        for j in range(anchors.counts[i]):
            surface, out = plane_of(anchors.planes, i, j)
            lack, s = clearance_m - dot(minus(row_of(points, i), surface), out), clearance_m
            if lack > 0:
                cost += weight * (lack**3 if lack < s else 3 * s * lack**2 - 3 * s**2 * lack + s**3)
                for axis in range(3):
                    slopes[i, axis] -= weight * (3 * lack**2 if lack < s else 6 * s * lack - 3 * s**2) * out[axis]
    cost += feasibility_cost(points, span_s, limits, False, _FEASIBILITY_WEIGHT, slopes)
    copy_into(gradient, slopes[3:-3])
    return cost


@compiled
def rebound(
    points: Array, span_s: float, limits: Limits, grid: Grid, anchors: Anchors, clearance_m: float, weight: float
) -> bool:
    """Optimise the free control points in place. Returns False if it stopped at a collision that needs new anchors."""
    x, problem = points[3:-3].copy().ravel(), (points, span_s, limits, grid, anchors, clearance_m, weight, np.zeros(1))
    converged = minimise(rebound_cost, x, problem, _MEMORY, _MAX_EVALUATIONS, 0.01, 0.0) > -np.inf
    points[3:-3] = x.reshape(-1, 3)
    return converged


@compiled
def refit_cost(x: Array, gradient: Array, problem: _Refit) -> float:
    points, span_s, limits, knots = problem
    copy_into(points[3:-3], x)
    slopes = np.zeros_like(points)
    cost = smoothness_cost(points, 1.0, slopes) + feasibility_cost(
        points, span_s, limits, False, _FEASIBILITY_WEIGHT, slopes
    )
    for i in range(1, len(knots) - 1):
        place = plus(plus(row_of(points, i), 4.0, row_of(points, i + 1)), 1.0, row_of(points, i + 2))
        error = minus(times(1 / 6, place), row_of(knots, i))
        tangent = minus(row_of(knots, i + 1), row_of(knots, i - 1))
        tangent = times(1 / max(norm(tangent), 1e-9), tangent)
        weighted = plus(error, (_ALONG_SHARE - 1) * dot(error, tangent), tangent)
        cost += dot(error, weighted)
        for axis in range(3):
            slopes[i, axis] += weighted[axis] / 3
            slopes[i + 1, axis] += 4 * weighted[axis] / 3
            slopes[i + 2, axis] += weighted[axis] / 3
    copy_into(gradient, slopes[3:-3])
    return cost


@compiled
def refit(points: Array, span_s: float, limits: Limits) -> None:
    """Optimise the free control points in place, for smoothness and feasibility near their present curve."""
    x = points[3:-3].copy().ravel()
    problem = points, span_s, limits, (points[:-2] + 4 * points[1:-1] + points[2:]) / 6
    minimise(refit_cost, x, problem, _MEMORY, _MAX_EVALUATIONS, 0.001, 0.0)
    points[3:-3] = x.reshape(-1, 3)

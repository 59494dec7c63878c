"""Convex polytopes, as rows (n, b) with unit n, inside which n . x <= b; and CIRI, which grows one round a line."""

import math

import numpy as np

from nprim_models.baselines.lbfgs import minimise
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    Vector,
    cross,
    dot,
    minus,
    norm,
    plus,
    row_of,
    store,
    times,
    unrotate,
    vector_at,
)

_SHORTEST_SEED_M = 0.1  # a shorter seed line counts as a point
_SLACK_M = 0.01  # by which a point may be nearer to the seed than the aircraft's radius
_TOUCH_WEIGHT = 1e3  # of the penalty on an ellipsoid that crosses a face
_HINGE = 0.01  # the width over which `hinge` is smoothed


@compiled
def hinge(excess: float) -> tuple[float, float]:
    """Return a smoothed max(excess, 0), and its derivative."""
    if excess <= 0:
        return 0.0, 0.0
    if excess >= _HINGE:
        return excess - _HINGE / 2, 1.0
    share = excess / _HINGE
    return (_HINGE - excess / 2) * share**3, 3 * share**2 - 2 * share**3


@compiled
def depth_m(planes: Array, point: Vector) -> float:
    """Return how far inside a polytope a point is. It is negative outside."""
    smallest_m = np.inf
    for face in range(len(planes)):
        smallest_m = min(smallest_m, planes[face, 3] - dot(row_of(planes, face), point))
    return smallest_m


@compiled
def _solve_in_place(matrix: Array, values: Array) -> None:
    """Solve a small positive definite system, leaving the solution in `values`."""
    for k in range(len(values)):
        for i in range(len(values)):
            if i != k:
                share = matrix[i, k] / matrix[k, k]
                values[i] -= share * values[k]
                for j in range(len(values)):
                    matrix[i, j] -= share * matrix[k, j]
    for k in range(len(values)):
        values[k] /= matrix[k, k]


@compiled
def inscribed_ball(planes: Array, near: Vector) -> Array:
    """Return the centre and radius of the largest ball inside, by a barrier method. An empty polytope's is negative."""
    ball, sharpness = np.array([*near, depth_m(planes, near) - 1]), 3.0
    hessian, step = np.empty((4, 4)), np.empty(4)
    for _ in range(150):
        hessian[:], step[:], step[3] = 0.0, 0.0, sharpness
        for face in range(len(planes)):
            normal = row_of(planes, face)
            slack, row = planes[face, 3] - dot(normal, vector_at(ball, 0)) - ball[3], (*normal, 1.0)
            for i in range(4):
                step[i] -= row[i] / slack
                for j in range(i + 1):
                    hessian[i, j] = hessian[j, i] = hessian[i, j] + row[i] * row[j] / slack**2
        slope, last_slope = vector_at(step, 0), step[3]
        _solve_in_place(hessian, step)
        decrement = math.sqrt(max(dot(slope, vector_at(step, 0)) + last_slope * step[3], 0.0))
        for i in range(4):
            ball[i] += step[i] / (1 + decrement)
        if decrement < 0.3:
            if sharpness > 2000:
                break
            sharpness *= 6
    ball[3] = depth_m(planes, vector_at(ball, 0))
    return ball


@compiled
def ellipsoid_cost(x: Array, gradient: Array, planes: Array) -> float:
    """An ellipsoid is a centre and a triangular matrix. Its volume counts for it, and crossing a face against it."""
    a, b, c = math.exp(x[3]), math.exp(x[4]), math.exp(x[5])
    cost, gradient[:], gradient[3:6] = -x[3] - x[4] - x[5], 0.0, -1.0
    for face in range(len(planes)):
        n = row_of(planes, face)
        u = (a * n[0] + x[6] * n[1] + x[7] * n[2], b * n[1] + x[8] * n[2], c * n[2])
        value, slope = hinge(norm(u) + dot(n, vector_at(x, 0)) - planes[face, 3])
        if slope:
            cost, u = cost + _TOUCH_WEIGHT * value, times(1 / norm(u), u)
            parts = (*n, u[0] * a * n[0], u[1] * b * n[1], u[2] * c * n[2], u[0] * n[1], u[0] * n[2], u[1] * n[2])
            for i in range(9):
                gradient[i] += _TOUCH_WEIGHT * slope * parts[i]
    return cost


@compiled
def _largest_ellipsoid(planes: Array, ball: Array) -> tuple[Vector, Array]:
    """Return the inscribed ellipsoid's centre, and the matrix that takes it to the unit ball."""
    x = np.zeros(9)
    x[3:6] = math.log(ball[3])
    centred = planes.copy()
    for plane in centred:
        plane[3] -= dot(vector_at(plane, 0), vector_at(ball, 0))
    minimise(ellipsoid_cost, x, centred, 18, 300, 0.0, 1e-4)
    a, b, c = math.exp(x[3]), math.exp(x[4]), math.exp(x[5])
    inverse = [
        [1 / a, 0.0, 0.0],
        [-x[6] / (a * b), 1 / b, 0.0],
        [(x[6] * x[8] - b * x[7]) / (a * b * c), -x[8] / (b * c), 1 / c],
    ]
    return plus(vector_at(ball, 0), 1.0, vector_at(x, 0)), np.array(inverse)


@compiled
def _apply(matrix: Array, v: Vector) -> Vector:
    return dot(row_of(matrix, 0), v), dot(row_of(matrix, 1), v), dot(row_of(matrix, 2), v)


@compiled
def _first_ellipsoid(points: Array, start: Vector, end: Vector) -> tuple[Vector, Array]:
    """Return an ellipsoid along the seed, with its two short axes shrunk until it holds no point."""
    centre, half_m, inverse = times(0.5, plus(start, 1.0, end)), norm(minus(end, start)) / 2, np.eye(3)
    if 2 * half_m < _SHORTEST_SEED_M:
        return centre, inverse
    along = times(0.5 / half_m, minus(end, start))
    aside = cross(along, (0.0, 0.0, 1.0) if abs(along[2]) < 0.9 else (1.0, 0.0, 0.0))
    width_m = height_m = half_m
    for i in range(len(points)):
        offset = minus(row_of(points, i), centre)
        across, remaining = plus(offset, -dot(offset, along), along), 1 - (dot(offset, along) / half_m) ** 2
        if remaining > 0 and norm(across) < width_m * math.sqrt(remaining):
            width_m, aside = norm(across) / math.sqrt(remaining), across
    aside = times(1 / norm(aside), aside)
    above = cross(along, aside)
    for i in range(len(points)):
        offset = minus(row_of(points, i), centre)
        remaining = 1 - (dot(offset, along) / half_m) ** 2 - (dot(offset, aside) / width_m) ** 2
        if remaining > 1e-9:
            height_m = min(height_m, max(width_m, abs(dot(offset, above)) / math.sqrt(remaining)))
    store(inverse.ravel(), 0, (*times(1 / half_m, along), *times(1 / width_m, aside), *times(1 / height_m, above)))
    return centre, inverse


@compiled
def _from_seed(point: Vector, start: Vector, end: Vector) -> Vector:
    along, offset = minus(end, start), minus(point, start)
    return plus(offset, -min(1.0, max(0.0, dot(offset, along) / max(dot(along, along), 1e-18))), along)


@compiled
def _normal(point: Vector, radius_m: float, centre: Vector, inverse: Array, start: Vector, end: Vector) -> Vector:
    """Return the normal of the plane that touches the point's sphere nearest to the ellipsoid, and spares the seed."""
    normal, transposed = times(1 / norm(minus(point, centre)), minus(point, centre)), inverse.T
    for _ in range(8):
        outward = _apply(transposed, _apply(inverse, minus(plus(point, -radius_m, normal), centre)))
        normal = plus(normal, 1 / max(norm(outward), 1e-12), outward)
        normal = times(1 / max(norm(normal), 1e-12), normal)
    for tip in (start, end):
        offset = minus(point, tip)
        if dot(normal, offset) < radius_m < norm(offset):  # so it turns until it passes through that tip
            toward, cosine = times(1 / norm(offset), offset), radius_m / norm(offset)
            across = plus(normal, -dot(normal, toward), toward)
            normal = plus(times(cosine, toward), math.sqrt(1 - cosine**2) / max(norm(across), 1e-12), across)
    if min(dot(normal, minus(point, start)), dot(normal, minus(point, end))) > radius_m - 1e-6:
        return normal
    return times(1 / norm(_from_seed(point, start, end)), _from_seed(point, start, end))


@compiled
def grow(points: Array, box: Array, start: Vector, end: Vector, radius_m: float) -> Array:
    """Return a polytope in the box that holds the seed and clears every point. It is empty if one is too near."""
    planes, ranks = np.zeros((6 + len(points), 4)), np.empty(len(points))
    for axis in range(3):
        planes[axis, axis], planes[axis, 3] = -1.0, -box[0, axis]
        planes[3 + axis, axis], planes[3 + axis, 3] = 1.0, box[1, axis]
    for i in range(len(points)):
        if norm(_from_seed(row_of(points, i), start, end)) < radius_m - _SLACK_M:
            return planes[:0]
    (centre, inverse), count = _first_ellipsoid(points, start, end), 6
    for is_refined in (False, True):
        if is_refined:
            ball = inscribed_ball(planes[:count], centre)
            if ball[3] <= 1e-3 or not len(points):
                break
            centre, inverse = _largest_ellipsoid(planes[:count], ball)
        axes = row_of(inverse, 0), row_of(inverse, 1), row_of(inverse, 2)
        for i in range(len(points)):
            ranks[i] = norm(unrotate(axes, minus(row_of(points, i), centre)))
        count, inside = 6, np.arange(len(points))
        while len(inside):
            nearest, left = inside[0], 0
            for j in inside:
                nearest = j if ranks[j] < ranks[nearest] else nearest
            point = row_of(points, nearest)
            normal = _normal(point, radius_m, centre, inverse, start, end)
            store(planes[count], 0, (*normal, dot(normal, point) - radius_m))
            for j in inside:
                inside[left] = j
                left += dot(normal, minus(row_of(points, int(j)), point)) < -1e-6
            count, inside = count + 1, inside[:left]
    return planes[:count]

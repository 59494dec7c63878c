"""The expert's hot path.

Six boundary conditions fix a quintic, so the paper's QP has one feasible point at most, and every primitive is
`drift(t) + blend(t) * end`, where the drift depends on the start alone and the blend on time alone.
"""

import math

import numpy as np

from nprim_models.core.blocks import along, as_columns, columns, squared_length
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, row_of
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, aligned, count_of, fma, load, minimum, save, squeeze
from nprim_models.primitives.library import (
    CLEARANCE_CAP_M,
    COLLISION_STEPS,
    COST_STEPS,
    LIMIT_SAMPLES,
    Expert,
    Labels,
    Problem,
)
from nprim_models.trajectory import coefficients_to_rest


def label(expert: Expert, problem: Problem) -> Labels:
    library = expert.library
    ends = library.end_points_V
    basis = _basis(problem.start, library.duration_s)
    clearance_m = _clearances(basis, library.duration_s, ends, library.radius_m, problem.points, problem.walls)
    return Labels(
        feasible=_feasible(basis, library.duration_s, ends, library.max_velocity_mps, library.max_acceleration_mps2),
        safe=clearance_m >= expert.safe_m,
        clearance_m=clearance_m,
        cost=_costs(basis, library.duration_s, ends, problem.goal, expert.target_weight, expert.length_weight),
    )


@compiled
def _basis(start: Array, duration_s: float) -> Array:
    """(6, 4) polynomial coefficients: the drift's x, y and z, then the blend."""
    drift = coefficients_to_rest(start, np.zeros(3), duration_s)
    blend = coefficients_to_rest(np.zeros((3, 3)), np.ones(3), duration_s)
    basis = np.empty((6, 4))
    for row in range(6):
        basis[row, 0], basis[row, 1], basis[row, 2] = drift[row, 0], drift[row, 1], drift[row, 2]
        basis[row, 3] = blend[row, 0]
    return basis


@compiled
def _tabulate(basis: Array, duration_s: float, samples: int, derivative: int) -> Array:
    """(samples, 4): a derivative of the basis at evenly spaced times, both ends included."""
    table = np.zeros((samples, 4))
    for row in range(6 - derivative):
        factor = 1.0
        for order in range(derivative):
            factor *= 5 - row - order
        for k in range(samples):
            for column in range(4):
                table[k, column] = table[k, column] * (duration_s * k / (samples - 1)) + factor * basis[row, column]
    return table


@compiled
def _feasible(basis: Array, duration_s: float, ends: Array, max_velocity: float, max_acceleration: float) -> Array:
    feasible, ends_by_axis = np.ones(len(ends), np.bool_), ends.T.copy()
    for derivative in range(1, 3):
        limit = max_velocity if derivative == 1 else max_acceleration
        table = _tabulate(basis, duration_s, LIMIT_SAMPLES, derivative)
        peaks = np.zeros(len(ends))
        for k, axis in np.ndindex(LIMIT_SAMPLES, 3):
            drift, blend = table[k, axis], table[k, 3]
            for i in range(len(ends)):
                peaks[i] = max(peaks[i], abs(drift + blend * ends_by_axis[axis, i]))
        feasible &= peaks <= limit
    return feasible


@compiled
def _costs(
    basis: Array, duration_s: float, ends: Array, goal: Array, target_weight: float, length_weight: float
) -> Array:
    table = _tabulate(basis, duration_s, COST_STEPS + 1, 0)
    goal_m = math.sqrt(goal[0] ** 2 + goal[1] ** 2 + goal[2] ** 2)
    costs = np.empty(len(ends))
    for i in range(len(ends)):
        length, nearest, to_goal = 0.0, goal_m, goal_m
        x = y = z = 0.0
        for k in range(1, COST_STEPS + 1):
            last_x, last_y, last_z = x, y, z
            x = table[k, 0] + table[k, 3] * ends[i, 0]
            y = table[k, 1] + table[k, 3] * ends[i, 1]
            z = table[k, 2] + table[k, 3] * ends[i, 2]
            length += math.sqrt((x - last_x) ** 2 + (y - last_y) ** 2 + (z - last_z) ** 2)
            to_goal = math.sqrt((x - goal[0]) ** 2 + (y - goal[1]) ** 2 + (z - goal[2]) ** 2)
            nearest = min(nearest, to_goal)
        out_of_reach = goal_m > math.sqrt(x * x + y * y + z * z)
        costs[i] = target_weight * (to_goal if out_of_reach else nearest) + length_weight * length
    return costs


@compiled
def _clearances(basis: Array, duration_s: float, ends: Array, radius_m: float, points: Array, walls: Array) -> Array:
    table, rearmost_end = _tabulate(basis, duration_s, COLLISION_STEPS + 1, 0), ends[:, 0].min()
    all_points, all_ends = as_columns(points, (0.0, 0.0, 0.0)), as_columns(ends, (0.0, 0.0, 0.0))
    near, squared = aligned(4, len(points) + SIMD_WIDTH), aligned(1, len(ends))
    inside_m = np.full_like(squared, CLEARANCE_CAP_M)
    squared[:] = CLEARANCE_CAP_M**2
    for k in range(len(table)):
        drift, blend = row_of(table, k), table[k, 3]
        count = _near_shell(all_points, drift, blend, radius_m, rearmost_end, near)
        for first in range(0, len(ends), SIMD_WIDTH):
            end, best = columns(all_ends, first), load(squared, (0, first))
            for pair in range(count // 2 + 1):  # two at a time, since each minimum waits for the last
                j = 2 * pair
                best = minimum(best, minimum(_squared(near, j, end), _squared(near, j + 1, end)))
            save(squared, (0, first), best)
            for w in range(len(walls)):
                depth_m = fma(along(row_of(walls, w), end), blend, dot(row_of(walls, w), drift) + walls[w, 3])
                save(inside_m, (0, first), minimum(depth_m, load(inside_m, (0, first))))
    return np.array([min(math.sqrt(max(squared[0, i], 0.0)), inside_m[0, i]) for i in range(len(ends))])


@compiled
def _near_shell(points: Array, drift: Vector, blend: float, radius_m: float, rearmost_end: float, near: Array) -> int:
    """At one instant all primitives lie on a sphere round the drift, and only points near that shell can matter.

    For each, `near` gets a column (a, b) such that a . end + b is its squared distance from that primitive.
    """
    inner, outer = max(0.0, blend * radius_m - CLEARANCE_CAP_M) ** 2, (blend * radius_m + CLEARANCE_CAP_M) ** 2
    count = 0
    for first in range(0, points.shape[1], SIMD_WIDTH):
        x, y, z = columns(points, first)
        offset = x - drift[0], y - drift[1], z - drift[2]
        squared = squared_length(offset)
        matters = (offset[0] >= blend * rearmost_end - CLEARANCE_CAP_M) & (squared >= inner) & (squared <= outer)
        for axis in range(3):
            save(near, (axis, count), squeeze(-2 * blend * offset[axis], matters))
        save(near, (3, count), squeeze(squared + (blend * radius_m) ** 2, matters))
        count += count_of(matters)
    near[:3, count : count + 2], near[3, count : count + 2] = 0.0, np.inf
    return count


@inlined
def _squared(near: Array, j: int, end: SimdVector) -> SimdVector:
    return fma(near[0, j], end[0], fma(near[1, j], end[1], fma(near[2, j], end[2], near[3, j])))


@compiled
def positions(starts: Array, duration_s: float, ends: Array, times_s: Array) -> Array:
    """(b, n, 3): from each of b starts, where the primitive to each of its n ends is at its own time."""
    places = np.zeros(ends.shape)
    for sample in range(len(starts)):
        basis = _basis(starts[sample], duration_s)
        for i in range(ends.shape[1]):
            for row in range(6):
                for axis in range(3):
                    coefficient = basis[row, axis] + basis[row, 3] * ends[sample, i, axis]
                    places[sample, i, axis] = places[sample, i, axis] * times_s[sample, i] + coefficient
    return places


@compiled
def distances(starts: Array, duration_s: float, ends: Array, points: Array) -> Array:
    """(b, n, m): from each of b starts, how near the primitive to each of m ends comes to each of its n points."""
    squared = np.full((len(starts), points.shape[1], len(ends)), np.inf, np.float32)
    xs, ys, zs = ends[:, 0].astype(np.float32), ends[:, 1].astype(np.float32), ends[:, 2].astype(np.float32)
    for sample in range(len(starts)):
        table = _tabulate(_basis(starts[sample], duration_s), duration_s, 2 * COLLISION_STEPS + 1, 0)
        for j in range(points.shape[1]):
            nearest, point = squared[sample, j], points[sample, j]
            for k in range(len(table)):
                x, y = np.float32(point[0] - table[k, 0]), np.float32(point[1] - table[k, 1])
                z, blend = np.float32(point[2] - table[k, 2]), np.float32(table[k, 3])
                for i in range(len(ends)):
                    dx, dy, dz = blend * xs[i] - x, blend * ys[i] - y, blend * zs[i] - z
                    nearest[i] = min(nearest[i], dx * dx + dy * dy + dz * dz)
    return np.sqrt(squared)

"""The expert's default solver, which labels every primitive in closed form.

Six boundary conditions fix a quintic, so the paper's QP has one feasible point at most, and every primitive is
`drift(t) + blend(t) * end`, where the drift depends on the start alone and the blend on time alone.
"""

import math
from typing import Any

import numpy as np

from nprim_models.core.blocks import as_columns
from nprim_models.core.compiling import borrowing, compiled, fused_single, inlined
from nprim_models.core.geometry import Array, Vector, dot, row_of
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

_BATCH = 1024  # points that are gathered before their distances are taken; they fit the first-level cache
_PADDING = 64  # a batch is padded to a multiple of this, so that the vectorised loop has no scalar remainder


def label(expert: Expert, problem: Problem) -> Labels:
    """Find the feasibility, clearance and cost of every primitive in the expert's library."""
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
    """Return whether each primitive keeps the limits on velocity and acceleration, on every axis."""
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
    """Return each primitive's cost, by the paper's equations 5 to 7."""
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
    """Return each primitive's distance to the nearest point or wall, up to CLEARANCE_CAP_M.

    The inner loops are in single precision and have no branches, so that LLVM vectorises them.
    """
    table, rearmost_end = _tabulate(basis, duration_s, COLLISION_STEPS + 1, 0), ends[:, 0].min()
    all_points, all_ends = as_columns(points, (0.0, 0.0, 0.0)), as_columns(ends, (0.0, 0.0, 0.0))
    squared = np.full(all_ends.shape[1], CLEARANCE_CAP_M**2, np.float32)
    inside_m = np.full(all_ends.shape[1], CLEARANCE_CAP_M, np.float32)
    capacity = all_points.shape[1] + _BATCH + _PADDING
    near, count = np.empty((4, capacity), np.float32), 0
    flags, indices = np.empty(all_points.shape[1], np.uint8), np.empty(capacity, np.uint32)
    for k in range(len(table)):
        drift, blend = row_of(table, k), table[k, 3]
        found = _near_shell(all_points, drift, blend, radius_m, rearmost_end, flags, indices)
        _write_terms(all_points, indices[:found], drift, blend, radius_m, near, count)
        count += found
        if count > _BATCH or k == len(table) - 1:
            _lower_to_nearest(squared, all_ends, len(ends), near, count)
            count = 0
        for w in range(len(walls)):
            normal, offset_m = row_of(walls, w), dot(row_of(walls, w), drift) + walls[w, 3]
            for i in range(len(inside_m)):
                depth_m = fused_single(_dot_single(normal, _column(all_ends, i)), blend, offset_m)
                inside_m[i] = depth_m if depth_m < inside_m[i] else inside_m[i]
    return np.array([min(math.sqrt(max(squared[i], 0.0)), inside_m[i]) for i in range(len(ends))])


@borrowing
def _near_shell(
    points: Array, drift: Vector, blend: float, radius_m: float, rearmost_end: float, flags: Array, indices: Array
) -> int:
    """Write the indices of the points that can matter at one instant, and return their number.

    At that instant all primitives lie on a sphere round the drift, so only points near that shell can matter.
    """
    inner = np.float32(max(0.0, blend * radius_m - CLEARANCE_CAP_M) ** 2)
    outer = np.float32((blend * radius_m + CLEARANCE_CAP_M) ** 2)
    rearmost = np.float32(blend * rearmost_end - CLEARANCE_CAP_M)
    for j in range(len(flags)):
        offset = _offset(_column(points, j), drift)
        squared = _dot_single(offset, offset)
        flags[j] = (offset[0] >= rearmost) & (squared >= inner) & (squared <= outer)
    count = np.uint64(0)
    for word, eight_flags in enumerate(flags.view(np.uint64)):
        if eight_flags:  # neighbours in the cloud are mostly alike, so most words are zero
            for j in range(8):
                indices[count] = 8 * word + j
                count += (eight_flags >> np.uint64(8 * j)) & np.uint64(1)
    return np.int64(count)  # type: ignore[return-value]


@compiled
def _write_terms(
    points: Array, indices: Array, drift: Vector, blend: float, radius_m: float, near: Array, first: int
) -> None:
    """For each point, write a column (a, b) such that a . end + b is its squared distance from that primitive."""
    xs, ys, zs, constants = near[0, first:], near[1, first:], near[2, first:], near[3, first:]
    for i in range(len(indices)):
        xs[i], ys[i], zs[i] = _column(points, indices[i])
    scale, shell_squared = np.float32(-2 * blend), np.float32((blend * radius_m) ** 2)
    for i in range(len(indices)):
        x, y, z = offset = _offset((xs[i], ys[i], zs[i]), drift)
        xs[i], ys[i], zs[i], constants[i] = scale * x, scale * y, scale * z, _dot_single(offset, offset) + shell_squared


@borrowing
def _lower_to_nearest(squared: Array, ends: Array, end_count: int, near: Array, count: int) -> None:
    """Lower each end's squared distance to the minimum over the first `count` columns of `near`.

    LLVM vectorises a minimum of integers, and not one of floats. Floats from zero up are ordered as their bits are,
    and all that rounding takes below zero count as zero.
    """
    padded = -(-count // _PADDING) * _PADDING
    near[:3, count:padded], near[3, count:padded] = 0.0, np.inf
    bits = squared.view(np.int32)
    for i in range(0, end_count, 4):  # four ends share each load of a point
        ends_i = _column(ends, i), _column(ends, i + 1), _column(ends, i + 2), _column(ends, i + 3)
        a, b, c, d = bits[i], bits[i + 1], bits[i + 2], bits[i + 3]
        for j in range(padded):
            a, b = _lowered(a, near, j, ends_i[0]), _lowered(b, near, j, ends_i[1])
            c, d = _lowered(c, near, j, ends_i[2]), _lowered(d, near, j, ends_i[3])
        bits[i], bits[i + 1], bits[i + 2], bits[i + 3] = a, b, c, d


@inlined
def _lowered(bits: np.int32, near: Array, j: int, end: Vector) -> np.int32:
    squared = fused_single(near[2, j], end[2], near[3, j])
    squared = fused_single(near[0, j], end[0], fused_single(near[1, j], end[1], squared))
    own = np.float32(squared).view(np.int32)
    return np.int32(own if own < bits else bits)


@inlined
def _column(points: Array, index: int) -> Vector:
    return points[0, index], points[1, index], points[2, index]


@inlined
def _offset(point: Any, origin: Vector) -> Any:
    return point[0] - np.float32(origin[0]), point[1] - np.float32(origin[1]), point[2] - np.float32(origin[2])


@inlined
def _dot_single(a: Vector, b: Any) -> float:
    return fused_single(a[0], b[0], fused_single(a[1], b[1], np.float32(a[2]) * b[2]))

"""The expert as the paper states it: a QP for each primitive, and occupancy by voxel sets. It is the slow reference."""

import math
from functools import lru_cache

import numpy as np
import osqp
from scipy import sparse
from scipy.spatial import KDTree

from nprim_models.core.geometry import Array
from nprim_models.primitives.library import (
    CLEARANCE_CAP_M,
    COLLISION_STEPS,
    COST_STEPS,
    LIMIT_SAMPLES,
    Expert,
    Labels,
    Library,
    Problem,
)


def label(expert: Expert, problem: Problem) -> Labels:
    library = expert.library
    count = library.rows * library.columns
    labels = Labels(np.zeros(count, bool), np.zeros(count, bool), np.zeros(count), np.full(count, np.inf))
    grid = _voxel_grid(expert.voxel_m, library.radius_m + 1.0)
    occupied = grid.indices(problem.points)
    cloud = KDTree(problem.points)
    for index, end in enumerate(library.end_points_V):
        coefficients = solve(library, problem.start, end)
        if coefficients is None:
            continue
        path = _basis(np.linspace(0, library.duration_s, COLLISION_STEPS + 1), 0) @ coefficients
        inside_m = (path @ problem.walls[:, :3].T + problem.walls[:, 3]).min(initial=np.inf)
        labels.feasible[index] = True
        labels.safe[index] = inside_m >= expert.safe_m and grid.swept(path, expert.safe_m).isdisjoint(occupied)
        labels.clearance_m[index] = min(CLEARANCE_CAP_M, inside_m, cloud.query(path)[0].min())
        labels.cost[index] = _cost(expert, coefficients, problem.goal)
    return labels


def solve(library: Library, start: Array, end: Array) -> Array | None:
    """Solve the paper's equations 2 to 4. Returns (6, 3) coefficients, or None where the limits leave no solution."""
    jerk_cost, constraints, limits = _program(library)
    boundary = np.vstack([start, end, np.zeros((2, 3))])
    solver = osqp.OSQP()
    solver.setup(
        jerk_cost,
        np.zeros(18),
        constraints,
        np.vstack([boundary, -limits]).ravel("F"),
        np.vstack([boundary, limits]).ravel("F"),
        eps_abs=1e-7,
        eps_rel=1e-7,
        max_iter=20_000,
        verbose=False,
    )
    result = solver.solve(raise_error=False)
    return result.x.reshape(3, 6).T if result.info.status == "solved" else None


@lru_cache
def _program(library: Library) -> tuple[sparse.csc_matrix, sparse.csc_matrix, Array]:
    """Return the QP's cost matrix, constraint matrix and limits, which do not depend on the start or the end."""
    duration_s = library.duration_s
    nodes, weights = np.polynomial.legendre.leggauss(3)  # exact for squared jerk, a quartic
    jerk = _basis((nodes + 1) * duration_s / 2, 3)
    jerk_cost = jerk.T @ (jerk * weights[:, None]) * duration_s / 2
    checked = np.linspace(0, duration_s, LIMIT_SAMPLES)
    rows = [_basis(np.array([time_s]), order) for time_s in (0.0, duration_s) for order in range(3)]
    constraints = np.vstack([*rows, _basis(checked, 1), _basis(checked, 2)])
    limits = np.repeat([library.max_velocity_mps, library.max_acceleration_mps2], LIMIT_SAMPLES)
    return (
        sparse.csc_matrix(np.triu(np.kron(np.eye(3), 2 * jerk_cost))),
        sparse.csc_matrix(np.kron(np.eye(3), constraints)),
        np.tile(limits[:, None], 3),
    )


def _basis(times_s: Array, derivative: int) -> Array:
    """(n, 6): a derivative of the paper's beta(t)."""
    columns = [math.perm(power, derivative) * times_s ** max(0, power - derivative) for power in range(5, -1, -1)]
    return np.stack(columns, axis=1)


def _cost(expert: Expert, coefficients: Array, goal: Array) -> float:
    """Return the cost of the paper's equations 5 to 7."""
    path = _basis(np.linspace(0, expert.library.duration_s, COST_STEPS + 1), 0) @ coefficients
    to_goal = np.linalg.norm(path - goal, axis=1)
    target = to_goal[-1] if np.linalg.norm(goal) > np.linalg.norm(path[-1]) else to_goal.min()
    length = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    return float(expert.target_weight * target + expert.length_weight * length)


class _VoxelGrid:
    """A cube round the origin, its voxels' centres in a kd-tree."""

    def __init__(self, voxel_m: float, reach_m: float) -> None:
        self._voxel_m = voxel_m
        self._half = math.ceil(reach_m / voxel_m)
        self._shape = (2 * self._half,) * 3
        self._centres = KDTree((np.indices(self._shape).reshape(3, -1).T - self._half + 0.5) * voxel_m)

    def indices(self, points: Array) -> set[int]:
        cells = np.floor(points / self._voxel_m).astype(int) + self._half
        inside = ((cells >= 0) & (cells < 2 * self._half)).all(axis=1)
        return set(np.ravel_multi_index(tuple(cells[inside].T), self._shape).tolist())

    def swept(self, path: Array, radius_m: float) -> set[int]:
        return set().union(*self._centres.query_ball_point(path, radius_m))


_voxel_grid = lru_cache(_VoxelGrid)

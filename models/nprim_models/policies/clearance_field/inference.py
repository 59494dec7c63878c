"""`ClearanceField.forward` in compiled code, from a policy file's own weights and constants."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nprim_models.core.blocks import along, squared_length
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, row_of, times, vector_at
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, aligned, broadcast, load, minimum, save, smallest
from nprim_models.policies.compiled_layers import TILE, Layers, apply_to_tile
from nprim_models.policies.fast_path import require_class
from nprim_models.trajectory import coefficients_to_rest

_BEHIND = -2.0  # m on each axis: a dummy point behind the aircraft, so that the minimum is never over no points
_TEST_INPUTS = 32  # about a millisecond each in TorchScript


class _Constants(NamedTuple):
    """The attributes of `ClearanceField` that its choice of a primitive uses."""

    radius_m: float
    duration_s: float
    fastest: float
    safe_m: float
    comfort_m: float
    comfort_weight: float
    slack_m: float
    climb_weight: float


class ClearanceFieldInference:
    """The fast path of the default policy."""

    def __init__(self, module: Any) -> None:
        require_class(module, "ClearanceField")
        constants = _Constants(*(float(getattr(module, name)) for name in _Constants._fields))
        tables = np.array(module.shares), module.directions.numpy(), module.input_sizes.numpy()
        self._parameters = Layers.of(module.offsets), constants, *tables

    def __call__(self, points: Array, state: Array) -> Array:
        return _forward(points, state, *self._parameters)

    def test_inputs(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Trunks in open and cluttered scenes, at all speeds, with the goal from close by to far away."""
        for goal_m in np.geomspace(1, 200, _TEST_INPUTS):
            trunks = rng.uniform((0.5, -3, 0), (5, 3, 0), (rng.choice([0, 3, 6, 12]), 1, 3))
            points = trunks + rng.normal(0, (0.1, 0.1, 1.5), (len(trunks), 20, 3))
            motion = rng.uniform(0, 4.4), 0, 0, *rng.normal(0, 2, 3), *(goal_m * rng.normal((1, 0, 0), 0.3))
            reach_m = rng.uniform(5, 8)
            state = *motion, reach_m, reach_m / 2.5, rng.choice([0, 0.2])
            yield points.reshape(-1, 3).astype(np.float32), np.array(state, np.float32)


@compiled
def _forward(
    points: Array, state: Array, layers: Layers, k: _Constants, shares: Array, lattice: Array, input_sizes: Array
) -> Array:
    """Follows `ClearanceField.forward` step by step, but evaluates directions lazily, the cheapest first."""
    assert points.shape[1] == 3 and len(state) == 12 and layers.widths[0] == 7 and layers.widths[-1] == 12
    velocity, acceleration, goal = vector_at(state, 0), vector_at(state, 3), vector_at(state, 6)
    full_m, full_s, spare_m = vector_at(state, 9)
    shortest = (norm(velocity) * full_s / (k.fastest * full_m)) ** 2
    toward = times(1 / max(norm(goal), 1e-6), goal)
    directions = _with_goal(lattice, toward)
    ranges_m, nearest_m = np.empty(len(points), np.float32), math.sqrt(3) * full_m
    for i in range(len(points)):
        ranges_m[i] = math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2)
        nearest_m = min(nearest_m, ranges_m[i])
    comfort_m, required_m = k.comfort_m + spare_m, min(k.safe_m + spare_m, nearest_m - k.slack_m)

    best_end, best_s, best_m, costs = goal, full_s, -1.0, np.empty(len(directions))
    for step in shares:
        share = min(1.0, max(step * min(1.0, norm(goal) / full_m), shortest, 1e-3))
        reach_m, duration_s = share * full_m, math.sqrt(share) * full_s
        size, time_scale = reach_m / k.radius_m, duration_s / k.duration_s
        motion = (norm(velocity) * time_scale / size, *times(time_scale**2 / size, acceleration))
        near = _inputs(points, ranges_m, reach_m + 1.5 * size + comfort_m, size, input_sizes)
        matrices = _matrices(near, motion, layers, input_sizes)
        for i in range(len(directions)):
            direction = row_of(directions, i)
            costs[i] = norm(minus(times(reach_m, direction), goal))
            costs[i] += k.climb_weight * reach_m * abs(direction[2] - toward[2])
        lowest_cost, choice, chosen_m = np.inf, 0, 0.0
        for i in np.argsort(costs, kind="mergesort"):
            if costs[i] >= lowest_cost:  # the rest cost more, whatever their clearance
                break
            clearance_m = size * _smallest_offset(matrices, times(k.radius_m, row_of(directions, i)))
            cost = (
                costs[i]
                + k.comfort_weight * max(0.0, comfort_m - clearance_m)
                + 1e3 * max(0.0, required_m - clearance_m)
            )
            if cost < lowest_cost:
                lowest_cost, choice, chosen_m = cost, i, clearance_m
        if chosen_m > best_m:
            best_end, best_s, best_m = times(reach_m, row_of(directions, choice)), duration_s, chosen_m
        if best_m >= required_m or share <= shortest:
            break

    coefficients = coefficients_to_rest(np.array(((0.0, 0.0, 0.0), velocity, acceleration)), np.array(best_end), best_s)
    output = coefficients.ravel()[:10]
    output[9] = best_s
    return output


@compiled
def _with_goal(lattice: Array, toward: Vector) -> Array:
    """The lattice of directions, after the goal's own direction if the lattice spans it."""
    directions, alignment = np.empty((len(lattice) + 1, 3), np.float32), -1.0
    for i in range(len(lattice)):
        directions[i + 1, 0], directions[i + 1, 1], directions[i + 1, 2] = row_of(lattice, i)
        alignment = max(alignment, dot(row_of(lattice, i), toward))
    directions[0, 0], directions[0, 1], directions[0, 2] = toward if alignment > 0.99 else row_of(lattice, 0)
    return directions


@compiled
def _inputs(points: Array, ranges_m: Array, within_m: float, size: float, input_sizes: Array) -> Array:
    """(3, n): the points as the network takes them. The point behind replaces far ones, and fills the last tile."""
    near = aligned(3, (len(points) // TILE + 1) * TILE)
    for axis in range(3):
        scale, behind = np.float32(1 / (size * input_sizes[axis])), np.float32(_BEHIND / input_sizes[axis])
        near[axis, len(points) :] = behind
        for i in range(len(points)):
            near[axis, i] = points[i, axis] * scale if ranges_m[i] < within_m else behind
    return near


@compiled
def _matrices(near: Array, motion: tuple[float, ...], layers: Layers, input_sizes: Array) -> Array:
    """(12, n): the network's output, a 3 x 4 matrix for each point."""
    values, spare = aligned(layers.widths.max(), TILE), aligned(layers.widths.max(), TILE)
    matrices = aligned(12, near.shape[1])
    for first in range(0, near.shape[1], TILE):
        for part in range(0, TILE, SIMD_WIDTH):
            for row in range(3):
                save(values, (row, part), load(near, (row, first + part)))
            for row in range(4):
                save(values, (3 + row, part), broadcast(motion[row] / input_sizes[3 + row]))
        outputs = apply_to_tile(layers, values, spare)
        for row in range(12):
            for part in range(0, TILE, SIMD_WIDTH):
                save(matrices, (row, first + part), load(outputs, (row, part)))
    return matrices


@compiled
def _smallest_offset(matrices: Array, end: Vector) -> float:
    """The clearance of the primitive with this end: the length of the shortest offset of any point."""
    squared = broadcast(np.inf)
    for first in range(0, matrices.shape[1], SIMD_WIDTH):
        offset = (
            _row_times(matrices, 0, first, end),
            _row_times(matrices, 4, first, end),
            _row_times(matrices, 8, first, end),
        )
        squared = minimum(squared_length(offset), squared)
    return math.sqrt(smallest(squared))


@inlined
def _row_times(matrices: Array, row: int, first: int, end: Vector) -> SimdVector:
    slopes = load(matrices, (row + 1, first)), load(matrices, (row + 2, first)), load(matrices, (row + 3, first))
    return load(matrices, (row, first)) + along(end, slopes)

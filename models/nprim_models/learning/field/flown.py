"""`ClearanceField.forward` in compiled code, from a policy file's own weights and constants."""

import math
from typing import Any, NamedTuple

import numpy as np

from nprim_models.compiling import compiled, inlined
from nprim_models.geometry import Array, Vector, dot, minus, norm, row_of, times, vector_at
from nprim_models.lanes import LANES, aligned, fma, least, load, save, spread
from nprim_models.learning.layers import TILE, Layers, apply_to_tile
from nprim_models.trajectory import coefficients_to_rest

_BEHIND = -2.0  # on each axis: a point that is always there, since the minimum needs one


class _Choice(NamedTuple):
    radius_m: float
    duration_s: float
    fastest: float
    safe_m: float
    comfort_m: float
    comfort_weight: float
    slack_m: float
    climb_weight: float


class FlownField:
    def __init__(self, module: Any) -> None:
        self.layers = Layers.of(module.offsets)
        choice = _Choice(*(float(getattr(module, name)) for name in _Choice._fields))
        self._rest = choice, np.array(module.shares), module.directions.numpy(), module.input_sizes.numpy()

    def __call__(self, points: Array, state: Array) -> Array:
        return _forward(points, state, self.layers, *self._rest)


@compiled
def _forward(
    points: Array, state: Array, layers: Layers, k: _Choice, shares: Array, lattice: Array, input_sizes: Array
) -> Array:
    velocity, acceleration, goal = vector_at(state, 0), vector_at(state, 3), vector_at(state, 6)
    full_m, full_s, spare_m = vector_at(state, 9)
    shortest = (norm(velocity) * full_s / (k.fastest * full_m)) ** 2
    toward = times(1 / max(norm(goal), 1e-6), goal)
    directions = _with_goal(lattice, toward)
    ranges_m, nearest_m = np.empty(len(points), np.float32), math.sqrt(3) * full_m
    for i in range(len(points)):
        ranges_m[i] = math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2)
        nearest_m = min(nearest_m, ranges_m[i])
    comfort_m, enough_m = k.comfort_m + spare_m, min(k.safe_m + spare_m, nearest_m - k.slack_m)

    best_end, best_s, best_m = goal, full_s, -1.0
    for step in shares:
        share = min(1.0, max(step * min(1.0, norm(goal) / full_m), shortest, 1e-3))
        reach_m, duration_s = share * full_m, math.sqrt(share) * full_s
        size, pace = reach_m / k.radius_m, duration_s / k.duration_s
        motion = (norm(velocity) * pace / size, *times(pace**2 / size, acceleration))
        near = _inputs(points, ranges_m, reach_m + 1.5 * size + comfort_m, size, input_sizes)
        squared = _least_squared_distances(near, motion, layers, input_sizes, directions, k.radius_m)
        least_cost, choice, chosen_m = np.inf, 0, 0.0
        for i in range(len(directions)):
            clearance_m, direction = size * math.sqrt(squared[i]), row_of(directions, i)
            cost = norm(minus(times(reach_m, direction), goal)) + k.climb_weight * reach_m * abs(
                direction[2] - toward[2]
            )
            cost += k.comfort_weight * max(0.0, comfort_m - clearance_m) + 1e3 * max(0.0, enough_m - clearance_m)
            if cost < least_cost:
                least_cost, choice, chosen_m = cost, i, clearance_m
        if chosen_m > best_m:
            best_end, best_s, best_m = times(reach_m, row_of(directions, choice)), duration_s, chosen_m
        if best_m >= enough_m or share <= shortest:
            break

    coefficients = coefficients_to_rest(np.array(((0.0, 0.0, 0.0), velocity, acceleration)), np.array(best_end), best_s)
    output = coefficients.ravel()[:10]
    output[9] = best_s
    return output


@compiled
def _with_goal(lattice: Array, toward: Vector) -> Array:
    directions, alignment = np.empty((len(lattice) + 1, 3), np.float32), -1.0
    for i in range(len(lattice)):
        directions[i + 1, 0], directions[i + 1, 1], directions[i + 1, 2] = row_of(lattice, i)
        alignment = max(alignment, dot(row_of(lattice, i), toward))
    directions[0, 0], directions[0, 1], directions[0, 2] = toward if alignment > 0.99 else row_of(lattice, 0)
    return directions


@compiled
def _inputs(points: Array, ranges_m: Array, within_m: float, size: float, input_sizes: Array) -> Array:
    """(3, n): the near points as the network takes them, made up to whole tiles by the point behind."""
    near, count = np.empty((3, len(points) + TILE), np.float32), 0
    scales = 1 / (size * input_sizes[0]), 1 / (size * input_sizes[1]), 1 / (size * input_sizes[2])
    for i in range(len(points)):
        for axis in range(3):
            near[axis, count] = points[i, axis] * scales[axis]
        count += ranges_m[i] < within_m
    for axis in range(3):
        near[axis, count:] = _BEHIND / input_sizes[axis]
    return near[:, : (count // TILE + 1) * TILE]


@compiled
def _least_squared_distances(
    near: Array, motion: tuple[float, ...], layers: Layers, input_sizes: Array, directions: Array, radius_m: float
) -> Array:
    """Over all points, for each direction."""
    widest, count = layers.widths.max(), len(directions)
    values, spare, ends, squared = (
        aligned(widest, TILE),
        aligned(widest, TILE),
        aligned(3, count),
        aligned(count, LANES),
    )
    for i, axis in np.ndindex(count, 3):
        ends[axis, i] = radius_m * directions[i, axis]
    squared[:] = np.inf
    for first in range(0, near.shape[1], TILE):
        for row in range(3):
            source, target = near[row, first:], values[row]
            for i in range(TILE):
                target[i] = source[i]
        for row in range(4):
            values[3 + row] = motion[row] / input_sizes[3 + row]
        affine = apply_to_tile(layers, values, spare)
        for part in range(0, TILE, LANES):
            a, b, c = _matrix_row(affine, 0, part), _matrix_row(affine, 4, part), _matrix_row(affine, 8, part)
            for i in range(count):
                end = spread(ends[0, i]), spread(ends[1, i]), spread(ends[2, i])
                x, y, z = _offset(a, end), _offset(b, end), _offset(c, end)
                save(squared, (i, 0), least(fma(x, x, fma(y, y, z * z)), load(squared, (i, 0))))
    return np.array([squared[i].min() for i in range(count)])


@inlined
def _matrix_row(affine: Array, row: int, part: int) -> Any:
    return (
        load(affine, (row, part)),
        load(affine, (row + 1, part)),
        load(affine, (row + 2, part)),
        load(affine, (row + 3, part)),
    )


@inlined
def _offset(row: Any, end: Any) -> Any:
    return fma(row[3], end[2], fma(row[2], end[1], fma(row[1], end[0], row[0])))

"""Compiled 3-vector and rotation arithmetic. Vectors are tuples, so that hot loops allocate nothing."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nprim_models.core.compiling import compiled

Array = NDArray[Any]
Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # w, x, y, z
Axes = tuple[Vector, Vector, Vector]  # the columns of a rotation matrix


@compiled
def vector_at(values: Array, start: int) -> Vector:
    """Return three consecutive numbers of a flat array."""
    return float(values[start]), float(values[start + 1]), float(values[start + 2])


@compiled
def row_of(values: Array, row: int) -> Vector:
    return float(values[row, 0]), float(values[row, 1]), float(values[row, 2])


@compiled
def columns_of(R: Array) -> Axes:
    return (R[0, 0], R[1, 0], R[2, 0]), (R[0, 1], R[1, 1], R[2, 1]), (R[0, 2], R[1, 2], R[2, 2])


@compiled
def store(values: Array, start: int, items: tuple[float, ...]) -> None:
    """Write a tuple into a flat array, from `start` on."""
    for offset in range(len(items)):
        values[start + offset] = items[offset]


@compiled
def store_row(values: Array, row: int, a: Vector) -> None:
    values[row, 0], values[row, 1], values[row, 2] = a


@compiled
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    """Return a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled
def times(factor: float, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@compiled
def distance_to_segment(point: Vector, start: Vector, end: Vector) -> float:
    along, offset = minus(end, start), minus(point, start)
    fraction = min(1.0, max(0.0, dot(offset, along) / max(dot(along, along), 1e-18)))
    return norm(plus(offset, -fraction, along))


@compiled
def axes_of(q: Array) -> Axes:
    """Return the columns of a unit quaternion's rotation matrix."""
    w, x, y, z = q[0], q[1], q[2], q[3]
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )


@compiled
def rotate(axes: Axes, a: Vector) -> Vector:
    return plus(plus(times(a[0], axes[0]), a[1], axes[1]), a[2], axes[2])


@compiled
def unrotate(axes: Axes, a: Vector) -> Vector:
    """Apply the inverse of the rotation that has these axes."""
    return dot(axes[0], a), dot(axes[1], a), dot(axes[2], a)


@compiled
def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    """Return the Hamilton product of two quaternions."""
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@compiled
def attitude(up: Vector, yaw_rad: float) -> Quaternion:
    """Return the rotation that turns by the yaw, then tilts the shortest way until body z is the unit vector `up`."""
    w = math.sqrt((1 + up[2]) / 2)
    tilt = (w, -up[1] / (2 * w), up[0] / (2 * w), 0.0)
    return multiply(tilt, (math.cos(yaw_rad / 2), 0.0, 0.0, math.sin(yaw_rad / 2)))


@compiled
def yaw_of(q: Array) -> float:
    """Return the yaw for which `attitude` gives this quaternion."""
    return wrap_angle(2 * math.atan2(q[3], q[0]))


@compiled
def wrap_angle(angle_rad: float) -> float:
    """Return the same angle between -pi and pi."""
    return (angle_rad + math.pi) % (2 * math.pi) - math.pi


@compiled
def matrix_of(q: Array) -> Array:
    """Return the rotation matrix of a unit quaternion."""
    matrix, axes = np.empty((3, 3)), axes_of(q)
    for column in range(3):
        store(matrix[:, column], 0, axes[column])
    return matrix

"""A network's inputs, built the same way for training and for flight (the paper's section IV-B3)."""

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array

PADDING_M = 100.0  # on each axis: the paper's padding point, which looks like a distant obstacle


def network_state(velocity_V: Array, acceleration_V: Array, goal_V: Array) -> Array:
    """(..., 7) float32: speed, acceleration, and the unit direction to the goal."""
    speed = np.linalg.norm(velocity_V, axis=-1, keepdims=True)
    direction = goal_V / np.maximum(np.linalg.norm(goal_V, axis=-1, keepdims=True), 1e-9)
    return np.concatenate([speed, acceleration_V, direction], axis=-1, dtype=np.float32)


def downsample(points: Array, size: int, rng: np.random.Generator) -> Array:
    """At most `size` of the points, each as likely as any other."""
    return points if len(points) <= size else _draw(points, rng.random(size))


def fit_cloud(points: Array, size: int, rng: np.random.Generator) -> Array:
    """(size, 3) float32: downsampled, or padded at the end."""
    cloud = np.full((size, 3), PADDING_M, np.float32)
    cloud[: len(points)] = downsample(points, size, rng)
    return cloud


def perturb(values: Array, proportion: float, rng: np.random.Generator) -> Array:
    """The values with Gaussian noise, whose standard deviation is a proportion of each value."""
    return values * (1 + proportion * rng.standard_normal(values.shape, np.float32))


@compiled
def _draw(points: Array, uniforms: Array) -> Array:
    """A partial Fisher-Yates shuffle, with one uniform number for each point that is drawn."""
    order = np.arange(len(points))
    drawn = np.empty((len(uniforms), 3), points.dtype)
    for i in range(len(uniforms)):
        j = i + int(uniforms[i] * (len(points) - i))
        for axis in range(3):
            drawn[i, axis] = points[order[j], axis]
        order[j] = order[i]
    return drawn

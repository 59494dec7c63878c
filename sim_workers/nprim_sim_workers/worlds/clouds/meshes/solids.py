"""Primitive shapes as triangles, each centred on the origin with its axis along z.

A curved one has its vertices on the true surface, and its faces within a given tolerance of it.
"""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds.meshes.parts import Part, require_few_triangles

TOLERANCE_M = 0.003  # a tenth of a lidar's range error
_FEWEST_STEPS = 3  # of a quarter circle, so that a thin pole is still round
_BOX_FACES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def box(size: ArrayLike) -> Part:
    return Part("", np.array(list(product((-0.5, 0.5), repeat=3))) * size, halves(_BOX_FACES))


def rectangle(width: float, length: float) -> Part:
    """It faces up."""
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * (width / 2, length / 2, 0)
    return Part("", corners, halves(np.arange(4)))


def frustum(bottom_radius: float, top_radius: float, length: float, tolerance: float) -> Part:
    """A cylinder if the radii are equal, and a cone if one is zero."""
    profile = [(0, -length / 2), (bottom_radius, -length / 2), (top_radius, length / 2), (0, length / 2)]
    return _revolved(np.array(profile, float), _steps(max(bottom_radius, top_radius), tolerance))


def capsule(radius: float, length: float, tolerance: float) -> Part:
    """`length` lies between the centres of its ends, so a sphere has none."""
    steps = _steps(radius, tolerance / 2)  # the errors of its two curvatures add up
    require_few_triangles(16 * steps**2)
    angles = np.linspace(0, math.pi / 2, steps + 1)
    top = np.column_stack([radius * np.sin(angles), length / 2 + radius * np.cos(angles)])
    return _revolved(np.concatenate([top * (1, -1), top[::-1] if length else top[-2::-1]]), steps)


def ellipsoid(radii: Array, tolerance: float) -> Part:
    sphere = capsule(1.0, 0.0, tolerance / max(radii.max(), tolerance))
    return sphere._replace(points=sphere.points * radii)


def halves(quads: Array) -> Array:
    """Return the two triangles of each quadrilateral (..., 4), with its winding."""
    return quads[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _steps(radius: float, tolerance: float) -> int:
    """How many chords a quarter circle needs. A chord over the angle a is within radius * a^2 / 8 of its arc."""
    return max(_FEWEST_STEPS, math.ceil(math.pi / 2 * math.sqrt(radius / (8 * tolerance))))


def _revolved(profile: Array, steps: int) -> Part:
    """Turn rows of (radius, z), from the bottom up, about z."""
    sides = 4 * steps
    require_few_triangles(2 * sides * (len(profile) - 2))
    angles = np.arange(sides) * math.tau / sides
    radii, heights = profile.T[..., None]
    points = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    rings = np.arange(len(profile) * sides).reshape(-1, sides)
    rings = np.where(radii == 0, rings[:, :1], rings)
    turned = np.roll(rings, -1, axis=1)
    below = np.stack([rings[:-1], turned[:-1], turned[1:]], axis=-1)[(radii[:-1] > 0)[:, 0]]
    above = np.stack([rings[:-1], turned[1:], rings[1:]], axis=-1)[(radii[1:] > 0)[:, 0]]
    return Part("", points.reshape(-1, 3), np.concatenate([below, above]).reshape(-1, 3))

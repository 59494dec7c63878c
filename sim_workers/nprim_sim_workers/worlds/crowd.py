"""Posts that sweep to and fro among trunks in a walled yard: the test world of P2M (arclab-hku/P2M at 9f55ec9)."""

import math

import numpy as np
from pydantic import Field

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.scripted_movers import MAX_MOVERS
from nprim_sim_workers.worlds.world import World

# These are P2M's.
_FIELD_M = 5.0, 12.5  # the obstacles' centres lie within these of the origin, along x and y
_YARD_M = 6.5, 17.5  # from the origin to the walls
_HEIGHT_M = 3.5, 4.0  # the range of an obstacle's height
_SPACING_M = 0.8  # between the centres of the still ones
_SIDE_M = 0.4, 0.5  # the range of a post's side
_AMPLITUDE_MPS = 0.34, 1.68  # the range of A, in the velocity A (1.1 + sin(w t)) along each axis
_FREQUENCY_RAD_S = 0.0, 2.0  # the range of w
_DRIFT = 1.1  # above 1, so that the sine never turns a post round

_WALL_THICKNESS_M = 0.2  # outward from the yard, as thick as a forest's walls
_STEP_S = 0.02  # between knots; a post overshoots the field by at most 7 cm before it turns


class Crowd(WorldGenerator):
    """The `[crowd]` table. The yard is centred on the origin, and is long along y."""

    moving: int = Field(25, ge=0, le=MAX_MOVERS)
    still: int = Field(19, ge=0, le=200)

    def generate(self, request: WorldRequest) -> Layout:
        rng, (field_x, field_y) = request.rng, _FIELD_M
        trunks = Forest(size_m=(2 * field_x, 2 * field_y, 1.0), cylinders=self.still, rings=0, spacing_m=_SPACING_M)
        cylinders = trunks.grow(rng, request.stops).cylinders
        cylinders[:, 3] = rng.uniform(*_HEIGHT_M, self.still)
        posts = [_post(rng, request.duration_s) for _ in range(self.moving)]
        return Layout(World(cylinders, _walls(), movers=Movers.of(posts)))


def _walls() -> Array:
    """Return rows of `World.columns`."""
    half_m, height_m = _WALL_THICKNESS_M / 2, max(_HEIGHT_M)
    x, y = np.add(_YARD_M, half_m)
    along_y = [(side * x, 0, half_m, y + half_m, 0, height_m) for side in (-1, 1)]
    along_x = [(0, side * y, x + half_m, half_m, 0, height_m) for side in (-1, 1)]
    return np.array(along_y + along_x, float)


def _post(rng: np.random.Generator, duration_s: float) -> Motion:
    half_side_m, half_height_m = rng.uniform(*_SIDE_M) / 2, rng.uniform(*_HEIGHT_M) / 2
    path = np.empty((math.ceil(duration_s / _STEP_S) + 1, 4))
    path[0] = 0.0, *rng.uniform(-1, 1, 2) * _FIELD_M, half_height_m
    _sweep(path, rng.uniform(*_AMPLITUDE_MPS, 2), rng.uniform(*_FREQUENCY_RAD_S, 2))
    return Motion(False, (half_side_m, half_side_m, half_height_m), path)


@compiled
def _sweep(path: Array, amplitudes_mps: Array, frequencies_rad_s: Array) -> None:
    """Fill in a path from its first row, by the midpoint rule."""
    sign = 1.0
    for k in range(1, len(path)):
        if sign * path[k - 1, 1] > _FIELD_M[0] or sign * path[k - 1, 2] > _FIELD_M[1]:
            sign = -sign
        path[k, 0], path[k, 3] = k * _STEP_S, path[0, 3]
        for axis in range(2):
            speed_mps = amplitudes_mps[axis] * (_DRIFT + math.sin(frequencies_rad_s[axis] * (k - 0.5) * _STEP_S))
            path[k, 1 + axis] = path[k - 1, 1 + axis] + sign * speed_mps * _STEP_S

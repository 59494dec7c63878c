"""Cubes that float along trefoil knots among posts and beams: the test world of SANDO (mit-acl/sando at 93b2eed)."""

import math

import numpy as np
from pydantic import Field

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.scripted_movers import MAX_MOVERS
from nprim_sim_workers.worlds.world import World

# These are SANDO's.
_ANCHORS_M = (5.0, -6.0, 0.5), (100.0, 6.0, 4.5)  # the corners of the box that each obstacle's anchor is drawn in
_MOVING_PERCENT = 65  # of the obstacles
_POST_PERCENT = 35  # of the still ones; the rest are beams
_CUBE_M = 0.8  # a side
_SECTION_M = 0.4  # a side of a post's or a beam's section
_LENGTH_M = 4.0  # of a post or a beam
_SCALE_M = 2.0, 4.0  # the range of the trefoil's size along each axis
_PHASE_RAD = 0.0, 3.0  # the range of its phase
_SLOWNESS_S = 4.0, 6.0  # the range of the time in which its parameter grows by one radian

_STEP_S = 0.1  # between knots; the straight lines lie within 2 mm of the curve


class Cubes(WorldGenerator):
    """The `[cubes]` table. The obstacles fill a corridor along x, and may overlap."""

    count: int = Field(200, ge=0, le=MAX_MOVERS)  # moving and still together

    def generate(self, request: WorldRequest) -> Layout:
        anchors = request.rng.uniform(*_ANCHORS_M, (self.count, 3))
        moving, still = np.split(anchors, [_share_of(self.count, _MOVING_PERCENT)])
        posts, beams = np.split(still, [_share_of(len(still), _POST_PERCENT)])
        half_m, half_length_m = _SECTION_M / 2, _LENGTH_M / 2
        columns = np.column_stack([posts[:, :2], np.tile((half_m, half_m, 0.0, _LENGTH_M), (len(posts), 1))])
        along_y_and_x = [(half_m, half_length_m, half_m), (half_length_m, half_m, half_m)]
        boxes = np.column_stack([beams, np.resize(along_y_and_x, beams.shape)])
        times_s = _STEP_S * np.arange(math.ceil(request.duration_s / _STEP_S) + 1)
        cubes = [_cube(anchor, times_s, request.rng) for anchor in moving]
        return Layout(World(columns=columns, boxes=boxes, movers=Movers.of(cubes)))


def _share_of(count: int, percent: int) -> int:
    """Return that share of a count, with a half rounded up."""
    return (count * percent + 50) // 100


def _cube(anchor: Array, times_s: Array, rng: np.random.Generator) -> Motion:
    scale_m, phase = rng.uniform(*_SCALE_M, 3), rng.uniform(*_PHASE_RAD)
    u = times_s / rng.uniform(*_SLOWNESS_S)
    x = (np.sin(u + phase) + 2 * np.sin(2 * u + phase)) / 6
    y = (np.cos(u + phase) - 2 * np.cos(2 * u + phase)) / 5
    z = -np.sin(3 * u + phase) / 2
    half_m = _CUBE_M / 2
    return Motion(
        False, (half_m, half_m, half_m), np.column_stack([times_s, anchor + scale_m * np.column_stack([x, y, z])])
    )

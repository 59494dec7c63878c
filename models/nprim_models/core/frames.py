"""Frame V, in which primitives, datasets and policies are expressed.

`R_WV` takes vectors from V to the world W, and `p_W` is a point in W. B is the body and S the sensor.
"""

import math

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, columns_of, cross, dot, minus, norm, row_of, store, times, vector_at

AT_REST_MPS = 0.2  # below this, the velocity's direction is noise (the authors' value)


@compiled
def velocity_frame(v_W: Array, heading_rad: float) -> Array:
    """Return R_WV, whose x axis is along the velocity and y axis level. At rest or straight up, the heading decides."""
    velocity = vector_at(v_W, 0)
    speed = norm(velocity)
    x = times(1 / speed, velocity) if speed >= AT_REST_MPS else (math.cos(heading_rad), math.sin(heading_rad), 0.0)
    level = math.hypot(x[0], x[1])
    y = (-x[1] / level, x[0] / level, 0.0) if level > 1e-9 else (-math.sin(heading_rad), math.cos(heading_rad), 0.0)
    R_WV = np.empty((3, 3))
    store(R_WV[:, 0], 0, x)
    store(R_WV[:, 1], 0, y)
    store(R_WV[:, 2], 0, cross(x, y))
    return R_WV


@compiled
def points_in_frame(points_W: Array, R_WV: Array, origin_W: Array) -> Array:
    """Return (n, 3) float32 in frame V. The origin is subtracted first, so large coordinates lose no precision."""
    x, y, z = columns_of(R_WV)
    origin = vector_at(origin_W, 0)
    points_V = np.empty((len(points_W), 3), np.float32)
    for i in range(len(points_W)):
        offset = minus(row_of(points_W, i), origin)
        points_V[i, 0], points_V[i, 1], points_V[i, 2] = dot(x, offset), dot(y, offset), dot(z, offset)
    return points_V

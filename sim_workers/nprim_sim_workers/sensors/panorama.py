"""What a simulator's own lidar saw all round at one instant, from which a Mid-360's rays take their returns."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    axes_of,
    columns_of,
    dot,
    minus,
    norm,
    plus,
    row_of,
    store_row,
    times,
    vector_at,
)

ELEVATIONS_DEG = -25.0, 65.0  # the Mid-360's own, and room for the aircraft to turn until the next panorama
SIZE = 901, 201  # columns and rows, 0.4 and 0.45 degrees apart. The first and the last column both look backward
# Gazebo takes no step while it renders, and the flight program drops packets that are 50 ms late. This takes a quarter.
REAL_TIME_SIZE = 509, 127


class Panorama(NamedTuple):
    ranges_m: Array  # (rows, columns), from the lowest row and from the right. Not finite where nothing returned
    R_WS: Array
    p_WS: Array

    def returns(self, origins_W: Array, rays_W: Array, rays_L: Array, states: Array, R_BL: Array) -> Array:
        """Return the range of each of a moving lidar's rays, and turn its direction in `rays_L` to what it met.

        A ray returns the surface that the panorama shows in its direction. The lidar has moved on since, so that
        lies a little beside the ray, but it is truly there. What is hidden is what was hidden from the panorama.

        Args:
            origins_W: (n, 3) Where each ray leaves.
            rays_W: (n, 3) Its direction in the world.
            rays_L: (n, 3) The same in the lidar's frame.
            states: The body's, evenly spaced over the time of the rays.
            R_BL: The lidar's mount.
        """
        return _returns(*self, origins_W, rays_W, rays_L, states, R_BL)


@compiled
def _returns(
    image_m: Array,
    R_WS: Array,
    p_WS: Array,
    origins_W: Array,
    rays_W: Array,
    rays_L: Array,
    states: Array,
    R_BL: Array,
) -> Array:
    ranges_m, seen, mount = np.full(len(rays_W), np.inf), columns_of(R_WS), columns_of(R_BL)
    lowest, highest = math.radians(ELEVATIONS_DEG[0]), math.radians(ELEVATIONS_DEG[1])
    rows, columns = image_m.shape
    for i in range(len(rays_W)):
        ray = row_of(rays_W, i)
        elevation = math.asin(min(max(dot(ray, seen[2]), -1.0), 1.0))
        row = round(min(max((elevation - lowest) / (highest - lowest), 0.0), 1.0) * (rows - 1))
        column = round((math.atan2(dot(ray, seen[1]), dot(ray, seen[0])) / math.tau + 0.5) * (columns - 1))
        if not math.isfinite(image_m[row, column]):
            continue
        elevation, azimuth = lowest + (highest - lowest) * row / (rows - 1), math.tau * (column / (columns - 1) - 0.5)
        level = plus(times(math.cos(azimuth), seen[0]), math.sin(azimuth), seen[1])
        pixel = plus(times(math.cos(elevation), level), math.sin(elevation), seen[2])
        to_point = plus(minus(vector_at(p_WS, 0), row_of(origins_W, i)), image_m[row, column], pixel)
        body = axes_of(states[i * len(states) // len(rays_W), ATTITUDE:])
        # Only the small step from the ray to the point is turned by this attitude, which is up to a step old.
        aside = plus(times(1 / norm(to_point), to_point), -1.0, ray)
        aside = dot(aside, body[0]), dot(aside, body[1]), dot(aside, body[2])
        aside = dot(aside, mount[0]), dot(aside, mount[1]), dot(aside, mount[2])
        store_row(rays_L, i, plus(row_of(rays_L, i), 1.0, aside))
        ranges_m[i] = norm(to_point)
    return ranges_m

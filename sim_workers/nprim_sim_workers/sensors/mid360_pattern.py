"""The scan pattern of the Livox Mid-360: four lasers that spin together and nod, so that the pattern never repeats.

The constants are a least-squares fit to one second of the pattern that mujoco-lidar publishes (MIT licence).
"""

import math
from functools import cache

import numpy as np

from nprim_flight.drivers.livox.packets import POINTS_PER_S
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, store

LASERS = 4  # they fire together, in one shot
_NOD_HZ = 10.0
_SPIN_DEG_PER_S = -65670.04
_FIRST_AZIMUTH_DEG = 269.37
# Each of these is a mean and three harmonics of the nod, in degrees.
_ELEVATION_DEG = 20.45, 23.52, 1.12, 2.3
_AZIMUTH_DEG = 0.0, 28.43, 2.35, 2.69
_LASER_PITCH_DEG = 1.84, 0.27, 0.44, 0.08  # between neighbouring lasers
_LASER_YAW_DEG = 2.1, 0.38, -0.25, -0.01  # likewise

_SHOTS_PER_NOD = round(POINTS_PER_S / LASERS / _NOD_HZ)


def pattern(first: int, count: int) -> Array:
    """Return `count` unit rays in the lidar's frame, from ray number `first` on. Both are multiples of LASERS."""
    return _rays(first // LASERS, count // LASERS, _one_nod())


@cache
def _one_nod() -> Array:
    """Every nod is the same but for the spin at its start, so its sines and cosines are computed only once."""
    return _tabulate_nod()


@compiled
def _series_rad(degrees: tuple[float, ...], terms: tuple[float, ...]) -> float:
    return math.radians(degrees[0] * terms[0] + degrees[1] * terms[1] + degrees[2] * terms[2] + degrees[3] * terms[3])


@compiled
def _tabulate_nod() -> Array:
    """For each shot: the cosine and sine of its spin, azimuth and elevation, and the lasers' pitch and yaw apart."""
    table = np.empty((_SHOTS_PER_NOD, 8))
    for shot in range(_SHOTS_PER_NOD):
        cos, sin = math.cos(math.tau * shot / _SHOTS_PER_NOD), math.sin(math.tau * shot / _SHOTS_PER_NOD)
        cosines = (1.0, cos, 2 * cos**2 - 1, 4 * cos**3 - 3 * cos)
        sines = (0.0, sin, 2 * sin * cos, 3 * sin - 4 * sin**3)
        spin = math.radians(_SPIN_DEG_PER_S * shot * LASERS / POINTS_PER_S)
        for pair, angle in enumerate(
            (spin, spin + _series_rad(_AZIMUTH_DEG, sines), _series_rad(_ELEVATION_DEG, cosines))
        ):
            store(table[shot], 2 * pair, (math.cos(angle), math.sin(angle)))
        store(table[shot], 6, (_series_rad(_LASER_PITCH_DEG, cosines), _series_rad(_LASER_YAW_DEG, cosines)))
    return table


@compiled
def _rays(first_shot: int, shots: int, table: Array) -> Array:
    rays, cos, sin = np.empty((shots * LASERS, 3)), 1.0, 0.0
    for shot in range(shots):
        nod, at = divmod(first_shot + shot, _SHOTS_PER_NOD)
        if shot == 0 or at == 0:
            start_rad = math.radians((_FIRST_AZIMUTH_DEG + _SPIN_DEG_PER_S * nod / _NOD_HZ) % 360)
            cos, sin = math.cos(start_rad), math.sin(start_rad)
        x, y = cos * table[at, 2] - sin * table[at, 3], sin * table[at, 2] + cos * table[at, 3]
        level, z = table[at, 4], table[at, 5]
        pitch = (sin * table[at, 0] + cos * table[at, 1]) * table[at, 6]
        yaw = (cos * table[at, 0] - sin * table[at, 1]) * table[at, 7]
        for pair in range(LASERS // 2):  # the lasers lie in pairs, on opposite sides of the shot's direction
            # Both angles are small, so each is its own tangent.
            up, left = (pair + 0.5) * pitch, (pair + 0.5) * yaw
            up_scale, left_scale = 1 / math.sqrt(1 + up**2), 1 / math.sqrt(1 + left**2)
            for side, laser in ((1.0, LASERS // 2 + pair), (-1.0, LASERS // 2 - 1 - pair)):
                flat, row = up_scale * left_scale * (level - side * up * z), shot * LASERS + laser
                rays[row, 0], rays[row, 1] = flat * (x - side * left * y), flat * (y + side * left * x)
                rays[row, 2] = up_scale * (z + side * up * level)
    return rays

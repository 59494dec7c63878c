"""The Livox Mid-360: four lasers that spin together and nod, so that their pattern never repeats.

The constants are a least-squares fit to one second of the pattern that mujoco-lidar publishes (MIT licence).
"""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, POSITION
from nprim_flight.drivers.livox.packets import POINTS_PER_S
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.scan import Scan
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due
from nprim_sim_workers.sensors.model import SensorSetup
from nprim_sim_workers.worlds.ray_caster import cast, turned

REACH_M = 15.0  # simulated; the real one sees 40 m
_LASERS = 4
_NOD_HZ, _SPIN_DEG_PER_S, _FIRST_AZIMUTH_DEG = 10.0, -65670.04, 269.37
# Each is a mean and three harmonics of the nod, in degrees. The last two are between neighbouring lasers.
_ELEVATION, _AZIMUTH = (20.45, 23.52, 1.12, 2.3), (0.0, 28.43, 2.35, 2.69)
_LASER_PITCH, _LASER_YAW = (1.84, 0.27, 0.44, 0.08), (2.1, 0.38, -0.25, -0.01)

# Assumed, not measured.
RANGE_NOISE_M = 0.02
DROPOUT_SHARE = 0.05


@compiled
def _series_rad(degrees: tuple[float, ...], terms: tuple[float, ...]) -> float:
    return math.radians(degrees[0] * terms[0] + degrees[1] * terms[1] + degrees[2] * terms[2] + degrees[3] * terms[3])


@compiled
def pattern(first: int, count: int) -> Array:
    """(count, 3) unit rays, from the ray with this number on. Both are multiples of the number of lasers."""
    rays = np.empty((count, 3))
    for shot in range(count // _LASERS):
        time_s = (first + shot * _LASERS) / POINTS_PER_S
        cos, sin = math.cos(2 * math.pi * _NOD_HZ * time_s), math.sin(2 * math.pi * _NOD_HZ * time_s)
        cosines = (1.0, cos, 2 * cos**2 - 1, 4 * cos**3 - 3 * cos)
        sines = (0.0, sin, 2 * sin * cos, 3 * sin - 4 * sin**3)
        spin = math.radians((_FIRST_AZIMUTH_DEG + _SPIN_DEG_PER_S * time_s) % 360)
        azimuth, elevation = spin + _series_rad(_AZIMUTH, sines), _series_rad(_ELEVATION, cosines)
        pitch, yaw = (
            math.sin(spin) * _series_rad(_LASER_PITCH, cosines),
            math.cos(spin) * _series_rad(_LASER_YAW, cosines),
        )
        x, y, level, z = math.cos(azimuth), math.sin(azimuth), math.cos(elevation), math.sin(elevation)
        for laser in range(_LASERS):
            up, left = (laser - 1.5) * pitch, (laser - 1.5) * yaw
            # Both angles are small, so each is its own tangent.
            flat, height = (level - up * z) / math.sqrt(1 + left**2), z + up * level
            scale, row = 1 / math.sqrt(1 + up**2), shot * _LASERS + laser
            rays[row, 0], rays[row, 1] = scale * flat * (x - left * y), scale * flat * (y + left * x)
            rays[row, 2] = scale * height
    return rays


class Mid360Scanner:
    """Each ray leaves from where the drone is at that moment, and is placed by the estimate of that moment."""

    _SLICE_STEPS = 2

    processing_s = 0.0

    def __init__(self, setup: SensorSetup) -> None:
        sensor, world, _, _, disturbances, rng = setup
        self._world, self._sensor, self._disturbances, self._rng = world, sensor, disturbances, rng
        self._rays_per_slice = round(POINTS_PER_S * STEP_S * self._SLICE_STEPS)
        self._next_ray = _LASERS * int(rng.integers(POINTS_PER_S))  # it was spinning before the flight began
        self._points_W: list[Array] = []
        self._times_s: list[Array] = []
        self._far_returns = 0

    def poll(self, step: int, state: Array, estimate: Array) -> Scan | None:
        if step % self._SLICE_STEPS == 1:
            self._fire(step * STEP_S, state, estimate)
        if not (is_scan_due(self._sensor, step) and self._points_W):
            return None
        R_WB, p_WB = matrix_of(estimate[ATTITUDE:]), estimate[POSITION : POSITION + 3]
        R_WS, p_WS = self._sensor.pose(R_WB, p_WB)
        points_S, times_s = (np.concatenate(self._points_W) - p_WS) @ R_WS, np.concatenate(self._times_s)
        far_returns, self._far_returns, self._points_W, self._times_s = self._far_returns, 0, [], []
        return Scan(self._sensor, step * STEP_S, R_WB, p_WB, points_S, times_s, None, far_returns)  # no misses

    def _fire(self, time_s: float, state: Array, estimate: Array) -> None:
        sensor = self._sensor
        rays_S = pattern(self._next_ray, self._rays_per_slice)
        self._next_ray += self._rays_per_slice
        R_WS, p_WS = sensor.pose(matrix_of(state[ATTITUDE:]), state[POSITION : POSITION + 3])
        ranges_m = cast(self._world, p_WS, turned(rays_S, R_WS), max(sensor.range_m, REACH_M))
        self._far_returns += int(np.count_nonzero(np.isfinite(ranges_m) & (ranges_m > sensor.range_m)))
        hits = np.flatnonzero((ranges_m <= sensor.range_m) & (ranges_m >= sensor.blind_m))
        hits = hits[self._rng.random(len(hits)) >= DROPOUT_SHARE]
        measured_m = self._disturbances.measure(ranges_m[hits]) + self._rng.normal(0.0, RANGE_NOISE_M, len(hits))
        R_WS, p_WS = sensor.pose(matrix_of(estimate[ATTITUDE:]), estimate[POSITION : POSITION + 3])
        self._points_W.append(p_WS + (rays_S[hits] * measured_m[:, None]) @ R_WS.T)
        self._times_s.append(time_s + (hits - self._rays_per_slice / 2) / POINTS_PER_S)

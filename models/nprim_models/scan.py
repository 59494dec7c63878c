"""Range sensors, and what they deliver."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from pydantic import Field, model_validator

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings

SensorKind = Literal["grid", "depth", "mid360"]


class Sensor(Settings):
    """A body-fixed range sensor. The default is the paper's: a grid of rays centred on the sensor's x axis."""

    kind: SensorKind = "grid"  # `depth` is a pinhole camera; a Mid-360 has its own view and rays, whatever is set
    range_m: float = Field(6.0, gt=0, le=100)
    blind_m: float = Field(0.1, gt=0)  # nothing nearer than this returns
    rate_hz: float = Field(10.0, ge=1, le=50)  # the frame rate of the paper's lidar
    horizontal_deg: float = Field(90.0, gt=0, le=360)
    vertical_deg: float = Field(60.0, gt=0, le=90)
    columns: int = Field(64, ge=2, le=2048)
    rows: int = Field(40, ge=2, le=512)
    mount_position_m: Vector = (0.0, 0.0, 0.0)  # in the body
    mount_tilt_deg: float = Field(0.0, ge=-90, le=90)  # positive looks up

    @model_validator(mode="after")
    def _sees_something(self) -> "Sensor":
        if self.blind_m >= self.range_m:
            raise ValueError("blind_m must be less than range_m")
        if self.kind == "depth" and self.horizontal_deg > 150:
            raise ValueError("a depth camera sees at most 150 degrees")
        return self

    def pose(self, R_WB: Array, p_WB: Array) -> tuple[Array, Array]:
        """R_WS and p_WS, given the body's pose."""
        if not (self.mount_tilt_deg or any(self.mount_position_m)):
            return R_WB, p_WB
        return R_WB @ _mount_rotation(self.mount_tilt_deg), p_WB + R_WB @ self.mount_position_m

    @property
    def name(self) -> str:
        return f"{self.kind} tilted {self.mount_tilt_deg:g}" if self.mount_tilt_deg else self.kind

    @property
    def view_deg(self) -> tuple[float, float, float]:
        """The width, and the lowest and highest elevation, of what every scan covers."""
        if self.kind == "mid360":
            return 360.0, -4.0, 47.0  # it reaches -7 and 52 degrees only to its sides
        return self.horizontal_deg, -self.vertical_deg / 2, self.vertical_deg / 2

    @property
    def ray_spacing_rad(self) -> float:
        """Between neighbouring rays of one scan."""
        if self.kind == "mid360":
            return math.radians(1.5)  # where its four lasers run in line
        return math.radians(max(self.horizontal_deg / (self.columns - 1), self.vertical_deg / (self.rows - 1)))

    @property
    def rays_S(self) -> Array:
        """(rows * columns, 3) unit vectors: bottom row first, each row from right to left."""
        rays = _pixel_rays if self.kind == "depth" else ray_grid
        return rays(self.horizontal_deg, self.vertical_deg, self.columns, self.rows)

    def depth_m(self, ranges_m: Array) -> Array:
        """(rows, columns): one range per ray as an image, from the top left, of distances along the camera's axis."""
        return (ranges_m * self.rays_S[:, 0])[::-1].reshape(self.rows, self.columns)


MID360_TILT_DEG = -20.0  # the mount that docs/sensors.md recommends


@lru_cache
def _mount_rotation(tilt_deg: float) -> Array:
    cos, sin = np.cos(np.radians(tilt_deg)), np.sin(np.radians(tilt_deg))
    return np.array([[cos, 0.0, -sin], [0.0, 1.0, 0.0], [sin, 0.0, cos]])


@lru_cache
def ray_grid(horizontal_deg: float, vertical_deg: float, columns: int, rows: int) -> Array:
    azimuth, elevation = np.meshgrid(
        np.radians(horizontal_deg) * np.linspace(-0.5, 0.5, columns),
        np.radians(vertical_deg) * np.linspace(-0.5, 0.5, rows),
    )
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1).reshape(-1, 3)


@lru_cache
def _pixel_rays(horizontal_deg: float, vertical_deg: float, columns: int, rows: int) -> Array:
    """Through the centre of each pixel, of an image whose edges span the angles."""
    left, up = np.meshgrid(
        math.tan(math.radians(horizontal_deg) / 2) * np.arange(1 - columns, columns, 2) / columns,
        math.tan(math.radians(vertical_deg) / 2) * np.arange(1 - rows, rows, 2) / rows,
    )
    rays = np.stack([np.ones_like(left), left, up], axis=-1).reshape(-1, 3)
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


@dataclass(frozen=True)
class Scan:
    sensor: Sensor  # the mount and the volume in view
    time_s: float
    R_WB: Array  # (3, 3): the body's estimated pose at time_s
    p_WB: Array  # (3,)
    points_S: Array  # (n, 3), in the sensor's frame at time_s
    point_times_s: Array  # (n,)
    missed_S: Array | None = None  # (m, 3): unit rays that returned nothing, where the sensor knows them
    far_returns: int = 0  # from beyond range_m: they are not kept, but show that the sensor is not covered
    ranges_m: Array | None = None  # one per ray, where the rays are fixed

    @classmethod
    def from_ranges(cls, sensor: Sensor, time_s: float, R_WB: Array, p_WB: Array, ranges_m: Array) -> "Scan":
        """From one range per ray: +inf for a miss, and less than `blind_m` for a ray blocked in the blind zone."""
        points_S, missed_S = _split_rays(sensor.rays_S, ranges_m, sensor.blind_m)
        return cls(sensor, time_s, R_WB, p_WB, points_S, np.full(len(points_S), time_s), missed_S, 0, ranges_m)

    @property
    def pose(self) -> tuple[Array, Array]:
        """R_WS and p_WS."""
        return self.sensor.pose(self.R_WB, self.p_WB)

    @cached_property
    def points_W(self) -> Array:
        """(k, 3), without the zeros, NaNs and infinities that real sensors send."""
        return _valid_points_in_world(self.points_S, self.sensor.blind_m, *self.pose)


@compiled
def _split_rays(rays_S: Array, ranges_m: Array, blind_m: float) -> tuple[Array, Array]:
    points, missed = np.empty((len(rays_S), 3)), np.empty((len(rays_S), 3))
    hits = misses = 0
    for i in range(len(rays_S)):
        if ranges_m[i] == np.inf:
            for axis in range(3):
                missed[misses, axis] = rays_S[i, axis]
            misses += 1
        elif ranges_m[i] >= blind_m:
            for axis in range(3):
                points[hits, axis] = ranges_m[i] * rays_S[i, axis]
            hits += 1
    return points[:hits], missed[:misses]


@compiled
def _valid_points_in_world(points_S: Array, blind_m: float, R_WS: Array, p_WS: Array) -> Array:
    points_W = np.empty((len(points_S), 3))
    kept = 0
    for i in range(len(points_S)):
        x, y, z = points_S[i, 0], points_S[i, 1], points_S[i, 2]
        if blind_m**2 <= x * x + y * y + z * z < np.inf:
            for axis in range(3):
                points_W[kept, axis] = p_WS[axis] + R_WS[axis, 0] * x + R_WS[axis, 1] * y + R_WS[axis, 2] * z
            kept += 1
    return points_W[:kept]

"""Range sensors, the registry of their kinds, and the scans that they deliver.

Names end in their frame: W is the world, B the aircraft's body and S the sensor. `R_WB` rotates a vector from the body
to the world, and `p_WB` is the body's position in the world. The axes of B and S point forward, left and up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings
from nprim_models.errors import unknown_name

MID360_TILT_DEG = -20.0  # the mount that docs/sensors.md recommends
AGE_STEP_S = 0.001  # to which the times of returns are rounded for tracking and in logs
MAX_AGE_STEPS = 255  # before a scan's end, so that one byte holds each time


@lru_cache
def ray_grid(horizontal_deg: float, vertical_deg: float, columns: int, rows: int) -> Array:
    """Return (rows * columns, 3) unit rays, evenly spaced in azimuth and elevation around the x axis."""
    azimuth, elevation = np.meshgrid(
        np.radians(horizontal_deg) * np.linspace(-0.5, 0.5, columns),
        np.radians(vertical_deg) * np.linspace(-0.5, 0.5, rows),
    )
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1).reshape(-1, 3)


@lru_cache
def _pixel_rays(horizontal_deg: float, vertical_deg: float, columns: int, rows: int) -> Array:
    """Return the unit ray through the centre of each pixel of a pinhole image whose edges span the two angles."""
    left, up = np.meshgrid(
        math.tan(math.radians(horizontal_deg) / 2) * np.arange(1 - columns, columns, 2) / columns,
        math.tan(math.radians(vertical_deg) / 2) * np.arange(1 - rows, rows, 2) / rows,
    )
    rays = np.stack([np.ones_like(left), left, up], axis=-1).reshape(-1, 3)
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


@dataclass(frozen=True)
class SensorSpec:
    """What sets one kind of sensor apart. The defaults describe a grid of rays that are all cast at one instant.

    Attributes:
        model: The class that simulates it, as `module:Class`. See `nprim_sim_workers.sensors.model`.
        rays: Its unit rays, from a `Sensor`'s `horizontal_deg`, `vertical_deg`, `columns` and `rows`.
        is_camera: Whether a scan is a pinhole depth image. A planner that takes one fixes its size.
        max_horizontal_deg: The widest field of view that it can be set to.
        view_deg: The width and the lowest and highest elevation that every scan covers, if the hardware fixes them.
        fringe_deg: How far above and below that view some of its rays go.
        ray_spacing_deg: The angle between neighbouring rays of one scan, if the hardware fixes it.
        range_noise_m: The standard deviation of its ranges, if the hardware has enough for the map to smooth it.
        tracking_range_m: How far movers are tracked with it by default, if that is beyond a planner's range.
        mount_tilt_deg: The tilt that a benchmark gives it when the user states none, if not the planner's own.
        cast_by: The external simulators whose own sensor can cast its rays. The others need the native ray caster.
    """

    model: str = "nprim_sim_workers.sensors.grid:GridLidar"
    rays: Callable[[float, float, int, int], Array] = ray_grid
    is_camera: bool = False
    max_horizontal_deg: float = 360.0
    view_deg: tuple[float, float, float] | None = None
    fringe_deg: float = 0.0
    ray_spacing_deg: float | None = None
    range_noise_m: float = 0.0
    tracking_range_m: float = 0.0
    mount_tilt_deg: float | None = None
    cast_by: tuple[str, ...] = ()

    @property
    def module(self) -> str:
        """The module that simulates it."""
        return self.model.partition(":")[0]


SENSOR_KINDS = {
    "grid": SensorSpec(cast_by=("gazebo", "isaac")),
    "depth": SensorSpec(rays=_pixel_rays, is_camera=True, max_horizontal_deg=150.0, cast_by=("isaac",)),
    "mid360": SensorSpec(
        model="nprim_sim_workers.sensors.mid360_scanner:Mid360Scanner",
        view_deg=(360.0, -4.0, 47.0),
        fringe_deg=5.0,  # it reaches -7 and 52 degrees only to its sides
        ray_spacing_deg=1.5,  # the widest gap, where its four lasers run in line
        range_noise_m=0.02,  # assumed, not measured
        tracking_range_m=12.0,  # a person gives about 20 returns there, and is 1.7 s away at a closing speed of 7 m/s
        mount_tilt_deg=MID360_TILT_DEG,
        cast_by=("gazebo",),
    ),
}


def _registered(kind: str) -> str:
    if kind not in SENSOR_KINDS:
        raise ValueError(unknown_name("sensor", kind, SENSOR_KINDS))
    return kind


SensorKind = Annotated[str, AfterValidator(_registered)]
TiltDeg = Annotated[float, Field(ge=-90, le=90)]  # of a sensor's mount; positive looks up


class Sensor(Settings):
    """A body-fixed range sensor. The default is the paper's: a grid of rays centred on the sensor's x axis.

    A kind whose hardware fixes its rays, such as the Mid-360, keeps its own whatever the angles, rows and columns say.
    """

    kind: SensorKind = "grid"
    range_m: float = Field(6.0, gt=0, le=100)
    tracking_range_m: float | None = Field(None, gt=0, le=100, exclude_if=lambda value: value is None)
    blind_m: float = Field(0.1, gt=0)  # nothing nearer than this gives a return
    rate_hz: float = Field(10.0, ge=1, le=50)  # the frame rate of the paper's lidar
    horizontal_deg: float = Field(90.0, gt=0, le=360)
    vertical_deg: float = Field(60.0, gt=0, le=90)
    columns: int = Field(64, ge=2, le=2048)
    rows: int = Field(40, ge=2, le=512)
    mount_position_m: Vector = (0.0, 0.0, 0.0)  # forward, left and up of the body's centre
    mount_tilt_deg: TiltDeg = 0.0

    @model_validator(mode="after")
    def _has_a_field_of_view(self) -> "Sensor":
        if self.blind_m >= self.range_m:
            raise ValueError("blind_m must be less than range_m")
        if self.horizontal_deg > (widest_deg := self.spec.max_horizontal_deg):
            raise ValueError(f"a {self.kind} sensor sees at most {widest_deg:g} degrees")
        return self

    def pose(self, R_WB: Array, p_WB: Array) -> tuple[Array, Array]:
        """Return the sensor's rotation R_WS and position p_WS, given the body's."""
        if not (self.mount_tilt_deg or any(self.mount_position_m)):
            return R_WB, p_WB
        return R_WB @ _mount_rotation(self.mount_tilt_deg), p_WB + R_WB @ self.mount_position_m

    @property
    def spec(self) -> SensorSpec:
        """The registry's entry for its kind."""
        return SENSOR_KINDS[self.kind]

    @property
    def tracked_within_m(self) -> float:
        """How far movers are tracked: to `tracking_range_m` or its kind's default, and at least to `range_m`."""
        return max(self.range_m, self.tracking_range_m or self.spec.tracking_range_m)

    @property
    def has_stated_range(self) -> bool:
        """Whether a user has set `range_m` and not `tracking_range_m`, and so wants nothing seen beyond the first."""
        return "range_m" in self.model_fields_set and self.tracking_range_m is None

    @property
    def name(self) -> str:
        """Its kind and tilt, as tables show them."""
        return f"{self.kind} tilted {self.mount_tilt_deg:g}" if self.mount_tilt_deg else self.kind

    @property
    def view_deg(self) -> tuple[float, float, float]:
        """The field of view that every scan covers: its width, and its lowest and highest elevation."""
        return self.spec.view_deg or (self.horizontal_deg, -self.vertical_deg / 2, self.vertical_deg / 2)

    @property
    def ray_spacing_rad(self) -> float:
        """The widest angle between neighbouring rays of one scan."""
        grid_deg = max(self.horizontal_deg / (self.columns - 1), self.vertical_deg / (self.rows - 1))
        return math.radians(self.spec.ray_spacing_deg or grid_deg)

    @property
    def rays_S(self) -> Array:
        """(rows * columns, 3) unit vectors: the bottom row first, and each row from right to left."""
        return self.spec.rays(self.horizontal_deg, self.vertical_deg, self.columns, self.rows)

    def depth_m(self, ranges_m: Array) -> Array:
        """Turn a scan's ranges into a depth image.

        Args:
            ranges_m: One range for each ray of `rays_S`.

        Returns:
            (rows, columns) distances along the sensor's x axis, starting at the top left.
        """
        return (ranges_m * self.rays_S[:, 0])[::-1].reshape(self.rows, self.columns)


@lru_cache
def _mount_rotation(tilt_deg: float) -> Array:
    cos, sin = np.cos(np.radians(tilt_deg)), np.sin(np.radians(tilt_deg))
    return np.array([[cos, 0.0, -sin], [0.0, 1.0, 0.0], [sin, 0.0, cos]])


@dataclass(frozen=True)
class Scan:
    """One frame of a range sensor. Points that were measured over a sweep are already deskewed to `time_s`.

    Attributes:
        sensor: The sensor, with its mount and field of view.
        time_s: When the frame ended.
        R_WB: (3, 3) The body's estimated rotation at `time_s`.
        p_WB: (3,) The body's estimated position at `time_s`.
        points_S: (n, 3) The returns, in the sensor's frame at `time_s`.
        point_times_s: (n,) When each was measured.
        missed_S: (m, 3) The unit rays that returned nothing, if the sensor reports them.
        far_returns: The number of returns from beyond `range_m`. They show that the sensor is not covered.
        ranges_m: One range for each ray, if the sensor's rays are fixed.
        distant: The points (k, 3) and times (k,) of the returns between `range_m` and `tracked_within_m`, if the
            sensor gives them. They serve only to track movers.
    """

    sensor: Sensor
    time_s: float
    R_WB: Array
    p_WB: Array
    points_S: Array
    point_times_s: Array
    missed_S: Array | None = None
    far_returns: int = 0
    ranges_m: Array | None = None
    distant: tuple[Array, Array] | None = None

    @classmethod
    def from_ranges(cls, sensor: Sensor, time_s: float, R_WB: Array, p_WB: Array, ranges_m: Array) -> "Scan":
        """Build the scan of a sensor that casts all its rays at one instant.

        Args:
            sensor: The sensor.
            time_s: The instant.
            R_WB: The body's estimated rotation.
            p_WB: The body's estimated position.
            ranges_m: One range for each ray: +inf for a miss, and less than `blind_m` for a ray that is blocked in
                the blind zone.
        """
        points_S, missed_S = _split_rays(sensor.rays_S, ranges_m, sensor.blind_m)
        return cls(sensor, time_s, R_WB, p_WB, points_S, np.full(len(points_S), time_s), missed_S, 0, ranges_m)

    @property
    def pose(self) -> tuple[Array, Array]:
        """The sensor's rotation R_WS and position p_WS at `time_s`."""
        return self.sensor.pose(self.R_WB, self.p_WB)

    @cached_property
    def points_W(self) -> Array:
        """(k, 3) The returns in the world frame, without the zeros, NaNs and infinities that real sensors send."""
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

"""One gpu_lidar: the rays that stand for a sensor, and its frames as they arrive over gz-transport."""

import math
from typing import Any, NamedTuple

import numpy as np
from gz.msgs.laserscan_pb2 import LaserScan

from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.gazebo.feed import Feed
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors import panorama

_CUBE_PIXELS = 512  # a side of the cube map from which a grid's rays are read


class Sweep(NamedTuple):
    """The rays that Gazebo renders for a sensor."""

    sensor: Sensor
    azimuths_deg: tuple[float, float]
    elevations_deg: tuple[float, float]
    columns: int
    rows: int
    stride: int  # of the columns that are kept
    reach_m: float

    @classmethod
    def of(cls, sensor: Sensor, panorama_m: float, is_real_time: bool) -> "Sweep":
        """A grid's own rays; or for a sensor with a pattern of its own, a panorama that reaches this far."""
        if sensor.spec.view_deg:
            size = panorama.REAL_TIME_SIZE if is_real_time else panorama.SIZE
            return cls(sensor, (-180.0, 180.0), panorama.ELEVATIONS_DEG, *size, 1, max(sensor.range_m, panorama_m))
        # A ray reads the nearest pixel of a cube map that is sized by the ray count, rounded up to a power of two.
        # At our few rays that would put a distant floor up to 13 cm off, so more are rendered than are kept.
        stride = math.ceil(_CUBE_PIXELS / 2 * max(1.0, sensor.horizontal_deg / 90) / (sensor.columns - 1))
        sides = [(-width_deg / 2, width_deg / 2) for width_deg in (sensor.horizontal_deg, sensor.vertical_deg)]
        return cls(sensor, sides[0], sides[1], (sensor.columns - 1) * stride + 1, sensor.rows, stride, sensor.range_m)

    @property
    def steps_per_frame(self) -> int:
        """Gazebo keeps only a period of whole steps. For any other rate its lidar offers a frame at every step."""
        steps = 1 / (self.sensor.rate_hz * STEP_S)
        return round(steps) if math.isclose(steps, round(steps), rel_tol=1e-14) else 1


class LidarFeed(Feed):
    """Its values are the ranges (rows, columns). Gazebo renders a frame only while somebody listens."""

    def __init__(self, node: Any, topic: str, sweep: Sweep) -> None:
        super().__init__(node, topic, LaserScan)
        self._sweep = sweep

    def value_of(self, message: Any) -> Array:
        """The ranges are taken from their packed bytes, since protobuf would make a Python object of each."""
        for field, _ in message.ListFields():
            if field.name != "ranges":
                message.ClearField(field.name)
        sweep = self._sweep
        ranges_m = np.frombuffer(message.SerializeToString()[-8 * sweep.rows * sweep.columns :], "<f8")
        return ranges_m.reshape(sweep.rows, sweep.columns)[:, :: sweep.stride].copy()

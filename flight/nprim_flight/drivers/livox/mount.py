"""The `[lidar]` table of an aircraft: where its Mid-360 is mounted, and where it is on the network."""

import math
from ipaddress import IPv4Address
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings
from nprim_models.scan import Sensor, TiltDeg

Port = Annotated[int, Field(ge=1, le=65535)]


class Lidar(Settings):
    """An installed Mid-360. None means not stated: read the mount from `Aircraft.sensor`, which is complete."""

    address: IPv4Address | None = None  # a real flight needs it
    tilt_deg: TiltDeg | None = None
    position_m: Vector | None = None  # forward, left and up of the point that PX4 estimates
    yaw_deg: float = Field(0.0, ge=-180, le=180)  # about its own axis, to the left; at 0 its cable points back
    # By default it only listens if PX4 takes an outside pose, since the odometry behind that may need the stream.
    mode: Literal["own", "listen"] | None = None
    multicast: IPv4Address | None = None
    command_port: Port = 56100
    point_port: Port = 56301
    imu_port: Port = 56401

    @model_validator(mode="after")
    def _listens_to_a_group(self) -> "Lidar":
        if self.multicast and (self.mode == "own" or not self.multicast.is_multicast):
            raise ValueError("multicast must be a group such as 224.1.1.5, and is only for listening")
        return self


def mount_of(sensor: Sensor, yaw_deg: float) -> tuple[Array, Array]:
    """Return the lidar's attitude R_BL and position p_BL on the aircraft, given its turn about its own axis."""
    cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    R_BS, p_BL = sensor.pose(np.eye(3), np.zeros(3))
    return R_BS @ np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]]), p_BL

"""Where a Mid-360 is: on the aircraft, and on the network."""

from ipaddress import IPv4Address
from typing import Annotated, Literal

from pydantic import Field, model_validator

from nprim_models.core.geometry import Vector
from nprim_models.core.settings import Settings
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Sensor

Port = Annotated[int, Field(ge=1, le=65535)]


class Lidar(Settings):
    address: IPv4Address
    tilt_deg: float = Field(ge=-90, le=90)  # positive looks up
    position_m: Vector = (0.0, 0.0, 0.0)  # forward, left and up of the point that PX4 estimates
    yaw_deg: float = Field(0.0, ge=-180, le=180)  # about its own axis, to the left; at 0 its cable points back
    # None listens if PX4 takes an outside pose, since the odometry behind that may need the stream.
    mode: Literal["own", "listen"] | None = None
    multicast: IPv4Address | None = None
    command_port: Port = 56100
    point_port: Port = 56301
    imu_port: Port = 56401

    @model_validator(mode="after")
    def _is_plausible(self) -> "Lidar":
        if self.multicast and (self.mode == "own" or not self.multicast.is_multicast):
            raise ValueError("multicast must be a group such as 224.1.1.5, and is only for listening")
        if max(map(abs, self.position_m)) > 1:
            raise ValueError("position_m is over 1 m from the aircraft's centre; give it in metres")
        return self

    def sensor(self, speed_mps: float) -> Sensor:
        mounted = Sensor(kind="mid360", mount_position_m=self.position_m, mount_tilt_deg=self.tilt_deg)
        return sensor_for(mounted, speed_mps)

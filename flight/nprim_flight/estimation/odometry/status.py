"""The `[odometry]` table of an aircraft, and how the odometry's process tells the flight program of its health."""

import math
import socket
from contextlib import suppress
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from nprim_dashboards import LOOPBACK
from nprim_flight.drivers.livox.mount import Port
from nprim_flight.estimation.odometry.health import OdometryHealth, Quality
from nprim_models.core.settings import Settings
from nprim_models.errors import NprimError

NOT_RUNNING = OdometryHealth(Quality.LOST, "it is not running")
_SILENCE_S = 0.5  # after which its last report no longer holds
_CODEC = TypeAdapter(OdometryHealth)

_Bias = Annotated[float, Field(ge=-1, le=1)]
_Latitude = Annotated[float, Field(ge=-90, le=90)]
_Longitude = Annotated[float, Field(ge=-180, le=180)]


class OwnOdometry(Settings):
    """With this table, PX4's position comes from `nprim odometry`."""

    # From `nprim calibrate`. It has no default: a usual bias tilts the vertical, by a metre in a hundred.
    accelerometer_bias_mps2: tuple[_Bias, _Bias, _Bias]
    # Where the aircraft stands when the odometry starts. Goals in metres need neither.
    heading_deg: float = Field(0.0, ge=0, le=360)  # the bearing of its nose
    origin_deg: tuple[_Latitude, _Longitude] = (0.0, 0.0)
    status_port: Port = 56600  # on the loopback interface


class HealthSender:
    """Sends without blocking, whether or not a flight program listens."""

    def __init__(self, port: int) -> None:
        self._socket, self._port = socket.socket(type=socket.SOCK_DGRAM), port
        self._socket.setblocking(False)

    def send(self, health: OdometryHealth) -> None:
        with suppress(OSError):
            self._socket.sendto(_CODEC.dump_json(health), (LOOPBACK, self._port))


class HealthReceiver:
    """Keeps the newest report of the odometry's process."""

    def __init__(self, port: int) -> None:
        self.socket, self._health, self._heard_s = socket.socket(type=socket.SOCK_DGRAM), NOT_RUNNING, -math.inf
        self.socket.setblocking(False)
        try:
            self.socket.bind((LOOPBACK, port))
        except OSError as error:
            raise NprimError(f"cannot listen on odometry.status_port {port}: {error.strerror}") from None

    def health(self, now_s: float) -> OdometryHealth:
        """Return the newest health, or `NOT_RUNNING` if none has come lately. It never blocks."""
        with suppress(BlockingIOError, ValidationError):
            while True:
                self._health, self._heard_s = _CODEC.validate_json(self.socket.recv(2048)), now_s
        return self._health if now_s - self._heard_s < _SILENCE_S else NOT_RUNNING

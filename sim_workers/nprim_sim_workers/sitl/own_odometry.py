"""`nprim odometry` in SITL: its process, its own port on the autopilot, and the stand-in's use of its poses."""

import math
import socket
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tomli_w

from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.frames import swap_attitude, swap_world, swap_yaw
from nprim_flight.missions.aircraft import RealAircraft
from nprim_flight.onboard.odometry_service import warm_up
from nprim_models.core.geometry import Array, Vector, wrap_angle, yaw_of
from nprim_models.core.settings import parse
from nprim_sim_workers.core.processes import child
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.setup import ORIGIN_DEG
from nprim_sim_workers.sitl.wire import free_ports

_FUSING_S = 0.2  # the time constant with which the stand-in takes over the odometry's error
_LARGEST_STEP_M = 0.1  # of that error between two poses; one that a stalled simulator makes larger is held to this


def waiting_datagrams(source: socket.socket) -> list[bytes]:
    """Return all that has arrived at a socket that does not block."""
    datagrams = []
    with suppress(BlockingIOError):
        while True:
            datagrams.append(source.recv(2048))
    return datagrams


class OdometryPort:
    """Relays datagrams between the odometry's process and the autopilot.

    Attributes:
        table: The aircraft's `[odometry]` table.
    """

    def __init__(self, bias_mps2: Vector, heading_rad: float) -> None:
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self._port, status_port = free_ports(2)
        self.table = {
            "accelerometer_bias_mps2": [float(bias) for bias in bias_mps2],
            "heading_deg": math.degrees(swap_yaw(heading_rad)) % 360,
            "origin_deg": ORIGIN_DEG,
            "status_port": status_port,
        }

    def carry(self, exchange: Callable[[list[bytes]], list[bytes]]) -> None:
        """Pass the odometry's datagrams to the autopilot, and its answers back."""
        for datagram in exchange(waiting_datagrams(self.socket)):
            self.socket.sendto(datagram, ("127.0.0.1", self._port))

    @contextmanager
    def process(self, aircraft: Mapping[str, Any], folder: Path, printed: Path) -> Iterator[psutil.Process]:
        """Run `nprim odometry` for the aircraft with these keys."""
        warm_up(parse(RealAircraft, aircraft))  # now, or the flight program would give up while the odometry compiles
        (file := folder / "aircraft.toml").write_text(tomli_w.dumps(aircraft), encoding="utf-8")
        arguments = ["odometry", "--aircraft", str(file), "--connect", f"udpin://127.0.0.1:{self._port}"]
        with child([sys.executable, "-P", "-m", "nprim_flight", *arguments], printed) as process:
            yield psutil.Process(process.pid)


class FusedPose:
    """What the stand-in, which has no estimator, makes of the odometry: the true state with its slow error."""

    def __init__(self) -> None:
        self.resets = 0
        self._fields: Mapping[str, Any] | None = None
        self._start_W: Array | None = None
        self._target, self._errors = np.zeros(4), np.zeros(4)  # of the position and the yaw

    def take(self, fields: Mapping[str, Any]) -> None:
        """Take an ODOMETRY message."""
        self._fields = fields

    def distort(self, state: Array) -> Array:
        """The state in the frame that the odometry believes in."""
        distorted = FrameChange(self._errors[3]).state(state)
        distorted[POSITION_XYZ], distorted[VELOCITY_XYZ] = state[POSITION_XYZ] + self._errors[:3], state[VELOCITY_XYZ]
        return distorted

    def step(self, state: Array) -> Array | None:
        """Take the true state. Returns the reported position, if one has come since the last step."""
        self._start_W = state[POSITION_XYZ].copy() if self._start_W is None else self._start_W
        self._errors += STEP_S / _FUSING_S * (self._target - self._errors)
        fields, self._fields = self._fields, None
        if fields is None:
            return None
        position_W = self._start_W + swap_world([fields[axis] for axis in "xyz"])
        yaw_rad = wrap_angle(yaw_of(np.array(swap_attitude(fields["q"]))) - yaw_of(state[ATTITUDE:]))
        errors = np.append(position_W - state[POSITION_XYZ], yaw_rad)
        self._target += (errors - self._target).clip(-_LARGEST_STEP_M, _LARGEST_STEP_M)
        return position_W

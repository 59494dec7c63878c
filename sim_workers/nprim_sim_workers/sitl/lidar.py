"""The Mid-360 in SITL: how it starts up and falls silent, and the sockets that serve its packets."""

import socket
import struct
from contextlib import suppress

import numpy as np

from nprim_flight.drivers.livox import commands
from nprim_models.scan import Sensor
from nprim_sim_workers.sensors.mid360 import Mid360
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.vehicle.conditions import Disturbances
from nprim_sim_workers.worlds.world import World

Address = tuple[str, int]
# Both were measured on a real unit with firmware 13.18.0244.
SPIN_UP_S = 6.0, 10.0  # the shortest and longest time from the start command to the first packet
_FIRST_FRAME_S = 0.2  # twice as long as the others; here it arrives all at once
MULTICAST_GROUP = "239.255.56.30"  # through which the odometry and the flight program share it
_DESTINATIONS = socket.inet_aton("127.0.0.1"), socket.inet_aton(MULTICAST_GROUP)  # that it can be told to send to


class SitlLidar(Mid360):
    """The Mid-360 model on a SITL body.

    Attributes:
        is_silent: While this is true, it sends nothing.
        spinning_from_s: It sends nothing before this time.
    """

    def __init__(
        self, world: World, sensor: Sensor, radius_m: float, rng: np.random.Generator, air: Disturbances | None = None
    ) -> None:
        super().__init__(world, sensor, radius_m, rng, air=air)
        self.is_silent, self.spinning_from_s = False, 0.0
        self._unsent: list[bytes] = []

    def step(self, time_s: float, body: Body) -> tuple[list[bytes], list[bytes]]:
        """Return the point packets and the IMU packets of the step that ends at this time."""
        if self.is_silent or time_s <= self.spinning_from_s:
            self.skip_to(time_s)
            return [], []
        self._unsent += self.point_packets(time_s, body.state[None])
        inertial = self.imu_packets(time_s, (body.before + body.state) / 2, body.force_mps2, body.is_on_ground)
        if time_s < self.spinning_from_s + _FIRST_FRAME_S:
            return [], inertial
        points, self._unsent = self._unsent, []
        return points, inertial


class LidarServer:
    """The lidar's socket, on loopback. It streams once `destinations` is set, directly or by a start command."""

    def __init__(self) -> None:
        self.destinations: dict[int, Address] = {}
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        self.socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)  # so nothing leaves this computer

    def serve(self, points: list[bytes], inertial: list[bytes]) -> None:
        """Answer a waiting command, and send these packets to their destinations."""
        with suppress(BlockingIOError):
            self._answer(*self.socket.recvfrom(2048))
        for key, packets in ((commands.POINT_DESTINATION, points), (commands.IMU_DESTINATION, inertial)):
            for packet in packets if key in self.destinations else ():
                self.socket.sendto(packet, self.destinations[key])

    def _answer(self, datagram: bytes, sender: Address) -> None:
        if not (request := commands.unframe(datagram, commands.REQUEST)):
            return
        (sequence, data), offset = request, 4
        while offset + 4 <= len(data):
            key, size = struct.unpack_from("<HH", data, offset)
            value, offset = data[offset + 4 : offset + 4 + size], offset + 4 + size
            if key in (commands.POINT_DESTINATION, commands.IMU_DESTINATION) and value[:4] in _DESTINATIONS:
                self.destinations[key] = socket.inet_ntoa(value[:4]), int.from_bytes(value[4:6], "little")
        self.socket.sendto(commands.frame(sequence, commands.ANSWER, bytes(3)), sender)

"""A Mid-360 as its network sees it: packets from the scan model, on a clock of its own."""

import socket
import struct
from contextlib import suppress

import numpy as np

from nprim_flight.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, POSITION_XYZ
from nprim_flight.livox import commands
from nprim_flight.livox.packets import IMU, LAYOUTS, MILLIMETRES, POINTS_PER_PACKET, POINTS_PER_S, encode_packet
from nprim_models.geometry import matrix_of
from nprim_models.scan import Sensor
from nprim_sim_workers.native.ray_caster import cast
from nprim_sim_workers.sensing.mid360 import DROPOUT_SHARE, RANGE_NOISE_M, REACH_M, pattern
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.worlds.world import World

Address = tuple[str, int]
_CLOCK_RATE = 1 + 50e-6
_LOST_SHARE, _LATE_SHARE = 0.005, 0.005  # of packets
_ARM_SHARE, _ARM_M = 0.005, 0.12  # of rays, which meet the aircraft itself


class LidarModel:
    def __init__(self, world: World, sensor: Sensor, rng: np.random.Generator) -> None:
        self.is_covered = self.is_silent = False
        self._world, self._sensor, self._rng = world, sensor, rng
        self._fired = 0  # packets
        self._start_ns = int(rng.integers(10**9, 10**12))  # it was switched on before anything else
        self._late: list[bytes] = []

    def step(self, time_s: float, body: Body) -> tuple[list[bytes], list[bytes]]:
        """The point packets and the IMU packets that are complete by this time."""
        first, self._fired = self._fired, int(time_s * POINTS_PER_S) // POINTS_PER_PACKET
        if self.is_silent or first == self._fired:
            return [], []
        state, rng = (body.before + body.state) / 2, self._rng
        R_WS, p_WS = self._sensor.pose(matrix_of(state[ATTITUDE:]), state[POSITION_XYZ])
        rays_S = pattern(first * POINTS_PER_PACKET, (self._fired - first) * POINTS_PER_PACKET)
        ranges_m, luck = cast(self._world, p_WS, rays_S @ R_WS.T, REACH_M), rng.random(len(rays_S))
        ranges_m[luck < _ARM_SHARE] = _ARM_M
        ranges_m += rng.normal(0.0, RANGE_NOISE_M, len(rays_S))
        ranges_m[
            np.isinf(ranges_m) | (ranges_m < self._sensor.blind_m) | (luck > 1 - DROPOUT_SHARE) | self.is_covered
        ] = 0
        points = np.zeros(len(rays_S), LAYOUTS[MILLIMETRES])
        points["xyz"] = np.rint(1000 * ranges_m[:, None] * rays_S)

        packets: list[bytes] = []
        late, self._late = self._late, []
        for number, records in enumerate(points.reshape(-1, POINTS_PER_PACKET), first):
            packet = encode_packet(
                MILLIMETRES, self._stamp_ns(number * POINTS_PER_PACKET / POINTS_PER_S), number, records
            )
            if (fate := rng.random()) > _LOST_SHARE:
                (self._late if fate > 1 - _LATE_SHARE else packets).append(packet)
        inertial = np.array([(state[BODY_RATE:], body.force_mps2 @ R_WS / GRAVITY_MPS2)], LAYOUTS[IMU])
        return packets + late, [encode_packet(IMU, self._stamp_ns(time_s), 0, inertial)]

    def _stamp_ns(self, time_s: float) -> int:
        return self._start_ns + round(1e9 * _CLOCK_RATE * time_s)


class LidarServer:
    """On loopback. It streams once it has been told where to, by its owner or over the network."""

    def __init__(self) -> None:
        self.destinations: dict[int, Address] = {}
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)

    def serve(self, points: list[bytes], inertial: list[bytes]) -> None:
        with suppress(BlockingIOError):
            self._obey(*self.socket.recvfrom(2048))
        for key, packets in ((commands.POINT_DESTINATION, points), (commands.IMU_DESTINATION, inertial)):
            for packet in packets if key in self.destinations else ():
                self.socket.sendto(packet, self.destinations[key])

    def _obey(self, datagram: bytes, sender: Address) -> None:
        if not (request := commands.unframe(datagram, commands.REQUEST)):
            return
        (sequence, data), offset = request, 4
        while offset + 4 <= len(data):
            key, size = struct.unpack_from("<HH", data, offset)
            value, offset = data[offset + 4 : offset + 4 + size], offset + 4 + size
            if key in (commands.POINT_DESTINATION, commands.IMU_DESTINATION) and value[:4] == bytes([127, 0, 0, 1]):
                self.destinations[key] = "127.0.0.1", int.from_bytes(value[4:6], "little")
        self.socket.sendto(commands.frame(sequence, commands.ANSWER, bytes(3)), sender)

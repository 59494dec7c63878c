"""A Mid-360 as its network sees it: packets from the scan model, on a clock of its own."""

import socket
import struct
from contextlib import suppress

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, POSITION_XYZ
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.livox import commands
from nprim_flight.drivers.livox.packets import IMU, LAYOUTS, MILLIMETRES, POINTS_PER_PACKET, POINTS_PER_S, encode_packet
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.scan import Sensor
from nprim_sim_workers.sensors.mid360 import DROPOUT_SHARE, RANGE_NOISE_M, pattern
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.world import World

Address = tuple[str, int]
# As measured on a real unit with firmware 13.18.0244.
SPIN_UP_S = 6.0, 10.0
_FIRST_FRAME_S = 0.2  # twice the others; here it arrives all at once
_IMU_JITTER_S = 0.001  # its period varies from 3 to 7 ms
# From its data sheet.
_REACH_M = 40.0  # at 10 % reflectivity
# Assumed.
_CLOCK_RATE = 1 + 50e-6
_LOST_SHARE, _LATE_SHARE = 0.005, 0.005  # of packets
_CUT_SHARE = 0.0005  # of packets, which arrive damaged
_ARM_SHARE, _ARM_M = 0.005, 0.12  # of rays, which meet the aircraft itself
_DUST_SHARE = 0.001  # of rays, which return from the air and are tagged so
_DUST_M = 0.5, 3.0
_DUST_TAG = 0b1000
_IMU_BIAS = np.array([[0.01], [0.01]])  # rad/s and g
_IMU_NOISE = np.array([[0.05], [0.1]])  # rad/s and g, as the rotors shake it


class LidarModel:
    def __init__(self, world: World, sensor: Sensor, rng: np.random.Generator) -> None:
        self.is_covered = self.is_silent = False
        self.spinning_from_s = 0.0  # it sends nothing before
        self.bracket = FrameChange()  # how its true mount is turned from the stated one
        self._world, self._sensor, self._rng = world, sensor, rng
        self._fired = 0  # packets
        self._start_ns = int(rng.integers(10**9, 10**12))  # it was switched on before anything else
        self._imu_bias = _IMU_BIAS * rng.uniform(-1, 1, (2, 3))
        self._late: list[bytes] = []

    def step(self, time_s: float, body: Body) -> tuple[list[bytes], list[bytes]]:
        """The point packets and the IMU packets that are complete by this time."""
        first, self._fired = self._fired, int(time_s * POINTS_PER_S) // POINTS_PER_PACKET
        if self.is_silent or time_s < self.spinning_from_s or first == self._fired:
            return [], []
        state = (body.before + body.state) / 2
        R_WB = matrix_of(state[ATTITUDE:])
        R_BS, p_BS = self._sensor.pose(np.eye(3), np.zeros(3))
        R_BS = self.bracket.vectors(R_BS.T).T
        points = self._points(first, R_WB @ R_BS, state[POSITION_XYZ] + R_WB @ p_BS)

        packets: list[bytes] = []
        late, self._late = self._late, []
        for number, records in enumerate(points.reshape(-1, POINTS_PER_PACKET), first):
            packet = encode_packet(
                MILLIMETRES, self._stamp_ns(number * POINTS_PER_PACKET / POINTS_PER_S), number, records
            )
            if (fate := self._rng.random()) > _LOST_SHARE:
                packet = packet[: len(packet) // 2] if fate < _LOST_SHARE + _CUT_SHARE else packet
                (self._late if fate > 1 - _LATE_SHARE else packets).append(packet)
        packets += late
        if time_s < self.spinning_from_s + _FIRST_FRAME_S:
            packets, self._late = [], packets + self._late

        readings = np.array([state[BODY_RATE:], body.force_mps2 @ R_WB / GRAVITY_MPS2]) @ R_BS + self._imu_bias
        readings += _IMU_NOISE * self._rng.standard_normal((2, 3)) * (0.1 if body.is_on_ground else 1.0)
        stamp_ns = self._stamp_ns(time_s + self._rng.uniform(-_IMU_JITTER_S, _IMU_JITTER_S))
        return packets, [encode_packet(IMU, stamp_ns, 0, np.array([tuple(readings)], LAYOUTS[IMU]))]

    def _points(self, first: int, R_WS: Array, p_WS: Array) -> Array:
        rays_S, rng = pattern(first * POINTS_PER_PACKET, (self._fired - first) * POINTS_PER_PACKET), self._rng
        ranges_m, luck = cast(self._world, p_WS, rays_S @ R_WS.T, _REACH_M), rng.random(len(rays_S))
        is_dust = (luck >= _ARM_SHARE) & (luck < _ARM_SHARE + _DUST_SHARE)
        ranges_m[luck < _ARM_SHARE], ranges_m[is_dust] = _ARM_M, rng.uniform(*_DUST_M, is_dust.sum())
        ranges_m += rng.normal(0.0, RANGE_NOISE_M, len(rays_S))
        ranges_m[
            np.isinf(ranges_m) | (ranges_m < self._sensor.blind_m) | (luck > 1 - DROPOUT_SHARE) | self.is_covered
        ] = 0
        points = np.zeros(len(rays_S), LAYOUTS[MILLIMETRES])
        points["xyz"], points["tag"] = np.rint(1000 * ranges_m[:, None] * rays_S), _DUST_TAG * is_dust
        return points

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

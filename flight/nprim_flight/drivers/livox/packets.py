"""The data packets of a Mid-360: points, and its own IMU. Anything that is not one is None."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array

POINTS_PER_S, POINTS_PER_PACKET = 200_000, 96
IMU, MILLIMETRES, CENTIMETRES, SPHERICAL = range(4)

# Version, length, duration in 0.1 us, count, packet counter, frame counter, data type, time type, CRC, time in ns.
HEADER = struct.Struct("<BHHHHBBB12xIQ")
CHECKED_FROM = HEADER.size - 8  # the CRC covers the time and the data
_LAST = [("reflectivity", "u1"), ("tag", "u1")]
LAYOUTS = {
    IMU: np.dtype([("rate_radps", "<f4", 3), ("force_g", "<f4", 3)]),
    MILLIMETRES: np.dtype([("xyz", "<i4", 3), *_LAST]),
    CENTIMETRES: np.dtype([("xyz", "<i2", 3), *_LAST]),
    SPHERICAL: np.dtype([("range_mm", "<u4"), ("zenith", "<u2"), ("azimuth", "<u2"), *_LAST]),
}
_LOW_CONFIDENCE = 0b101010  # the high bit of each of the three fields: ghosts at edges, rain or dust, and the rest


class Packet(NamedTuple):
    stamp_s: float  # of its first point, on the lidar's clock
    duration_s: float
    kind: int
    points: int
    data: bytes


def parse_packet(datagram: bytes) -> Packet | None:
    if len(datagram) <= HEADER.size:
        return None
    version, length, duration, count, _, _, kind, _, crc, stamp_ns = HEADER.unpack_from(datagram)
    if version or kind not in LAYOUTS or not length == len(datagram) == HEADER.size + count * LAYOUTS[kind].itemsize:
        return None
    # Real units leave the CRC of point packets zero. The checksums of Ethernet and UDP still cover those.
    if count > POINTS_PER_PACKET or (crc and crc != zlib.crc32(datagram[CHECKED_FROM:])):
        return None
    return Packet(stamp_ns / 1e9, duration / 1e7, kind, count, datagram[HEADER.size :])


def decode_points(packets: Sequence[Packet]) -> tuple[Array, Array]:
    """Points (n, 3) in the lidar's frame and their times, from packets of one kind. No misses or doubtful ones."""
    kind, counts = packets[0].kind, np.array([packet.points for packet in packets])
    records = np.frombuffer(b"".join(packet.data for packet in packets), LAYOUTS[kind])
    stamps_s, durations_s = np.array([packet[:2] for packet in packets]).T
    within = np.arange(len(records)) - np.repeat(np.cumsum(counts) - counts, counts)
    times_s = np.repeat(stamps_s, counts) + within * np.repeat(durations_s / np.maximum(counts - 1, 1), counts)
    if kind == SPHERICAL:
        zenith, azimuth = np.radians(records["zenith"] / 100), np.radians(records["azimuth"] / 100)
        rays = np.column_stack([np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)])
        points = rays * (records["range_mm"] / 1000)[:, None]
    else:
        points = records["xyz"] * (1e-3 if kind == MILLIMETRES else 1e-2)
    kept = np.flatnonzero((records["tag"] & _LOW_CONFIDENCE == 0) & (np.abs(points) @ (1.0, 1.0, 1.0) > 0))
    return points[kept], times_s[kept]


def decode_imu(packet: Packet) -> Array:
    """(2, 3): the angular rate in rad/s, and the specific force in g, which at rest points up."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return np.frombuffer(packet.data, "<f4")[-6:].astype(float).reshape(2, 3)


def encode_packet(kind: int, stamp_ns: int, counter: int, records: Array) -> bytes:
    """As a real unit does it: only an IMU packet has a CRC."""
    duration = (len(records) - 1) * 10**7 // POINTS_PER_S
    checked = struct.pack("<Q", stamp_ns) + records.tobytes()
    start = (0, CHECKED_FROM + len(checked), duration, len(records), counter & 0xFFFF, 0, kind, 0)
    return HEADER.pack(*start, zlib.crc32(checked) if kind == IMU else 0, stamp_ns) + checked[8:]

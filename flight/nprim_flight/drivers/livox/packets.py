"""The data packets of a Livox Mid-360: its points, and the readings of its own IMU.

The lidar sends 2,083 point packets a second, so they are parsed, decoded and encoded in batches.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, store_row

# All of these are from Livox's protocol document for the Mid-360.
POINTS_PER_S = 200_000
POINTS_PER_PACKET = 96
IMU, MILLIMETRES, CENTIMETRES, SPHERICAL = range(4)  # the data types
_POINT_ATTRIBUTES = [("reflectivity", "u1"), ("tag", "u1")]
LAYOUTS = {
    IMU: np.dtype([("rate_radps", "<f4", 3), ("force_g", "<f4", 3)]),
    MILLIMETRES: np.dtype([("xyz", "<i4", 3), *_POINT_ATTRIBUTES]),
    CENTIMETRES: np.dtype([("xyz", "<i2", 3), *_POINT_ATTRIBUTES]),
    SPHERICAL: np.dtype([("range_mm", "<u4"), ("zenith", "<u2"), ("azimuth", "<u2"), *_POINT_ATTRIBUTES]),
}
_HEADER = np.dtype(
    [
        ("version", "u1"),
        ("length", "<u2"),  # of the whole packet, in bytes
        ("duration", "<u2"),  # from its first point to its last, in units of 0.1 microseconds
        ("count", "<u2"),  # of its records
        ("packet_counter", "<u2"),
        ("frame_counter", "u1"),
        ("kind", "u1"),  # the data type
        ("time_type", "u1"),
        ("reserved", "V12"),
        ("crc", "<u4"),
        ("stamp_ns", "<u8"),  # of its first point, on the lidar's clock
    ]
)
_HEADER_BYTES = _HEADER.itemsize
_CHECKED_FROM = _HEADER_BYTES - 8  # the CRC covers the stamp and the records
_DURATION_UNITS_PER_S = 10**7
LOW_CONFIDENCE = 0b101010  # the high bit of each of a tag's three fields: ghosts at edges, rain or dust, and the rest

IMU_POSITION_M = (0.011, 0.02329, -0.04412)  # in the lidar's frame, whose axes it shares; from the user manual

_MAX_BYTES = _HEADER_BYTES + POINTS_PER_PACKET * LAYOUTS[MILLIMETRES].itemsize
_RECORD_BYTES = np.array([LAYOUTS[kind].itemsize if kind in LAYOUTS else 0 for kind in range(256)])


class Packets:
    """A batch of packets, each a row of bytes that is padded with zeros. It is indexed as an array is."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self.headers = rows[:, :_HEADER_BYTES].view(_HEADER)[:, 0]

    @classmethod
    def joined(cls, batches: Sequence["Packets"]) -> "Packets":
        """Return the packets of one or more batches as one batch."""
        return batches[0] if len(batches) == 1 else cls(np.concatenate([batch.rows for batch in batches]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> "Packets":
        return self if chosen.dtype == bool and chosen.all() else Packets(self.rows[chosen])

    @property
    def stamps_s(self) -> Array:
        """The time of each packet's first point, on the lidar's clock."""
        return self.headers["stamp_ns"] / 1e9

    @property
    def durations_s(self) -> Array:
        """The time from each packet's first point to its last."""
        return self.headers["duration"] / _DURATION_UNITS_PER_S


def parse_packets(datagrams: Sequence[bytes]) -> Packets:
    """Return those of the datagrams that are whole data packets, in their order. No input makes this raise."""
    packets = Packets(np.array(datagrams, f"S{_MAX_BYTES}").view(np.uint8).reshape(-1, _MAX_BYTES))
    headers, sizes = packets.headers, np.fromiter(map(len, datagrams), int, len(datagrams))
    is_whole = (
        (headers["version"] == 0)
        & (headers["count"] <= POINTS_PER_PACKET)
        & (sizes > _HEADER_BYTES)
        & (sizes <= _MAX_BYTES)
        & (sizes == headers["length"])
        & (sizes == _HEADER_BYTES + headers["count"] * _RECORD_BYTES[headers["kind"]])
    )
    # Real units leave the CRC of point packets zero. The checksums of Ethernet and UDP still cover those.
    crcs = headers["crc"]
    for index in crcs.nonzero()[0].tolist():
        if crcs[index] != zlib.crc32(datagrams[index][_CHECKED_FROM:]):
            is_whole[index] = False
    return packets[is_whole]


def decode_points(packets: Packets) -> tuple[Array, Array]:
    """Decode point packets of any of the three kinds, leaving out misses and points tagged as doubtful.

    Returns:
        The points (n, 3) in metres in the lidar's frame, and their times (n,) on the lidar's clock.
    """
    kinds, counts = packets.headers["kind"].astype(int), packets.headers["count"].astype(int)
    return _decode(packets.rows.view("<u2"), kinds, counts, _RECORD_BYTES, packets.stamps_s, packets.durations_s)


def decode_imu(packets: Packets) -> Array:
    """Decode IMU packets into (n, 2, 3): the angular rate in rad/s, and the specific force in g (up, when at rest)."""
    records = packets.rows[:, _HEADER_BYTES : _HEADER_BYTES + LAYOUTS[IMU].itemsize]
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return records.view("<f4").astype(float).reshape(-1, 2, 3)


def encode_packets(kind: int, stamps_ns: Array, counters: Array, records: Array) -> list[bytes]:
    """Encode packets as a real unit does, which gives only an IMU packet a CRC.

    Args:
        kind: The data type.
        stamps_ns: (n,) The time of each packet's first record.
        counters: (n,) The number of each packet.
        records: (n, records in a packet), with the type `LAYOUTS[kind]`.
    """
    count = records.shape[1]
    rows = np.empty((len(records), _HEADER_BYTES + count * records.itemsize), np.uint8)
    rows[:, :_HEADER_BYTES], rows[:, _HEADER_BYTES:] = 0, records.view(np.uint8)
    headers = Packets(rows).headers
    headers["length"], headers["count"], headers["kind"] = rows.shape[1], count, kind
    headers["duration"] = (count - 1) * _DURATION_UNITS_PER_S // POINTS_PER_S
    headers["packet_counter"], headers["stamp_ns"] = counters & 0xFFFF, stamps_ns
    if kind == IMU:
        headers["crc"] = [zlib.crc32(row[_CHECKED_FROM:].tobytes()) for row in rows]
    return rows.view(f"V{rows.shape[1]}")[:, 0].tolist()


@compiled
def _decode(
    words: Array, kinds: Array, counts: Array, record_bytes: Array, stamps_s: Array, durations_s: Array
) -> tuple[Array, Array]:
    """Every field of every kind of point starts on a 16-bit word, so the packets are read as rows of those."""
    points, times_s, kept = np.empty((counts.sum(), 3)), np.empty(counts.sum()), 0
    for row in range(len(words)):
        kind, record_words = kinds[row], record_bytes[kinds[row]] // 2
        interval_s = durations_s[row] / max(counts[row] - 1, 1)
        for i in range(counts[row]):
            at = _HEADER_BYTES // 2 + i * record_words
            x, y, z = point = _point_at(words, row, at, kind)
            tag = words[row, at + record_words - 1] >> 8
            store_row(points, kept, point)
            times_s[kept] = stamps_s[row] + i * interval_s
            kept += (tag & LOW_CONFIDENCE == 0) & (abs(x) + abs(y) + abs(z) > 0)  # the next point overwrites a miss
    return points[:kept], times_s[:kept]


@inlined
def _point_at(words: Array, row: int, at: int, kind: int) -> Vector:
    if kind == MILLIMETRES:
        x, y, z = _two_words(words, row, at), _two_words(words, row, at + 2), _two_words(words, row, at + 4)
        return 1e-3 * float(np.int32(x)), 1e-3 * float(np.int32(y)), 1e-3 * float(np.int32(z))
    if kind == CENTIMETRES:
        x, y, z = int(words[row, at]), int(words[row, at + 1]), int(words[row, at + 2])
        return 1e-2 * float(np.int16(x)), 1e-2 * float(np.int16(y)), 1e-2 * float(np.int16(z))
    range_m = 1e-3 * _two_words(words, row, at)
    zenith, azimuth = math.radians(words[row, at + 2] / 100), math.radians(words[row, at + 3] / 100)
    level_m = range_m * math.sin(zenith)
    return level_m * math.cos(azimuth), level_m * math.sin(azimuth), range_m * math.cos(zenith)


@inlined
def _two_words(words: Array, row: int, at: int) -> int:
    return int(np.int64(words[row, at]) | np.int64(words[row, at + 1]) << 16)

"""The control frames of a Mid-360, and the one request that starts its stream."""

import binascii
import socket
import struct
import zlib
from collections.abc import Mapping

from nprim_flight.drivers.livox.packets import MILLIMETRES

# All of these are from Livox's protocol document for the Mid-360.
CONFIGURE = 0x0100  # the command that sets parameters
REQUEST = 0  # the two kinds of frame
ANSWER = 1
DATA_TYPE = 0x00  # the keys of the parameters
POINT_DESTINATION = 0x06
IMU_DESTINATION = 0x07
CROPPING = 0x17
WORK_MODE = 0x1A
IMU_ENABLED = 0x1C
_POINT_SOURCE_PORT = 56300
_IMU_SOURCE_PORT = 56400
_SAMPLING = 1  # the work mode in which it measures
_START = struct.Struct("<BBHIHBB6x")  # start mark, version, length, sequence number, command, kind and sender
_CHECKS = struct.Struct("<HI")  # the CRC-16 of that start, and the CRC-32 of the data
_HEADER_SIZE = _START.size + _CHECKS.size


def frame(sequence: int, kind: int, data: bytes) -> bytes:
    """Return the datagram of a configuration frame: a REQUEST or an ANSWER, with this data."""
    start = _START.pack(0xAA, 0, _HEADER_SIZE + len(data), sequence, CONFIGURE, kind, kind)
    return start + _CHECKS.pack(binascii.crc_hqx(start, 0xFFFF), zlib.crc32(data)) + data


def unframe(datagram: bytes, kind: int) -> tuple[int, bytes] | None:
    """Return the sequence number and data of an undamaged frame of this kind, or None for anything else."""
    if len(datagram) < _HEADER_SIZE:
        return None
    mark, _, length, sequence, command, found, _ = _START.unpack_from(datagram)
    data = datagram[_HEADER_SIZE:]
    checks = binascii.crc_hqx(datagram[: _START.size], 0xFFFF), zlib.crc32(data)
    is_whole = (mark, length) == (0xAA, len(datagram)) and checks == _CHECKS.unpack_from(datagram, _START.size)
    return (sequence, data) if is_whole and (command, found) == (CONFIGURE, kind) else None


def start_request(sequence: int, host: str, point_port: int, imu_port: int) -> bytes:
    """Return the request that starts the lidar, and sends its points and IMU readings to these ports of the host."""
    settings: Mapping[int, bytes] = {
        DATA_TYPE: bytes([MILLIMETRES]),
        POINT_DESTINATION: socket.inet_aton(host) + struct.pack("<HH", point_port, _POINT_SOURCE_PORT),
        IMU_DESTINATION: socket.inet_aton(host) + struct.pack("<HH", imu_port, _IMU_SOURCE_PORT),
        CROPPING: bytes([0]),  # outside a cropped view it sends zeros, which would read as open air
        IMU_ENABLED: bytes([1]),
        WORK_MODE: bytes([_SAMPLING]),
    }
    entries = b"".join(struct.pack("<HH", key, len(value)) + value for key, value in settings.items())
    return frame(sequence, REQUEST, struct.pack("<HH", len(settings), 0) + entries)

"""The control frames of a Mid-360, and the one request that starts its stream."""

import binascii
import socket
import struct
import zlib
from collections.abc import Mapping

from nprim_flight.drivers.livox.packets import MILLIMETRES

CONFIGURE, REQUEST, ANSWER = 0x0100, 0, 1
DATA_TYPE, POINT_DESTINATION, IMU_DESTINATION, CROPPING, WORK_MODE, IMU_ENABLED = 0x00, 0x06, 0x07, 0x17, 0x1A, 0x1C
_POINT_SOURCE_PORT, _IMU_SOURCE_PORT, _SAMPLING = 56300, 56400, 1
_START, _CHECKS = struct.Struct("<BBHIHBB6x"), struct.Struct("<HI")
_HEADER_SIZE = _START.size + _CHECKS.size


def frame(sequence: int, kind: int, data: bytes) -> bytes:
    start = _START.pack(0xAA, 0, _HEADER_SIZE + len(data), sequence, CONFIGURE, kind, kind)
    return start + _CHECKS.pack(binascii.crc_hqx(start, 0xFFFF), zlib.crc32(data)) + data


def unframe(datagram: bytes, kind: int) -> tuple[int, bytes] | None:
    """The sequence number and data of a whole frame of this kind."""
    if len(datagram) < _HEADER_SIZE:
        return None
    mark, _, length, sequence, command, found, _ = _START.unpack_from(datagram)
    data = datagram[_HEADER_SIZE:]
    checks = binascii.crc_hqx(datagram[: _START.size], 0xFFFF), zlib.crc32(data)
    is_whole = (mark, length) == (0xAA, len(datagram)) and checks == _CHECKS.unpack_from(datagram, _START.size)
    return (sequence, data) if is_whole and (command, found) == (CONFIGURE, kind) else None


def start_request(sequence: int, host: str, point_port: int, imu_port: int) -> bytes:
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

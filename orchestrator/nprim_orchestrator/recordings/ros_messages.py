"""From serialised ROS messages to points and IMU readings. No definition is needed from the bag."""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from nprim_orchestrator.recordings.contents import Content, Points, ReadingLog, Readings
from nprim_orchestrator.recordings.point_clouds import decode_cloud, returns_of

_LIVOX_POINT = [("offset_ns", "u4"), ("x", "f4"), ("y", "f4"), ("z", "f4"), ("reflectivity", "u1"), ("tag", "u1")]
_LIVOX_POINT_BYTES = 19  # with its `line`. CDR pads all but the last to 20
_CDR_START_BYTES = 4  # they give the byte order, and alignment counts from their end
_ERRORS = (SerdeError, struct.error, zstandard.ZstdError, ValueError, TypeError, IndexError, KeyError, AssertionError)


class RosMessage(NamedTuple):
    topic: str
    kind: str  # its type, with or without the `msg/` of ROS 2
    is_ros1: bool
    data: bytes


def decode_messages(messages: Iterable[RosMessage], log: ReadingLog) -> Iterator[Content]:
    """Decode the messages of lidars and IMUs, and pass over the rest."""
    for message in messages:
        package, name = message.kind.partition("/")[0], message.kind.rpartition("/")[2]
        if not (decode := _DECODERS.get(("livox" if "livox" in package else package, name))):
            continue
        try:
            if not message.is_ros1 and message.data.startswith(zstandard.FRAME_HEADER):
                message = message._replace(data=zstandard.decompress(message.data))
            content = decode(message)
        except _ERRORS:
            log.note(f"some messages of {message.topic} are damaged, and were skipped")
        else:
            yield content


def decode_livox(message: RosMessage) -> Points:
    """Decode Livox's CustomMsg as an array, where rosbags would make an object of each point."""
    data, order = message.data, "<" if message.is_ros1 or message.data[1] else ">"
    seconds, nanoseconds, name_bytes = struct.unpack_from(f"{order}III", data, 4)  # after ROS 1's seq, or CDR's start
    at, stride = 16 + name_bytes, _LIVOX_POINT_BYTES + (not message.is_ros1)
    at += 0 if message.is_ros1 else -(at - _CDR_START_BYTES) % 8
    base_ns, count = struct.unpack_from(counts := f"{order}Q8xI", data, at)
    at += struct.calcsize(counts)
    if abs(len(data) - at - count * stride) > 3:
        raise ValueError("its size is not that of its points")
    rows = np.ndarray(count, [(name, order + kind) for name, kind in _LIVOX_POINT], data, at, (stride,))
    points_L, is_return = returns_of(rows)
    stamp_s = seconds + nanoseconds / 1e9
    base_s = base_ns / 1e9 or stamp_s  # simulators leave it zero
    return Points(message.topic, points_L, base_s + rows["offset_ns"][is_return] / 1e9, stamp_s - base_s)


def _decode_cloud(message: RosMessage) -> Content:
    cloud = _deserialised(message, "sensor_msgs/msg/PointCloud2")
    return decode_cloud(message.topic, cloud, _stamp_s(cloud))


def _decode_imu(message: RosMessage) -> Readings:
    imu = _deserialised(message, "sensor_msgs/msg/Imu")
    rate, force = imu.angular_velocity, imu.linear_acceleration
    return Readings(message.topic, np.array([[_stamp_s(imu), rate.x, rate.y, rate.z, force.x, force.y, force.z]]))


def _stamp_s(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def _deserialised(message: RosMessage, kind: str) -> Any:
    return _deserialiser(message.is_ros1)(message.data, kind)


@cache
def _deserialiser(is_ros1: bool) -> Callable[[bytes, str], Any]:
    if is_ros1:
        return get_typestore(Stores.ROS1_NOETIC).deserialize_ros1
    return get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr


_DECODERS: dict[tuple[str, str], Callable[[RosMessage], Content]] = {
    ("livox", "CustomMsg"): decode_livox,  # of livox_ros_driver, livox_ros_driver2 or livox_interfaces
    ("sensor_msgs", "PointCloud2"): _decode_cloud,
    ("sensor_msgs", "Imu"): _decode_imu,
}

"""Writes a simulated walk as other programs would have: packet captures, and the ROS bags of Livox's driver."""

import socket
import struct
from functools import cache

import dpkt
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from nprim_flight.drivers.livox.packets import IMU, LAYOUTS, MILLIMETRES, decode_imu, parse_packets

LIDAR = "192.168.1.112"
CUSTOM, CLOUD, INERTIAL = "livox_ros_driver2/msg/CustomMsg", "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/Imu"
XYZ = [(axis, "<f4") for axis in "xyz"]
_DATATYPES = {"u1": 2, "u4": 6, "f4": 7, "f8": 8}
_CUSTOM_POINT = [("offset_time", "<u4"), *XYZ, ("reflectivity", "u1"), ("tag", "u1"), ("line", "u1")]
_LINK_HEADERS = {
    "ethernet": (1, bytes(range(12)) + b"\x08\0"),
    "vlan": (1, bytes(range(12)) + b"\x81\0\0\x05\x08\0"),
    "cooked": (113, b"\0\0\0\x01\0\x06" + bytes(range(8)) + b"\x08\0"),
    "cooked-vlan": (113, b"\0\0\0\x01\0\x06" + bytes(range(8)) + b"\x81\0\0\x05\x08\0"),
    "loopback": (0, b"\x02\0\0\0"),
    "raw": (101, b""),
    "cooked-2": (276, b"\x08\0\0\0\0\0\0\x02\0\x01\0\x06" + bytes(range(8))),
}


def write_capture(path, datagrams, link="ethernet", senders=(LIDAR,), snap_bytes=2**16):
    """A pcap or a pcapng, by the suffix, with other traffic mixed in."""
    kind, header = _LINK_HEADERS[link]
    with path.open("wb") as file:
        writer = (dpkt.pcapng if path.suffix == ".pcapng" else dpkt.pcap).Writer(file, snap_bytes, kind)
        for number, datagram in enumerate(datagrams):
            frames = [header + _udp(sender, datagram) for sender in senders]
            frames += [header + _udp("192.168.1.1", b"\0" * 40), header + b"\x45 no IP packet"] * (number % 50 == 0)
            for frame in frames:
                writer.writepkt(frame[:snap_bytes], 1.8e9 + number / 2283)
    return path


def _udp(sender, payload):
    addresses = socket.inet_aton(sender) + socket.inet_aton("192.168.1.50")
    ip = struct.pack(">BBHHHBBH", 0x45, 0, 28 + len(payload), 0, 0, 64, 17, 0) + addresses
    return ip + struct.pack(">HHHH", 56300, 56301, 8 + len(payload), 0) + payload


def published(datagrams):
    """Each tenth of a second's points, tags and times in ns, with misses; and the IMU's rows."""
    packets = parse_packets(datagrams)
    inertial, packets = packets[packets.headers["kind"] == IMU], packets[packets.headers["kind"] != IMU]
    packets = packets[np.argsort(packets.stamps_s)]
    records = packets.rows[:, 36:].copy().view(LAYOUTS[MILLIMETRES])
    times_ns = packets.headers["stamp_ns"].astype(np.int64)[:, None] + 5000 * np.arange(96)
    frames = (times_ns[:, 0] - times_ns[0, 0]) // 10**8
    clouds = [
        (records["xyz"][own].reshape(-1, 3) / 1000, records["tag"][own].ravel(), times_ns[own].ravel())
        for own in (frames == frame for frame in np.unique(frames))
    ]
    return clouds, np.column_stack([inertial.stamps_s, decode_imu(inertial).reshape(-1, 6)])


@cache
def typestore(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
    cloud = (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
    )
    store.register(get_types_from_msg(point, "livox_ros_driver2/msg/CustomPoint") | get_types_from_msg(cloud, CUSTOM))
    return store


class Messages:
    """Makes messages for one version of ROS, each as (topic, type, stamp in ns, bytes)."""

    def __init__(self, is_ros1=False):
        self.is_ros1, self.store, self.types = is_ros1, typestore(is_ros1), typestore(is_ros1).types

    def header(self, stamp_ns, frame="livox_frame"):
        stamp = self.types["builtin_interfaces/msg/Time"](*divmod(int(stamp_ns), 10**9))
        return self.types["std_msgs/msg/Header"](*[0] * self.is_ros1, stamp, frame)

    def serialised(self, message, kind):
        return bytes((self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr)(message, kind))

    def imu(self, rows, topic="/livox/imu"):
        vector, unknown = self.types["geometry_msgs/msg/Vector3"], np.zeros(9)
        level = self.types["geometry_msgs/msg/Quaternion"](0.0, 0.0, 0.0, 1.0)
        for time_s, *values in rows.tolist():
            rate, force, stamp_ns = vector(*values[:3]), vector(*values[3:]), round(time_s * 1e9)
            message = self.types[INERTIAL](self.header(stamp_ns), level, unknown, rate, unknown, force, unknown)
            yield topic, INERTIAL, stamp_ns, self.serialised(message, INERTIAL)

    def custom(self, clouds, topic="/livox/lidar"):
        """The points are packed by NumPy, since rosbags takes a tenth of a second for each message."""
        for points, tags, times_ns in clouds:
            rows = np.zeros(len(points), _CUSTOM_POINT + [("padding", "u1")] * (not self.is_ros1))
            rows["x"], rows["y"], rows["z"] = points.T
            rows["tag"], rows["offset_time"], base_ns = tags, times_ns - times_ns[0], int(times_ns[0])
            empty = self.types[CUSTOM](self.header(base_ns), base_ns, len(rows), 0, np.zeros(3, np.uint8), [])
            packed = rows.tobytes() if self.is_ros1 else rows.tobytes()[:-1]
            yield topic, CUSTOM, base_ns, self.serialised(empty, CUSTOM)[:-4] + struct.pack("<I", len(rows)) + packed

    def cloud(self, clouds, field=("timestamp", "<f8"), times_of=lambda ns: ns, topic="/livox/lidar", late_ns=0):
        """By default as livox_ros_driver2 writes it."""
        for points, tags, times_ns in clouds:
            rows = np.zeros(len(points), [*XYZ, ("intensity", "<f4"), ("tag", "u1"), ("line", "u1"), field])
            rows["x"], rows["y"], rows["z"] = points.T
            rows["tag"], rows[field[0]] = tags, times_of(times_ns)
            fields = [
                self.types["sensor_msgs/msg/PointField"](name, offset, _DATATYPES[kind.str[1:]], 1)
                for name, (kind, offset) in rows.dtype.fields.items()
            ]
            shape = 1, len(rows), fields, False, rows.itemsize, rows.nbytes
            message = self.types[CLOUD](self.header(times_ns[0] + late_ns), *shape, rows.view(np.uint8), True)
            yield topic, CLOUD, int(times_ns[0]), self.serialised(message, CLOUD)


def as_they_arrive(*streams):
    """A cloud is published after its last point, so after IMU messages with later stamps."""
    return sorted((m for stream in streams for m in stream), key=lambda m: m[2] + 12 * 10**7 * (m[1] != INERTIAL))


def write_bag(path, messages, storage="SQLITE3", compression=None):
    """A ROS 1 bag if the suffix is .bag, and else the folder of a ROS 2 bag. The messages keep their order."""
    if is_ros1 := path.suffix == ".bag":
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, kind, stamp_ns, data in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=typestore(is_ros1))
            writer.write(connections[topic], stamp_ns, data)
    return path

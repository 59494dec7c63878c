"""Our node in the ROS graph. ROS's own Python runs it, so it needs only rospy and Python 3.8, and imports none of ours.

Messages cross the pipe as nested dicts. Those that come in are decoded by the definition that their publisher sends,
since the planners use one name for two different commands.
"""

from __future__ import annotations

import sys
from collections import deque
from functools import lru_cache
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import genpy.dynamic
import rospy


def _filled(message: Any, values: dict[str, Any]) -> Any:
    for name, value in values.items():
        if isinstance(value, dict):
            _filled(getattr(message, name), value)
        elif isinstance(value, list):
            kind = _class_of(message._slot_types[message.__slots__.index(name)].rstrip("[]"))
            setattr(message, name, [_filled(kind(), item) for item in value])
        else:
            setattr(message, name, value)
    return message


def _plain(value: Any) -> Any:
    if isinstance(value, genpy.TVal):
        return value.to_sec()
    if isinstance(value, genpy.Message):
        return {name: _plain(getattr(value, name)) for name in value.__slots__}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _class_of(kind: str) -> Any:
    package, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


@lru_cache
def _class_defined_as(kind: str, definition: str) -> Any:
    return genpy.dynamic.generate_dynamic(kind, definition)[kind]


def _decoded(raw: Any) -> Any:
    header = raw._connection_header
    return _plain(_class_defined_as(header["type"], header["message_definition"])().deserialize(raw._buff))


def _serve(bridge: Connection) -> None:
    outgoing, incoming = bridge.recv()
    rospy.init_node("nprim_bridge", disable_rostime=True, disable_signals=True, disable_rosout=True)
    arrived: deque[tuple[str, Any]] = deque()
    # With no queue, a message has been written to every socket when `publish` returns.
    publishers = {topic: rospy.Publisher(topic, _class_of(kind), tcp_nodelay=True) for topic, kind in outgoing.items()}
    subscribers = {
        topic: rospy.Subscriber(topic, rospy.AnyMsg, lambda raw, on: arrived.append((on, raw)), topic, tcp_nodelay=True)
        for topic in incoming
    }
    while True:
        links = {topic: end.get_num_connections() for topic, end in {**publishers, **subscribers}.items()}
        taken = [arrived.popleft() for _ in range(len(arrived))]
        bridge.send((links, [(topic, _decoded(raw)) for topic, raw in taken]))
        for topic, values in bridge.recv():
            publishers[topic].publish(_filled(publishers[topic].data_class(), values))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))

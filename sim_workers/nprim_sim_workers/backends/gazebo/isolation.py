"""Keeps a worker's Gazebo to itself. Its server and subscribers share a process, so they need no network."""

import os
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psutil

_DISCOVERY_PORTS = (10317, 10318)  # gz-transport's, for messages and for services


@cache  # every node in the process must see the same partition
def prepare_environment() -> dict[str, str]:
    """Call before the first gz-transport node exists. Returns the variable of the display, which it removes."""
    os.environ.update(GZ_IP="127.0.0.1", GZ_PARTITION=f"nprim-{uuid.uuid4().hex}")
    for name in ("GZ_RELAY", "GZ_DISCOVERY_MSG_PORT", "GZ_DISCOVERY_SRV_PORT", "GZ_TRANSPORT_IMPLEMENTATION"):
        os.environ.pop(name, None)
    display = os.environ.pop("DISPLAY", None)  # render off screen, the same on a desktop as on a server
    os.environ.setdefault("LP_NUM_THREADS", "0")  # a worker has one core
    os.environ.setdefault("MESA_SHADER_CACHE_DISABLE", "true")  # workers would share it, to save 0.2 s each
    authority = os.environ.get("XAUTHORITY") or os.path.expanduser("~/.Xauthority")  # noqa: PTH111
    return {"DISPLAY": display, "XAUTHORITY": authority} if display else {}


@contextmanager
def private_home() -> Iterator[None]:
    """As it starts, Gazebo writes logs and a configuration under HOME, where another could read them half written."""
    own = os.path.expanduser("~")  # noqa: PTH111  Path's own raises for a user who has none.
    with tempfile.TemporaryDirectory(prefix="nprim-gazebo-", ignore_cleanup_errors=True) as home:
        os.environ["HOME"] = home
        try:
            yield
        finally:
            os.environ["HOME"] = own


def close_discovery() -> None:
    """Discovery binds every interface whatever GZ_IP says, and has no switch: swap its sockets for loopback ones."""
    for connection in psutil.Process().net_connections("udp4"):
        if connection.laddr.port in _DISCOVERY_PORTS:
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as private:
                private.bind(("127.0.0.1", 0))
                private.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
                os.dup2(private.fileno(), connection.fd)

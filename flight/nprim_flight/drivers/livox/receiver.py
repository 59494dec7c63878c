"""The UDP sockets that receive a Mid-360's packets, and that ask it to start."""

import math
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

from nprim_flight.drivers.livox.commands import ANSWER, start_request, unframe
from nprim_flight.drivers.livox.mount import Lidar
from nprim_models.errors import NprimError

_BUFFER_BYTES = 4 * 2**20  # for each socket; the system may grant less
_MAX_AT_ONCE = 2000  # datagrams from one socket in one call, so that a flood cannot hold up planning
_ASK_EVERY_S = 1.0  # between start requests, until one is answered
_DONE = (0x00, 0x21)  # return codes: success, and success with a setting that takes effect after a reboot
_NOT_NOW = 0x02  # the return code of a unit whose state does not allow the command yet


class LidarNetwork(NamedTuple):
    """The state of the connection to the lidar, from which the pre-flight checks explain a silent one."""

    is_asked: bool = False  # whether it has been asked to start its stream
    has_answered: bool = False
    other_sender: str | None = None  # the last address, beside the lidar's, that sent to its ports


class Receiver:
    """Receives one lidar's datagrams, listening only on the network interface that leads to it."""

    def __init__(self, lidar: Lidar) -> None:
        assert lidar.address is not None, "a mission always has the lidar's address"
        self.status = LidarNetwork()
        self._lidar, self._address = lidar, str(lidar.address)
        self._sequence, self._asked_s = 0, -math.inf
        self._commands = socket.socket(type=socket.SOCK_DGRAM)
        self._commands.setblocking(False)
        try:
            self._commands.connect((self._address, lidar.command_port))  # this sends nothing
        except OSError as error:
            raise NprimError(f"no network leads to the lidar at {self._address}: {error.strerror}") from None
        self._host = self._commands.getsockname()[0]
        self._streams = [self._listen(lidar.point_port), self._listen(lidar.imu_port)]

    def start_stream(self) -> None:
        """Direct the lidar's stream here, or to its multicast group. `receive` asks until the lidar answers."""
        self.status = self.status._replace(is_asked=True)

    def receive(self, now_s: float) -> list[bytes]:
        """Return the lidar's datagrams that have arrived since the last call. It never blocks."""
        if self.status.is_asked and not self.status.has_answered:
            with suppress(OSError):  # no answer yet, or a unit that is still booting
                self._ask_to_start(now_s)
        datagrams = []
        for stream in self._streams:
            with suppress(BlockingIOError):
                for _ in range(_MAX_AT_ONCE):
                    datagram, (sender, _) = stream.recvfrom(2048)
                    if sender == self._address:
                        datagrams.append(datagram)
                    else:
                        self.status = self.status._replace(other_sender=sender)
        return datagrams

    def _ask_to_start(self, now_s: float) -> None:
        if now_s - self._asked_s >= _ASK_EVERY_S:
            self._sequence, self._asked_s = self._sequence + 1, now_s
            lidar, destination = self._lidar, str(self._lidar.multicast or self._host)
            self._commands.send(start_request(self._sequence, destination, lidar.point_port, lidar.imu_port))
        answer = unframe(self._commands.recv(2048), ANSWER)
        if answer and len(answer[1]) >= 3:
            code, key = struct.unpack_from("<BH", answer[1])
            if code not in (*_DONE, _NOT_NOW):
                raise NprimError(f"the lidar refused setting {key:#06x} with code {code:#04x}; power it off and on")
            self.status = self.status._replace(has_answered=code in _DONE)

    def _listen(self, port: int) -> socket.socket:
        stream, group = socket.socket(type=socket.SOCK_DGRAM), self._lidar.multicast
        stream.setblocking(False)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        try:
            if group:  # only then is the port shared: of two unicast listeners, one would lose the stream
                stream.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                stream.setsockopt(
                    socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group.packed + socket.inet_aton(self._host)
                )
            stream.bind((str(group or self._host), port))
        except OSError as error:
            advice = "to share the lidar with odometry, set aircraft.lidar.multicast"
            raise NprimError(f"cannot listen to the lidar on port {port}: {error.strerror}; {advice}") from None
        return stream

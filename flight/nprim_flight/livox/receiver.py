"""The sockets on which a Mid-360 is heard."""

import socket
import struct
import time
from contextlib import suppress

from nprim_flight.livox.commands import ANSWER, start_request, unframe
from nprim_flight.livox.mount import Lidar
from nprim_models.errors import NprimError

_BUFFER_BYTES = 4 * 2**20  # the system may grant less
_MOST_AT_ONCE = 2000  # so that a flood cannot hold up planning
_TRIES, _ANSWER_S = 5, 1.0


class Receiver:
    def __init__(self, lidar: Lidar) -> None:
        """It listens only on the interface that leads to the lidar."""
        self._lidar, self._address = lidar, str(lidar.address)
        self._commands = socket.socket(type=socket.SOCK_DGRAM)
        try:
            self._commands.connect((self._address, lidar.command_port))  # this sends nothing
        except OSError as error:
            raise NprimError(f"no network leads to the lidar at {self._address}: {error.strerror}") from None
        self._host = self._commands.getsockname()[0]
        self._streams = [self._listen(lidar.point_port), self._listen(lidar.imu_port)]

    def start_stream(self) -> None:
        """Point the lidar's stream here, which takes it from whoever had it."""
        self._commands.settimeout(_ANSWER_S)
        for sequence in range(_TRIES):
            try:
                self._commands.send(start_request(sequence, self._host, self._lidar.point_port, self._lidar.imu_port))
                answer = unframe(self._commands.recv(2048), ANSWER)
            except TimeoutError:
                continue
            except OSError:
                time.sleep(_ANSWER_S)
                continue
            if answer and len(answer[1]) >= 3:
                code, key = struct.unpack_from("<BH", answer[1])
                if code:
                    raise NprimError(f"the lidar refused setting {key:#06x} with code {code:#04x}; power it off and on")
                return
        raise NprimError(f"the lidar at {self._address} does not answer; check its power, cable and address")

    def receive(self) -> list[bytes]:
        datagrams = []
        for stream in self._streams:
            with suppress(BlockingIOError):
                for _ in range(_MOST_AT_ONCE):
                    datagram, (sender, _) = stream.recvfrom(2048)
                    if sender == self._address:
                        datagrams.append(datagram)
        return datagrams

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

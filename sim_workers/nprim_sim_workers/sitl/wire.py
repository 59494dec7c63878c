"""The MAVLink connection between the flight program and the autopilot."""

import math
import socket
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from nprim_flight.drivers.px4.messages import COMPANION, Message, Mode
from nprim_flight.drivers.px4.telemetry import ARMED_FLAG
from nprim_sim_workers.sitl.codec import NUMBERS, Codec, number_of

SETPOINTS = (NUMBERS["SET_POSITION_TARGET_LOCAL_NED"], NUMBERS["SET_ATTITUDE_TARGET"])
_MONITORED = (NUMBERS["HEARTBEAT"], NUMBERS["CURRENT_MODE"])
_FOR_THE_OPERATOR = (NUMBERS["STATUSTEXT"], NUMBERS["COMMAND_ACK"])
_SO_TIMESTAMP = 29  # Linux's socket option, which Python does not name
_TIMEVAL = struct.Struct("@ll")  # the C struct that it delivers


class _DelayLine:
    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._held: deque[tuple[float, bytes]] = deque()

    def carry(self, now_s: float, datagrams: list[bytes]) -> list[bytes]:
        """Take these in, and return those that have waited long enough."""
        self._held.extend((now_s + self._delay_s, datagram) for datagram in datagrams)
        return [self._held.popleft()[1] for _ in range(sum(due_s <= now_s for due_s, _ in self._held))]


class Wire:
    """Relays datagrams both ways, notes the setpoints and modes that pass, and can drop or edit messages."""

    def __init__(self, delay_s: float = 0.0) -> None:
        """Every datagram is held back for `delay_s`, in each direction."""
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)  # the kernel's time, however late we look
        self.port = free_ports(1)[0]  # the flight program's
        self.setpoints_s: list[float] = []
        self.modes: list[tuple[float, int]] = []  # each change, and when
        self.is_armed, self.system = False, 1
        self.cut_until_s = -math.inf
        self.edits: dict[int, Callable[[Message], Message | None]] = {}  # by message number, toward the program
        self.for_operator: list[Message] = []  # the program's status text and answers, until somebody takes them
        self._extra: list[bytes] = []
        self._upward, self._downward = _DelayLine(delay_s), _DelayLine(delay_s)
        self._codec, self._ground_station = Codec(), Codec(255, 190)

    @property
    def mode(self) -> int | None:
        return self.modes[-1][1] if self.modes else None

    def left_offboard_s(self, after_s: float) -> float:
        return next((time_s for time_s, mode in self.modes if time_s > after_s and mode != Mode.OFFBOARD), math.inf)

    def send_as_ground_station(self, message: Message) -> None:
        """Send a message even while the link is cut. It is addressed, as PX4 1.17 ignores a broadcast mode change."""
        target = {"target_system": self.system, "target_component": 1} if message.name == "COMMAND_LONG" else {}
        self._extra.append(self._ground_station.encode(Message(message.name, message.fields | target)))

    def send_to_program(self, message: Message) -> None:
        """Deliver a ground station's message as PX4 would forward it from another of its ports."""
        target = {"target_system": self.system, "target_component": COMPANION} if message.name == "COMMAND_LONG" else {}
        if time.monotonic() >= self.cut_until_s:
            datagram = self._ground_station.encode(Message(message.name, message.fields | target))
            self.socket.sendto(datagram, ("127.0.0.1", self.port))

    def carry(self, exchange: Callable[[list[bytes]], list[bytes]]) -> None:
        """Pass the program's datagrams to the autopilot's `exchange`, and its answers back."""
        now_s, upward, extra, self._extra = time.monotonic(), list[bytes](), self._extra, []
        is_cut, epoch_s = now_s < self.cut_until_s, time.time() - now_s
        with suppress(BlockingIOError):
            while True:
                datagram, stamps, _, _ = self.socket.recvmsg(2048, socket.CMSG_SPACE(_TIMEVAL.size))
                if number_of(datagram) in SETPOINTS:
                    seconds, microseconds = _TIMEVAL.unpack(stamps[0][2])
                    self.setpoints_s.append(seconds + microseconds / 1e6 - epoch_s)
                elif number_of(datagram) in _FOR_THE_OPERATOR and not is_cut:
                    self.for_operator += self._codec.decode(datagram)
                upward += [] if is_cut else [datagram]
        for datagram in self._downward.carry(now_s, exchange(extra + self._upward.carry(now_s, upward))):
            if (passed := self._pass_down(now_s, datagram)) and not is_cut:
                self.socket.sendto(passed, ("127.0.0.1", self.port))

    def _pass_down(self, now_s: float, datagram: bytes) -> bytes | None:
        number = number_of(datagram)
        if number in _MONITORED and datagram[6] == 1:  # from the autopilot itself
            self.system = datagram[5]
            for name, fields in self._codec.decode(datagram):
                if name == "HEARTBEAT":
                    self.is_armed = bool(fields["base_mode"] & ARMED_FLAG)
                elif fields["custom_mode"] != self.mode:
                    self.modes.append((now_s, fields["custom_mode"]))
        if number not in self.edits:
            return datagram
        edited = self.edits[number](next(self._codec.decode(datagram)))
        return edited and Codec(self.system).encode(edited)


def free_ports(count: int) -> list[int]:
    """Return UDP ports on the loopback interface that are free at this moment."""
    sockets = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(count)]
    for one in sockets:
        one.bind(("127.0.0.1", 0))
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports

"""Lines of text for a ground station, as MAVLink's STATUSTEXT."""

import math
from collections import deque
from collections.abc import Callable
from enum import IntEnum

from nprim_flight.drivers.px4.messages import Message

_CHUNK = 50  # characters in one message. A shorter chunk ends a text
_LONGEST = 3 * _CHUNK - 1  # characters of a text
_PERIOD_S = 0.1  # between chunks: PX4 buffers two messages for forwarding, and a radio carries about 5 kB/s
_MAX_WAITING = 8  # texts, which take at most 2.4 s to send
_IDS = 2**16 - 1  # that tell long texts apart; zero marks a short one


class Severity(IntEnum):
    """Of MAV_SEVERITY. QGroundControl shows an error over its map, and reads all but information aloud."""

    ERROR = 3
    WARNING = 4
    NOTICE = 5
    INFO = 6


class StatusTexts:
    """Sends texts in chunks at a limited rate, the most severe first. It owns no clock."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send, self._sent_s, self._id = send, -math.inf, 0
        self._waiting: list[tuple[Severity, str]] = []
        self._chunks: deque[Message] = deque()  # of one text: QGroundControl gives a text up when another begins

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._chunks)

    def add(self, severity: Severity, text: str) -> None:
        """Queue a text. If too many wait, the oldest of the least severe is dropped."""
        text = text.encode("ascii", "replace").decode()
        self._waiting.append((severity, text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."))
        if len(self._waiting) > _MAX_WAITING:
            self._waiting.remove(max(self._waiting, key=lambda waiting: waiting[0]))

    def step(self, now_s: float) -> None:
        """Send a chunk if one is due."""
        if self.is_idle or now_s - self._sent_s < _PERIOD_S:
            return
        if not self._chunks:
            self._waiting.remove(first := min(self._waiting, key=lambda waiting: waiting[0]))
            self._split(*first)
        self._sent_s = now_s
        self._send(self._chunks.popleft())

    def _split(self, severity: Severity, text: str) -> None:
        if text and len(text) % _CHUNK == 0:
            text += " "  # QGroundControl would show an empty last chunk as a lost one
        self._id = self._id % _IDS + 1
        header = {"severity": int(severity), "id": self._id if len(text) > _CHUNK else 0}
        for number, first in enumerate(range(0, len(text) or 1, _CHUNK)):
            self._chunks.append(
                Message("STATUSTEXT", header | {"text": text[first : first + _CHUNK], "chunk_seq": number})
            )

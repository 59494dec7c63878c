"""Reads the operator's typed lines without ever making the control loop wait."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator

_RETRY_S = 0.5  # after a read that failed, as one does while the program is in the terminal's background
_MAX_LINES = 20  # that may wait; only a paste is longer


class TerminalInput:
    """Collects a terminal's lines in a thread of its own."""

    def __init__(self, descriptor: int) -> None:
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # or a read in the background would stop the whole program
        self._descriptor, self._lines = descriptor, deque[str](maxlen=_MAX_LINES)
        threading.Thread(target=self._run, daemon=True).start()

    def lines(self) -> Iterator[str]:
        """Yield the lines that were typed since the last call, except empty ones."""
        for _ in range(len(self._lines)):
            yield self._lines.popleft()

    def _run(self) -> None:
        while True:
            try:
                typed = os.read(self._descriptor, 4096)
            except OSError:
                typed = b""
            self._lines.extend(filter(str.strip, typed.decode(errors="replace").splitlines()))
            if not typed:
                time.sleep(_RETRY_S)

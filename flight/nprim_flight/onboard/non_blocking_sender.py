"""Sends items to a receiver that may be slow or stuck, without ever waiting for it."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class NonBlockingSender(Generic[T]):
    """Calls `deliver` from a thread of its own. Beyond `capacity` waiting items, it drops new ones and counts them."""

    def __init__(self, deliver: Callable[[T], object], capacity: int) -> None:
        self.dropped = 0
        self._deliver, self._capacity = deliver, capacity
        self._queue: queue.SimpleQueue[tuple[T] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, item: T) -> None:
        if self._queue.qsize() < self._capacity and self._thread.is_alive():
            self._queue.put((item,))
        else:
            self.dropped += 1

    def close(self, timeout_s: float = 5.0) -> None:
        """Deliver what is waiting, if that can be done in time."""
        self._queue.put(None)
        self._thread.join(timeout_s)

    def _run(self) -> None:
        with suppress(OSError):  # the other end is gone, and from now on everything counts as dropped
            while wrapped := self._queue.get():
                self._deliver(*wrapped)

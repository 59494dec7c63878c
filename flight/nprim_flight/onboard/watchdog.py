"""Lets the control loop notice a user's planner that hangs in its self-test, whatever it is doing."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.sharedctypes import RawArray


class Watchdog:
    """A time limit in shared memory. The planning process sets it, and the process that started it reads it."""

    def __init__(self) -> None:
        self._shared = RawArray("d", [math.inf, 0.0])  # the deadline on the monotonic clock, and the time allowed

    @contextmanager
    def allowing(self, duration_s: float) -> Iterator[None]:
        """The block must end within this time."""
        self._shared[:] = [time.monotonic() + duration_s, duration_s]
        try:
            yield
        finally:
            self._shared[0] = math.inf

    @property
    def exceeded_s(self) -> float | None:
        """The time that was allowed, once it has run out."""
        return self._shared[1] if time.monotonic() > self._shared[0] else None

"""Relating another device's clock to this computer's."""

import math
from collections import deque

TIME_TOLERANCE_S = 1e-9  # sums of periods are not exact


class ClockOffset:
    """What to add to the device's time to get ours. A message can only be late, so the smallest value is best."""

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._rising: deque[tuple[float, float]] = deque()  # arrival times and offsets

    def add(self, arrival_s: float, stamp_s: float) -> None:
        offset_s = arrival_s - stamp_s
        while self._rising and self._rising[-1][1] >= offset_s:
            self._rising.pop()
        self._rising.append((arrival_s, offset_s))
        while self._rising[0][0] < arrival_s - self._window_s:
            self._rising.popleft()

    def forget(self) -> None:
        self._rising.clear()

    @property
    def offset_s(self) -> float:
        """NaN until a message has come."""
        return self._rising[0][1] if self._rising else math.nan

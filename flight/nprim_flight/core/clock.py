"""Relating another device's clock to this computer's."""

import math
from collections import deque

TIME_TOLERANCE_S = 1e-9  # allows for the rounding in sums of periods


class ClockOffset:
    """Estimates what to add to a device's time to get this computer's.

    A message can only arrive late, so the estimate is the minimum of arrival time minus stamp over a sliding window.
    """

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._candidates: deque[tuple[float, float]] = deque()  # arrival times and offsets, both increasing

    def add(self, arrival_s: float, stamp_s: float) -> None:
        """Take a message's arrival time on our clock, and its stamp on the device's."""
        offset_s = arrival_s - stamp_s
        while self._candidates and self._candidates[-1][1] >= offset_s:
            self._candidates.pop()
        self._candidates.append((arrival_s, offset_s))
        while self._candidates[0][0] < arrival_s - self._window_s:
            self._candidates.popleft()

    def forget(self) -> None:
        """Start afresh, as is needed when the device's clock has stepped."""
        self._candidates.clear()

    @property
    def offset_s(self) -> float:
        """The estimate, which is NaN until a message has arrived."""
        return self._candidates[0][1] if self._candidates else math.nan

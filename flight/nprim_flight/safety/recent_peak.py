"""A peak detector, for the tracking error."""

import math


class RecentPeak:
    """The highest value noted so far, decaying exponentially with the time constant `memory_s`."""

    def __init__(self, memory_s: float) -> None:
        self.value = 0.0
        self._memory_s, self._time_s = memory_s, 0.0

    def note(self, time_s: float, value: float) -> None:
        remembered = self.value * math.exp((self._time_s - time_s) / self._memory_s)
        self.value, self._time_s = max(value, remembered), time_s

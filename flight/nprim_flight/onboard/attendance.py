"""Whether an operator is there to be waited for, once PX4 holds the aircraft."""

import math

WAIT_S = 120.0  # unless the user gives another time: enough to look and decide, and a tenth of a battery
_HEARTBEAT_AGE_S = 5.0  # of a ground station that is still there: five missed heartbeats


class Attendance:
    """The signs of an operator. With none, the program ends by itself."""

    def __init__(self, has_terminal: bool = False, asked_s: float | None = None) -> None:
        """`asked_s` is the wait that the user has asked for, whatever the signs."""
        self.heartbeat_s = self.acted_s = -math.inf  # the last of a ground station, and the last accepted act
        self._has_terminal, self._asked_s = has_terminal, asked_s

    def wait_s(self, now_s: float, is_finished: bool) -> float:
        """Return how long to wait. After a finished mission only an act counts, since a script may want to go on."""
        if self._asked_s is not None:
            return self._asked_s
        is_watched = self._has_terminal or now_s - self.heartbeat_s < _HEARTBEAT_AGE_S
        return WAIT_S if self.acted_s > -math.inf or (is_watched and not is_finished) else 0.0

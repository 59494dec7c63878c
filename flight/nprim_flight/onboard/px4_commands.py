"""The commands to PX4, which are sent only on a fresh report that nobody has chosen another mode; and the arming."""

import math
from collections.abc import Callable

from nprim_flight.drivers.px4.messages import Message, Mode, set_armed, set_mode
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_flight.onboard.faults import Fault, FaultEvent

ANSWER_S = 3.0  # for PX4 to show that it did as asked
_FRESH_MODE_S = 0.05  # a command is sent only on a report of PX4's mode that is newer than this


class Px4Commands:
    """Asks PX4 for modes, and arms it."""

    def __init__(self, telemetry: Telemetry, send: Callable[[Message], None]) -> None:
        self.has_armed = False  # as PX4 has confirmed
        self._telemetry, self._send = telemetry, send
        self._asked_s = -math.inf
        self._arming_s: float | None = None  # when it was asked for

    def ask(self, now_s: float, message: Message) -> bool:
        """Send a command once for each fresh report of PX4's mode, and return whether it was sent."""
        mode_s = self._telemetry.mode_s
        if is_due := mode_s > self._asked_s and now_s - mode_s < _FRESH_MODE_S:
            self._asked_s = mode_s
            self._send(message)
        return is_due

    def arm(self, now_s: float, elapsed_s: float) -> FaultEvent | None:
        """Take one step of the arming, and return any reason to give it up.

        It arms in Hold, to show that the failsafes' mode can run. Only once: a second try could undo a pilot's disarm.
        """
        telemetry = self._telemetry
        if self._arming_s is None and telemetry.armed:
            return FaultEvent(Fault.PILOT, "somebody else armed the aircraft")
        if self._arming_s is None:
            if elapsed_s > ANSWER_S:
                return FaultEvent(Fault.TAKE_OFF, "PX4 did not enter Hold")
            if telemetry.mode != Mode.HOLD:
                self.ask(now_s, set_mode(Mode.HOLD))
            elif self.ask(now_s, set_armed(True)):
                self._arming_s = now_s
        elif telemetry.arming_refused_s >= self._arming_s:
            self._arming_s = None
            return FaultEvent(Fault.TAKE_OFF, "PX4 refused to arm; see its reasons in the ground station")
        elif telemetry.armed:
            self.has_armed = True
        elif now_s - self._arming_s > ANSWER_S:
            return FaultEvent(Fault.TAKE_OFF, "PX4 did not arm, or was disarmed again")
        return None

    def disarm(self) -> None:
        """Take back the arming, if it was asked for."""
        if self._arming_s is not None:
            self._send(set_armed(False))

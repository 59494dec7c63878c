"""A scripted operator at a ground station, who sends each act in turn and repeats it until it is accepted."""

import math
from collections.abc import Callable
from typing import NamedTuple

from nprim_flight.drivers.px4.messages import ACCEPTED, DENIED, GROUND_STATION, Message
from nprim_flight.onboard.acts import ACT_COMMAND, Act, act_from_words
from nprim_models.errors import InputError, shortened

_LONGEST_S = 600.0  # between two acts: no battery hovers for much longer
_REPEAT_S = 1.0  # between the tries of an act that the program cannot take yet
_HEARTBEAT_S = 1.0  # as MAVLink's ground stations send it


class Step(NamedTuple):
    after_s: float  # since the last act was answered, or for the first since the top of the take-off
    act: Act


def read_script(text: str) -> list[Step]:
    """Read a script such as `5:pause,3:resume,4:return`, or raise `InputError`."""
    steps = []
    for part in text.split(",") if text else ():
        delay, _, words = part.partition(":")
        try:
            after_s = float(delay)
        except ValueError:
            after_s = math.nan
        if not 0 <= after_s <= _LONGEST_S:
            form = f"0 to {_LONGEST_S:g} seconds, a colon and an act, such as 5:pause"
            raise InputError(f"each of the acts is {form}, and one is {shortened(part)!r}")
        steps.append(Step(after_s, act_from_words(words)))
    return steps


class ScriptedOperator:
    """Plays a script. It owns no clock or socket."""

    def __init__(self, script: list[Step], send: Callable[[Message], None]) -> None:
        """`send` leads to the flight program."""
        self.accepted: list[Act] = []
        self._left, self._send = list(script), send
        self._due_s, self._heartbeat_s = math.inf, -math.inf

    def start(self, now_s: float) -> None:
        """Start the script's clock, unless it runs already."""
        if self._left and self._due_s == math.inf:
            self._due_s = now_s + self._left[0].after_s

    def step(self, now_s: float, heard: list[Message]) -> None:
        """Take what the flight program has sent since the last call, and send what is due."""
        for name, fields in heard:
            is_answer = name == "COMMAND_ACK" and fields["command"] == ACT_COMMAND and self._left
            if is_answer and fields["result"] in (ACCEPTED, DENIED):
                act, self._due_s = self._left.pop(0).act, math.inf
                self.accepted += [act] * (fields["result"] == ACCEPTED)
                self.start(now_s)
        if self._left and now_s >= self._heartbeat_s + _HEARTBEAT_S:
            self._heartbeat_s = now_s
            self._send(Message("HEARTBEAT", {"type": GROUND_STATION}))
        if now_s >= self._due_s:
            self._due_s = now_s + _REPEAT_S
            self._send(self._left[0].act.message)

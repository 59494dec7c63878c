"""A topic of Gazebo's. Its messages come on another thread, after the step that made them has returned."""

import threading
from typing import Any

from nprim_sim_workers.core.time_step import STEP_S


class Feed:
    """Keeps what the newest message holds.

    Attributes:
        newest: That message's step and its value. The step is -1 until one has come.
        first_step: The step of the first message since this was last set to None.
    """

    def __init__(self, node: Any, topic: str, kind: type) -> None:
        self.newest: tuple[int, Any] = (-1, None)
        self.first_step: int | None = None
        self._node, self._topic, self._kind = node, topic, kind
        self._arrived = threading.Condition()
        self._is_listening = False

    def value_of(self, message: Any) -> Any:
        """What is kept of a message."""
        return message

    def wait_for(self, step: int, timeout_s: float) -> Any:
        """Return the value of that step, or None if there is none."""
        with self._arrived:
            self._arrived.wait_for(lambda: self.newest[0] >= step, timeout_s)
            return self.newest[1] if self.newest[0] == step else None

    def listen(self, wanted: bool) -> None:
        if wanted and not self._is_listening:
            self._node.subscribe(self._kind, self._topic, self._receive)
        elif self._is_listening and not wanted:
            self._node.unsubscribe(self._topic)
        self._is_listening = wanted

    def _receive(self, message: Any) -> None:
        stamp = message.sim if hasattr(message, "sim") else message.header.stamp  # the clock's has no header
        step = round((stamp.sec + stamp.nsec * 1e-9) / STEP_S)
        value = self.value_of(message)
        with self._arrived:
            self.newest, self.first_step = (step, value), step if self.first_step is None else self.first_step
            self._arrived.notify_all()

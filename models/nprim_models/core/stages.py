"""Planning time, split into the stages of the paper's Figure 2."""

from time import perf_counter
from typing import Literal, get_args

Stage = Literal["mapping", "front_end", "back_end", "model"]


class Stages:
    """`with stages(name):` times a stage. Time in a stage inside another counts only for the inner one."""

    def __init__(self) -> None:
        self.spent_s: dict[str, float] = dict.fromkeys(get_args(Stage), 0.0)
        self._open: list[Stage] = []
        self._since_s = 0.0

    def __call__(self, stage: Stage) -> "Stages":
        self._next = stage
        return self

    def __enter__(self) -> None:
        before_s, self._since_s = self._since_s, perf_counter()
        if self._open:
            self.spent_s[self._open[-1]] += self._since_s - before_s
        self._open.append(self._next)

    def __exit__(self, *_: object) -> None:
        before_s, self._since_s = self._since_s, perf_counter()
        self.spent_s[self._open.pop()] += self._since_s - before_s

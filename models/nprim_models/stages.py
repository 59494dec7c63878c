"""Planning time, split into the stages of the paper's Figure 2."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Literal, get_args

Stage = Literal["mapping", "front_end", "back_end", "model"]


class Stages:
    def __init__(self) -> None:
        self.spent_s: dict[str, float] = dict.fromkeys(get_args(Stage), 0.0)

    @contextmanager
    def __call__(self, stage: Stage) -> Iterator[None]:
        """Time in a stage inside another counts only for the inner one."""
        began_s = perf_counter() - sum(self.spent_s.values())
        try:
            yield
        finally:
            self.spent_s[stage] += perf_counter() - sum(self.spent_s.values()) - began_s

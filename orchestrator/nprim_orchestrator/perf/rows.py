"""A row of `nprim perf`: a time of ours beside its baseline's."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

REAL_TIME = "real time", 1e3, "ms/s"  # as a row's baseline, its time and its unit


class Row(NamedTuple):
    work: str
    ours: float
    baseline: str
    theirs: float
    unit: str
    target: float  # times faster
    counts: bool = True  # not where the work fell short of what was asked

    @property
    def cells(self) -> dict[str, str]:
        ratio = self.theirs / self.ours
        return {
            "work": self.work,
            "ours": f"{self.ours:.3g} {self.unit}",
            "baseline": self.baseline,
            "its time": f"{self.theirs:.4g} {self.unit}",
            "ratio": f"{ratio:,.2f}",
            "target": f"{self.target:.3g}",
            "met": "yes" if self.counts and ratio >= self.target else "NO",
        }


def times_ms(work: Callable[[], object], repeats: int) -> list[float]:
    """The time of each call, after three untimed ones in which TorchScript optimises itself and kernels load."""
    spent_ms = []
    for _ in range(repeats + 3):
        began_s = perf_counter()
        work()
        spent_ms.append(1e3 * (perf_counter() - began_s))
    return spent_ms[3:]

"""Intervals and tests for success rates."""

from collections.abc import Mapping
from dataclasses import dataclass

from scipy.stats import binomtest


def wilson_interval(successes: int, flights: int) -> tuple[float, float]:
    """95 %."""
    low, high = binomtest(successes, flights).proportion_ci(0.95, method="wilson")
    return float(low), float(high)


@dataclass(frozen=True)
class Pairing:
    worlds: int  # that both flew
    only_first: int  # successes
    only_second: int
    p_value: float


def paired_test(first: Mapping[int, bool], second: Mapping[int, bool]) -> Pairing:
    """McNemar's exact two-sided test, given each planner's success by seed."""
    shared = first.keys() & second.keys()
    only_first = sum(first[seed] and not second[seed] for seed in shared)
    only_second = sum(second[seed] and not first[seed] for seed in shared)
    disagreements = only_first + only_second
    p_value = float(binomtest(only_first, disagreements).pvalue) if disagreements else 1.0
    return Pairing(len(shared), only_first, only_second, p_value)

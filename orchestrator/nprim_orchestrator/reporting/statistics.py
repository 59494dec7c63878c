"""Confidence intervals and significance tests. `scipy.stats` takes half a second to load, so few of them use it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from nprim_models.core.geometry import Array

LEVEL = 0.05  # of significance; intervals are 95 %


def wilson_interval(successes: int, flights: int) -> tuple[float, float]:
    z, rate = float(special.ndtri(1 - LEVEL / 2)), successes / flights
    centre, half = rate + z**2 / (2 * flights), z * (rate * (1 - rate) / flights + (z / (2 * flights)) ** 2) ** 0.5
    scale = 1 + z**2 / flights
    return (centre - half) / scale if successes else 0.0, (centre + half) / scale if successes < flights else 1.0


def half_interval(values: Array) -> float:
    """Return half the confidence interval of the mean, by Student's t."""
    if len(values) < 2:
        return float("nan")
    return float(special.stdtrit(len(values) - 1, 1 - LEVEL / 2) * values.std(ddof=1) / len(values) ** 0.5)


@dataclass(frozen=True)
class Pairing:
    worlds: int  # that both flew
    only_first: int  # successes
    only_second: int
    p_value: float


def paired_test(first: Array, second: Array) -> Pairing:
    """McNemar's exact two-sided test, given each planner's success in the same worlds."""
    only_first, only_second = int((first & ~second).sum()), int((second & ~first).sum())
    disagreements = only_first + only_second
    p_value = min(2 * float(special.bdtr(min(only_first, only_second), disagreements, 0.5)), 1.0)
    return Pairing(len(first), only_first, only_second, p_value)


def rates_test(first: Array, second: Array) -> float:
    """Fisher's exact test, for success in different worlds."""
    from scipy import stats

    return float(stats.fisher_exact([[succeeded.sum(), (~succeeded).sum()] for succeeded in (first, second)]).pvalue)


def shift_test(first: Array, second: Array, are_paired: bool) -> float:
    """Wilcoxon's signed-rank test, or Mann and Whitney's for different worlds."""
    if not (len(first) and len(second)) or np.array_equal(first, second):
        return 1.0
    from scipy import stats

    return float((stats.wilcoxon if are_paired else stats.mannwhitneyu)(first, second).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values with Holm's correction for multiple comparisons."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0).tolist()

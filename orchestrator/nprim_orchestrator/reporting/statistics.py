"""Confidence intervals and significance tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from nprim_models.core.geometry import Array

LEVEL = 0.05  # of significance; intervals are 95 %


def wilson_interval(successes: int, flights: int) -> tuple[float, float]:
    low, high = stats.binomtest(successes, flights).proportion_ci(1 - LEVEL, method="wilson")
    return float(low), float(high)


def half_interval(values: Array) -> float:
    """Return half the confidence interval of the mean, by Student's t."""
    if len(values) < 2:
        return float("nan")
    return float(stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * stats.sem(values))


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
    p_value = float(stats.binomtest(only_first, disagreements).pvalue) if disagreements else 1.0
    return Pairing(len(first), only_first, only_second, p_value)


def rates_test(first: Array, second: Array) -> float:
    """Fisher's exact test, for success in different worlds."""
    return float(stats.fisher_exact([[succeeded.sum(), (~succeeded).sum()] for succeeded in (first, second)]).pvalue)


def shift_test(first: Array, second: Array, are_paired: bool) -> float:
    """Wilcoxon's signed-rank test, or Mann and Whitney's for different worlds."""
    if not (len(first) and len(second)) or np.array_equal(first, second):
        return 1.0
    return float((stats.wilcoxon if are_paired else stats.mannwhitneyu)(first, second).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values with Holm's correction for multiple comparisons."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0).tolist()

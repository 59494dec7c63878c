"""The rotation and the delay between two gyroscopes on one rigid body."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array

WINDOW_S = 0.2  # rates are averaged over this, so that the two need not be sampled or filtered alike
MAX_DELAY_S = 0.25  # either way: five times what the pre-flight checks allow the link
_DELAY_STEPS_S = 0.01, 0.0005  # of a coarse search, and of a fine one round its best
_GAP_S = 0.06  # a window is left out if either gyroscope's readings are farther apart in it
_FEWEST_WINDOWS = 5


class Alignment(NamedTuple):
    """The fit of the lidar's gyroscope to the autopilot's.

    Attributes:
        R_BL: The lidar's attitude on the body.
        deviation_rad: The fit's own, about the least certain axis.
        delay_s: By which the autopilot's stamps are later than the lidar's stamps of the same instant.
        unexplained_share: The RMS of the residual rate over that of the rate.
    """

    R_BL: Array
    deviation_rad: float
    delay_s: float
    unexplained_share: float


def mean_rates(samples: Array, starts_s: Array) -> Array:
    """Average rows of a time and a rate over the windows that start at these times. It is NaN where there is a gap."""
    times_s, steps_s = samples[:, 0], np.diff(samples[:, 0])
    steps = np.column_stack([(samples[1:, 1:] + samples[:-1, 1:]) / 2 * steps_s[:, None], steps_s > _GAP_S])
    sums, ends_s = np.vstack([np.zeros(4), steps.cumsum(axis=0)]).T, np.array([starts_s, starts_s + WINDOW_S])
    *turns, gaps = (np.diff(np.interp(ends_s, times_s, part, np.nan, np.nan), axis=0)[0] for part in sums)
    return np.where(gaps[:, None] == 0, np.column_stack(turns) / WINDOW_S, np.nan)


def align(body: Array, lidar: Array) -> Alignment | None:
    """Fit two gyroscopes' readings, each rows of a time and a rate. It is None if they have too few times in common."""
    starts_s = np.arange(lidar[0, 0], lidar[-1, 0], WINDOW_S)
    rates_L, best, reach_s = mean_rates(lidar, starts_s), None, MAX_DELAY_S
    for step_s in _DELAY_STEPS_S:
        delays_s = (best.delay_s if best else 0.0) + np.arange(-reach_s, reach_s + step_s / 2, step_s)
        fits = (_fit(mean_rates(body, starts_s + delay_s), rates_L, delay_s) for delay_s in delays_s.tolist())
        best, reach_s = min(filter(None, fits), key=lambda fit: fit.unexplained_share, default=None), step_s
    return best


def _fit(rates_B: Array, rates_L: Array, delay_s: float) -> Alignment | None:
    """Kabsch's solution. Taking off the means takes off both gyroscopes' biases."""
    if (is_known := np.isfinite(rates_B + rates_L).all(axis=1)).sum() < _FEWEST_WINDOWS:
        return None
    rates_B, rates_L = (rates[is_known] - rates[is_known].mean(axis=0) for rates in (rates_B, rates_L))
    U, strengths, Vt = np.linalg.svd(rates_B.T @ rates_L)
    R_BL = U @ np.diag([1.0, 1.0, np.linalg.det(U @ Vt)]) @ Vt
    variance, tiny = float(np.mean((rates_B - rates_L @ R_BL.T) ** 2)), np.finfo(float).eps
    deviation_rad = math.sqrt(variance / (strengths[1:].sum() + tiny))
    return Alignment(R_BL, deviation_rad, delay_s, math.sqrt(variance / (np.mean(rates_B**2) + tiny)))

"""Checks that a gyroscope turned as the lidar's points say that it did.

The odometry trusts its IMU, and does not notice one that has other axes, another unit or a shifted clock.
"""

import math

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from nprim_flight.estimation.odometry.health import Quality
from nprim_flight.estimation.odometry.odometry import SCAN_S, Estimate
from nprim_models.core.geometry import Array

_ENOUGH_SCANS = 100  # in which the lidar turned; after those the answer is known
_FEWEST_SCANS = 20  # likewise, for any answer
_TURNING_RAD = math.radians(0.4)  # in a scan
# A scan's two turns may differ by the largest of these. In simulated walks they differ by 0.04 degrees, or 2 %; and
# by over 0.5 degrees, or 25 %, if the IMU is turned by 20 degrees.
_AGREED_RAD = math.radians(0.2)
_AGREED_SHARE = 0.15
_AGREED_DEVIATIONS = 3.0  # of the gyroscope's noise over a scan
_DELAYS_S = np.linspace(-0.05, 0.05, 21)  # that the odometry copes with


class GyroscopeCheck:
    """Compares each scan's turn with the integral of the readings, given as rows of a time, a rate and a force."""

    def __init__(self, readings: Array) -> None:
        self._times_s, rates = readings[:, 0].copy(), readings[:, 1:4]
        self._angles = cumulative_trapezoid(rates, self._times_s, axis=0, initial=0).T.copy()
        noise = np.median(np.abs(np.diff(rates, 2, axis=0))) / (0.6745 * math.sqrt(6))  # as of a normal distribution
        self._noise_rad = noise * math.sqrt(SCAN_S * np.median(np.diff(self._times_s)))
        self._turns: list[Array] = []  # rows of a start, an end and a rotation vector
        self._before: Estimate | None = None

    def add(self, estimate: Estimate) -> bool:
        """Take the next estimate. Returns whether it is the one that completes the evidence."""
        before, self._before = self._before, estimate
        if not before or estimate.health.quality >= Quality.POOR or len(self._turns) == _ENOUGH_SCANS:
            return False
        turn = Rotation.from_matrix(before.R_ML.T @ estimate.R_ML).as_rotvec()
        if np.linalg.norm(turn) > _TURNING_RAD:
            self._turns.append(np.array([before.pose.time_s, estimate.pose.time_s, *turn]))
        return len(self._turns) == _ENOUGH_SCANS

    def disagrees(self) -> bool:
        """Whether the evidence so far is against this gyroscope."""
        if len(self._turns) < _FEWEST_SCANS:
            return False
        spans_s, turns = np.split(np.array(self._turns), [2], axis=1)
        usual_rad = float(np.median(np.linalg.norm(turns, axis=1)))
        allowed_rad = max(_AGREED_RAD, _AGREED_SHARE * usual_rad, _AGREED_DEVIATIONS * self._noise_rad)
        for delay_s in _DELAYS_S:
            read = np.hstack([np.diff(np.interp(spans_s + delay_s, self._times_s, axis)) for axis in self._angles])
            if np.median(np.linalg.norm(turns - read, axis=1)) < allowed_rad:
                return False
        return True

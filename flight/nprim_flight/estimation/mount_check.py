"""Checks that the lidar is mounted as stated, by comparing its own IMU with the autopilot's.

Gravity shows its tilt, but not a turn about the vertical. That shows only while the aircraft rolls or pitches: the
two gyroscopes then disagree about the axis.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array

_FORCE_SMOOTHING = 0.02  # for each sample at 200 Hz: a time constant of 0.25 s
_MAX_READING = 100.0  # in g or rad/s: far beyond the IMU's range
_WINDOW_S = 0.1  # rates are averaged over this, which removes the rotors' vibration
_MIN_SAMPLES = 3  # from each gyroscope in a window
_MIN_RATE_RADPS = 0.1  # well above the bias of either gyroscope
_ENOUGH_RADPS2 = 0.6  # the sum of the squared rates: about 1.2 s of the take-off's rocking
_KEPT_WINDOWS = 50  # the latest 5 s in which the aircraft rolled or pitched
_KEPT_SAMPLES = 100  # of each gyroscope: 0.5 s of the lidar's


class MountEvidence(NamedTuple):
    """What the two IMUs have shown so far of the lidar's true mount."""

    up_B: tuple[float, ...] | None = None  # where its accelerometer says up is, by the stated mount
    turn_deg: float | None = None  # of the true mount from the stated one, to the left; None until enough motion
    rate_ratio: float = 1.0  # how much of the autopilot's roll and pitch rate its gyroscope shows


class MountCheck:
    """Gathers `MountEvidence`, given the stated rotation R_BL from the lidar's frame to the body's."""

    def __init__(self, R_BL: Array) -> None:
        self._R_BL = R_BL
        self._force_L: Array | None = None
        # Roll and pitch rates are complex numbers, so that a turn about the vertical is a factor.
        self._lidar_rates: deque[tuple[float, complex]] = deque(maxlen=_KEPT_SAMPLES)
        self._body_rates: deque[tuple[float, complex]] = deque(maxlen=_KEPT_SAMPLES)
        self._windows: deque[tuple[complex, complex]] = deque(maxlen=_KEPT_WINDOWS)  # the body's, and the lidar's
        self._compared_s = -math.inf

    @property
    def evidence(self) -> MountEvidence:
        up_B = None if self._force_L is None else tuple((self._R_BL @ self._force_L).tolist())
        if (power := sum(abs(body) ** 2 for body, _ in self._windows)) < _ENOUGH_RADPS2:
            return MountEvidence(up_B)
        factor = sum(body * lidar.conjugate() for body, lidar in self._windows) / power
        return MountEvidence(up_B, math.degrees(cmath.phase(factor)), abs(factor))

    def add_imu(self, time_s: float, rate_L: Array, force_L: Array) -> None:
        """Take the lidar's angular rate in rad/s and specific force in g. Impossible readings are ignored."""
        if (np.abs(force_L) < _MAX_READING).all() and (np.abs(rate_L) < _MAX_READING).all():
            before_L = force_L if self._force_L is None else self._force_L
            self._force_L = before_L + _FORCE_SMOOTHING * (force_L - before_L)
            self._lidar_rates.append((time_s, complex(*self._R_BL[:2] @ rate_L)))

    def add_body_rate(self, time_s: float, rate_B: Array) -> None:
        """Take the autopilot's body rate, and compare the two gyroscopes once in each averaging window."""
        self._body_rates.append((time_s, complex(*rate_B[:2])))
        if time_s - self._compared_s < _WINDOW_S:
            return
        # One window back, so that both streams have arrived.
        self._compared_s, begin_s, end_s = time_s, time_s - 2 * _WINDOW_S, time_s - _WINDOW_S
        body, lidar = (
            [rate for stamp_s, rate in rates if begin_s <= stamp_s < end_s]
            for rates in (self._body_rates, self._lidar_rates)
        )
        if min(len(body), len(lidar)) >= _MIN_SAMPLES and abs(sum(body) / len(body)) > _MIN_RATE_RADPS:
            self._windows.append((sum(body) / len(body), sum(lidar) / len(lidar)))

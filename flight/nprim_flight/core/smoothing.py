"""Smooths a state estimate that jitters from one sample to the next. A smooth estimate passes through untouched."""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, GRAVITY_MPS2, POSITION_XYZ, VELOCITY_XYZ
from nprim_models.core.geometry import Array, matrix_of

_JITTER_M = 0.05  # between a position and what the last state predicts; PX4's estimator stays far below this
_JITTER_MPS = 0.15  # likewise for the velocity
_DECIDING_S = 0.15  # the memory of the share of samples that jitter, so that one jump of the estimate is not smoothed
_ON_SHARE = 0.6  # of the samples, from which it smooths
_OFF_SHARE = 0.2  # below which it stops
_POSITION_S = 0.5  # the time constants of the filter
_VELOCITY_S = 0.1
_BIAS_S = 0.25  # of the acceleration that the tilt does not explain: lift, drag and wind
_MAX_GAP_S = 0.05  # between two states; after a longer one it starts afresh
_MIN_UP = 0.5  # the cosine of the largest tilt from which the acceleration is inferred


class StateSmoother:
    """A complementary filter of position and velocity, which predicts with the tilt and so adds little lag.

    White noise in the velocity would pass for gusts, and white noise in the position would thicken the map.
    """

    def __init__(self) -> None:
        self._time_s, self._share, self._is_on = -math.inf, 0.0, False
        self._raw = self._smooth = np.empty(0)
        self._bias_mps2 = np.zeros(3)

    def forget(self) -> None:
        """Start afresh from the next state, as after a reset of the estimator."""
        self._time_s = -math.inf

    def smoothed(self, time_s: float, state: Array) -> Array:
        """Take the next estimate, and return the one to use."""
        elapsed_s, last, self._time_s, self._raw = time_s - self._time_s, self._raw, time_s, state
        if not 0 < elapsed_s <= _MAX_GAP_S:
            self._smooth = state
            return state
        change = state - last
        is_jittery = (
            math.hypot(*(change[POSITION_XYZ] - elapsed_s * state[VELOCITY_XYZ]).tolist()) > _JITTER_M
            or math.hypot(*change[VELOCITY_XYZ].tolist()) > _JITTER_MPS + 2 * GRAVITY_MPS2 * elapsed_s
        )
        self._share += elapsed_s / _DECIDING_S * (is_jittery - self._share)
        self._is_on = self._share > (_OFF_SHARE if self._is_on else _ON_SHARE)
        self._smooth = self._filtered(state, elapsed_s) if self._is_on else state
        return self._smooth

    def _filtered(self, state: Array, elapsed_s: float) -> Array:
        x, y, z = matrix_of(state[ATTITUDE:])[:, 2].tolist()
        acceleration = GRAVITY_MPS2 / max(z, _MIN_UP) * np.array([x, y, 0.0]) + self._bias_mps2
        velocity = self._smooth[VELOCITY_XYZ] + elapsed_s * acceleration
        position = self._smooth[POSITION_XYZ] + elapsed_s * velocity
        correction = elapsed_s / _VELOCITY_S * (state[VELOCITY_XYZ] - velocity)
        self._bias_mps2 += correction / _BIAS_S
        smooth = state.copy()
        smooth[VELOCITY_XYZ] = velocity + correction
        smooth[POSITION_XYZ] = position + elapsed_s / _POSITION_S * (state[POSITION_XYZ] - position)
        return smooth

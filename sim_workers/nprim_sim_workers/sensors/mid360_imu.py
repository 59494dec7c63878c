"""The Mid-360's own IMU. Its place, its range and its uneven period are the real unit's; its errors are assumed."""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2
from nprim_flight.drivers.livox.packets import IMU_POSITION_M
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, cross, matrix_of, plus, vector_at
from nprim_sim_workers.core.time_step import STEP_S

_RANGE = np.array([[math.radians(2000)], [4.0]])  # rad/s and g
_JITTER_S = 0.001  # on a real unit with firmware 13.18.0244, the period varies from 3 to 7 ms
BIAS = np.array([[0.01], [0.01]])  # rad/s and g, at most
_NOISE = np.array([[0.05], [0.1]])  # rad/s and g, while the rotors shake it
_GROUNDED_NOISE_SHARE = 0.1  # of that noise
_TONE = np.array([[0.03], [0.15]])  # rad/s and g: the rotors' own frequency, as the sampling aliases it
_TONE_HZ = 20.0, 90.0
_AXIS_ERROR = 0.004  # the deviation of each axis's scale, and of its alignment with the lidar in radians
_CALIBRATION_MPS2 = 0.015  # the deviation of a calibrated bias from the true one
_LAG_S = 0.0, 0.004  # by which its stamps are late against the points'


class Mid360Imu:
    """One unit's IMU.

    Attributes:
        shaking: What the vibration is multiplied by. At 20, as with a broken propeller, the accelerometer saturates.
    """

    def __init__(self, bias: Array, rng: np.random.Generator) -> None:
        self.shaking = 1.0
        self._bias, self._rng, self._rate_B = bias, rng, np.zeros(3)
        self._axes = np.eye(3) + _AXIS_ERROR * rng.standard_normal((2, 3, 3))
        self._lag_s, self._tone_radps = rng.uniform(*_LAG_S), 2 * math.pi * rng.uniform(*_TONE_HZ)
        self._phases_rad = rng.uniform(0, 2 * math.pi, (2, 3))
        self._miscalibration_mps2 = rng.normal(0.0, _CALIBRATION_MPS2, 3)

    def calibration(self, R_BL: Array) -> Vector:
        """Return the accelerometer's bias in m/s^2 on a level aircraft, as well as a calibration would find it."""
        return tuple(GRAVITY_MPS2 * (self._bias[1] + (self._axes[1] - np.eye(3)) @ R_BL[2]) + self._miscalibration_mps2)

    def read(
        self, time_s: float, state: Array, force_W: Array, mount: tuple[Array, Array], is_on_ground: bool
    ) -> tuple[float, Array]:
        """Return a stamp and a reading (2, 3), for the mean state and specific force of the step that ends now."""
        (R_BL, p_BL), rate_B, before_B = mount, state[BODY_RATE:], self._rate_B
        turning_B, self._rate_B = _turning(rate_B, (rate_B - before_B) / STEP_S, p_BL + R_BL @ IMU_POSITION_M), rate_B
        true = np.array([rate_B, (force_W @ matrix_of(state[ATTITUDE:]) + turning_B) / GRAVITY_MPS2]) @ R_BL
        noise = _NOISE * self._rng.standard_normal((2, 3))
        tone = _TONE * np.sin(self._tone_radps * time_s + self._phases_rad)
        vibration = _GROUNDED_NOISE_SHARE * noise if is_on_ground else self.shaking * (noise + tone)
        reading = (self._axes @ true[:, :, None])[..., 0] + self._bias + vibration
        # A simulator moves through a step at the velocity of its end, so this force acted around the step's start.
        stamp_s = time_s - STEP_S + self._lag_s + self._rng.uniform(-_JITTER_S, _JITTER_S)
        return stamp_s, reading.clip(-_RANGE, _RANGE)


@compiled
def _turning(rate_B: Array, change_B: Array, lever_B: Array) -> Vector:
    """Return the acceleration of a point on a turning body, against that of its centre."""
    rate, lever = vector_at(rate_B, 0), vector_at(lever_B, 0)
    return plus(cross(vector_at(change_B, 0), lever), 1.0, cross(rate, cross(rate, lever)))

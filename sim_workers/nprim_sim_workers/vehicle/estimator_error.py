"""The slowly wandering error of an autopilot's state estimate."""

import math

import numpy as np
from pydantic import Field, NonNegativeFloat

from nprim_flight.core.airframe import ATTITUDE
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, multiply, store
from nprim_models.core.settings import Settings
from nprim_sim_workers.core.time_step import STEP_S

_BATCH = 1024  # steps of noise that are drawn at once, since a draw costs more than its use


class Estimator(Settings):
    """The standard deviation of each error, on each axis, and its correlation time. The default is no error.

    Each is a first-order Gauss-Markov process. The position's starts from zero, since goals count from the start.
    """

    position_m: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)  # horizontal and vertical
    position_time_s: float = Field(1.0, ge=0.01)
    velocity_mps: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)  # likewise
    velocity_time_s: float = Field(1.0, ge=0.01)
    attitude_deg: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)  # tilt and heading
    attitude_time_s: float = Field(1.0, ge=0.01)

    @property
    def is_exact(self) -> bool:
        return not any((*self.position_m, *self.velocity_mps, *self.attitude_deg))


class EstimatorError:
    """One flight's draw of those errors."""

    def __init__(self, settings: Estimator, rng: np.random.Generator) -> None:
        pairs = np.array([settings.position_m, settings.velocity_mps, np.radians(settings.attitude_deg)])
        sizes = pairs[:, [0, 0, 1]].ravel()
        times_s = np.repeat([settings.position_time_s, settings.velocity_time_s, settings.attitude_time_s], 3)
        self._kept = np.exp(-STEP_S / times_s)
        self._fresh = sizes * np.sqrt(1 - self._kept**2)
        self._errors = sizes * rng.standard_normal(9) * np.repeat([0, 1, 1], 3)
        self._rng, self._steps = rng, 0

    @property
    def position_m(self) -> Array:
        """The present error of the position."""
        return self._errors[:3]

    def estimate(self, state: Array) -> Array:
        """Return this true state with the errors added. Call it every STEP_S."""
        if self._steps % _BATCH == 0:
            self._noise = self._fresh * self._rng.standard_normal((_BATCH, 9))
        noise, self._steps = self._noise[self._steps % _BATCH], self._steps + 1
        return _with_errors(state, self._errors, self._kept, noise)


@compiled
def _with_errors(state: Array, errors: Array, kept: Array, noise: Array) -> Array:
    estimate = state.copy()
    for i in range(9):
        errors[i] = kept[i] * errors[i] + noise[i]
    for i in range(ATTITUDE):
        estimate[i] += errors[i]
    x, y, z = errors[6] / 2, errors[7] / 2, errors[8] / 2
    scale = 1 / math.sqrt(1 + x * x + y * y + z * z)
    q_WB = state[ATTITUDE], state[ATTITUDE + 1], state[ATTITUDE + 2], state[ATTITUDE + 3]
    store(estimate, ATTITUDE, multiply((scale, scale * x, scale * y, scale * z), q_WB))
    return estimate

"""What disturbs a flight: wind, sensor noise, and an aircraft that is not quite the one the controller knows."""

import math

import numpy as np
from pydantic import Field

from nprim_flight.core.airframe import POSITION_XYZ, VELOCITY_XYZ, Airframe
from nprim_flight.core.smoothing import StateSmoother
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.settings import Settings
from nprim_sim_workers.vehicle.estimator_error import Estimator, EstimatorError

_GUST_TIME_S = 2.0  # how long a gust keeps its strength and direction
_FALSE_RANGE_M = 0.5, 3.0  # of a return from rain or dust; assumed, not measured


class Conditions(Settings):
    """Noise values are standard deviations. The default is still air, an exact state and a noisy lidar."""

    wind_mps: Vector = (0.0, 0.0, 0.0)
    gust_mps: float = Field(0.0, ge=0)  # on each axis
    range_noise_m: float = Field(0.01, ge=0)
    false_return_share: float = Field(0.0, ge=0, le=1)  # of rays, which return untagged from rain or dust
    position_noise_m: float = Field(0.0, ge=0)
    velocity_noise_mps: float = Field(0.0, ge=0)
    drift_mps: float = Field(0.0, ge=0)  # of the estimated position, in a direction drawn for each flight
    estimator: Estimator = Estimator()  # errors that wander, beside the white noise and the drift above
    mass_factor: float = Field(1.0, gt=0)  # the true mass over the one that the controller assumes

    def true_airframe(self, nominal: Airframe) -> Airframe:
        """Return the airframe that is simulated: heavier or lighter, with the same rotors and the same shape."""
        factor = self.mass_factor
        shares = {name: getattr(nominal, name) / factor for name in ("thrust_to_weight", "drag_per_s")}
        return nominal.model_copy(update={"mass_kg": nominal.mass_kg * factor, **shares})


class Disturbances:
    """One flight's draw of the conditions."""

    def __init__(self, conditions: Conditions, rng: np.random.Generator) -> None:
        self._conditions, self.range_noise_m = conditions, conditions.range_noise_m
        # A stream each, so that every planner meets the same gusts however many returns its sensor gets.
        self._wind_rng, self._range_rng, self._state_rng = rng.spawn(3)
        self.link_rng = self._wind_rng.spawn(1)[0]
        self._rain_rng = self._range_rng.spawn(1)[0] if conditions.false_return_share else None
        self._gust = conditions.gust_mps * self._wind_rng.standard_normal(3)
        self._mean_wind = np.array(conditions.wind_mps)
        self._exact_state = not (conditions.position_noise_m or conditions.velocity_noise_mps or conditions.drift_mps)
        way = rng.spawn(1)[0].standard_normal(3) if conditions.drift_mps else np.ones(3)
        self._drift_mps = conditions.drift_mps * way / np.linalg.norm(way)
        self._smoother = StateSmoother()  # as the flight program has on its odometry
        estimator = conditions.estimator
        self.estimator = None if estimator.is_exact else EstimatorError(estimator, self._state_rng.spawn(1)[0])

    @property
    def has_exact_state(self) -> bool:
        """Whether `estimate` returns the true state, so that it need not be called."""
        return self._exact_state and not self.estimator

    def wind(self, elapsed_s: float) -> Array:
        """Return the wind `elapsed_s` after the last call: its mean plus a first-order Gauss-Markov gust."""
        if not self._conditions.gust_mps:
            return self._mean_wind
        kept = math.exp(-elapsed_s / _GUST_TIME_S)
        fresh = self._conditions.gust_mps * math.sqrt(1 - kept**2) * self._wind_rng.standard_normal(3)
        self._gust = kept * self._gust + fresh
        return self._gust + self._mean_wind

    def measure(self, ranges_m: Array) -> Array:
        """Return the ranges with noise added to those that are finite."""
        draws = self._range_rng.standard_normal(np.count_nonzero(np.isfinite(ranges_m)))
        return _with_noise(ranges_m, self.range_noise_m, draws)

    def with_false_returns(self, ranges_m: Array, reach_m: float) -> Array:
        """Return the true ranges of a sensor that sees as far as `reach_m`, with some cut short by rain or dust."""
        if not (rng := self._rain_rng):
            return ranges_m
        count = rng.binomial(len(ranges_m), self._conditions.false_return_share)
        rays, false_m = rng.choice(len(ranges_m), count, replace=False), rng.uniform(*_FALSE_RANGE_M, count)
        ranges_m = ranges_m.copy()
        ranges_m[rays] = np.minimum(ranges_m[rays], np.where(false_m <= reach_m, false_m, np.inf))
        return ranges_m

    def estimate(self, state: Array, time_s: float) -> Array:
        """Return the state as an estimator would report it at this time. Call it once for each step."""
        if self.estimator:
            state = self.estimator.estimate(state)
        if self._exact_state:
            return state
        estimate = state.copy()
        estimate[POSITION_XYZ] += self._state_rng.normal(0.0, self._conditions.position_noise_m, 3)
        estimate[POSITION_XYZ] += time_s * self._drift_mps
        estimate[VELOCITY_XYZ] += self._state_rng.normal(0.0, self._conditions.velocity_noise_mps, 3)
        return self._smoother.smoothed(time_s, estimate)


@compiled
def _with_noise(ranges_m: Array, noise_m: float, draws: Array) -> Array:
    measured_m, used = ranges_m.copy(), 0
    for i in range(len(ranges_m)):
        if math.isfinite(ranges_m[i]):
            measured_m[i] += noise_m * draws[used]
            used += 1
    return measured_m

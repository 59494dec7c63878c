"""Predicts how far the aircraft can be from a plan at each moment of it. docs/guard.md derives the bound."""

import math
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from nprim_flight.control.response import Response
from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, POSITION, VELOCITY, Airframe
from nprim_flight.estimation.wind import GUST_TIME_S, MEAN_TIME_S, WindEstimate
from nprim_flight.safety.error_model import (
    ACCELERATION_ERROR,
    ACROSS,
    ANY_WAY,
    BOUND,
    ERROR,
    JERK,
    ROWS,
    VELOCITY_ERROR,
    WIND,
    advance,
)
from nprim_models.core.compiling import borrowing, compiled, inlined
from nprim_models.core.geometry import Array, axes_of, dot, minus, plus, row_of, store_row, times, vector_at

_DEVIATIONS = 4.0  # of the error on one axis, that the bound covers
_GUST_FACTOR = 0.38  # the deviation of the error, over what a steady push of the gusts' size would cause; fitted
_PER_CHANGE = 4.2  # the deviation of gusts that last 2 s, over that of the estimate's change in the last 0.3 s
_RESERVED_DEVIATIONS = 3.0  # of the gusts' push: this much of the level thrust is not counted on
_LEAST_M = 0.02  # of the bound
_FIRST_M = 0.01  # the deviation that is assumed for each 0.1 s of lag, until one has been measured
_SETTLING_S = 1.5  # at the start, while the controller learns the wind, errors say nothing about the response
_RISING_S = 1.5  # the time constant of a variance, for a sample beyond two deviations
_FALLING_S = 2.5  # and for any other sample of the error, which a manoeuvre may have raised
_GUSTS_FALLING_S = 8.0  # likewise of the gusts, whose lulls last for seconds
_CALMEST_S = 10.0  # with which the lowest steady bound is forgotten
_GAIN_MEMORY_S = 20.0  # with which a gain that was raised returns to one
_MAX_GAIN = 3.0  # more than this is a disturbance, and not the aircraft's response
_TELLING_M = 0.03  # a manoeuvre with a smaller bound says too little about the aircraft's response
_FILTER_S = 0.1  # on the measured errors, against white noise in the state
_MAX_GAP_S = 0.2  # between two states; the model does not integrate across more
_MIN_UP = 0.5  # the cosine of the largest tilt from which the thrust is inferred

# The rows of what `ErrorBound` remembers from one state to the next.
_MEASURED, _MEASURED_RATE, _MEAN_WIND, _RECENT_WIND, _LAST_ACCELERATION = range(5)
# The entries of `Forecast.learned`.
_ERROR_VARIANCE, _GUST_VARIANCE, _GAIN = range(3)


class Forecast(NamedTuple):
    """All that a prediction starts from, in a form that compiled code can take."""

    response: Array  # the fields of `Response`, in order
    model: Array  # as `error_model.advance` takes it, in the state that is expected where the next plan starts
    learned: Array  # (3,)


class ErrorBound:
    """Learns this aircraft's errors and the gusts as it flies, and holds the `Forecast` for the next plan."""

    def __init__(self, response: Response) -> None:
        learned = np.array([(_FIRST_M * response.lag_s / 0.1) ** 2, 0.0, 1.0])
        self.forecast = Forecast(np.array(astuple(response), float), np.zeros((ROWS, 3)), learned)
        # A second model is never told the measured errors, so that they can be compared with what it expected.
        self._open_loop, self._memory = np.zeros((ROWS, 3)), np.zeros((5, 3))
        self._wind = WindEstimate(Airframe(drag_per_s=response.drag_per_s), GUST_TIME_S)
        self._first_s = self._time_s = math.nan
        self.steady_m = steady_bound_m(self.forecast)  # the bound while the aircraft hovers or cruises
        self.calmest_m = self.steady_m  # what that may fall back to, once the last manoeuvres are forgotten

    @property
    def wind_mps2(self) -> float:
        """The push of the strongest gust to expect, on top of the mean wind."""
        return math.hypot(*self._memory[_MEAN_WIND].tolist()) + self.forecast.model.item(WIND, 2)

    @property
    def gain(self) -> float:
        """How much larger this aircraft's errors in manoeuvres have been than its model says."""
        return self.forecast.learned.item(_GAIN)

    def note(self, time_s: float, state: Array, motion: Array, ahead_s: float) -> None:
        """Take the estimated state, and the reference's motion (4, 3) `ahead_s` later, where the next plan starts."""
        self._wind.add(time_s, state)
        if math.isnan(self._first_s):
            self._first_s = self._time_s = time_s
        elapsed_s, self._time_s = min(time_s - self._time_s, _MAX_GAP_S), time_s
        measured = state, motion, self._wind.acceleration_mps2, ahead_s, elapsed_s, time_s - self._first_s
        model = *self.forecast, self._open_loop, self._memory
        self.steady_m = _note(*(model + measured))
        forgotten_m = elapsed_s / _CALMEST_S * (self.steady_m - self.calmest_m)
        self.calmest_m = min(max(self.calmest_m + forgotten_m, _by_gusts_m(self.forecast)), self.steady_m)


@compiled
def steady_bound_m(forecast: Forecast) -> float:
    """Return the bound on the error in a hover or a cruise."""
    return max(_DEVIATIONS * math.sqrt(forecast.learned[_ERROR_VARIANCE]), _by_gusts_m(forecast), _LEAST_M)


@compiled
def _by_gusts_m(forecast: Forecast) -> float:
    return _DEVIATIONS * _GUST_FACTOR * math.sqrt(forecast.learned[_GUST_VARIANCE]) / forecast.response[0]


@compiled
def bounds_m(forecast: Forecast, path: Array, step_s: float) -> tuple[Array, float]:
    """Bound the tracking error along a plan, whose positions (n, 3) are `step_s` apart; n is at least 4.

    Returns:
        At each position, how far the aircraft may be from the plan's path; and how far it may overshoot the end.
    """
    model, bounds = forecast.model.copy(), np.empty(len(path))
    steady_m, gain = steady_bound_m(forecast), forecast.learned[_GAIN]
    for k in range(len(path)):
        first = min(max(k - 2, 0), len(path) - 4)  # of the four positions whose differences give the motion here
        a, b, c, d = row_of(path, first), row_of(path, first + 1), row_of(path, first + 2), row_of(path, first + 3)
        acceleration = times(0.5 / step_s**2, minus(minus(d, c), minus(b, a)))
        jerk = times(1 / step_s**3, plus(minus(d, a), 3.0, minus(b, c)))
        advance(forecast.response, model, times(1 / step_s, minus(c, b)), acceleration, jerk, step_s * (k > 0))
        bounds[k] = math.sqrt(steady_m**2 + (gain * model[ACROSS, BOUND]) ** 2)
    return bounds, math.hypot(steady_m, gain * model[ANY_WAY, BOUND])


@borrowing
def _note(
    response: Array,
    model: Array,
    learned: Array,
    open_loop: Array,
    memory: Array,
    state: Array,
    motion: Array,
    wind_mps2: Array,
    ahead_s: float,
    elapsed_s: float,
    age_s: float,
) -> float:
    forecast, acceleration = Forecast(response, model, learned), row_of(motion, 2)
    change = minus(acceleration, row_of(memory, _LAST_ACCELERATION))
    store_row(memory, _LAST_ACCELERATION, acceleration)
    if elapsed_s > 0:
        store_row(open_loop, WIND, (wind_mps2[0], wind_mps2[1], 0.0))
        advance(response, open_loop, row_of(motion, 1), acceleration, times(1 / elapsed_s, change), elapsed_s)
        store_row(model, ANY_WAY, row_of(open_loop, ANY_WAY))
        store_row(model, ACROSS, row_of(open_loop, ACROSS))
        _measure(forecast, memory, state, motion, wind_mps2, ahead_s, elapsed_s)
        _learn_wind(learned, memory, wind_mps2, elapsed_s, age_s)
        _learn_errors(forecast, memory, open_loop[ANY_WAY, BOUND], elapsed_s, age_s)
    return steady_bound_m(forecast)


@compiled
def _measure(
    forecast: Forecast, memory: Array, state: Array, motion: Array, wind_mps2: Array, ahead_s: float, elapsed_s: float
) -> None:
    """Put the model into the aircraft's measured state, and run it on to where the next plan starts."""
    response, model, learned = forecast
    drag_per_s, jerk = response[7], row_of(motion, 3)
    acceleration = plus(row_of(motion, 2), -ahead_s, jerk)
    velocity = plus(plus(row_of(motion, 1), -ahead_s, acceleration), -(ahead_s**2) / 2, jerk)
    position = plus(plus(row_of(motion, 0), -ahead_s, velocity), -(ahead_s**2) / 2, acceleration)
    position = plus(position, -(ahead_s**3) / 6, jerk)

    # The tilt and its rate show an error well before the position does. The lift is taken to be the planned one.
    ahead, left, up = axes_of(state[ATTITUDE:])
    thrust_mps2 = (GRAVITY_MPS2 + acceleration[2]) / max(up[2], _MIN_UP)
    driven = plus(plus(vector_at(wind_mps2, 0), thrust_mps2, up), -drag_per_s, vector_at(state, VELOCITY))
    acceleration_error = driven[0] - acceleration[0], driven[1] - acceleration[1], 0.0
    tilting = plus(times(state[BODY_RATE + 1], ahead), -state[BODY_RATE], left)
    turning = plus(times(thrust_mps2, plus(tilting, -tilting[2] / max(up[2], _MIN_UP), up)), -drag_per_s, acceleration)

    share, rate = (
        elapsed_s / (_FILTER_S + elapsed_s),
        plus(row_of(memory, _MEASURED_RATE), elapsed_s, acceleration_error),
    )
    rate = plus(rate, share, minus(minus(vector_at(state, VELOCITY), velocity), rate))
    error = plus(row_of(memory, _MEASURED), elapsed_s, rate)
    error = plus(error, share, minus(minus(vector_at(state, POSITION), position), error))
    store_row(memory, _MEASURED, error)
    store_row(memory, _MEASURED_RATE, rate)

    store_row(model, ERROR, error)
    store_row(model, VELOCITY_ERROR, rate)
    store_row(model, ACCELERATION_ERROR, acceleration_error)
    store_row(model, JERK, (turning[0], turning[1], jerk[2]))
    store_row(model, WIND, (wind_mps2[0], wind_mps2[1], _RESERVED_DEVIATIONS * math.sqrt(learned[_GUST_VARIANCE])))
    advance(response, model, row_of(motion, 1), plus(acceleration, ahead_s / 2, jerk), jerk, ahead_s)


@inlined
def _toward(variance: float, sample: float, elapsed_s: float, falling_s: float) -> float:
    return variance + elapsed_s / (min(_RISING_S, falling_s) if sample > 4 * variance else falling_s) * (
        sample - variance
    )


@compiled
def _learn_wind(learned: Array, memory: Array, wind_mps2: Array, elapsed_s: float, age_s: float) -> None:
    """Gusts are measured by how quickly the wind changes, which shows their strength well before a strong one comes."""
    wind = times(1 / (1 - math.exp(-age_s / GUST_TIME_S)), vector_at(wind_mps2, 0))  # the estimate starts from zero
    for row, time_s in ((_MEAN_WIND, min(MEAN_TIME_S, age_s / 2)), (_RECENT_WIND, GUST_TIME_S * (age_s > GUST_TIME_S))):
        store_row(
            memory, row, plus(row_of(memory, row), elapsed_s / max(time_s, elapsed_s), minus(wind, row_of(memory, row)))
        )
    gust = times(_PER_CHANGE, minus(wind, row_of(memory, _RECENT_WIND)))
    memory_s = min(_GUSTS_FALLING_S, max(age_s / 2, GUST_TIME_S))
    learned[_GUST_VARIANCE] = _toward(learned[_GUST_VARIANCE], dot(gust, gust) / 2, elapsed_s, memory_s)


@compiled
def _learn_errors(forecast: Forecast, memory: Array, manoeuvre_m: float, elapsed_s: float, age_s: float) -> None:
    learned, squared_m2 = forecast.learned, dot(row_of(memory, _MEASURED), row_of(memory, _MEASURED))

    # An error is charged to the aircraft's response as far as a manoeuvre can explain it, and otherwise to chance.
    gain, steady_m = learned[_GAIN] + elapsed_s / _GAIN_MEMORY_S * (1 - learned[_GAIN]), steady_bound_m(forecast)
    if manoeuvre_m > max(_TELLING_M, steady_m) and age_s > _SETTLING_S:
        gain = max(gain, min(math.sqrt(max(squared_m2 - steady_m**2, 0.0)) / manoeuvre_m, _MAX_GAIN))
    weight = steady_m**2 / (steady_m**2 + (gain * manoeuvre_m) ** 2)
    unexplained_m2 = max(squared_m2 - (gain * manoeuvre_m / 3) ** 2, 0.0) / 3
    learned[_ERROR_VARIANCE] = _toward(learned[_ERROR_VARIANCE], unexplained_m2, weight * elapsed_s, _FALLING_S)
    learned[_GAIN] = gain

"""Predicts how far the aircraft can be from a plan at each moment of it. docs/guard.md derives the bound."""

import math
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from nprim_flight.control.response import Response
from nprim_flight.core.airframe import POSITION, VELOCITY, Airframe
from nprim_flight.estimation.wind import GUST_TIME_S, MEAN_TIME_S, WindEstimate
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row, times, vector_at

# These factors were fitted to the errors of random airframes in tuning worlds: see examples/studies/error_bound.py.
_MODEL_FACTOR = 1.5  # on the modelled error
_PER_SQUARED_LAG = 2.0  # the error that the model misses, in metres per m/s^2 of acceleration, over the lag squared
_LAG_SHARE = 0.45  # of the whole lag, that acts on the tilt rate; the controller's lead and damping cancel the rest
_DEVIATIONS = 4.0  # of the error on one axis, that the bound covers
_GUST_FACTOR = 0.35  # the deviation of the error, over what a steady push of the gusts' size would cause
_LEAST_M = 0.02  # of the bound
_FIRST_M = 0.01  # the deviation that is assumed for each 0.1 s of lag, until one has been measured
_ALONG_SHARE = 0.35  # of an error along the path, that counts across it too: the path bends, and the axes are coupled
_CREEPING_MPS = 0.05  # below this speed, a path has no direction
_SETTLING_S = 1.5  # at the start, while the controller learns the wind, errors say nothing about the response
_PEAK_TIME_S = 0.65  # with which the modelled error fades, since its timing is less certain than its size
_EFFORT_TIME_S = 0.33  # with which an error follows an acceleration
_RISING_S, _FALLING_S = 1.5, 5.0  # the time constants of the variances, which rise sooner than they fall
_GAIN_MEMORY_S = 20.0  # with which a gain that was raised returns to one
_MAX_GAIN = 3.0  # more than this is a disturbance, and not the aircraft's response
_TELLING_M = 0.03  # a manoeuvre with a smaller bound says too little about the aircraft's response
_FILTER_S = 0.1  # on the measured errors, against white noise in the state
_COAST_S = 0.25  # for which a present error goes on growing
_RECOVERY_S = 0.5  # the time constant with which it is then corrected
_MAX_GAP_S = 0.2  # between two states; the model does not integrate across more
_STEP_S = 0.025  # the longest step of the model

# The rows of `Forecast.memory`. The first four are the model's state: its errors, and the aircraft's own jerk.
_ERROR, _VELOCITY_ERROR, _ACCELERATION_ERROR, _JERK = range(4)
_ANY_WAY, _ACROSS = 4, 5  # the peak error, the effort and the manoeuvre's bound: in any direction, and across the path
_MEASURED, _MEASURED_RATE, _WIND, _LAST = range(6, 10)  # the last is the reference's last acceleration
_LEARNED = 10  # the variances of the error and of the gusts, and the gain


class Forecast(NamedTuple):
    """All that a prediction starts from, in a form that compiled code can take."""

    response: Array  # the fields of `Response`, in order
    memory: Array  # (11, 3)


class ErrorBound:
    """Learns this aircraft's errors and the gusts as it flies, and holds the `Forecast` for the next plan."""

    def __init__(self, response: Response) -> None:
        self.forecast = Forecast(np.array(astuple(response), float), np.zeros((_LEARNED + 1, 3)))
        self.forecast.memory[_LEARNED] = (_FIRST_M * response.lag_s / 0.1) ** 2, 0.0, 1.0
        airframe = Airframe(drag_per_s=response.drag_per_s)
        self._wind = WindEstimate(airframe, GUST_TIME_S)
        self._first_s = self._time_s = math.nan
        self.steady_m = steady_bound_m(*self.forecast)  # the bound while the aircraft hovers or cruises

    @property
    def wind_mps2(self) -> float:
        """The size of the mean wind's push."""
        return math.hypot(*self.forecast.memory[_WIND].tolist())

    @property
    def gain(self) -> float:
        """How much larger this aircraft's errors in manoeuvres have been than its model says."""
        return self.forecast.memory.item(_LEARNED, 2)

    def note(self, time_s: float, state: Array, motion: Array, ahead_s: float) -> None:
        """Take the estimated state, and the reference's motion (4, 3) `ahead_s` later, where the next plan starts."""
        self._wind.add(time_s, state)
        if math.isnan(self._first_s):
            self._first_s = self._time_s = time_s
        elapsed_s, self._time_s = min(time_s - self._time_s, _MAX_GAP_S), time_s
        wind_mps2, age_s = self._wind.acceleration_mps2, time_s - self._first_s
        self.steady_m = _note(*self.forecast, state, motion, ahead_s, wind_mps2, elapsed_s, age_s)


@compiled
def steady_bound_m(response: Array, memory: Array) -> float:
    """Return the bound on the error in a hover or a cruise, from the fields of a `Forecast`."""
    by_gusts_m = _GUST_FACTOR * math.sqrt(memory[_LEARNED, 1]) / response[0]
    return max(_DEVIATIONS * max(math.sqrt(memory[_LEARNED, 0]), by_gusts_m), _LEAST_M)


@inlined
def _capped(level: Vector, limit: float) -> Vector:
    share = min(1.0, limit / max(math.hypot(level[0], level[1]), 1e-9))
    return share * level[0], share * level[1], level[2]


@compiled
def _across(vector: Vector, velocity: Vector) -> float:
    """Return the size of a vector across the direction of flight, with a share of its part along that direction."""
    along_squared = dot(vector, velocity) ** 2 / (dot(velocity, velocity) + _CREEPING_MPS**2)
    return math.sqrt(max(dot(vector, vector) - (1 - _ALONG_SHARE**2) * along_squared, 0.0))


@compiled
def _advance(response: Array, memory: Array, velocity: Vector, acceleration: Vector, jerk: Vector, by_s: float) -> None:
    """Run the model along this motion of the reference."""
    position_gain, velocity_gain, tilt_gain = vector_at(response, 0)
    lag_s, max_jerk, max_level = vector_at(response, 3)
    lead_s, drag_per_s = response[6], response[7]
    error, velocity_error = row_of(memory, _ERROR), row_of(memory, _VELOCITY_ERROR)
    acceleration_error, own_jerk = row_of(memory, _ACCELERATION_ERROR), row_of(memory, _JERK)
    needed = minus(plus(acceleration, drag_per_s, velocity), row_of(memory, _WIND))  # the thrust, gravity aside
    steps = max(1, math.ceil(by_s / _STEP_S))
    step_s = by_s / steps
    for _ in range(steps):
        thrust = plus(needed, 1.0, acceleration_error)
        wanted = _capped(plus(plus(needed, -position_gain, error), -velocity_gain, velocity_error), max_level)
        command = plus(jerk, tilt_gain, minus(wanted, thrust))
        command = times(min(1.0, max_jerk / max(norm(command), 1e-9)), command)
        if lead_s:
            command = times(1 / lead_s, minus(_capped(plus(thrust, lead_s, command), max_level), thrust))
        own_jerk = plus(own_jerk, step_s / (_LAG_SHARE * lag_s + step_s / 2), minus(command, own_jerk))
        acceleration_error = plus(acceleration_error, step_s, minus(own_jerk, jerk))
        velocity_error = plus(velocity_error, step_s, acceleration_error)
        error = plus(error, step_s, velocity_error)
    store_row(memory, _ERROR, error)
    store_row(memory, _VELOCITY_ERROR, velocity_error)
    store_row(memory, _ACCELERATION_ERROR, acceleration_error)
    store_row(memory, _JERK, own_jerk)
    kept, taken = _PEAK_TIME_S / (_PEAK_TIME_S + by_s), by_s / (_EFFORT_TIME_S + by_s)
    for row, error_m, effort_mps2 in (
        (_ANY_WAY, norm(error), norm(acceleration)),
        (_ACROSS, _across(error, velocity), _across(acceleration, velocity)),
    ):
        memory[row, 0] = max(error_m, kept * memory[row, 0])
        memory[row, 1] += taken * (effort_mps2 - memory[row, 1])
        memory[row, 2] = _MODEL_FACTOR * memory[row, 0] + _PER_SQUARED_LAG * lag_s**2 * memory[row, 1]


@inlined
def _toward(variance: float, sample: float, elapsed_s: float) -> float:
    return variance + elapsed_s / (_RISING_S if sample > 4 * variance else _FALLING_S) * (sample - variance)


@compiled
def _note(
    response: Array,
    memory: Array,
    state: Array,
    motion: Array,
    ahead_s: float,
    wind_mps2: Array,
    elapsed_s: float,
    age_s: float,
) -> float:
    position, velocity, acceleration, jerk = row_of(motion, 0), row_of(motion, 1), row_of(motion, 2), row_of(motion, 3)
    change = minus(acceleration, row_of(memory, _LAST))
    store_row(memory, _LAST, acceleration)
    if elapsed_s <= 0:
        return steady_bound_m(response, memory)
    _advance(response, memory, velocity, acceleration, times(1 / elapsed_s, change), elapsed_s)

    now = plus(plus(plus(position, -ahead_s, velocity), ahead_s**2 / 2, acceleration), -(ahead_s**3) / 6, jerk)
    velocity_now = plus(plus(velocity, -ahead_s, acceleration), ahead_s**2 / 2, jerk)
    share, rate = elapsed_s / (_FILTER_S + elapsed_s), row_of(memory, _MEASURED_RATE)
    rate = plus(rate, share, minus(minus(vector_at(state, VELOCITY), velocity_now), rate))
    error = plus(row_of(memory, _MEASURED), elapsed_s, rate)
    error = plus(error, share, minus(minus(vector_at(state, POSITION), now), error))
    store_row(memory, _MEASURED, error)
    store_row(memory, _MEASURED_RATE, rate)

    # Until it has a history, the mean wind follows the estimate closely, or a steady wind would count as a gust.
    gust = minus(vector_at(wind_mps2, 0), row_of(memory, _WIND))
    store_row(memory, _WIND, plus(row_of(memory, _WIND), elapsed_s / min(MEAN_TIME_S, max(age_s / 2, elapsed_s)), gust))
    memory[_LEARNED, 1] = _toward(memory[_LEARNED, 1], dot(gust, gust) / 2, elapsed_s)

    # An error is charged to the aircraft's response as far as a manoeuvre can explain it, and otherwise to chance.
    gain, steady_m, manoeuvre_m = memory[_LEARNED, 2], steady_bound_m(response, memory), memory[_ANY_WAY, 2]
    gain += elapsed_s / _GAIN_MEMORY_S * (1 - gain)
    if manoeuvre_m > max(_TELLING_M, steady_m) and age_s > _SETTLING_S:
        gain = max(gain, min(math.sqrt(max(dot(error, error) - steady_m**2, 0.0)) / manoeuvre_m, _MAX_GAIN))
    weight = steady_m**2 / (steady_m**2 + (gain * manoeuvre_m) ** 2)
    unexplained_m2 = max(dot(error, error) - (gain * manoeuvre_m / 3) ** 2, 0.0) / 3
    memory[_LEARNED, 0], memory[_LEARNED, 2] = _toward(memory[_LEARNED, 0], unexplained_m2, weight * elapsed_s), gain
    return steady_bound_m(response, memory)


@compiled
def bounds_m(forecast: Forecast, path: Array, step_s: float) -> tuple[Array, float]:
    """Bound the tracking error along a plan, whose positions (n, 3) are `step_s` apart; n is at least 4.

    Returns:
        At each position, how far the aircraft may be from the plan's path; and how far it may overshoot the end.
    """
    response, memory, bounds = forecast.response, forecast.memory.copy(), np.empty(len(path))
    steady_m, gain = steady_bound_m(response, memory), memory[_LEARNED, 2]
    for k in range(len(path)):
        first = min(max(k - 2, 0), len(path) - 4)  # of the four positions whose differences give the motion here
        a, b, c, d = row_of(path, first), row_of(path, first + 1), row_of(path, first + 2), row_of(path, first + 3)
        acceleration = times(0.5 / step_s**2, minus(minus(d, c), minus(b, a)))
        jerk = times(1 / step_s**3, plus(minus(d, a), 3.0, minus(b, c)))
        velocity = times(1 / step_s, minus(c, b))
        _advance(response, memory, velocity, acceleration, jerk, step_s * (k > 0))
        coasted_s = min(k * step_s, _COAST_S)
        present_m = _across(plus(row_of(memory, _MEASURED), coasted_s, row_of(memory, _MEASURED_RATE)), velocity)
        present_m *= math.exp((coasted_s - k * step_s) / _RECOVERY_S)
        bounds[k] = max(math.hypot(steady_m, gain * memory[_ACROSS, 2]), present_m)
    return bounds, math.hypot(steady_m, gain * memory[_ANY_WAY, 2])

"""A model of the closed loop, which says what tracking error a motion of the reference will cause."""

import math

from nprim_flight.core.airframe import GRAVITY_MPS2
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row, times, vector_at

# These were fitted to flights of random airframes in tuning worlds. examples/studies/error_bound.py checks them.
_LAG_SHARE = 0.6  # of the whole lag, that acts on the tilt rate; the controller's lead and damping cancel the rest
_LEVEL_SHARE = 0.8  # of the level thrust at the highest tilt, that a turning aircraft really gets
_MODEL_FACTOR = 1.25  # on the modelled error
_PER_SQUARED_LAG = 2.0  # the error that the model misses, in metres per m/s^2 of acceleration, over the lag squared
_PEAK_TIME_S = 0.4  # with which the modelled error fades, since its timing is less certain than its size
_EFFORT_TIME_S = 0.33  # with which an error follows an acceleration
_ALONG_SHARE = 0.35  # of an error along the path, that counts across it too: the path bends, and the axes are coupled

_LEAST_LEVEL_SHARE = 0.3  # of the level thrust: the reserve for gusts leaves at least this much
_CREEPING_MPS = 0.05  # below this speed, a path has no direction
_STEP_S = 0.025  # the longest step

# The rows of a model, each of three numbers.
ERROR, VELOCITY_ERROR, ACCELERATION_ERROR = range(3)
JERK = 3  # the aircraft's own
WIND = 4  # its push in x and y, and the level thrust that is reserved for gusts
ANY_WAY, ACROSS = 5, 6  # the peak error, the effort and the manoeuvre's bound: in any direction, and across the path
ROWS = 7
BOUND = 2  # the column of the manoeuvre's bound


@inlined
def _capped(level: Vector, limit: float) -> Vector:
    share = min(1.0, limit / max(math.sqrt(level[0] ** 2 + level[1] ** 2), 1e-9))
    return share * level[0], share * level[1], level[2]


@inlined
def _across(vector: Vector, velocity: Vector) -> float:
    """Return the size of a vector across the direction of flight, with a share of its part along that direction."""
    along_squared = dot(vector, velocity) ** 2 / (dot(velocity, velocity) + _CREEPING_MPS**2)
    return math.sqrt(max(dot(vector, vector) - (1 - _ALONG_SHARE**2) * along_squared, 0.0))


@compiled
def advance(response: Array, model: Array, velocity: Vector, acceleration: Vector, jerk: Vector, by_s: float) -> None:
    """Run a model (ROWS, 3) along this motion of the reference. `response` holds the fields of a `Response`."""
    position_gain, velocity_gain, tilt_gain = vector_at(response, 0)
    lag_s, max_jerk, max_level = vector_at(response, 3)
    lead_s, drag_per_s = response[6], response[7]
    lift_share = min(1.0, 1 + acceleration[2] / GRAVITY_MPS2)  # with less lift, the same tilt gives less level thrust
    max_level = max(_LEVEL_SHARE * lift_share * max_level - model[WIND, 2], _LEAST_LEVEL_SHARE * max_level)
    error, velocity_error = row_of(model, ERROR), row_of(model, VELOCITY_ERROR)
    acceleration_error, own_jerk = row_of(model, ACCELERATION_ERROR), row_of(model, JERK)
    needed = minus(plus(acceleration, drag_per_s, velocity), (model[WIND, 0], model[WIND, 1], 0.0))  # gravity aside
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
    store_row(model, ERROR, error)
    store_row(model, VELOCITY_ERROR, velocity_error)
    store_row(model, ACCELERATION_ERROR, acceleration_error)
    store_row(model, JERK, own_jerk)
    kept, taken = _PEAK_TIME_S / (_PEAK_TIME_S + by_s), by_s / (_EFFORT_TIME_S + by_s)
    for row, error_m, effort_mps2 in (
        (ANY_WAY, norm(error), norm(acceleration)),
        (ACROSS, _across(error, velocity), _across(acceleration, velocity)),
    ):
        model[row, 0] = max(error_m, kept * model[row, 0])
        model[row, 1] += taken * (effort_mps2 - model[row, 1])
        model[row, BOUND] = _MODEL_FACTOR * model[row, 0] + _PER_SQUARED_LAG * lag_s**2 * model[row, 1]

"""The filter's state, and its propagation through the IMU's readings.

Frame M is that of the map: the IMU's first pose, turned until its accelerometer pointed up. That is only roughly level,
so gravity's horizontal part in M is a state too.
"""

import math

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, POSITION, STATE_SIZE, VELOCITY
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import (
    Array,
    Quaternion,
    Vector,
    axes_of,
    minus,
    multiply,
    norm,
    plus,
    rotate,
    store,
    times,
    vector_at,
)

# The state begins as an aircraft's does, for the IMU in frame M. Its other parts start at:
LAG = STATE_SIZE  # s, by which the IMU's stamps are later than the points' stamps of the same instant
RATE_BIAS = LAG + 1  # rad/s
FORCE_BIAS = RATE_BIAS + 3  # m/s^2
GRAVITY_XY = FORCE_BIAS + 3  # m/s^2
FILTER_SIZE = GRAVITY_XY + 2

# The parts of its error. A turn is a rotation vector in M. The points measure those before `MEASURED`.
D_TURN, D_POSITION, D_VELOCITY, D_LAG, D_RATE_BIAS, D_FORCE_BIAS, D_GRAVITY, ERROR_SIZE = 0, 3, 6, 9, 10, 13, 16, 18
MEASURED = D_RATE_BIAS

# A reading is a row: its time, the angular rate in rad/s, and the specific force in m/s^2.
RATE, FORCE, READING_SIZE = 1, 4, 7
# The Mid-360's IMU measures up to 2,000 degrees a second and 4 g.
_SATURATED_RADPS = 0.98 * math.radians(2000)
_SATURATED_MPS2 = 0.98 * 4 * GRAVITY_MPS2

# Standard deviations at the start. It need not be at rest, so the velocity and gravity are loose.
_STARTING = {D_VELOCITY: 1.0, D_LAG: 0.003, D_RATE_BIAS: 0.02, D_FORCE_BIAS: 0.08, D_GRAVITY: 1.0}
_RESTING_RADPS = 0.04  # a lidar that is carried or flown turns faster than this at times
_RESTING_MPS = 0.05  # the velocity's deviation if it does not
_CALIBRATED_MPS2 = 0.02  # of a force bias that was measured: it still changes with the temperature
# Densities of noise, for the root of a second. Vibration is measured from the readings, and adds to the first two.
_RATE_NOISE = 0.001  # rad/s
_FORCE_NOISE = 0.04  # m/s^2
_RATE_SHARE_NOISE = 0.004  # of the rate, for errors of the gyroscope's scale and alignment
_WANDERING = {D_LAG: 2e-5, D_RATE_BIAS: 2e-5, D_FORCE_BIAS: 5e-4, D_GRAVITY: 2e-4}
_UNKNOWN_RADPS = 2.0  # what the true rate may differ by from a saturated reading, or in a gap between readings
_UNKNOWN_MPS2 = 10.0  # likewise, the force
_GAP_S = 0.03  # readings that are farther apart have a gap between them
_LASTING_S = 0.05  # for which such an error is taken to last


def _for_each_error(parts: dict[int, float]) -> Array:
    """Spread a value over each part that is named. The parts follow each other to the end of the error."""
    values = np.zeros(ERROR_SIZE)
    for start, value in parts.items():
        values[start:] = value
    return values


_WANDERING_VARIANCES = _for_each_error(_WANDERING) ** 2


def is_at_rest(readings: Array) -> bool:
    """Whether the gyroscope shows no more than its bias and its noise."""
    return bool(np.abs(readings[:, RATE:FORCE]).max() < _RESTING_RADPS)


def starting_covariance(readings: Array, is_calibrated: bool) -> Array:
    """Return the error's covariance at the first of these readings. The pose is exact, since it defines frame M."""
    deviations = _STARTING | ({D_FORCE_BIAS: _CALIBRATED_MPS2} if is_calibrated else {})
    if is_at_rest(readings):
        deviations[D_VELOCITY] = _RESTING_MPS
    return np.diag(_for_each_error(deviations) ** 2)


def saturated(readings: Array) -> Array:
    """Return which readings are at the end of the IMU's range."""
    largest = np.abs(readings[:, RATE:]).reshape(-1, 2, 3).max(axis=2)
    return (largest[:, 0] > _SATURATED_RADPS) | (largest[:, 1] > _SATURATED_MPS2)


@inlined
def turn_by(turn: Vector) -> Quaternion:
    """Return the quaternion of a rotation vector."""
    angle = norm(turn)
    x, y, z = times(math.sin(angle / 2) / angle if angle > 1e-9 else 0.5, turn)
    return math.cos(angle / 2), x, y, z


@inlined
def _attitude(state: Array) -> Quaternion:
    return state[ATTITUDE], state[ATTITUDE + 1], state[ATTITUDE + 2], state[ATTITUDE + 3]


@compiled
def gravity_of(state: Array) -> Vector:
    """Return gravity in frame M."""
    x, y = state[GRAVITY_XY], state[GRAVITY_XY + 1]
    return x, y, -math.sqrt(max(GRAVITY_MPS2**2 - x * x - y * y, 0.0))


@compiled
def corrected(state: Array, error: Array) -> Array:
    """Return the state with an estimated error added."""
    new = state.copy()
    new[POSITION:ATTITUDE] += error[D_POSITION:D_LAG]
    new[LAG:] += error[D_LAG:]
    w, x, y, z = multiply(turn_by(vector_at(error, D_TURN)), _attitude(state))
    size = math.sqrt(w * w + x * x + y * y + z * z)
    store(new, ATTITUDE, (w / size, x / size, y / size, z / size))
    return new


@compiled
def propagated(state: Array, readings: Array) -> Array:
    """Return the states (n, FILTER_SIZE) at the times of these readings, given the state at the first."""
    states, gravity = np.empty((len(readings), FILTER_SIZE)), gravity_of(state)
    for k in range(len(readings)):
        before, now = states[k - 1] if k else state, states[k]
        now[:] = before
        store(now, BODY_RATE, minus(vector_at(readings[k], RATE), vector_at(state, RATE_BIAS)))
        if k == 0:
            continue
        dt, rate = readings[k, 0] - readings[k - 1, 0], plus(vector_at(before, BODY_RATE), 1, vector_at(now, BODY_RATE))
        store(now, ATTITUDE, multiply(_attitude(before), turn_by(times(dt / 2, rate))))
        acceleration = plus(plus(gravity, 0.5, _force_M(before, readings[k - 1])), 0.5, _force_M(now, readings[k]))
        velocity = vector_at(before, VELOCITY)
        store(now, POSITION, plus(vector_at(before, POSITION), dt, plus(velocity, dt / 2, acceleration)))
        store(now, VELOCITY, plus(velocity, dt, acceleration))
    return states


@compiled
def _force_M(state: Array, reading: Array) -> Vector:
    return rotate(axes_of(state[ATTITUDE:]), minus(vector_at(reading, FORCE), vector_at(state, FORCE_BIAS)))


def propagated_covariance(covariance: Array, states: Array, readings: Array, is_saturated: Array) -> Array:
    """Return the error's covariance at the last of these states, given that at the first."""
    # The second difference of white noise has six times its variance, and that of the true motion is small.
    bends = np.diff(readings[:, RATE:], 2, axis=0) ** 2
    rate_variance, force_variance = bends.reshape(-1, 2, 3).mean(axis=(0, 2)) / 6 if len(bends) else (0.0, 0.0)
    return _propagated_covariance(covariance, states, readings, is_saturated, rate_variance, force_variance)


@compiled
def _propagated_covariance(
    covariance: Array, states: Array, readings: Array, is_saturated: Array, rate_variance: float, force_variance: float
) -> Array:
    covariance = covariance.copy()
    for k in range(1, len(states)):
        dt, state = readings[k, 0] - readings[k - 1, 0], states[k]
        for _ in range(2):  # F P F', as two products from the left, since P is symmetric
            _apply_transition(covariance, state, readings[k], dt)
            covariance = covariance.T.copy()
        unknown_s = max(dt, _LASTING_S) if is_saturated[k] or dt > _GAP_S else 0.0
        turning = _RATE_NOISE**2 + (_RATE_SHARE_NOISE * norm(vector_at(state, BODY_RATE))) ** 2
        for axis in range(3):
            turn, velocity = D_TURN + axis, D_VELOCITY + axis
            covariance[turn, turn] += dt * (turning + dt * rate_variance + unknown_s * _UNKNOWN_RADPS**2)
            covariance[velocity, velocity] += dt * (
                _FORCE_NOISE**2 + dt * force_variance + unknown_s * _UNKNOWN_MPS2**2
            )
        for i in range(ERROR_SIZE):
            covariance[i, i] += dt * _WANDERING_VARIANCES[i]
    return covariance


@compiled
def _apply_transition(errors: Array, state: Array, reading: Array, dt: float) -> None:
    """Advance each column, as an error of the state, by one step."""
    axes, (x, y, z) = axes_of(state[ATTITUDE:]), _force_M(state, reading)
    for column in range(ERROR_SIZE):
        error = errors[:, column]
        a, b, c = turn = vector_at(error, D_TURN)
        pull = b * z - c * y + error[D_GRAVITY], c * x - a * z + error[D_GRAVITY + 1], a * y - b * x
        pull, velocity = minus(pull, rotate(axes, vector_at(error, D_FORCE_BIAS))), vector_at(error, D_VELOCITY)
        store(error, D_POSITION, plus(vector_at(error, D_POSITION), dt, plus(velocity, dt / 2, pull)))
        store(error, D_VELOCITY, plus(velocity, dt, pull))
        store(error, D_TURN, plus(turn, -dt, rotate(axes, vector_at(error, D_RATE_BIAS))))

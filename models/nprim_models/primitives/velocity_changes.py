"""The default policy's primitives: minimum-jerk changes of velocity, which need not end at rest.

They are worked out in *library units*: frame V, with lengths and times scaled so that the reach is 5 and its duration
2, as in the paper's library. The speed limit is then always `TOP_SPEED`, and one network serves every limit.
"""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, times, vector_at
from nprim_models.primitives.library import Library
from nprim_models.primitives.reach import AIM_SHARE

REACH = Library().radius_m
DURATION = Library().duration_s
TOP_SPEED = 0.9995 * Library().cruise_mps / AIM_SHARE  # just under the limit, so that a cruise needs no retiming
SHORTEST = 0.8  # the duration of the sharpest primitives, where the aircraft can stop along those
BEFORE_STOP_S = 0.25  # for which a plan must run before its stop, since the next one may be rejected
SLOWING = 3.1  # from the goal, within which the top speed falls with the distance
SLOWEST_SHARE = 0.35  # of the top speed, to which it falls
SETTING_OFF = 0.5  # a forward speed that is added to the coasting direction, which is noise near rest
REQUIRED_M = 0.28  # the clearance that the full guard asks of the paper's aircraft at 4 m/s, with 4 cm to spare
REQUIRED_PER_MPS = 0.005  # what the guard adds to that with speed
PAPERS_LAG_S = 0.05  # of that aircraft's tilt rate
REQUIRED_PER_LAG_MPS = 0.55  # for more lag than that: the guard's margin outlasts a manoeuvre, and the map is smeared
PER_SQUARED_LAG = 1.5  # metres of tracking error for each m/s^2, over the lag squared: roughly the guard's own model

# The entries of a policy's state. The first twelve are those of format 1, and the rest have defaults.
VELOCITY, ACCELERATION, GOAL, REACH_M, DURATION_S, SPARE_M, TIME_SCALE, LAG_S, STOPPING_S = 0, 3, 6, *range(9, 15)
SEEN = 15  # the rest is a table of rays, row by row from the lowest and from the right: how far each lies in seen space
SEEN_COLUMNS = 25  # evenly spaced in y / x, and about as far apart as the cells of the map's views
SEEN_ROWS = 5  # likewise in z / x
SEEN_HALF_WIDTH = 0.5  # the largest y / x
SEEN_HALF_HEIGHT = 0.2  # the largest z / x
STATE_SIZE = SEEN + SEEN_ROWS * SEEN_COLUMNS

# A primitive is a row. Its end velocity is turned from the direction in which the aircraft would coast.
TURN, CLIMB, SPEED, LENGTH, TURN_STEP, CLIMB_STEP = range(6)  # radians, a share of the top speed, and a duration
# Each gait is a speed, a duration, and its turns and climbs in degrees to one side. They are closest near the centre.
_GAITS = (
    (1.0, 1.3, (2.0, 4.5, 8.0, 12.5, 18.0, 25.0, 34.0), (4.0, 11.0)),
    (1.0, SHORTEST, (5.0, 11.0, 19.0, 29.0, 42.0), (12.0,)),
    (0.72, 0.85, (8.0, 17.0, 28.0, 42.0, 60.0), (16.0,)),
    (0.45, 0.9, (14.0, 30.0, 50.0, 75.0), (22.0,)),
    (0.18, 1.0, (30.0, 65.0), (35.0,)),
)


def _lattice() -> Array:
    rows = []
    for speed, length, *sides_deg in _GAITS:
        turns, climbs = (np.radians([*np.negative(side[::-1]), 0.0, *side]) for side in sides_deg)
        for climb, climb_step in zip(climbs, np.gradient(climbs), strict=True):
            rows += [(t, climb, speed, length, s, climb_step) for t, s in zip(turns, np.gradient(turns), strict=True)]
    return np.array(rows)


LATTICE = _lattice()  # (183, 6): the primitives that the teacher labels, and that the policy ranks first
MIRRORED = np.array([np.abs(LATTICE - row * (-1, 1, 1, 1, 1, 1)).sum(axis=1).argmin() for row in LATTICE])


class Situation(NamedTuple):
    """A policy's state in library units."""

    velocity: Vector
    acceleration: Vector
    goal: Vector
    size_m: float  # of one unit of length
    unit_s: float  # one unit of time, on the clock of the state and of the policy's output
    rate_hz: float  # units of time in one real second
    top_speed: float
    stretch: float  # by which the sharpest primitives are lengthened, so that the aircraft can stop along them
    stopped: float  # the time on a plan at which a stop would end, if the next plan were rejected
    required_m: float  # the clearance to keep in a cruise
    lag_s: float


class Change(NamedTuple):
    """A change of velocity along a quartic that ends with no acceleration, and the cruise after it."""

    position: Vector
    velocity: Vector
    acceleration: Vector
    cubic: Vector  # the coefficient of t^3
    quartic: Vector
    aim: Vector  # the velocity that it ends with
    duration: float


@compiled
def situation_of(state: Array) -> Situation:
    """Scale a whole state (STATE_SIZE,) to library units."""
    numbers = state[:SEEN].astype(np.float64)
    size_m, unit_s = numbers[REACH_M] / REACH, numbers[DURATION_S] / DURATION
    rate_hz, goal = numbers[TIME_SCALE] / unit_s, times(1 / size_m, vector_at(numbers, GOAL))
    velocity = times(unit_s / size_m, vector_at(numbers, VELOCITY))
    stopped = (numbers[STOPPING_S] + BEFORE_STOP_S) * rate_hz
    required_m = REQUIRED_M + numbers[SPARE_M] + REQUIRED_PER_MPS * (norm(velocity) * size_m * rate_hz - 4.0)
    return Situation(
        velocity,
        times(unit_s**2 / size_m, vector_at(numbers, ACCELERATION)),
        goal,
        size_m,
        unit_s,
        rate_hz,
        TOP_SPEED * min(max(norm(goal) / SLOWING, SLOWEST_SHARE), 1.0),
        max(stopped / SHORTEST, 1.0),
        stopped,
        required_m + REQUIRED_PER_LAG_MPS * max(numbers[LAG_S] - PAPERS_LAG_S, 0.0),
        numbers[LAG_S],
    )


@inlined
def change_to(position: Vector, velocity: Vector, acceleration: Vector, aim: Vector, T: float) -> Change:
    """Return the minimum-jerk change from a state to the velocity `aim`, wherever that ends."""
    gap = minus(aim, velocity)
    cubic = plus(times(1 / T**2, gap), -2 / (3 * T), acceleration)
    quartic = plus(times(-0.5 / T**3, gap), 0.25 / T**2, acceleration)
    return Change(position, velocity, acceleration, cubic, quartic, aim, T)


@inlined
def coasting(velocity: Vector, acceleration: Vector, T: float) -> tuple[float, float]:
    """Return the azimuth and the elevation in which the least jerk would leave the aircraft flying."""
    x, y, z = plus(velocity, T / 2, acceleration)
    x = max(x, 0.0) + SETTING_OFF * max(1 - norm(velocity), 0.02)
    return math.atan2(y, x), math.atan2(z, math.hypot(x, y))


@inlined
def turned(angles: tuple[float, float], turn: float, climb: float) -> Vector:
    """Return the direction that is turned from an azimuth and an elevation."""
    azimuth, elevation = angles[0] + turn, angles[1] + climb
    return math.cos(elevation) * math.cos(azimuth), math.cos(elevation) * math.sin(azimuth), math.sin(elevation)


@compiled
def primitive(situation: Situation, row: Array) -> Change:
    """Return the primitive that a row stands for, in this situation."""
    velocity, acceleration = situation.velocity, situation.acceleration
    T = row[LENGTH] + SHORTEST * (situation.stretch - 1)
    aim = times(row[SPEED] * situation.top_speed, turned(coasting(velocity, acceleration, T), row[TURN], row[CLIMB]))
    return change_to((0.0, 0.0, 0.0), velocity, acceleration, aim, T)


@inlined
def position_at(change: Change, time: float) -> Vector:
    """Return the position this long after the change began."""
    t = min(time, change.duration)
    mean = plus(times(0.5, change.acceleration), t, plus(change.cubic, t, change.quartic))
    return plus(plus(change.position, t, plus(change.velocity, t, mean)), time - t, change.aim)


@inlined
def velocity_at(change: Change, time: float) -> Vector:
    """Likewise, the velocity."""
    t = min(time, change.duration)
    return plus(change.velocity, t, plus(change.acceleration, 3 * t, plus(change.cubic, 4 / 3 * t, change.quartic)))


@inlined
def acceleration_at(change: Change, time: float) -> Vector:
    """Likewise, the acceleration."""
    t = min(time, change.duration)
    return plus(change.acceleration, 6 * t, plus(change.cubic, 2 * t, change.quartic))


@inlined
def squared_jerk(change: Change, time: float) -> Vector:
    """Return, for each axis, the integral of the squared jerk up to this time."""
    t, (a, b, c), (d, e, f) = min(time, change.duration), change.cubic, change.quartic
    return (
        t * (36 * a * a + t * (144 * a * d + 192 * t * d * d)),
        t * (36 * b * b + t * (144 * b * e + 192 * t * e * e)),
        t * (36 * c * c + t * (144 * c * f + 192 * t * f * f)),
    )


@compiled
def output_of(situation: Situation, row: Array) -> Array:
    """Return a primitive as a policy's output (10,): the coefficients of t^5, t^4 and t^3, and the duration."""
    change, size_m, unit_s = primitive(situation, row), situation.size_m, situation.unit_s
    quartic, cubic = times(size_m / unit_s**4, change.quartic), times(size_m / unit_s**3, change.cubic)
    return np.array((0.0, 0.0, 0.0, *quartic, *cubic, change.duration * unit_s))

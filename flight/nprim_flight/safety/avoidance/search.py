"""A lattice of manoeuvres, and their costs in seconds: the time that each loses, its effort, and its risk."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.nearest import Space
from nprim_flight.safety.avoidance.manoeuvres import (
    COLUMNS,
    SECOND,
    STEP_S,
    STEPS,
    SWITCH,
    Agility,
    Change,
    position_at,
    quickest_change,
    second_change,
)
from nprim_flight.safety.avoidance.prediction import Prediction
from nprim_flight.safety.avoidance.risk import add_risks, mapped_risk
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store, store_row, times, vector_at

# The first velocities.
_TURNS_DEG = (0.0, 12.0, -12.0, 26.0, -26.0, 42.0, -42.0, 62.0, -62.0, 90.0, -90.0, 130.0, -130.0, 180.0)
_SPEED_SHARES = (1.0, 0.7, 0.45, 0.22)  # of the highest speed
_SLOPES = (0.14, -0.14, 0.3, -0.3)  # tried too, with the first five turns at the first two speeds
_CLIMB_MPS = 1.2  # straight up
_VERTICAL_SHARE = 0.7  # of a level step, by which a velocity is varied up and down
# The second ones.
_SWITCHES_S = (0.7, 1.3)  # when the second change may begin
_CRUISES_S = (0.0, 0.3)  # how long after the first has ended, at least
_ONWARD = ((0.0, 1.0), (0.55, 0.9), (-0.55, 0.9), (0.0, 0.4))  # its turn from the target in radians, and speed share
_OPTIONS = 1 + len(_SWITCHES_S) * len(_ONWARD) + 2  # the row's own, all those, to go on, and to stop
_ARRIVING_S = 0.8  # a velocity toward the target takes at least this long to reach it

_MAPPED_STEPS = 18  # of the horizon, that are checked against the map
_ERROR_PER_SQUARED_LAG = 1.5  # in metres per m/s^2 of mean acceleration; the verifier then predicts the error in full
# These costs were chosen in tuning worlds.
_JERK_S_PER_SQUARE = 3e-4  # for each second of a change, times the square of the jerk that it starts with
_LATER_EFFORT_SHARE = 1 / 3  # of the second change's effort that counts, as it is planned again before it is flown
_CLIMB_S_PER_MPS = 0.1  # for vertical speed: the sensor sees little above and below
_HEIGHT_S_PER_M = 0.15  # for being above or below the target,
_MAX_HEIGHT_M = 1.5  # by up to this much; more is a steep leg, whose slope the route sets
_FENCE_M = 2.5  # from a side of the fence, within which the aircraft has fewer ways out
_FENCE_S = 1.5  # for flying right at it


class Task(NamedTuple):
    """What the manoeuvres of one cycle are for."""

    start: Array  # (3, 3): the position, velocity and acceleration
    target: Vector
    speed_mps: float  # the highest to aim for


@compiled
def lattice(task: Task, heading_rad: float, known: Array) -> Array:
    """Return manoeuvres (n, COLUMNS): the `known` ones, and then first velocities all around this heading."""
    start, target, speed_mps = task
    aims = [_toward(row_of(start, 0), target, speed_mps, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, _CLIMB_MPS)]
    for i, share in enumerate(_SPEED_SHARES):
        for j, turn_deg in enumerate(_TURNS_DEG):
            x, y = math.cos(heading_rad + math.radians(turn_deg)), math.sin(heading_rad + math.radians(turn_deg))
            aims.append(times(share * speed_mps, (x, y, 0.0)))
            if i < 2 and j < 5:
                for slope in _SLOPES:
                    aims.append(times(share * speed_mps / math.hypot(1.0, slope), (x, y, slope)))
    rows = np.concatenate((known, np.zeros((len(aims), COLUMNS))))
    for i in range(len(rows)):
        store_row(rows, i, _at_most(row_of(rows, i) if i < len(known) else aims[i - len(known)], speed_mps))
    return rows


@compiled
def around(row: Array, step_mps: float, speed_mps: float) -> Array:
    """Return the manoeuvres whose first velocity is a step from this one's: eight level steps, up, and down."""
    steps = [(math.cos(i * math.tau / 8), math.sin(i * math.tau / 8), 0.0) for i in range(8)]
    steps += [(0.0, 0.0, _VERTICAL_SHARE), (0.0, 0.0, -_VERTICAL_SHARE)]
    rows = np.zeros((len(steps), COLUMNS)) + row
    for i, step in enumerate(steps):
        store_row(rows, i, _at_most(plus(row_of(rows, i), step_mps, step), speed_mps))
    return rows


@compiled
def rank(
    prediction: Prediction, space: Space, task: Task, limits: Agility, rows: Array, best_s: float, within_s: float
) -> Array:
    """Give each manoeuvre its best second change, in place, and return their costs, by branch and bound.

    `best_s` is the least cost so far. A manoeuvre that costs `within_s` more than the least may be given infinity.
    """
    start, kept_m, fence = task.start, prediction.kept_m, space.fence
    costs_s, path = np.full(len(rows), np.inf), np.empty((STEPS + 1, 3))
    shared_peaks_s, peaks_s = np.empty(len(prediction.centres)), np.empty(len(prediction.centres))
    for i in range(len(rows)):
        first = quickest_change(row_of(start, 0), row_of(start, 1), row_of(start, 2), row_of(rows, i), limits)
        if math.isnan(first.duration_s):
            continue
        own_aim, own_switch_s = vector_at(rows[i], SECOND), rows[i, SWITCH]
        aside_m = _ERROR_PER_SQUARED_LAG * limits.lag_s**2 * norm(minus(first.aim, first.velocity)) / first.duration_s

        # All its second changes begin after the step `fork`, so the part before that is judged once.
        fork = int(max(first.duration_s, min(own_switch_s or _SWITCHES_S[0], _SWITCHES_S[0])) / STEP_S) + 1
        shared_s = _effort_s(first) + _follow(path, 0, fork, first, first, np.inf, task, fence)
        shared_peaks_s[:] = 0.0
        shared_s += add_risks(prediction, path, 1, fork, shared_peaks_s, np.inf)
        shared_risk_s, mapped, is_mapped = shared_peaks_s.sum(), (0.0, 0.0), False

        for option in range(0 if own_switch_s else 1, _OPTIONS):
            aim, switch_s = _second_aim(first, option - 1, task) if option else (own_aim, own_switch_s)
            switch_s = max(switch_s, first.duration_s)
            second, bound_s = second_change(first, switch_s, aim, limits), min(costs_s[i], best_s + within_s)
            cost_s = shared_s + _LATER_EFFORT_SHARE * _effort_s(second)
            cost_s += _follow(path, fork, STEPS + 1, first, second, switch_s, task, fence)
            allowed_s = bound_s - cost_s - shared_risk_s - mapped[1]
            if allowed_s <= 0:
                continue
            for future in range(len(peaks_s)):
                peaks_s[future] = shared_peaks_s[future]
            cost_s += add_risks(prediction, path, fork, STEPS + 1, peaks_s, allowed_s) + peaks_s.sum()
            # The map is the dearest to ask, so it comes last.
            if cost_s < bound_s and not is_mapped:
                mapped, is_mapped = mapped_risk(space, path, 0, fork, mapped, kept_m, aside_m), True
            if cost_s + mapped[1] < bound_s:
                cost_s += mapped_risk(space, path, fork, _MAPPED_STEPS, mapped, kept_m, aside_m)[1]
                if cost_s < bound_s:
                    costs_s[i], best_s = cost_s, min(best_s, cost_s)
                    store(rows[i], SECOND, (aim[0], aim[1], aim[2], switch_s))
    return costs_s


@compiled
def _toward(position: Vector, target: Vector, speed_mps: float, turn_rad: float) -> Vector:
    line = minus(target, position)
    x, y, z = times(min(speed_mps / max(norm(line), 1e-9), 1 / _ARRIVING_S), line)
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    return cos * x - sin * y, sin * x + cos * y, z


@compiled
def _at_most(velocity: Vector, speed_mps: float) -> Vector:
    return times(min(1.0, speed_mps / max(norm(velocity), 1e-9)), velocity)


@inlined
def _second_aim(first: Change, option: int, task: Task) -> tuple[Vector, float]:
    """Return the velocity of a second change, and when that begins."""
    late, onward = divmod(option, len(_ONWARD))
    if late == len(_SWITCHES_S):
        return (0.0, 0.0, 0.0) if onward else first.aim, _SWITCHES_S[0]
    switch_s, (turn_rad, share) = max(first.duration_s + _CRUISES_S[late], _SWITCHES_S[late]), _ONWARD[onward]
    return _toward(position_at(first, switch_s), task.target, share * task.speed_mps, turn_rad), switch_s


@compiled
def _effort_s(change: Change) -> float:
    squared_jerk = 4 * dot(change.half_jerk, change.half_jerk)
    return _JERK_S_PER_SQUARE * squared_jerk * change.duration_s + _CLIMB_S_PER_MPS * abs(change.aim[2])


@inlined
def _follow(
    path: Array, from_step: int, to_step: int, first: Change, second: Change, switch_s: float, task: Task, fence: Array
) -> float:
    """Fill in some steps of a path, and return their share of the cost of its places.

    Lost time is counted by the mean distance from the target, doubled because a steady loss averages half its total.
    """
    total_s = 0.0
    for k in range(from_step, to_step):
        time_s = k * STEP_S
        x, y, z = place = position_at(second, time_s - switch_s) if time_s > switch_s else position_at(first, time_s)
        store_row(path, k, place)
        inside_m = min(x - fence[0, 0], fence[1, 0] - x, y - fence[0, 1], fence[1, 1] - y)
        total_s += 2 * norm(minus(place, task.target)) / task.speed_mps
        total_s += _HEIGHT_S_PER_M * min(abs(z - task.target[2]), _MAX_HEIGHT_M)
        total_s += _FENCE_S * max(1 - inside_m / _FENCE_M, 0.0) ** 2
    return total_s / (STEPS + 1)

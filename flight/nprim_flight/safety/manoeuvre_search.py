"""Ranks manoeuvres by a cost in seconds: the time that they lose, and their risk among movers and mapped obstacles."""

import math

import numpy as np

from nprim_flight.mapping.nearest import Space, nearest, segment_clearance_m
from nprim_flight.safety.manoeuvres import STEP_S, STEPS, Agility, Change, position_at, quickest_change, second_change
from nprim_flight.safety.prediction import Prediction, add_risks
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store, store_row, times

# The columns of a manoeuvre's row: its two velocities, and when the change to the second begins.
FIRST, SECOND, SWITCH = slice(0, 3), slice(3, 6), 6
COLUMNS = 7

_TURNS_DEG = (0.0, 12.0, -12.0, 26.0, -26.0, 42.0, -42.0, 62.0, -62.0, 90.0, -90.0, 130.0, -130.0, 180.0)
_SPEED_SHARES = (1.0, 0.7, 0.45, 0.22)  # of the highest speed
_SLOPES = (0.14, -0.14, 0.3, -0.3)  # tried with the five straightest turns, at the two highest speeds
_CLIMB_MPS = 1.2  # straight up
_SWITCHES_S = (0.7, 1.3)  # when the second change may begin
_ONWARD = ((0.0, 1.0), (0.55, 0.9), (-0.55, 0.9), (0.0, 0.4))  # its turn from the target in radians, and speed share
_ARRIVING_S = 0.8  # a velocity toward the target takes at least this long to reach it
_OPTIONS = 1 + len(_SWITCHES_S) * len(_ONWARD) + 2  # second changes: the known one, those, to go on, and to stop
_ROOM_M = 0.55  # beyond the margin, up to which clearance from the map is measured
_MAPPED_STEPS = 18  # of the horizon, that are checked against the map


@compiled
def _toward(position: Vector, target: Vector, speed_mps: float, turn_rad: float) -> Vector:
    line = minus(target, position)
    x, y, z = times(min(speed_mps / max(norm(line), 1e-9), 1 / _ARRIVING_S), line)
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    return cos * x - sin * y, sin * x + cos * y, z


@compiled
def lattice(start: Array, target: Vector, heading_rad: float, speed_mps: float, known: Array) -> Array:
    """Return manoeuvres (n, COLUMNS): the `known` ones, and then first velocities all around this heading."""
    aims = [_toward(row_of(start, 0), target, speed_mps, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, min(_CLIMB_MPS, speed_mps))]
    for i, share in enumerate(_SPEED_SHARES):
        for j, turn_deg in enumerate(_TURNS_DEG):
            x, y = math.cos(heading_rad + math.radians(turn_deg)), math.sin(heading_rad + math.radians(turn_deg))
            aims.append(times(share * speed_mps, (x, y, 0.0)))
            if i < 2 and j < 5:
                for slope in _SLOPES:
                    aims.append(times(share * speed_mps / math.hypot(1.0, slope), (x, y, slope)))
    rows = np.zeros((len(known) + len(aims), COLUMNS))
    for i in range(len(rows)):
        if i < len(known):
            for column in range(COLUMNS):
                rows[i, column] = known[i, column]
        else:
            store_row(rows, i, aims[i - len(known)])
        store_row(rows, i, _at_most(row_of(rows, i), speed_mps))
    return rows


@compiled
def _at_most(velocity: Vector, speed_mps: float) -> Vector:
    return times(min(1.0, speed_mps / max(norm(velocity), 1e-9)), velocity)


@compiled
def around(row: Array, step_mps: float, speed_mps: float) -> Array:
    """Return the manoeuvres whose first velocity is a step from this one's."""
    rows = np.empty((10, COLUMNS))
    for i in range(len(rows)):
        angle_rad = i * math.tau / 8
        step = (math.cos(angle_rad), math.sin(angle_rad), 0.0) if i < 8 else (0.0, 0.0, 0.7 * (17 - 2 * i))
        for column in range(COLUMNS):
            rows[i, column] = row[column]
        store_row(rows, i, _at_most(plus((row[0], row[1], row[2]), step_mps, step), speed_mps))
    return rows


@compiled
def rank(
    prediction: Prediction,
    space: Space,
    start: Array,
    target: Vector,
    speed_mps: float,
    limits: Agility,
    rows: Array,
    best_s: float,
    within_s: float,
) -> Array:
    """Give each manoeuvre its best second change, in place, and return their costs.

    `best_s` is the least cost so far. A manoeuvre that costs `within_s` more than the least may be given infinity.
    """
    P = prediction.P
    costs_s, path = np.full(len(rows), np.inf), np.empty((STEPS + 1, 3))
    shared_peaks_s, peaks_s = np.empty(len(prediction.centres)), np.empty(len(prediction.centres))
    for i in range(len(rows)):
        first = quickest_change(row_of(start, 0), row_of(start, 1), row_of(start, 2), row_of(rows, i), limits)
        if math.isnan(first.duration_s):
            continue
        own_aim, own_switch_s = (rows[i, 3], rows[i, 4], rows[i, 5]), rows[i, SWITCH]
        # All its second changes begin after this step, so the part before it is judged once.
        fork = int(max(first.duration_s, min(own_switch_s or _SWITCHES_S[0], _SWITCHES_S[0])) / STEP_S) + 1
        shared_s = _effort_s(first, P) + _follow(path, 0, fork, first, first, np.inf, target, speed_mps, space.fence, P)
        shared_peaks_s[:] = 0.0
        shared_s += add_risks(prediction, path, 1, fork, shared_peaks_s, np.inf)
        peak_mps2 = 1.5 * norm(minus(first.aim, first.velocity)) / first.duration_s
        kept_m = prediction.kept_m, P[21] * limits.lag_s**2 * peak_mps2 / 2
        shared_risk_s, fork_m, shared_mapped_s = shared_peaks_s.sum(), np.nan, 0.0
        for option in range(0 if own_switch_s else 1, _OPTIONS):
            aim, switch_s = _second_aim(first, option, target, speed_mps) if option else (own_aim, own_switch_s)
            switch_s = max(switch_s, first.duration_s)
            second, bound_s = second_change(first, switch_s, aim, limits), min(costs_s[i], best_s + within_s)
            cost_s = shared_s + _effort_s(second, P) / 3
            cost_s += _follow(path, fork, STEPS + 1, first, second, switch_s, target, speed_mps, space.fence, P)
            if cost_s + shared_risk_s + shared_mapped_s >= bound_s:
                continue
            for future in range(len(peaks_s)):
                peaks_s[future] = shared_peaks_s[future]
            allowed_s = bound_s - cost_s - shared_risk_s - shared_mapped_s
            cost_s += add_risks(prediction, path, fork, STEPS + 1, peaks_s, allowed_s) + peaks_s.sum()
            if math.isnan(fork_m) and cost_s < bound_s:
                fork_m, shared_mapped_s = _mapped_risk_s(space, path, 0, fork, 0.0, 0.0, kept_m, P)
            if cost_s + shared_mapped_s < bound_s:
                cost_s += _mapped_risk_s(space, path, fork, _MAPPED_STEPS, fork_m, shared_mapped_s, kept_m, P)[1]
                if cost_s < bound_s:
                    costs_s[i], best_s = cost_s, min(best_s, cost_s)
                    store(rows[i], 3, (aim[0], aim[1], aim[2], switch_s))
    return costs_s


@compiled
def _second_aim(first: Change, option: int, target: Vector, speed_mps: float) -> tuple[Vector, float]:
    """Return the velocity of a second change, and when that begins. `option` counts from 1."""
    late, onward = divmod(option - 1, len(_ONWARD))
    if late == len(_SWITCHES_S):
        return times(1.0 - onward, first.aim), _SWITCHES_S[0]  # it goes on, or it stops
    switch_s, (turn_rad, share) = max(first.duration_s + 0.3 * late, _SWITCHES_S[late]), _ONWARD[onward]
    return _toward(position_at(first, switch_s), target, share * speed_mps, turn_rad), switch_s


@compiled
def _effort_s(change: Change, P: Array) -> float:
    return P[14] * dot(change.half_jerk, change.half_jerk) * change.duration_s / 25 + P[18] * abs(change.aim[2])


@inlined
def _follow(
    path: Array,
    from_step: int,
    to_step: int,
    first: Change,
    second: Change,
    switch_s: float,
    target: Vector,
    speed_mps: float,
    fence: Array,
    P: Array,
) -> float:
    """Fill in some steps of a path, and return the cost of their distance from the target and nearness to the fence."""
    total_s = 0.0
    for k in range(from_step, to_step):
        x, y, z = place = (
            position_at(second, k * STEP_S - switch_s) if k * STEP_S > switch_s else position_at(first, k * STEP_S)
        )
        store_row(path, k, place)
        inside_m = min(x - fence[0, 0], fence[1, 0] - x, y - fence[0, 1], fence[1, 1] - y)
        total_s += 2 * norm(minus(place, target)) / speed_mps + P[19] * max(1 - inside_m / P[20], 0.0) ** 2
        total_s += P[32] * min(abs(z - target[2]), 1.5)
    return total_s / (STEPS + 1)


@compiled
def _mapped_risk_s(
    space: Space,
    path: Array,
    first: int,
    last: int,
    last_m: float,
    peak_s: float,
    margins_m: tuple[float, float],
    P: Array,
) -> tuple[float, float]:
    """Go on along a path from the clearance `last_m`, and return the last clearance and the peak risk.

    `margins_m` are the clearance to keep from everything, and what the manoeuvre adds to that in the level plane.
    """
    kept_m, aside_m = margins_m
    for k in range(first, last):
        here_m, away, _ = nearest(space, row_of(path, k), kept_m + _ROOM_M)
        if k and min(here_m, last_m) < kept_m + _ROOM_M:
            spare_m = segment_clearance_m(last_m, here_m, norm(minus(row_of(path, k), row_of(path, k - 1)))) - kept_m
            spare_m -= aside_m * math.hypot(away[0], away[1])
            chance = math.exp(-spare_m / P[13]) if spare_m > 0 else 1 - spare_m / P[13]
            room = P[17] * max(1 - (min(here_m, last_m) - kept_m) / _ROOM_M, 0.0)
            peak_s = max(peak_s, (P[12] * chance + room) * math.exp(-k * STEP_S / P[16]))
        last_m = here_m
    return last_m, peak_s

"""The cost of each primitive: its first part, the best second primitive from there, and the cost-to-go after that."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.compiling import borrowing, compiled, inlined
from nprim_models.core.geometry import Array, Axes, Vector, minus, norm, plus, rotate, row_of, times
from nprim_models.policies.ranker.layout import CHECKED_SHARE
from nprim_models.primitives.velocity_changes import (
    PER_SQUARED_LAG,
    SHORTEST,
    TOP_SPEED,
    Change,
    Situation,
    acceleration_at,
    change_to,
    coasting,
    position_at,
    primitive,
    squared_jerk,
    turned,
    velocity_at,
)
from nprim_sim_workers.teacher.costs import ROOM_M, Weights, nearness_s
from nprim_sim_workers.teacher.field import read
from nprim_sim_workers.worlds.movers import to_upright

# Times are in library units, and grow with the root of the situation's stretch.
_COMMITTED = 0.4  # for which the first primitive is followed
_HORIZON = 1.7  # where the cost-to-go takes over
FUTURE_STEP = 0.1  # between the movers' positions
FUTURE_STEPS = 32  # which covers the horizon at any speed
_SECOND = 0.95  # the duration of a second primitive
_TURNS = np.radians([7.0, -7.0, 16.0, -16.0, 28.0, -28.0, 45.0, -45.0])  # of the second, at full speed
_REFINEMENTS = np.radians([(0.0, 12.0), (0.0, -12.0), (3.5, 0.0), (-3.5, 0.0)])  # of its turn and its climb
_SLOW_TURNS = np.radians([0.0, 22.0, -22.0, 50.0, -50.0])  # tried at the next speeds, unless a quick one is cheap
_SLOW_SHARES = (0.6, 0.25)
_REGAINING_S = 0.75  # the time that is lost in regaining the top speed from rest
_LEAST_STEP_M = 0.2  # between the places at which a path is judged; it takes longer steps where there is room
_VERTICAL_WEIGHT = 2.0  # of the jerk up and down: the sensor sees less there, and the aircraft has less thrust
_OVERLOAD_S = 1.0  # for asking twice the acceleration or the jerk that the aircraft has
_FAR_STOP_MPS = 6.0  # from this speed, a stop soon outruns the space that earlier views have seen
_PITCHED_MPS2 = 5.0  # the forward thrust at a pitch of 27 degrees, where the sensors see little above the horizon
_DRAG_PER_S = 0.2  # the paper's aircraft's, as no other flies much beyond that speed
_PITCHING_SHARE = 0.3  # of the cost of an overload
_COLLIDING_S = 100.0  # for each metre through an obstacle: over the cost-to-go's, so ramming a wall never pays
_REJECTED_PER_M = 4.0  # what a rejected plan costs more, for each metre of clearance that it lacks
_SURELY_REJECTED_M = 0.04  # the clearance that a plan may lack before it has used up what is spare
_CONE_RAD = 0.04  # around a line of sight, that must be free for the map to count its end as seen
_EARLIER_STOP = 0.1  # than a first primitive's, since a later plan may slow down
MAX_REGRET_S = 2.0  # beyond the best primitive; a worse one is not costed exactly, and is given this


class Truth(NamedTuple):
    """The true world, as seen from the start of one plan."""

    clearance_m: Array
    cost_to_go_s: Array  # empty if the goal is a waypoint in plain sight
    axes: Axes  # from library units in frame V to the grids' cells
    origin: Vector  # the start, in cells
    world_axes: Axes  # from library units in frame V to metres in the world
    movers: Array  # (m, FUTURE_STEPS, 3): their centres from the start, in the world's axes
    mover_shapes: Array  # (m, 4): their half sizes, and whether each is round
    max_mps2: float  # what the aircraft can follow
    max_mps3: float


@compiled
def costs_of(truth: Truth, situation: Situation, weights: Weights, rows: Array, given_s: Array) -> Array:
    """Return the cost of each primitive beyond that of the best. All have one, even where none is safe.

    `given_s` is a cost that each starts with.
    """
    pace, arrival = math.sqrt(situation.stretch), norm(situation.goal) / TOP_SPEED
    committed = pace * _COMMITTED
    left = max(min(pace * _HORIZON, arrival) - committed, 0.2)
    costs_s, peaks, best_s = given_s.copy(), np.empty(len(rows)), np.inf
    for i in range(len(rows)):
        first = primitive(situation, rows[i])
        cost_s, peaks[i] = _along(truth, situation, weights, first, 0.0, committed, norm(first.acceleration), np.inf)
        cost_s += _effort_s(truth, situation, weights, first, committed)
        costs_s[i] += cost_s + _rejection_s(truth, situation, weights, first)
    for i in np.argsort(costs_s, kind="mergesort"):  # a good one early on cuts the search short for the rest
        first, bound_s = primitive(situation, rows[i]), best_s + MAX_REGRET_S - costs_s[i]
        costs_s[i] += _best_second(truth, situation, weights, first, committed, left, peaks[i], bound_s)
        best_s = min(best_s, costs_s[i])
    return np.minimum(costs_s - best_s, MAX_REGRET_S)


@borrowing
def _best_second(
    truth: Truth,
    situation: Situation,
    weights: Weights,
    first: Change,
    at: float,
    left: float,
    peak: float,
    best_s: float,
) -> float:
    position, velocity, acceleration = position_at(first, at), velocity_at(first, at), acceleration_at(first, at)
    T, top = _SECOND + SHORTEST * (situation.stretch - 1), situation.top_speed
    problem, line = (truth, situation, weights), minus(situation.goal, position)
    for aim, duration in ((first.aim, first.duration - at), (times(top / max(norm(line), 1e-9), line), 1.3 * T)):
        second = change_to(position, velocity, acceleration, aim, duration)
        best_s = _second_s(*problem, second, at, left, peak, best_s)
    angles, turn, climb = coasting(velocity, acceleration, T), 0.0, 0.0
    turned_s = best_s + 0.5  # a turn that is a little worse may yet be refined into the best
    for option in range(-1, len(_TURNS) + len(_REFINEMENTS)):
        if option < len(_TURNS):
            own_turn, own_climb = _TURNS[option] if option >= 0 else 0.0, climb
        else:
            further_turn, further_climb = _REFINEMENTS[option - len(_TURNS)]
            own_turn, own_climb = turn + further_turn, climb + further_climb
        aim = times(top, turned(angles, own_turn, own_climb))
        cost_s = _second_s(*problem, change_to(position, velocity, acceleration, aim, T), at, left, peak, turned_s)
        if cost_s < turned_s:
            turned_s, turn, climb = cost_s, own_turn, own_climb
    best_s = min(best_s, turned_s)
    for share in _SLOW_SHARES:
        for turn in _SLOW_TURNS:
            aim = times(share * top, turned(angles, turn, 0.0))
            best_s = _second_s(*problem, change_to(position, velocity, acceleration, aim, T), at, left, peak, best_s)
    stop = change_to(position, velocity, acceleration, (0.0, 0.0, 0.0), SHORTEST * situation.stretch)
    return _second_s(*problem, stop, at, left, peak, best_s)


@borrowing
def _second_s(
    truth: Truth,
    situation: Situation,
    weights: Weights,
    second: Change,
    at: float,
    left: float,
    peak: float,
    best_s: float,
) -> float:
    """Return the cost from the start of a second primitive on, or `best_s` if that is less."""
    end, per_unit_s = position_at(second, left), 1 / TOP_SPEED + weights.length_s
    if truth.cost_to_go_s.size:
        cost_s = read(truth.cost_to_go_s, plus(truth.origin, 1.0, rotate(truth.axes, end))) / situation.size_m
    else:
        cost_s = per_unit_s * norm(minus(situation.goal, end))
    cost_s += _effort_s(truth, situation, weights, second, second.duration)
    cost_s += _REGAINING_S * (1 - norm(second.aim) / situation.top_speed)
    if cost_s + weights.length_s * norm(minus(end, second.position)) >= best_s:
        return best_s
    cost_s += weights.hidden_s * _hidden_share(truth, situation, second)
    return min(best_s, cost_s + _along(truth, situation, weights, second, at, left, peak, best_s - cost_s)[0])


@inlined
def _slack_m(truth: Truth, situation: Situation, weights: Weights, place: Vector, time: float, peak: float) -> float:
    """Return the clearance beyond what is required of an aircraft that has accelerated this hard."""
    clearance_m = read(truth.clearance_m, plus(truth.origin, 1.0, rotate(truth.axes, place)))
    if len(truth.movers):
        clearance_m = min(clearance_m, _to_movers_m(truth, place, time) - weights.mover_margin_m)
    error_m = PER_SQUARED_LAG * situation.lag_s**2 * peak * situation.size_m * situation.rate_hz**2
    return clearance_m - situation.required_m - error_m


@borrowing
def _to_movers_m(truth: Truth, place: Vector, time: float) -> float:
    movers, shapes, place_m, least_m = truth.movers, truth.mover_shapes, rotate(truth.world_axes, place), np.inf
    step = min(time / FUTURE_STEP, FUTURE_STEPS - 1.001)
    k = int(step)
    for i in range(len(movers)):
        before, after = (
            (movers[i, k, 0], movers[i, k, 1], movers[i, k, 2]),
            (movers[i, k + 1, 0], movers[i, k + 1, 1], movers[i, k + 1, 2]),
        )
        offset = minus(place_m, plus(before, step - k, minus(after, before)))
        least_m = min(least_m, to_upright(offset, row_of(shapes, i), shapes[i, 3] > 0))
    return least_m


@inlined
def _step(situation: Situation, slack_m: float, speed: float) -> float:
    return max(slack_m - ROOM_M / 2, _LEAST_STEP_M) / (situation.size_m * max(speed, 1.5))


@borrowing
def _along(
    truth: Truth,
    situation: Situation,
    weights: Weights,
    change: Change,
    at: float,
    span: float,
    peak: float,
    bound_s: float,
) -> tuple[float, float]:
    """Return the cost of the length and the nearness of a change's first `span`, and its peak acceleration."""
    time, cost_s, before, speed = 0.0, 0.0, change.position, max(norm(change.velocity), norm(change.aim))
    slack_m, before_s = 0.0, -1.0
    while time < span and cost_s < bound_s:
        step = min(_step(situation, slack_m, speed), span - time)
        time += step
        place, peak = position_at(change, time), max(0.9 * peak, norm(acceleration_at(change, time)))
        slack_m, length = _slack_m(truth, situation, weights, place, at + time, peak), norm(minus(place, before))
        near_s = nearness_s(weights, slack_m, _COLLIDING_S)
        mean_s = near_s if before_s < 0 else (near_s + before_s) / 2
        # Waiting near an obstacle is not free either, so a slow path is charged by its time.
        cost_s += weights.length_s * length + mean_s * max(length, 2.0 * step) * situation.size_m
        before, before_s = place, near_s
    return cost_s, peak


@borrowing
def _effort_s(truth: Truth, situation: Situation, weights: Weights, change: Change, span: float) -> float:
    x, y, z = squared_jerk(change, span)
    to_mps2 = situation.size_m * situation.rate_hz**2
    pull = acceleration_at(change, change.duration / 2)
    pull_mps2 = to_mps2 * math.sqrt(pull[0] ** 2 + pull[1] ** 2 + (_VERTICAL_WEIGHT * pull[2]) ** 2)
    jerk_mps3 = 6 * norm(change.cubic) * to_mps2 * situation.rate_hz
    overload = max(pull_mps2 / truth.max_mps2 - 1, 0.0) + max(jerk_mps3 / truth.max_mps3 - 1, 0.0)
    speed_mps = norm(change.velocity) * situation.size_m * situation.rate_hz
    if speed_mps > _FAR_STOP_MPS:  # a pitch that hides the way ahead soon leaves no seen space to stop in
        overload += _PITCHING_SHARE * max((to_mps2 * pull[0] + _DRAG_PER_S * speed_mps) / _PITCHED_MPS2 - 1, 0.0)
    return weights.jerk_s * (x + y + _VERTICAL_WEIGHT * z) + _OVERLOAD_S * overload


@borrowing
def _rejection_s(truth: Truth, situation: Situation, weights: Weights, change: Change) -> float:
    """Return the cost of having too little clearance for the full guard."""
    checked, speed = (
        max(CHECKED_SHARE * change.duration, situation.stopped),
        max(norm(change.velocity), norm(change.aim)),
    )
    time, peak = 0.0, norm(change.acceleration)
    slack_m = least_m = _slack_m(truth, situation, weights, change.position, 0.0, peak)
    floor_m = min(slack_m, 0.0)  # an aircraft that is too near already may leave
    while time < checked:
        time = min(time + _step(situation, slack_m, speed), checked)
        peak = max(peak, norm(acceleration_at(change, time)))
        slack_m = _slack_m(truth, situation, weights, position_at(change, time), time, peak)
        least_m = min(least_m, slack_m)
    lacking_m = max(floor_m - least_m, 0.0)
    return weights.rejected_s * min(lacking_m / _SURELY_REJECTED_M, 1.0) + _REJECTED_PER_M * lacking_m


@borrowing
def _hidden_share(truth: Truth, situation: Situation, second: Change) -> float:
    """Return how surely, up to 1, the stop along a second primitive will be hidden from where that starts."""
    # A slower primitive needs less of its time to stop, and covers less ground in it.
    stop, least = position_at(second, situation.stopped - _EARLIER_STOP), np.inf
    line = minus(stop, second.position)
    length_m = situation.size_m * norm(line)
    if length_m * _CONE_RAD < situation.required_m / 2:
        return 0.0
    for share in (0.35, 0.5, 0.62, 0.74, 0.86):
        place = plus(truth.origin, 1.0, rotate(truth.axes, plus(second.position, share, line)))
        least = min(least, read(truth.clearance_m, place) / (share * (situation.required_m + _CONE_RAD * length_m)))
    return min(max(3 * (1 - least), 0.0), 1.0)

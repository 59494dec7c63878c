"""The full guard's own local planner: minimum-jerk primitives along a route, or to the most open place near by."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.control.envelope import keeps_within
from nprim_flight.mapping.nearest import Space, clearances_m
from nprim_flight.safety.error_bound import Forecast, steady_bound_m
from nprim_flight.safety.retiming import Limits, fits
from nprim_flight.safety.route import arc_lengths_m
from nprim_flight.safety.verification import COMFORT_M, MAP_MARGIN_M, Verifier, clearance_of, sample_times_s
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row, times
from nprim_models.primitives.reach import FASTEST
from nprim_models.trajectory import Quintic, coefficients_to_rest, quintic_positions

_REACH_SHARES = (1.0, 0.75, 0.55, 0.38, 0.25, 0.14, 0.08, 0.04)  # of the longest primitive
_ASIDE = (0.0, 0.05, -0.05, 0.14, -0.14, 0.3, -0.3, 0.55, -0.55)  # of an end from the route, over its distance
_ABOVE = (0.08, -0.08, 0.2, -0.2)  # likewise
# A route may lead at once into space above or below the sensor's view. Another slope then brings that space into view.
_FLATTER = (0.4, 0.0)  # of the route's rise
_OTHER_SLOPES = (0.2, -0.2)  # tried from rest
_ENOUGH_SHARE = 0.6  # of a primitive's length: if less of it is in seen space, others are tried too
_CRUISE_FACTOR = 0.6  # a primitive's length over its duration, as a share of its cruise speed: `Library.cruise_mps`
_STRETCH_STEP = 1.05  # of the duration, until a primitive keeps to the limits
_STRETCHES = 40  # such steps at most
_SLOWER = (1.0, 1.45, 2.2)  # than the quickest: a gentler primitive has a smaller margin, and fits a narrower gap
_SLOW_MPS = 1.0  # below this, the aircraft can set off in any direction
_LONGEST_S = 6.0  # of a primitive
_MIN_PROGRESS_M = 0.15  # along the route
# A primitive's cost is a time: its duration, less that of the progress that it makes, plus these.
_ONWARD_SHARE = 0.25  # of the speed to aim for, at which progress is valued; low, so that a slow way beats a stop
_OFF_ROUTE = 1.5  # the progress that an end loses for each metre from the route
_CROWDING_S_PER_M = 4.0  # for the clearance that it lacks to comfort
_ERROR_S_PER_M = 4.0  # for its predicted error
_JERK_S_PER_SQUARE = 0.002  # for the square of the jerk that it starts with, in (m/s^3)^2
_BATCH = 12  # ends that are evaluated together
_MAX_SAMPLES = 4500  # of all the primitives that are evaluated in one cycle: about 5 ms
_SAMPLES_PER_END = 10  # what finding an end's duration costs, counted as samples
_MAX_TRIES = 5  # full verifications, for each slope
_SHELTER_M = (0.5, 1.0, 1.6, 2.4, 3.5)  # how far off open places are looked for
_SHELTER_DIRECTIONS = 12  # around the aircraft
_OPEN_M = 1.5  # beyond the radius: more clearance than this is no safer
_OPEN_S_PER_M = 100.0  # what clearance is worth there, which is more than any time
_WORTH_MOVING = 0.15  # the clearance that a move must gain for each metre


class Fallback:
    """Searches a lattice of primitives, the most promising first, for one that the verifier passes."""

    def __init__(self, verifier: Verifier) -> None:
        self._verifier = verifier
        self.nearest_miss: tuple[Quintic, float] | None = None  # of the last search, with its slack
        self._samples = self._clear = 0  # that it evaluated, and the clear primitives that it tried

    def along(self, leg: Array, start: Array, limits: Limits) -> BrakingTrajectory | None:
        """Return a verified trajectory that makes progress along these points (n, 3), or None."""
        self.nearest_miss, self._samples, self._clear = None, 0, 0
        best, best_m = None, 0.0
        for variant in _with_other_slopes(leg, start):
            for flown, flown_m, is_enough in self._verified(*self._ranked_ends(variant, start, limits), start, limits):
                if is_enough and flown_m > best_m:
                    return flown
                if flown_m > best_m:
                    best, best_m = flown, flown_m
            if not self._clear:  # obstacles are in the way, and not unseen space
                break
        return best

    def _ranked_ends(self, leg: Array, start: Array, limits: Limits) -> tuple[Array, Array]:
        verifier, kept_m = self._verifier, self._verifier.briefing.radius_m + MAP_MARGIN_M
        ends, progress_m = _ends_along(leg, start, _natural_stop(start, verifier.envelope.braking_mps2))
        gains_s = progress_m / (_ONWARD_SHARE * limits.speed_mps)
        distances_m = np.linalg.norm(ends - start[0], axis=1)
        least_s = distances_m / (_CRUISE_FACTOR * limits.speed_mps) - gains_s
        order = np.argsort(least_s, kind="stable")
        if math.hypot(*start[1]) <= _SLOW_MPS:
            order = order[np.minimum(progress_m, 2 * distances_m)[order] >= _MIN_PROGRESS_M]
        order = order[clearances_m(verifier.space, ends[order], kept_m) >= kept_m]
        return ends[order], gains_s[order]

    def to_open_place(self, start: Array, limits: Limits) -> BrakingTrajectory | None:
        """Return a verified trajectory to a place near by that is more open than where a stop would end, or None."""
        angles = np.arange(_SHELTER_DIRECTIONS) * math.tau / _SHELTER_DIRECTIONS
        offsets = np.multiply.outer(_SHELTER_M, np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))
        offsets = np.vstack([np.zeros(3), offsets.reshape(-1, 3)])
        ends = _natural_stop(start, self._verifier.envelope.braking_mps2) + offsets
        worth_m = clearances_m(self._verifier.space, ends, self._verifier.briefing.radius_m + _OPEN_M)
        worth_m -= _WORTH_MOVING * np.linalg.norm(offsets, axis=1)
        order = np.argsort(-worth_m, kind="stable")
        order = order[worth_m[order] > worth_m[0]]
        self.nearest_miss, self._samples = None, 0
        verified = self._verified(ends[order], _OPEN_S_PER_M * worth_m[order], start, limits, 4 * _MAX_TRIES)
        return next((flown for flown, _, is_enough in verified if is_enough), None)

    def _verified(
        self, ends: Array, gains_s: Array, start: Array, limits: Limits, tries: int = _MAX_TRIES
    ) -> Iterator[tuple[BrakingTrajectory, float, bool]]:
        """Yield the parts that may be flown, each with its length and whether that is most of its primitive's."""
        for plan in islice(self._clear_primitives(ends, gains_s, start, limits), tries):
            self._clear += 1
            if flown := self._verifier.verified_part(plan):
                flown_m, whole_m = (math.dist(one.sample(one.duration_s)[0], start[0]) for one in (flown, plan))
                yield flown, flown_m, flown_m >= _ENOUGH_SHARE * whole_m

    def _clear_primitives(self, ends: Array, gains_s: Array, start: Array, limits: Limits) -> Iterator[Quintic]:
        verifier = self._verifier
        aircraft = verifier.forecast, verifier.envelope.bounds, verifier.briefing.radius_m, tuple(map(float, limits))
        for first in range(0, len(ends), _BATCH):
            if self._samples >= _MAX_SAMPLES:
                return
            batch = ends[first : first + _BATCH]
            durations_s, costs_s, slacks_m, samples = _evaluate(verifier.space, *aircraft, start, batch)
            self._samples += samples
            best = int(slacks_m.argmax())
            if slacks_m[best] > (self.nearest_miss[1] if self.nearest_miss else -math.inf):
                self.nearest_miss = _primitive(start, batch[best], durations_s[best]), slacks_m.item(best)
            costs_s -= gains_s[first : first + _BATCH]
            for index in np.argsort(costs_s, kind="stable")[: np.isfinite(costs_s).sum()]:
                yield _primitive(start, batch[index], durations_s[index])


def _with_other_slopes(leg: Array, start: Array) -> Iterator[Array]:
    yield leg
    rises_m, along_m = leg[:, 2] - start[0, 2], arc_lengths_m(leg)
    others = [share * rises_m for share in _FLATTER if np.abs(rises_m).max() > 0.04 * along_m[-1]]
    others += [slope * along_m for slope in _OTHER_SLOPES if math.hypot(*start[1]) < _SLOW_MPS]
    for other_m in others:
        yield np.column_stack([leg[:, :2], start[0, 2] + other_m])


def _primitive(start: Array, end: Array, duration_s: float) -> Quintic:
    return Quintic(coefficients_to_rest(start, end, float(duration_s)), float(duration_s))


@compiled
def _natural_stop(start: Array, braking_mps2: float) -> Array:
    """Return where an unhurried stop would end."""
    duration_s = 0.3 + 2 * norm(row_of(start, 1)) / braking_mps2
    return start[0] + start[1] * duration_s / 2 + start[2] * duration_s**2 / 12


@compiled
def _ends_along(leg: Array, start: Array, stop: Array) -> tuple[Array, Array]:
    """Return ends (n, 3) on and beside the route, and ahead of a moving aircraft, and the progress of each."""
    here, along_m = row_of(start, 0), arc_lengths_m(leg)
    count, ends = 0, np.empty(((len(_REACH_SHARES) + 2) * (len(_ASIDE) + len(_ABOVE)), 3))
    lines = [minus(row_of(leg, round(share * (len(leg) - 1))), here) for share in _REACH_SHARES]
    if norm(row_of(start, 1)) > _SLOW_MPS:  # its speed may not let it turn onto the route yet
        lines += [times(stretch, minus((stop[0], stop[1], stop[2]), here)) for stretch in (1.0, 1.7)]
    for index, (x, y, z) in enumerate(lines):
        if index and lines[index] == lines[index - 1]:
            continue
        variants = [(x - aside * y, y + aside * x, z) for aside in _ASIDE]
        variants += [(x, y, z + above * math.hypot(x, y)) for above in _ABOVE]
        for variant in variants:
            store_row(ends, count, plus(here, 1.0, variant))
            count += 1
    progress_m = np.empty(count)
    for i in range(count):
        apart_m = np.array([norm(minus(row_of(leg, k), row_of(ends, i))) for k in range(len(leg))])
        progress_m[i] = along_m[apart_m.argmin()] - _OFF_ROUTE * (apart_m.min() - norm(minus(row_of(leg, 0), here)))
    return ends[:count], progress_m


@compiled
def _quickest_s(start: Array, end: Array, limits: tuple[float, ...], bounds: tuple[float, ...]) -> float:
    """Return the shortest duration of a primitive to this end that keeps to the limits, or NaN if there is none."""
    line, velocity = minus((end[0], end[1], end[2]), row_of(start, 0)), row_of(start, 1)
    duration_s = max(norm(line) / (_CRUISE_FACTOR * max(limits[0], norm(velocity))), 0.3)
    for _ in range(_STRETCHES):
        if duration_s > _LONGEST_S or _doubles_back(line, velocity, duration_s):
            break
        coefficients = coefficients_to_rest(start, end, duration_s)
        if fits(coefficients, duration_s, row_of(start, 2), limits):
            path = quintic_positions(coefficients, np.linspace(0, duration_s, 33))
            if keeps_within(path, duration_s / 32, np.inf, bounds):
                return duration_s
        duration_s *= _STRETCH_STEP
    return np.nan


@compiled
def _doubles_back(line: Vector, velocity: Vector, duration_s: float) -> bool:
    return norm(velocity) > 0.5 and dot(velocity, velocity) * duration_s > FASTEST * dot(line, velocity)


@compiled
def _evaluate(
    space: Space,
    forecast: Forecast,
    bounds: tuple[float, ...],
    radius_m: float,
    limits: tuple[float, ...],
    start: Array,
    ends: Array,
) -> tuple[Array, Array, Array, int]:
    """Return each end's best duration, its cost (infinite unless it is clear) and its slack, and the samples taken."""
    steady_m, samples = steady_bound_m(forecast), _SAMPLES_PER_END * len(ends)
    durations_s, costs_s, slacks_m = np.ones(len(ends)), np.full(len(ends), np.inf), np.full(len(ends), -np.inf)
    for i in range(len(ends)):
        quickest_s = _quickest_s(start, ends[i], limits, bounds)
        for slower in _SLOWER:
            duration_s = slower * quickest_s
            if not duration_s < min(_LONGEST_S, costs_s[i]):
                break
            if _doubles_back(minus(row_of(ends, i), row_of(start, 0)), row_of(start, 1), duration_s):
                break
            times_s = sample_times_s(0.0, duration_s, limits[0])
            coefficients = coefficients_to_rest(start, ends[i], duration_s)
            path = quintic_positions(coefficients, times_s)
            clear, slack_m, error_m = clearance_of(space, forecast, path, times_s[1], radius_m)
            samples += len(path)
            cost_s = duration_s + _CROWDING_S_PER_M * (COMFORT_M - slack_m) + _ERROR_S_PER_M * error_m
            cost_s += _JERK_S_PER_SQUARE * (6 * norm(row_of(coefficients, 2))) ** 2
            if clear == len(path) and cost_s < costs_s[i]:
                durations_s[i], costs_s[i], slacks_m[i] = duration_s, cost_s, slack_m
            elif costs_s[i] == np.inf and slack_m > slacks_m[i]:
                durations_s[i], slacks_m[i] = duration_s, slack_m
            if slack_m + error_m - steady_m < -MAP_MARGIN_M:  # no pace makes it fit
                break
    return durations_s, costs_s, slacks_m, samples

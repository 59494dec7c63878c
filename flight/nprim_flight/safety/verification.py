"""The full guard's conditions on a trajectory: clear by the predicted margin, feasible, and at rest in seen space."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from nprim_flight.control.braking import JERK_MPS3, BrakingTrajectory, stop_duration_s
from nprim_flight.control.envelope import Envelope
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.nearest import Space, nearest, segment_clearance_m
from nprim_flight.safety.error_bound import Forecast, bounds_m, steady_bound_m
from nprim_flight.safety.sight import MAX_ASIDE_M
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, minus, norm, plus, row_of
from nprim_models.planners.protocol import Briefing
from nprim_models.trajectory import Trajectory

MAP_MARGIN_M = 0.05  # for the gaps between the map's points, and the drift of the pose since they were seen
_MARGIN_S = 0.005  # times the speed, on top of that: a fast aircraft has had fewer looks at what it passes
COMFORT_M = 0.25  # beyond the margin; more clearance than this is not measured
MAX_ERROR_M = 0.6  # a plan that the aircraft may miss by more than this is beyond the model of its response
_ABOVE_S = 0.012  # times the speed: what must be seen above and below the body, which pitches to gain speed
_MAX_JERK_MPS3 = 1.5 * JERK_MPS3  # at a plan's start; plans of 90 to 120 left the aircraft 0.3 m off its path
_LEAST_STEPS = 32  # along a plan
_MAX_STEP_S = 0.05  # between samples, as in the paper's check
_MAX_STEP_M = 0.22  # likewise, at the speed limit
_HORIZON_S = 8.0  # of a longer plan, only this much is flown
_UNBRAKED_S = 0.1  # a plan must run this long before it has to brake
_MIN_ADVANCE_M = 0.3  # a plan that is cut short must lead this far
_BRAKING_SHARES = (1.0, 0.5, 0.25)  # of the deceleration, tried in turn: a gentler stop is followed more closely
_TIGHT_SHARE = 0.5  # of the bound on the error, that may be given up to escape a mover: two deviations are left
# An aircraft that is inside the margin already may leave it. Then it must come no nearer, and move gently.
_LEAVING_M = 1.5  # of path, by when it must be out
_NEARER_M = 0.003  # how much nearer it may come, so that it can slide along a surface
_TOUCHING_M = 0.04  # beyond the radius; inside this, it may not come nearer at all
_ROUGHER_M = 0.03  # how much the bound on its error may grow


class Doubt(Enum):
    """A way in which a manoeuvre among movers may fall short of the conditions."""

    AGED = auto()  # some of its space was seen so long ago that a mover may have entered it
    PARTLY_UNSEEN = auto()  # the path of the aircraft's centre has been seen, but not all that its body sweeps
    TIGHT = auto()  # it keeps only a share of the bound on its tracking error


class Clearance(NamedTuple):
    """How a sampled path lies to the obstacles."""

    clear: int  # the number of samples, from the first, that keep the margin
    slack_m: float  # the least clearance beyond the margin, up to COMFORT_M; negative inside it
    error_m: float  # the largest bound on the tracking error


@compiled
def sample_times_s(from_s: float, to_s: float, speed_mps: float) -> Array:
    """Return evenly spaced times, close enough for straight segments to stand for a trajectory at up to this speed."""
    span_s = min(to_s - from_s, _HORIZON_S)
    steps = max(_LEAST_STEPS, math.ceil(span_s * max(1 / _MAX_STEP_S, speed_mps / _MAX_STEP_M)))
    return np.linspace(from_s, from_s + span_s, steps + 1)


@compiled
def clearance_of(space: Space, forecast: Forecast, path: Array, step_s: float, radius_m: float) -> Clearance:
    """Check a path (n, 3), whose positions are `step_s` apart, against the margin that is predicted along it."""
    errors_m, overshoot_m = bounds_m(forecast, path, step_s)
    kept_m, clear, slack_m = radius_m + MAP_MARGIN_M, len(path), COMFORT_M
    start_m = last_m = nearest(space, row_of(path, 0), kept_m + min(errors_m[0], 2 * MAX_ERROR_M) + COMFORT_M)[0]
    floor_m = start_m - (_NEARER_M if start_m > radius_m + _TOUCHING_M else 1e-5)
    start_mps = norm(minus(row_of(path, 1), row_of(path, 0))) / step_s
    is_leaving, flown_m = start_m < kept_m + _MARGIN_S * start_mps + errors_m[0] + _ROUGHER_M, 0.0
    for k in range(1, len(path)):
        error_m, length_m = max(errors_m[k - 1], errors_m[k]), norm(minus(row_of(path, k), row_of(path, k - 1)))
        required_m = kept_m + _MARGIN_S * length_m / step_s + error_m
        here_m = nearest(space, row_of(path, k), min(required_m, kept_m + 2 * MAX_ERROR_M) + COMFORT_M)[0]
        spare_m = segment_clearance_m(last_m, here_m, length_m) - required_m
        last_m, flown_m, slack_m = here_m, flown_m + length_m, min(slack_m, spare_m)
        is_leaving &= (
            flown_m < _LEAVING_M and here_m >= floor_m and error_m - here_m <= errors_m[0] - start_m + _ROUGHER_M
        )
        if not (spare_m >= 0 or is_leaving) and k < clear:
            clear = k
    # Being early or late matters only at the end, beyond which nothing has been checked.
    end, onward = row_of(path, len(path) - 1), minus(row_of(path, len(path) - 1), row_of(path, len(path) * 3 // 4))
    beyond = plus(end, max(overshoot_m - errors_m[-1], 0.0) / max(norm(onward), _MIN_ADVANCE_M / 10), onward)
    spare_m = nearest(space, beyond, kept_m + errors_m[-1] + COMFORT_M)[0] - kept_m - errors_m[-1]
    if not (spare_m >= 0 or is_leaving):
        clear, slack_m = min(clear, len(path) - 1), min(slack_m, spare_m)
    return Clearance(clear, slack_m, errors_m.max())


class Verifier:
    """Applies the conditions to trajectories. `look` gives it the map that it applies them to."""

    def __init__(self, briefing: Briefing, envelope: Envelope, forecast: Forecast) -> None:
        self.briefing, self.envelope, self.forecast = briefing, envelope, forecast
        self.trusted = np.empty((0, 6))  # the volume that counts as free without being seen
        self._fence = np.array([briefing.fence.min, briefing.fence.max], float)

    def look(self, surroundings: LocalMap) -> None:
        """Take the map as it stands now."""
        self._surroundings, self.space = surroundings, surroundings.space(self._fence)

    def clearance(self, trajectory: Trajectory, from_s: float = 0.0) -> tuple[Clearance, Array, float]:
        """Check a trajectory from this time on. Returns the result, the positions, and the time between them."""
        times_s = sample_times_s(from_s, float(trajectory.duration_s), float(self.briefing.speed_mps))
        path, step_s = trajectory.positions(times_s), times_s.item(1) - from_s
        return clearance_of(self.space, self.forecast, path, step_s, self.briefing.radius_m), path, step_s

    def verified_part(self, plan: Trajectory, clear_share: float = 0.0) -> BrakingTrajectory | None:
        """Return the plan with a stop that meets all the conditions, or None if too little of it can be flown.

        `clear_share` of its duration must keep the margin, even if it brakes sooner.
        """
        if math.hypot(*plan.sample(0.0)[3].tolist()) > _MAX_JERK_MPS3:
            return None
        clearance, path, step_s = self.clearance(plan)
        if clearance.clear < max(2, clear_share * len(path)):
            return None
        known = self._first_unseen(path[: clearance.clear], step_s)
        for share in _BRAKING_SHARES:
            braking_mps2 = share * self.envelope.braking_mps2
            brake_s = _latest_braking_s(path, known, step_s, braking_mps2)
            if brake_s < min(_UNBRAKED_S, plan.duration_s / 4):
                return None
            verified = BrakingTrajectory(plan, brake_s, braking_mps2)
            braked, flown, flown_step_s = self.clearance(verified)
            is_clear = braked.clear == len(flown) and self._is_within_the_model(braked)
            if is_clear and self.envelope.allows(flown, flown_step_s, self.briefing.speed_mps):
                return verified
        return None

    def with_stop(
        self, plan: Trajectory, brake_s: float, since_s: float
    ) -> tuple[BrakingTrajectory | None, list[Doubt]]:
        """Return the plan, braking from this time on, and the doubts about it; or None if it cannot be flown at all.

        Space that has not been seen since `since_s` counts as aged.
        """
        stops = []
        for share in _BRAKING_SHARES[:2]:
            braked = BrakingTrajectory(plan, brake_s, share * self.envelope.braking_mps2)
            clearance, path, step_s = self.clearance(braked)
            is_tight = clearance.clear < len(path)
            if (
                (not is_tight or clearance.slack_m > -_TIGHT_SHARE * clearance.error_m)
                and self._is_within_the_model(clearance)
                and self.envelope.allows(path, step_s, self.briefing.speed_mps)
            ):
                stops.append((braked, [Doubt.TIGHT] * is_tight, path, step_s))
                if not is_tight:
                    break
        if not stops:
            return None, []
        braked, doubts, path, step_s = min(stops, key=lambda stop: len(stop[1]))
        if self._first_unseen(path, step_s, since_s) == len(path):
            return braked, doubts
        if self._first_unseen(path, step_s) == len(path):
            return braked, [*doubts, Doubt.AGED]
        is_centre_seen = self._surroundings.first_unseen(path, 0.0, self.trusted) == len(path)
        return braked if is_centre_seen else None, [*doubts, Doubt.PARTLY_UNSEEN]

    def _is_within_the_model(self, clearance: Clearance) -> bool:
        return clearance.error_m <= MAX_ERROR_M or clearance.error_m <= self._present_m + _ROUGHER_M

    def if_seen(self, plan: Trajectory) -> BrakingTrajectory | None:
        """Return the plan if the aircraft stays in seen space along all of it, whatever its margin."""
        _, path, step_s = self.clearance(plan)
        if self._first_unseen(path, step_s) < len(path):
            return None
        brake_s = _latest_braking_s(path, len(path), step_s, self.envelope.braking_mps2)
        return BrakingTrajectory(plan, brake_s, self.envelope.braking_mps2) if brake_s else None

    def _first_unseen(self, path: Array, step_s: float, since_s: float = -math.inf) -> int:
        aside_m = min(steady_bound_m(self.forecast) + _TOUCHING_M, MAX_ASIDE_M)
        above_m = _ABOVE_S * math.dist(path[0], path[1]) / step_s
        return self._surroundings.first_unseen(path, self.briefing.radius_m, self.trusted, aside_m, above_m, since_s)

    @property
    def _present_m(self) -> float:
        return bounds_m(self.forecast, np.zeros((4, 3)), 0.1)[0].max()

    def best_stop(self, running: Trajectory, from_s: float) -> tuple[Trajectory, float]:
        """Return the hardest feasible stop along a trajectory that keeps the margin, or else the nearest miss.

        Letting the trajectory run to its own end is one of them. Its slack is returned too.
        """
        if from_s >= running.duration_s:
            return running, COMFORT_M
        whole, end_s = running, running.duration_s
        if isinstance(running, BrakingTrajectory):
            whole, end_s = running.whole, running.brake_s
        stops: list[Trajectory] = [running]
        if from_s < end_s:
            harder = [BrakingTrajectory(whole, from_s, share * self.envelope.braking_mps2) for share in _BRAKING_SHARES]
            reach_s = running.whole_s if isinstance(running, BrakingTrajectory) else end_s
            stops = [*(stop for stop in harder if stop.whole_s <= reach_s), running]  # no farther than was verified
        best = running, -math.inf
        for stop in stops:
            clearance, path, step_s = self.clearance(stop, from_s)
            if clearance.clear == len(path) and (stop is running or self.envelope.allows(path, step_s, math.inf)):
                return stop, max(clearance.slack_m, 0.0)
            if clearance.slack_m > best[1]:
                best = stop, clearance.slack_m
        return best


@compiled
def _latest_braking_s(path: Array, known: int, step_s: float, braking_mps2: float) -> float:
    """The latest time at which a stop still ends among the first `known` samples, or zero if those are too few."""
    steps_m = np.array([norm(minus(row_of(path, k + 1), row_of(path, k))) for k in range(len(path) - 1)])
    if steps_m[: known - 1].sum() < min(_MIN_ADVANCE_M, 0.9 * steps_m.sum()):
        return 0.0
    latest_s = 0.0
    for k in range(1, len(steps_m)):
        if stop_duration_s(max(steps_m[k - 1], steps_m[k]) / step_s, braking_mps2) / 2 <= (known - 1 - k) * step_s:
            latest_s = k * step_s
    return latest_s

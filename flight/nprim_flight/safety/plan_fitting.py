"""Turns the plans of any planner into short quintics that start where the aircraft's reference is.

The speed limit and the guards work on such quintics, which is what a policy gives. Another planner may return any
curve, of any length and speed, that starts anywhere. Its plan is therefore taken as a path to follow: a quintic is
fitted to the next few metres of it, and only that quintic can reach the tracker.
"""

import math
from dataclasses import replace

import numpy as np

from nprim_flight.control.braking import free_stop
from nprim_flight.safety.guard import BadTrajectory
from nprim_models.core.frames import AT_REST_MPS
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Briefing, Observation, Planner
from nprim_models.primitives import reach
from nprim_models.primitives.library import Library
from nprim_models.trajectory import Piecewise, Quintic, Trajectory, evenly, quintic_to_rest

_SEARCH_SAMPLES = 256  # in each round of a search along a plan
_FIT_SAMPLES = 33  # 0.16 m apart on a 5 m horizon
_SLOWEST_SHARE = 0.5  # of the speed to aim for; of a slower plan, less than the whole horizon is taken
_UNFITTED_SHARE = 1.5  # of the horizon: a quintic up to this long needs no fit, which covers every primitive
_SAME_START = 1e-6  # m, m/s and m/s^2: rounding errors in a plan's start
_ON_TIME_M = 0.05  # a fit this near to the plan at every moment keeps the plan's timing
_CRUISE_FACTOR = 0.6  # a primitive's length over its duration, as a share of its cruise speed: `Library.cruise_mps`
_SHORTEST_S = 0.1  # the full guard flies no plan that must brake sooner
_STANDING_M = 1e-6  # a plan that moves less than this stands still
_LEFT_OVER_M = 0.5  # an old plan with less than one replanning distance left is used up
_MAX_DEVIATION_M = 0.5  # a quintic that strays farther from the path is no longer the planner's plan


class FittedPlanner:
    """Wraps a planner of quintics or piecewise polynomials, so that it gives only what a policy could.

    When the planner returns None, its last plan is followed on from wherever the aircraft is, for as long as the goal
    stays the same. A plan that cannot be joined becomes None, which the full guard replaces.
    """

    def __init__(self, planner: Planner, briefing: Briefing, braking_mps2: float) -> None:
        self.sensor = planner.sensor
        self._planner, self._speed_mps, self._braking_mps2 = planner, briefing.speed_mps, braking_mps2
        self._horizon_m = reach.grown_for(Library(), briefing.speed_mps).radius_m
        self._plan: Quintic | Piecewise | None = None
        self._goal_W: Array = np.zeros(3)  # that it was made for
        self._progress_s = 0.0  # along it

    def plan(self, observation: Observation) -> Quintic | None:
        """Ask the planner, and return a quintic from `observation.start` along its plan, or None."""
        start, aim_mps = observation.start, observation.caution.speed_share * self._speed_mps
        horizon_s = self._horizon_m / (_SLOWEST_SHARE * aim_mps)
        new = self._planner.plan(_with_own_arrays(observation))
        if new is not None:
            self._plan, self._goal_W, self._progress_s = _checked_copy(new), observation.goal_W, 0.0
            if isinstance(self._plan, Quintic) and self._needs_no_fit(self._plan, start, horizon_s):
                return self._plan
        elif not observation.is_due:
            return None
        if self._plan is None or not np.array_equal(self._goal_W, observation.goal_W):
            return None

        self._progress_s = _time_nearest_to(start[0], self._plan, self._progress_s)
        times_s = _times_ahead(self._plan, self._progress_s, horizon_s, self._horizon_m)
        path = self._plan.positions(times_s)
        if not np.isfinite(path).all():
            raise BadTrajectory
        length_m = _arc_lengths_m(path)[-1]
        if length_m < _STANDING_M and self._progress_s == 0:  # the planner asks for a stop
            return free_stop(start, self._braking_mps2)
        if new is None and length_m < _LEFT_OVER_M:
            return None
        return _fit(start, path, times_s - self._progress_s, aim_mps)

    def _needs_no_fit(self, plan: Quintic, start: Array, horizon_s: float) -> bool:
        return bool(
            _SHORTEST_S <= plan.duration_s <= _UNFITTED_SHARE * horizon_s
            and np.abs(plan.sample(0.0)[:3] - start).max() <= _SAME_START
            and _arc_lengths_m(plan.positions(evenly(0.0, plan.duration_s, _FIT_SAMPLES)))[-1]
            <= _UNFITTED_SHARE * self._horizon_m
        )


def _fit(start: Array, path: Array, times_s: Array, aim_mps: float) -> Quintic | None:
    """A quintic from `start` along the path: on the plan's timing if that can be followed, or else a primitive's."""
    if times_s[-1] >= _SHORTEST_S:
        fitted = _least_squares(start, path, times_s)
        positions = fitted.positions(times_s)
        is_on_time = np.linalg.norm(positions - path, axis=1).max() <= _ON_TIME_M
        if is_on_time and _peak_mps(positions, times_s) <= aim_mps:
            return fitted

    joined, speed_mps = np.vstack([start[0], path[1:]]), math.hypot(*start[1])
    arc_m, cruise_mps = _arc_lengths_m(joined), min(_peak_mps(path, times_s), aim_mps)
    if cruise_mps < AT_REST_MPS or (duration_s := arc_m.item(-1) / (_CRUISE_FACTOR * cruise_mps)) < _SHORTEST_S:
        return None
    # The distance along the path follows a minimum-jerk primitive in one dimension, on the x axis of this one.
    along = np.zeros((3, 3))
    along[1:, 0] = speed_mps, start[1] @ start[2] / max(speed_mps, AT_REST_MPS)
    times_s = evenly(0.0, duration_s, _FIT_SAMPLES)
    flown_m = quintic_to_rest(along, np.array([arc_m[-1], 0.0, 0.0]), duration_s).positions(times_s)[:, 0]
    fitted = _least_squares(start, np.column_stack([np.interp(flown_m, arc_m, axis) for axis in joined.T]), times_s)
    distances_m = np.linalg.norm(fitted.positions(times_s)[:, None] - path, axis=2)
    return fitted if distances_m.min(axis=1).max() <= _MAX_DEVIATION_M else None


def _least_squares(start: Array, targets: Array, times_s: Array) -> Quintic:
    """The quintic from `start` that passes nearest to each target at its time."""
    t, duration_s, powers = times_s[:, None], times_s.item(-1), np.array([5, 4, 3])
    offsets = targets - (start[0] + start[1] * t + start[2] / 2 * t**2)
    highest = np.linalg.lstsq((t / duration_s) ** powers, offsets, rcond=None)[0] / duration_s ** powers[:, None]
    return Quintic(np.vstack([highest, start[2] / 2, start[1], start[0]]), duration_s)


def _peak_mps(path: Array, times_s: Array) -> float:
    """Of a path whose times are evenly spaced, from zero."""
    return float(np.diff(_arc_lengths_m(path)).max()) / times_s.item(1) if times_s.item(1) > 0 else 0.0


def _with_own_arrays(observation: Observation) -> Observation:
    """A planner that writes into its observation must not change what its plan is checked against."""
    start, goal_W, measured = observation.start.copy(), observation.goal_W.copy(), observation.measured.copy()
    return replace(observation, start=start, goal_W=goal_W, measured=measured)


def _checked_copy(plan: Trajectory) -> Quintic | Piecewise:
    """A copy in double precision, since the planner may reuse its arrays after the plan has been checked."""
    assert isinstance(plan, Quintic | Piecewise)
    coefficients, duration_s = np.array(plan.coefficients, float, order="C"), float(plan.duration_s)
    if not (0 < duration_s < math.inf and np.isfinite(coefficients).all()):
        raise BadTrajectory
    if isinstance(plan, Quintic):
        if coefficients.shape != (6, 3):
            raise BadTrajectory(f"the planner's Quintic has coefficients of shape {coefficients.shape}, and not (6, 3)")
        return Quintic(coefficients, duration_s)
    breaks_s = np.array(plan.breaks_s, float)
    if (
        coefficients.ndim != 3
        or coefficients.shape[::2] != (len(breaks_s) - 1, 3)
        or not (np.diff(breaks_s) >= 0).all()
    ):
        raise BadTrajectory("a Piecewise needs coefficients of shape (pieces, powers, 3), and pieces + 1 rising times")
    return Piecewise(coefficients, breaks_s)


def _time_nearest_to(position: Array, plan: Trajectory, from_s: float) -> float:
    """When the plan, from `from_s` on, comes nearest to the position. A fine search follows a coarse one."""
    to_s = plan.duration_s
    for _ in range(2):
        times_s = evenly(from_s, to_s, _SEARCH_SAMPLES)
        nearest = int(np.linalg.norm(plan.positions(times_s) - position, axis=1).argmin())
        from_s, to_s = times_s.item(max(nearest - 1, 0)), times_s.item(min(nearest + 1, _SEARCH_SAMPLES - 1))
    return times_s.item(nearest)


def _times_ahead(plan: Trajectory, from_s: float, horizon_s: float, horizon_m: float) -> Array:
    """Evenly spaced times from `from_s`, until the plan ends or passes either horizon."""
    times_s = evenly(from_s, min(plan.duration_s, from_s + horizon_s), _SEARCH_SAMPLES)
    to_s = float(np.interp(horizon_m, _arc_lengths_m(plan.positions(times_s)), times_s))
    return evenly(from_s, to_s, _FIT_SAMPLES)


def _arc_lengths_m(path: Array) -> Array:
    return np.append(0.0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))

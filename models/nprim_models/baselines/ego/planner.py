"""EGO's state machine, and one plan from a guess to a spline."""

import math
from collections.abc import Iterator

import numpy as np

from nprim_models.baselines import bspline
from nprim_models.baselines.ego import anchors, optimiser
from nprim_models.baselines.ego.guesses import Guess, Guesser
from nprim_models.baselines.occupancy import CELL_M, Occupancy
from nprim_models.baselines.overruling import is_overruled
from nprim_models.baselines.settings import Ego
from nprim_models.baselines.voxels import first_blocked
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise

# These are the authors' values.
_NEAR_GOAL_M = 2.0  # no routine replanning this near to the goal
_NEAREST_TARGET_M = 0.2  # no plan to a nearer target
_EMERGENCY_S = 1.0  # a failed replan with a collision this soon is an emergency stop
_STOPPED_MPS = 0.1  # below this speed it plans again after such a stop
_MAX_REBOUNDS = 20  # restarts of the optimiser with new anchors
_ATTEMPTS = 3  # converged optimisations, each with twice the collision weight
_TOLERANCE = 1.05  # of the limits, beyond which time is stretched
_CHECKED_SHARE = 2 / 3  # of a spline's duration, which must be clear
_NO_ACCELERATION = np.zeros((1, 3))


class EgoPlanner:
    """The planner `ego`."""

    gaze = Gaze(ahead_s=1.0, rate_radps=math.pi)

    def __init__(self, briefing: Briefing, settings: Ego, sensor: Sensor, rng: np.random.Generator) -> None:
        self.sensor = sensor
        self._briefing, self._settings, self._rng = briefing, settings, rng
        self._limits = briefing.speed_mps, settings.acceleration_mps2
        self._goal_W: Array | None = None
        self._running: Piecewise | None = None
        self._began_s, self._failures, self._is_stopping = 0.0, 0, False

    def plan(self, observation: Observation) -> Piecewise | None:
        measured = np.concatenate([observation.measured, _NO_ACCELERATION])
        if is_new_goal := self._goal_W is None or math.dist(self._goal_W, observation.goal_W) > 0:
            self._goal_W = observation.goal_W
            self._map = Occupancy(self._briefing, self._settings, measured[0], self._goal_W)
            self._guesser = Guesser(self._settings, self._briefing.speed_mps, measured, self._goal_W)
        with self._briefing.stages("mapping"):
            for scan in observation.scans:
                self._map.add(scan)

        running, elapsed_s = self._running, observation.time_s - self._began_s
        if is_overruled(running, elapsed_s, observation):
            return self._adopt(self._first_plan(observation.start), observation)
        if running is None or elapsed_s >= running.duration_s:
            self._is_stopping &= math.hypot(*measured[1]) >= _STOPPED_MPS
            return None if self._is_stopping else self._adopt(self._first_plan(measured), observation)
        start, collision_s = running.sample(elapsed_s)[:3], math.inf
        if observation.scans:
            until_s = running.duration_s * (_CHECKED_SHARE if elapsed_s < _CHECKED_SHARE * running.duration_s else 1)
            collision_s = self._first_collision_s(running, np.arange(elapsed_s, until_s, 0.01)) - elapsed_s
        is_due = math.dist(start[0], running.sample(0.0)[0]) >= self._settings.replan_m
        if not (
            is_new_goal
            or collision_s < math.inf
            or (is_due and math.dist(start[0], observation.goal_W) >= _NEAR_GOAL_M)
        ):
            return None
        spline = next(filter(None, map(self._optimised, self._guesses(running, elapsed_s, start))), None)
        if spline is None and collision_s < _EMERGENCY_S:
            self._running, self._is_stopping = None, True
            return Piecewise.standing(measured[0])
        return self._adopt(spline, observation)

    def _adopt(self, spline: Piecewise | None, observation: Observation) -> Piecewise | None:
        if spline:
            self._running, self._began_s, self._failures = spline, observation.time_s, 0
        return spline

    def _first_plan(self, start: Array) -> Piecewise | None:
        target = self._guesser.target(start[0])
        if math.dist(start[0], target[0]) < _NEAREST_TARGET_M:
            return None
        with self._briefing.stages("front_end"):
            guess = self._guesser.polynomial(start, target, self._failures, self._rng if self._failures else None)
        return self._optimised(guess)

    def _guesses(self, running: Piecewise, elapsed_s: float, start: Array) -> Iterator[Guess]:
        target = self._guesser.target(start[0])
        for kind in ("warm", "plain", "random") if math.dist(start[0], target[0]) >= _NEAREST_TARGET_M else ():
            with self._briefing.stages("front_end"):
                if kind == "warm":
                    guess = self._guesser.continuation(running, elapsed_s, target)
                else:
                    guess = self._guesser.polynomial(
                        start, target, self._failures, self._rng if kind == "random" else None
                    )
            yield from filter(None, [guess])

    def _optimised(self, guess: Guess) -> Piecewise | None:
        with self._briefing.stages("back_end"):
            points = bspline.fit(*guess)
            spline = self._within_limits(points, guess) if self._rebound(points, guess.span_s) else None
        self._failures += spline is None
        return spline

    def _rebound(self, points: Array, span_s: float) -> bool:
        grid, planes, weight = self._map.grid, anchors.no_anchors(points), optimiser.COLLISION_WEIGHT
        stretches, attempts = anchors.colliding_stretches(grid, points), 0
        for _ in range(_MAX_REBOUNDS):
            with self._briefing.stages("front_end"):
                for before, after in stretches:
                    if after < 0 or not len(path := anchors.detour(grid, points, before, after)):
                        return False
                    anchors.add_anchors(grid, points, before, after, path, planes)
            if not optimiser.rebound(points, span_s, self._limits, grid, planes, self._settings.clearance_m, weight):
                stretches = anchors.new_stretches(grid, points, planes)
                continue
            collision_s, attempts = self._early_collision_s(points, span_s), attempts + 1
            if collision_s == math.inf or collision_s <= span_s or attempts == _ATTEMPTS:
                return collision_s == math.inf
            stretches, weight = anchors.colliding_stretches(grid, points), 2 * weight
        return False

    def _within_limits(self, points: Array, guess: Guess) -> Piecewise | None:
        knots_s, span_s = bspline.uniform_knots(points, guess.span_s), guess.span_s
        speed, acceleration = (
            np.abs(rate).max() / limit for rate, limit in zip(bspline.rates(points, knots_s), self._limits, strict=True)
        )
        if max(speed, acceleration) > _TOLERANCE:
            spans_s = np.diff(knots_s)
            spans_s[5:-5] *= max(speed, math.sqrt(acceleration))
            slowed = bspline.curve(points, np.append(0.0, np.cumsum(spans_s)))
            times_s, span_s = np.linspace(0, slowed.duration_s, len(points) - 2), slowed.duration_s / (len(points) - 3)
            points = bspline.fit(slowed.positions(times_s), span_s, guess.ends)
            optimiser.refit(points, span_s, self._limits)
            if self._early_collision_s(points, span_s) < math.inf:
                return None
        return bspline.curve(points, bspline.uniform_knots(points, span_s))

    def _early_collision_s(self, points: Array, span_s: float) -> float:
        spline = bspline.curve(points, bspline.uniform_knots(points, span_s))
        step_s = spline.duration_s * CELL_M / max(math.dist(points[1], points[-2]), CELL_M)
        return self._first_collision_s(spline, np.arange(0.0, _CHECKED_SHARE * spline.duration_s, step_s))

    def _first_collision_s(self, spline: Piecewise, times_s: Array) -> float:
        first = first_blocked(self._map.grid, spline.positions(times_s))
        return times_s[first] if first < len(times_s) else math.inf

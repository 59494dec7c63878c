"""Fast-Planner's state machine, and one plan from a search to a spline."""

import math
from itertools import product

import numpy as np

from nprim_models.baselines import bspline
from nprim_models.baselines.fast import distance_field, kinodynamic, optimiser
from nprim_models.baselines.occupancy import Occupancy
from nprim_models.baselines.overruling import is_overruled
from nprim_models.baselines.settings import Fast
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise

_NEAR_GOAL_M = 2.0  # no routine replanning this near to the goal, as the authors have it
_CHECKED_M = 6.0  # how far ahead the safety check looks
_UNSAFE_M = 0.1  # a spline with less clearance is replanned
_TIGHT_GOAL_M = 0.3  # a goal with no more clearance than this is moved
_MIN_SPANS = 8  # of a spline: the authors' value
# The offsets that are tried for such a goal.
_AROUND_GOAL = np.array(
    [
        (radius * math.cos(angle), radius * math.sin(angle), height)
        for radius, angle, height in product(np.arange(1, 6) / 2, np.radians(np.arange(0, 360, 30)), (0.0, 0.3, -0.3))
    ]
)
_NO_ACCELERATION = np.zeros((1, 3))


class FastPlanner:
    """The planner `fast`."""

    gaze = Gaze(ahead_s=2.0, rate_radps=math.pi)

    def __init__(self, briefing: Briefing, settings: Fast, sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing, self._settings = briefing, settings
        self._limits = briefing.speed_mps, settings.acceleration_mps2
        self._goal_W: Array | None = None
        self._running: Piecewise | None = None
        self._began_s = 0.0

    def plan(self, observation: Observation) -> Piecewise | None:
        measured = np.concatenate([observation.measured, _NO_ACCELERATION])
        if is_due := self._goal_W is None or math.dist(self._goal_W, observation.goal_W) > 0:
            self._goal_W = self._target_W = observation.goal_W
            self._map = Occupancy(self._briefing, self._settings, measured[0], self._goal_W)
            self._field = np.zeros(self._map.grid.blocked.shape, np.float32)
        with self._briefing.stages("mapping"):
            for scan in observation.scans:
                if (box := self._map.add(scan)) is not None:
                    distance_field.update(self._field, self._map.grid, box)

        running, elapsed_s = self._running, observation.time_s - self._began_s
        if running is None or elapsed_s >= running.duration_s:
            start, running = measured, None
        elif is_overruled(running, elapsed_s, observation):
            start = observation.start
        else:
            start = running.sample(elapsed_s)[:3]
            is_far = math.dist(start[0], self._target_W) >= _NEAR_GOAL_M
            is_due |= is_far and math.dist(start[0], running.sample(0.0)[0]) >= self._settings.replan_m
            if not (is_due or (observation.scans and (self._moves_target() or self._is_unsafe(running, elapsed_s)))):
                return None
        self._running, self._began_s = self._spline_from(start), observation.time_s
        return self._running or (running and Piecewise.standing(start[0]))  # a failed replan is an abrupt stop

    def _clearances_m(self, points: Array) -> Array:
        return distance_field.nearest_m(self._field, self._map.grid, points)

    def _moves_target(self) -> bool:
        """Move a target that is too near an obstacle to the clearest place round it. Returns whether it moved."""
        if self._clearances_m(self._target_W[None])[0] > _TIGHT_GOAL_M:
            return False
        clearances_m = self._clearances_m(self._target_W + _AROUND_GOAL)
        if is_better := bool(clearances_m.max() > _TIGHT_GOAL_M):
            self._target_W = self._target_W + _AROUND_GOAL[clearances_m.argmax()]
        return is_better

    def _is_unsafe(self, running: Piecewise, elapsed_s: float) -> bool:
        path = running.positions(np.arange(elapsed_s, running.duration_s, 0.02))
        return bool((self._clearances_m(path[np.linalg.norm(path - path[0], axis=1) < _CHECKED_M]) < _UNSAFE_M).any())

    def _spline_from(self, start: Array) -> Piecewise | None:
        settings, grid, target = self._settings, self._map.grid, tuple(self._target_W.tolist())
        with self._briefing.stages("front_end"):
            for keeps_acceleration in (True, False):
                found = kinodynamic.search(grid, start, target, self._limits, settings.horizon_m, keeps_acceleration)
                cubics, durations_s, is_at_goal = found
                if len(cubics):
                    break
            else:
                return None
        with self._briefing.stages("back_end"):
            path = Piecewise(cubics, np.append(0.0, np.cumsum(durations_s)))
            spans = max(_MIN_SPANS, int(path.duration_s * self._limits[0] / settings.spacing_m))
            span_s, end = path.duration_s / spans, path.sample(path.duration_s)
            ends = np.array([start[1], end[1] if is_at_goal else start[1], start[2], end[2]])  # as the original does
            points = bspline.fit(path.positions(span_s * np.arange(spans + 1)), span_s, ends)
            optimiser.optimise(points, span_s, self._limits, self._field, grid, settings.clearance_m, is_at_goal)
            knots_s = bspline.uniform_knots(points, span_s)
            optimiser.stretch(points, knots_s, self._limits)
            return bspline.curve(points, knots_s)

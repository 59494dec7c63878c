"""SUPER's state machine, its guide path, and the two trajectories that make up each plan."""

import math

import numpy as np

from nprim_models.baselines.overruling import is_overruled
from nprim_models.baselines.settings import Super
from nprim_models.baselines.super import backup, corridor, exploratory
from nprim_models.baselines.super.occupancy import Occupancy
from nprim_models.baselines.voxels import first_blocked, search
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Briefing, Gaze, Observation
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise

_PERIOD_S = 1 / 15  # between replans
_AHEAD_S = 0.08  # how far ahead on the running trajectory a new one starts
_MAX_NODES = 60_000  # of one A* search; it stands for the authors' time limit
_ON_GOAL_M = 0.1  # a guide path that ends this near has reached the goal
_GUIDE_TIME_SHARE = 0.8  # of the guide path's travel time, as a piece's initial duration
_SHORTEST_PIECE_S = 0.1  # the minimum of that duration


class SuperPlanner:
    """The planner `super`."""

    gaze = Gaze(ahead_s=0.5, rate_radps=3.0)

    def __init__(self, briefing: Briefing, settings: Super, sensor: Sensor) -> None:
        self.sensor = sensor
        self._briefing, self._settings = briefing, settings
        self._limits = (briefing.speed_mps, settings.acceleration_mps2, settings.body_rate_radps, *settings.thrust_mps2)
        self._goal_W: Array | None = None
        self._running: Piecewise | None = None
        self._began_s = self._due_s = 0.0
        self._is_final = False  # one polytope reaches the goal

    def plan(self, observation: Observation) -> Piecewise | None:
        if is_new_goal := self._goal_W is None or math.dist(self._goal_W, observation.goal_W) > 0:
            self._goal_W, self._is_final = observation.goal_W, False
            self._map = Occupancy(self._briefing, self._settings, observation.measured[0], self._goal_W)
        with self._briefing.stages("mapping"):
            for scan in observation.scans:
                self._map.add(scan)

        running, elapsed_s = self._running, observation.time_s - self._began_s
        if running is None or elapsed_s >= running.duration_s:
            place = self._map.nearest_free(observation.measured[0])
            running = Piecewise.standing(observation.start[0] if place is None else place)
            elapsed_s, self._is_final = 0.0, False
        elif is_overruled(running, elapsed_s, observation):
            coasting = observation.start * np.array([[1.0], [1.0], [0.5]])  # as the coefficients of a quadratic
            running, elapsed_s = Piecewise(coasting[None], np.array([0.0, _AHEAD_S])), 0.0
        elif self._is_final or observation.time_s < self._due_s:
            return None
        self._due_s = max(self._due_s + _PERIOD_S, observation.time_s)
        start_s = min(elapsed_s + _AHEAD_S, running.duration_s)
        if (onward := self._plan_from(running, start_s, is_new_goal, observation.goal_W)) is None:
            return None
        self._running, self._began_s = running.between(elapsed_s, start_s).then(onward), observation.time_s
        return self._running

    def _plan_from(self, running: Piecewise, start_s: float, is_new_goal: bool, goal_W: Array) -> Piecewise | None:
        stages, target_W = self._briefing.stages, self._map.nearest_free(goal_W)
        with stages("front_end"):
            guide = None if target_W is None else self._guide(running, start_s, is_new_goal, target_W)
            found = guide and corridor.along(self._map, self._settings, guide[0])
        if not (guide and found):
            return None
        (path, times_s), (chain, balls) = guide, found
        with stages("back_end"):
            junctions_s = times_s[np.linalg.norm(path - balls[:, None, :3], axis=2).argmin(axis=1)]
            durations_s = np.maximum(_GUIDE_TIME_SHARE * np.diff([0.0, *junctions_s, times_s[-1]]), _SHORTEST_PIECE_S)
            ends = running.sample(start_s), path[-1]
            explored = exploratory.optimise(
                *ends, chain, balls, durations_s, self._limits, self._settings.objectives[0]
            )
        safe = explored and self._with_backup(explored)
        self._is_final = bool(
            safe and safe is explored and len(chain) == 1 and math.dist(path[-1], goal_W) < _ON_GOAL_M
        )
        return safe

    def _guide(
        self, running: Piecewise, start_s: float, is_new_goal: bool, target_W: Array
    ) -> tuple[Array, Array] | None:
        """Return the guide path and its times: the clear part of the running trajectory, extended to the goal by A*."""
        settings, speed_mps = self._settings, self._briefing.speed_mps
        times_s = np.append(np.arange(start_s, running.duration_s, settings.cell_m / speed_mps), running.duration_s)
        path = running.positions(times_s)
        kept = first_blocked(self._map.inflated, path)
        if kept < len(path) or is_new_goal:
            kept = min(kept, int(np.append(np.linalg.norm(path - path[0], axis=1) > settings.kept_m, True).argmax()))
        arc_m = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(path[: max(kept, 1)], axis=0), axis=1)))
        spaced = np.union1d(np.unique(arc_m // settings.cell_m, return_index=True)[1], [len(arc_m) - 1])
        path, times_s = path[spaced], times_s[spaced]

        if arc_m[-1] < settings.horizon_m and math.dist(path[-1], target_W) > 1e-6:
            if (free := self._map.nearest_free(path[-1])) is None:
                return None
            ends = tuple(free.tolist()), tuple(target_W.tolist())
            onward = search(self._map.inflated, *ends, False, settings.horizon_m - arc_m[-1], _MAX_NODES)
            if not len(onward):
                return None
            if math.dist(onward[-1], target_W) < self._map.inflated.cell_m:
                onward[-1] = target_W
            onward = np.vstack([path[-1], onward[1:] if kept and len(onward) > 1 else onward])
            spent_s = self._travel_s(onward, math.hypot(*running.sample(times_s[-1])[1]))
            path, times_s = np.vstack([path, onward[1:]]), np.append(times_s, times_s[-1] + spent_s)
        return (path, times_s - start_s) if len(path) > 1 else None

    def _travel_s(self, path: Array, from_mps: float) -> Array:
        """Return the time at each place of a path, for accelerating, cruising and braking to rest."""
        steps_m, acceleration = np.linalg.norm(np.diff(path, axis=0), axis=1), self._settings.acceleration_mps2
        middles_m = np.cumsum(steps_m) - steps_m / 2
        squared = np.minimum(from_mps**2 + 2 * acceleration * middles_m, 2 * acceleration * (steps_m.sum() - middles_m))
        return np.cumsum(steps_m / np.clip(np.sqrt(np.abs(squared)), 0.1, self._briefing.speed_mps))

    def _with_backup(self, explored: Piecewise) -> Piecewise | None:
        """Return the trajectory as it is if all of it is in sight, or else with a backup."""
        settings = self._settings
        with self._briefing.stages("front_end"):
            times_s = np.linspace(
                0, explored.duration_s, math.ceil(explored.duration_s * self._briefing.speed_mps / settings.cell_m) + 1
            )
            path = explored.positions(times_s)
            last = corridor.in_sight(self._map, path, settings.radius_m, settings.backup_line_m)
            if last == len(path) - 1:
                return explored
            is_back = np.linalg.norm(path[: last + 1] - path[last], axis=1) >= settings.radius_m
            planes = corridor.around(self._map, settings, path[0], path[np.flatnonzero(is_back).max(initial=0)])
            if planes is None:
                return None
            is_outside = (path[1:] @ planes[:, :3].T > planes[:, 3] + 1e-3).any(axis=1)
        with self._briefing.stages("back_end"):
            latest_s = float(times_s[np.append(is_outside, True).argmax()])
            return backup.with_backup(explored, planes, latest_s, self._limits, settings.objectives[1])

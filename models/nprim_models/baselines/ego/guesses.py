"""EGO's local target, and its initial guesses. None of them knows of obstacles."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.baselines import minco
from nprim_models.baselines.settings import Ego
from nprim_models.core.geometry import Array
from nprim_models.trajectory import Piecewise

# These three are the authors' values.
_PART_M = 4.0  # the longest piece of the reference trajectory
_MIN_SAMPLES = 7  # of a guess
_REFINEMENT = 1.5  # the factor by which the spacing shrinks until there are enough


class Guess(NamedTuple):
    """Samples of an initial curve, to which a B-spline is fitted."""

    samples: Array
    span_s: float
    ends: Array  # as `bspline.fit` takes them


class Guesser:
    """Makes local targets and initial guesses along a straight, minimum-jerk reference to the goal."""

    def __init__(self, settings: Ego, speed_mps: float, start: Array, goal: Array) -> None:
        self._settings, self._speed_mps, self._goal = settings, speed_mps, goal
        self._span_s = 1.2 * settings.spacing_m / speed_mps
        length_m = math.dist(start[0], goal)
        parts = int(length_m / _PART_M) + 1
        durations_s = np.full(parts, max(length_m / parts / speed_mps, 0.01))
        durations_s[0] *= 2
        durations_s[-1] *= 2
        end = np.array([goal, np.zeros(3), np.zeros(3)])
        self._reference = minco.through(start, np.linspace(start[0], goal, parts + 1)[1:-1], end, durations_s)
        self._progress_s = 0.0

    def target(self, position: Array) -> Array:
        """Return (3, 3): the state one horizon ahead on the reference."""
        horizon_m, state = self._settings.horizon_m, np.array([self._goal, np.zeros(3), np.zeros(3)])
        times_s = np.arange(self._progress_s, self._reference.duration_s, horizon_m / (20 * self._speed_mps))
        distances_m = np.linalg.norm(self._reference.positions(times_s) - position, axis=1)
        if len(beyond := np.flatnonzero(distances_m >= horizon_m)):
            self._progress_s = times_s[distances_m[: beyond[0] + 1].argmin()]
            state[:2] = self._reference.sample(times_s[beyond[0]])[:2]
            state[1] *= math.dist(state[0], self._goal) >= self._speed_mps**2 / (2 * self._settings.acceleration_mps2)
        return state

    def polynomial(
        self, start: Array, target: Array, failures: int = 0, rng: np.random.Generator | None = None
    ) -> Guess:
        """Return a quintic to the target. With an rng it has a random midpoint, farther off after more failures."""
        distance_m = math.dist(start[0], target[0])
        speed, acceleration = self._speed_mps, self._settings.acceleration_mps2
        cruise_m = distance_m - speed**2 / acceleration
        duration_s = (
            math.sqrt(distance_m / acceleration) if cruise_m < 0 else cruise_m / speed + 2 * speed / acceleration
        )
        if rng is None:
            curve = Piecewise.through(np.array([start, target]), np.array([0.0, duration_s]))
        else:
            along = (target[0] - start[0]) / distance_m
            aside = np.array([along[1], -along[0] + 1e-9, 0.0]) / math.hypot(along[1], -along[0] + 1e-9)
            reach_m = distance_m * (0.989 - 0.978 / (failures + 0.989))
            offset = reach_m * (rng.uniform(-0.4, 0.4) * aside + rng.uniform(-0.2, 0.2) * np.cross(along, aside))
            curve = minco.through(
                start, ((start[0] + target[0]) / 2 + offset)[None], target, np.full(2, duration_s / 2)
            )
        span_s = self._span_s
        while True:
            times_s = np.arange(0.0, duration_s, span_s)
            samples = curve.positions(times_s)
            gaps_m = np.linalg.norm(np.diff(samples, axis=0), axis=1)
            if len(samples) >= _MIN_SAMPLES and gaps_m.max() <= _REFINEMENT * self._settings.spacing_m:
                return Guess(samples, span_s, np.array([start[1], target[1], start[2], curve.sample(times_s[-1])[2]]))
            span_s /= _REFINEMENT

    def continuation(self, running: Piecewise, from_s: float, target: Array) -> Guess | None:
        """Return the warm start: the rest of the running spline, extended to the target."""
        start, end, span_s = running.sample(from_s)[:3], running.sample(running.duration_s)[:3], self._span_s
        path = running.positions(np.arange(from_s, running.duration_s + 1e-3, span_s))
        if (extension_s := 2 * math.dist(end[0], target[0]) / self._speed_mps) > span_s:
            extension = Piecewise.through(np.array([end, target]), np.array([0.0, extension_s]))
            path = np.vstack([path, extension.positions(np.arange(span_s, extension_s, span_s))])
        arc_m = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
        step_m = self._settings.spacing_m
        if not step_m / 4 < arc_m[-1] < 3 * self._settings.horizon_m:
            return None
        while arc_m[-1] / step_m < _MIN_SAMPLES - 2:
            step_m /= _REFINEMENT
        samples = np.column_stack([np.interp(np.arange(0.0, arc_m[-1] + 1e-9, step_m), arc_m, axis) for axis in path.T])
        return Guess(np.vstack([samples, target[0]]), span_s, np.array([start[1], target[1], start[2], np.zeros(3)]))

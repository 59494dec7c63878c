"""Planners as any user might write them. None of them looks at its sensor."""

import ctypes
import time

import numpy as np

from nprim_models.planners.protocol import Gaze
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise, Quintic, quintic_to_rest


class Line:
    """A trajectory type of the user's own: constant velocity, whatever the aircraft is doing."""

    def __init__(self, position, velocity, duration_s):
        self.position, self.velocity, self.duration_s = position, velocity, duration_s

    def sample(self, time_s):
        return np.array([self.position + self.velocity * time_s, self.velocity, np.zeros(3), np.zeros(3)])


class Charger:
    """A primitive straight at the goal."""

    def __init__(self, briefing):
        self.speed_mps, self.calls = briefing.speed_mps, 0

    def plan(self, observation):
        self.calls += 1
        to_goal = observation.goal_W - observation.start[0]
        return self.toward(observation, to_goal / np.linalg.norm(to_goal), np.linalg.norm(to_goal))

    def toward(self, observation, direction, distance_m):
        end = observation.start[0] + direction * min(distance_m, 4.8)
        return quintic_to_rest(observation.start, end, 8 / self.speed_mps)


class WholeWay(Charger):
    def toward(self, observation, direction, distance_m):
        return quintic_to_rest(observation.start, observation.goal_W, distance_m / self.speed_mps)


class TooFast(Charger):
    def toward(self, observation, direction, distance_m):
        return quintic_to_rest(observation.start, observation.goal_W, 1)


class ConstantVelocity(Charger):
    def toward(self, observation, direction, distance_m):
        return Line(observation.start[0], direction * self.speed_mps, distance_m / self.speed_mps)


class Endless(Charger):
    def toward(self, observation, direction, distance_m):
        return Line(observation.measured[0], direction * 3 * self.speed_mps, np.inf)


class VeryShort(Charger):
    def toward(self, observation, direction, distance_m):
        return Line(observation.start[0], direction * self.speed_mps, 0.01)


class Jumps(Charger):
    def toward(self, observation, direction, distance_m):
        return Line(observation.start[0] + np.array([0.0, 0.0, 1.5]), direction * self.speed_mps, 2.0)


class PlansOnce(ConstantVelocity):
    gaze = Gaze(1.0, 3.0)

    def toward(self, observation, direction, distance_m):
        return super().toward(observation, direction, distance_m) if self.calls == 1 else None


class KeepsItsFirstGoal(Charger):
    """It ignores the router's waypoints, and writes into its observation."""

    def plan(self, observation):
        self.goal_W = self.goal_W if self.calls else observation.goal_W.copy()
        observation.goal_W[:] = self.goal_W
        return super().plan(observation)


class Hovers(Charger):
    def toward(self, observation, direction, distance_m):
        return Piecewise.standing(observation.start[0], 1e6)


class NeverPlans(Charger):
    def toward(self, observation, direction, distance_m):
        return None


class Random(Charger):
    """Polynomials of any length, speed and smoothness, that start near the aircraft or on it."""

    seed = 0

    def toward(self, observation, direction, distance_m):
        rng = np.random.default_rng([self.seed, self.calls])
        duration_s, size_m = 10 ** rng.uniform(-2, 2), 10 ** rng.uniform(-1, 2)
        start = observation.start + rng.choice([0, 0, 0.1, 1]) * rng.normal(size=(3, 3))
        pieces = rng.choice([1, 1, 3, 200])
        states = rng.choice([0, 1, 10]) * rng.normal(size=(pieces + 1, 3, 3)) * np.array([[0.1], [1], [1]])
        states[:, 0] += start[0] + np.linspace(0, size_m, pieces + 1)[:, None] * (direction + 0.3 * rng.normal(size=3))
        states[0] = start
        plan = Piecewise.through(states, np.linspace(0, duration_s, pieces + 1))
        return Quintic(plan.coefficients[0, ::-1], duration_s) if pieces == 1 else plan


class NanInTheMiddle(Charger):
    def toward(self, observation, direction, distance_m):
        states = np.array([[observation.start[0] + direction * t, direction, np.zeros(3)] for t in range(100)])
        states[50] = np.nan
        return Piecewise.through(states, np.arange(100.0))


class Raises(Charger):
    def toward(self, observation, direction, distance_m):
        return {}["key"]


class RaisesFarOut(Charger):
    def toward(self, observation, direction, distance_m):
        return {}["key"] if observation.start[0, 0] > 15 else super().toward(observation, direction, distance_m)


class Stalls(Charger):
    def toward(self, observation, direction, distance_m):
        time.sleep(0.3)
        return super().toward(observation, direction, distance_m)


class Hangs(Charger):
    def toward(self, observation, direction, distance_m):
        if self.calls == 2:
            ctypes.PyDLL(None).sleep(9999)  # in C, and holding the interpreter's lock
        return super().toward(observation, direction, distance_m)


class SlowToBuild(Charger):
    def __init__(self, briefing):
        super().__init__(briefing)
        time.sleep(0.2)


class TakesNoBriefing(Charger):
    def __init__(self):
        pass


class WantsCamera(Charger):
    sensor = Sensor(kind="depth")


class WantsFastScans(Charger):
    sensor = Sensor(rate_hz=30)

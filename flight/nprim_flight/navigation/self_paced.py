"""The navigator for an unguarded planner with its own map and its own rules for when to plan, such as a baseline."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import ATTITUDE, POSITION, VELOCITY
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigation.navigator import ARRIVAL_SHARE, Navigation, require_flyable
from nprim_models.core.geometry import Array, Vector, yaw_of
from nprim_models.planners.protocol import Gaze, Observation
from nprim_models.scan import Scan
from nprim_models.trajectory import Trajectory


class SelfPacedNavigator:
    """Asks for a plan on every call, and flies whatever comes back. Its methods are those of `Navigator`."""

    has_arrived = False  # the planner itself decides where to stop

    def __init__(
        self,
        surroundings: LocalMap,
        goals_W: Sequence[Vector],
        tolerance_m: float,
        settings: Navigation,
        first: TimedTrajectory,
    ) -> None:
        self.replans = 0
        self._surroundings, self._goals_W, self._running = surroundings, list(goals_W), first
        self._arrival_m, self._delay_s = ARRIVAL_SHARE * tolerance_m, settings.delay_s

    def update(self, time_s: float, state: Array, scans: Iterable[Scan] = ()) -> Observation | None:
        scans, start_s = tuple(scans), time_s + self._delay_s
        for scan in scans:
            self._surroundings.add(scan)
        measured = state[POSITION : VELOCITY + 3].reshape(2, 3)
        while len(self._goals_W) > 1 and math.dist(measured[0], self._goals_W[0]) <= self._arrival_m:
            del self._goals_W[0]
        if not self._surroundings.has_scan:
            return None
        start, heading_rad = self._running.sample(start_s)[:3], yaw_of(state[ATTITUDE:])
        goal_W = np.array(self._goals_W[0])
        self._observation = Observation(
            start_s, start, heading_rad, goal_W, self._surroundings, measured=measured, scans=scans, is_due=False
        )
        return self._observation

    def accept(self, trajectory: Trajectory | None, gaze: Gaze | None = None) -> TimedTrajectory | None:
        if trajectory is None:
            return None
        require_flyable(trajectory)
        self.replans += 1
        self._running = TimedTrajectory(self._observation.time_s, trajectory, self._observation.heading_rad, gaze)
        return self._running

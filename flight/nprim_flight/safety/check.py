"""The paper's post-inference check: the next two thirds of a trajectory must be clear, or it is asked for again."""

import math

from nprim_flight.control.braking import brake_at
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.clearance import MARGIN_M, first_too_near
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Briefing, Caution, Observation
from nprim_models.trajectory import Trajectory, evenly

CHECKED_SHARE = 2 / 3  # of a trajectory's duration, as in the paper
_STEP_S = 0.05  # between the samples that are checked, as in the paper


class Check:
    """The guard of the level `check`. It rejects a plan that nears an obstacle, and puts nothing in its place."""

    brakes_and_turns = is_avoiding = False
    notice = ""

    def __init__(self, briefing: Briefing) -> None:
        self.interventions = 0
        self._briefing = briefing

    def caution(self) -> Caution:
        return Caution()

    def update(
        self, time_s: float, state: Array, running: TimedTrajectory, delay_s: float, surroundings: LocalMap
    ) -> None:
        """Ignore the state, because the paper's margin is fixed."""

    def waypoint(
        self, time_s: float, start: Array, heading_rad: float, goal_W: Array, arrival_m: float, surroundings: LocalMap
    ) -> Array:
        return goal_W

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool:
        to_s = min(trajectory.duration_s, from_s + CHECKED_SHARE * trajectory.duration_s)
        if from_s >= to_s:
            return False
        path = trajectory.positions(evenly(from_s, to_s, math.ceil((to_s - from_s) / _STEP_S) + 1))
        return first_too_near(path, surroundings, self._briefing, MARGIN_M) < len(path)

    def step_aside(self, observation: Observation, surroundings: LocalMap) -> None:
        """The paper's check puts nothing in a plan's place."""

    def stop(self, running: Trajectory, from_s: float, surroundings: LocalMap) -> Trajectory:
        return brake_at(running, from_s)

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        if plan is not None and self.is_threatened(plan, 0.0, surroundings):
            self.interventions += 1
            return None
        return plan

"""The slow half of the loop: a time, a state and scans in, now and then a commit out. It owns no clock."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import Field

from nprim_flight.airframe import ATTITUDE, POSITION
from nprim_flight.braking import StopAlong, free_stop
from nprim_flight.commit import Commit
from nprim_flight.guard import Guard
from nprim_flight.tracker import TIME_TOLERANCE_S
from nprim_models.errors import NprimError
from nprim_models.frames import AT_REST_MPS
from nprim_models.geometry import Array, Vector, wrap_angle, yaw_of
from nprim_models.planners.protocol import Observation, Planner
from nprim_models.scan import Scan, ScanHistory
from nprim_models.settings import Settings
from nprim_models.trajectory import Trajectory

_REPLAN_SHARE = 2 / 3  # of a trajectory's duration (the paper's)
_ARRIVAL_SHARE = 0.9  # of the tolerance: the estimate that it is judged by is not exact
_FACING_RAD = math.radians(20)


class Navigation(Settings):
    replan_m: float = Field(0.5, gt=0)  # the paper's
    delay_s: float = Field(0.02, ge=0, le=1)  # from asking for a plan to flying it


class BadTrajectory(NprimError):
    """A planner returned something that cannot be flown."""


class Navigator:
    def __init__(
        self,
        planner: Planner,
        guard: Guard | None,
        goals_W: Sequence[Vector],
        tolerance_m: float,
        settings: Navigation,
        first: Commit,
    ) -> None:
        self.goals_left = list(goals_W)
        self.replans = 0
        self._planner = planner
        self._guard = guard
        self._arrival_m = _ARRIVAL_SHARE * tolerance_m
        self._settings = settings
        self._history = ScanHistory()
        self._commit = first
        self._planned_at: list[float] | None = None  # None while no plan for the present goal is running
        self._threatened = False
        self._stopping = True

    def update(self, time_s: float, state: Array, scans: Iterable[Scan] = ()) -> Commit | None:
        """Call this often, with the scans that came since the last call."""
        position = state[POSITION : POSITION + 3].tolist()
        self._take_in(time_s, scans)
        while self.goals_left and math.dist(position, self.goals_left[0]) <= self._arrival_m:
            del self.goals_left[0]
            self._planned_at = None
        if not self._history.scans or time_s < self._commit.start_s - TIME_TOLERANCE_S:
            return None

        start_s = time_s + self._settings.delay_s
        if not self.goals_left:
            return self._stop(start_s)
        return self._replan(start_s, position, yaw_of(state[ATTITUDE:])) if self._is_due(time_s, position) else None

    def _take_in(self, time_s: float, scans: Iterable[Scan]) -> None:
        fresh = False
        for scan in scans:
            self._history.add(scan)
            fresh = True
        if fresh and self._guard:
            flown_s = max(0.0, time_s - self._commit.start_s)
            self._threatened = not self._guard.is_clear(self._commit.trajectory, flown_s, self._history)

    def _is_due(self, time_s: float, position: list[float]) -> bool:
        """The paper's three triggers: distance flown, time flown, and a collision ahead."""
        return (
            self._planned_at is None
            or math.dist(position, self._planned_at) >= self._settings.replan_m
            or time_s - self._commit.start_s >= _REPLAN_SHARE * self._commit.trajectory.duration_s
            or self._threatened
        )

    def _replan(self, start_s: float, position: list[float], heading_rad: float) -> Commit | None:
        # From the reference, not the measured state: measured acceleration feeds model errors back into the plan.
        start = self._commit.sample(start_s)[:3]
        goal_W = np.array(self.goals_left[0])
        east, north, _ = goal_W - start[0]
        bearing_rad = math.atan2(north, east) if math.hypot(east, north) > self._arrival_m else heading_rad
        if math.hypot(*start[1]) < AT_REST_MPS and abs(wrap_angle(bearing_rad - heading_rad)) > _FACING_RAD:
            return self._look(start_s, start, bearing_rad)

        observation = Observation(start_s, start, heading_rad, goal_W, self._history)
        trajectory = self._planner.plan(observation)
        self.replans += 1
        if trajectory is not None:
            _require_flyable(trajectory)
            if self._guard:
                trajectory = self._guard.review(trajectory, observation)
        if trajectory is None:
            return self._stop(start_s) if self._threatened and self._guard and self._guard.brakes else None
        self._planned_at, self._threatened, self._stopping = position, False, False
        return self._issue(Commit(start_s, trajectory, bearing_rad))

    def _look(self, start_s: float, start: Array, bearing_rad: float) -> Commit | None:
        """Turn on the spot, so as not to set off into space that the sensor has not faced."""
        if self._stopping and abs(wrap_angle(bearing_rad - self._commit.look_rad)) < _FACING_RAD / 2:
            return None
        self._planned_at, self._stopping = None, True
        return self._issue(Commit(start_s, free_stop(start), bearing_rad))

    def _stop(self, start_s: float) -> Commit | None:
        running = self._commit
        if self._stopping or start_s >= running.end_s:
            return None
        self._planned_at, self._stopping = None, True
        return self._issue(Commit(start_s, StopAlong(running.trajectory, start_s - running.start_s), running.look_rad))

    def _issue(self, commit: Commit) -> Commit:
        self._commit = commit
        return commit


def _require_flyable(trajectory: Trajectory) -> None:
    duration_s = trajectory.duration_s
    if not (0 < duration_s < math.inf and np.isfinite(trajectory.sample(duration_s)).all()):
        raise BadTrajectory("the planner's trajectory is empty or holds NaN or infinite values")

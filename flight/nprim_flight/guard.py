"""What stands between a planner's trajectory and the aircraft."""

import math
from typing import Literal

import numpy as np

from nprim_models.geometry import Array, compiled, distance_to_segment, vector_at
from nprim_models.planners.protocol import Briefing, Observation, Planner
from nprim_models.scan import ScanHistory
from nprim_models.trajectory import Trajectory

GuardLevel = Literal["full", "check", "off"]

_STEP_S = 0.05  # the paper's
_CHECKED_SHARE = 2 / 3  # the paper's
_MARGIN_M = 0.1  # beyond the aircraft's radius: tracking error, and the gaps between a scan's points
_SLACK_M = 0.005


class Guard:
    """The paper's post-inference check, against the last second of scans and the fence.

    With a fallback planner it is the full guard: it checks whole trajectories and replaces those that fail.
    """

    def __init__(self, briefing: Briefing, fallback: Planner | None = None) -> None:
        self.interventions = 0
        self._fence = briefing.fence
        self._radius_m = briefing.radius_m
        self._fallback = fallback
        self._share = _CHECKED_SHARE if fallback is None else 1.0

    @property
    def brakes(self) -> bool:
        """Whether a threatened trajectory that cannot be replaced is cut short."""
        return self._fallback is not None

    def review(self, trajectory: Trajectory, observation: Observation) -> Trajectory | None:
        """The trajectory, a replacement, or None. One that fails the check is never returned."""
        if self.is_clear(trajectory, 0.0, observation.history):
            return trajectory
        self.interventions += 1
        replacement = self._fallback.plan(observation) if self._fallback else None
        return replacement if replacement and self.is_clear(replacement, 0.0, observation.history) else None

    def is_clear(self, trajectory: Trajectory, from_s: float, history: ScanHistory) -> bool:
        """Check the next two thirds of a duration (the full guard: all the rest), starting at `from_s`."""
        to_s = min(trajectory.duration_s, from_s + self._share * trajectory.duration_s)
        if from_s >= to_s:
            return True
        path = trajectory.positions(np.linspace(from_s, to_s, math.ceil((to_s - from_s) / _STEP_S) + 1))
        wanted_m = self._radius_m + _MARGIN_M
        at_start_m, along_m = _clearances(path, history.points_W, wanted_m)
        depths_m = self._fence.depth_m(path)
        # An aircraft already inside the margin may still leave: it must only come no nearer.
        return bool(along_m >= at_start_m - _SLACK_M and depths_m.min() >= min(wanted_m, depths_m[0]) - _SLACK_M)


@compiled
def _clearances(path: Array, points: Array, cap_m: float) -> tuple[float, float]:
    """The distance to the nearest point from the path's start, and from anywhere along it; at most `cap_m`."""
    low = (path[:, 0].min() - cap_m, path[:, 1].min() - cap_m, path[:, 2].min() - cap_m)
    high = (path[:, 0].max() + cap_m, path[:, 1].max() + cap_m, path[:, 2].max() + cap_m)
    start = vector_at(path[0], 0)
    at_start = along = cap_m
    for j in range(len(points)):
        point = (points[j, 0], points[j, 1], points[j, 2])
        if low[0] < point[0] < high[0] and low[1] < point[1] < high[1] and low[2] < point[2] < high[2]:
            at_start = min(at_start, distance_to_segment(point, start, start))
            previous = start
            for k in range(1, len(path)):
                position = (path[k, 0], path[k, 1], path[k, 2])
                along = min(along, distance_to_segment(point, previous, position))
                previous = position
    return at_start, along

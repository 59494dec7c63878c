"""A trajectory with its start time, which is what the navigator hands to the tracker."""

from dataclasses import dataclass
from functools import cached_property

from nprim_flight.control.braking import brake_at, free_stop
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Gaze
from nprim_models.trajectory import Quintic, Trajectory


@dataclass(frozen=True)
class TimedTrajectory:
    """A trajectory and when it starts. It can be sampled at any later time: past its end it brakes, then holds."""

    start_s: float
    trajectory: Trajectory
    look_rad: float  # the heading while the aircraft is too slow to face along its velocity
    gaze: Gaze | None = None  # a planner's own rule for the heading, in place of both of those

    @cached_property
    def end_s(self) -> float:
        return self.start_s + self.trajectory.duration_s

    def braking_from(self, time_s: float) -> "TimedTrajectory":
        """Return this trajectory, with the same start, braking along its path from `time_s` on."""
        return TimedTrajectory(self.start_s, brake_at(self.trajectory, time_s - self.start_s), self.look_rad, self.gaze)

    def sample(self, time_s: float) -> Array:
        """Return the position, velocity, acceleration and jerk (4, 3) at this time."""
        overrun_s = time_s - self.end_s
        if overrun_s <= 0:
            return self.trajectory.sample(time_s - self.start_s if time_s > self.start_s else 0.0)
        if overrun_s < self._tail.duration_s:
            return self._tail.sample(overrun_s)
        held = self._tail.sample(self._tail.duration_s)
        held[1:] = 0.0
        return held

    @cached_property
    def _tail(self) -> Quintic:
        return free_stop(self.trajectory.sample(self.trajectory.duration_s))

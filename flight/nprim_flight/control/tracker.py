"""The tracker, which samples the navigator's trajectories at the control rate. It owns no clock."""

import math
from collections import deque
from typing import NamedTuple

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.clock import TIME_TOLERANCE_S
from nprim_models.core.compiling import compiled
from nprim_models.core.frames import AT_REST_MPS
from nprim_models.core.geometry import Array, wrap_angle

MAX_YAW_RATE_RADPS = 2.0  # unless a planner's gaze sets its own limit
_YAW_GAIN_PER_S = 8.0  # the yaw rate per radian of error in the heading
_NEAREST_GAZE_M = 0.1  # a point ahead that is nearer than this gives no heading


class Reference(NamedTuple):
    """What the controller is to track at one instant."""

    motion: Array  # (4, 3): position, velocity, acceleration and jerk
    yaw_rad: float
    yaw_rate_radps: float


class Tracker:
    """Gives the reference at any time. If no new trajectory comes, it brings the aircraft to rest by itself."""

    def __init__(self, first: TimedTrajectory, lead_s: float = 0.0) -> None:
        """Acceleration and jerk are read `lead_s` ahead, for a controller whose commands take that long to act."""
        self._active = first
        self._lead_s = lead_s
        self._waiting: deque[TimedTrajectory] = deque()
        self._yaw_rad = first.look_rad
        self._last_s = first.start_s

    def follow(self, timed: TimedTrajectory) -> None:
        """Queue a trajectory, which takes over at its own start time."""
        self._waiting.append(timed)

    def reference(self, time_s: float) -> Reference:
        """Return the reference at this time, which must not be earlier than the last call's."""
        while self._waiting and self._waiting[0].start_s <= time_s + TIME_TOLERANCE_S:
            self._active = self._waiting.popleft()
        motion = self._active.sample(time_s)
        if self._lead_s:
            ahead_s = time_s + self._lead_s
            begun = (timed for timed in reversed(self._waiting) if timed.start_s <= ahead_s)
            motion[2:] = next(begun, self._active).sample(ahead_s)[2:]

        # The sensor turns toward where the aircraft is going.
        if gaze := self._active.gaze:
            x, y, _ = (self._active.sample(time_s + gaze.ahead_s)[0] - motion[0]).tolist()
            ahead_rad = math.atan2(y, x) if math.hypot(x, y) > _NEAREST_GAZE_M else self._yaw_rad
            wanted_rad, max_radps = ahead_rad if gaze.heading_rad is None else gaze.heading_rad, gaze.rate_radps
        else:
            x, y, max_radps = motion.item(1, 0), motion.item(1, 1), MAX_YAW_RATE_RADPS
            wanted_rad = math.atan2(y, x) if math.hypot(x, y) > AT_REST_MPS else self._active.look_rad
        self._yaw_rad, yaw_rate_radps = _next_yaw(self._yaw_rad, wanted_rad, max_radps, time_s - self._last_s)
        self._last_s = time_s
        return Reference(motion, self._yaw_rad, yaw_rate_radps)


@compiled
def _next_yaw(yaw_rad: float, wanted_rad: float, max_radps: float, elapsed_s: float) -> tuple[float, float]:
    """Return the yaw after turning toward the wanted one, and its limited rate."""
    rate = max(-max_radps, min(max_radps, _YAW_GAIN_PER_S * wrap_angle(wanted_rad - yaw_rad)))
    return yaw_rad + rate * min(elapsed_s, 1 / _YAW_GAIN_PER_S), rate  # a late call must not overshoot

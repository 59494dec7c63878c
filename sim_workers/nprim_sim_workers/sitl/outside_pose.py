"""External vision, such as lidar odometry gives: a pose that is slow, late, noisy and drifting."""

import math
from collections import deque

import numpy as np

from nprim_flight.core.airframe import POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.core.frame_change import FrameChange
from nprim_models.core.geometry import Array
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.setup import POSE_DELAY_S

_EVERY_STEPS = 20  # 10 Hz, the lidar's frame rate
_DRIFT_SHARE = 0.01  # of the distance flown
_NOISE_M = 0.01  # the standard deviation of each reported position


class OutsidePose:
    """The simulated source of that pose."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.offset_m = np.zeros(3)
        self.resets = 0
        self._turn = FrameChange()
        self.is_lost = False
        self._rng, self._steps = rng, 0
        direction = rng.normal(size=3) * (1.0, 1.0, 0.3)
        self._drift = _DRIFT_SHARE * direction / np.linalg.norm(direction)
        self._on_the_way: deque[Array] = deque(maxlen=round(POSE_DELAY_S / STEP_S) + 1)

    def jump(self, step_m: Array) -> None:
        """Shift the pose in one step, as a loop closure does."""
        self.offset_m, self.resets = self.offset_m + step_m, self.resets + 1

    def turn(self, pivot_W: Array, turn_rad: float) -> None:
        """Turn the pose in one step, as a relocalisation does."""
        self._turn, self.resets = self._turn.then(FrameChange.about(pivot_W, turn_rad)), self.resets + 1

    def distort(self, state: Array) -> Array:
        """The state in the frame that the odometry believes in."""
        distorted = self._turn.state(state)
        distorted[POSITION_XYZ] += self.offset_m
        return distorted

    def step(self, state: Array) -> Array | None:
        """The state as it is reported, when one is due."""
        self._on_the_way.append(state)
        self._steps += 1
        self.offset_m = self.offset_m + self._drift * math.hypot(*state[VELOCITY_XYZ]) * STEP_S
        if self._steps % _EVERY_STEPS or self.is_lost:
            return None
        reported = self.distort(self._on_the_way[0])
        reported[POSITION_XYZ] += self._rng.normal(0.0, _NOISE_M, 3)
        return reported

"""A simulated aircraft's position from the odometry itself, which runs on the Mid-360 model's packets."""

import math
from time import perf_counter

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, GRAVITY_MPS2, POSITION_XYZ, VELOCITY_XYZ
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.estimation.odometry.feed import add_packets, body_state
from nprim_flight.estimation.odometry.health import OdometryHealth
from nprim_flight.estimation.odometry.odometry import Estimate, LidarOdometry
from nprim_models.core.geometry import Array, matrix_of, wrap_angle, yaw_of
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.mid360 import Mid360

_FUSING_S = 0.2  # the time constant with which PX4's estimator takes over the error of its external vision
_EARLIER_STEPS = 180  # for which it runs before the flight: less than the lidar's clock has run
_BATCH_STEPS = 20  # for which rays are cast at once in that time
_WAIT_S = 0.05  # for late packets


class LidarPose:
    """Adds the odometry's error to the state, as PX4 would: its own IMU gives the quick motion, and this the slow.

    Attributes:
        health: The odometry's, after the last scan.
        processing_s: The wall time that it spent on that scan.
    """

    def __init__(self, lidar: Mid360, nearest_m: float) -> None:
        self.health, self.processing_s, self._lidar = OdometryHealth(), 0.0, lidar
        R_BL, _ = lidar.mount
        self._odometry = LidarOdometry(nearest_m, _WAIT_S, lidar.imu.calibration(R_BL), tuple(R_BL[0]))
        self._states: list[Array] = []
        self._inertial: list[bytes] = []
        self._target, self._errors = np.zeros(7), np.zeros(7)  # of the position, the velocity and the yaw

    @property
    def position_m(self) -> Array:
        """The present error of the position."""
        return self._errors[POSITION_XYZ]

    def estimate(self, state: Array, otherwise: Array) -> Array:
        """Take the true state at the next step, and return it with errors: the odometry's, and `otherwise`'s tilt."""
        if not self._states:
            self._start_before(state)
        self._measure(state)
        self._errors += STEP_S / _FUSING_S * (self._target - self._errors)
        turn_rad = self._errors[6] + yaw_of(state[ATTITUDE:]) - yaw_of(otherwise[ATTITUDE:])
        estimate = FrameChange(turn_rad).state(otherwise)
        estimate[:ATTITUDE] = state[:ATTITUDE] + self._errors[:ATTITUDE]
        return estimate

    def add_packets(self, datagrams: list[bytes]) -> None:
        """Take the lidar's point packets."""
        began_s = perf_counter()
        add_packets(self._odometry, self._inertial + datagrams)
        self._inertial, estimates = [], list(self._odometry.estimates())
        self.processing_s = perf_counter() - began_s
        for estimate in estimates:
            self._take(estimate)

    def _start_before(self, first: Array) -> None:
        """On an aircraft, the odometry runs before the flight begins."""
        self._lidar.skip_to(-_EARLIER_STEPS * STEP_S)
        for step in range(-_EARLIER_STEPS, 0):
            state = first.copy()
            state[POSITION_XYZ] += step * STEP_S * first[VELOCITY_XYZ]
            self._measure(state)
            if step % _BATCH_STEPS == _BATCH_STEPS - 1:
                self.add_packets(self._lidar.point_packets(step * STEP_S, np.array(self._states[-_BATCH_STEPS:])))

    def _measure(self, state: Array) -> None:
        before, step = self._states[-1] if self._states else state, len(self._states) - _EARLIER_STEPS
        force_W = (state - before)[VELOCITY_XYZ] / STEP_S + (0.0, 0.0, GRAVITY_MPS2)
        is_at_rest = step < 0 and not state[VELOCITY_XYZ].any()
        self._inertial += self._lidar.imu_packets(step * STEP_S, (before + state) / 2, force_W, is_at_rest)
        self._states.append(state)

    def _take(self, estimate: Estimate) -> None:
        (R_BL, p_BL), first = self._lidar.mount, self._states[0]
        R_WB = matrix_of(first[ATTITUDE:])
        x, y, _ = R_WB[:, 0]
        start = FrameChange(math.atan2(y, x), first[POSITION_XYZ] + R_WB @ p_BL)
        found, true = start.state(body_state(estimate.pose, R_BL, p_BL)), self._true_state(estimate.pose.time_s)
        yaw_rad = wrap_angle(yaw_of(found[ATTITUDE:]) - yaw_of(true[ATTITUDE:]))
        self.health, self._target = estimate.health, np.append((found - true)[:ATTITUDE], yaw_rad)

    def _true_state(self, stamp_s: float) -> Array:
        step = min(max(self._lidar.time_of(stamp_s) / STEP_S + _EARLIER_STEPS, 0.0), len(self._states) - 1.001)
        before, after = self._states[int(step) : int(step) + 2]
        return before + step % 1 * (after - before)

"""The odometry's main loop: propagate through the IMU, deskew, register to the map, correct, and add to the map."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, ATTITUDE_WXYZ, BODY_RATE, POSITION_XYZ, STATE_SIZE, VELOCITY_XYZ
from nprim_flight.drivers.livox.packets import IMU_POSITION_M
from nprim_flight.estimation.odometry import inertial
from nprim_flight.estimation.odometry.drift import LevelFrame
from nprim_flight.estimation.odometry.health import HealthWatch, OdometryHealth
from nprim_flight.estimation.odometry.inertial import D_LAG, D_POSITION, D_VELOCITY, FORCE, MEASURED, READING_SIZE
from nprim_flight.estimation.odometry.registration import (
    Deskewed,
    Evidence,
    Expected,
    deskewed,
    evidence_of,
    moved,
    thinned,
)
from nprim_flight.estimation.odometry.surfaces import add_points, empty_surfaces
from nprim_models.core.geometry import Array, Vector, cross, matrix_of, multiply

SCAN_S = 0.1
_POINTS = 5000  # of a scan, that are registered and mapped
_ITERATIONS = 6  # at most
_SETTLED_M = 0.004  # a correction that moves a point 10 m away by less than this is the last
_FEWEST = 8.0  # points that must face a direction, for the scan to correct the pose along it
_FEWEST_ADRIFT = 30.0  # likewise once the position is adrift, where a false correction would be a large one
_ADRIFT_M = 0.06  # a deviation
_LEVELLING_READINGS = 40  # whose mean force gives the first attitude
_UPRIGHT_COSINE = 0.95  # a direction that is nearer than this to the vertical gives no heading
_MAX_READING = 200.0  # in rad/s or m/s^2: far beyond the IMU's range, so it is damaged
_MAX_WAITING = 2_000_000  # points, if the IMU falls silent
_STEP_S = 1.0  # an IMU's clock that moves by more than this has stepped
_UNKNOWN_MPS = 2.0  # the deviation of the velocity after that
_RESTARTED_SCANS = 4  # at the start, after each of which the map starts anew if the lidar moves
_MOVING_MPS = 0.3
# The points share the map's own errors, so however many there are, they fix the state no better than this.
_SHARED_ERROR = np.diag(np.repeat([2e-4, 0.01, 0.05, 5e-4], [3, 3, 3, 1]) ** 2)


class Pose(NamedTuple):
    """The lidar's own motion in the level frame W, whose origin is where the lidar started."""

    time_s: float  # on the clock of the points
    R_WL: Array
    p_WL: Array
    velocity_W: Array
    rate_L: Array


class Estimate(NamedTuple):
    """What the odometry knows after a scan.

    Attributes:
        pose: At the scan's end.
        local_covariance: (9, 9) Of the attitude, position and velocity, against the map nearby.
        covariance_m2: (3, 3) Of the position against the start, with the drift and the error of the vertical.
        health: How well the pose is fixed.
        R_ML: The attitude in the map's frame M, which is rigid, and within a degree or so of level.
        p_ML: The position there.
        R_WM: What levels M, by the present estimate of gravity. The last is the best for a whole map.
        force_bias_mps2: The accelerometer's estimated bias.
        force_bias_deviation_mps2: Its deviation on each axis, which falls only as the lidar is turned.
    """

    pose: Pose
    local_covariance: Array
    covariance_m2: Array
    health: OdometryHealth
    R_ML: Array
    p_ML: Array
    R_WM: Array
    force_bias_mps2: Array
    force_bias_deviation_mps2: Array


class LidarOdometry:
    """Tightly coupled lidar-inertial odometry. It owns no clock or socket, and starts at any tilt.

    Args:
        nearest_m: Returns from nearer than this are dropped, as they may be from the aircraft or whoever carries it.
        wait_s: How far the IMU may run ahead of the points before a scan ends without them.
        force_bias_mps2: The accelerometer's bias, if it was calibrated. It makes the vertical more exact.
        ahead_L: The direction, such as the aircraft's nose, under which the x axis of frame W lies at the start.
    """

    def __init__(
        self, nearest_m: float, wait_s: float, force_bias_mps2: Vector | None = None, ahead_L: Vector = (1.0, 0.0, 0.0)
    ) -> None:
        self._nearest_m, self._wait_s, self._force_bias, self._ahead_L = nearest_m, wait_s, force_bias_mps2, ahead_L
        self._readings = np.empty((0, READING_SIZE))  # from the one at the state's time on
        self._points: list[tuple[Array, Array]] = []
        self._state, self._covariance = np.empty(0), np.zeros((inertial.ERROR_SIZE, inertial.ERROR_SIZE))
        self._surfaces, self._scans, self._watch = empty_surfaces(), 0, HealthWatch()

    @property
    def newest_s(self) -> float:
        """The stamp of the newest IMU reading, or NaN before the first."""
        return float(self._readings[-1, 0]) if len(self._readings) else math.nan

    def add_imu(self, times_s: Array, rates_radps: Array, forces_mps2: Array) -> None:
        """Take IMU readings (n,), (n, 3) and (n, 3). Those that are damaged, repeated or out of order are dropped."""
        readings = np.column_stack([times_s, rates_radps, forces_mps2])
        readings = readings[(np.abs(readings[:, 1:]) < _MAX_READING).all(axis=1) & np.isfinite(readings[:, 0])]
        kept, newest_s = list[int](), self.newest_s
        for k, time_s in enumerate(readings[:, 0].tolist()):
            if abs(time_s - newest_s) > _STEP_S:
                self._resume_at(readings[k])
                kept, newest_s = [], time_s
            elif not time_s <= newest_s:
                kept.append(k)
                newest_s = time_s
        self._readings = np.concatenate([self._readings, readings[kept]])

    def add_points(self, points_L: Array, times_s: Array) -> None:
        """Take points (n, 3) in metres in the lidar's frame, and their times (n,) on the IMU's clock."""
        if len(times_s):
            self._points.append((np.asarray(points_L, float), np.asarray(times_s, float)))
        while sum(len(times) for _, times in self._points[1:]) > _MAX_WAITING:
            del self._points[0]

    def estimates(self) -> Iterator[Estimate]:
        """Yield an estimate for each scan that the readings and the points so far complete."""
        if not self._state.size and len(self._readings) >= _LEVELLING_READINGS:
            self._start()
        while self._state.size:
            times_s = self._readings[:, 0]
            if (end := int(np.searchsorted(times_s, times_s[0] + SCAN_S - 0.002))) == len(times_s):
                return
            has_points = bool(self._points) and self._points[-1][1].max() >= times_s[end]
            if not has_points and times_s[-1] < times_s[end] + self._wait_s:
                return
            readings, self._readings = self._readings[: end + 1], self._readings[end:]
            yield self._advance(readings, *self._take_points(times_s[0], times_s[end]))

    def newest_pose(self) -> Pose:
        """Return the pose at the newest reading, carried on from the last estimate by the IMU alone."""
        return self._pose(inertial.propagated(self._state, self._readings)[-1], self._readings[-1, 0])[0]

    def last_scan_M(self) -> Array:
        """Return all the points of the last estimate's scan, deskewed, in frame M."""
        points_L, times_s, states, states_s, error = self._last
        is_far = (points_L**2).sum(axis=1) > self._nearest_m**2
        return moved(deskewed(points_L[is_far], times_s[is_far], states, states_s), states[-1, POSITION_XYZ], error)

    def _start(self) -> None:
        self._state = state = np.zeros(inertial.FILTER_SIZE)
        state[inertial.FORCE_BIAS : inertial.GRAVITY_XY] = bias = self._force_bias or (0.0, 0.0, 0.0)
        first = self._readings[:_LEVELLING_READINGS]
        if inertial.is_at_rest(first):  # or the bias would turn the first scan, and with it the whole map
            state[inertial.RATE_BIAS : inertial.FORCE_BIAS] = first[:, inertial.RATE : FORCE].mean(axis=0)
        x, y, z = first[:, FORCE:].mean(axis=0) - bias
        roll, pitch = math.atan2(y, z), math.atan2(-x, math.hypot(y, z))
        pitched, rolled = (
            (math.cos(pitch / 2), 0.0, math.sin(pitch / 2), 0.0),
            (math.cos(roll / 2), math.sin(roll / 2), 0.0, 0.0),
        )
        state[ATTITUDE_WXYZ] = multiply(pitched, rolled)
        self._covariance = inertial.starting_covariance(first, self._force_bias is not None)
        R_ML = matrix_of(state[ATTITUDE:])
        is_upright = abs(R_ML[2] @ self._ahead_L) > _UPRIGHT_COSINE
        self._level = LevelFrame(R_ML @ IMU_POSITION_M, np.eye(3)[0] if is_upright else R_ML @ self._ahead_L)

    def _resume_at(self, reading: Array) -> None:
        """After a gap or a step of the clock, carry on from the last pose, which may be far off by now."""
        self._readings = reading[None]
        self._covariance[D_VELOCITY:D_LAG, D_VELOCITY:D_LAG] += _UNKNOWN_MPS**2 * np.eye(3)
        self._covariance[D_POSITION:D_VELOCITY, D_POSITION:D_VELOCITY] += (_UNKNOWN_MPS * SCAN_S) ** 2 * np.eye(3)

    def _take_points(self, start_s: float, end_s: float) -> tuple[Array, Array]:
        """Return the points of this scan. Later ones go on waiting, unless they are too late to be on this clock."""
        if not self._points:
            return np.empty((0, 3)), np.empty(0)
        points_L, times_s = (np.concatenate(part) for part in zip(*self._points, strict=True))
        is_later = (times_s > end_s) & (times_s < self._readings[-1, 0] + _STEP_S + self._wait_s)
        is_own = (times_s <= end_s) & (times_s > start_s - 0.02)
        self._points = [(points_L.compress(is_later, axis=0), times_s[is_later])] if is_later.any() else []
        return points_L.compress(is_own, axis=0), times_s[is_own]

    def _advance(self, readings: Array, points_L: Array, times_s: Array) -> Estimate:
        states, states_s = inertial.propagated(self._state, readings), readings[:, 0].copy()
        is_saturated = inertial.saturated(readings)
        self._covariance = inertial.propagated_covariance(self._covariance, states, readings, is_saturated)
        chosen, centre_M = thinned(points_L, self._nearest_m, _POINTS), states[-1, POSITION_XYZ]
        scan = deskewed(points_L.take(chosen, axis=0), times_s[chosen], states, states_s)
        error, evidence = self._register(scan, centre_M)
        self._state = state = inertial.corrected(states[-1], error)
        if self._scans < _RESTARTED_SCANS and np.linalg.norm(error[D_VELOCITY:D_LAG]) > _MOVING_MPS:
            self._surfaces = empty_surfaces()  # its scans were deskewed with a wrong velocity
        add_points(self._surfaces, moved(scan, centre_M, error), self._scans)
        self._scans += bool(len(chosen))
        self._last = points_L, times_s, states, states_s, error
        self._level.follow(state, self._covariance)

        local = self._covariance[:D_LAG, :D_LAG].copy()
        deviation_m = math.sqrt(np.linalg.eigvalsh(local[D_POSITION:D_VELOCITY, D_POSITION:D_VELOCITY])[-1])
        health = self._watch.after(len(chosen), evidence.support, float(is_saturated.mean()), deviation_m)
        (pose, R_ML, p_ML), level = self._pose(state, states_s[-1]), self._level
        bias = state[inertial.FORCE_BIAS : inertial.GRAVITY_XY].copy()
        bias_deviation = np.sqrt(self._covariance.diagonal()[inertial.D_FORCE_BIAS : inertial.D_GRAVITY])
        return Estimate(pose, local, level.covariance_m2, health, R_ML, p_ML, level.R_WM, bias, bias_deviation)

    def _register(self, scan: Deskewed, centre_M: Array) -> tuple[Array, Evidence]:
        """Return the state's estimated error, by Gauss-Newton steps with new matches. It updates the covariance."""
        prior, error, identity = self._covariance, np.zeros(inertial.ERROR_SIZE), np.eye(MEASURED)
        variances = prior.diagonal()
        spread = np.array([variances[D_POSITION:D_VELOCITY].max(), variances[:D_POSITION].max()])
        fewest = _FEWEST_ADRIFT if spread[0] > _ADRIFT_M**2 and self._scans > _RESTARTED_SCANS else _FEWEST
        for _ in range(_ITERATIONS):
            evidence = evidence_of(
                self._surfaces, self._scans, scan, centre_M, error, Expected(spread[0], spread[1], fewest)
            )
            kept = _without_drifting(prior, sum(points < fewest for points in evidence.support[:2]))
            information = kept @ evidence.information @ kept
            pull = kept @ evidence.pull + information @ error[:MEASURED]
            total = prior[:MEASURED, :MEASURED] + _SHARED_ERROR
            solved = np.linalg.solve(identity + information @ total, np.column_stack([information, pull]))
            step, error = prior[:, :MEASURED] @ solved[:, -1] - error, prior[:, :MEASURED] @ solved[:, -1]
            if (moved_m := math.hypot(*step[D_POSITION:D_VELOCITY], *10 * step[:D_POSITION])) < _SETTLED_M:
                break
            spread = np.minimum(spread, (moved_m**2, (moved_m / 10) ** 2))
        posterior = prior - prior[:, :MEASURED] @ solved[:, :-1] @ prior[:MEASURED]
        self._covariance = (posterior + posterior.T) / 2
        return error, evidence

    def _pose(self, state: Array, time_s: float) -> tuple[Pose, Array, Array]:
        """Return the lidar's pose in W, and its attitude and position in M, given the IMU's state at an IMU stamp."""
        R_ML, rate_L, R_WM = matrix_of(state[ATTITUDE:]), state[BODY_RATE:STATE_SIZE].copy(), self._level.R_WM
        p_ML = state[POSITION_XYZ] - R_ML @ IMU_POSITION_M
        velocity_M = state[VELOCITY_XYZ] - R_ML @ cross(tuple(rate_L), IMU_POSITION_M)
        p_WL = self._level.position_W + R_WM @ (p_ML - self._state[POSITION_XYZ])
        return Pose(float(time_s - state[inertial.LAG]), R_WM @ R_ML, p_WL, R_WM @ velocity_M, rate_L), R_ML, p_ML


def _without_drifting(covariance: Array, count: int) -> Array:
    """Return the projection that leaves out the position along its `count` least certain directions.

    Where no plane fixes those, the map drifts along with the pose. The slight tilt of the planes would seem to.
    """
    projection, positions = np.eye(MEASURED), slice(D_POSITION, D_VELOCITY)
    if count:
        drifting = np.linalg.eigh(covariance[positions, positions])[1][:, -count:]
        projection[positions, positions] -= drifting @ drifting.T
    return projection

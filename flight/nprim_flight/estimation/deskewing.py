"""Deskewing: from a Mid-360's packets and the aircraft's poses to scans, on the aircraft and in every simulator.

A scan takes a tenth of a second, in which the aircraft moves and turns. So each point is placed in the world with the
pose interpolated to its own time, and then expressed in the sensor's frame at the end of the scan.
"""

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, BODY_RATE, POSITION_XYZ
from nprim_flight.core.clock import ClockOffset
from nprim_flight.drivers.livox.mount import mount_of
from nprim_flight.drivers.livox.packets import IMU, POINTS_PER_S, Packets, decode_imu, decode_points, parse_packets
from nprim_flight.estimation.mount_check import MountCheck, MountEvidence
from nprim_flight.mapping.false_returns import FalseReturnFilter
from nprim_flight.mapping.field_of_view import FieldOfView, count_in_view, sensor_pose
from nprim_flight.mapping.movers.departure import may_have_left
from nprim_models.core.blocks import as_columns
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import (
    Array,
    Vector,
    columns_of,
    cross,
    dot,
    matrix_of,
    minus,
    plus,
    rotate,
    row_of,
    store_row,
    times,
    unrotate,
    vector_at,
)
from nprim_models.scan import Scan, Sensor

SEEING_RETURNS = 500  # a scan with this many, at any range, shows that the lidar can see
_FEW_RETURNS = 5  # a scan with fewer counts as empty
_LANDMARK_STRIDE = 20  # one return in this many is remembered, to tell a covered lidar from open air
_CLOCK_WINDOW_S = 1.0  # over which the offset of the lidar's clock is estimated
_CLOCK_SLACK_S = 0.05  # a packet stamped this far outside the time since the last poll is out of time
_DUE_SHARE = 0.95  # of a period: poses jitter, and a scan should not wait for one more
_MIN_RAY_SHARE = 0.8  # of a scan's rays must arrive, since lost ones would read as open air
_OWN_BODY_M = 0.06  # returns this far beyond the radius are still the aircraft's own: three times the range noise
_MIN_BUFFER_S = 1.0  # of poses and packets that are kept; at least two scans' worth
_BUFFERED_POSES_PER_S = 100  # the rate of odometry that PX4 is asked for
_BUFFERED_PACKETS_PER_S = 2000  # about the lidar's rate


class LidarHealth(NamedTuple):
    """What the pre-flight checks and the health monitor know of the lidar."""

    scan_s: float = -math.inf  # the time of the newest scan
    returns: int = 0  # in that scan, at any range, without those from the aircraft itself, rain or dust
    covered: bool = False  # whether all that was in view, at any range, has vanished at once
    mount: MountEvidence = MountEvidence()
    packets: tuple[int, int, int] = (0, 0, 0)  # used, damaged, and out of time


class ScanAssembler:
    """Collects packets and poses, and makes deskewed scans of them. It owns no clock or socket.

    Args:
        sensor: The lidar's mount, range and scan rate.
        yaw_deg: How far the lidar is turned to the left about its own axis.
        radius_m: The aircraft's radius. Returns from within it are dropped.

    Attributes:
        returns_W: (n, 3) The returns of the newest scan, at any range, without those from rain or dust. The scan
            itself keeps those, so that a log holds what the lidar measured.
    """

    def __init__(self, sensor: Sensor, yaw_deg: float, radius_m: float) -> None:
        self.returns_W = np.empty((0, 3))
        self._sensor, self._own_body_m, self._period_s = sensor, radius_m + _OWN_BODY_M, 1 / sensor.rate_hz
        self._R_BL, self._p_BL = mount_of(sensor, yaw_deg)
        self._clock = ClockOffset(_CLOCK_WINDOW_S)
        buffer_s = max(_MIN_BUFFER_S, 2 * self._period_s)
        self._poses: deque[Array] = deque(maxlen=round(buffer_s * _BUFFERED_POSES_PER_S))  # time, position, attitude
        self._mount_check = MountCheck(self._R_BL)
        self._waiting: list[Packets] = []
        self._waiting_count, self._max_waiting = 0, buffer_s * _BUFFERED_PACKETS_PER_S
        self._counts: Counter[str] = Counter()
        self._landmarks_W = deque([np.empty((0, 3))], maxlen=2)  # some returns of the last scans that had any
        self._false_returns = FalseReturnFilter(FieldOfView.of(sensor))
        self._covered = False
        self._scan_s = self._end_s = self._polled_s = -math.inf
        self._untimely_since_s = math.inf

    @property
    def health(self) -> LidarHealth:
        """The lidar's health as of the newest scan."""
        counts = self._counts["used"], self._counts["damaged"], self._counts["untimely"]
        return LidarHealth(self._scan_s, len(self.returns_W), self._covered, self._mount_check.evidence, counts)

    def add_pose(self, time_s: float, state: Array) -> None:
        """Take the estimated state at a time on this computer's clock. One that is out of order is ignored."""
        if not self._poses or time_s > self._poses[-1][0]:
            self._poses.append(np.concatenate(((time_s,), state[POSITION_XYZ], state[ATTITUDE_WXYZ])))
            self._mount_check.add_body_rate(time_s, state[BODY_RATE:])

    def forget_poses(self) -> None:
        """Call this after a jump of the estimate, since a scan placed by poses from both sides of it would be torn."""
        self._poses.clear()

    def add_packets(self, now_s: float, datagrams: Sequence[bytes]) -> None:
        """Take the datagrams that arrived since the last call, in any order. Damaged ones are only counted."""
        if now_s - self._untimely_since_s > _CLOCK_SLACK_S:  # the lidar's clock has stepped, as when PTP locks
            self._clock.forget()
            self._waiting, self._waiting_count, self._untimely_since_s = [], 0, math.inf
        packets, offset_s = parse_packets(datagrams), self._clock.offset_s
        self._counts["damaged"] += len(datagrams) - len(packets)
        stamps_s, is_imu = packets.stamps_s, packets.headers["kind"] == IMU
        if is_imu.any():
            for stamp_s, readings in zip(stamps_s[is_imu].tolist(), decode_imu(packets[is_imu]), strict=True):
                self._mount_check.add_imu(stamp_s + offset_s, *readings)

        # Until the offset is known it is NaN, and no packet is out of time.
        earliest_s, latest_s = self._polled_s - _CLOCK_SLACK_S - offset_s, now_s + _CLOCK_SLACK_S - offset_s
        is_untimely = ((stamps_s < earliest_s) | (stamps_s > latest_s)) & ~is_imu
        used = packets[~(is_imu | is_untimely)]
        self._counts["untimely"] += int(np.count_nonzero(is_untimely))
        if len(used) and self._waiting_count < self._max_waiting:
            self._counts["used"] += len(used)
            self._waiting.append(used)
            self._waiting_count += len(used)
            self._clock.add(now_s, float((used.stamps_s + used.durations_s).max()))
            self._untimely_since_s = math.inf
        elif is_untimely.any():
            self._untimely_since_s = min(self._untimely_since_s, now_s)
        self._polled_s = now_s

    def scan(self) -> Scan | None:
        """Return the next scan once the poses have advanced by a period, unless it lost too many packets."""
        is_due = self._poses and self._poses[-1][0] >= self._end_s + _DUE_SHARE * self._period_s
        return self.end_scan() if is_due else None

    def end_scan(self) -> Scan | None:
        """End the present scan at the newest pose, and return it unless it lost too many packets."""
        if len(self._poses) < 2:
            return None
        poses, offset_s = np.array(self._poses), self._clock.offset_s
        elapsed_s, self._end_s = poses[-1, 0] - self._end_s, float(poses[-1, 0])
        packets = self._take_packets(max(poses[0, 0], self._end_s - 2 * self._period_s), offset_s)
        needed_rays = _MIN_RAY_SHARE * POINTS_PER_S * min(elapsed_s, self._period_s)
        if not packets or packets.headers["count"].sum() < needed_rays:
            return None

        points_L, stamps_s = decode_points(packets)
        points_W, times_s, squared_m2 = _deskew(
            points_L, stamps_s + offset_s, poses, self._R_BL, self._p_BL, self._own_body_m
        )
        R_WB, p_WB = matrix_of(poses[-1, 4:]), poses[-1, 1:4].copy()
        R_WS, p_WS = self._sensor.pose(R_WB, p_WB)
        false, _ = self._false_returns.find(as_columns(points_W, tuple(p_WS.tolist())), sensor_pose(np.eye(3), p_WS))
        self.returns_W = np.delete(points_W, false, axis=0) if len(false) else points_W
        self._scan_s, returns = self._end_s, len(self.returns_W)
        if returns >= _FEW_RETURNS:
            self._landmarks_W.append(self.returns_W[::_LANDMARK_STRIDE])
        self._covered = returns < _FEW_RETURNS and (self._covered or self._expects_returns(poses))
        is_near, is_tracked = squared_m2 <= self._sensor.range_m**2, squared_m2 <= self._sensor.tracked_within_m**2
        near = _in_sensor_frame(points_W, times_s, is_near, R_WS, p_WS)
        distant = _in_sensor_frame(points_W, times_s, is_tracked & ~is_near, R_WS, p_WS)
        far_returns = len(points_W) - len(near[0])
        return Scan(self._sensor, self._scan_s, R_WB, p_WB, *near, far_returns=far_returns, distant=distant)

    def _take_packets(self, oldest_s: float, offset_s: float) -> Packets | None:
        """Return the present scan's packets in order and without duplicates. Later ones go on waiting."""
        if not self._waiting:
            return None
        waiting = Packets.joined(self._waiting)
        stamps_s, rows = np.unique(waiting.stamps_s, return_index=True)
        times_s = stamps_s + offset_s
        later = waiting[rows[times_s > self._end_s]]
        self._waiting, self._waiting_count = [later] if len(later) else [], len(later)
        return waiting[rows[(times_s >= oldest_s) & (times_s <= self._end_s)]]

    def _expects_returns(self, poses: Array) -> bool:
        """Whether many earlier returns stayed in view all through the scan. Pitching over open ground can empty one."""
        view, landmarks_W = FieldOfView.of(self._sensor)._replace(range_m=math.inf), np.concatenate(self._landmarks_W)
        counts = []
        for pose in poses[poses[:, 0] >= self._end_s - self._period_s]:
            R_WS, p_WS = self._sensor.pose(matrix_of(pose[4:]), pose[1:4])
            counts.append(count_in_view(view, sensor_pose(R_WS, p_WS), landmarks_W))
        is_expected = _LANDMARK_STRIDE * min(counts) >= SEEING_RETURNS
        return is_expected and not may_have_left(view, sensor_pose(R_WS, p_WS), self._landmarks_W[-1])


class _Span(NamedTuple):
    """The linear interpolation between two consecutive poses. The attitude is the quaternion (w, v), not normalised."""

    start_s: float
    end_s: float
    position: Vector
    velocity: Vector
    w: float
    w_rate: float
    v: Vector
    v_rate: Vector


@compiled
def _span_around(poses: Array, time_s: float) -> _Span:
    after = min(max(int(np.searchsorted(poses[:, 0], time_s)), 1), len(poses) - 1)
    first, second = poses[after - 1], poses[after]
    per_s, position, w, v = 1 / (second[0] - first[0]), vector_at(first, 1), first[4], vector_at(first, 5)
    sign = math.copysign(1.0, w * second[4] + dot(v, vector_at(second, 5)))  # q and -q are one attitude
    w_rate, v_rate = per_s * (sign * second[4] - w), times(per_s, minus(times(sign, vector_at(second, 5)), v))
    return _Span(
        first[0], second[0], position, times(per_s, minus(vector_at(second, 1), position)), w, w_rate, v, v_rate
    )


@compiled
def _deskew(
    points_L: Array, times_s: Array, poses: Array, R_BL: Array, p_BL: Array, own_body_m: float
) -> tuple[Array, Array, Array]:
    """Place each point beyond the aircraft's own body in the world, by the pose interpolated to its time.

    Returns those points, their times, and the squares of their distances from the body.
    """
    points_W, kept_s, squared_m2 = np.empty_like(points_L), np.empty_like(times_s), np.empty_like(times_s)
    mount_axes, mount_position = columns_of(R_BL), vector_at(p_BL, 0)
    count, span = 0, _span_around(poses, poses[0, 0])
    for i in range(len(points_L)):
        point_B, time_s = plus(mount_position, 1.0, rotate(mount_axes, row_of(points_L, i))), times_s[i]
        if dot(point_B, point_B) <= own_body_m**2:
            continue
        clamped_s = min(max(time_s, poses[0, 0]), poses[-1, 0])
        if not span.start_s <= clamped_s <= span.end_s:
            span = _span_around(poses, clamped_s)
        elapsed_s = clamped_s - span.start_s
        w, v = span.w + elapsed_s * span.w_rate, plus(span.v, elapsed_s, span.v_rate)
        across = cross(v, point_B)
        rotated = plus(point_B, 2 / (w * w + dot(v, v)), plus(cross(v, across), w, across))
        store_row(points_W, count, plus(plus(rotated, 1.0, span.position), elapsed_s, span.velocity))
        kept_s[count], squared_m2[count] = time_s, dot(point_B, point_B)
        count += 1
    return points_W[:count], kept_s[:count], squared_m2[:count]


@compiled
def _in_sensor_frame(points_W: Array, times_s: Array, chosen: Array, R_WS: Array, p_WS: Array) -> tuple[Array, Array]:
    """Return the chosen points and their times. The points are rounded to single precision, as the log keeps them."""
    points_S, kept_s = np.empty((chosen.sum(), 3)), np.empty(chosen.sum())
    axes, origin, count = columns_of(R_WS), vector_at(p_WS, 0), 0
    for i in range(len(points_W)):
        if chosen[i]:
            x, y, z = unrotate(axes, minus(row_of(points_W, i), origin))
            points_S[count, 0], points_S[count, 1], points_S[count, 2] = np.float32(x), np.float32(y), np.float32(z)
            kept_s[count] = times_s[i]
            count += 1
    return points_S, kept_s

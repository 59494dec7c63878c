"""Packets and poses in, scans out. Each point is placed with the pose at its own time. It owns no clock."""

import math
from collections import Counter, deque
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE_WXYZ, BODY_RATE, POSITION_XYZ
from nprim_flight.core.clock import ClockOffset
from nprim_flight.drivers.livox.packets import IMU, POINTS_PER_S, Packet, decode_imu, decode_points, parse_packet
from nprim_flight.estimation.mount_check import MountCheck, MountEvidence
from nprim_flight.mapping.field_of_view import FieldOfView, count_in_view, sensor_pose
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, axes_of, matrix_of, norm, plus, rotate, row_of, store, vector_at
from nprim_models.scan import Scan, Sensor

SEEING_RETURNS = 500  # in a scan, at any range
_FEW_RETURNS, _SAMPLE = 5, 20
_CLOCK_WINDOW_S, _CLOCK_SLACK_S = 1.0, 0.05
_MIN_SHARE = 0.8  # of a scan's rays: those that were lost would otherwise read as open air
_OWN_BODY_M = 0.06  # beyond the radius: three times the range noise
_MAX_WAITING, _POSES = 2000, 100


class LidarHealth(NamedTuple):
    scan_s: float = -math.inf  # of the newest scan
    returns: int = 0  # in it, at any range, beside the aircraft's own
    covered: bool = False  # what was in view at any range has vanished, all at once
    mount: MountEvidence = MountEvidence()
    packets: tuple[int, int, int] = (0, 0, 0)  # used, damaged, and out of time


class ScanAssembler:
    def __init__(self, sensor: Sensor, yaw_deg: float, radius_m: float) -> None:
        self.returns_W = np.empty((0, 3))  # of the newest scan, at any range
        self._sensor, self._own_body_m = sensor, radius_m + _OWN_BODY_M
        cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
        R_BS, self._p_BS = sensor.pose(np.eye(3), np.zeros(3))
        self._R_BL = R_BS @ np.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
        self._clock = ClockOffset(_CLOCK_WINDOW_S)
        self._poses: deque[Array] = deque(maxlen=_POSES)  # time, position, attitude
        self._mount_check = MountCheck(self._R_BL)
        self._waiting: dict[float, Packet] = {}  # by stamp, which also drops duplicates
        self._counts: Counter[str] = Counter()
        self._landmarks_W = deque([np.empty((0, 3))], maxlen=2)  # some returns of the last scans that had any
        self._covered = False
        self._scan_s = self._cut_s = self._polled_s = -math.inf
        self._doubted_since_s = math.inf

    @property
    def health(self) -> LidarHealth:
        counts = self._counts["used"], self._counts["damaged"], self._counts["untimely"]
        return LidarHealth(self._scan_s, len(self.returns_W), self._covered, self._mount_check.evidence, counts)

    def add_pose(self, time_s: float, state: Array) -> None:
        if not self._poses or time_s > self._poses[-1][0]:
            self._poses.append(np.array([time_s, *state[POSITION_XYZ], *state[ATTITUDE_WXYZ]]))
            self._mount_check.add_body_rate(time_s, state[BODY_RATE:])

    def forget_poses(self) -> None:
        """After a jump of the estimate: a scan placed by poses from both sides of it would be torn."""
        self._poses.clear()

    def add_packets(self, now_s: float, datagrams: Iterable[bytes]) -> None:
        """Those that came since the last call, in any order."""
        if now_s - self._doubted_since_s > _CLOCK_SLACK_S:  # the lidar's clock has stepped, as when PTP locks
            self._clock.forget()
            self._waiting.clear()
            self._doubted_since_s = math.inf
        offset_s = self._clock.offset_s
        earliest_s, latest_s = self._polled_s - _CLOCK_SLACK_S - offset_s, now_s + _CLOCK_SLACK_S - offset_s
        ends_s, doubted = [], False
        for packet in map(parse_packet, datagrams):
            if packet is None:
                self._counts["damaged"] += 1
            elif packet.kind == IMU:
                self._mount_check.add_imu(packet.stamp_s + offset_s, *decode_imu(packet))
            elif packet.stamp_s < earliest_s or packet.stamp_s > latest_s:  # never, while the offset is NaN
                self._counts["untimely"] += 1
                doubted = True
            elif len(self._waiting) < _MAX_WAITING:
                self._counts["used"] += 1
                self._waiting[packet.stamp_s] = packet
                ends_s.append(packet.stamp_s + packet.duration_s)
        if ends_s:
            self._clock.add(now_s, max(ends_s))
            self._doubted_since_s = math.inf
        elif doubted:
            self._doubted_since_s = min(self._doubted_since_s, now_s)
        self._polled_s = now_s

    def scan(self) -> Scan | None:
        """The next scan, once the poses have moved on by a period. One that lost too many packets is dropped."""
        period_s = 1 / self._sensor.rate_hz
        if len(self._poses) < 2 or self._poses[-1][0] < self._cut_s + 0.95 * period_s:
            return None
        poses, offset_s = np.array(self._poses), self._clock.offset_s
        elapsed_s, self._cut_s = poses[-1, 0] - self._cut_s, float(poses[-1, 0])
        ready = [self._waiting.pop(stamp) for stamp in sorted(self._waiting) if stamp + offset_s <= self._cut_s]
        ready = [
            packet for packet in ready if packet.stamp_s + offset_s >= max(poses[0, 0], self._cut_s - 2 * period_s)
        ]
        if sum(packet.points for packet in ready) < _MIN_SHARE * POINTS_PER_S * min(elapsed_s, period_s):
            return None

        parts = [decode_points(list(packets)) for _, packets in groupby(ready, lambda packet: packet.kind)]
        points_L, stamps_s = (np.concatenate(part) for part in zip(*parts, strict=True))
        points_B = points_L @ self._R_BL.T + self._p_BS
        self.returns_W, times_s, ranges_m = _place(points_B, stamps_s + offset_s, poses, self._own_body_m)
        self._scan_s, returns, in_range = self._cut_s, len(ranges_m), np.flatnonzero(ranges_m <= self._sensor.range_m)
        points_W, times_s = self.returns_W[in_range], times_s[in_range]
        if returns >= _FEW_RETURNS:
            self._landmarks_W.append(self.returns_W[::_SAMPLE])
        self._covered = returns < _FEW_RETURNS and (self._covered or self._expects_returns(poses))
        R_WB, p_WB = matrix_of(poses[-1, 4:]), poses[-1, 1:4].copy()
        R_WS, p_WS = self._sensor.pose(R_WB, p_WB)
        points_S = ((points_W - p_WS) @ R_WS).astype(np.float32).astype(float)  # as the log keeps them
        return Scan(self._sensor, self._scan_s, R_WB, p_WB, points_S, times_s, None, returns - len(points_S))

    def _expects_returns(self, poses: Array) -> bool:
        """Over open ground, pitching alone can empty a scan. So it asks what stayed in view for the whole sweep."""
        window, landmarks_W = FieldOfView.of(self._sensor)._replace(range_m=math.inf), np.concatenate(self._landmarks_W)
        counts = []
        for pose in poses[poses[:, 0] >= self._cut_s - 1 / self._sensor.rate_hz]:
            R_WS, p_WS = self._sensor.pose(matrix_of(pose[4:]), pose[1:4])
            counts.append(count_in_view(window, sensor_pose(R_WS, p_WS), landmarks_W))
        return _SAMPLE * min(counts) >= SEEING_RETURNS


@compiled
def _place(points_B: Array, times_s: Array, poses: Array, own_body_m: float) -> tuple[Array, Array, Array]:
    """The points beyond the aircraft's own body, in the world, with their times and their ranges."""
    points_W, kept_s, ranges_m, q = np.empty_like(points_B), np.empty_like(times_s), np.empty_like(times_s), np.empty(4)
    count = 0
    for i in range(len(points_B)):
        point = row_of(points_B, i)
        if norm(point) > own_body_m:
            after = min(max(np.searchsorted(poses[:, 0], times_s[i]), 1), len(poses) - 1)
            one, other = poses[after - 1], poses[after]
            share = min(max((times_s[i] - one[0]) / (other[0] - one[0]), 0.0), 1.0)
            sign = math.copysign(1.0, one[4] * other[4] + one[5] * other[5] + one[6] * other[6] + one[7] * other[7])
            for part in range(4):
                q[part] = (1 - share) * one[4 + part] + share * sign * other[4 + part]
            q /= math.sqrt(q[0] ** 2 + q[1] ** 2 + q[2] ** 2 + q[3] ** 2)
            turned = plus(rotate(axes_of(q), point), 1 - share, vector_at(one, 1))
            store(points_W[count], 0, plus(turned, share, vector_at(other, 1)))
            kept_s[count], ranges_m[count] = times_s[i], norm(point)
            count += 1
    return points_W[:count], kept_s[:count], ranges_m[:count]

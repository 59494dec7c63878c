"""The second pass through a recording: its points and IMU readings go through the odometry in the order of time."""

import heapq
from collections.abc import Iterator
from itertools import count

import numpy as np

from nprim_flight.estimation.odometry.odometry import Estimate, LidarOdometry
from nprim_models.core.geometry import Array
from nprim_orchestrator.recordings.contents import Points, ReadingLog
from nprim_orchestrator.recordings.formats import read_recording
from nprim_orchestrator.recordings.inspection import Inspected
from nprim_orchestrator.recordings.point_clouds import LONGEST_CLOUD_S

NEAREST_M = 1.0  # nearer returns are from the aircraft, or from whoever carries it
_FARTHEST_M = 500.0  # no lidar's return is from farther, so it is damaged
_DAMAGED = f"some points are over {_FARTHEST_M:g} m away, so they are damaged, and were skipped"
_WAITING_POINTS = 600_000  # 3 s of a Mid-360's: clouds that are out of order by less are sorted
_READINGS_AT_ONCE = 20  # a scan's, since the odometry drops those that are waiting when it meets a gap


def play(recording: Inspected) -> Iterator[tuple[Estimate, Array]]:
    """Yield the estimate after each scan, and the scan's deskewed points in frame M. It may add to the notes."""
    installation, readings, given = recording.installation, recording.readings, 0
    odometry = LidarOdometry(NEAREST_M, 0.0, installation.accelerometer_bias_mps2, installation.ahead_L)

    def run_to(time_s: float) -> Iterator[tuple[Estimate, Array]]:
        nonlocal given
        due = int(np.searchsorted(readings[:, 0], time_s))
        while given < due:
            rows = readings[given : min(given + _READINGS_AT_ONCE, due)]
            odometry.add_imu(rows[:, 0], rows[:, 1:4], rows[:, 4:])
            given += len(rows)
            for estimate in odometry.estimates():
                yield estimate, odometry.last_scan_M()

    for start_s, points_L, times_s in _in_time_order(_clouds(recording)):
        yield from run_to(start_s)  # no scan ends before all of its points have been given
        odometry.add_points(points_L, times_s)
    yield from run_to(np.inf)


def _clouds(recording: Inspected) -> Iterator[tuple[Array, Array]]:
    """Yield the lidar's points and their times, less those whose place or time is damaged."""
    first_s, last_s = recording.readings[[0, -1], 0]
    for cloud in read_recording(recording.path, ReadingLog()):
        if isinstance(cloud, Points) and cloud.source == recording.lidar and len(cloud.times_s):
            times_s = cloud.times_s + recording.uses_header_clock * cloud.to_header_s
            is_sound = np.einsum("ij,ij->i", cloud.points_L, cloud.points_L) < _FARTHEST_M**2
            if not is_sound.all() and _DAMAGED not in recording.notes:
                recording.notes.append(_DAMAGED)
            is_sound &= (times_s >= first_s) & (times_s <= last_s)
            is_sound &= np.abs(times_s - np.median(times_s[::16])) < LONGEST_CLOUD_S
            if is_sound.any():
                yield cloud.points_L.compress(is_sound, axis=0), times_s[is_sound]


def _in_time_order(clouds: Iterator[tuple[Array, Array]]) -> Iterator[tuple[float, Array, Array]]:
    """Yield each cloud with its start. One that is repeated or comes too late is dropped."""
    heap: list[tuple[float, int, Array, Array]] = []
    waiting, newest_s = 0, -np.inf
    for number in count():
        if cloud := next(clouds, None):
            heapq.heappush(heap, (float(cloud[1].min()), number, *cloud))
            waiting += len(cloud[1])
        while heap and (waiting > _WAITING_POINTS or not cloud):
            start_s, _, points_L, times_s = heapq.heappop(heap)
            waiting -= len(times_s)
            if start_s > newest_s:
                newest_s = start_s
                yield start_s, points_L, times_s
        if not cloud:
            return

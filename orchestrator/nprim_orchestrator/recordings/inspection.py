"""The first pass through a recording: it chooses the lidar and its IMU, checks them, and keeps the IMU's readings.

With all of those at hand, the second pass needs no particular order between the IMU's messages and the clouds.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from nprim_flight.log.recording import Installation
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, unknown_name
from nprim_orchestrator.recordings import plausibility
from nprim_orchestrator.recordings.contents import Points, ReadingLog, Readings
from nprim_orchestrator.recordings.formats import read_recording
from nprim_orchestrator.recordings.plausibility import COUNT, END, SHORTEST_S, START, TO_HEADER

_EARLY_CLOUDS = 200  # after which the units are checked, so that a long recording need not be read to be refused
_SAMPLE = 200  # points of a cloud, by which its range is judged
_MAX_READING = 1e6  # in any unit; more is damage
_STRAY_SHARE = 0.01  # of the largest source's points; one with fewer is no lidar, but a damaged address or the like
_GAP_S = 0.25  # in the readings or the points, from which it is reported
_MAX_GAPS = 5  # that are listed


class Inspected(NamedTuple):
    """A recording that can be mapped.

    Attributes:
        path: Its file or folder.
        lidar: The source of its points.
        readings: The IMU's, in SI units and in the order of time, from the first point to the last.
        uses_header_clock: Whether the IMU is on the clock of the clouds' headers, and not that of their points.
        installation: As the recording states it.
        notes: On what is damaged or missing.
    """

    path: Path
    lidar: str
    readings: Array
    uses_header_clock: bool
    installation: Installation
    notes: list[str]


def inspect(path: Path, lidar: str | None, imu: str | None, advance: Callable[[float], None]) -> Inspected:
    """Read a recording through, and raise `InputError` with the cause if it cannot be mapped.

    Args:
        path: Its file or folder.
        lidar: The topic or the address to use, if there are several.
        imu: Likewise.
        advance: Is called with each number of bytes that is read.
    """
    log, found = ReadingLog(advance), _Sources()
    try:
        for content in read_recording(path, log):
            if isinstance(content, Readings):
                found.readings[content.source].frombytes(content.rows.tobytes())
            elif not isinstance(content, Points):
                found.unusable[content.source] = content.reason
            elif len(content.times_s):
                (clouds := found.clouds[content.source]).append(_summary(content))
                if len(clouds) == _EARLY_CLOUDS and lidar in (None, content.source):
                    plausibility.require_metres_and_times(found.lidar(lidar), np.array(clouds))
        return _checked(path, found, lidar := found.lidar(lidar), found.imu(imu, lidar), log)
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError("; ".join([f"{path}: {error}", *log.notes])) from None


class _Sources:
    """What each topic or sender has given."""

    def __init__(self) -> None:
        self.clouds: dict[str, list[tuple[float, ...]]] = defaultdict(list)
        self.readings: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.unusable: dict[str, str] = {}

    def lidar(self, wanted: str | None) -> str:
        if self.unusable and (wanted in self.unusable.keys() - self.clouds.keys() or not self.clouds):
            source = wanted if wanted in self.unusable else min(self.unusable)
            raise InputError(f"{source} {self.unusable[source]}, so its scans cannot be deskewed")
        if not self.clouds:
            raise InputError("it holds no lidar points")
        counts = {source: sum(cloud[COUNT] for cloud in clouds) for source, clouds in self.clouds.items()}
        real = [source for source, count in counts.items() if count > _STRAY_SHARE * max(counts.values())]
        return _chosen("lidar", wanted, self.clouds if wanted else real)

    def imu(self, wanted: str | None, lidar: str) -> str:
        if not self.readings:
            raise InputError("it has no IMU readings, and the odometry needs them; record the lidar's IMU too")
        if not wanted and lidar.replace("lidar", "imu") in self.readings:  # one sender, or the names of Livox's driver
            return lidar.replace("lidar", "imu")
        if not wanted and len(self.clouds) > 1 and all(n.replace("imu", "lidar") in self.clouds for n in self.readings):
            raise InputError(f"it has no IMU readings of {lidar}, only those of {', '.join(self.readings)}")
        beside = [name for name in self.readings if PurePosixPath(name).parts[:2] == PurePosixPath(lidar).parts[:2]]
        return _chosen("IMU", wanted, self.readings if wanted or not beside else beside)


def _chosen(kind: str, wanted: str | None, names: Collection[str]) -> str:
    if wanted and wanted not in names:
        raise unknown_name(kind, wanted, sorted(names))
    if not wanted and len(names) > 1:
        raise InputError(f"it has several {kind}s; choose one with --{kind.lower()}: {', '.join(sorted(names))}")
    return wanted or next(iter(names))


def _summary(cloud: Points) -> tuple[float, ...]:
    sample = slice(None, None, 1 + len(cloud.times_s) // _SAMPLE)
    times_s, ranges_m = np.sort(cloud.times_s[sample]), np.linalg.norm(cloud.points_L[sample], axis=1)
    if len(near_s := times_s[np.abs(times_s - times_s[len(times_s) // 2]) < plausibility.STEP_S]) > len(times_s) * 0.8:
        times_s = near_s  # the rest are damaged
    return times_s[0], times_s[-1], len(cloud.times_s), np.median(ranges_m), cloud.to_header_s


def _checked(path: Path, found: _Sources, lidar: str, imu: str, log: ReadingLog) -> Inspected:
    clouds, readings = np.array(found.clouds[lidar]), np.frombuffer(found.readings[imu]).reshape(-1, 7)
    plausibility.require_metres_and_times(lidar, clouds)
    readings = plausibility.in_si_units(imu, readings[(np.abs(readings[:, 1:]) < _MAX_READING).all(axis=1)])
    readings, back_s = plausibility.in_time_order(imu, readings)
    times_s, spans_s = readings[:, 0], clouds[:, [START, END]]
    if back_s:
        log.note(f"the clock steps back by {back_s:,.1f} s after {np.ptp(times_s):.1f} s, and the rest was left out")
    if lidar in found.unusable:
        log.note(f"some clouds were skipped, where {lidar} {found.unusable[lidar]}")
    if uses_header_clock := not plausibility.share_a_clock(spans_s[:, 0], spans_s[:, 1], times_s):
        spans_s = spans_s + clouds[:, [TO_HEADER]]
        if not plausibility.share_a_clock(spans_s[:, 0], spans_s[:, 1], times_s):
            raise InputError(
                f"the IMU {imu} is on another clock than {lidar}: its readings run from {times_s[0]:.2f} to "
                f"{times_s[-1]:.2f} s, and the points from {clouds[0, START]:.2f} to {clouds[-1, END]:.2f} s"
            )
    is_among = (spans_s[:, 1] > times_s[0]) & (spans_s[:, 0] < times_s[-1])
    if (lost_s := np.diff(spans_s[~is_among]).sum()) > SHORTEST_S and not back_s:
        log.note(f"{lost_s:.1f} s of points have no IMU readings, and were left out")
    spans_s = np.sort(spans_s[is_among], axis=0)
    readings = readings[(times_s >= spans_s[0, 0]) & (times_s <= spans_s[-1, 1])]
    if not len(readings) or np.ptp(readings[:, 0]) < SHORTEST_S:
        raise InputError(f"it is too short to map, with under {SHORTEST_S:g} s of both points and IMU readings")
    _note_gaps("IMU readings", readings[:-1, 0], readings[1:, 0], readings[0, 0], log)
    _note_gaps("points", spans_s[:-1, 1], spans_s[1:, 0], readings[0, 0], log)
    return Inspected(path, lidar, readings, uses_header_clock, log.installation, list(log.notes))


def _note_gaps(what: str, ends_s: Array, starts_s: Array, first_s: float, log: ReadingLog) -> None:
    if len(gaps := np.flatnonzero(starts_s - ends_s > _GAP_S)):
        places = [f"{starts_s[k] - ends_s[k]:,.1f} s after {ends_s[k] - first_s:,.1f} s" for k in gaps[:_MAX_GAPS]]
        more = f" and {len(gaps) - _MAX_GAPS} more" if len(gaps) > _MAX_GAPS else ""
        log.note(f"the {what} have a gap of {', '.join(places)}{more}; what follows may not line up with the rest")

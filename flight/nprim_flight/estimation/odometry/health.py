"""How well the surroundings and the IMU fix the odometry's pose, and what is wrong if they do not."""

from collections import deque
from enum import IntEnum
from statistics import fmean
from typing import NamedTuple


class Quality(IntEnum):
    """Each level is worse than the one before, and says what an aircraft should do."""

    GOOD = 0
    WEAK = 1  # the pose is still good, with little to spare: slow down
    POOR = 2  # it will soon be bad here: stop, and go back to where it was good
    LOST = 3  # it cannot be trusted, and is no longer sent to PX4


class OdometryHealth(NamedTuple):
    quality: Quality = Quality.GOOD
    cause: str = ""  # one of the names below, unless the quality is good
    deviation_m: float = 0.0  # of the position against the map around it, along its least certain direction


class Support(NamedTuple):
    """How many of a scan's points fix the position along its two least-fixed directions."""

    least: float
    second: float
    is_vertical: bool  # the first of those directions


OPEN_GROUND = "open ground"
CORRIDOR = "a corridor"
NO_GROUND = "no ground in view"
COVERED = "a covered lidar"
SATURATED = "a saturated IMU"
SILENT = "a silent lidar"
STARTING = "it is starting"

_WEAK_POINTS = 25.0  # that fix the least-fixed direction
_POOR_POINTS = 6.0
_FEWEST_RETURNS = 100  # of those that were kept of a scan
_WEAK_SATURATED_SHARE = 0.01  # of the IMU's readings
_POOR_SATURATED_SHARE = 0.05
_POOR_M = 0.08  # a deviation
_LOST_M = 1.0
_SCANS = 10  # over which the evidence is averaged, since one scan's changes with the aircraft's pitch


class HealthWatch:
    """Turns what each scan showed into an `OdometryHealth`."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, ...]] = deque(maxlen=_SCANS)

    def after(self, returns: int, support: Support, saturated: float, deviation_m: float) -> OdometryHealth:
        """Take a scan's returns, their support, the share of saturated readings, and the position's deviation."""
        self._recent.append((*support, saturated))
        if len(self._recent) < _SCANS:
            return OdometryHealth(Quality.LOST, STARTING, deviation_m)
        least, second, vertical, saturated = (fmean(column) for column in zip(*self._recent, strict=True))
        shape = OPEN_GROUND if second < _WEAK_POINTS else NO_GROUND if vertical > 0.5 else CORRIDOR
        troubles = [
            (Quality.POOR if returns < _FEWEST_RETURNS else Quality.GOOD, COVERED),
            (Quality((saturated > _WEAK_SATURATED_SHARE) + (saturated > _POOR_SATURATED_SHARE)), SATURATED),
            (Quality((least < _WEAK_POINTS) + (least < _POOR_POINTS)), shape),
        ]
        quality, cause = max(troubles, key=lambda trouble: trouble[0])
        if not deviation_m < _POOR_M:
            quality, cause = Quality.POOR if deviation_m < _LOST_M else Quality.LOST, cause if quality else shape
        return OdometryHealth(quality, cause if quality else "", deviation_m)

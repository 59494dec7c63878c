"""What the health of our own odometry asks of a flight."""

import math

from nprim_flight.estimation.odometry.health import CORRIDOR, COVERED, NO_GROUND, OPEN_GROUND, OdometryHealth, Quality
from nprim_flight.onboard.faults import Fault, FaultEvent, Notice

SLOW_MPS = 1.5  # the speed limit on weak odometry: a stop from it takes under a metre
_RECOVERY_S = 3.0  # of good odometry, after which that limit is lifted
_TURNED_BACK_S = 1.5  # of good odometry, after which a turn back is over
_SURROUNDINGS = (OPEN_GROUND, CORRIDOR, NO_GROUND)  # the causes that the aircraft can fly away from


def in_words(health: OdometryHealth) -> str:
    """Name the quality and its cause."""
    return f"the lidar odometry is {health.quality.name.lower()}" + f" ({health.cause})" * bool(health.cause)


class OdometryWatch:
    """Follows the reported health. Without a report, as on GPS, it asks for nothing."""

    def __init__(self) -> None:
        self.health, self.is_slowed = OdometryHealth(), False
        self._good_s, self._troubled_s = math.inf, -math.inf  # for how long it has been good, and when it last was not

    def take(self, now_s: float, health: OdometryHealth) -> Notice | None:
        """Take the present health, and return what the operator should be told of it."""
        was_slowed, self.health = self.is_slowed, health
        self._troubled_s = now_s if health.quality else self._troubled_s
        self._good_s = now_s - self._troubled_s
        self.is_slowed = self._good_s < _RECOVERY_S
        if health.quality == Quality.WEAK and not was_slowed:
            return Notice("odometry", f"Keeping under {SLOW_MPS:g} m/s: {in_words(health)}")
        return Notice("odometry", "The lidar odometry is good again") if was_slowed and not self.is_slowed else None

    @property
    def fault_event(self) -> FaultEvent | None:
        """The fault that the present health amounts to, if any."""
        return FaultEvent(Fault.POSE, in_words(self.health)) if self.health.quality >= Quality.POOR else None

    @property
    def can_turn_back(self) -> bool:
        """Whether that fault comes from the surroundings, and the pose is still good enough to leave them."""
        return self.health.quality == Quality.POOR and self.health.cause in _SURROUNDINGS

    @property
    def is_blind(self) -> bool:
        """Whether nothing corrects the IMU any more, so that the position lasts only for seconds."""
        return self.health.quality == Quality.LOST or self.health.cause == COVERED

    @property
    def has_recovered(self) -> bool:
        return self._good_s >= _TURNED_BACK_S

    @property
    def max_mps(self) -> float:
        """The speed limit. There is none on the way out of poor surroundings, where the drift grows with time."""
        return SLOW_MPS if self.is_slowed and not self.can_turn_back else math.inf

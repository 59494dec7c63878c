"""What every reader gives, and what it tells beside that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from nprim_flight.log.recording import Installation
from nprim_models.core.geometry import Array


class Points(NamedTuple):
    """Some returns of a lidar, without misses and doubtful ones."""

    source: str  # a topic, or a sender's address
    points_L: Array
    times_s: Array
    to_header_s: float = 0.0  # what to add to those times to have them on the clock of a ROS message's header


class Readings(NamedTuple):
    """Some readings of an IMU, in whatever units it has."""

    source: str
    rows: Array  # of a time in seconds, an angular rate and a specific force


class Unusable(NamedTuple):
    """A point cloud that odometry cannot use."""

    source: str
    reason: str  # it follows the source's name in a sentence


Content = Points | Readings | Unusable


@dataclass
class ReadingLog:
    """What one reading of a recording has met so far.

    Attributes:
        advance: Is called with each number of bytes that is read.
        notes: On damage, each once, as the keys.
        installation: As the recording states it.
    """

    advance: Callable[[float], None] = lambda _: None
    notes: dict[str, None] = field(default_factory=dict)
    installation: Installation = field(default_factory=Installation)

    def note(self, text: str) -> None:
        self.notes[text] = None

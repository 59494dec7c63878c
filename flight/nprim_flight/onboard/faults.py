"""What can end a flight early, and what is done about each."""

from enum import Enum
from typing import NamedTuple


class Fault(str, Enum):
    """The kinds of fault. docs/flying.md says when each is noticed, and what follows."""

    INTERRUPTED = "interrupted"
    PLANNER = "planner"
    STUCK = "stuck"
    LIDAR = "lidar"
    ODOMETRY = "odometry"
    LINK = "link"
    JUMP = "jump"
    POSE = "pose"
    HEIGHT = "height"
    OFF_TRACK = "off_track"
    FENCE = "fence"
    REMOTE = "remote"
    BATTERY = "battery"
    TAKE_OFF = "take_off"
    NO_GROUND = "no_ground"
    STALLED = "stalled"
    FAILSAFE = "failsafe"
    PILOT = "pilot"


class FaultEvent(NamedTuple):
    """A fault that has happened, with its cause in words."""

    fault: Fault
    detail: str


# After these, the aircraft is no longer ours to steer: nothing more is sent.
SILENCING = (Fault.STALLED, Fault.FAILSAFE, Fault.PILOT)
# After these, no act of the operator takes it back. After a jump, the goals and the flown path are in another frame.
FINAL = (*SILENCING, Fault.INTERRUPTED, Fault.JUMP)


class Notice(NamedTuple):
    """A line for the operator."""

    name: str  # of its kind of event, which sets its severity
    text: str

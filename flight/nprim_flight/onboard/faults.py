"""What can end a flight early, and what is done about each."""

from enum import Enum
from typing import NamedTuple

from nprim_flight.px4.messages import Mode


class Fault(str, Enum):
    INTERRUPTED = "interrupted"
    PLANNER = "planner"
    STUCK = "stuck"
    LIDAR = "lidar"
    ODOMETRY = "odometry"
    LINK = "link"
    JUMP = "jump"
    POSE = "pose"
    OFF_TRACK = "off_track"
    FENCE = "fence"
    REMOTE = "remote"
    BATTERY = "battery"
    TAKE_OFF = "take_off"
    STALLED = "stalled"
    FAILSAFE = "failsafe"
    PILOT = "pilot"


class Trouble(NamedTuple):
    fault: Fault
    detail: str


# After these, the aircraft is no longer ours to steer: nothing more is sent.
SILENCING = (Fault.STALLED, Fault.FAILSAFE, Fault.PILOT)


def mode_after(fault: Fault) -> Mode:
    """Holding keeps clear of what is below, unseen. If PX4 then loses its position, it lands by itself."""
    return Mode.LAND if fault in (Fault.BATTERY, Fault.TAKE_OFF) else Mode.HOLD

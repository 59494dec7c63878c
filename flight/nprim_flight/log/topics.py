"""The log's format version and topics."""

from typing import Any, NamedTuple

VERSION = 1
PROFILE = "nprim-flight"  # names the writer in the file's header

# These are in Foxglove's own schemas.
SCAN = "/scan"
DISTANT = "/scan/distant"  # the returns beyond the planner's range, in which movers are tracked
POSE = "/pose"
PATH = "/path"
CYLINDERS = "/tracks/cylinders"
EVENT = "/event"

# These are JSON.
SETUP = "/setup"
STATUS = "/status"
CONTROL = "/control"
ODOMETRY = "/odometry/health"
TRACKS = "/tracks"
CLIMB = "/navigator/climb"  # a scan of the take-off, or of a pause
RESET = "/navigator/reset"  # of the estimator, during the take-off
REQUEST = "/navigator/brief"  # the navigation request
UPDATE = "/navigator/update"  # one cycle of the navigator
RESUME = "/navigator/resume"  # new goals, or a trajectory that the navigator did not plan
TARGET = "/navigator/target"  # the next goal, or a place on the way to it
GAP = "/navigator/gap"  # the planning process has begun to drop records


class Record(NamedTuple):
    """One message on its way to the log."""

    topic: str
    time_s: float  # on the computer's monotonic clock
    fields: dict[str, Any]

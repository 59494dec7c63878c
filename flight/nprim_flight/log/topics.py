"""The log's format version and topics."""

from typing import Any, NamedTuple

VERSION, PROFILE = 1, "nprim-flight"
SCAN, POSE, PATH, EVENT = "/scan", "/pose", "/path", "/event"  # in Foxglove's own schemas
SETUP, STATUS, CONTROL, REQUEST, UPDATE = (
    "/setup",
    "/status",
    "/control",
    "/navigator/brief",
    "/navigator/update",
)  # JSON
RESUME = "/navigator/resume"  # JSON: new goals, or a trajectory that the navigator did not plan
GAP = "/navigator/gap"  # JSON: the planning process has begun to drop records


class Record(NamedTuple):
    topic: str
    time_s: float  # on the computer's monotonic clock
    fields: dict[str, Any]

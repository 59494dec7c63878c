"""A count of this process's simulated steps. It is how a long job is told from a hung one."""

from dataclasses import dataclass


@dataclass
class Heartbeat:
    beats: int = 0


HEARTBEAT = Heartbeat()

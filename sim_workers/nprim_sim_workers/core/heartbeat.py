"""A count of this process's simulated steps. The driver watches it to tell a long job from a hung one."""

from dataclasses import dataclass


@dataclass
class Heartbeat:
    beats: int = 0


HEARTBEAT = Heartbeat()

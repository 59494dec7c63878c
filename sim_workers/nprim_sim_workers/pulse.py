"""A count of this process's simulated steps. It is how a long job is told from a hung one."""

from dataclasses import dataclass


@dataclass
class Pulse:
    beats: int = 0


PULSE = Pulse()

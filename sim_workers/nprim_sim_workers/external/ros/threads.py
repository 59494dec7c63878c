"""Whether other processes have work to do, and how much they have done, as Linux reports it."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

_FIRST_PAUSE_S = 0.0001  # between looks at a busy thread; it doubles each time
_LONGEST_PAUSE_S = 0.002  # where that doubling ends


def cpu_s(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # the kernel's id of that process's CPU clock


class Threads:
    """The threads of some processes, whose states are read from /proc."""

    def __init__(self) -> None:
        self._stat_files: list[int] = []  # kept open, since they are read thousands of times a second

    def track(self, processes: Iterable[int]) -> None:
        """Track the present threads of these processes, in place of any tracked before."""
        while self._stat_files:
            os.close(self._stat_files.pop())
        for path in [path for pid in processes for path in Path(f"/proc/{pid}/task").iterdir()]:
            try:
                self._stat_files.append(os.open(path / "stat", os.O_RDONLY))
            except (FileNotFoundError, ProcessLookupError):
                continue

    def wait_until_asleep(self, deadline: float) -> bool:
        """Wait until one pass finds all asleep, since a thread may wake another. Returns False past the deadline."""
        were_asleep = False
        while not were_asleep:
            were_asleep = True
            for file in self._stat_files:
                pause_s = _FIRST_PAUSE_S
                while _is_awake(file):
                    if time.monotonic() > deadline:
                        return False
                    time.sleep(pause_s)
                    were_asleep, pause_s = False, min(2 * pause_s, _LONGEST_PAUSE_S)
        return True


def _is_awake(stat_file: int) -> bool:
    try:
        return os.pread(stat_file, 64, 0).rpartition(b") ")[2][:1] in (b"R", b"D")
    except ProcessLookupError:
        return False

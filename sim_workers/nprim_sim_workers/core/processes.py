"""Child processes that never outlast their flight."""

import ctypes
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

_SET_PARENT_DEATH_SIGNAL = 1  # PR_SET_PDEATHSIG in Linux's prctl.h


@contextmanager
def child(command: Sequence[str], output: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command whose output goes to a file. It and its children are killed at the end, or if we die."""
    prctl = ctypes.CDLL(None).prctl
    with output.open("ab") as file:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
            **options,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def piped_child(
    command: Sequence[str], output: Path, **options: Any
) -> Iterator[tuple[subprocess.Popen[bytes], Connection]]:
    """`child`, with a pipe to it. The descriptor of its end is added as its last argument."""
    ours, theirs = Pipe()
    with (
        ours,
        theirs,
        child([*command, str(theirs.fileno())], output, pass_fds=[theirs.fileno()], **options) as process,
    ):
        theirs.close()  # or its death would go unnoticed
        yield process, ours


def last_lines(output: Path, lines: int = 1) -> str:
    """The end of a process's output as one line, without terminal colours."""
    printed = output.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    return re.sub(r"\x1b\[[\d;]*m", "", " ".join(printed[-lines:])) or "it printed nothing"

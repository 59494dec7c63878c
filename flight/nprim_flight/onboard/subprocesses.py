"""The flight program's two other processes, as the control loop sees them. Nothing here makes it wait."""

import multiprocessing
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from nprim_flight.log import writer as log_writer
from nprim_flight.log.topics import Record
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard import planning_process
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_models.errors import InputError, NprimError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MIN_FREE_BYTES = 500 * 2**20  # five minutes in the thickest forest


class Subprocesses:
    def __init__(self, planner: Connection, log: Connection) -> None:
        self._planner = planner
        self.orders, self.log = NonBlockingSender[object](planner.send, 200), NonBlockingSender[Record](log.send, 1000)

    def news(self) -> Iterator[object]:
        """From the planning process. Once that has died, an error."""
        try:
            while self._planner.poll():
                yield self._planner.recv()
        except (EOFError, OSError):
            yield NprimError("the planning process has died")


@contextmanager
def start_subprocesses(mission: Mission, policy_file: Path, log_file: Path) -> Iterator[Subprocesses]:
    _create(log_file)
    context = multiprocessing.get_context("spawn")
    (ours, planners), (from_us, to_log), (from_planner, planner_to_log) = (context.Pipe() for _ in range(3))
    writer = context.Process(target=log_writer.run, args=(log_file, [from_us, from_planner]))
    planner = context.Process(target=planning_process.run, args=(mission, policy_file, planners, planner_to_log))
    # They inherit this, and so outlive Ctrl-C.
    handlers = [signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS]
    writer.start()
    planner.start()
    for number, handler in zip(STOP_SIGNALS, handlers, strict=True):
        signal.signal(number, handler)
    for end in (planners, from_us, from_planner, planner_to_log):
        end.close()
    subprocesses = Subprocesses(ours, to_log)
    try:
        yield subprocesses
    finally:
        planner.kill()
        planner.join()
        subprocesses.log.close()
        to_log.close()
        writer.join(10)
        writer.kill()


def _create(log_file: Path) -> None:
    try:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(log_file.parent).free < _MIN_FREE_BYTES:
            raise NprimError(f"under {_MIN_FREE_BYTES >> 20} MiB is free for the log in {log_file.parent}; make room")
        log_file.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot create the log {log_file}: {error.strerror}; choose another --log") from None

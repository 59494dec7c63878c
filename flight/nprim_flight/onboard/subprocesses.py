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
from nprim_flight.onboard.self_test import SelfTest
from nprim_flight.onboard.watchdog import Watchdog
from nprim_models.errors import InputError, NprimError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MIN_FREE_BYTES = 500 * 2**20  # five minutes in the thickest forest
_ORDER_CAPACITY = 200  # orders that may wait for the planning process: a few seconds of odometry
_LOG_CAPACITY = 1000  # records that may wait for a slow disk: about five seconds of them
_LOG_FINISH_S = 10.0  # for the writer to end the file
_WATCHDOG_POLL_S = 0.1  # between looks at the watchdog, while only the self-test runs


class Subprocesses:
    """The control loop's ends of the pipes to the planning process and the log writer."""

    def __init__(self, planning: "_Inbox", orders: Connection, log: Connection) -> None:
        self.news = planning.news
        self.orders = NonBlockingSender[object](orders.send, _ORDER_CAPACITY)
        self.log = NonBlockingSender[Record](log.send, _LOG_CAPACITY)


class _Inbox:
    def __init__(self, pipe: Connection, planner: str) -> None:
        self.watchdog = Watchdog()
        self._pipe, self._planner = pipe, planner

    def news(self) -> Iterator[object]:
        """What the planning process has sent. Once that has died, or hangs in the self-test, an error follows."""
        try:
            while self._pipe.poll():
                yield self._pipe.recv()
        except (EOFError, OSError):
            yield NprimError(f"the planning process has died, with {Path(self._planner).name} in it")
        if (allowed_s := self.watchdog.exceeded_s) is not None:
            yield InputError(f"{self._planner} fails its self-test: it hangs, with no answer in {allowed_s:g} s")


def run_self_test(mission: Mission, planner: str) -> SelfTest:
    """Run the planner's self-test in a process of its own, as before a flight, and raise the error if it fails."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    inbox = _Inbox(ours, planner)
    process = context.Process(target=planning_process.run_self_test, args=(mission, planner, inbox.watchdog, theirs))
    process.start()
    theirs.close()
    try:
        while (result := next(inbox.news(), None)) is None:
            ours.poll(_WATCHDOG_POLL_S)
    finally:
        process.kill()
        process.join()
    if isinstance(result, NprimError):
        raise result
    assert isinstance(result, SelfTest)
    return result


@contextmanager
def start_subprocesses(mission: Mission, planner: str, log_file: Path) -> Iterator[Subprocesses]:
    """Start the planning process and the log writer, and end both afterwards."""
    _create(log_file)
    context = multiprocessing.get_context("spawn")
    (ours, planners), (from_us, to_log), (from_planner, planner_to_log) = (context.Pipe() for _ in range(3))
    writer = context.Process(target=log_writer.run, args=(log_file, [from_us, from_planner]))
    inbox = _Inbox(ours, planner)
    arguments = mission, planner, inbox.watchdog, planners, planner_to_log
    planning = context.Process(target=planning_process.run, args=arguments)
    # They inherit this, and so outlive Ctrl-C.
    handlers = [signal.signal(number, signal.SIG_IGN) for number in STOP_SIGNALS]
    writer.start()
    planning.start()
    for number, handler in zip(STOP_SIGNALS, handlers, strict=True):
        signal.signal(number, handler)
    for end in (planners, from_us, from_planner, planner_to_log):
        end.close()
    subprocesses = Subprocesses(inbox, ours, to_log)
    try:
        yield subprocesses
    finally:
        planning.kill()
        planning.join()
        subprocesses.log.close()
        to_log.close()
        writer.join(_LOG_FINISH_S)
        writer.kill()


def _create(log_file: Path) -> None:
    try:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(log_file.parent).free < _MIN_FREE_BYTES:
            raise NprimError(f"under {_MIN_FREE_BYTES >> 20} MiB is free for the log in {log_file.parent}; make room")
        log_file.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot create the log {log_file}: {error.strerror}; choose another --log") from None

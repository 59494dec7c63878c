"""The process that reads the lidar and plans. It may stall or die without delaying a setpoint."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.log.topics import Record
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_flight.onboard.orders import StartLidar
from nprim_flight.onboard.planning_loop import REPORT_PERIOD_S, PlanningLoop
from nprim_flight.onboard.self_test import self_test
from nprim_flight.onboard.watchdog import Watchdog
from nprim_models.errors import NprimError

_POLL_S = 0.005  # between reads of the lidar's socket: a quarter of a report's period
_NICENESS = 2  # below the control loop's priority, and above the log writer's
_LOG_CAPACITY = 400  # records that may wait for a slow disk: about four seconds of them


def run(mission: Mission, planner: str, watchdog: Watchdog, control: Connection, log: Connection) -> None:
    """Send the result of the self-test, and then a `Report` every period; or send an error, and end."""
    os.nice(_NICENESS)
    sender = NonBlockingSender[Record](log.send, _LOG_CAPACITY)
    with _errors_sent_to(control):
        _serve(mission, planner, watchdog, control, sender)
    sender.close()


def run_self_test(mission: Mission, planner: str, watchdog: Watchdog, control: Connection) -> None:
    """Send the result of the self-test or an error, and end."""
    with _errors_sent_to(control):
        control.send(self_test(mission, planner, watchdog)[1])


@contextmanager
def _errors_sent_to(control: Connection) -> Iterator[None]:
    with suppress(EOFError, ConnectionError):
        try:
            yield
        except NprimError as error:
            control.send(error)


def _serve(
    mission: Mission, name: str, watchdog: Watchdog, control: Connection, log: NonBlockingSender[Record]
) -> None:
    planner, passed = self_test(mission, name, watchdog)
    planning_loop = PlanningLoop(mission, planner, log.send)
    gc.collect()
    gc.freeze()  # or a full collection walks all of torch, in flight
    receiver, reported_s = Receiver(mission.aircraft.lidar), 0.0
    control.send(passed)
    while True:
        while control.poll():
            order = control.recv()
            if isinstance(order, StartLidar):
                receiver.start_stream()
            else:
                planning_loop.take(order)
        datagrams, now_s = receiver.receive(time.monotonic()), time.monotonic()
        planning_loop.assembler.add_packets(now_s, datagrams)
        if now_s - reported_s > REPORT_PERIOD_S - _POLL_S / 2:
            control.send(planning_loop.report(now_s)._replace(network=receiver.status, log_dropped=log.dropped))
            reported_s = now_s
        time.sleep(_POLL_S)

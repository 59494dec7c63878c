"""The process that reads the lidar and plans. It may stall or die without delaying a setpoint."""

import gc
import os
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.log.topics import Record
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_flight.onboard.orders import StartLidar
from nprim_models.errors import NprimError

_POLL_S = 0.005


class Ready(NamedTuple):
    policy_sha256: str
    plan_s: float  # in the warm-up


def run(mission: Mission, policy_file: Path, control: Connection, log: Connection) -> None:
    """Sends `Ready`, and then a `Report` every period; or an error, and ends."""
    os.nice(2)
    sender = NonBlockingSender[Record](log.send, 300)
    with suppress(EOFError, ConnectionError):
        try:
            _serve(mission, policy_file, control, sender)
        except NprimError as error:
            control.send(error)
    sender.close()


def _serve(mission: Mission, policy_file: Path, control: Connection, log: NonBlockingSender[Record]) -> None:
    try:
        from nprim_flight.onboard.planning_loop import REPORT_PERIOD_S, PlanningLoop
        from nprim_flight.onboard.warm_up import vetted
    except (ImportError, OSError) as error:
        raise NprimError(f"the planner does not load ({error}); on a Jetson, install NVIDIA's torch") from None

    policy, plan_s = vetted(mission, policy_file)
    planning_loop = PlanningLoop(mission, policy, log.send)
    gc.collect()
    gc.freeze()  # or a full collection walks all of torch, in flight
    receiver, reported_s = Receiver(mission.aircraft.lidar), 0.0
    control.send(Ready(policy.sha256, plan_s))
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

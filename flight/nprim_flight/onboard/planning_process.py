"""The process that reads the lidar and plans. It may stall or die without delaying a setpoint."""

import gc
import os
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from nprim_flight.livox.receiver import Receiver
from nprim_flight.log.topics import Record
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.courier import Courier
from nprim_flight.onboard.orders import StartLidar
from nprim_models.errors import NprimError

_POLL_S = 0.005


class Ready(NamedTuple):
    policy_sha256: str
    plan_s: float  # in the rehearsal


def run(mission: Mission, policy_file: Path, control: Connection, log: Connection) -> None:
    """Sends `Ready`, and then a `Report` every period; or an error, and ends."""
    os.nice(2)
    courier = Courier[Record](log.send, 300)
    with suppress(EOFError, ConnectionError):
        try:
            _serve(mission, policy_file, control, courier)
        except NprimError as error:
            control.send(error)
    courier.close()


def _serve(mission: Mission, policy_file: Path, control: Connection, log: Courier[Record]) -> None:
    try:
        from nprim_flight.onboard.lookout import REPORT_PERIOD_S, Lookout
        from nprim_flight.onboard.rehearsal import vetted
    except (ImportError, OSError) as error:
        raise NprimError(f"the planner does not load ({error}); on a Jetson, install NVIDIA's torch") from None

    policy, plan_s = vetted(mission, policy_file)
    lookout = Lookout(mission, policy, log.send)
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
                lookout.take(order)
        datagrams, now_s = receiver.receive(time.monotonic()), time.monotonic()
        lookout.scanner.add_packets(now_s, datagrams)
        if now_s - reported_s > REPORT_PERIOD_S - _POLL_S / 2:
            control.send(lookout.report(now_s)._replace(network=receiver.status, log_dropped=log.dropped))
            reported_s = now_s
        time.sleep(_POLL_S)

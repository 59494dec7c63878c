"""`nprim odometry`: the process that gives PX4 its position. It shares nothing with the flight program."""

import gc
import time
from pathlib import Path

from nprim_flight.drivers.livox.receiver import Receiver
from nprim_flight.drivers.px4.external_vision import COMPONENT
from nprim_flight.drivers.px4.link import connect
from nprim_flight.estimation.odometry.health import OdometryHealth, Quality
from nprim_flight.estimation.odometry.status import HealthSender
from nprim_flight.missions.aircraft import RealAircraft
from nprim_flight.onboard.non_blocking_sender import NonBlockingSender
from nprim_flight.onboard.odometry_service import OdometryService, warm_up
from nprim_models.core.config_files import read_toml
from nprim_models.core.settings import parse
from nprim_models.errors import InputError

_POLL_S = 0.01
_REPORT_S = 0.05  # between reports to the flight program


def run_odometry(aircraft_file: Path, url: str) -> None:
    """Start the lidar, and send its pose to PX4 until the process is stopped."""
    aircraft = parse(RealAircraft, read_toml(aircraft_file), str(aircraft_file))
    if aircraft.odometry is None:
        raise InputError(f"{aircraft_file} has no [odometry] table; `nprim calibrate` prints one")
    print("Connecting; the first run also compiles, for a minute.", flush=True)
    warm_up(aircraft)
    terminal = NonBlockingSender[str](lambda text: print(text, flush=True), 100)
    with connect(url, COMPONENT, ["HEARTBEAT"]) as link:
        lidar, reporter = Receiver(aircraft.lidar), HealthSender(aircraft.odometry.status_port)
        service = OdometryService(aircraft, resets=round(time.time()))
        said, reported_s = "", 0.0
        lidar.start_stream()
        gc.freeze()
        try:
            while True:
                time.sleep(_POLL_S)
                datagrams, from_px4 = lidar.receive(time.monotonic()), [message for message, _ in link.receive()]
                for message in service.step(now_s := time.monotonic(), datagrams, from_px4):
                    link.send(message)
                if now_s - reported_s >= _REPORT_S:
                    reporter.send(service.health)
                    reported_s = now_s
                if said != (said := _in_words(service.health)):
                    terminal.send(said)
        except KeyboardInterrupt:
            terminal.send("Stopped. PX4 has no position now.")
        finally:
            terminal.close()


def _in_words(health: OdometryHealth) -> str:
    if health.quality == Quality.GOOD:
        return "The pose is good."
    state = "No pose" if health.quality == Quality.LOST else f"The pose is {health.quality.name.lower()}"
    return f"{state}: {health.cause}."

"""The commands for an aircraft that is carried by hand: record and calibrate. Each imports its own work."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from nprim_models.errors import InputError

app = Typer()
AircraftFile = Annotated[Path, Option(metavar="FILE.toml", help="The aircraft. Only lidar.address is required.")]


@app.command()
def record(
    aircraft: AircraftFile,
    out: Annotated[Path, Option(metavar="FILE.mcap", help="A new file.")],
    duration: Annotated[float | None, Option(metavar="S", help="In seconds. Default: until Ctrl-C.")] = None,
) -> None:
    """Save the lidar's raw points and IMU readings, for `nprim map`."""
    from nprim_flight.cli.record import record

    record(aircraft, out, float("inf") if duration is None else _positive(duration))


@app.command()
def calibrate(
    aircraft: AircraftFile,
    connect: Annotated[str, Option(metavar="URL", help="Such as serial:///dev/ttyTHS1:921600.")],
    duration: Annotated[float, Option(metavar="S", help="The seconds after which it gives up.")] = 120.0,
) -> None:
    """Find the lidar's mount and its accelerometer's bias, while the disarmed aircraft is turned by hand."""
    from nprim_flight.cli.calibrate import calibrate

    calibrate(aircraft, connect, _positive(duration))


def _positive(duration_s: float) -> float:
    if not duration_s > 0:
        raise InputError(f"--duration must be more than 0 seconds, and is {duration_s:g}")
    return duration_s

"""The command that makes a map of a recording."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from nprim_models.errors import NprimError

app = Typer()


@app.command("map")
def map_recording(
    recording: Annotated[Path, Argument(help="From `nprim record`, or a pcap, or a ROS 1 or ROS 2 bag.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    lidar: Annotated[str | None, Option(metavar="NAME", help="Its topic or IP address, if there are several.")] = None,
    imu: Annotated[str | None, Option(metavar="TOPIC", help="The lidar's own IMU, if there are several.")] = None,
) -> None:
    """Make a map, a trajectory and a scenario of a lidar's recording."""
    from nprim_orchestrator.api.maps import map_recording

    try:
        map_recording(recording, out, lidar=lidar, imu=imu)
    except KeyboardInterrupt:
        raise NprimError("interrupted; nothing was written") from None

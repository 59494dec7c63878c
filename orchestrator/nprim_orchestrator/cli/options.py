"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Folder = Annotated[Path, Option(metavar="DIR", help="Where to write. Running again on it resumes.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Further settings; options win over it.")]
PresetName = Annotated[
    str | None, Option(metavar="NAME", help="paper (the default), or field: a 1.8 kg aircraft with PX4 and a Mid-360.")
]
AircraftFile = Annotated[
    Path | None, Option(metavar="FILE.toml", help="The aircraft to simulate; options win over it.")
]
VehicleModel = Annotated[
    Path | None,
    Option("--vehicle", metavar="MODEL.sdf", help="Your multirotor. Gazebo flies it, unless --sim is given."),
]
Watch = Annotated[bool, Option("--watch", help="Fly in Gazebo, in real time, and show it in Gazebo's own window.")]
Sim = Annotated[str | None, Option(metavar="NAME", help="native (the default), gazebo or isaac.")]
FastLidar = Annotated[bool, Option("--fast-lidar", help="Use the native ray caster in place of the simulator's own.")]
Seed = Annotated[int | None, Option(help="Default: 0.")]
Speed = Annotated[float | None, Option(help="The speed limit in m/s. Default: 4.")]
Traces = Annotated[bool, Option("--traces", help="Keep each flight's path as HDF5.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the settings and count the work, but do none.")]
Px4Build = Annotated[Path | None, Option(metavar="PATH", help="A PX4 SITL build. Default: the stand-in.")]
Workers = Annotated[int | None, Option(min=1, max=10_000, help="Default: one for each core at hand.")]
Address = Annotated[str | None, Option(metavar="ray://HOST:PORT", help="A Ray cluster; on one of its nodes, `auto`.")]
WorkerFile = Annotated[Path | None, Option("--worker-config", metavar="FILE.toml", help="What a worker asks Ray for.")]


def split(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def simulation_from(name: str | None, fast_lidar: bool, watch: bool) -> dict[str, str | bool | None]:
    """The `[simulation]` table of these options. None stands for "not given"."""
    return {"name": name or ("gazebo" if watch else None), "fast_lidar": fast_lidar or None, "watch": watch or None}

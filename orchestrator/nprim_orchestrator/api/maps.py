"""`nprim.map_recording`."""

from pathlib import Path

import numpy as np

from nprim_models.core.files import write_whole
from nprim_models.errors import InputError
from nprim_orchestrator.api.arguments import PathLike, as_path
from nprim_orchestrator.campaigns.progress import progress_bar
from nprim_orchestrator.maps.mapping import SiteMap, build_map
from nprim_orchestrator.maps.stops import stops_of
from nprim_orchestrator.recordings.formats import files_of
from nprim_orchestrator.recordings.inspection import inspect
from nprim_orchestrator.reporting.map_view import map_view
from nprim_orchestrator.reporting.style import encoded
from nprim_orchestrator.stores.folder import made_whole
from nprim_sim_workers.worlds.clouds import pcd

_SCENARIO = """\
# The origin is where the lidar started, x is the way that it faced, and z is up.
cloud = "map.pcd"
unit = "m"
up = "z"
start = {}  # above where the walk began
goal = {}  # above where it ended, or its farthest point if it came back
"""


def map_recording(recording: PathLike, out: PathLike, *, lidar: str | None = None, imu: str | None = None) -> Path:
    """Make a map of a lidar's recording, as `nprim map` does, and print whatever may be wrong with it.

    Args:
        recording: A file from `nprim record`, a pcap or pcapng capture, a ROS 1 bag, or a ROS 2 bag's folder or file.
        out: A new folder, for `map.pcd`, `trajectory.tum`, `scenario.toml` and `map.png`.
        lidar: The topic or the IP address of the lidar, if there are several.
        imu: The topic of its IMU, if there are several.

    Returns:
        The folder.

    Raises:
        InputError: The folder is not new, or the recording cannot be mapped. Nothing is written then.
    """
    path, folder = as_path(recording), as_path(out)
    size_mb = sum(file.stat().st_size for file in files_of(path)) / 1e6
    with made_whole(folder) as partial:
        with progress_bar("MB checked", round(size_mb), 0, is_transient=True) as bar:
            inspected = inspect(path, lidar, imu, lambda size: bar.advance(size / 1e6))
        with progress_bar("% mapped", 100, 0) as bar:
            site = build_map(inspected, lambda share: bar.show(100 * share))
            bar.show(100)
        _write(partial, site, path.name)
    for note in site.notes:
        print(f"Warning: {note}.")
    print(f"Mapped {len(site.times_s):,} scans along {site.length_m:,.1f} m into {len(site.points_W):,} points.")
    print(f"Wrote {', '.join(sorted(file.name for file in folder.iterdir()))} in {folder}.")
    return folder


def _write(folder: Path, site: SiteMap, title: str) -> None:
    write_whole(folder / "map.pcd", pcd.encode(site.points_W))
    poses = np.column_stack([site.times_s, site.positions_W, site.attitudes_xyzw])
    np.savetxt(folder / "trajectory.tum", poses, "%.6f %.4f %.4f %.4f %.7f %.7f %.7f %.7f")
    try:
        stops = stops_of(folder / "map.pcd", site.positions_W)
        write_whole(folder / "scenario.toml", _SCENARIO.format(*(np.round(stops, 2) + 0.0).tolist()).encode())
    except InputError as error:
        stops = None
        site.notes.append(f"there is no scenario.toml, since {str(error).replace(f'{folder}/', '')}")
    write_whole(folder / "map.png", encoded(map_view(site, stops, title), "png"))

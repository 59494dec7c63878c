"""Compares our rays with Gazebo's own rendering of a world's file: python gazebo_rendering.py WORLD

Gazebo loads the file itself, less its plugins and with lidars added at random places. It ignores a saved state, so
that is taken out for both. Rays at an edge are left out, and so are those that meet a surface at under 15 degrees,
where one pixel of Gazebo's spans centimetres of range. It prints a line of JSON.
"""

import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from nprim_models.scan import ray_grid
from nprim_sim_workers.backends.gazebo import isolation
from nprim_sim_workers.backends.gazebo.feed import Feed
from nprim_sim_workers.worlds.importing import Source, import_site
from nprim_sim_workers.worlds.ray_caster import cast

VIEWS, COLUMNS, ROWS, RANGE_M = 8, 721, 81, 8.0
WIDTH_DEG, HEIGHT_DEG = 88, 60
GRAZING_DEG = 15
SYSTEM = '<plugin filename="gz-sim-sensors-system" name="gz::sim::systems::Sensors"/>'


def lidar(number, place, yaw):
    def sweep(samples, width_deg):
        half = np.radians(width_deg) / 2
        return f"<samples>{samples}</samples><min_angle>{-half}</min_angle><max_angle>{half}</max_angle>"

    return f"""<model name="view_{number}"><static>true</static><pose>{" ".join(map(str, place))} 0 0 {yaw}</pose>
      <link name="link"><sensor name="lidar" type="gpu_lidar"><topic>/view_{number}</topic><update_rate>1</update_rate>
        <lidar><range><min>0.1</min><max>{2 * RANGE_M}</max></range><scan>
          <horizontal>{sweep(COLUMNS, WIDTH_DEG)}</horizontal><vertical>{sweep(ROWS, HEIGHT_DEG)}</vertical>
        </scan></lidar>
      </sensor></link></model>"""


def our_ranges(world, place, yaw, elevation_deg=HEIGHT_DEG):
    turn = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    rays = ray_grid(WIDTH_DEG, elevation_deg, COLUMNS, ROWS) @ turn.T
    return cast(world, place, rays, 2 * RANGE_M).reshape(ROWS, COLUMNS)


def viewpoints(site, rng):
    """Places in the open, from which an obstacle fills a good part of the view."""
    while True:
        place, yaw = rng.uniform(*site.box), rng.uniform(-np.pi, np.pi)
        place[2] = site.ground_at(place) + rng.uniform(1, 2.5)
        if site.world.clearance_m(place[None])[0] > 1 and not site.are_buried(np.array([place, place + 99]))[0]:
            ranges_m = our_ranges(site.world, place, yaw)
            heights_m = (
                place[2]
                + ranges_m.clip(max=99) * np.sin(np.radians(np.linspace(-0.5, 0.5, ROWS) * HEIGHT_DEG))[:, None]
            )
            if np.mean((ranges_m < RANGE_M) & (heights_m > 0.01)) > 0.1:
                yield place, yaw


def rendered(file):
    isolation.prepare_environment()
    import gz.math
    import gz.sim
    from gz.msgs.laserscan_pb2 import LaserScan
    from gz.transport import Node

    node = Node()
    isolation.close_discovery()
    feeds = [Feed(node, f"/view_{number}", LaserScan) for number in range(VIEWS)]
    for feed in feeds:
        feed.listen(True)
    (fixture := gz.sim.TestFixture(str(file))).finalize()
    deadline = time.monotonic() + 200
    while not all(feed.first_step is not None and feed.newest[0] > feed.first_step for feed in feeds):
        assert time.monotonic() < deadline, "Gazebo did not render this world"
        fixture.server().run(True, 100, False)
    return [np.reshape(feed.newest[1].ranges, (ROWS, COLUMNS)) for feed in feeds], fixture


def compare(path, folder):
    text = path.read_text(encoding="utf-8-sig")
    text = re.sub(r"<state\b.*?</state>|<plugin\b[^>]*/>|<plugin\b.*?</plugin>", "", text, flags=re.S)
    for beside in path.parent.iterdir():  # for the files that it names by relative paths
        (folder / beside.name).symlink_to(beside)
    (copy := folder / "nprim-copy.sdf").write_text(text, encoding="utf-8")
    site, _ = import_site(Source(copy))
    views = [view for view, _ in zip(viewpoints(site, np.random.default_rng(0)), range(VIEWS), strict=False)]
    lidars = "".join(lidar(number, place + site.origin, yaw) for number, (place, yaw) in enumerate(views))
    copy.write_text(text.replace("</world>", f"{SYSTEM}{lidars}</world>"), encoding="utf-8")
    errors_m, returns = [], 0
    frames, fixture = rendered(copy)
    for (place, yaw), theirs in zip(views, frames, strict=True):
        ours = our_ranges(site.world, place, yaw).clip(max=99)
        is_kept = ours < RANGE_M
        returns += is_kept.sum()
        for size, step_deg in (((1, 7), 6 * WIDTH_DEG / COLUMNS), ((3, 1), 2 * HEIGHT_DEG / ROWS)):
            spread = (maximum_filter(ours, size) - minimum_filter(ours, size)) / ours
            is_kept &= spread < np.radians(step_deg) / np.tan(np.radians(GRAZING_DEG))
        errors_m.append(np.abs(theirs.clip(max=99) - ours)[is_kept])
    errors_m = np.concatenate(errors_m)
    figures = {"rays": len(errors_m), "kept": len(errors_m) / returns, "within_3_cm": np.mean(errors_m < 0.03)}
    figures |= {"median_m": np.median(errors_m), "p99_m": np.percentile(errors_m, 99), "worst_m": errors_m.max()}
    return {key: round(float(value), 5) for key, value in figures.items()}, fixture


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, isolation.private_home():
        result, server = compare(Path(sys.argv[1]).resolve(), Path(temporary))
    print(json.dumps(result), flush=True)
    os._exit(0)  # Gazebo's renderer can abort as it is torn down

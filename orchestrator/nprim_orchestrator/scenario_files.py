"""Scenarios by name or from a file, with any scan in them made into a world."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.errors import InputError, unknown_name
from nprim_models.fence import FAR_M, Fence
from nprim_models.files import typed_path
from nprim_models.geometry import Vector
from nprim_orchestrator.config_files import changed, load, read_toml
from nprim_sim_workers.clouds import SUFFIXES
from nprim_sim_workers.clouds.site import decode_site
from nprim_sim_workers.seeds import generator
from nprim_sim_workers.worlds.route import Route
from nprim_sim_workers.worlds.scenario import SCENARIOS, Scenario

_HEADROOM_M = 3.0  # above the highest place that a route can start
_PLOT_M = (84.0, 24.0)  # of a bare scan
_BURIED_M, _UNDER_SCAN_M, _FARTHEST_M = 0.5, 3.0, 100.0


def find_scenario(name: str, changes: Mapping[str, Any], folder: Path) -> tuple[Scenario, dict[str, bytes]]:
    """With the files that a worker needs for it, by their hashes."""
    file = typed_path(name, folder)
    if name in SCENARIOS:
        scenario = SCENARIOS[name]
    elif file.suffix.lower() in SUFFIXES:
        scenario = Scenario(cloud=file.name, tile_m=_PLOT_M, route=Route(), fence=Fence())
    elif file.suffix.lower() == ".toml":  # the benchmark's fence has nothing to do with a scan
        scenario = load(Scenario(fence=Fence()) if "cloud" in read_toml(file) else Scenario(), file)
    else:
        raise unknown_name("scenario", name, [*SCENARIOS, "FILE.toml", "a scan"])
    try:
        return prepared(changed(scenario, changes), folder if name in SCENARIOS else file.parent)
    except InputError as error:
        raise InputError(f"scenario {name}: {error}") from None


def prepared(scenario: Scenario, folder: Path) -> tuple[Scenario, dict[str, bytes]]:
    given, files = scenario.model_fields_set, {}
    if scenario.route and given & {"start", "via", "goal"}:
        raise InputError("it has a route, which draws its own start and goal; give one or the other")
    if (scenario.cloud or scenario.caves) and scenario.forest.model_fields_set:
        raise InputError("it has a forest, and also a cloud or caves; give one")
    if scenario.cloud:
        if not (scenario.route or {"start", "goal"} <= given):
            raise InputError("a cloud needs a start and a goal in its own coordinates, or a [route] table")
        fence = scenario.fence
        path = typed_path(scenario.cloud.replace("\\", "/"), folder)
        content = _surveyed(path.resolve(), fence, scenario.tile_m, scenario.stops)
        files[sha256 := hashlib.sha256(content).hexdigest()] = content
        scenario = scenario.model_copy(update={"site_sha256": sha256, "fence": _fence_for(scenario, fence, content)})
    scenario.course(generator("tuning", "world", 0), files)
    return scenario, files


@lru_cache(4)
def _surveyed(path: Path, fence: Fence, tile_m: tuple[float, float] | None, stops: tuple[Vector, ...]) -> bytes:
    from nprim_sim_workers.clouds.survey import survey  # the light install lacks SciPy and laspy

    return survey(path, fence, tile_m, stops).encode()


def _fence_for(scenario: Scenario, fence: Fence, content: bytes) -> Fence:
    """A drawn route is kept among the trees. Fixed stops are checked, since a wrong one is easily typed."""
    site = decode_site(content)
    low, high = site.voxels.box + site.origin
    if scenario.route:
        top_m = site.origin[2] + float(np.nanmax(site.ground_m)) + max(scenario.route.height_m) + _HEADROOM_M
        around = Fence(min=(*low[:2].round(3).tolist(), -FAR_M), max=(*high[:2].round(3).tolist(), round(top_m, 3)))
        return fence if fence.model_fields_set else around
    if fence.depth_m(np.array([scenario.start]))[0] < 0:
        raise InputError("start must be inside the fence")
    extent = f"{low.round(1).tolist()} to {high.round(1).tolist()}"
    for name, stop in zip(["start", *["via"] * len(scenario.via), "goal"], np.array(scenario.stops), strict=True):
        if np.linalg.norm(stop - stop.clip(low, high)) > _FARTHEST_M:
            raise InputError(f"{name} is far from the scan, which spans {extent}")
        ground_m = float(site.ground_at(stop - site.origin)) + site.origin[2]
        if stop[2] < ground_m - _BURIED_M or stop[2] < low[2] - _UNDER_SCAN_M:
            raise InputError(f"{name} is under the ground; its z is in the scan's coordinates, which span {extent}")
    return fence

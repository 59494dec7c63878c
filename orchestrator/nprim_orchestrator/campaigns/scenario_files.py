"""Scenarios by name or from a file, with any scan in them made into a world."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.core.config_files import changed, load, read_toml
from nprim_models.core.files import typed_path
from nprim_models.core.geometry import Vector
from nprim_models.errors import InputError, unknown_name
from nprim_models.planners.fence import FAR_M, Fence
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.worlds.clouds import SUFFIXES, Unit, Up
from nprim_sim_workers.worlds.clouds.site import decode_site
from nprim_sim_workers.worlds.route import Route
from nprim_sim_workers.worlds.scenario import SCENARIOS, Scenario
from nprim_sim_workers.worlds.stops import require_fair_stops

_HEADROOM_M = 3.0  # above the highest place that a route can start
_PLOT_M = (84.0, 24.0)  # of a bare scan


def find_scenario(
    name: str, changes: Mapping[str, Any], folder: Path, say: Callable[[str], None] | None = None
) -> tuple[Scenario, dict[str, bytes]]:
    """With the files that a worker needs for it, by their hashes. A line on its scan is printed, or given to `say`."""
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
        return _prepared(changed(scenario, changes), folder if name in SCENARIOS else file.parent, say)
    except InputError as error:
        raise InputError(f"scenario {name}: {error}") from None


def _prepared(scenario: Scenario, folder: Path, say: Callable[[str], None] | None) -> tuple[Scenario, dict[str, bytes]]:
    given, files = scenario.model_fields_set, {}
    if scenario.route and given & {"start", "via", "goal"}:
        raise InputError("it has a route, which draws its own start and goal; give one or the other")
    if (scenario.cloud or scenario.caves) and scenario.forest.model_fields_set:
        raise InputError("it has a forest, and also a cloud or caves; give one")
    (scenario.caves or scenario.forest).require_within_limits()
    if scenario.cloud:
        if not (scenario.route or {"start", "goal"} <= given):
            raise InputError("a cloud needs a start and a goal in its own coordinates, or a [route] table")
        path = typed_path(scenario.cloud.replace("\\", "/"), folder).resolve()
        content, summary = _voxelised(
            path, _version_of(path), scenario.fence, scenario.tile_m, scenario.stops, scenario.unit, scenario.up
        )
        (say or partial(_say_once, path))(f"{path.name}: {summary}.")
        files[sha256 := hashlib.sha256(content).hexdigest()] = content
        scenario = scenario.model_copy(update={"site_sha256": sha256, "fence": _fence_for(scenario, content)})
    require_fair_stops(scenario, files)
    scenario.course(generator("tuning", "world", 0), files)
    return scenario, files


@lru_cache(4)
def _voxelised(
    path: Path,
    _version: object,
    fence: Fence,
    tile_m: tuple[float, float] | None,
    stops: tuple[Vector, ...],
    unit: Unit | None,
    up: Up | None,
) -> tuple[bytes, str]:
    from nprim_sim_workers.worlds.clouds.voxelising import voxelise  # the light install lacks SciPy and laspy

    site = voxelise(path, fence, tile_m, stops, unit, up)
    return site.encode(), site.summary


def _version_of(path: Path) -> tuple[int, int] | None:
    """So that a program which writes a scan again is not given its earlier world."""
    with suppress(OSError):  # the reader names the cause
        return (found := path.stat()).st_mtime_ns, found.st_size
    return None


@cache
def _say_once(_scan: Path, line: str) -> None:
    """A command may resolve a scenario for each of its studies and steps."""
    print(line, flush=True)


def _fence_for(scenario: Scenario, content: bytes) -> Fence:
    """A drawn route is kept among the trees."""
    if not scenario.route or scenario.fence.model_fields_set:
        return scenario.fence
    site = decode_site(content)
    low, high = site.voxels.box + site.origin
    top_m = site.origin[2] + float(np.nanmax(site.ground_m)) + max(scenario.route.height_m) + _HEADROOM_M
    return Fence(min=(*low[:2].round(3).tolist(), -FAR_M), max=(*high[:2].round(3).tolist(), round(top_m, 3)))

"""Finds scenarios by name or in files, makes their files into worlds, and packs their users' generators."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.core.config_files import changed, load, read_toml
from nprim_models.core.files import typed_path
from nprim_models.core.plugins import is_plugin_name, pack_plugin
from nprim_models.errors import InputError, unknown_name
from nprim_models.planners.fence import FAR_M, Fence
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.jobs.identity import source_sha256
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.worlds import clouds, sdf
from nprim_sim_workers.worlds.scenario import SCENARIOS, Scenario
from nprim_sim_workers.worlds.scripted_movers import packed
from nprim_sim_workers.worlds.sites import Site, decode_site
from nprim_sim_workers.worlds.stops import require_fair_stops, require_start_clear_of
from nprim_sim_workers.worlds.user_generator import KIND, UserGenerator

FILE_SUFFIXES = (*sdf.SUFFIXES, *clouds.SUFFIXES)  # of the files that are a scenario as they stand
_HEADROOM_M = 3.0  # from the highest place at which a route can start, up to the fence
_SHORTEST_SHARE = 0.75  # of a small world's length, which a route through it covers at least
_KEPT_SITES = 4
_CHECKED_WORLDS = (
    100  # of a user's generator before a run, at about 50 ms each; any others are checked as they are made
)


def find_scenario(
    name: str, changes: Mapping[str, Any], folder: Path, say: Callable[[str], None] | None = None
) -> tuple[Scenario, dict[str, bytes]]:
    """Find a scenario, read its files, and check that it makes a world that can be flown.

    Args:
        name: A built-in scenario, a scenario file, a scan, a mesh, a Gazebo world, or a generator as `module:Name`.
        changes: Settings that are laid over the scenario's own.
        folder: Where a relative path starts, and where a generator's module is looked for.
        say: Takes any remark for the user, such as a scan's summary. By default it is printed.

    Returns:
        The scenario, and the files that a worker needs for it, by their SHA-256.
    """
    file, is_bare = typed_path(name, folder), False
    if name in SCENARIOS:
        scenario = SCENARIOS[name]
    elif is_plugin_name(name):
        scenario = Scenario(generator=UserGenerator(name=name))
    elif (suffix := file.suffix.lower()) in FILE_SUFFIXES:
        own_route: dict[str, Any] = {} if {"start", "goal"} & set(changes) else {"route": {}}
        source = {"world" if suffix in sdf.SUFFIXES else "cloud": file.name}
        scenario, folder, is_bare = changed(Scenario(fence=Fence()), source | own_route), file.parent, True
    elif suffix == ".toml":  # the benchmark's fence has nothing to do with a user's site
        defaults = Scenario(fence=Fence()) if {"cloud", "world"} & set(read_toml(file)) else Scenario()
        scenario, folder = load(defaults, file), file.parent
    elif suffix and file.is_file():
        raise InputError(f"{name} is in no known format; these are read: .toml, {', '.join(FILE_SUFFIXES)}")
    else:
        raise unknown_name("scenario", name, [*SCENARIOS, "FILE.toml", "FILE.sdf", "a scan", "a mesh", "module:Name"])
    try:
        return _prepared(changed(scenario, changes), folder, say, is_bare)
    except InputError as error:
        raise InputError(f"scenario {name}: {error}") from None


def require_fair_worlds(trial: Trial, seeds: range, files: Mapping[str, bytes], checked: set[str]) -> None:
    """Raise `InputError` if a trial's stops or worlds would decide its flights, whatever its planner did.

    Args:
        trial: The trial, whose aircraft and tolerance may differ from those that `find_scenario` assumed.
        seeds: Those that are to be flown.
        files: The files of its scenario.
        checked: A set that the caller keeps between calls, so that trials that share their worlds check them once.
    """
    scenario, radius_m = trial.scenario, trial.vehicle.airframe.radius_m
    _require_fair_stops(scenario, files, radius_m)
    if scenario.generator and (key := f"{scenario} {trial.worlds} {seeds} {radius_m}") not in checked:
        checked.add(key)
        for seed in seeds[:_CHECKED_WORLDS]:
            try:
                trial.course(seed, files)
            except InputError as error:
                raise InputError(f"scenario {trial.scenario_name}, {trial.worlds} world {seed}: {error}") from None


def _require_fair_stops(scenario: Scenario, files: Mapping[str, bytes], radius_m: float = 0.0) -> None:
    tolerance_m = scenario.tolerance_m
    if scenario.route:
        if min(scenario.route.distance_m) <= tolerance_m:
            raise InputError(f"route.distance_m lets a goal lie within the tolerance of {tolerance_m:g} m of its start")
    elif not scenario.generator:  # a user's generator may move the stops, so they are checked in each of its worlds
        site = decode_site(files[scenario.site_sha256]) if scenario.site_sha256 else None
        require_fair_stops(np.array(scenario.stops), scenario.fence, tolerance_m, radius_m, site)
        require_start_clear_of(packed(scenario.movers), np.array(scenario.start), radius_m)


def _prepared(
    scenario: Scenario, folder: Path, say: Callable[[str], None] | None, is_bare: bool
) -> tuple[Scenario, dict[str, bytes]]:
    given, files = scenario.model_fields_set, {}
    if scenario.route and given & {"start", "via", "goal"}:
        raise InputError("it has a route, which draws its own start and goal; give one or the other")
    if scenario.world_keys and scenario.forest.model_fields_set:
        raise InputError(f"it has a forest, and also {scenario.world_keys[0]}; give one")
    scenario.world_generator.require_within_limits()
    if scenario.generator:
        return _with_packed_code(scenario, scenario.generator, folder, say)
    if scenario.site_file:
        if not (scenario.route or {"start", "goal"} <= given):
            kind = scenario.world_keys[0]
            raise InputError(f"a {kind} needs a start and a goal in its own coordinates, or a [route] table")
        path = typed_path(scenario.site_file.replace("\\", "/"), folder).resolve()
        content, summary = _imported(path, scenario, is_bare)
        (say or partial(_say_once, path))(f"{path.name}: {summary}.")
        files[sha256 := hashlib.sha256(content).hexdigest()] = content
        scenario = _fitted(scenario, decode_site(content), is_bare).model_copy(update={"site_sha256": sha256})
    _require_fair_stops(scenario, files)
    scenario.course(generator("tuning", "world", 0), files)
    return scenario, files


def _with_packed_code(
    scenario: Scenario, own: UserGenerator, folder: Path, say: Callable[[str], None] | None
) -> tuple[Scenario, dict[str, bytes]]:
    """Pack a user's generator, and try it on two tuning seeds."""
    code = pack_plugin(own.name, folder, KIND).code
    hashes = {"code_sha256": hashlib.sha256(code).hexdigest(), "source_sha256": source_sha256(code)}
    with_code, files = (
        scenario.model_copy(update={"generator": own.model_copy(update=hashes)}),
        {hashes["code_sha256"]: code},
    )
    first, second = (with_code.course(generator("tuning", "world", seed), files) for seed in range(2))
    made = {"start": first.start, "via": first.goals[:-1], "goal": first.goals[-1], "fence": first.fence}
    for key, value in made.items():
        if getattr(scenario, key) not in (value, Scenario.model_fields[key].default):
            raise InputError(f"{key} is set here and also by {own.name}; give one or the other")
    if first.as_json() == second.as_json():
        (say or partial(_say_once, folder))(f"{own.name} made the same world from two seeds. Does it use its rng?")
    return with_code, files


_IMPORTED: dict[object, tuple[bytes, str, dict[Path, object]]] = {}  # with the version of each file that was read


def _imported(path: Path, scenario: Scenario, is_bare: bool) -> tuple[bytes, str]:
    """Return a file's encoded site and its summary. A command may ask for it once for each of its studies and steps."""
    from nprim_sim_workers.worlds.importing import Source, import_site  # the light install lacks SciPy and laspy

    source = Source(path, scenario.fence, scenario.stops, scenario.unit, scenario.up, scenario.tile_m, is_bare)
    kept = _IMPORTED.pop(source, None)
    if not kept or any(_version_of(file) != version for file, version in kept[2].items()):
        site, read = import_site(source)
        kept = site.encode(), site.summary, {file: _version_of(file) for file in read}
    _IMPORTED[source] = kept
    if len(_IMPORTED) > _KEPT_SITES:
        del _IMPORTED[next(iter(_IMPORTED))]
    return kept[:2]


def _version_of(path: Path) -> tuple[int, int] | None:
    """Return a file's time and size, so that a program which rewrites a scan is not given its earlier world."""
    with suppress(OSError):  # the reader names the cause
        return (found := path.stat()).st_mtime_ns, found.st_size
    return None


@cache
def _say_once(_source: Path, line: str) -> None:
    """Print a line only once, though a command may resolve a scenario for each of its studies and steps."""
    print(line, flush=True)


def _fitted(scenario: Scenario, site: Site, is_bare: bool) -> Scenario:
    """Give a drawn route what it leaves unstated: a length that fits, and a fence that keeps it among the obstacles."""
    from nprim_sim_workers.worlds.importing import PLOT_M

    changes: dict[str, Any] = {"tile_m": scenario.tile_m or PLOT_M} if is_bare and site.world.voxels else {}
    if route := scenario.route:
        low, high = site.box + site.origin
        if not (site.world.voxels or "distance_m" in route.model_fields_set):
            length_m = float((np.minimum(high, scenario.fence.max) - np.maximum(low, scenario.fence.min))[:2].max())
            distance_m = np.minimum(route.distance_m, (_SHORTEST_SHARE * length_m, length_m)).round(1)
            changes["route"] = route.model_copy(update={"distance_m": tuple(distance_m.tolist())})
        if not scenario.fence.model_fields_set:
            top_m = round(site.origin[2] + site.ground_range_m[1] + max(route.height_m) + _HEADROOM_M, 3)
            changes["fence"] = Fence(min=(*low[:2].round(3).tolist(), -FAR_M), max=(*high[:2].round(3).tolist(), top_m))
    return scenario.model_copy(update=changes)

"""`nprim world`: describe, draw or export a point cloud, or the world of a scenario, a campaign or a run."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nprim_models.core.files import write_whole
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_orchestrator.campaigns.scenario_files import FILE_SUFFIXES
from nprim_orchestrator.commands.world_choice import Choice, find_course
from nprim_sim_workers.worlds.clouds import SUFFIXES, pcd
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.exports import surface_points, to_obj, to_usd
from nprim_sim_workers.worlds.importing import Source, import_site
from nprim_sim_workers.worlds.mesh import obstacle_triangles, triangulate
from nprim_sim_workers.worlds.scenario import Course


def info(source: str, choice: Choice, as_json: bool) -> None:
    """Print the number of points and the bounds of a cloud or a world."""
    notes: list[str] = []
    movers = 0
    if _is_cloud(source):
        cloud = read_cloud(Path(source))
        points = cloud.finite
        if cloud.conversion:
            notes.append(f"They are {cloud.conversion}.")
    else:
        course = _course_of(source, choice, notes.append)
        points = surface_points(course.world) + course.origin
        stops = " to ".join(_place(np.add(stop, course.origin)) for stop in (course.start, *course.goals))
        notes += [f"It is flown from {stops}."] * bool(course.goals)
        if movers := len(course.world.movers):
            top_mps = course.world.movers.top_speed_mps
            notes.append(f"Movers: {movers}, at up to {top_mps:.1f} m/s. Their points are those of time 0.")
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else (None, None)
    if as_json:
        counts = {"points": len(points), "min": low, "max": high} | ({"movers": movers} if movers else {})
        print(json.dumps(counts, default=np.ndarray.tolist))
    else:
        extent = "" if low is None or high is None else f" from {_place(low)} to {_place(high)}"
        print(f"{len(points):,} points{extent}.", *notes, sep="\n")


def draw(source: str, choice: Choice, out: Path) -> None:
    """Write a picture of a world from above."""
    from nprim_orchestrator.reporting.style import encoded
    from nprim_orchestrator.reporting.top_view import overview

    kind = _kind_of(out, ("png", "svg", "pdf"))
    _write({out: encoded(overview(_course_of(source, choice), []), kind)})


def export(source: str, choice: Choice, out: Path) -> None:
    """Write a world as SDF, USD or PCD."""
    from nprim_sim_workers.backends.gazebo import sdf

    kind, course = _kind_of(out, ("sdf", "usd", "usda", "pcd")), _course_of(source, choice)
    world = course.world
    if kind == "pcd":
        _write({out: pcd.encode(surface_points(world))})
    elif kind == "sdf":
        mesh = out.with_suffix(".obj")
        text = to_obj(np.concatenate(obstacle_triangles(world, time_s=0.0)))
        _write(
            ({mesh: text.encode()} if text else {}) | {out: sdf.exported(Path(mesh.name) if text else None).encode()}
        )
    else:
        _write({out: to_usd(*triangulate(world), world.movers, is_animated=True).encode()})
    if world.movers and kind in ("pcd", "sdf"):
        print("Its movers stand still there, where they are at time 0. A .usd file has their motion.")
    if any(course.origin):
        print(f"Its origin is at {_place(np.array(course.origin))} in the scan, which keeps its numbers small.")


def _is_cloud(source: str) -> bool:
    return source.lower().endswith(SUFFIXES)


def _course_of(source: str, choice: Choice, say: Callable[[str], None] = print) -> Course:
    """A bare file is whole and has no goal, unless one of the worlds that are flown in it is asked for."""
    if not (source.lower().endswith(FILE_SUFFIXES) and choice == Choice()):
        return find_course(source, choice, say)
    site, _ = import_site(Source(Path(source)))
    say(f"{source}: {site.summary}.")
    return Course(site.world, tuple(site.box[0].tolist()), 0.0, (), 1.0, Fence(), origin=site.origin)


def _kind_of(out: Path, kinds: tuple[str, ...]) -> str:
    if (kind := out.suffix.lower()[1:]) not in kinds:
        raise InputError(f"--out must end in one of: {', '.join(f'.{kind}' for kind in kinds)}")
    return kind


def _write(files: dict[Path, bytes]) -> None:
    if taken := [path for path in files if path.exists()]:
        raise InputError(f"{taken[0]} already exists; choose another --out")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
        print(f"Wrote {path}.")


def _place(point: np.ndarray) -> str:
    return "({:.2f}, {:.2f}, {:.2f})".format(*point)

"""Reads a Gazebo world, or one model, into triangles and movers. None of its plugins is run."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, shortened
from nprim_sim_workers.worlds.clouds.meshes import MAX_TRIANGLES
from nprim_sim_workers.worlds.movers import Movers
from nprim_sim_workers.worlds.scripted_movers import MAX_MOVERS
from nprim_sim_workers.worlds.sdf import actors, classic
from nprim_sim_workers.worlds.sdf.documents import Documents, descendants
from nprim_sim_workers.worlds.sdf.placement import Markers, Placed
from nprim_sim_workers.worlds.sdf.shapes import Shapes, plane_normal

_LEVEL = 1e-6  # by which the upward part of a level plane's normal may fall short of 1
_SAME_M = 0.001  # within which two shapes or two planes are taken for one
_NAMED = 3  # of the things that a note counts
_NOT_SOLID = {"particle_emitter": "Particle emitters, which no ray meets", "road": "Roads, which are left out"}


class SdfWorld(NamedTuple):
    """A world, in its own frame.

    Attributes:
        seen: (m, 3, 3) The triangles of its visuals, which are what a lidar sees in Gazebo.
        unseen: (k, 3, 3) Those of its collision shapes that differ from the visuals.
        floor_m: The height of its ground plane, if it has one.
        movers: Its actors.
        notes: A sentence for each thing that is not as Gazebo would have it, or that the user may not expect.
        files: All that were read.
    """

    seen: Array
    unseen: Array
    floor_m: float | None
    movers: Movers
    notes: list[str]
    files: list[Path]


def read_world(path: Path) -> SdfWorld:
    """Read an SDF or Gazebo Classic world.

    Raises:
        InputError: It needs something that is missing, or is wrong, or is past a limit.
    """
    documents = Documents(path, needs_meshes=True)
    worlds = documents.trees[documents.path].findall("world")
    if len(worlds) > 1:
        raise InputError(f"{path} holds {len(worlds)} worlds; keep one")
    state = classic.take_state(worlds[0]) if worlds else {}
    for world in worlds:
        classic.place_populations(world)
    elements = [element for tree in documents.trees.values() for element in descendants(tree)]
    markers, root = Markers(documents), documents.load()
    if root.world_count():
        models = list(map((loaded := root.world_by_index(0)).model_by_index, range(loaded.model_count())))
    elif not (models := list(filter(None, [root.model()]))):
        raise InputError(f"{path} has no <world> and no <model>")
    placed = [shape for model in models for shape in markers.find(model, state)]
    scripted, still = ([one for one in placed if (one.element.tag == "actor") == wanted] for wanted in (True, False))
    if len(scripted) > MAX_MOVERS:
        raise InputError(f"{path} has {len(scripted):,} actors, and the limit is {MAX_MOVERS:,}")

    floor_m = max((one.pose[2, 3] for one in still if one.role == "collision" and _is_level(one)), default=None)
    if floor_m is not None:
        still = [one for one in still if not (_is_level(one) and one.pose[2, 3] < floor_m + _SAME_M)]
    shapes = Shapes()
    seen, unseen, differing = _triangles(still, shapes, path)
    movers = Movers.of([actors.motion_of(one.element, one.pose, floor_m, shapes) for one in scripted])
    things = {
        "Plugins, which are not run": (one.get("name", "") for one in elements if one.tag == "plugin"),
        "Models that are not static, and stay where they are": {one.link[0] for one in still if not one.is_static},
        "Models with collision shapes that differ from their visuals, and can be hit unseen": differing,
        **{text: [one.get("name", "") for one in elements if one.tag == tag] for tag, text in _NOT_SOLID.items()},
    }
    notes = [note for text, names in things.items() if (note := _counted(text, names))]
    return SdfWorld(seen, unseen, floor_m, movers, notes, list(dict.fromkeys(documents.files + shapes.files)))


def _is_level(shape: Placed) -> bool:
    plane = shape.element.find("plane")
    return plane is not None and (shape.pose[:3, :3] @ plane_normal(plane))[2] > 1 - _LEVEL


def _triangles(placed: list[Placed], shapes: Shapes, path: Path) -> tuple[Array, Array, set[str]]:
    """Return those of the visuals and of the other collision shapes, and the models that have the latter."""
    part_of = cache(shapes.of)
    visuals = {_likeness(one) for one in placed if one.role == "visual"}
    kept = [one for one in placed if one.role == "visual" or _likeness(one) not in visuals]
    count, corners = 0, {"visual": [np.empty((0, 3, 3))], "collision": [np.empty((0, 3, 3))]}
    for one in kept:
        if (count := count + len(part_of(one.element).triangles)) > MAX_TRIANGLES:
            raise InputError(f"{path} has over {MAX_TRIANGLES:,} triangles, which is the limit; simplify its meshes")
    for one in kept:
        _, points, triangles = part_of(one.element).transformed(one.pose)
        corners[one.role].append(points[triangles])
    differing = {one.link[0] for one in kept if one.role == "collision"}
    return np.concatenate(corners["visual"]), np.concatenate(corners["collision"]), differing


def _likeness(shape: Placed) -> tuple[object, ...]:
    """What is equal for a visual and a collision shape that are the same. A heightmap's textures do not count."""
    parts = [part for part in shape.element.findall("*/*") if part.tag not in ("texture", "blend", "sampling")]
    return (
        frozenset(map(_words, parts)),
        *(shape_.tag for shape_ in shape.element),
        *(shape.pose / _SAME_M).round().flat,
    )


def _words(element: Element) -> tuple[str, ...]:
    return element.tag, *" ".join(element.itertext()).split()


def _counted(text: str, names: Iterable[str]) -> str:
    if not (counts := Counter(names)):
        return ""
    more = f" and {len(counts) - _NAMED:,} more" if len(counts) > _NAMED else ""
    return f"{text}: {', '.join(shortened(name, 60) for name in sorted(counts)[:_NAMED])}{more}."

"""Loads an SDF world or model into sdformat's objects."""

from pathlib import Path
from typing import Any

from nprim_sim_workers.worlds.sdf import library
from nprim_sim_workers.worlds.sdf.documents import Documents
from nprim_sim_workers.worlds.sdf.resources import find_resource

__all__ = ["find_resource", "load"]


def load(path: Path) -> Any:
    """Return the `sdformat.Root` of a world or a model, with its includes expanded.

    Meshes need not exist. The URI of one that does becomes its absolute path. A world's saved `<state>` is left out:
    sdformat has no object for it, and rejects some that Gazebo Classic writes.

    Args:
        path: An SDF file, a model's folder, or its `model.config`.

    Raises:
        InputError: sdformat is not installed, models are missing, or a file is wrong or past a limit.
    """
    library.sdformat()
    documents = Documents(path, needs_meshes=False)
    for world in documents.trees[documents.path].iterfind("world"):
        world[:] = [child for child in world if child.tag != "state"]
    return documents.load()

"""Triangle meshes from OBJ, STL, glTF, COLLADA and USD files: all of a file, or an error that says why not."""

from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds import MESH_READERS
from nprim_sim_workers.worlds.clouds.meshes.parts import MAX_TRIANGLES, Contents, joined
from nprim_sim_workers.worlds.clouds.records import Malformed

__all__ = ["MAX_TRIANGLES", "MeshFile", "read", "read_parts"]

_MAX_BYTES = 3 * 10**9  # the most triangles as text STL, the longest format, take 2.5 GB


class MeshFile(NamedTuple):
    """A file's surfaces, with every node's transform and every instance applied.

    Attributes:
        points: (n, 3) In the file's own unit and axes.
        triangles: (m, 3) Indices of points, anticlockwise seen from outside. A file of points only has none.
        unit_m: The unit of length that the file or its format declares, if any.
        up: Likewise, the axis that points up.
    """

    points: Array
    triangles: Array
    unit_m: float | None
    up: Literal["z", "y"] | None


def read(path: Path) -> MeshFile:
    """Read a mesh file.

    Raises:
        Malformed: It is empty, truncated, damaged or too large, or has a feature that cannot be read.
        OSError: It cannot be opened.
    """
    parts, unit_m, up, _ = read_parts(path)
    _, points, triangles = joined(parts)
    if up == "x":  # COLLADA's X_UP has -y to the right, and z towards the viewer
        return MeshFile(points[:, [1, 2, 0]] * (-1, -1, 1), triangles, unit_m, "z")
    return MeshFile(points, triangles, unit_m, up)


def read_parts(path: Path) -> Contents:
    """Read a mesh file as `read` does, but keep its named parts separate and never turn its axes."""
    if (reader := MESH_READERS.get(path.suffix.lower())) is None:
        raise Malformed(f"is not a mesh: its name must end in {', '.join(MESH_READERS)}")
    if (size := path.stat().st_size) > _MAX_BYTES:
        raise Malformed(f"has {size:,} bytes, and the limit is {_MAX_BYTES:,}; crop or simplify it")
    if not size:
        raise Malformed("is empty")
    with path.open("rb") as file:
        if file.read(2**6).startswith(b"version https://git-lfs"):
            raise Malformed("is only a Git LFS pointer; run `git lfs pull` in its repository")
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused below
            contents: Contents = import_module(f"{__name__}.{reader}").read(path)
    except RecursionError:
        raise Malformed("has nodes that contain themselves, or are nested too deeply") from None
    if not any(len(part.points) for part in contents.parts):
        raise Malformed("holds no geometry")
    if not all(np.isfinite(part.points).all() for part in contents.parts):
        raise Malformed("is damaged: it has coordinates that are not finite")
    if contents.unit_m is not None and not 0 < contents.unit_m < np.inf:
        raise Malformed(f"declares a unit of {contents.unit_m:g} m")
    return contents

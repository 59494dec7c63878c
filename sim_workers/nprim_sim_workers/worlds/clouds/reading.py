"""Reads a point cloud or a mesh from a file of any of the formats: all of it, or an error that says why not."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.clouds import MESH_READERS, SUFFIXES, TEXT_SUFFIXES, Unit, Up, las, meshes, pcd, ply
from nprim_sim_workers.worlds.clouds.crs import Crs, crs_of
from nprim_sim_workers.worlds.clouds.records import MAX_POINTS, Malformed

_FACE_SPACING_M = 0.07  # under a cube's width over the root of two, so that a face leaves no cube empty
_UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_SAME_UNIT = 1e-5  # as a proportion; the US survey foot is two millionths longer than the foot


@dataclass(frozen=True)
class Cloud:
    """The points of a file, and the triangles between them if it is a mesh."""

    points: Array  # (n, 3) float64, some perhaps not finite
    triangles: Array = field(default_factory=lambda: np.empty((0, 3), int))
    has_crs: bool = False  # or declares its unit and its axes in another way
    conversion: str = ""  # what its coordinate system did to the points, in words

    @property
    def finite(self) -> Array:
        is_finite = np.isfinite(self.points).all(axis=1)
        return self.points if is_finite.all() else self.points[is_finite]

    @property
    def is_mesh(self) -> bool:
        """Whether it is flown as triangles. A scan may have a few faces, which leave most of its points out."""
        return 2 * int(np.count_nonzero(np.bincount(self.triangles.ravel()))) > len(self.points)

    @property
    def corners(self) -> Array:
        """(m, 3, 3) Those of the triangles that are finite."""
        corners = self.points[self.triangles]
        return corners if np.isfinite(self.points).all() else corners[np.isfinite(corners).all(axis=(1, 2))]

    def surfaces(self) -> Array:
        """Return the finite points, and for a mesh more points that fill its faces."""
        points = self.finite
        if not len(self.triangles):
            return points
        corners = self.corners
        opposite_m = np.linalg.norm(np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1), axis=2)
        corners = np.take_along_axis(corners, opposite_m.argsort(axis=1)[..., None], axis=1)  # the sharpest first
        along, across = (np.ceil(side_m / _FACE_SPACING_M) for side_m in (opposite_m.max(1), opposite_m.min(1)))
        if (along * (across + 1)).sum() / 2 > MAX_POINTS:
            raise InputError(
                f"the mesh's faces take over {MAX_POINTS:,} points to fill, which is the limit; if it is in "
                'centimetres or millimetres, set unit = "cm" or "mm" in a scenario file'
            )
        shapes, parts = along + 1j * across, [points]
        for shape in np.unique(shapes[along > 1]):
            parts.append((_fan(int(shape.real), int(shape.imag)) @ corners[shapes == shape]).reshape(-1, 3))
        return np.concatenate(parts)


def _fan(along: int, across: int) -> Array:
    """(n, 3): weights of a triangle's corners, in rows that widen from the first corner. A sliver's rows stay short."""
    counts = 1 + -(-across * np.arange(along + 1) // along)
    row = np.repeat(np.arange(along + 1), counts)
    down, aside = row / along, (np.arange(len(row)) - (counts.cumsum() - counts)[row]) / np.maximum(counts - 1, 1)[row]
    return np.column_stack([1 - down, down * (1 - aside), down * aside])


def read_cloud(path: Path, unit: Unit | None = None, up: Up | None = None) -> Cloud:
    """Read a cloud or a mesh into metres, with z up.

    Args:
        path: The file.
        unit: Its unit of length. It wins over the one that the file declares. Default: that one, or metres.
        up: Likewise, its axis that points up. Default: the file's own, or z.

    Raises:
        InputError: The file is missing, truncated, damaged or too large.
    """
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path} is not a point cloud or a mesh: its name must end in {', '.join(SUFFIXES)}")
    unit_m = _UNITS_M[unit or "m"]
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise Malformed("is empty")
            if suffix in (".las", ".laz"):
                cloud, unit_m = _read_las(file, unit), 1.0
            elif suffix in MESH_READERS:
                points, triangles, own_unit_m, own_up = meshes.read(path)
                cloud, up = Cloud(points, triangles, has_crs=bool(own_unit_m and own_up)), up or own_up
                unit_m = unit_m if unit else own_unit_m or 1.0
            else:
                cloud = _read_points(file, path)
    except Malformed as error:
        raise InputError(f"{path} {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    _scale(cloud.points, unit_m)
    _turn_upright(cloud.points, up or "z")
    return cloud


def _read_points(file: IO[bytes], path: Path) -> Cloud:
    """The readers of text and E57 are imported here, since their libraries are slow to load."""
    if (suffix := path.suffix.lower()) in TEXT_SUFFIXES:
        from nprim_sim_workers.worlds.clouds import text

        return Cloud(text.read(file, has_counts=suffix == ".pts"))
    if suffix == ".e57":
        from nprim_sim_workers.worlds.clouds import e57

        return Cloud(e57.read(path))
    return Cloud(pcd.read(file)) if suffix == ".pcd" else Cloud(*ply.read(file))


def _read_las(file: IO[bytes], unit: Unit | None) -> Cloud:
    points, records = las.read(file)
    try:
        crs = crs_of(records)
    except Malformed:
        if not unit:
            raise
        crs = None
    if unit and not (crs and _is_in(crs, _UNITS_M[unit])):
        crs, has_crs = Crs(_UNITS_M[unit], _UNITS_M[unit]), False
    else:
        has_crs = crs is not None
    return Cloud(points, has_crs=has_crs, conversion=crs.convert(points) if crs else "")


def _is_in(crs: Crs, unit_m: float) -> bool:
    lengths_m = crs.horizontal_m, crs.vertical_m
    return crs.global_crs is None and all(math.isclose(one, unit_m, rel_tol=_SAME_UNIT) for one in lengths_m)


def _scale(points: Array, unit_m: float) -> None:
    """Scale in place. Single precision stays single, since the choice of voxel size allows for its steps."""
    for values in points.T if unit_m != 1 else ():
        with np.errstate(over="ignore"):
            is_single = np.array_equal(values.astype(np.float32), values, equal_nan=True)
        values /= 1 / unit_m
        if is_single:
            values[:] = values.astype(np.float32)


def _turn_upright(points: Array, up: Up) -> None:
    """Rotate in place about x, so that nothing is mirrored."""
    if up == "y":
        points[:, 1], points[:, 2] = -points[:, 2], points[:, 1].copy()
    elif up == "-z":
        points[:, 1:] *= -1

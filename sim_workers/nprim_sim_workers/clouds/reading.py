"""A point cloud from a file of any of the formats: all of it, or an error that says why not."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nprim_models.errors import InputError
from nprim_models.geometry import Array
from nprim_sim_workers.clouds import SUFFIXES, las, pcd, ply
from nprim_sim_workers.clouds.records import MAX_POINTS, Malformed

_FACE_SPACING_M = 0.07


@dataclass(frozen=True)
class Cloud:
    points: Array  # (n, 3) float64, some perhaps not finite
    triangles: Array = field(default_factory=lambda: np.empty((0, 3), int))
    is_noise: Array | None = None  # where the file says so
    unit: str = "metres"

    @property
    def finite(self) -> Array:
        is_finite = np.isfinite(self.points).all(axis=1)
        return self.points if is_finite.all() else self.points[is_finite]

    def surfaces(self) -> Array:
        """Its finite points that are not marked as noise, and more on a mesh's faces."""
        points = self.finite if self.is_noise is None or not self.is_noise.any() else self.points[~self.is_noise]
        if not len(self.triangles):
            return points
        corners = self.points[self.triangles]
        corners = corners[np.isfinite(corners).all(axis=(1, 2))]
        opposite_m = np.linalg.norm(np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1), axis=2)
        corners = np.take_along_axis(corners, opposite_m.argsort(axis=1)[..., None], axis=1)  # the sharpest first
        along, across = (np.ceil(side_m / _FACE_SPACING_M) for side_m in (opposite_m.max(1), opposite_m.min(1)))
        if (along * (across + 1)).sum() / 2 > MAX_POINTS:
            raise InputError("the mesh's faces are too large to fill with points; is it in metres?")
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


def read_cloud(path: Path) -> Cloud:
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path} is not a point cloud: its name must end in {', '.join(SUFFIXES)}")
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise Malformed("is empty")
            if suffix == ".pcd":
                return Cloud(pcd.read(file))
            if suffix == ".ply":
                return Cloud(*ply.read(file))
            points, is_noise, unit = las.read(file)
            return Cloud(points, is_noise=is_noise, unit=unit)
    except Malformed as error:
        raise InputError(f"{path} {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None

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
        steps = np.ceil(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1) / _FACE_SPACING_M)
        if (steps**2).sum() / 2 > MAX_POINTS:
            raise InputError("the mesh's faces are too large to fill with points; is it in metres?")
        parts = [points]
        for count in np.unique(steps[steps > 1]).astype(int):
            high, low = np.tril_indices(count + 1)
            parts.append(
                (np.column_stack([count - high, high - low, low]) / count @ corners[steps == count]).reshape(-1, 3)
            )
        return np.concatenate(parts)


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

"""The world that was made of a scan. It is sent to the workers as a few megabytes."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nprim_models.core.geometry import Array, Vector
from nprim_sim_workers.worlds.voxels import Voxels
from nprim_sim_workers.worlds.world import World

_UNDER_SCAN_M = 3.0  # how far a stop beside a scan may lie under the scan's lowest ground


@dataclass(frozen=True, eq=False)
class ScanSite:
    """A scan's voxels and the height of its ground, in the simulator's frame."""

    origin: Vector  # of the simulator's frame, in the scan's coordinates; the floor is level with it
    voxels: Voxels
    ground_m: Array  # (x, y): its height in each square `patch_m` wide, from the voxels' corner; NaN where unknown
    patch_m: float
    summary: str = ""  # of the scan, for the user; it does not travel

    @property
    def box(self) -> Array:
        """(2, 3) The corners of the space in which routes are drawn."""
        return self.voxels.box

    @property
    def ground_range_m(self) -> tuple[float, float]:
        """The ground's lowest and highest heights."""
        return float(np.nanmin(self.ground_m)), float(np.nanmax(self.ground_m))

    def are_buried(self, stops: Array) -> Array:
        """Whether each stop is under the ground."""
        ground_m = self.ground_at(stops) - 1.01 * self.voxels.cell_m  # its cubes stand up to one above its points
        return (stops[:, 2] < ground_m) | (stops[:, 2] < self.ground_range_m[0] - _UNDER_SCAN_M)

    def are_open(self, places: Array, box: Array) -> Array:
        """Whether a route may end at each place. In a scan, nothing checks that a way exists."""
        return np.ones(len(places), bool)

    def ground_at(self, places: Array) -> Array:
        """Return the ground's height under each position, or NaN where it is unknown."""
        patches = np.floor((places[..., :2] - self.voxels.corner[:2]) / self.patch_m).astype(int)
        within = patches.clip(0, np.array(self.ground_m.shape) - 1)
        return np.where((patches == within).all(axis=-1), self.ground_m[within[..., 0], within[..., 1]], np.nan)

    @cached_property
    def world(self) -> World:
        """The same one for every flight, so that a simulator can keep its mesh."""
        return World(voxels=self.voxels)

    def encode(self) -> bytes:
        buffer, (corner, cell_m, bricks) = io.BytesIO(), self.voxels
        filled = np.flatnonzero(bricks)
        numbers = {"origin": self.origin, "corner": corner, "sizes_m": (cell_m, self.patch_m)}
        arrays = {"shape": bricks.shape, "steps": np.diff(filled, prepend=0), "words": bricks.ravel()[filled]}
        np.savez_compressed(buffer, **numbers, **arrays, ground_m=self.ground_m)  # type: ignore[arg-type]
        return buffer.getvalue()

    @classmethod
    def decode(cls, content: bytes) -> "ScanSite":
        """Read what `encode` wrote."""
        stored = np.load(io.BytesIO(content))
        bricks, (cell_m, patch_m) = np.zeros(stored["shape"], np.uint64), stored["sizes_m"].tolist()
        bricks.reshape(-1)[np.cumsum(stored["steps"])] = stored["words"]
        voxels = Voxels(tuple(stored["corner"].tolist()), cell_m, bricks)
        return cls(tuple(stored["origin"].tolist()), voxels, stored["ground_m"], patch_m)

"""A world's triangles in Gazebo. Of a large world, only the tiles near the drones are there."""

import tempfile
import uuid
from pathlib import Path

import numpy as np

from nprim_models.core.geometry import Array
from nprim_sim_workers.backends.gazebo import sdf
from nprim_sim_workers.backends.gazebo.server import Server
from nprim_sim_workers.worlds.exports import to_obj

_WHOLE = 60_000  # triangles, up to which a world is one tile
_TILE_M = 8.0  # the least side of a tile
_TILE_TRIANGLES = 5000  # in the average tile of a world that is spread thinly
_LEAD_M = 3.0  # a tile is created this long before it is needed, and removed as long after


class Tiles:
    """Either what a lidar sees, or what a drone can touch."""

    def __init__(self, server: Server, corners: Array, reach_m: float, is_solid: bool) -> None:
        """`corners` (m, 3, 3) are needed up to `reach_m` from a drone."""
        self._server, self._reach_m, self._is_solid = server, reach_m, is_solid
        self._folder = tempfile.TemporaryDirectory(prefix="nprim-tiles-")
        self._name = f"tile_{uuid.uuid4().hex}"  # meshes are cached by name: a reused one keeps the old triangles
        self._parts = _split(corners)
        self._boxes = np.array([(part.min(axis=(0, 1)), part.max(axis=(0, 1))) for part in self._parts]).reshape(
            -1, 2, 3
        )
        self._models: dict[int, str] = {}

    def follow(self, positions: Array | None) -> None:
        """Have the tiles near these positions (n, 3), or else all of them, after the server's next step."""
        apart_m = np.zeros(len(self._parts))
        if positions is not None and len(self._parts) > 1:
            nearest = positions[:, None].clip(self._boxes[:, 0], self._boxes[:, 1])
            apart_m = np.linalg.norm(nearest - positions[:, None], axis=2).min(axis=0)
        for index in [index for index in self._models if apart_m[index] > self._reach_m + 2 * _LEAD_M]:
            self._server.remove(self._models.pop(index))
        for index in set(np.flatnonzero(apart_m < self._reach_m + _LEAD_M).tolist()) - set(self._models):
            if not (mesh := Path(self._folder.name, f"{self._name}_{index}.obj")).exists():
                mesh.write_text(to_obj(self._parts[index]), encoding="utf-8")
            self._models[index] = f"tile_{uuid.uuid4().hex}"
            self._server.create(sdf.tile(self._models[index], mesh, self._is_solid))

    def remove(self) -> None:
        for model in self._models.values():
            self._server.remove(model)
        self._server.step()
        self._folder.cleanup()


def _split(corners: Array) -> list[Array]:
    if len(corners) <= _WHOLE:
        return [corners] if len(corners) else []
    places = corners[:, 0, :2]
    side_m = max(_TILE_M, float(np.sqrt(np.ptp(places, axis=0).prod() * _TILE_TRIANGLES / len(corners))))
    keys = np.floor((places - places.min(axis=0)) / side_m).astype(np.int64) @ (1, 2**32)
    order = keys.argsort(kind="stable")
    return np.split(corners[order], np.flatnonzero(np.diff(keys[order])) + 1)

"""The world that was made of a mesh or of a Gazebo world, as it is sent to the workers."""

import io
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import zstandard

from nprim_models.core.geometry import Array, Vector
from nprim_sim_workers.worlds.movers import NO_MOVERS, Movers
from nprim_sim_workers.worlds.surfaces import Surfaces
from nprim_sim_workers.worlds.world import World

AROUND_M = 3.0  # beside the obstacles on a ground plane, routes may be drawn this far out
_STEP_M = 0.002  # by which a ray starts past the surface that the last one met
_MAX_LAYERS = 16  # of solids that stand on one another, under the ground
_UPWARD = (0.002, 0.001, 1.0)  # off any seam
_OPPOSED = (((0.5, 0.1, 1.0), (-0.5, -0.1, 1.0)), ((-0.1, 0.5, 1.0), (0.1, -0.5, 1.0)))  # pairs of slanted directions
_EDGE_M = 0.6  # for each metre of a surface's height, how near to the site's edge a slanted ray may pass it by
_GROUND_SAMPLES = 40  # along each side, for the range of the ground's heights
_USUAL_SHARE = 0.9  # of the ground lies under its usual top; the rest may be the tops of walls and trunks
_CELL_M = 0.25  # of the grid on which free space is connected, in all but the largest worlds
_MAX_CELLS = 3_000_000  # of that grid: about a second's work
_PASSAGE_M = 0.4  # the clearance along a way that counts as open, which passes a door 0.9 m wide


@dataclass(frozen=True, eq=False)
class MeshSite:
    """Triangles and movers, in the simulator's frame.

    Attributes:
        origin: Of the simulator's frame, in the file's coordinates. The floor is level with it.
        seen: (m, 3, 3) The corners of the triangles that rays meet.
        unseen: (k, 3, 3) Those of the triangles that only the judge knows.
        box: (2, 3) The corners of the space in which routes are drawn.
        movers: A Gazebo world's actors.
        summary: Of the file, for the user. It does not travel.
    """

    origin: Vector
    seen: Array
    unseen: Array
    box: Array
    movers: Movers = NO_MOVERS
    summary: str = ""

    @cached_property
    def world(self) -> World:
        """The same one for every flight, so that a simulator can keep its mesh."""
        is_empty = not (len(self.seen) or len(self.unseen))
        return World(movers=self.movers, surfaces=None if is_empty else Surfaces.of(self.seen, self.unseen))

    @cached_property
    def ground_range_m(self) -> tuple[float, float]:
        """The ground's lowest height, and its usual top."""
        x, y = np.meshgrid(*np.linspace(self.box[0, :2], self.box[1, :2], _GROUND_SAMPLES).T)
        heights_m = self.ground_at(np.stack([x, y], axis=-1))
        return float(heights_m.min()), float(np.quantile(heights_m, _USUAL_SHARE))

    def ground_at(self, places: Array) -> Array:
        """Return the ground's height under each position: the first open air above the floor there."""
        points = np.column_stack([places[..., :2].reshape(-1, 2), np.full(places[..., 0].size, _STEP_M)])
        buried = np.arange(len(points))
        for _ in range(_MAX_LAYERS):
            if not len(buried := buried[self._are_covered(points[buried])]):
                break
            up_m = self._cast(points[buried], (0.0, 0.0, 1.0))[0]
            points[buried, 2] += np.nan_to_num(up_m, posinf=0.0) + _STEP_M
        return (points[:, 2] - _STEP_M).reshape(places.shape[:-1])

    def are_buried(self, stops: Array) -> Array:
        """Whether each stop of one flight is in a solid or under the terrain.

        If all are in a closed shell, that is taken for a room whose faces point outward.
        """
        are_covered = self._are_covered(stops)
        is_room = are_covered.all() and np.isfinite(self._cast(stops, (0.0, 0.0, -1.0))[0]).all()
        return (stops[:, 2] < 0) | (are_covered & ~is_room)

    def are_open(self, places: Array, box: Array) -> Array:
        """Whether each place lies in the largest connected free space within a box (2, 3)."""
        is_open, low, cell_m = _open_space(self, tuple(box.ravel().tolist()))
        return is_open[tuple(np.rint((places - low) / cell_m).astype(int).clip(0, np.array(is_open.shape) - 1).T)]

    def _are_covered(self, points: Array) -> Array:
        """Whether all that each point has above it is the back of a surface. One leaf's back is not enough."""
        up_m, are_covered = self._cast(points, _UPWARD)
        inside_m = np.minimum(points - self.box[0], self.box[1] - points)[:, :2].min(axis=1) - AROUND_M
        for pair in _OPPOSED:
            at_edge = (inside_m < _EDGE_M * up_m)[are_covered]
            (one_m, is_one), (other_m, is_other) = (self._cast(points[are_covered], way) for way in pair)
            has_escaped = at_edge & (np.isinf(one_m) | np.isinf(other_m))
            are_covered[are_covered] = (is_one & is_other) | (has_escaped & (is_one | is_other))
        return are_covered

    def _cast(self, points: Array, direction: Vector) -> tuple[Array, Array]:
        ranges_m, rays = (
            np.full(len(points), np.inf),
            np.tile(np.divide(direction, np.linalg.norm(direction)), (len(points), 1)),
        )
        if not self.world.surfaces:
            return ranges_m, np.zeros(len(points), bool)
        return ranges_m, self.world.surfaces.shorten(ranges_m, np.ascontiguousarray(points, float), rays, np.inf)

    def encode(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, *self.movers.tables, origin=self.origin, seen=self.seen, unseen=self.unseen, box=self.box)
        return zstandard.compress(buffer.getbuffer(), 1)

    @classmethod
    def decode(cls, content: bytes) -> "MeshSite":
        """Read what `encode` wrote."""
        stored = np.load(io.BytesIO(zstandard.decompress(content)))
        movers = Movers(*(stored[f"arr_{index}"] for index in range(len(NO_MOVERS.tables))))
        return cls(tuple(stored["origin"].tolist()), stored["seen"], stored["unseen"], stored["box"], movers)


@lru_cache(4)
def _open_space(site: MeshSite, corners: tuple[float, ...]) -> tuple[Array, Array, float]:
    """Return a grid that is true in the largest connected free space, with its first cell's centre and its step."""
    from scipy import ndimage

    low, high = np.reshape(corners, (2, 3)).copy()
    low[2], high[2] = max(low[2], 0.0), min(high[2], site.box[1, 2])
    cell_m = max(_CELL_M, float(np.prod(high - low) / _MAX_CELLS) ** (1 / 3))
    shape = ((high - low) / cell_m).astype(int) + 1
    required_m = max(_PASSAGE_M, cell_m / 2)  # with half a cell, no wall passes between two neighbours
    is_free = site.world.clearance_grid_m(low, cell_m, shape, 1.01 * required_m) > required_m
    ground_m = site.ground_at(low[:2] + cell_m * np.moveaxis(np.indices(tuple(shape[:2])), 0, -1))
    labels, _ = ndimage.label(is_free & (low[2] + cell_m * np.arange(shape[2]) > ground_m[..., None]))
    return labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax(), low, cell_m

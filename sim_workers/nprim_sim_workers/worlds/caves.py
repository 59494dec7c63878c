"""Rock wherever three-dimensional Perlin noise is high: the paper's caves and mountains."""

from contextlib import suppress
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator, WorldRequest
from nprim_sim_workers.worlds.voxels import Voxels
from nprim_sim_workers.worlds.world import World

_CELL_M = 0.2  # the side of a cube of rock
_RETRIES = 5  # new caves to try, when rock fills all the corners that are far enough apart for a route
_PASSAGE_CELLS = 3  # a way counts as open if a cube this wide fits through it
_LARGEST_M3 = 300_000.0  # ten times the paper's; every flight grows its own, at about 25 bytes a cell
_LONGEST_M = 1000.0  # the noise's weights along a side grow with the square of its length


class Caves(WorldGenerator):
    """The `[caves]` table. The size is the paper's, and the rest is the default of the generator that it cites."""

    has_level_floor: ClassVar[bool] = False
    draws_routes: ClassVar[bool] = True

    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = Field((60.0, 50.0, 10.0))
    lattice_m: float = Field(5.0, ge=1)
    fill: float = Field(0.3, gt=0, lt=0.9)  # the share of the volume that is rock

    def require_within_limits(self) -> None:
        if max(self.size_m) > _LONGEST_M or np.maximum(self.size_m, _CELL_M).prod() > _LARGEST_M3:
            raise InputError(
                f"caves.size_m is {list(self.size_m)}, and the limit is {_LARGEST_M3:,.0f} m³, "
                f"with no side over {_LONGEST_M:,.0f} m"
            )

    def generate(self, request: WorldRequest) -> Layout:
        for _ in range(_RETRIES):
            with suppress(InputError):
                return self._attempt(request)
        return self._attempt(request)

    def _attempt(self, request: WorldRequest) -> Layout:
        voxels, is_open = self.grow(request.rng)
        world = World(voxels=voxels)
        if not request.route:
            return Layout(world)

        def are_open(pair: Array) -> Array:
            return is_open[tuple(((pair - voxels.corner) // voxels.cell_m).astype(int).T)]

        box = np.array([request.fence.min, request.fence.max]).clip(*voxels.box)
        start, goal = request.route.draw(world, box, lambda _: np.zeros(1), are_open, request.rng)
        return Layout(world, start, goal, via=())

    def grow(self, rng: np.random.Generator) -> tuple[Voxels, Array]:
        """Return the rock, centred on the origin, and whether each cell lies in the largest connected free space."""
        from scipy import ndimage

        shape = np.ceil(np.array(self.size_m) / _CELL_M).astype(int)
        noise = _perlin([(np.arange(count) + 0.5) * _CELL_M / self.lattice_m + rng.random() for count in shape], rng)
        is_rock = noise > np.quantile(noise[::2, ::2, ::2], 1 - self.fill)
        voxels = Voxels.empty((-self.size_m[0] / 2, -self.size_m[1] / 2, 0.0), _CELL_M, shape)
        voxels.fill(np.argwhere(is_rock))
        spaces, _ = ndimage.label(~ndimage.maximum_filter(is_rock, _PASSAGE_CELLS, mode="constant", cval=True))
        return voxels, spaces == 1 + np.bincount(spaces.ravel(), minlength=2)[1:].argmax()


def _perlin(axes: list[Array], rng: np.random.Generator) -> Array:
    """Return Perlin noise on a grid. Each gradient's part along an axis is a product of three 1-D weights."""
    offsets = [places[:, None] - np.arange(int(places[-1]) + 2) for places in axes]
    nearness = [(1 - np.abs(offset)).clip(0) for offset in offsets]
    fades = [near**3 * (10 - 15 * near + 6 * near**2) for near in nearness]
    gradients = rng.standard_normal((3, *(offset.shape[1] for offset in offsets)))
    gradients /= np.linalg.norm(gradients, axis=0)
    terms = (
        [fade * offset if i == axis else fade for i, (fade, offset) in enumerate(zip(fades, offsets, strict=True))]
        for axis in range(3)
    )
    noise = np.zeros([len(places) for places in axes])
    for part, weights in zip(gradients, terms, strict=True):
        noise += np.einsum("ijk,xi,yj,zk->xyz", part, *weights, optimize=True)
    return noise

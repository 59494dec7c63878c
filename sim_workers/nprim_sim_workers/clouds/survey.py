"""A scan made into a world, once, on the driver."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from nprim_models.errors import InputError
from nprim_models.fence import Fence
from nprim_models.geometry import Array, Vector
from nprim_sim_workers.clouds import ground, thinning, webbing
from nprim_sim_workers.clouds.reading import read_cloud
from nprim_sim_workers.clouds.site import Site
from nprim_sim_workers.worlds.voxels import Voxels

_MOST_CELLS = 2**32  # half a gigabyte of bits; at 0.1 m, for instance 320 x 320 x 40 m
_SEEN_M = 20.0  # beyond the fence
_UNDER_STOPS_M, _ASTRAY_M = 1.0, 1.0


def survey(path: Path, fence: Fence, tile_m: tuple[float, float] | None, stops: Sequence[Vector]) -> Site:
    """Of all that can be seen from within the fence."""
    cloud = read_cloud(path)
    if cloud.unit != "metres":
        raise InputError(f"{path} is in {cloud.unit}; convert it to metres, such as UTM")
    points = cloud.surfaces()
    del cloud
    cells, cell_m = thinning.occupied_cells(points) if len(points) else (points, 0.0)
    del points
    if not len(cells):
        raise InputError(f"{path} has too few points, or they are too far apart, to make surfaces of; is it in metres?")
    if tile_m:
        cells = _tiled(cells, np.ceil(np.array(tile_m) / cell_m).astype(int), _ASTRAY_M / cell_m)
    for axis in range(3):
        low, high = fence.min[axis] - _SEEN_M if axis < 2 else -np.inf, fence.max[axis] + _SEEN_M
        if not (is_seen := (cells[:, axis] >= low / cell_m) & (cells[:, axis] <= high / cell_m)).all():
            cells = cells[is_seen]
    if not len(cells):
        raise InputError(f"{path} has no surfaces within {_SEEN_M:g} m of the fence; are both in the same coordinates?")
    first = cells.min(axis=0) - np.array([0, 0, 2], np.int32)  # with room for the ground's thickness
    cells -= first
    if (shape := cells.max(axis=0).astype(int) + 1).prod(dtype=float) > _MOST_CELLS:
        size = " x ".join(f"{length:,.0f}" for length in shape * cell_m)
        raise InputError(
            f"{path} spans {size} m, and the limit is {_MOST_CELLS * cell_m**3:,.0f} m³; set a fence round the flight"
        )
    corner = first * cell_m
    # Nothing can pass under the scan.
    floor_m = min([corner[2] + 2 * cell_m, *(stop[2] - _UNDER_STOPS_M for stop in stops)])
    origin = np.array([*(1000 * np.round(corner[:2] / 1000) + 0.0), round(floor_m, 3)])
    voxels = Voxels.empty(tuple((corner - origin).tolist()), cell_m, shape)
    heights = ground.ground_heights(cells, shape)
    voxels.fill(cells)
    webbing.web(voxels, cells)
    voxels.close_gaps()
    voxels.fill(ground.ground_cells(heights, shape))
    return Site(
        tuple(origin.tolist()),
        voxels,
        (voxels.corner[2] + cell_m * (heights + 1)).astype(np.float32),
        ground.PATCH * cell_m,
    )


def _tiled(cells: Array, size: Array, astray: float) -> Array:
    """Mirrored along x and y from its lowest corner, so that the ground meets itself at each seam.

    What lies well outside the plot is left out first, and a plot that is too large is cut about its middle.
    """
    low, high = np.percentile(cells[:: 1 + len(cells) // 10**6, :2], [0.5, 99.5], axis=0) + np.array(
        [[-astray], [astray]]
    )
    cells = cells[((cells[:, :2] >= np.maximum(low, (low + high - size) / 2)) & (cells[:, :2] <= high)).all(axis=1)]
    first = cells.min(axis=0) * np.array([1, 1, 0], np.int32)
    plot, tiles = cells - first, []
    widths = plot.max(axis=0)[:2] + 1
    if len(plot) * (counts := -(-size // widths)).prod(dtype=float) > _MOST_CELLS / 50:
        raise InputError("tile_m asks for too many copies of the scan")
    for indices in product(*map(range, counts)):
        tile = plot.copy()
        for axis, (index, width) in enumerate(zip(indices, widths, strict=True)):
            tile[:, axis] = index * width + (width - 1 - tile[:, axis] if index % 2 else tile[:, axis])
        tiles.append(tile[(tile[:, :2] < size).all(axis=1)])
    return np.concatenate(tiles) + first

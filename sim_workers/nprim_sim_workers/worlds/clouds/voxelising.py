"""Makes a scan into a world of voxels. It runs once, on the driver."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from nprim_models.core.geometry import Array, Vector
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.clouds import Unit, Up, ground, hole_filling, plausibility, thinning
from nprim_sim_workers.worlds.clouds.low_outliers import are_under_ground
from nprim_sim_workers.worlds.clouds.placing import SEEN_M, floor_under, origin_near, size_in_words
from nprim_sim_workers.worlds.clouds.reading import Cloud, read_cloud
from nprim_sim_workers.worlds.clouds.records import Malformed
from nprim_sim_workers.worlds.clouds.scan_site import ScanSite
from nprim_sim_workers.worlds.voxels import Voxels

_MAX_CELLS = 2**32  # half a gigabyte of bits; at 0.1 m, for instance 320 x 320 x 40 m
_MAX_COLUMNS = 2**26  # the ground takes some 50 bytes for each; at 0.1 m, 820 x 820 m
_MAX_TILED = 80_000_000  # filled cells: a gigabyte of indices
_MAX_TILES = 100_000  # each is copied in Python
_OUTLYING_M = 1.0  # outside a plot's bulk, past which a point is not tiled with it


def voxelise(
    path: Path,
    fence: Fence,
    tile_m: tuple[float, float] | None,
    stops: Sequence[Vector],
    unit: Unit | None = None,
    up: Up | None = None,
    cloud: Cloud | None = None,
) -> ScanSite:
    """Make a world of all of a scan that can be seen from within the fence.

    Args:
        path: The scan's file.
        fence: In the scan's coordinates, once those are in metres with z up.
        tile_m: The size to which the scan is repeated or cut, if any.
        stops: The start and the goals, which the floor is put below.
        unit: The file's unit. Without it, a scan that does not seem to be in metres is refused.
        up: The file's axis that points up. Without it, a scan that does not seem upright is refused.
        cloud: The file's content, if it has been read.
    """
    cells, cell_m, conversion = _cells_of(path, unit, up, cloud or read_cloud(path, unit, up))
    low_m, high_m = cells.min(axis=0) * cell_m, (cells.max(axis=0) + 1) * cell_m
    notes = [f"{size_in_words(high_m - low_m)} m from {low_m.round(1).tolist()}", f"in {cell_m:g} m cubes", conversion]
    if tile_m:
        seen_m = np.minimum(tile_m, np.subtract(fence.max, fence.min)[:2] + 2 * SEEN_M)
        _require_within_limits(np.array([*seen_m / cell_m, 1]), cell_m, "tile_m")
        cells = _tiled(cells, np.ceil(np.array(tile_m) / cell_m).astype(int), _OUTLYING_M / cell_m)
        notes.append(f"tiled or cut to {size_in_words(np.array(tile_m))} m")
    for axis in range(3):
        low, high = fence.min[axis] - SEEN_M if axis < 2 else -np.inf, fence.max[axis] + SEEN_M
        if not (is_seen := (cells[:, axis] >= low / cell_m) & (cells[:, axis] <= high / cell_m)).all():
            cells = cells[is_seen]
    if not len(cells):
        raise InputError(
            f"{path} has no surfaces within {SEEN_M:g} m of the fence; in metres it spans "
            f"{low_m.round(1).tolist()} to {high_m.round(1).tolist()}"
        )
    _require_within_limits(np.array([*np.ptp(cells[:, :2], axis=0) + 1, 1]), cell_m, str(path))
    if (is_false := are_under_ground(cells)).any():
        cells = cells[~is_false]
        notes.append(f"less {is_false.sum():,} cubes under the ground")
    # The cubes reach down to the floor, so that nothing can pass under the scan.
    lowest_m = float(cells[:, 2].min() * cell_m)
    floor_m = floor_under(lowest_m, stops)
    under = max(2, math.ceil((lowest_m - floor_m) / cell_m))  # and there is room for the ground's thickness
    first = cells.min(axis=0) - np.array([0, 0, under], np.int32)
    cells -= first
    _require_within_limits(shape := cells.max(axis=0).astype(int) + 1, cell_m, str(path))
    corner = first * cell_m
    origin = origin_near(corner, floor_m)
    voxels = Voxels.empty(tuple((corner - origin).tolist()), cell_m, shape)
    heights = ground.ground_heights(cells, shape)
    if np.isnan(heights).all():
        raise InputError(f"{path} has no surface that could be its ground")
    voxels.fill(cells)
    hole_filling.fill_holes(voxels, cells)
    voxels.close_gaps()
    voxels.fill(ground.ground_cells(heights, shape))
    return ScanSite(
        tuple(origin.tolist()),
        voxels,
        (voxels.corner[2] + cell_m * (heights + 1)).astype(np.float32),
        ground.PATCH * cell_m,
        ", ".join(filter(None, notes)),
    )


def _cells_of(path: Path, unit: Unit | None, up: Up | None, cloud: Cloud) -> tuple[Array, float, str]:
    """The filled cells, their size in metres, and what the file's coordinate system did to them."""
    points, is_mesh = cloud.surfaces(), len(cloud.triangles) > 0
    has_crs, conversion = cloud.has_crs, cloud.conversion
    try:
        if not (unit or has_crs):
            plausibility.require_metres(points, is_mesh)
        cells, cell_m = thinning.occupied_cells(points) if len(points) else (points, 0.0)
        del points
        if not len(cells):
            raise Malformed("has too few points, or they are too far apart, to make surfaces of; is its `unit` right?")
        if not (up or has_crs):
            plausibility.require_z_up(cells, cell_m)
    except Malformed as error:
        raise InputError(f"{path} {error}") from None
    return cells, cell_m, conversion


def _require_within_limits(shape: Array, cell_m: float, what: str) -> None:
    if shape[:2].prod(dtype=float) > _MAX_COLUMNS:
        size, limit = size_in_words(shape[:2] * cell_m), f"{_MAX_COLUMNS * cell_m**2:,.0f} m²"
    elif shape.prod(dtype=float) > _MAX_CELLS:
        size, limit = size_in_words(shape * cell_m), f"{_MAX_CELLS * cell_m**3:,.0f} m³"
    else:
        return
    raise InputError(f"{what} spans {size} m, and the limit is {limit}; set a fence round the flight")


def _tiled(cells: Array, size: Array, outlying: float) -> Array:
    """Mirrored along x and y from its lowest corner, so that the ground meets itself at each seam.

    What lies well outside the plot is left out first, and a plot that is too large is cut about its middle.
    """
    low, high = np.percentile(cells[:: 1 + len(cells) // 10**6, :2], [0.5, 99.5], axis=0) + np.array(
        [[-outlying], [outlying]]
    )
    cells = cells[((cells[:, :2] >= np.maximum(low, (low + high - size) / 2)) & (cells[:, :2] <= high)).all(axis=1)]
    first = cells.min(axis=0) * np.array([1, 1, 0], np.int32)
    plot, tiles = cells - first, []
    widths = plot.max(axis=0)[:2] + 1
    counts, max_copies = -(-size // widths), max(1, min(_MAX_TILES, _MAX_TILED // len(plot)))
    if counts.prod() > max_copies:
        raise InputError(
            f"tile_m asks for {counts.prod():,} copies of the scan, and the limit for this one is {max_copies:,}"
        )
    for indices in product(*map(range, counts)):
        tile = plot.copy()
        for axis, (index, width) in enumerate(zip(indices, widths, strict=True)):
            tile[:, axis] = index * width + (width - 1 - tile[:, axis] if index % 2 else tile[:, axis])
        tiles.append(tile[(tile[:, :2] < size).all(axis=1)])
    return np.concatenate(tiles) + first

"""Makes a user's file into a site. It runs once, on the driver."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nprim_models.core.geometry import Array, Vector
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds import sdf
from nprim_sim_workers.worlds.clouds import Unit, Up, plausibility, thinning
from nprim_sim_workers.worlds.clouds.meshes import MAX_TRIANGLES
from nprim_sim_workers.worlds.clouds.placing import SEEN_M, floor_under, origin_near, size_in_words
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.clouds.records import Malformed
from nprim_sim_workers.worlds.clouds.voxelising import voxelise
from nprim_sim_workers.worlds.mesh_site import AROUND_M, MeshSite
from nprim_sim_workers.worlds.movers import NO_MOVERS, Movers
from nprim_sim_workers.worlds.sites import Site

PLOT_M = (84.0, 24.0)  # of a bare scan, once tiled, and of a world that is empty: a route of the paper's length fits
_ABOVE_M = 10.0  # routes may be drawn this far above any mesh
_SAMPLES_PER_M2 = 600  # on a mesh whose unit and axes are judged, which leaves few 0.1 m cells empty
_MAX_SAMPLES = 1_000_000  # about a second's work
_FARTHEST_M = 50_000.0  # of a corner from the origin; single precision then has steps of 4 mm
_NO_TRIANGLES = np.empty((0, 3, 3))


class Source(NamedTuple):
    """A file, and the settings of a scenario that decide the site that is made of it."""

    path: Path
    fence: Fence = Fence()
    stops: tuple[Vector, ...] = ()
    unit: Unit | None = None
    up: Up | None = None
    tile_m: tuple[float, float] | None = None
    is_bare: bool = False  # named without a scenario file, so that a scan is tiled to `PLOT_M`


def import_site(source: Source) -> tuple[Site, list[Path]]:
    """Return the site, and the files that were read for it.

    Raises:
        InputError: A file is missing, wrong or too large.
    """
    path, fence, stops, unit, up, tile_m, is_bare = source
    if path.suffix.lower() in sdf.SUFFIXES:
        return _from_sdf(source)
    cloud = read_cloud(path, unit, up)
    if not cloud.is_mesh:
        return voxelise(path, fence, tile_m or (PLOT_M if is_bare else None), stops, unit, up, cloud), [path]
    corners = cloud.corners
    if not cloud.has_crs:
        _require_plausible(corners, source)
    corners = _facing_up(corners)
    notes = [cloud.conversion, f"tiled to {size_in_words(np.array(tile_m))} m" if tile_m else ""]
    return _site(source, _tiled(corners, tile_m) if tile_m else corners, notes=notes), [path]


def _from_sdf(source: Source) -> tuple[Site, list[Path]]:
    from nprim_sim_workers.worlds.sdf.reading import read_world

    if source.unit or source.up or source.tile_m:
        raise InputError("a Gazebo world is in metres with z up and is not tiled; remove unit, up and tile_m")
    world = read_world(source.path)
    actors = f"{len(world.movers)} actor{'s' * (len(world.movers) > 1)}" if world.movers else ""
    notes = [actors, "no ground plane" if world.floor_m is None else ""]
    return _site(source, world.seen, world.unseen, world.floor_m, world.movers, notes, world.notes), world.files


def _site(
    source: Source,
    seen: Array,
    unseen: Array = _NO_TRIANGLES,
    floor_m: float | None = None,
    movers: Movers = NO_MOVERS,
    notes: Sequence[str] = (),
    sentences: Sequence[str] = (),
) -> MeshSite:
    """Keep the triangles that can be seen from within the fence, and move them into the simulator's frame."""
    count, whole = len(seen) + len(unseen), _bounds(seen, unseen)
    low, high = np.subtract(source.fence.min, SEEN_M), np.add(source.fence.max, SEEN_M)
    if (whole[0, :2] < low[:2]).any() or (whole[1] > high).any():
        seen, unseen = (part[_reach_into(part, (*low[:2], -np.inf), high)] for part in (seen, unseen))
    spans = f"{size_in_words(np.ptp(whole, axis=0))} m from {whole[0].round(1).tolist()}"
    if count and floor_m is None and not len(seen) + len(unseen):
        raise InputError(f"{source.path} has no surfaces within {SEEN_M:g} m of the fence; it spans {spans}")
    box = _bounds(seen, unseen)
    origin = origin_near(box.mean(axis=0), floor_under(box[0, 2], source.stops) if floor_m is None else floor_m)
    if np.abs(box - origin).max() > _FARTHEST_M:
        raise InputError(f"{source.path} spans {spans}, and the limit is {2 * _FARTHEST_M:,.0f} m; is its unit right?")
    around_m = 0.0 if floor_m is None else AROUND_M
    box += np.array([[-around_m, -around_m, 0.0], [around_m, around_m, _ABOVE_M]]) - origin
    seen, unseen = ((part - origin).astype(np.float32) for part in (seen, unseen))
    facts = ", ".join(filter(None, [spans if count else "", f"{count:,} triangles", *notes]))
    summary = "\n  ".join([f"{facts}.", *sentences]).removesuffix(".")
    return MeshSite(tuple(origin.tolist()), seen, unseen, box, movers.shifted(-origin), summary)


def _bounds(*parts: Array) -> Array:
    """Return the lowest and the highest corner of the triangles, or those of a level plot if there are none."""
    axes = [[part[..., axis] for part in parts if len(part)] for axis in range(3)]
    if not axes[0]:
        return np.outer((-0.5, 0.5), (*PLOT_M, 0.0))
    return np.array([(min(map(np.min, values)), max(map(np.max, values))) for values in axes]).T


def _reach_into(corners: Array, low: Sequence[float], high: Array) -> Array:
    return np.asarray(((corners.max(axis=1) >= low) & (corners.min(axis=1) <= high)).all(axis=1))


def _areas_m2(corners: Array) -> Array:
    """(m, 3) Each triangle's normal, as long as its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def _facing_up(corners: Array) -> Array:
    """Turn over a terrain whose faces point down, since the ground is told by the back of a surface."""
    upward_m2 = _areas_m2(corners)[:, 2]
    return corners[:, ::-1] if upward_m2.sum() < -np.abs(upward_m2).sum() / 2 else corners


def _require_plausible(corners: Array, source: Source) -> None:
    """Judge the unit and the up axis as those of a scan of the mesh would be."""
    if source.unit and source.up:
        return
    rng, sums_m2 = np.random.default_rng(0), np.linalg.norm(_areas_m2(corners), axis=1).cumsum()
    count = int(min(_SAMPLES_PER_M2 * sums_m2[-1], _MAX_SAMPLES))
    chosen = corners[sums_m2.searchsorted(np.linspace(0, sums_m2[-1], count, endpoint=False))]
    points = np.einsum("ij,ijk->ik", rng.dirichlet(np.ones(3), count), chosen)
    try:
        if not source.unit:
            plausibility.require_metres(points, is_mesh=True)
        if count and not source.up and len((found := thinning.occupied_cells(points))[0]):
            plausibility.require_z_up(*found)
    except Malformed as error:
        raise InputError(f"{source.path} {error}") from None


def _tiled(corners: Array, size_m: tuple[float, float]) -> Array:
    """Mirrored along x and y from its lowest corner, so that the ground meets itself at each seam."""
    low, high = _bounds(corners)[:, :2]
    counts = np.ceil(size_m / np.maximum(high - low, 1e-3))
    if counts.prod() * len(corners) > MAX_TRIANGLES:
        limit = max(1, MAX_TRIANGLES // len(corners))
        raise InputError(f"tile_m asks for {counts.prod():,.0f} copies of the mesh, and its limit is {limit:,}")
    indices = np.array(list(product(*map(range, counts.astype(int)))))
    are_mirrored, tiles = indices % 2 == 1, np.repeat(corners[None], len(indices), axis=0)
    tiles[..., :2] = np.where(are_mirrored[:, None, None], low + high - tiles[..., :2], tiles[..., :2])
    tiles[..., :2] += (indices * (high - low))[:, None, None]
    is_turned_over = are_mirrored.sum(axis=1) == 1
    tiles[is_turned_over] = tiles[is_turned_over][:, :, ::-1]
    tiles = tiles.reshape(-1, 3, 3)
    return tiles[(tiles[..., :2] < low + size_m).any(axis=1).all(axis=1)]

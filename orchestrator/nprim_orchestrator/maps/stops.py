"""A start and a goal for a scenario in a map, above places that the walk passed."""

from pathlib import Path

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.planners.fence import FAR_M, Fence
from nprim_sim_workers.worlds.clouds.voxelising import voxelise
from nprim_sim_workers.worlds.sites import Site

_SHORTEST_M = 2.0  # from the start to the goal: twice a scenario's tolerance
_HEIGHT_M = 1.5  # above the ground, unless the lidar was higher
_CLEARANCE_M = 0.8  # from every surface, as for a drawn route
_SEARCHED_M = 15.0  # along the walk from each end, for a place with that clearance
_SUNKEN_M = 0.3  # by which the voxels of the ground may stand above a lidar that rests on it
_TOGETHER_M = 50.0  # ends that are no farther apart are voxelised as one part of the map


def stops_of(cloud: Path, path: Array) -> tuple[Array, Array]:
    """Return a start where the walk began, and a goal where it ended, or at its farthest if it came back.

    Args:
        cloud: The map's file. The places are judged in the world that a scenario makes of it.
        path: (n, 3) The lidar's positions.

    Raises:
        InputError: The walk went nowhere, or no world can be made of the map.
    """
    distances_m = np.linalg.norm(path[:, :2] - path[0, :2], axis=1)
    last = len(path) - 1 if distances_m[-1] > max(distances_m.max() / 2, _SHORTEST_M) else int(distances_m.argmax())
    if distances_m[last] < _SHORTEST_M:
        raise InputError(f"the walk stayed within {_SHORTEST_M:g} m of its start")
    ends = [_beginning(path[: last // 2 + 1]), _beginning(path[last::-1])]
    if distances_m[last] < _TOGETHER_M:
        sites = [_site_round(cloud, np.vstack(ends))] * 2
    else:
        sites = [_site_round(cloud, end) for end in ends]
    start, goal = map(_clear_place, sites, ends)
    if np.linalg.norm(goal - start) < _SHORTEST_M:
        raise InputError(f"the clear places along the walk are within {_SHORTEST_M:g} m of each other")
    return start, goal


def _beginning(path: Array) -> Array:
    return path[np.append(0.0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()) <= _SEARCHED_M]


def _site_round(cloud: Path, path: Array) -> Site:
    """A whole map may take minutes to voxelise, or be too large for it."""
    low, high = (path[:, :2].min(axis=0) - _SEARCHED_M).tolist(), (path[:, :2].max(axis=0) + _SEARCHED_M).tolist()
    return voxelise(cloud, Fence(min=(*low, -FAR_M), max=(*high, FAR_M)), None, path.tolist(), "m", "z")


def _clear_place(site: Site, path: Array) -> Array:
    """Return the first place above the path that is clear, or else the clearest.

    A lidar that is tilted nose down sees no ground behind the start, and a world may take crowns for the ground there.
    """
    places = path - site.origin
    ground_m = site.ground_at(places)
    is_buried = ground_m > places[:, 2] + _SUNKEN_M
    if is_buried.all():
        raise InputError("the ground was not seen at an end of the walk")
    places[:, 2] = np.fmax(places[:, 2], ground_m + _HEIGHT_M)
    places = places[~is_buried]
    return places[site.world.clearance_m(places).clip(max=_CLEARANCE_M).argmax()] + site.origin

"""A start and a goal for a scenario in a map, above places that the walk passed."""

import numpy as np

from nprim_models.core.geometry import Array
from nprim_orchestrator.maps.mapping import SiteMap

SHORTEST_M = 2.0  # from the start to the goal: twice a scenario's tolerance
_HEIGHT_M = 1.5  # above the ground, unless the lidar was higher
_CLEARANCE_M = 0.8  # from every point, as for a drawn route
_SEARCHED_M = 5.0  # from an end of the walk, for a place with that clearance
_SPACING_M = 0.25  # between the places that are tried
_GROUND_RADII_M = (1.5, 3.0, 6.0, 12.0)  # are tried in turn: a level Mid-360 sees no ground within 10 m
_FEWEST_GROUND_POINTS = 30
_GROUND_QUANTILE = 0.1  # of the heights of the points that are lower than the lidar


def stops_of(site: SiteMap) -> tuple[Array, Array] | None:
    """Return a start where the walk began, and a goal where it ended, or at its farthest if it came back.

    It is None if the walk went nowhere.
    """
    path = site.positions_W
    distances_m = np.linalg.norm(path[:, :2] - path[0, :2], axis=1)
    last = len(path) - 1 if distances_m[-1] > distances_m.max() / 2 else int(distances_m.argmax())
    start, goal = _clear_place(site.points_W, path[: last // 2 + 1]), _clear_place(site.points_W, path[last::-1])
    return (start, goal) if np.linalg.norm((goal - start)[:2]) >= SHORTEST_M else None


def _clear_place(points: Array, path: Array) -> Array:
    """Return the first place above the path that is clear, or else the clearest near its beginning."""
    points = points[(np.abs(points[:, :2] - np.float32(path[0, :2])) < _SEARCHED_M + _GROUND_RADII_M[-1]).all(axis=1)]
    walked_m = np.append(0.0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    tried = np.unique(np.searchsorted(walked_m, np.arange(0, _SEARCHED_M, _SPACING_M)).clip(max=len(path) - 1))
    best, best_m = path[0], -np.inf
    for x, y, z in path[tried]:
        place = np.array([x, y, max(z, _ground_under(points, x, y, z) + _HEIGHT_M)])
        if (clearance_m := np.linalg.norm(points - place, axis=1).min(initial=np.inf)) >= _CLEARANCE_M:
            return place
        if clearance_m > best_m:
            best, best_m = place, clearance_m
    return best


def _ground_under(points: Array, x: float, y: float, z: float) -> float:
    lower = points[points[:, 2] < z]
    distances_m = np.hypot(lower[:, 0] - x, lower[:, 1] - y)
    for radius_m in _GROUND_RADII_M:
        if len(heights := lower[distances_m < radius_m, 2]) >= _FEWEST_GROUND_POINTS:
            return float(np.quantile(heights, _GROUND_QUANTILE))
    return z - _HEIGHT_M

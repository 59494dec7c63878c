"""Finds landing sites on the mapped ground: seen, level, even, and free up to the aircraft's height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.ground import CELL_M, RELIEF_M, GroundMap
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.planners.fence import Fence

_TOUCHDOWN_M = 0.25  # beyond the radius: this part must have been seen almost whole
_MAX_UNSEEN_UNDER = 0.1  # the share of that part's columns
_MAX_UNSEEN = 0.25  # the share of all columns within the clearance, since trunks cast shadows
_STEEPEST = math.tan(math.radians(12))  # the aircraft must neither slide nor tip
_UNSEEN_RISK = 0.2  # of a column, where that of an obstacle is 1
_RISK_PER_M = 0.002  # of the way there, so that the nearest of equal sites wins
_APART_M = 0.7  # from a site that has been tried
_INSIDE_FENCE_M = 0.6  # beyond the radius


class Site(NamedTuple):
    """A candidate for landing."""

    place_W: Array  # above the site, at the height from which it was sought
    risk: float  # zero if it is fit to land on


def risk_under(ground: GroundMap, position_W: Array, radius_m: float, clearance_m: float) -> float:
    """Return the risk of landing straight down from here, with this clearance beyond the radius. Zero is safe."""
    patch = ground.patch(position_W, radius_m + clearance_m)
    return _best(*patch[1:], np.array([len(patch.level_m) // 2]), np.zeros(1), position_W[2], radius_m, clearance_m)[1]


def best_site(
    ground: GroundMap,
    target_W: Array,
    within_m: float,
    radius_m: float,
    clearance_m: float,
    fence: Fence,
    tried_W: Sequence[Array],
) -> Site | None:
    """Return the nearest safe site, or else the one of lowest risk, or None if no place is allowed.

    Args:
        ground: The map.
        target_W: Where the aircraft would like to descend from.
        within_m: How far from there the site may be.
        radius_m: The aircraft's radius.
        clearance_m: The free and even ground that it needs beyond its radius.
        fence: The site must lie well inside its sides.
        tried_W: Sites that have been rejected.
    """
    patch = ground.patch(target_W, within_m + radius_m + clearance_m + CELL_M)
    places_W = np.column_stack([patch.places_W, np.full(len(patch.places_W), target_W[2])])
    distances_m = np.linalg.norm(places_W - target_W, axis=1)
    sides = Fence(min=(*fence.min[:2], Fence().min[2]), max=(*fence.max[:2], Fence().max[2]))
    is_allowed = (distances_m <= within_m) & (sides.depth_m(places_W) > radius_m + _INSIDE_FENCE_M)
    for tried in tried_W:
        is_allowed &= np.linalg.norm(patch.places_W - tried[:2], axis=1) > _APART_M
    if not len(allowed := np.flatnonzero(is_allowed)):
        return None
    nearest_first = allowed[np.argsort(distances_m[allowed], kind="stable")]
    index, risk = _best(*patch[1:], nearest_first, distances_m[nearest_first], target_W[2], radius_m, clearance_m)
    return Site(places_W[index], risk)


@compiled
def _best(
    level_m: Array,
    standing_m: Array,
    middles: Array,
    distances_m: Array,
    height_m: float,
    radius_m: float,
    clearance_m: float,
) -> tuple[int, float]:
    side, half = round(math.sqrt(len(level_m))), int((radius_m + clearance_m) / CELL_M)
    disc = [
        (i * side + j, i * CELL_M, j * CELL_M, math.hypot(i, j) * CELL_M - radius_m)
        for i in range(-half, half + 1)
        for j in range(-half, half + 1)
        if math.hypot(i, j) * CELL_M <= radius_m + clearance_m
    ]
    is_blocked = (standing_m < height_m + radius_m) | (level_m > height_m - radius_m)
    best, best_risk, best_cost = middles[0], np.inf, np.inf
    for k in range(len(middles)):
        risk = _risk(level_m, is_blocked, middles[k], disc, clearance_m)
        if risk == 0:
            return middles[k], 0.0
        cost = risk + _RISK_PER_M * distances_m[k]
        if cost < best_cost:
            best, best_risk, best_cost = middles[k], risk, cost
    return best, best_risk


@compiled
def _risk(
    level_m: Array, is_blocked: Array, middle: int, disc: list[tuple[int, float, float, float]], clearance_m: float
) -> float:
    """`disc` has each column's offset in the patch, its x and y, and its distance beyond the aircraft's radius."""
    seen = under = unseen_under = 0
    mean_m = 0.0
    for offset, _, _, beyond_m in disc:
        is_unseen = math.isnan(level_m[middle + offset]) or is_blocked[middle + offset]
        under += beyond_m <= _TOUCHDOWN_M
        unseen_under += is_unseen and beyond_m <= _TOUCHDOWN_M
        if not is_unseen:
            seen, mean_m = seen + 1, mean_m + level_m[middle + offset]
    mean_m /= max(seen, 1)
    # A least-squares plane. The disc is nearly whole wherever the fit matters, so its two slopes are independent.
    moment_x = moment_y = spread = 0.0
    for offset, x, y, _ in disc:
        if not (math.isnan(level_m[middle + offset]) or is_blocked[middle + offset]):
            rise_m = level_m[middle + offset] - mean_m
            moment_x, moment_y, spread = moment_x + x * rise_m, moment_y + y * rise_m, spread + (x * x + y * y) / 2
    slope_x, slope_y = moment_x / max(spread, 1e-9), moment_y / max(spread, 1e-9)

    is_seen = unseen_under <= _MAX_UNSEEN_UNDER * under and seen >= (1 - _MAX_UNSEEN) * len(disc)
    risk = under * max(0.0, math.hypot(slope_x, slope_y) / _STEEPEST - 1)
    for offset, x, y, beyond_m in disc:
        nearness = (1.1 - max(beyond_m, 0.0) / clearance_m) ** 2
        if is_blocked[middle + offset]:
            risk += nearness
        elif math.isnan(level_m[middle + offset]):
            risk += 0.0 if is_seen else _UNSEEN_RISK * nearness
        else:
            unevenness = abs(level_m[middle + offset] - mean_m - slope_x * x - slope_y * y) / RELIEF_M
            risk += nearness * min(1.0, max(0.0, unevenness - 1))
    return risk

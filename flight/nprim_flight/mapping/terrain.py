"""The height of the terrain at a place, which may lie beyond the ground that has been mapped."""

import math

import numpy as np

from nprim_flight.mapping.ground import GroundMap
from nprim_models.core.geometry import Array

_PATCH_M = 5.0  # half the width of the square of ground that a plane is fitted to
_FEWEST_COLUMNS = 30  # that make a fit: two square metres
_ROUNDS = 3  # of fitting, between which the columns that stand out above the plane are dropped
_ROUGHNESS_M = 0.15  # by which a column may always lie above the plane
_LEVEL_PRIOR_M = 3.0  # the ridge on the slope, so that a narrow strip of ground gives no steep slope across itself


def terrain_m(ground: GroundMap, position_W: Array, place_W: Array) -> float:
    """Return the terrain's height at a place, by a plane through the ground on the way there; NaN if none was seen.

    A plane, since the map holds no ground that is higher than the aircraft, nor any behind a crest.
    """
    centre_W = position_W + 2 / 3 * (place_W - position_W)
    places_W, levels_m, _ = ground.patch(centre_W, _PATCH_M)
    is_seen = np.isfinite(levels_m)
    if is_seen.sum() < _FEWEST_COLUMNS:
        return math.nan
    terms, levels_m = np.column_stack([places_W - place_W[:2], np.ones(len(places_W))])[is_seen], levels_m[is_seen]
    ridge = np.diag([_LEVEL_PRIOR_M**2, _LEVEL_PRIOR_M**2, 0.0])
    for _ in range(_ROUNDS):
        plane = np.linalg.solve(terms.T @ terms + ridge, terms.T @ levels_m)
        rises_m = levels_m - terms @ plane
        is_ground = rises_m <= max(_ROUGHNESS_M, rises_m.std())  # and not a bush, or a trunk whose foot is hidden
        terms, levels_m = terms[is_ground], levels_m[is_ground]
    return float(plane[2])

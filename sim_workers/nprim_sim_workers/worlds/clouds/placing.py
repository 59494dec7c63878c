"""Where a user's file lies in the simulator's frame, whose floor is at z = 0."""

from collections.abc import Sequence

import numpy as np

from nprim_models.core.geometry import Array, Vector

SEEN_M = 20.0  # how far beyond the fence a site is kept, since a sensor sees it
_UNDER_STOPS_M = 1.0  # clearance between a start or goal and the floor
_DEEPEST_FLOOR_M = 5.0  # under a site; a stop that would need more is refused as under the ground


def floor_under(lowest_m: float, stops: Sequence[Vector]) -> float:
    """Return the height of the floor for a site that has none of its own."""
    return max(min([lowest_m, *(stop[2] - _UNDER_STOPS_M for stop in stops)]), lowest_m - _DEEPEST_FLOOR_M)


def origin_near(place: Array, floor_m: float) -> Array:
    """Return an origin on the floor, at whole kilometres, which keeps survey coordinates small."""
    return np.array([*(1000 * np.round(place[:2] / 1000) + 0.0), round(floor_m, 3)])


def size_in_words(lengths_m: Array) -> str:
    return " x ".join(f"{length:,.1f}".removesuffix(".0") for length in lengths_m)

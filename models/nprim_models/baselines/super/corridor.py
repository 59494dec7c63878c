"""SUPER's safe flight corridor: a chain of overlapping polytopes along a guide path."""

from itertools import pairwise

import numpy as np

from nprim_models.baselines.settings import Super
from nprim_models.baselines.super import polytopes
from nprim_models.baselines.super.occupancy import Occupancy, last_in_sight, occupied_in
from nprim_models.core.geometry import Array

_MIN_OVERLAP_M = 0.01  # the radius of the smallest ball that two neighbouring polytopes must share


def around(occupancy: Occupancy, settings: Super, start: Array, end: Array) -> Array | None:
    """Return one polytope round a line segment, or None if an obstacle is too near it."""
    margin_m, radius_m = settings.corridor_margin_m, settings.radius_m
    box = np.clip([np.minimum(start, end) - margin_m, np.maximum(start, end) + margin_m], *occupancy.bounds)
    points = occupied_in(occupancy.fine, box[0] - radius_m, box[1] + radius_m)
    planes = polytopes.grow(points, box, tuple(start.tolist()), tuple(end.tolist()), radius_m)
    return planes if len(planes) else None


def in_sight(occupancy: Occupancy, path: Array, radius_m: float, longest_m: float) -> int:
    """Return what `last_in_sight` does, for the map's points."""
    near = path[: np.append(np.linalg.norm(path - path[0], axis=1) > longest_m, True).argmax()]
    points = occupied_in(occupancy.fine, near.min(axis=0) - radius_m, near.max(axis=0) + radius_m)
    return last_in_sight(points, near, radius_m, longest_m)


def overlap(one: Array, other: Array, near: Array) -> Array:
    """Return the centre and radius of the largest ball that lies in both polytopes."""
    return polytopes.inscribed_ball(np.vstack([one, other]), tuple(near[:3].tolist()))


def along(occupancy: Occupancy, settings: Super, path: Array) -> tuple[list[Array], Array] | None:
    """Return the corridor's polytopes and the ball in which each meets the next, or None if there is no corridor."""
    chain: list[Array] = []
    first, last_depth_m = 0, np.inf
    while first < len(path) - 1:
        last = first + in_sight(occupancy, path[first:], settings.radius_m, settings.seed_line_m)
        last = max(first + 1, last - (last < len(path) - 1))
        if (planes := around(occupancy, settings, path[first], path[last])) is None:
            return None
        depth_m = overlap(chain[-1], planes, path[first])[3] if chain else np.inf
        if depth_m < settings.cell_m:
            bridge = around(occupancy, settings, path[first], path[first])
            if (
                bridge is None
                or min(overlap(side, bridge, path[first])[3] for side in (chain[-1], planes)) <= _MIN_OVERLAP_M
            ):
                return None
            chain.append(bridge)
        elif len(chain) > 1 and (skipping_m := overlap(chain[-2], planes, path[first])[3]) > max(
            last_depth_m / 4, settings.cell_m
        ):
            chain.pop()
            depth_m = skipping_m
        chain.append(planes)
        first, last_depth_m = last, depth_m
    return _trimmed(chain, path)


def _trimmed(chain: list[Array], path: Array) -> tuple[list[Array], Array]:
    """Keep the polytopes from the last that holds the start to the first that holds the end."""
    start, end = tuple(path[0].tolist()), tuple(path[-1].tolist())
    chain = chain[max((i for i, planes in enumerate(chain) if polytopes.depth_m(planes, start) >= 0), default=0) :]
    chain = chain[: 1 + next((i for i, planes in enumerate(chain) if polytopes.depth_m(planes, end) >= 0), len(chain))]
    balls = [path[0]]
    for one, other in pairwise(chain):
        balls.append(overlap(one, other, balls[-1]))
    return chain, np.array(balls[1:]).reshape(-1, 4)

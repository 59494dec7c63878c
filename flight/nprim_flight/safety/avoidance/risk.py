"""A path's risk among predicted movers and mapped obstacles, as the time that is worth spending to avoid it."""

import math

import numpy as np

from nprim_flight.mapping.nearest import Space, nearest, segment_clearance_m
from nprim_flight.safety.avoidance.manoeuvres import STEP_S, STEPS
from nprim_flight.safety.avoidance.prediction import Prediction
from nprim_models.core.compiling import borrowing, compiled
from nprim_models.core.geometry import Array, minus, norm, row_of

# These were chosen in tuning worlds. Margins and outlines are generous, so entering one is not yet a collision.
_TOUCHING_S = 4.0  # for reaching a mover's margin now
_PER_SPREAD_INSIDE = 2.3  # times that again for each spread by which the path enters it
_PER_APPROACH_MPS = 0.5  # and this share more for each m/s with which the aircraft itself moves toward the mover
_DISCOUNT_S = 0.6  # a risk this much later counts e times less, as there is time to plan round it
_LINGERING_PER_S = 3.0  # of the risk, for each second. Near a mover the peak is now, and alone gives no reason to leave
_FAR_SPREADS = 6.0  # from a mover, beyond which its risk is left out
_ROOM_M = 3.8  # beyond the margin, within which the aircraft would rather keep away from a mover, and fly slowly
_CROWDING = 0.6  # the cost of each second at the margin itself, at rest
_CROWDING_S2_PER_M2 = 0.5  # the share that is added to this, times the speed squared

HARMLESS_MPS = 1.0  # at this speed the aircraft stops about as soon as it sees someone, so phantoms do not count
_PHANTOM_S2_PER_M2 = 0.3  # the cost of each second straight toward one, times the squared speed beyond that
_PHANTOM_RADIUS_M = 0.25  # a person's
_PHANTOM_MPS = 2.5  # the speed with which nobody is expected to step out; at a brisk 2 m/s, a third of the cost is left
_PHANTOM_BRAKING_MPS2 = 5.0  # the mean of a hard stop

_MAPPED_S = 4.5  # for reaching the margin of a mapped obstacle now
_MAPPED_SPREAD_M = 0.07  # over which that falls by a factor of e
_MAPPED_DISCOUNT_S = 1.0  # longer than for a mover, as a mapped obstacle will still be there
_MAPPED_ROOM_M = 0.55  # beyond the margin. A mover may be hidden behind an obstacle, so it is not passed closely
_MAPPED_CROWDING_S = 0.5  # for having none of that room

_DISCOUNTS = np.exp(-STEP_S * np.arange(STEPS + 1) / _DISCOUNT_S)


@borrowing
def add_risks(prediction: Prediction, path: Array, first: int, last: int, peaks_s: Array, allowed_s: float) -> float:
    """Judge the steps of a path (STEPS + 1, 3) that end at `first`, and up to but not including `last`.

    Raises each future's peak risk in `peaks_s`, and returns the cost of the time that is spent near movers and
    phantoms. It gives up, and returns infinity, once the two together have grown by more than `allowed_s`.
    """
    centres, spreads_m, chances, sizes_m, rooms, room_share, kept_m, _, _ = prediction
    crowding_s = room_share * _phantom_risk_s(prediction, path, first, last)
    for i in range(len(centres)):
        radius_m, half_height_m, peak_s = sizes_m[i, 0], sizes_m[i, 1], peaks_s[i]
        x, y = path[first - 1, 0] - centres[i, first - 1, 0], path[first - 1, 1] - centres[i, first - 1, 1]
        for k in range(first, last):
            last_x, last_y, x, y = x, y, path[k, 0] - centres[i, k, 0], path[k, 1] - centres[i, k, 1]
            far_m = radius_m + kept_m + max(_FAR_SPREADS * spreads_m[i, k], _ROOM_M * (rooms[i] > 0))
            if min(x * x + y * y, last_x * last_x + last_y * last_y) > far_m**2:
                continue
            level_m = _nearest_m(last_x, last_y, x, y) - radius_m
            vertical_m = abs(path[k, 2] - centres[i, k, 2]) - half_height_m
            gap_m = max(level_m, vertical_m) if min(level_m, vertical_m) < 0 else math.sqrt(level_m**2 + vertical_m**2)
            east_mps, north_mps = (path[k, 0] - path[k - 1, 0]) / STEP_S, (path[k, 1] - path[k - 1, 1]) / STEP_S
            spreads = (gap_m - kept_m) / spreads_m[i, k]
            if spreads < _FAR_SPREADS:
                approach_mps = -(east_mps * last_x + north_mps * last_y) / math.sqrt(last_x**2 + last_y**2 + 1e-9)
                risk_s = _TOUCHING_S * (math.exp(-spreads) if spreads > 0 else 1 - _PER_SPREAD_INSIDE * spreads)
                risk_s *= chances[i] * _DISCOUNTS[k] * (1 + _PER_APPROACH_MPS * max(approach_mps, 0.0))
                peak_s, crowding_s = max(peak_s, risk_s), crowding_s + _LINGERING_PER_S * STEP_S * risk_s
            nearness = rooms[i] * max(1 - max(gap_m - kept_m, 0.0) / _ROOM_M, 0.0) ** 4
            haste = 1 + _CROWDING_S2_PER_M2 * (east_mps**2 + north_mps**2)
            crowding_s += _CROWDING * STEP_S * nearness * haste * _DISCOUNTS[k]
        allowed_s, peaks_s[i] = allowed_s - (peak_s - peaks_s[i]), peak_s
        if crowding_s > allowed_s:
            return np.inf
    return crowding_s


@compiled
def _phantom_risk_s(prediction: Prediction, path: Array, first: int, last: int) -> float:
    """Return the cost of those steps at which a phantom could walk into the aircraft's way before it has stopped.

    Only the worst phantom of each step counts, so that a thicket does not bring the aircraft to a halt.
    """
    phantoms_W, touching_m, total_s = prediction.phantoms_W, prediction.kept_m + _PHANTOM_RADIUS_M, 0.0
    for k in range(first, last if len(phantoms_W) else first):
        east_mps, north_mps = (path[k, 0] - path[k - 1, 0]) / STEP_S, (path[k, 1] - path[k - 1, 1]) / STEP_S
        speed_mps, worst = math.sqrt(east_mps**2 + north_mps**2), 0.0
        if speed_mps <= HARMLESS_MPS:
            continue
        east, north = east_mps / speed_mps, north_mps / speed_mps
        stopping_m = speed_mps * (prediction.reaction_s + speed_mps / (2 * _PHANTOM_BRAKING_MPS2)) + touching_m
        for i in range(len(phantoms_W)):
            x, y = phantoms_W[i, 0] - path[k, 0], phantoms_W[i, 1] - path[k, 1]
            ahead_m, aside_m = x * east + y * north, abs(x * north - y * east)
            if 0 < ahead_m < stopping_m:
                needed_mps = max(aside_m - touching_m, 0.0) * speed_mps / ahead_m
                worst = max(worst, (1 - (needed_mps / _PHANTOM_MPS) ** 2) * (1 - (ahead_m / stopping_m) ** 2))
        total_s += _PHANTOM_S2_PER_M2 * STEP_S * worst * (speed_mps**2 - HARMLESS_MPS**2) * _DISCOUNTS[k]
    return total_s


@compiled
def _nearest_m(from_x: float, from_y: float, x: float, y: float) -> float:
    """Return how near a level segment comes to the origin. Within one step, a fast mover passes its own width."""
    dx, dy = x - from_x, y - from_y
    back = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
    return math.sqrt((x - back * dx) ** 2 + (y - back * dy) ** 2)


@compiled
def path_risk_s(prediction: Prediction, path: Array) -> float:
    """Return the risk from movers to a whole path (STEPS + 1, 3)."""
    peaks_s = np.zeros(len(prediction.centres))
    return add_risks(prediction, path, 1, STEPS + 1, peaks_s, np.inf) + peaks_s.sum()


@borrowing
def mapped_risk(
    space: Space, path: Array, first: int, last: int, before: tuple[float, float], kept_m: float, aside_m: float
) -> tuple[float, float]:
    """Judge the same steps against the map and the fence, and return the last clearance and the peak risk.

    `before` is what this returned for the earlier steps. `kept_m` is the clearance to keep from everything, and
    `aside_m` what the manoeuvre's tracking error adds to that in the level plane.
    """
    last_m, peak_s = before
    for k in range(first, last):
        here_m, away, _ = nearest(space, row_of(path, k), kept_m + _MAPPED_ROOM_M)
        crowding = 1 - (min(here_m, last_m) - kept_m) / _MAPPED_ROOM_M
        if k and crowding > 1e-9:
            spare_m = segment_clearance_m(last_m, here_m, norm(minus(row_of(path, k), row_of(path, k - 1)))) - kept_m
            spreads = (spare_m - aside_m * math.hypot(away[0], away[1])) / _MAPPED_SPREAD_M
            risk_s = _MAPPED_S * (math.exp(-spreads) if spreads > 0 else 1 - spreads) + _MAPPED_CROWDING_S * crowding
            peak_s = max(peak_s, risk_s * math.exp(-k * STEP_S / _MAPPED_DISCOUNT_S))
        last_m = here_m
    return last_m, peak_s

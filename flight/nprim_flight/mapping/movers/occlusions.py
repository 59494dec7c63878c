"""Occlusion edges: where a still obstacle ends, as the sensor sees it, and hides what lies beyond."""

import math

import numpy as np

from nprim_flight.mapping.field_of_view import axes_in
from nprim_flight.mapping.movers.history import CELL_RAD, KEPT_SCANS, History
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, rotate, times

_BEARINGS = round(math.tau / CELL_RAD)  # of the level scan, which is as fine as the range image
_BAND_M = 0.6  # above and below the sensor: the returns that make the level scan
_LEAST_HEIGHT_M = 0.4  # of that band, that an obstacle must fill; a branch or a wire hides nobody
_RING_M = 0.25  # of distance, by which returns are sorted; those of two neighbouring rings are from one obstacle
_GAP_M = 0.5  # between the ranges of two neighbouring bearings, in which a person fits,
_GRAZING_SHARE = 0.15  # plus this share of the nearer range, for a wall that is seen at a slant
_BEHIND_M = 0.3  # from an edge to the middle of a person who stands behind it


@compiled
def hidden_places(history: History, scan: int, within_m: float) -> Array:
    """Return the places (n, 2), seen from above, that lie just behind a scan's occlusion edges at its own height.

    A person who has no track counts as still, so both of their sides are among the edges.
    """
    pose, ranges_m = history.poses[scan % KEPT_SCANS], _level_scan(history, scan, within_m)
    places_W, count = np.empty((_BEARINGS, 2)), 0
    for i, range_m in enumerate(ranges_m):
        beside_m = max(ranges_m[i - 1], ranges_m[(i + 1) % _BEARINGS])
        if range_m < np.inf and beside_m > (1 + _GRAZING_SHARE) * range_m + _GAP_M:
            bearing_rad, away_m = (i + 0.5) * CELL_RAD, range_m + _BEHIND_M
            places_W[count, 0] = pose[3, 0] + away_m * math.cos(bearing_rad)
            places_W[count, 1] = pose[3, 1] + away_m * math.sin(bearing_rad)
            count += 1
    return places_W[:count]


@compiled
def _level_scan(history: History, scan: int, within_m: float) -> Array:
    """Return the level distance to the nearest tall, still obstacle on each bearing from east, or infinity."""
    fov, still_m, axes = history.fov, history.still_m[scan % KEPT_SCANS], axes_in(history.poses[scan % KEPT_SCANS])
    row_rad, column_rad = (fov.highest_rad - fov.lowest_rad) / fov.rows, 2 * fov.half_width_rad / fov.columns
    heights_m = np.zeros((_BEARINGS, int(within_m / _RING_M) + 2))
    for cell in range(len(still_m) - 1):
        if not 0 < still_m[cell] < within_m:
            continue
        row, column = divmod(cell, int(fov.columns))
        up_rad, left_rad = fov.lowest_rad + (row + 0.5) * row_rad, (column + 0.5) * column_rad - fov.half_width_rad
        ray_S = math.cos(up_rad) * math.cos(left_rad), math.cos(up_rad) * math.sin(left_rad), math.sin(up_rad)
        x, y, z = rotate(axes, times(np.float64(still_m[cell]), ray_S))
        if abs(z) <= _BAND_M:
            bearing, ring = math.floor(math.atan2(y, x) / CELL_RAD) % _BEARINGS, int(math.hypot(x, y) / _RING_M)
            heights_m[bearing, ring] += row_rad * still_m[cell]
    ranges_m = np.full(_BEARINGS, np.inf)
    for bearing in range(_BEARINGS):
        for ring in range(heights_m.shape[1] - 1):
            near_m, far_m = heights_m[bearing, ring], heights_m[bearing, ring + 1]
            if near_m > 0 and near_m + far_m >= _LEAST_HEIGHT_M:
                ranges_m[bearing] = _RING_M * (ring + 0.5 + far_m / (near_m + far_m))
                break
    return ranges_m

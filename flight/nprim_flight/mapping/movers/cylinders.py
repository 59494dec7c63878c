"""The upright cylinders that stand for the movers. A return is kept out of the map only if one of them holds it."""

import math

import numpy as np

from nprim_flight.mapping.movers.outline import foot_top_m
from nprim_flight.mapping.movers.returns import Returns
from nprim_flight.mapping.movers.track_table import Track, centre_of, is_floating, is_mover, level_sd, velocity_of
from nprim_models.core.compiling import borrowing, compiled
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, row_of, store, store_row, vector_at
from nprim_models.planners.tracks import Tracks

_SKIN_M = 0.03  # by which a cylinder stands out from the returns
_RADIUS_KEPT = 0.5  # the share of the radius beyond this scan's returns that is kept
_HIDDEN_END_M = 3.0  # by which a cylinder is extended above or below, where the mover's end has not been seen
_SAME_PLACE_M = 0.2  # a mover that stays this near one place stands there
_PASSING_MPS = 0.5  # a faster mover is under way
_PASSER_MARGIN_M = 0.2  # around its cylinder, since its returns are smeared over the scan


@compiled
def enclose(track: Track, returns: Returns, own: Array) -> None:
    """Fit a track's radius round the returns with the indices `own`."""
    points_W, ages_s, centre, velocity = returns.points_W, returns.ages_s, centre_of(track), velocity_of(track)
    squared_m2, lowest_m = 0.0, foot_top_m(track, centre[2] - track.height_m / 2, centre[2] + track.height_m / 2)
    for i in own:
        x, y, _ = minus(plus(row_of(points_W, i), ages_s[i], velocity), centre)
        squared_m2 = max(squared_m2, x * x + y * y if points_W[i, 2] >= lowest_m else 0.0)
    radius_m = max(math.sqrt(squared_m2), track.width_m / 2) + _SKIN_M
    track.radius_m = radius_m + _RADIUS_KEPT * max(track.radius_m - radius_m, 0.0)


@borrowing
def keep_returns(track: Track, kept_W: Array, returns: Returns, own: Array, map_range_m: float) -> None:
    """Keep a mover's fullest view at its present place, which goes into the map if its track ends there."""
    if norm(minus(centre_of(track), vector_at(track.place_W, 0))) > _SAME_PLACE_M:
        store(track.place_W, 0, centre_of(track))
        track.stood_s, track.kept = track.seen_s, 0
    if len(own) < track.kept:
        return
    points_W, ranges_m, count, track.kept = returns.points_W, returns.ranges_m, min(len(own), len(kept_W)), 0
    for k in range(count):
        i = own[k * len(own) // count]
        if ranges_m[i] < map_range_m:
            store_row(kept_W, track.kept, row_of(points_W, i))
            track.kept += 1


@compiled
def half_height_m(track: Track) -> float:
    """Return half the height of a cylinder around what has been seen of a track."""
    return track.height_m / 2 + _SKIN_M + 2 * math.sqrt(track.covariance[2, 2])


@borrowing
def withhold(tracks: Array, returns: Returns, near_S: Array, sensor_W: Vector, map_range_m: float) -> None:
    """Put NaN in the place of those of the first returns, `near_S` (3, n), that lie in a mover's cylinder."""
    points_W, ages_s = returns.points_W, returns.ages_s
    for track in tracks:
        centre, velocity, radius_m = centre_of(track), velocity_of(track), track.radius_m
        if not is_mover(track) or math.hypot(centre[0] - sensor_W[0], centre[1] - sensor_W[1]) > map_range_m + radius_m:
            continue
        half_m = half_height_m(track)
        for i in range(near_S.shape[1]):
            x, y, z = minus(plus(row_of(points_W, i), ages_s[i], velocity), centre)
            if x * x + y * y <= radius_m**2 and abs(z) <= half_m:
                near_S[0, i] = near_S[1, i] = near_S[2, i] = np.nan


@compiled
def cylinders_of(tracks: Array) -> tuple[Array, ...]:
    """Return the movers, as the fields of `Tracks` that follow its time."""
    rows = [row for row in range(len(tracks)) if is_mover(tracks[row])]
    ids, sizes = np.empty(len(rows), np.int64), np.empty((5, len(rows)))
    centres_W, velocities_W = np.empty((len(rows), 3)), np.empty((len(rows), 3))
    for k, row in enumerate(rows):
        track = tracks[row]
        above_m, below_m = _HIDDEN_END_M * (not track.is_top_known), _HIDDEN_END_M * (not track.is_bottom_known)
        store_row(centres_W, k, plus(centre_of(track), (above_m - below_m) / 2, (0.0, 0.0, 1.0)))
        store_row(velocities_W, k, (track.state[3], track.state[4], track.state[5] if is_floating(track) else 0.0))
        ids[k], sizes[0, k], sizes[1, k] = track.id, track.radius_m, half_height_m(track) + (above_m + below_m) / 2
        sizes[2, k], sizes[3, k], sizes[4, k] = level_sd(track, 0), level_sd(track, 3), track.seen_s
    return ids, centres_W, velocities_W, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]


def without_passers(returns_W: Array, tracks: Tracks, time_s: float) -> Array:
    """Return the returns (n, 3) of a scan at this time, without those from movers that are under way.

    Those from a mover that stands are kept, so that a map of the ground does not offer its place for a landing.
    """
    is_passing = np.linalg.norm(tracks.velocities_W, axis=1) > _PASSING_MPS
    if not is_passing.any():
        return returns_W
    sizes_m = np.column_stack([tracks.radii_m, tracks.half_heights_m])[is_passing] + _PASSER_MARGIN_M
    return _outside(np.ascontiguousarray(returns_W), tracks.centres_at(time_s)[is_passing], sizes_m)


@compiled
def _outside(returns_W: Array, centres_W: Array, sizes_m: Array) -> Array:
    kept_W, count = np.empty((len(returns_W), 3)), 0
    for i in range(len(returns_W)):
        is_inside = False
        for k in range(len(centres_W)):
            x, y, z = minus(row_of(returns_W, i), row_of(centres_W, k))
            is_inside |= (x * x + y * y < sizes_m[k, 0] ** 2) & (abs(z) < sizes_m[k, 1])
        store_row(kept_W, count, row_of(returns_W, i))
        count += not is_inside
    return kept_W[:count]

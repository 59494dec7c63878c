"""Data association: which track each cell of a scan belongs to."""

import math

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView
from nprim_flight.mapping.movers.history import ENTERED, SETTLED
from nprim_flight.mapping.movers.returns import Returns
from nprim_flight.mapping.movers.segmentation import NO_CLUSTER, Clusters, find_clusters, is_compact
from nprim_flight.mapping.movers.track_table import (
    NO_TRACK,
    Track,
    centre_of,
    is_fixture,
    is_mover,
    level_sd,
    velocity_of,
)
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, row_of

_BODY_SHARE = 0.6  # of its width: the radius of a mover's body, between that of a circle and that of a square
_GATE_M = 0.08  # a mover takes the cells this near its predicted body, for the range noise,
_GATE_SIGMAS = 1.5  # and farther by this many deviations of the prediction,
_WIDEST_GATE_M = 0.35  # but no farther, or a lost track would take whatever it drifts past
_MAJORITY = 0.35  # of a compact cluster's cells: if movers hold this share, they take the rest of it,
_REST_GATE_M = 0.45  # up to this far from their bodies
_ONE_BODY_M = 1.0  # separate clusters that span more than this on a level axis are not one mover
_SWEEP_S = 0.1  # the age of a scan's oldest returns
_HIDDEN_END_M = 1.0  # how far above or below its seen part a mover takes cells, where its end has not been seen
_APART = 2  # the kind of a wide cluster's cells that have entered free space, as a mover's do beside a wall
_FEWEST_CELLS = 3  # of a cluster that is tracked
_MATCH_M = 0.3  # a cluster matches a track whose predicted near side is this close,
_MATCH_SIGMAS = 2.5  # or farther by this many deviations,
_WIDEST_MATCH_M = 1.2  # up to this
_NEAR_SIDE_SHARE = 0.35  # of its width: how far the mean of a body's near side lies from its centre


@compiled
def associate(
    tracks: Array, fov: FieldOfView, returns: Returns, standing: Array, pasts: Array, sensor_W: Vector
) -> Array:
    """Share a scan's cells among the predicted tracks. A compact cluster that matches none gets a free row.

    Args:
        tracks: The table of tracks.
        fov: The layout of the cells.
        returns: The scan's returns.
        standing: For each cell, one if it holds anything but ground, or zero.
        pasts: For each such cell, what `survey` says of its nearest return.
        sensor_W: The sensor's position.

    Returns:
        Each cell's row in `tracks`, or NO_TRACK.
    """
    clusters = find_clusters(fov, returns, standing)
    rows = _claim_for_movers(tracks, returns, pasts, clusters)
    labels, lows_W, highs_W = clusters.labels, clusters.lows_W, clusters.highs_W
    kinds, has_changed = standing.copy(), False
    for cell in range(len(labels)):
        if rows[cell] != NO_TRACK:
            kinds[cell], has_changed = 0, True
        elif pasts[cell] & ENTERED and not is_compact(lows_W, highs_W, labels[cell]):
            kinds[cell], has_changed = _APART, True
    if has_changed:
        clusters = find_clusters(fov, returns, kinds)
    matches, labels = _match_clusters(tracks, rows, pasts, clusters, sensor_W), clusters.labels
    for cell in range(len(labels)):
        if labels[cell] != NO_CLUSTER:
            rows[cell] = matches[labels[cell]]
    return rows


@inlined
def _gap_m(track: Track, point_W: Vector, age_s: float) -> float:
    """Return how far a return lies outside a track's body, as that was when the return was measured."""
    x, y, z = minus(plus(point_W, age_s, velocity_of(track)), centre_of(track))
    is_end_known = track.is_top_known if z > 0 else track.is_bottom_known
    upright_m = abs(z) - track.height_m / 2 - (0.0 if is_end_known else _HIDDEN_END_M)
    return max(math.sqrt(x * x + y * y) - _BODY_SHARE * track.width_m, upright_m)


@compiled
def _claim_for_movers(tracks: Array, returns: Returns, pasts: Array, clusters: Clusters) -> Array:
    """Give the movers their cells one by one, since a cluster may hold several of them, or still things too."""
    points_W, ages_s, nearest = returns.points_W, returns.ages_s, returns.nearest
    labels, sizes, lows_W, highs_W = clusters.labels, clusters.sizes, clusters.lows_W, clusters.highs_W
    rows, gates_m = np.full(len(labels), NO_TRACK, np.int32), np.zeros(len(tracks))
    for row in range(len(tracks)):
        if is_mover(tracks[row]):
            gates_m[row] = min(_GATE_M + _GATE_SIGMAS * level_sd(tracks[row], 0), _WIDEST_GATE_M)
    if not gates_m.any():
        return rows
    rivals, count = np.empty(len(tracks), np.int64), 0
    for row in range(len(tracks)):
        if gates_m[row] or (tracks[row].id and is_fixture(tracks[row])):
            rivals[count], count = row, count + 1
    near, counts = _tracks_near(tracks, rivals[:count], clusters)
    is_in_gate, held = np.zeros(len(labels), np.bool_), np.zeros(len(sizes))
    votes = np.zeros((len(tracks), len(sizes) + 1), np.int16)
    for cell in range(len(labels)):
        if labels[cell] == NO_CLUSTER or pasts[cell] & SETTLED:
            continue
        point_W, least_m, chosen = row_of(points_W, nearest[cell]), _REST_GATE_M, NO_TRACK
        for row in near[labels[cell], : counts[labels[cell]]]:
            gap_m = _gap_m(tracks[row], point_W, ages_s[nearest[cell]])
            if gap_m < least_m:
                least_m, chosen = gap_m, row
        if chosen != NO_TRACK and gates_m[chosen]:
            rows[cell], is_in_gate[cell] = chosen, least_m < gates_m[chosen]
            held[labels[cell]] += is_in_gate[cell]
            votes[chosen, labels[cell]] += is_in_gate[cell]
    mains = np.zeros(len(tracks), np.int64)
    for row in np.flatnonzero(gates_m):
        mains[row] = np.argmax(votes[row])
    for cell in range(len(labels)):
        row, label = rows[cell], labels[cell]
        if row == NO_TRACK:
            continue
        main = mains[row]
        if label != main:
            # One track must not hold two movers that part.
            for axis in range(2):
                gap_m = max(lows_W[label, axis] - highs_W[main, axis], lows_W[main, axis] - highs_W[label, axis])
                span_m = max(highs_W[label, axis], highs_W[main, axis]) - min(lows_W[label, axis], lows_W[main, axis])
                if not is_in_gate[cell] or (gap_m > 0 and span_m > _ONE_BODY_M and sizes[label] > _FEWEST_CELLS):
                    rows[cell] = NO_TRACK
        elif not is_in_gate[cell] and (
            held[label] < _MAJORITY * sizes[label] or not is_compact(lows_W, highs_W, label)
        ):
            rows[cell] = NO_TRACK
    return rows


@compiled
def _tracks_near(tracks: Array, rows: Array, clusters: Clusters) -> tuple[Array, Array]:
    """Return, for each cluster, those of these rows whose tracks may reach it, and their number."""
    lows_W, highs_W = clusters.lows_W, clusters.highs_W
    near, counts = np.empty((len(lows_W), len(rows)), np.int16), np.zeros(len(lows_W), np.int64)
    for row in rows:
        track = tracks[row]
        (x, y, _), reach_m = (
            centre_of(track),
            _BODY_SHARE * track.width_m + _REST_GATE_M + _SWEEP_S * norm(velocity_of(track)),
        )
        for label in range(len(lows_W)):
            if max(lows_W[label, 0] - x, x - highs_W[label, 0], lows_W[label, 1] - y, y - highs_W[label, 1]) < reach_m:
                near[label, counts[label]] = row
                counts[label] += 1
    return near, counts


@compiled
def _match_clusters(tracks: Array, rows: Array, pasts: Array, clusters: Clusters, sensor_W: Vector) -> Array:
    """Return each cluster's row. Pairs are taken greedily, from the likeliest; new rows go to the nearest clusters."""
    labels, sizes, means_W, lows_W, highs_W = clusters
    is_taken, matches = np.zeros(len(tracks), np.bool_), np.full(len(sizes), NO_TRACK, np.int32)
    settled = np.zeros(len(sizes))
    for cell in range(len(rows)):
        if rows[cell] != NO_TRACK:
            is_taken[rows[cell]] = True
        elif pasts[cell] & SETTLED:
            settled[labels[cell]] += 1
    ranges_m = np.full(len(sizes), np.inf)
    for label in range(len(sizes)):
        if sizes[label] >= _FEWEST_CELLS and is_compact(lows_W, highs_W, label):
            ranges_m[label] = math.hypot(means_W[label, 0] - sensor_W[0], means_W[label, 1] - sensor_W[1])
    candidates = np.argsort(ranges_m)[: min(np.count_nonzero(ranges_m < np.inf), len(tracks))]

    most = 4 * len(tracks)
    costs, pairs, count = np.empty(most), np.empty((most, 2), np.int64), 0
    for row in range(len(tracks)):
        track = tracks[row]
        if not track.id or is_taken[row]:
            continue
        (x, y, z), gate_m = centre_of(track), min(_MATCH_M + _MATCH_SIGMAS * level_sd(track, 0), _WIDEST_MATCH_M)
        gate_m = _MATCH_M if is_fixture(track) else gate_m
        share = _NEAR_SIDE_SHARE * track.width_m / max(math.hypot(x - sensor_W[0], y - sensor_W[1]), track.width_m)
        x, y = x + share * (sensor_W[0] - x), y + share * (sensor_W[1] - y)
        for label in candidates:
            squared_m2 = (means_W[label, 0] - x) ** 2 + (means_W[label, 1] - y) ** 2
            if squared_m2 < gate_m**2 and count < most:
                upright_m = max(lows_W[label, 2] - z, z - highs_W[label, 2], 0.0)
                is_barred = track.is_mover and 2 * settled[label] > sizes[label]
                if upright_m < track.height_m / 2 + _MATCH_M and not is_barred:
                    costs[count] = squared_m2 / gate_m**2 + math.log(gate_m) + upright_m
                    pairs[count, 0], pairs[count, 1], count = row, label, count + 1
    for pair in np.argsort(costs[:count]):
        row, label = pairs[pair, 0], pairs[pair, 1]
        if not is_taken[row] and matches[label] == NO_TRACK:
            is_taken[row], matches[label] = True, row

    free = 0
    for label in candidates:
        while free < len(tracks) and tracks[free].id:
            free += 1
        if matches[label] == NO_TRACK and free < len(tracks):
            matches[label], free = free, free + 1
    return matches

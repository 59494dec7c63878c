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
_REVERSAL_S = 0.15  # a mover's gate is wider by its way in this time, in case it has turned back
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
    labels, sizes, lows_W, highs_W = clusters.labels, clusters.sizes, clusters.lows_W, clusters.highs_W
    rivals = np.array([row for row, one in enumerate(tracks) if one.id and (one.is_mover or is_fixture(one))], np.int64)
    movers = [row for row in rivals if tracks[row].is_mover]
    if not movers:
        return np.full(len(labels), NO_TRACK, np.int32)
    rows, is_in_gate, votes, still = _nearest_movers(tracks, rivals, returns, pasts, clusters)
    held, mains, sole = np.zeros(len(sizes)), np.zeros(len(tracks), np.int64), np.full(len(sizes), NO_TRACK)
    for row in movers:
        for label in range(len(sizes)):
            held[label] += votes[row, label]
    for row in movers:
        main = mains[row] = np.argmax(votes[row])
        if votes[row, main] and votes[row, main] == held[main] and still[main] < _MAJORITY * sizes[main]:
            span_m = max(highs_W[main, 0] - lows_W[main, 0], highs_W[main, 1] - lows_W[main, 1])
            if span_m < tracks[row].width_m + _SWEEP_S * norm(velocity_of(tracks[row])) + _GATE_M:
                sole[main] = row  # it fits, however wrong the prediction was

    for cell in range(len(labels)):
        row, label = rows[cell], labels[cell]
        if label != NO_CLUSTER and sole[label] != NO_TRACK and not pasts[cell] & SETTLED:
            rows[cell] = sole[label]
        elif row != NO_TRACK:
            if label == mains[row]:
                is_own = is_in_gate[cell] or (
                    held[label] >= _MAJORITY * sizes[label] and is_compact(lows_W, highs_W, label)
                )
            else:
                has_parted = sizes[label] > _FEWEST_CELLS and _are_apart(lows_W, highs_W, label, mains[row])
                is_own = is_in_gate[cell] and not has_parted
            rows[cell] = row if is_own else NO_TRACK
    return rows


@compiled
def _nearest_movers(
    tracks: Array, rivals: Array, returns: Returns, pasts: Array, clusters: Clusters
) -> tuple[Array, Array, Array, Array]:
    """Find the track among the rows `rivals`, of movers and fixtures, whose body is nearest to each cell.

    Returns:
        Each cell's mover, or NO_TRACK; whether the cell is in its gate; the number of such cells for each row and
        cluster; and the number of each cluster's cells that are SETTLED or a fixture's.
    """
    points_W, ages_s, nearest, labels = returns.points_W, returns.ages_s, returns.nearest, clusters.labels
    rows, is_in_gate = np.full(len(labels), NO_TRACK, np.int32), np.zeros(len(labels), np.bool_)
    votes, still = np.zeros((len(tracks), len(clusters.sizes) + 1), np.int16), np.zeros(len(clusters.sizes))
    (near, counts), gates_m = _tracks_near(tracks, rivals, clusters), np.empty(len(tracks))
    for row in rivals:
        gates_m[row] = min(_GATE_M + _GATE_SIGMAS * level_sd(tracks[row], 0), _WIDEST_GATE_M)
    for cell in np.flatnonzero(labels != NO_CLUSTER):
        label, point_W, least_m, chosen = labels[cell], row_of(points_W, nearest[cell]), _REST_GATE_M, NO_TRACK
        for k in range(0 if pasts[cell] & SETTLED else counts[label]):
            gap_m = _gap_m(tracks[near[label, k]], point_W, ages_s[nearest[cell]])
            if gap_m < least_m:
                least_m, chosen = gap_m, near[label, k]
        if chosen != NO_TRACK and tracks[chosen].is_mover:
            rows[cell], is_in_gate[cell] = chosen, least_m < gates_m[chosen]
            votes[chosen, label] += is_in_gate[cell]
        elif chosen != NO_TRACK or pasts[cell] & SETTLED:
            still[label] += 1
    return rows, is_in_gate, votes, still


@inlined
def _are_apart(lows_W: Array, highs_W: Array, one: int, other: int) -> bool:
    """Whether two clusters cannot be one body. One track must not hold two movers that part."""
    are_apart = False
    for axis in range(2):
        gap_m = max(lows_W[one, axis] - highs_W[other, axis], lows_W[other, axis] - highs_W[one, axis])
        span_m = max(highs_W[one, axis], highs_W[other, axis]) - min(lows_W[one, axis], lows_W[other, axis])
        are_apart |= gap_m > 0 and span_m > _ONE_BODY_M
    return are_apart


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
        gate_m += _REVERSAL_S * norm(velocity_of(track)) * track.is_mover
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

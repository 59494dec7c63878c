"""Finds and tracks movers. Every compact cluster is a tentative track, so a mover has a velocity when it is found."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView
from nprim_flight.mapping.movers.association import associate
from nprim_flight.mapping.movers.history import ENTERED, KEPT_SCANS, UNKNOWN, History, empty_history, survey, was_free
from nprim_flight.mapping.movers.motion_evidence import is_proven, motion_score
from nprim_flight.mapping.movers.outline import measure
from nprim_flight.mapping.movers.returns import Returns, add_scan, joined
from nprim_flight.mapping.movers.segmentation import standing_cells, step_m
from nprim_flight.mapping.movers.track_table import (
    KEPT_RETURNS,
    MAX_TRACKS,
    NO_TRACK,
    TRACK,
    Track,
    centre_of,
    is_fixture,
    level_sd,
    predict,
    velocity_of,
)
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, minus, norm, plus, row_of, store_row
from nprim_models.planners.tracks import NO_TRACKS, Tracks
from nprim_models.scan import Scan, Sensor

_HISTORY_PERIOD_S = 0.08  # a faster sensor's scans overwrite each other in the history, so that it spans as long
_ANCHOR_TIME_S = 4.0  # the time constant with which a track's anchor follows it, so that drift is not travel
_FEWEST_RETURNS = 3  # that measure a track
_TENTATIVE_COAST_S = 0.35  # how long a tentative track lasts without returns
_COAST_S = 1.5  # likewise a mover; by then its position is uncertain by a metre
_RESTING_S = 10.0  # a mover that has stood for this long goes back into the map
_LOST_S = 0.25  # a mover that was unseen for this long may have been confused with a still thing,
_MAX_DOUBTS = 5  # and goes back into the map after this many hits that show no motion
_WALKING_MPS = 0.8  # so does one that is this fast
_RESTING_MPS = 0.35  # below this speed it stands
_MAX_ABSENCES = 2  # scans that see through a mover's place before its track ends
_RADIUS_KEPT = 0.7  # the share of the radius beyond this scan's returns that is kept
_SKIN_M = 0.03  # by which a cylinder stands out from the returns
_HIDDEN_END_M = 3.0  # by which it is extended above or below, where its end has not been seen
_SAME_PLACE_SHARE = 0.6  # of their mean width: two movers this close together,
_SAME_VELOCITY_MPS = 0.6  # whose velocities differ by less than this,
_SAME_HEIGHT_M = 0.5  # and with less than this between their ends, are one
_NO_POINTS = np.empty((0, 3))
_NO_TIMES = np.empty(0)


class Changes(NamedTuple):
    """What a scan means for the obstacle map."""

    swept: Array  # (n, 7) for each new mover: its first and present centre, and its radius; then its half height
    resting_W: Array  # (m, 3) the last returns of movers whose tracks have ended at rest


class MoverTracker:
    """Tracks the movers in the scans of one sensor.

    Attributes:
        tracks: The movers, as of the newest scan.
        history: The recent range images.
        scan: The number of the newest of them.
    """

    def __init__(self, sensor: Sensor, fov: FieldOfView) -> None:
        self.tracks, self.scan = NO_TRACKS, 0
        self.history = empty_history(fov._replace(range_m=max(fov.range_m, sensor.tracked_within_m)))
        self._near_range_m, self._spacing_rad = fov.range_m, sensor.ray_spacing_rad
        self._table, self._kept_W = np.zeros(MAX_TRACKS, TRACK), np.empty((MAX_TRACKS, KEPT_RETURNS, 3))
        self._next_id, self._time_s, self._row_began_s = 1, math.inf, -math.inf
        self._pose = np.zeros((4, 3))

    def update(self, scan: Scan, pose: Array, returns_S: Array, view: Array) -> Changes:
        """Take the next scan, and put NaN in the place of the returns that lie in a mover's cylinder.

        Args:
            scan: The scan, for its times and its distant returns.
            pose: (4, 3) The sensor's pose, from `sensor_pose`.
            returns_S: (3, n) Its returns as columns, with NaN for those that are not believed.
            view: Its range image from `Views`, which knows the rays that were blocked.
        """
        if not 0 <= scan.time_s - self._row_began_s < _HISTORY_PERIOD_S:
            self.scan, self._row_began_s = self.scan + 1, scan.time_s
        elapsed_s, self._time_s = min(max(scan.time_s - self._time_s, 0.0), _COAST_S), scan.time_s
        distant_S, distant_s = scan.distant or (_NO_POINTS, _NO_TIMES)
        range_m = self.history.fov.range_m if scan.distant else self._near_range_m
        self._next_id, movers, swept, resting_W = _update(
            self._table, self._kept_W, self._next_id, tuple(self.history.fov), self.history[1:], self.scan,
            scan.time_s, elapsed_s, pose, self._pose, returns_S, scan.point_times_s, distant_S, distant_s, view, range_m,
            self._near_range_m, self._spacing_rad,
        )  # fmt: skip
        self.tracks, self._pose = Tracks(scan.time_s, *movers), pose
        return Changes(swept, resting_W)


@compiled
def _update(
    tracks: Array,
    kept_W: Array,
    next_id: int,
    fov: tuple[float, ...],
    images: tuple[Array, ...],
    scan: int,
    time_s: float,
    elapsed_s: float,
    pose: Array,
    last_pose: Array,
    near_S: Array,
    near_s: Array,
    distant_S: Array,
    distant_s: Array,
    view: Array,
    range_m: float,
    map_range_m: float,
    spacing_rad: float,
) -> tuple[int, tuple[Array, ...], Array, Array]:
    history, sensor_W = History(FieldOfView(*fov), *images), row_of(pose, 3)
    points_S, ages_s = joined(time_s, near_S, near_s, distant_S, distant_s)
    returns = add_scan(history, scan, pose, last_pose, elapsed_s, points_S, ages_s, view, range_m)
    standing = standing_cells(history.fov, returns, sensor_W[2])
    pasts = _pasts(history, scan, returns, standing)
    for row in range(len(tracks)):
        if tracks[row].id and not (is_fixture(tracks[row]) and time_s - tracks[row].seen_s > _TENTATIVE_COAST_S):
            predict(tracks[row], elapsed_s)
    rows = associate(tracks, history.fov, returns, standing, pasts, sensor_W)
    starts, members = _members(rows, returns)

    for row in range(len(tracks)):
        track, own = tracks[row], members[starts[row] : starts[row + 1]]
        if len(own) >= _FEWEST_RETURNS:
            if not track.id:
                _clear(tracks, row)
                track.id, next_id = next_id, next_id + 1
            measure(track, history, scan, returns, own, sensor_W, spacing_rad)
            _note_hit(track, time_s, elapsed_s)
    counts = _record_owners(tracks, history, scan, returns, rows, standing, pasts)

    swept, resting_W, found, rested = np.empty((len(tracks), 8)), kept_W.reshape(-1, 3)[:0], 0, 0
    for row in range(len(tracks)):
        track, own = tracks[row], members[starts[row] : starts[row + 1]]
        if not track.id:
            continue
        is_hit = len(own) >= _FEWEST_RETURNS
        score = motion_score(track, history, scan, counts[row, 0], counts[row, 1]) if is_hit else 0.0
        has_trail = score > 0 and not track.is_mover
        if score > 0:
            track.moved_s, track.doubts = time_s, 0
        if is_hit and not track.is_mover and is_proven(track, score):
            track.is_mover, track.radius_m, has_trail = True, 0.0, True
            _unsettle(history, track.id)
        if is_hit and (track.is_mover or has_trail):
            _enclose(track, kept_W[row], returns, own, map_range_m)
        if has_trail:
            for axis in range(3):
                swept[found, axis], swept[found, axis + 3] = track.anchor_W[axis], track.state[axis]
            swept[found, 6], swept[found, 7], found = track.radius_m, track.height_m / 2, found + 1
        if _has_ended(track, history, scan, time_s, is_hit):
            resting_W = np.concatenate((resting_W, kept_W[row, : track.kept]))
    _merge_duplicates(tracks)
    _withhold(tracks, returns, near_S)
    return next_id, _movers(tracks), swept[:found], resting_W


@compiled
def _members(rows: Array, returns: Returns) -> tuple[Array, Array]:
    """Sort the returns by track. Return where each row's begin, and their indices."""
    ranges_m, cells, nearest = returns.ranges_m, returns.cells, returns.nearest
    starts, chosen, count = np.zeros(MAX_TRACKS + 2, np.int64), np.empty(len(cells), np.int64), 0
    for i in range(len(cells)):
        if rows[cells[i]] != NO_TRACK and ranges_m[i] < ranges_m[nearest[cells[i]]] + step_m(ranges_m[i]):
            starts[rows[cells[i]] + 2] += 1
            chosen[count], count = i, count + 1
    for row in range(MAX_TRACKS):
        starts[row + 2] += starts[row + 1]
    members = np.empty(count, np.int64)
    for i in chosen[:count]:
        members[starts[rows[cells[i]] + 1]] = i
        starts[rows[cells[i]] + 1] += 1
    return starts, members


@compiled
def _clear(tracks: Array, row: int) -> None:
    tracks[row : row + 1].view(np.uint8)[:] = 0


@compiled
def _note_hit(track: Track, time_s: float, elapsed_s: float) -> None:
    if track.doubts or time_s - track.seen_s > _LOST_S or norm(velocity_of(track)) > _WALKING_MPS:
        track.doubts += 1
    track.seen_s, track.absences = time_s, 0
    for axis in range(3):
        track.anchor_W[axis] += elapsed_s / _ANCHOR_TIME_S * (track.state[axis] - track.anchor_W[axis])


@compiled
def _pasts(history: History, scan: int, returns: Returns, standing: Array) -> Array:
    """Return what `survey` says of each standing cell's nearest return."""
    cells, pasts = np.flatnonzero(standing), np.full(len(standing), UNKNOWN, np.uint8)
    points_W, nearest, places_W = returns.points_W, returns.nearest, np.empty((len(cells), 3))
    for k, cell in enumerate(cells):
        store_row(places_W, k, row_of(points_W, nearest[cell]))
    for k, past in enumerate(survey(history, scan, places_W)):
        pasts[cells[k]] = past
    return pasts


@compiled
def _record_owners(
    tracks: Array, history: History, scan: int, returns: Returns, rows: Array, standing: Array, pasts: Array
) -> Array:
    """Write each cell's owner into the history. Return each row's number of cells, and of those that are ENTERED."""
    owners, nearest_W = history.owners[scan % KEPT_SCANS], history.nearest_W[scan % KEPT_SCANS]
    still_m, counts = history.still_m[scan % KEPT_SCANS], np.zeros((len(tracks), 2), np.int64)
    points_W, ranges_m, nearest = returns.points_W, returns.ranges_m, returns.nearest
    owners[:], still_m[:] = 0, -np.inf
    for cell in np.flatnonzero(standing):
        row = rows[cell]
        if row == NO_TRACK or not (tracks[row].id and tracks[row].is_mover):
            still_m[cell] = ranges_m[nearest[cell]]
        if row != NO_TRACK:
            owners[cell] = tracks[row].id
            store_row(nearest_W, cell, row_of(points_W, nearest[cell]))
            counts[row, 0] += 1
            counts[row, 1] += pasts[cell] == ENTERED
    return counts


@compiled
def _unsettle(history: History, track_id: int) -> None:
    """Strike a new mover from the still surfaces, or its own earlier returns would make its places SETTLED."""
    owners, still_m = history.owners.reshape(-1), history.still_m.reshape(-1)
    for i in range(len(owners)):
        still_m[i] = np.float32(-np.inf) if owners[i] == track_id else still_m[i]


@compiled
def _enclose(track: Track, kept_W: Array, returns: Returns, own: Array, map_range_m: float) -> None:
    """Fit a mover's cylinder round its returns, and keep some of those that the map would have taken."""
    points_W, ages_s, ranges_m = returns.points_W, returns.ages_s, returns.ranges_m
    centre, velocity, squared_m2, stride = centre_of(track), velocity_of(track), 0.0, 1 + len(own) // KEPT_RETURNS
    for i in own:
        x, y, _ = minus(plus(row_of(points_W, i), ages_s[i], velocity), centre)
        squared_m2 = max(squared_m2, x * x + y * y)
    radius_m = max(math.sqrt(squared_m2), track.width_m / 2) + _SKIN_M
    track.radius_m, track.kept = radius_m + _RADIUS_KEPT * max(track.radius_m - radius_m, 0.0), 0
    for i in own[::stride]:
        if ranges_m[i] < map_range_m:
            store_row(kept_W, track.kept, row_of(points_W, i))
            track.kept += 1


@compiled
def _has_ended(track: Track, history: History, scan: int, time_s: float, is_hit: bool) -> bool:
    """End or demote a track whose time has come, and return whether it was a mover that is still where last seen."""
    if not track.is_mover:
        track.id *= time_s - track.seen_s <= (_COAST_S if is_fixture(track) else _TENTATIVE_COAST_S)
        return False
    if is_hit:
        if time_s - track.moved_s > _RESTING_S or track.doubts > _MAX_DOUBTS:
            track.is_mover, track.evidence = False, 0.0
        return False
    track.absences += was_free(history, scan, centre_of(track))
    if track.absences >= _MAX_ABSENCES or time_s - track.seen_s > _COAST_S:
        track.id = 0
    return not track.id and not track.absences and norm(velocity_of(track)) < _RESTING_MPS


@compiled
def _merge_duplicates(tracks: Array) -> None:
    """Of two movers that are parts of one, keep the older."""
    for older in tracks:
        if not (older.id and older.is_mover):
            continue
        for newer in tracks:
            if newer.id <= older.id or not newer.is_mover:
                continue
            x, y, z = minus(centre_of(newer), centre_of(older))
            if (
                math.hypot(x, y) < _SAME_PLACE_SHARE * (older.width_m + newer.width_m) / 2
                and abs(z) < (older.height_m + newer.height_m) / 2 + _SAME_HEIGHT_M
                and norm(minus(velocity_of(newer), velocity_of(older))) < _SAME_VELOCITY_MPS
            ):
                low_m = min(-older.height_m / 2, z - newer.height_m / 2)
                high_m = max(older.height_m / 2, z + newer.height_m / 2)
                older.is_top_known = newer.is_top_known if high_m > older.height_m / 2 else older.is_top_known
                older.is_bottom_known = newer.is_bottom_known if low_m < -older.height_m / 2 else older.is_bottom_known
                older.state[2] += (low_m + high_m) / 2
                older.height_m, newer.id = high_m - low_m, 0
                older.radius_m = max(older.radius_m, newer.radius_m + math.hypot(x, y))


@compiled
def _half_height_m(track: Track) -> float:
    return track.height_m / 2 + _SKIN_M + 2 * math.sqrt(track.covariance[2, 2])


@compiled
def _withhold(tracks: Array, returns: Returns, near_S: Array) -> None:
    points_W, ages_s = returns.points_W, returns.ages_s
    for track in tracks:
        if not (track.id and track.is_mover):
            continue
        centre, velocity, radius_m = centre_of(track), velocity_of(track), track.radius_m
        half_height_m = _half_height_m(track)
        for i in range(near_S.shape[1]):
            x, y, z = minus(plus(row_of(points_W, i), ages_s[i], velocity), centre)
            if x * x + y * y <= radius_m**2 and abs(z) <= half_height_m:
                near_S[0, i] = near_S[1, i] = near_S[2, i] = np.nan


@compiled
def _movers(tracks: Array) -> tuple[Array, ...]:
    """Return the fields of `Tracks` that follow its time."""
    count = 0
    for track in tracks:
        count += track.id != 0 and track.is_mover
    ids, (centres_W, velocities_W), sizes = (
        np.empty(count, np.int64),
        (np.empty((count, 3)), np.empty((count, 3))),
        np.empty((5, count)),
    )
    count = 0
    for track in tracks:
        if track.id and track.is_mover:
            above_m, below_m = _HIDDEN_END_M * (not track.is_top_known), _HIDDEN_END_M * (not track.is_bottom_known)
            store_row(centres_W, count, plus(centre_of(track), (above_m - below_m) / 2, (0.0, 0.0, 1.0)))
            store_row(velocities_W, count, velocity_of(track))
            ids[count], sizes[0, count] = track.id, track.radius_m
            sizes[1, count] = _half_height_m(track) + (above_m + below_m) / 2
            sizes[2, count], sizes[3, count], sizes[4, count] = level_sd(track, 0), level_sd(track, 3), track.seen_s
            count += 1
    return ids, centres_W, velocities_W, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]

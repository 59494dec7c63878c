"""Finds and tracks movers. Every compact cluster is a tentative track, so a mover has a velocity when it is found."""

import math
from typing import Any, NamedTuple

import numpy as np

from nprim_flight.mapping.field_of_view import FieldOfView
from nprim_flight.mapping.movers import cylinders, life_cycle
from nprim_flight.mapping.movers.association import associate
from nprim_flight.mapping.movers.history import KEPT_SCANS, PASTS, History, empty_history, survey
from nprim_flight.mapping.movers.outline import measure
from nprim_flight.mapping.movers.returns import Returns, add_scan, joined
from nprim_flight.mapping.movers.segmentation import standing_cells, step_m
from nprim_flight.mapping.movers.smear import measure_smear
from nprim_flight.mapping.movers.track_table import MAX_TRACKS, NO_TRACK, TRACK, is_mover
from nprim_flight.mapping.movers.trails import SWEPT, note_swept
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, row_of, store_row
from nprim_models.planners.tracks import NO_TRACKS, Tracks
from nprim_models.scan import Scan, Sensor

_HISTORY_PERIOD_S = 0.08  # a faster sensor's scans overwrite each other in the history, so that it spans as long
_RAYS_APART_M = 0.22  # where the rays of a grid are farther apart, a trunk seems to jump between them
_SCANS_APART_M = 1.1  # after a longer move between two scans, a leaning pole is taken for a mover too often
_FEWEST_RETURNS = 3  # that measure a track
_KEPT_RETURNS = 160  # of each mover: about as many as a person has cells in the map
_SCATTERED_SHARE = 0.3  # of the spacing of rays that are in no columns, as the Mid-360's: the gap between bearings
_NO_DISTANT_RETURNS = np.empty((0, 3)), np.empty(0)


class Changes(NamedTuple):
    """What a scan means for the obstacle map."""

    swept: Array  # records of SWEPT: the volumes in which tracks may have laid trails
    resting_W: Array  # (n, 3) the returns of movers whose tracks have ended while they stood unseen


class MoverTracker:
    """Tracks the movers in the scans of one sensor, whose map has the field of view `fov`.

    Attributes:
        tracks: The movers, as of the newest scan.
        history: The recent range images.
        scan: The number of the newest of them.
    """

    def __init__(self, sensor: Sensor, fov: FieldOfView) -> None:
        self.tracks, self.scan = NO_TRACKS, 0
        self.history = empty_history(fov._replace(range_m=max(fov.range_m, sensor.tracked_within_m)))
        bearings_rad = sensor.ray_spacing_rad * (_SCATTERED_SHARE if sensor.spec.ray_spacing_deg else 1.0)
        self._map_range_m, self._spacings_rad = fov.range_m, (sensor.ray_spacing_rad, bearings_rad)
        self._proven_within_m = math.inf if sensor.spec.ray_spacing_deg else _RAYS_APART_M / sensor.ray_spacing_rad
        self._table, self._kept_W = np.zeros(MAX_TRACKS, TRACK), np.empty((MAX_TRACKS, _KEPT_RETURNS, 3))
        self._next_id, self._time_s, self._row_began_s, self._pose = 1, math.inf, -math.inf, np.zeros((4, 3))

    def update(self, scan: Scan, pose: Array, returns_S: Array, view: Array) -> Changes:
        """Take the next scan, and put NaN in the place of the returns that lie in a mover's cylinder.

        Args:
            scan: The scan, for its times and its distant returns.
            pose: (4, 3) The sensor's pose, from `sensor_pose`.
            returns_S: (3, n) Its returns as columns, with NaN for those that are not believed.
            view: Its range image from `Views`, which knows the rays that were blocked.
        """
        time_s, history = float(scan.time_s), self.history
        if not 0 <= time_s - self._row_began_s < _HISTORY_PERIOD_S:
            self.scan, self._row_began_s = self.scan + 1, time_s
        elapsed_s = min(max(time_s - self._time_s, 0.0), life_cycle.COAST_S)
        reach_m = history.fov.range_m if scan.distant else self._map_range_m
        # Numba takes far longer to recognise nested named tuples than plain ones.
        state = self._table, self._kept_W, self._next_id, tuple(history.fov), history[1:], self.scan
        distant_S, distant_s = scan.distant or _NO_DISTANT_RETURNS
        points = returns_S, scan.point_times_s, distant_S, distant_s
        proven_within_m = self._proven_within_m if math.dist(pose[3], self._pose[3]) < _SCANS_APART_M else 0.0
        sight = view, reach_m, self._map_range_m, proven_within_m, self._spacings_rad
        motion = time_s, elapsed_s, pose, self._pose
        self._next_id, movers, swept, resting_W = _update(*(state + motion + points + sight))
        self.tracks, self._time_s, self._pose = Tracks(time_s, *movers), time_s, pose
        return Changes(swept, resting_W)


@compiled
def _update(
    tracks: Array,
    kept_W: Array,
    next_id: int,
    fov: Any,
    images: Any,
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
    reach_m: float,
    map_range_m: float,
    proven_within_m: float,
    spacings_rad: tuple[float, float],
) -> tuple[int, tuple[Array, ...], Array, Array]:
    history, sensor_W, movers = History(FieldOfView(*fov), *images), row_of(pose, 3), 0
    points_S, ages_s = joined(time_s, near_S, near_s, distant_S, distant_s)
    returns = add_scan(history, scan, pose, last_pose, elapsed_s, points_S, ages_s, view, reach_m)
    standing = standing_cells(history.fov, returns, sensor_W[2])
    pasts = _survey_cells(history, scan, returns, standing)
    for track in tracks:
        if track.id:
            life_cycle.coast(track, time_s, elapsed_s)
            movers += track.is_mover

    rows = associate(tracks, history.fov, returns, standing, pasts, sensor_W)
    starts, members = _returns_by_row(rows, returns)
    for row, track in enumerate(tracks):
        own = members[starts[row] : starts[row + 1]]
        if len(own) >= _FEWEST_RETURNS:
            if not track.id:
                tracks[row : row + 1].view(np.uint8)[:] = 0
                track.id, next_id = next_id, next_id + 1
            if track.is_mover or (movers and track.hits):
                measure_smear(track, returns, own)
            measure(track, history, scan, returns, own, sensor_W, spacings_rad)
            life_cycle.note_hit(track, time_s)
    counts = _record_owners(tracks, history, scan, returns, rows, standing, pasts)

    swept, found, resting_W = np.empty(len(tracks), SWEPT), 0, np.empty((0, 3))
    for row, track in enumerate(tracks):
        own = members[starts[row] : starts[row + 1]]
        if len(own) >= _FEWEST_RETURNS:
            is_resolved = track.is_mover or returns.ranges_m[own[0]] < proven_within_m
            has_trail = is_resolved and life_cycle.review_hit(track, history, scan, counts[row], movers)
            if track.is_mover or has_trail:
                cylinders.enclose(track, returns, own)
            if track.is_mover:
                cylinders.keep_returns(track, kept_W[row], returns, own, map_range_m)
            if has_trail:
                note_swept(swept[found], track)
                found += 1
        elif track.id and life_cycle.review_miss(track, history, scan, time_s):
            resting_W = np.concatenate((resting_W, kept_W[row, : track.kept]))
    life_cycle.merge_duplicates(tracks)
    cylinders.withhold(tracks, returns, near_S, sensor_W, map_range_m)
    return next_id, cylinders.cylinders_of(tracks), swept[:found], resting_W


@compiled
def _survey_cells(history: History, scan: int, returns: Returns, standing: Array) -> Array:
    """Return what `survey` says of each standing cell's nearest return."""
    cells, pasts = np.flatnonzero(standing), np.zeros(len(standing), np.uint8)
    points_W, nearest, places_W = returns.points_W, returns.nearest, np.empty((len(cells), 3))
    for k, cell in enumerate(cells):
        store_row(places_W, k, row_of(points_W, nearest[cell]))
    for k, past in enumerate(survey(history, scan, places_W)):
        pasts[cells[k]] = past
    return pasts


@compiled
def _returns_by_row(rows: Array, returns: Returns) -> tuple[Array, Array]:
    """Sort the returns by their cells' rows. Return where each row's returns begin, and their indices."""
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
def _record_owners(
    tracks: Array, history: History, scan: int, returns: Returns, rows: Array, standing: Array, pasts: Array
) -> Array:
    """Write each cell's owner into the history, and return how many cells of each past each row has."""
    owners, nearest_W = history.owners[scan % KEPT_SCANS], history.nearest_W[scan % KEPT_SCANS]
    still_m, counts = history.still_m[scan % KEPT_SCANS], np.zeros((len(tracks), PASTS), np.int32)
    points_W, ranges_m, nearest = returns.points_W, returns.ranges_m, returns.nearest
    owners[:], still_m[:] = 0, -np.inf
    for cell in np.flatnonzero(standing):
        row = rows[cell]
        if row == NO_TRACK or not is_mover(tracks[row]):
            still_m[cell] = ranges_m[nearest[cell]]
        if row != NO_TRACK:
            owners[cell] = tracks[row].id
            store_row(nearest_W, int(cell), row_of(points_W, nearest[cell]))
            counts[row, pasts[cell]] += 1
    return counts

"""When a tentative track becomes a mover, when a mover goes back into the map, and when either ends."""

import math

from nprim_flight.mapping.movers.history import ENTERED, History, unsettle, was_free
from nprim_flight.mapping.movers.motion_evidence import count_with, is_proven, motion_score
from nprim_flight.mapping.movers.track_table import (
    Track,
    centre_of,
    is_fixture,
    is_mover,
    predict,
    travel_m,
    velocity_of,
)
from nprim_models.core.compiling import borrowing, compiled
from nprim_models.core.geometry import Array, minus, norm

COAST_S = 1.5  # how long a mover or a fixture lasts without returns; by then a mover's place is uncertain by a metre
_TENTATIVE_COAST_S = 0.35  # likewise any other track
_MAX_ABSENCES = 2  # scans that see through a mover's place before its track ends
_TRAVEL_TIME_S = 4.0  # the time constant with which a track's travel fades, so that drift of the pose is no travel
_RESTING_S = 10.0  # for which a mover that has stopped stays a track, since it may start again,
_SURE_HITS = 8  # if it stopped in free space or after this many clean hits; otherwise it may be a trunk that it met
_STOOD_S = 0.6  # a mover is at rest if it has stayed in one place for this long,
_RESTING_MPS = 0.35  # or is slower than this
_LOST_S = 0.25  # a mover that was unseen for this long may have been confused with a still thing,
_WALKING_MPS = 0.8  # and one that is this fast should show its motion:
_MAX_DOUBTS = 5  # either goes back into the map after this many hits without evidence
_CROWD = 3  # movers; false ones are too rare to come as many at once
_SUSPECT_TRAVEL_M = 0.2  # among movers, a tentative track that has come this far may be laying a trail,
_SUSPECT_HEIGHT_M = 0.3  # unless it is lower than this, as a piece of wire is
_SAME_PLACE_SHARE = 0.6  # of their mean width: two movers this close together,
_SAME_HEIGHT_M = 0.5  # with less than this between their ends,
_SAME_VELOCITY_MPS = 0.6  # whose velocities differ by less than this, are one


@compiled
def _is_at_rest(track: Track) -> bool:
    """Return whether a mover was standing when it was last seen."""
    return track.seen_s - track.stood_s > _STOOD_S or norm(velocity_of(track)) < _RESTING_MPS


@compiled
def coast(track: Track, time_s: float, elapsed_s: float) -> None:
    """Predict a track to the time of a new scan. One that was last seen standing stays where it stood."""
    if time_s - track.seen_s > _LOST_S:
        if is_fixture(track):
            return
        if track.is_mover and track.seen_s - track.stood_s > _STOOD_S and not track.is_short:
            track.state[3] = track.state[4] = 0.0
    predict(track, elapsed_s)


@compiled
def note_hit(track: Track, time_s: float) -> None:
    """Note that a track has been measured."""
    elapsed_s = time_s - track.seen_s if track.hits > 1 else 0.0
    if track.doubts or elapsed_s > _LOST_S or norm(velocity_of(track)) > _WALKING_MPS:
        track.doubts += 1
    for axis in range(3):
        change_mps = track.state[axis + 3] - track.travel_W[axis] / _TRAVEL_TIME_S
        track.travel_W[axis] += min(elapsed_s, _TENTATIVE_COAST_S) * change_mps
    track.seen_s, track.absences = time_s, 0


@compiled
def review_hit(track: Track, history: History, scan: int, pasts: Array, movers: int) -> bool:
    """Promote or demote a track that has been measured, and return whether it may have laid a trail in the map.

    `pasts` counts its cells by what `survey` says of them, and `movers` is the number of tracked movers.
    """
    score = motion_score(track, history, scan, pasts, movers >= _CROWD)
    if score:
        is_sure = track.clean_hits >= _SURE_HITS or 2 * count_with(pasts, ENTERED, 0) > pasts.sum()
        track.until_s, track.doubts = max(track.until_s, track.seen_s + (_RESTING_S if is_sure else COAST_S)), 0
    if track.is_mover:
        if track.seen_s > track.until_s or track.doubts > _MAX_DOUBTS:
            track.is_mover, track.evidence, track.until_s = False, 0.0, 0.0
            track.travel_W[:] = 0.0
        return False
    if is_proven(track, score):
        track.is_mover, track.radius_m = True, 0.0
        unsettle(history, track.id)
        return True
    return score > 0 or (movers > 0 and travel_m(track) > _SUSPECT_TRAVEL_M and track.height_m > _SUSPECT_HEIGHT_M)


@borrowing
def review_miss(track: Track, history: History, scan: int, time_s: float) -> bool:
    """End a track that gave no returns if its time has come, and return whether it leaves a mover standing unseen."""
    if track.is_mover:
        track.absences += was_free(history, scan, centre_of(track))
    coast_s = COAST_S if track.is_mover or is_fixture(track) else _TENTATIVE_COAST_S
    if track.absences < _MAX_ABSENCES and time_s - track.seen_s <= coast_s:
        return False
    track.id = 0
    return track.is_mover and track.absences < _MAX_ABSENCES and _is_at_rest(track)


@borrowing
def merge_duplicates(tracks: Array) -> None:
    """Of two movers that are parts of one, keep the older, and extend it over both."""
    for older in tracks:
        if not is_mover(older):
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

"""Evidence of motion: a track's returns lie in space that was free, or its earlier places are now seen through."""

import numpy as np

from nprim_flight.mapping.movers.history import (
    ENTERED,
    GLIMPSED,
    KEPT_SCANS,
    PASSED,
    SETTLED,
    History,
    is_seen_through,
    was_free,
)
from nprim_flight.mapping.movers.track_table import Track, travel_m, velocity_of
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, norm, row_of

_FEWEST_HITS = 2  # that give a velocity; anything low may be a piece of wire, and needs one more
_LEAST_TRAVEL_M = 0.18  # beyond what errors of the pose and of the outline give a still thing
_SLOWEST_MPS = 0.25  # likewise
_FASTEST_MPS = 8.0  # a faster track has jumped from one cluster to another
_SWAY_M = 0.5  # the travel that a small thing needs: more than a leaf's swing from end to end
_SMALL_M = 0.6  # a thing that is less than this both wide and high is small
_KEPT_SHARE = 0.7  # of the evidence, from one scan to the next
_ENOUGH = 1.0  # evidence for a mover: one whole scan's

_LAGS = 2, 5, 11  # the scans back whose returns the newest two may see through
_TESTED_CELLS = 32  # of such a scan at most, which bounds the work
_FEWEST_CELLS = 2  # that must have entered free space or left it,
_LEAST_SHARE = 0.1  # and their least share of the track's cells
_FULL_CELLS = 5  # this many are a whole scan's evidence,
_FULL_SHARE = 0.3  # if they are this share

# Weak evidence comes from one scan, or from the rays of single cells, and still things give some too.
_WEAK_CELLS = 8  # it counts only for a track with this many,
_WEAK_WIDTH_M = 0.35  # which is wider than the side of a ring,
_WEAK_MPS = 0.45  # and this fast;
_WEAK_SHARE = 0.33  # and only from this share of its cells
_WEAK_TRAVEL_M = 0.25  # after this, it is enough that they both enter free space and leave it
_WEAK_HITS = 3  # clean ones in a row, after which it is enough that twice that share leave it, beyond any sway
_TALL_M = 1.2  # nothing this high lies in a gap between the rays, so one scan's free space is enough

# In a crowd, motion is likely to begin with, and less is asked of a track that is well seen.
_CROWD_SHARE = 0.2  # of its cells, for weak evidence of either kind
_CROWD_HITS = 3  # it is well seen after this many whole and clean hits,
_PERSON_M = 1.5  # or after fewer if it is this high;
_CROWD_WIDTH_M = 0.42  # and if it is this wide,
_CROWD_MPS = 0.35  # at least this fast,
_CROWD_FASTEST_MPS = 5.0  # and no faster than this


@compiled
def motion_score(track: Track, history: History, scan: int, pasts: Array, is_in_crowd: bool) -> float:
    """Return the newest scan's evidence that a track moves, from zero to one.

    `pasts` counts its cells in that scan by what `survey` says of them. In a crowd, motion is likely to begin with,
    so less evidence is asked for.
    """
    if not track.is_solid:  # rays may pass on both sides of it, so free space says nothing
        return 0.0
    cells, travelled_m = pasts.sum(), travel_m(track)
    takes_weak = cells >= _WEAK_CELLS and track.width_m > _WEAK_WIDTH_M and norm(velocity_of(track)) > _WEAK_MPS
    glimpsed = count_with(pasts, GLIMPSED, SETTLED)
    if takes_weak and track.height_m > _TALL_M and glimpsed >= max(_WEAK_SHARE * cells, _WEAK_CELLS):
        return 1.0
    best, has_passed = _score(count_with(pasts, ENTERED, 0), cells), count_with(pasts, PASSED, 0) >= _WEAK_SHARE * cells
    is_likely = is_in_crowd and travelled_m > _LEAST_TRAVEL_M and _is_well_seen(track)
    if is_likely and count_with(pasts, PASSED, 0) >= _CROWD_SHARE * max(cells, _WEAK_CELLS):
        return 1.0
    for lag in _LAGS:
        if best == 1 or track.hits <= lag / 2 or travelled_m < _LEAST_TRAVEL_M:
            break
        vacated, seen_through, tested = _count_vacated(track.id, history, scan, lag)
        share = seen_through / max(tested, _WEAK_CELLS)
        if track.clean_hits:  # or it may have jumped from one thing to another
            best = max(best, _score(vacated, tested))
        has_crossed = has_passed and share >= _WEAK_SHARE and travelled_m > _WEAK_TRAVEL_M
        has_left = track.clean_hits >= _WEAK_HITS and share >= 2 * _WEAK_SHARE and travelled_m > _SWAY_M
        if (takes_weak and (has_crossed or has_left)) or (is_likely and share >= _CROWD_SHARE):
            best = 1.0
    return best


@compiled
def is_proven(track: Track, score: float) -> bool:
    """Add a scan's score to a track's evidence, and return whether that and its travel show it to be a mover."""
    track.evidence = _KEPT_SHARE * track.evidence + score
    needed_m = _SWAY_M if max(track.width_m, track.height_m) < _SMALL_M else _LEAST_TRAVEL_M
    is_under_way = travel_m(track) > needed_m and _SLOWEST_MPS < norm(velocity_of(track)) < _FASTEST_MPS
    return is_under_way and track.evidence >= _ENOUGH and track.hits >= _FEWEST_HITS + (track.height_m < _TALL_M)


@compiled
def count_with(pasts: Array, bit: int, barred_bit: int) -> int:
    """Return how many of the cells that `pasts` counts have one bit of `survey`, and not another."""
    total = 0
    for past in range(len(pasts)):
        total += pasts[past] if past & bit and not past & barred_bit else 0
    return total


@compiled
def _is_well_seen(track: Track) -> bool:
    """Whether a track is tall or steadily seen whole, as no piece of a beam or a ring is, and has a likely speed."""
    is_steady = min(track.clean_hits, track.whole_hits) >= _CROWD_HITS
    is_steady |= track.height_m > _PERSON_M and track.clean_hits >= _FEWEST_HITS
    is_bulky = track.width_m > _CROWD_WIDTH_M and track.height_m > _SMALL_M
    return is_steady and is_bulky and _CROWD_MPS < norm(velocity_of(track)) < _CROWD_FASTEST_MPS


@compiled
def _count_vacated(track_id: int, history: History, scan: int, lag: int) -> tuple[int, int, int]:
    """Test a track's returns of an earlier scan. Return how many are now free, seen through, and were tested."""
    row, vacated, seen_through, tested = (scan - lag) % KEPT_SCANS, 0, 0, 0
    earlier = np.flatnonzero(history.owners[row] == track_id)
    for k in range(0, len(earlier), 1 + len(earlier) // _TESTED_CELLS):
        place_W, tested = row_of(history.nearest_W[row], earlier[k]), tested + 1
        if is_seen_through(history, scan, place_W):
            seen_through += 1
            vacated += was_free(history, scan, place_W) and was_free(history, scan - 1, place_W)
    return vacated, seen_through, tested


@compiled
def _score(free: int, cells: int) -> float:
    if free < max(_FEWEST_CELLS, _LEAST_SHARE * cells):
        return 0.0
    return min(free / max(_FULL_CELLS, _FULL_SHARE * cells), 1.0)

"""Evidence of motion: a track's returns lie in space that was free, or its earlier places are now seen through."""

import numpy as np

from nprim_flight.mapping.movers.history import KEPT_SCANS, History, was_free
from nprim_flight.mapping.movers.track_table import Track, travel_m
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, row_of

_LEAST_TRAVEL_M = 0.15  # beyond what errors of the pose and of the outline give a still thing
_SWAY_M = 0.5  # the travel that a small thing needs instead: more than a leaf's swing from end to end
_SMALL_M = 0.6  # a thing that is less than this both wide and high is small
_LAGS = 2, 4, 8, 14  # the scans back that are compared with the newest
_FEWEST_CELLS = 2  # that must have entered free space or left it,
_LEAST_SHARE = 0.1  # and their least share of the track's cells
_FULL_SHARE = 0.3  # a share that counts as a whole scan's evidence,
_FULL_CELLS = 5  # if it is this many cells
_TESTED_CELLS = 48  # of a track at most, which bounds the work
_KEPT_SHARE = 0.7  # of the evidence, from one scan to the next
_ENOUGH = 1.0
_FEWEST_HITS = 2  # that give a velocity


@compiled
def motion_score(track: Track, history: History, scan: int, cells: Array) -> float:
    """Return the newest scan's evidence that a track moves, from zero to one. `cells` are its own in that scan."""
    if not track.is_solid:  # rays may pass on both sides of it, so free space says nothing
        return 0.0
    owners, nearest_W, best = history.owners, history.nearest_W, 0.0
    for lag in _LAGS:
        best = max(best, _score(history, scan - lag, nearest_W[scan % KEPT_SCANS], cells))
        if best < 1 and track.hits > lag / 2 and travel_m(track) > _LEAST_TRAVEL_M:
            row = (scan - lag) % KEPT_SCANS
            best = max(best, _score(history, scan, nearest_W[row], np.flatnonzero(owners[row] == track.id)))
    return best


@compiled
def is_proven(track: Track, score: float) -> bool:
    """Add a scan's score to a track's evidence, and return whether that and its travel show it to be a mover."""
    track.evidence = _KEPT_SHARE * track.evidence + score
    needed_m = _SWAY_M if max(track.width_m, track.height_m) < _SMALL_M else _LEAST_TRAVEL_M
    return track.evidence >= _ENOUGH and track.hits >= _FEWEST_HITS and travel_m(track) > needed_m


@compiled
def _score(history: History, scan: int, nearest_W: Array, cells: Array) -> float:
    """Return the evidence that another scan saw free space where these cells had their returns."""
    free = tested = 0
    for k in range(0, len(cells), 1 + len(cells) // _TESTED_CELLS):
        free, tested = free + was_free(history, scan, row_of(nearest_W, cells[k])), tested + 1
    if free < max(_FEWEST_CELLS, _LEAST_SHARE * tested):
        return 0.0
    return min(free / max(_FULL_CELLS, _FULL_SHARE * tested), 1.0)

"""Evidence of motion: a track's returns lie in space that was free, or its earlier places are now seen through."""

import numpy as np

from nprim_flight.mapping.movers.history import KEPT_SCANS, History, was_free
from nprim_flight.mapping.movers.track_table import Track, travel_m
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import row_of

_LEAST_TRAVEL_M = 0.15  # beyond what errors of the pose and of the outline give a still thing
_SWAY_M = 0.5  # the travel that a small thing needs instead: more than a leaf's swing from end to end
_SMALL_M = 0.6  # a thing that is less than this both wide and high is small
_LAGS = 3, 6, 12  # the scans back whose returns the newest two may see through
_FEWEST_CELLS = 2  # that must have entered free space or left it,
_LEAST_SHARE = 0.1  # and their least share of the track's cells
_FULL_SHARE = 0.3  # a share that counts as a whole scan's evidence,
_FULL_CELLS = 5  # if it is this many cells
_TESTED_CELLS = 32  # of such a scan at most, which bounds the work
_KEPT_SHARE = 0.7  # of the evidence, from one scan to the next
_ENOUGH = 1.0
_FEWEST_HITS = 2  # that give a velocity


@compiled
def motion_score(track: Track, history: History, scan: int, cells: int, entered: int) -> float:
    """Return the newest scan's evidence that a track moves, from zero to one.

    It has `cells` cells in that scan, of which `entered` lie in space that was free.
    """
    if not track.is_solid:  # rays may pass on both sides of it, so free space says nothing
        return 0.0
    best = _score(entered, cells)
    for lag in _LAGS:
        if best == 1 or track.hits <= lag / 2 or travel_m(track) < _LEAST_TRAVEL_M:
            break
        row = (scan - lag) % KEPT_SCANS
        earlier, vacated, tested = np.flatnonzero(history.owners[row] == track.id), 0, 0
        for k in range(0, len(earlier), 1 + len(earlier) // _TESTED_CELLS):
            place_W, tested = row_of(history.nearest_W[row], earlier[k]), tested + 1
            vacated += was_free(history, scan, place_W) and was_free(history, scan - 1, place_W)
        best = max(best, _score(vacated, tested))
    return best


@compiled
def is_proven(track: Track, score: float) -> bool:
    """Add a scan's score to a track's evidence, and return whether that and its travel show it to be a mover."""
    track.evidence = _KEPT_SHARE * track.evidence + score
    needed_m = _SWAY_M if max(track.width_m, track.height_m) < _SMALL_M else _LEAST_TRAVEL_M
    return track.evidence >= _ENOUGH and track.hits >= _FEWEST_HITS and travel_m(track) > needed_m


@compiled
def _score(free: int, cells: int) -> float:
    if free < max(_FEWEST_CELLS, _LEAST_SHARE * cells):
        return 0.0
    return min(free / max(_FULL_CELLS, _FULL_SHARE * cells), 1.0)

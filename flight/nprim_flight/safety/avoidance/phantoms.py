"""Phantoms: people who may be hidden behind an obstacle, or taken for one, and who may step out at any moment."""

import math

import numpy as np

from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.avoidance.prediction import NO_PHANTOMS, is_person
from nprim_models.core.geometry import Array
from nprim_models.planners.tracks import Tracks

_WALKED_M = 1.0  # that a person's track must have come while it was seen; a false track stays in its place
_WIDEST_M = 0.5  # its radius, in a full stride. The height alone misleads, as a cylinder is extended where it is hidden
_REMEMBERED_S = 30.0  # after the last such track, for which other people are expected
_OVERHEAD_M = 1.0  # above that person's head, from where the aircraft is out of people's way
_WITHIN_M = 7.0  # from the sensor: over a second more than the distance in which the aircraft stops
_STANDING_MPS = 0.4  # a slower mover may set off as suddenly as a hidden one, so it has a phantom too
_MAX_PHANTOMS = 20  # only the nearest count, which bounds the work


class Phantoms:
    """Puts a phantom behind each occlusion edge, but only where people are about, so that still worlds cost no time.

    Attributes:
        places_W: (n, 2) Where they stand, seen from above, as of the newest scan.
    """

    def __init__(self) -> None:
        self.places_W = NO_PHANTOMS
        self._first_places_W: dict[int, Array] = {}  # of each track, since it has looked like a person
        self._until_s, self._head_z = -math.inf, -math.inf

    def update(self, surroundings: LocalMap) -> None:
        """Take in the newest scan."""
        tracks, position = surroundings.tracks, surroundings.newest.p_WB
        if len(tracks.ids):
            self._note_people(tracks)
        self.places_W = NO_PHANTOMS
        if tracks.time_s < self._until_s and position[2] < self._head_z + _OVERHEAD_M:
            is_standing = np.linalg.norm(tracks.velocities_W, axis=1) < _STANDING_MPS
            places_W = np.vstack([surroundings.hidden_places(_WITHIN_M), tracks.centres_W[is_standing, :2]])
            self.places_W = places_W[np.argsort(np.hypot(*(places_W - position[:2]).T))[:_MAX_PHANTOMS]]

    def _note_people(self, tracks: Tracks) -> None:
        before, self._first_places_W = self._first_places_W, {}
        for i, track_id in enumerate(tracks.ids.tolist()):
            centre, radius_m, half_height_m = tracks.centres_W[i], tracks.radii_m.item(i), tracks.half_heights_m.item(i)
            if radius_m > _WIDEST_M or not is_person(radius_m, half_height_m):
                continue
            first = self._first_places_W[track_id] = before.get(track_id, centre)
            if tracks.seen_s[i] == tracks.time_s and math.dist(first[:2], centre[:2]) > _WALKED_M:
                self._until_s, self._head_z = tracks.time_s + _REMEMBERED_S, centre.item(2) + half_height_m

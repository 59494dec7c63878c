"""The search for ground to land on, as a series of moves. Each is flown under the guard, from rest to rest."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ
from nprim_flight.mapping.ground import REACH_M, GroundMap
from nprim_flight.mapping.landing_sites import Site, best_site, risk_under
from nprim_models.core.geometry import Array, yaw_of
from nprim_models.planners.fence import Fence

WITHIN_M = 12.0  # of where the search began: from 4 m up, the nearest ground in view is 9 m away
_NEAR_M = 5.0  # for a site beyond this, it first comes down to see whether there is a nearer one
_DRIFT_M = 0.6  # of free ground beyond the radius, for gusts and for the errors of the estimate and the map
_STIFFNESS_PER_S2 = 1.7  # of PX4's stock position loop, which yields to the wind when it takes over
_SITE_TOLERANCE_M = 0.3  # how near above a site the aircraft must come
_MAX_SITES = 4  # that are flown to
_TURNS = 6  # in one full look around: the lidar sees the ground over well more than 60 degrees
_LOOKING_M = 2.5  # the height to which a ramp leads
_MIN_DROP_M = 0.5  # for which a ramp is worth flying
_RAMP_SLOPE = math.tan(math.radians(12))  # half of what the lidar sees below the way ahead
_RAMP_M = 9.0  # each way from where the search began
_RAMP_WIDTH_M = 2.0  # to each side
_RAMP_TOLERANCE_M = 1.0  # how near the end of a ramp the aircraft must come
_RAMP_BEARINGS = 8  # the directions that are tried for a ramp
_MAX_RAMPS = 50  # enough from the highest goal


class Turn(NamedTuple):
    """A move: turn on the spot to this heading."""

    heading_rad: float


class Go(NamedTuple):
    """A move: fly to this goal."""

    goal_W: Array
    tolerance_m: float


Move = Turn | Go
Moves = Generator[Move, Array, bool]  # after each move it is sent the state; it returns whether to land there


class LandingSearch:
    """Chooses the moves that bring the aircraft over ground that is fit to land on."""

    def __init__(
        self, ground: GroundMap, wind_mps2: float, radius_m: float, fence: Fence, take_off_ground_m: float
    ) -> None:
        self._margin_m = _DRIFT_M + wind_mps2 / _STIFFNESS_PER_S2
        self._ground, self._radius_m, self._fence, self._take_off_ground_m = ground, radius_m, fence, take_off_ground_m
        self._tried_W: list[Array] = []

    def moves(self, state: Array, is_urgent: bool) -> Moves:
        """Yield one move at a time. An urgent search does not descend to look, and ends on the best site known."""
        self._origin_W, has_looked, ramps = state[POSITION_XYZ], False, 0
        while True:
            risk = risk_under(self._ground, state[POSITION_XYZ], self._radius_m, self._margin_m)
            if not risk and (self._tried_W or self._is_near(state[POSITION_XYZ])):  # and not at the far end of a ramp
                return True
            site = self._best_site(state, _SITE_TOLERANCE_M)
            site = site if site and not site.risk and len(self._tried_W) < _MAX_SITES else None
            is_near = site and self._is_near(site.place_W)
            if not (is_near or is_urgent) and ramps < _MAX_RAMPS and (ramp := self._ramp(state[POSITION_XYZ])):
                before_m, state = state[POSITION_XYZ][2], (yield ramp)
                ramps = ramps + 1 if state[POSITION_XYZ][2] < before_m - _MIN_DROP_M / 2 else _MAX_RAMPS
            elif site:
                self._tried_W.append(site.place_W)
                state = yield Go(site.place_W, _SITE_TOLERANCE_M)
            elif not has_looked:
                has_looked, heading_rad = True, yaw_of(state[ATTITUDE:])
                for turn in range(1, _TURNS + 1):
                    state = yield Turn(heading_rad + math.tau * turn / _TURNS)
            else:
                if is_urgent and (site := self._best_site(state, 0.0)) and site.risk < risk:
                    yield Go(site.place_W, _SITE_TOLERANCE_M)
                return is_urgent or not risk

    def _is_near(self, place_W: Array) -> bool:
        return math.dist(place_W[:2], self._origin_W[:2]) < _NEAR_M

    def _best_site(self, state: Array, spare_m: float) -> Site | None:
        target_W = np.array([*self._origin_W[:2], state[POSITION_XYZ][2]])
        margin_m = self._margin_m + spare_m
        return best_site(self._ground, target_W, WITHIN_M, self._radius_m, margin_m, self._fence, self._tried_W)

    def _ramp(self, position_W: Array) -> Go | None:
        """The descent that loses the most height, for when the aircraft is too high to see the ground near by."""
        patch = self._ground.patch(self._origin_W, REACH_M)
        is_seen = np.isfinite(patch.level_m)
        places_W, level_m, standing_m = (part[is_seen] for part in patch)
        tops_m = np.where(np.isfinite(standing_m), position_W[2], level_m)
        # Water returns nothing, so unseen ground is not taken to be far down.
        ground_m = np.median(level_m) if len(level_m) else self._take_off_ground_m
        best, max_m = None, _MIN_DROP_M
        inside_m = self._radius_m + _RAMP_TOLERANCE_M
        low_W, high_W = np.add(self._fence.min, inside_m), np.subtract(self._fence.max, inside_m)
        for bearing_rad in np.arange(_RAMP_BEARINGS) * math.tau / _RAMP_BEARINGS:
            end_W = self._origin_W[:2] + _RAMP_M * np.array([math.cos(bearing_rad), math.sin(bearing_rad)])
            way = np.clip(end_W, low_W[:2], high_W[:2]) - position_W[:2]
            along = np.clip((places_W - position_W[:2]) @ way / max(way @ way, 1e-9), 0, 1)
            is_under = np.linalg.norm(places_W - position_W[:2] - along[:, None] * way, axis=1) < _RAMP_WIDTH_M
            lowest_m = max(tops_m[is_under].max(initial=ground_m) + _LOOKING_M, low_W[2])
            if (drop_m := min(_RAMP_SLOPE * math.hypot(*way), position_W[2] - lowest_m)) > max_m:
                best, max_m = Go(position_W + np.append(way, -drop_m), _RAMP_TOLERANCE_M), drop_m
        return best

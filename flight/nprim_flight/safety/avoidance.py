"""The full guard's planner among movers. It tests paths against their predicted positions, and picks the safest."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.safety import manoeuvre_search as search
from nprim_flight.safety.error_bound import steady_bound_m
from nprim_flight.safety.manoeuvres import STEP_S, STEPS, Agility, as_trajectory
from nprim_flight.safety.prediction import Accelerations, P, Prediction, path_risk_s, predict
from nprim_flight.safety.verification import MAP_MARGIN_M, Doubt, Verifier
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Observation
from nprim_models.planners.tracks import Tracks
from nprim_models.trajectory import Trajectory

_TIMES_S = STEP_S * np.arange(STEPS + 1)
ACCEPTED_RISK_S = 0.1  # a path with no more risk than this is left alone
_EFFORT_SHARE = 0.75  # of the envelope's level acceleration: the rest is for drag, and for correcting errors
_LEVEL_MPS2 = 10.0  # at most; a harder manoeuvre needs a wider margin than it gains
_VERTICAL_MPS2 = 2.5  # which leaves enough lift to tilt quickly
_JERK_MPS3 = 44.0  # at most: what the envelope allows with that lift
_SPEED_SHARE = 0.99  # of the highest speed, so that an aircraft that is still gaining speed can level off
_REFINEMENTS = (0.12, 0.05)  # of that speed: the steps by which the best velocity is varied
_COMMITTED_S = 0.12  # beyond a scan's period: for this long a manoeuvre is flown before it brakes
_TRIES = 16  # verifications in each of the two rounds
_RETRY_S = 0.09  # after a search that failed, unless there is a new scan
_NEAR_BEST_S = 0.25  # the first round verifies the manoeuvres that cost no more than this over the best
_FRESH_S = 2.0  # a walker comes several metres in this time, so older views count for less
_STOPPING_S = 2.0  # the time that is lost by letting the running trajectory come to rest
# What a manoeuvre's cost grows by for each doubt about it. The last two are accepted only to escape a mover.
_DOUBT_S = {Doubt.AGED: 0.2, Doubt.PARTLY_UNSEEN: 6.0, Doubt.TIGHT: 6.0}


class _Choice(NamedTuple):
    cost_s: float
    flown: BrakingTrajectory | None
    rows: Array  # its manoeuvre (1, COLUMNS), if it has one


_NONE = _Choice(math.inf, None, np.empty((0, search.COLUMNS)))


class Avoidance:
    """Searches for the manoeuvre of least cost among those that the verifier passes."""

    def __init__(self, verifier: Verifier, scan_period_s: float) -> None:
        self._verifier, self._brake_s = verifier, scan_period_s + _COMMITTED_S
        envelope = verifier.envelope
        level_mps2, vertical_mps2 = envelope.accelerations_mps2
        self._limits = Agility(
            envelope.speed_share * verifier.briefing.speed_mps,
            min(_EFFORT_SHARE * level_mps2, _LEVEL_MPS2),
            min(_EFFORT_SHARE * vertical_mps2, _VERTICAL_MPS2),
            min(envelope.jerk_mps3, _JERK_MPS3),
            envelope.response.lag_s,
        )
        self._accelerations = Accelerations()
        self.asked_s = -math.inf  # when it last searched
        self._last, self._tracks_s = _NONE, -math.inf

    def risk_s(self, tracks: Tracks, trajectory: Trajectory, time_s: float, from_s: float = 0.0) -> float:
        """Return the risk from movers along a trajectory and in the hover after it. `from_s` on its clock is `time_s`."""
        if not len(tracks.ids):
            return 0.0
        path = trajectory.positions(np.minimum(from_s + _TIMES_S, trajectory.duration_s))
        return path_risk_s(self._predict(tracks, time_s, path[0]), path)

    def plan(
        self, tracks: Tracks, observation: Observation, target_W: Array, speed_mps: float, staying_s: float
    ) -> BrakingTrajectory | None:
        """Return the first part of the best manoeuvre toward a target, with a stop.

        Returns None if it is safer to keep the running trajectory, whose risk is `staying_s`.
        """
        time_s, start = observation.time_s, observation.start
        if self._last.flown is None and tracks.time_s == self._tracks_s and time_s < self.asked_s + _RETRY_S:
            return None
        elapsed_s, self.asked_s, self._tracks_s = time_s - self.asked_s, time_s, tracks.time_s
        (east, north, _), target = (target_W - start[0]).tolist(), tuple(target_W.tolist())
        heading_rad = math.atan2(north, east) if east or north else float(observation.heading_rad)
        speed_mps = _SPEED_SHARE * min(speed_mps, self._limits.speed_mps, P.item(34))
        problem = self._predict(tracks, time_s, start[0]), self._verifier.space, start, target, speed_mps, self._limits
        known = self._last.rows[: int(elapsed_s < 2 * self._brake_s)].copy()
        known[:, search.SWITCH] = np.maximum(known[:, search.SWITCH] - elapsed_s, STEP_S)
        rows = search.lattice(start, target, heading_rad, speed_mps, known)
        costs_s = search.rank(*problem, rows, math.inf, _NEAR_BEST_S)
        for share in _REFINEMENTS:
            more = search.around(rows[costs_s.argmin()], share * speed_mps, speed_mps)
            costs_s = np.append(costs_s, search.rank(*problem, more, costs_s.min(), _NEAR_BEST_S))
            rows = np.vstack([rows, more])
        self.debug = []
        least_s = costs_s.min()
        is_near_best = costs_s < least_s + _NEAR_BEST_S
        best = self._best_verified(
            rows[is_near_best],
            costs_s[is_near_best],
            start,
            time_s,
            _NONE._replace(cost_s=least_s + _STOPPING_S + staying_s),
            least_s,
        )
        if best.cost_s > least_s + _NEAR_BEST_S:  # seldom, so the others are ranked only now
            others = rows[~is_near_best]
            costs_s = search.rank(*problem, others, least_s, best.cost_s - least_s)
            best = self._best_verified(others, costs_s, start, time_s, best, least_s)
        self._last = best
        return best.flown

    def _best_verified(
        self, rows: Array, costs_s: Array, start: Array, time_s: float, best: _Choice, least_s
    ) -> _Choice:
        for index in np.argsort(costs_s, kind="stable")[:_TRIES].tolist():
            row, cost_s = rows[index], costs_s.item(index)
            if cost_s >= best.cost_s:
                break
            whole = as_trajectory(start, row[: search.SWITCH].reshape(2, 3), row.item(search.SWITCH), self._limits)
            flown, doubts = self._verifier.with_stop(whole, self._brake_s, time_s - _FRESH_S)
            self.debug.append((round(cost_s - least_s, 2), doubts, self._verifier.why))
            cost_s += sum(_DOUBT_S[doubt] for doubt in doubts)
            if flown and cost_s < best.cost_s:
                best = _Choice(cost_s, flown, row[None])
        return best

    def _predict(self, tracks: Tracks, time_s: float, position: Array) -> Prediction:
        briefing = self._verifier.briefing
        kept_m = briefing.radius_m + MAP_MARGIN_M + steady_bound_m(self._verifier.forecast)
        return predict(
            tracks,
            self._accelerations.of(tracks),
            time_s,
            tuple(position.tolist()),
            float(briefing.speed_mps),
            kept_m,
            P,
        )

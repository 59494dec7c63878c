"""The full guard's planner among movers: of the manoeuvres that the verifier passes, it flies that of least cost."""

import math
from typing import NamedTuple

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.avoidance.manoeuvres import COLUMNS, STEP_S, STEPS, SWITCH, Agility, as_trajectory
from nprim_flight.safety.avoidance.phantoms import Phantoms
from nprim_flight.safety.avoidance.prediction import AGILE_LAG_S, NO_PHANTOMS, Prediction, Predictor
from nprim_flight.safety.avoidance.risk import HARMLESS_MPS, path_risk_s
from nprim_flight.safety.avoidance.search import Task, around, lattice, rank
from nprim_flight.safety.error_bound import steady_bound_m
from nprim_flight.safety.verification import MAP_MARGIN_M, Doubt, Verifier
from nprim_models.core.geometry import Array
from nprim_models.planners.protocol import Observation
from nprim_models.planners.tracks import Tracks
from nprim_models.trajectory import Trajectory

ACCEPTED_RISK_S = 0.1  # a trajectory with no more risk than this is left alone
_TIMES_S = STEP_S * np.arange(STEPS + 1)
_EFFORT_SHARE = 0.75  # of the envelope's accelerations: the rest is for drag, and for correcting errors
_LEVEL_MPS2 = 10.0  # at most, as the margin grows with the acceleration
_VERTICAL_MPS2 = 2.5  # at most, which leaves enough lift to tilt quickly
_JERK_MPS3 = 44.0  # at most: what the envelope allows with that lift
_SPEED_SHARE = 0.99  # of the highest speed, so that an aircraft that is still gaining speed can level off
_OVERSHOOT_PER_S = 0.45  # less for each second of lag beyond an agile aircraft's, as it overshoots out of a swerve
_REFINEMENTS = (0.12, 0.05)  # of that speed: the steps by which the best velocity is varied, in turn
_COMMITTED_S = 0.12  # beyond a scan's period: for this long a manoeuvre is flown before it brakes
_NEAR_BEST_S = 0.25  # a first round verifies the manoeuvres that cost no more than this over the best
_TRIES = 16  # verifications in that round, and in the second
_RETRY_S = 0.09  # after a search that found nothing, unless there is a new scan
_FRESH_S = 2.0  # a walker comes several metres in this time, so older views count for less
_STOPPING_S = 2.0  # the time that is lost by letting the running trajectory come to rest
# What a manoeuvre's cost grows by for each doubt about it. Only the escape from a mover is worth the last two.
_DOUBT_S = {Doubt.AGED: 0.2, Doubt.PARTLY_UNSEEN: 6.0, Doubt.TIGHT: 6.0}
_NO_ROWS = np.empty((0, COLUMNS))


class _Choice(NamedTuple):
    cost_s: float
    flown: BrakingTrajectory | None = None
    rows: Array = _NO_ROWS  # its manoeuvre (1, COLUMNS), if it has one


class Avoidance:
    """Judges trajectories against the tracks, and plans in place of those at risk.

    Attributes:
        searched_s: When it last had to plan.
    """

    def __init__(self, verifier: Verifier, scan_period_s: float) -> None:
        self.searched_s = -math.inf
        self._verifier, self._brake_s, envelope = verifier, scan_period_s + _COMMITTED_S, verifier.envelope
        self._predictor, self._phantoms = Predictor(envelope.response.lag_s), Phantoms()
        level_mps2, vertical_mps2 = envelope.accelerations_mps2
        self._limits = Agility(
            envelope.planned_mps(verifier.briefing.speed_mps),
            min(_EFFORT_SHARE * level_mps2, _LEVEL_MPS2),
            min(_EFFORT_SHARE * vertical_mps2, _VERTICAL_MPS2),
            float(min(envelope.jerk_mps3, _JERK_MPS3)),
            float(envelope.response.lag_s),
        )
        self._speed_share = _SPEED_SHARE - _OVERSHOOT_PER_S * max(self._limits.lag_s - AGILE_LAG_S, 0.0)
        self._last, self._last_tracks_s = _Choice(math.inf), -math.inf

    def look(self, surroundings: LocalMap) -> None:
        """Note where the newest scan may hide a person."""
        self._phantoms.update(surroundings)

    def risk_s(self, tracks: Tracks, trajectory: Trajectory, time_s: float, from_s: float = 0.0) -> float:
        """Return the risk along a trajectory and in the hover after it. `from_s` on its own clock is `time_s`."""
        phantoms_W = self._phantoms.places_W
        if not (len(tracks.ids) or len(phantoms_W)):
            return 0.0
        path = trajectory.positions(np.minimum(from_s + _TIMES_S, trajectory.duration_s))
        if math.dist(path[0], path[1]) < HARMLESS_MPS * STEP_S:  # so that the router still finds dead ends
            phantoms_W = NO_PHANTOMS
        return path_risk_s(self._predict(tracks, time_s, path[0], phantoms_W), path)

    def plan(
        self, tracks: Tracks, observation: Observation, target_W: Array, speed_mps: float, staying_s: float
    ) -> BrakingTrajectory | None:
        """Return the first part of the best manoeuvre toward a target, with a stop.

        Returns None if it is safer to keep to the running trajectory, whose risk is `staying_s`.
        """
        time_s, start, elapsed_s = observation.time_s, observation.start, observation.time_s - self.searched_s
        if self._last.flown is None and tracks.time_s == self._last_tracks_s and elapsed_s < _RETRY_S:
            return None
        self.searched_s, self._last_tracks_s = time_s, tracks.time_s
        task = Task(start, tuple(target_W.tolist()), self._speed_share * min(speed_mps, self._limits.speed_mps))
        prediction = self._predict(tracks, time_s, start[0], self._phantoms.places_W)
        problem = prediction, self._verifier.space, task, self._limits
        east, north, _ = (target_W - start[0]).tolist()
        heading_rad = math.atan2(north, east) if east or north else float(observation.heading_rad)

        rows = lattice(task, heading_rad, self._continued(elapsed_s))
        costs_s = rank(*problem, rows, math.inf, _NEAR_BEST_S)
        for share in _REFINEMENTS:
            more = around(rows[costs_s.argmin()], share * task.speed_mps, task.speed_mps)
            rows, costs_s = (
                np.vstack([rows, more]),
                np.append(costs_s, rank(*problem, more, costs_s.min(), _NEAR_BEST_S)),
            )

        least_s = costs_s.min()
        is_near, best = costs_s < least_s + _NEAR_BEST_S, _Choice(least_s + _STOPPING_S + staying_s)
        best = self._best_verified(rows[is_near], costs_s[is_near], observation, best)
        if best.cost_s > least_s + _NEAR_BEST_S:  # seldom, so the others are ranked only now
            others = rows[~is_near]
            best = self._best_verified(
                others, rank(*problem, others, least_s, best.cost_s - least_s), observation, best
            )
        self._last = best
        return best.flown

    def _continued(self, elapsed_s: float) -> Array:
        """Return what is left of the last manoeuvre, if that is still being flown."""
        if elapsed_s > 2 * self._brake_s:
            return _NO_ROWS
        rows = self._last.rows.copy()
        rows[:, SWITCH] = np.maximum(rows[:, SWITCH] - elapsed_s, STEP_S)
        return rows

    def _best_verified(self, rows: Array, costs_s: Array, observation: Observation, best: _Choice) -> _Choice:
        for index in np.argsort(costs_s, kind="stable")[:_TRIES].tolist():
            if costs_s[index] >= best.cost_s:
                break
            whole = as_trajectory(observation.start, rows[index], self._limits)
            flown, doubts = self._verifier.with_stop(whole, self._brake_s, observation.time_s - _FRESH_S)
            cost_s = costs_s.item(index) + sum(_DOUBT_S[doubt] for doubt in doubts)
            if flown and cost_s < best.cost_s:
                best = _Choice(cost_s, flown, rows[index, None])
        return best

    def _predict(self, tracks: Tracks, time_s: float, position: Array, phantoms_W: Array) -> Prediction:
        briefing = self._verifier.briefing
        kept_m = briefing.radius_m + MAP_MARGIN_M + steady_bound_m(self._verifier.forecast)
        return self._predictor.predict(tracks, time_s, position, briefing.speed_mps, kept_m, phantoms_W)

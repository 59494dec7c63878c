"""The whole safety layer. All that it lets through can be flown, lies in seen, free space, and ends at rest."""

import math

import numpy as np

from nprim_flight.control.braking import JERK_MPS3, BrakingTrajectory, stop_duration_s
from nprim_flight.control.envelope import Envelope
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.check import CHECKED_SHARE
from nprim_flight.safety.clearance import MARGIN_M, first_too_near
from nprim_flight.safety.recent_peak import RecentPeak
from nprim_flight.safety.router import Router
from nprim_flight.safety.speed_limit import SpeedLimit
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, minus, norm, row_of
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.protocol import Briefing, Caution, Observation
from nprim_models.primitives import reach
from nprim_models.primitives.library import Library
from nprim_models.trajectory import Trajectory, evenly

_PLACES = 41  # at which a trajectory is looked at
_FINE_SAMPLES = 641  # sixteen times as many, which is 5 cm apart across the map's 30 m
_MAX_STEP_SHARE = 0.15  # of a primitive's reach, between two samples: three times a primitive's own longest step
_MAX_CHORD_ERROR_M = 0.03  # between the curve and the straight segments that are checked; well inside the margin
_ROUTE_GAIN_SHARE = 0.7  # of a plan's length, that it must gain on the waypoint: it heads within 45 degrees of it
_MIN_ROUTE_LENGTH_M = 1.0  # a shorter plan must gain as much as one of this length, so that a hover gains too little
_UNBRAKED_S = 0.1  # a plan must be good for this long before braking has to start
_WORTHWHILE_M = 0.5  # and lead this far, or the trusted bubble could creep along in small steps
_BUBBLE_M = 0.25  # beyond the radius: from there on, the whole body fits in a 60 degree view
_ORDINARY_ERROR_M = 0.02  # the tracking error that the fixed margin covers
_MAX_JERK_MPS3 = 1.5 * JERK_MPS3  # at a plan's start; plans of 90 to 120 left the aircraft 0.3 m off its path
_ERROR_MEMORY_S = 3.0
_SLOWING_M, _SLOWEST_SHARE = (0.15, 0.5), 0.5  # between these tracking errors, the speed falls to this share


class FullGuard:
    takes_charge = True

    def __init__(self, briefing: Briefing, envelope: Envelope, fallback: ExpertPlanner, is_policy: bool = True) -> None:
        """Any planner but a policy must also follow the router's waypoint, and its motion is sampled more finely."""
        self.interventions = 0
        self._briefing, self._envelope, self._fallback = briefing, envelope, fallback
        self._router, self._is_policy = Router(briefing), is_policy
        self._max_step_m = _MAX_STEP_SHARE * reach.grown_for(Library(), briefing.speed_mps).radius_m
        self._limit = SpeedLimit(briefing.speed_mps, envelope)
        self._error_m = RecentPeak(_ERROR_MEMORY_S)
        self._take_off_W: list[float] | None = None

    @property
    def margin_m(self) -> float:
        return MARGIN_M + max(0.0, self._error_m.value - _ORDINARY_ERROR_M)

    def caution(self) -> Caution:
        low_m, high_m = _SLOWING_M
        for_error = 1 - (1 - _SLOWEST_SHARE) * min(max((self._error_m.value - low_m) / (high_m - low_m), 0.0), 1.0)
        return Caution(self.margin_m - MARGIN_M, for_error)

    def note_tracking_error(self, time_s: float, error_m: float) -> None:
        self._error_m.note(time_s, error_m)

    def waypoint(
        self, time_s: float, position: Array, goal_W: Array, arrival_m: float, surroundings: LocalMap
    ) -> Array:
        return self._router.waypoint(time_s, position, goal_W, arrival_m, surroundings, self.margin_m)

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool:
        if from_s >= trajectory.duration_s:
            return False
        path = trajectory.positions(evenly(from_s, trajectory.duration_s, _PLACES))
        return first_too_near(path, surroundings, self._briefing, self.margin_m) < len(path)

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        if plan is not None:
            self._router.note_plan(observation.start[0], plan.sample(plan.duration_s)[0])
            if self._follows_route(plan, observation.goal_W) and (verified := self._verified_part(plan, surroundings)):
                return verified
        self.interventions += 1
        candidates = self._fallback.candidates(self._limit.paced(observation))
        fitted = (self._limit.fitted(candidate, observation) for candidate in candidates)
        parts = (self._verified_part(candidate, surroundings) for candidate in fitted if candidate)
        return next(filter(None, parts), None)

    def _follows_route(self, plan: Trajectory, waypoint_W: Array) -> bool:
        if self._is_policy or not self._router.is_routing:
            return True
        path = plan.positions(evenly(0.0, plan.duration_s, _PLACES))
        distances_m, length_m = np.linalg.norm(path - waypoint_W, axis=1), math.dist(path[0], path[-1])
        wanted_m = _ROUTE_GAIN_SHARE * min(distances_m[0], max(length_m, _MIN_ROUTE_LENGTH_M))
        return bool(distances_m[0] - distances_m.min() >= wanted_m)

    def _verified_part(self, plan: Trajectory, surroundings: LocalMap) -> BrakingTrajectory | None:
        """The plan, braking in time to stop within what is known to be free; or None if that leaves too little."""
        if math.hypot(*plan.sample(0.0)[3].tolist()) > _MAX_JERK_MPS3:
            return None
        path = plan.positions(evenly(0.0, plan.duration_s, _PLACES))
        clear = first_too_near(path, surroundings, self._briefing, self.margin_m)
        if clear < CHECKED_SHARE * len(path):
            return None
        known = surroundings.first_unseen(path[:clear], self._briefing.radius_m, self._trusted(path[0].tolist()))
        braking_mps2 = float(self._envelope.braking_mps2)
        brake_s = _latest_braking_s(path, known, plan.duration_s, braking_mps2)
        if brake_s < min(_UNBRAKED_S, plan.duration_s / 4):
            return None
        verified = BrakingTrajectory(plan, brake_s, braking_mps2)
        if not (_is_finely_sampled(path, self._max_step_m) or self._is_free_throughout(verified, surroundings)):
            return None
        times_s = evenly(0.0, verified.duration_s, samples := _PLACES if self._is_policy else _FINE_SAMPLES)
        path, step_s = verified.positions(times_s), verified.duration_s / (samples - 1)
        return verified if self._envelope.allows(path, step_s, self._briefing.speed_mps) else None

    def _is_free_throughout(self, plan: Trajectory, surroundings: LocalMap) -> bool:
        """A second, finer check, for a plan so long or so bent that something could hide between its samples."""
        path = plan.positions(evenly(0.0, plan.duration_s, _FINE_SAMPLES))
        clear = first_too_near(path, surroundings, self._briefing, self.margin_m)
        known = surroundings.first_unseen(path, self._briefing.radius_m, self._trusted(path[0].tolist()))
        return min(clear, known) == len(path)

    def _trusted(self, position: list[float]) -> Array:
        """A bubble round the aircraft, and the column that it rose through to where it was first asked."""
        if self._take_off_W is None:
            self._take_off_W = position
        (x, y, z), (x0, y0, z0), radius_m = position, self._take_off_W, self._briefing.radius_m + _BUBBLE_M
        return np.array([[x, y, z, z, radius_m], [x0, y0, -np.inf, z0, radius_m]])


@compiled
def _is_finely_sampled(path: Array, max_step_m: float) -> bool:
    """Whether the straight segments between the samples stand for the whole quintic."""
    before = minus(row_of(path, 1), row_of(path, 0))
    for k in range(1, len(path)):
        step = minus(row_of(path, k), row_of(path, k - 1))
        chord_error_m, before = norm(minus(step, before)) / 8, step  # an arc's sagitta, from its second difference
        if not (norm(step) <= max_step_m and chord_error_m <= _MAX_CHORD_ERROR_M):
            return False
    return True


@compiled
def _latest_braking_s(path: Array, known: int, duration_s: float, braking_mps2: float) -> float:
    """From when a stop still ends among the first `known` places; or zero, if they lead too short a way."""
    steps_m = np.array([norm(minus(row_of(path, k + 1), row_of(path, k))) for k in range(len(path) - 1)])
    if steps_m[: known - 1].sum() < min(_WORTHWHILE_M, 0.9 * steps_m.sum()):
        return 0.0
    step_s, latest_s = duration_s / len(steps_m), 0.0
    for k in range(1, len(steps_m)):
        if stop_duration_s(max(steps_m[k - 1], steps_m[k]) / step_s, braking_mps2) / 2 <= (known - 1 - k) * step_s:
            latest_s = k * step_s
    return latest_s

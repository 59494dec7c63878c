"""The full guard: a safety filter that passes only feasible plans that come to rest in space seen to be free."""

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

_SAMPLES = 41  # along a plan: 0.05 s apart on a 2 s primitive, as in the paper's check
_FINE_SAMPLES = 641  # sixteen times as many, which is 5 cm apart across the map's 30 m
_MAX_STEP_SHARE = 0.15  # of a primitive's reach, between two samples: three times a primitive's own longest step
_MAX_CHORD_ERROR_M = 0.03  # between the curve and the straight segments that are checked; well inside the margin
_ROUTE_GAIN_SHARE = 0.7  # of a plan's length, that it must gain on the waypoint: it heads within 45 degrees of it
_MIN_ROUTE_LENGTH_M = 1.0  # a shorter plan must gain as much as one of this length, so that a hover gains too little
_UNBRAKED_S = 0.1  # a plan must run this long before it has to brake
_MIN_ADVANCE_M = 0.5  # a plan must lead this far, or the trusted bubble could creep along in small steps
_BUBBLE_M = 0.25  # beyond the radius: from there on, the whole body fits in a 60 degree view
_ORDINARY_ERROR_M = 0.02  # the tracking error that the fixed margin covers
_MAX_JERK_MPS3 = 1.5 * JERK_MPS3  # at a plan's start; plans of 90 to 120 left the aircraft 0.3 m off its path
_ERROR_MEMORY_S = 3.0  # the time constant with which a widened margin shrinks again
_SLOWING_M = (0.15, 0.5)  # the tracking errors at which slowing down begins and is complete
_SLOWEST_SHARE = 0.5  # of the speed limit, once slowing down is complete


class FullGuard:
    """Checks each plan against the map and the aircraft's limits, and replaces a rejected one by the expert's."""

    brakes_and_turns = True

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
        """The clearance to keep beyond the aircraft's radius, which grows with the recent tracking error."""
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
        path = trajectory.positions(evenly(from_s, trajectory.duration_s, _SAMPLES))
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
        path = plan.positions(evenly(0.0, plan.duration_s, _SAMPLES))
        distances_m, length_m = np.linalg.norm(path - waypoint_W, axis=1), math.dist(path[0], path[-1])
        wanted_m = _ROUTE_GAIN_SHARE * min(distances_m[0], max(length_m, _MIN_ROUTE_LENGTH_M))
        return bool(distances_m[0] - distances_m.min() >= wanted_m)

    def _verified_part(self, plan: Trajectory, surroundings: LocalMap) -> BrakingTrajectory | None:
        """The plan with a stop added that ends in known free space, or None if too little of it can be flown."""
        if math.hypot(*plan.sample(0.0)[3].tolist()) > _MAX_JERK_MPS3:
            return None
        path = plan.positions(evenly(0.0, plan.duration_s, _SAMPLES))
        clear = first_too_near(path, surroundings, self._briefing, self.margin_m)
        if clear < CHECKED_SHARE * len(path):
            return None
        known = surroundings.first_unseen(path[:clear], self._briefing.radius_m, self._trusted_space(path[0].tolist()))
        braking_mps2 = float(self._envelope.braking_mps2)
        brake_s = _latest_braking_s(path, known, plan.duration_s, braking_mps2)
        if brake_s < min(_UNBRAKED_S, plan.duration_s / 4):
            return None
        verified = BrakingTrajectory(plan, brake_s, braking_mps2)
        if not (_is_finely_sampled(path, self._max_step_m) or self._is_free_throughout(verified, surroundings)):
            return None
        times_s = evenly(0.0, verified.duration_s, samples := _SAMPLES if self._is_policy else _FINE_SAMPLES)
        path, step_s = verified.positions(times_s), verified.duration_s / (samples - 1)
        return verified if self._envelope.allows(path, step_s, self._briefing.speed_mps) else None

    def _is_free_throughout(self, plan: Trajectory, surroundings: LocalMap) -> bool:
        """A second, finer check, for a plan so long or so bent that something could hide between its samples."""
        path = plan.positions(evenly(0.0, plan.duration_s, _FINE_SAMPLES))
        clear = first_too_near(path, surroundings, self._briefing, self.margin_m)
        known = surroundings.first_unseen(path, self._briefing.radius_m, self._trusted_space(path[0].tolist()))
        return min(clear, known) == len(path)

    def _trusted_space(self, position: list[float]) -> Array:
        """The unseen space that counts as free: a bubble around the aircraft, and its take-off column."""
        if self._take_off_W is None:
            self._take_off_W = position
        (x, y, z), (x0, y0, z0), radius_m = position, self._take_off_W, self._briefing.radius_m + _BUBBLE_M
        return np.array([[x, y, z, z, 0.0, radius_m], [x0, y0, -np.inf, z0, 0.0, radius_m]])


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
    """The latest time at which a stop still ends among the first `known` samples, or zero if those are too few."""
    steps_m = np.array([norm(minus(row_of(path, k + 1), row_of(path, k))) for k in range(len(path) - 1)])
    if steps_m[: known - 1].sum() < min(_MIN_ADVANCE_M, 0.9 * steps_m.sum()):
        return 0.0
    step_s, latest_s = duration_s / len(steps_m), 0.0
    for k in range(1, len(steps_m)):
        if stop_duration_s(max(steps_m[k - 1], steps_m[k]) / step_s, braking_mps2) / 2 <= (known - 1 - k) * step_s:
            latest_s = k * step_s
    return latest_s

"""The whole safety layer. All that it lets through can be flown, lies in seen, free space, and ends at rest."""

import math

import numpy as np

from nprim_flight.airframe import GRAVITY_MPS2
from nprim_flight.braking import CutShort, stop_durations_s
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.check import CHECKED_SHARE
from nprim_flight.safety.clearance import MARGIN_M, first_too_near
from nprim_flight.safety.envelope import Envelope
from nprim_flight.safety.router import Router
from nprim_models.geometry import Array
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.protocol import Briefing, Caution, Observation
from nprim_models.trajectory import Trajectory

_SHARES = np.linspace(0, 1, 41)  # of a trajectory's duration
_UNBRAKED_S = 0.1  # a plan must be good for this long before braking has to start
_WORTHWHILE_M = 0.5  # and lead this far, or the trusted bubble could creep along in small steps
_BUBBLE_M = 0.25  # beyond the radius: from there on, the whole body fits in a 60 degree view
_ORDINARY_ERROR_M = 0.02  # the tracking error that the fixed margin covers
_ERROR_MEMORY_S = 3.0
_SLOWING_M, _SLOWEST_SHARE = (0.15, 0.5), 0.5  # between these tracking errors, the speed falls to this share
_MIN_LIFT_MPS2 = 0.4 * GRAVITY_MPS2
_SPEED_SHARE = 1.15  # of the limit; a primitive from rest peaks at 1.125, and is replaced before that


class FullGuard:
    takes_charge = True

    def __init__(self, briefing: Briefing, envelope: Envelope, fallback: ExpertPlanner) -> None:
        self.interventions = 0
        self._briefing, self._envelope, self._fallback = briefing, envelope, fallback
        self._router = Router(briefing)
        self._error_m, self._error_time_s = 0.0, 0.0
        self._take_off_W: Array | None = None

    @property
    def margin_m(self) -> float:
        return MARGIN_M + max(0.0, self._error_m - _ORDINARY_ERROR_M)

    def caution(self, speed_mps: float) -> Caution:
        for_error = float(np.interp(self._error_m, _SLOWING_M, (1.0, _SLOWEST_SHARE)))
        within_reach = (speed_mps + self._envelope.speed_step_mps) / self._briefing.speed_mps
        return Caution(self.margin_m - MARGIN_M, min(for_error, within_reach))

    def note_tracking_error(self, time_s: float, error_m: float) -> None:
        remembered_m = self._error_m * math.exp((self._error_time_s - time_s) / _ERROR_MEMORY_S)
        self._error_m, self._error_time_s = max(error_m, remembered_m), time_s

    def waypoint(
        self, time_s: float, position: Array, goal_W: Array, arrival_m: float, surroundings: LocalMap
    ) -> Array:
        return self._router.waypoint(time_s, position, goal_W, arrival_m, surroundings, self.margin_m)

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool:
        if from_s >= trajectory.duration_s:
            return False
        path = trajectory.positions(from_s + (trajectory.duration_s - from_s) * _SHARES)
        return first_too_near(path, surroundings, self._briefing, self.margin_m) < len(path)

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        if plan is not None:
            self._router.note_plan(observation.start[0], plan.sample(plan.duration_s)[0])
        if plan is not None and (verified := self._verified_part(plan, surroundings)):
            return verified
        self.interventions += 1
        parts = (self._verified_part(candidate, surroundings) for candidate in self._fallback.candidates(observation))
        return next(filter(None, parts), None)

    def _verified_part(self, plan: Trajectory, surroundings: LocalMap) -> CutShort | None:
        """The plan, braking in time to stop within what is known to be free; or None if that leaves too little."""
        times_s = plan.duration_s * _SHARES
        path = plan.positions(times_s)
        clear = first_too_near(path, surroundings, self._briefing, self.margin_m)
        if clear < CHECKED_SHARE * len(path):
            return None
        known = surroundings.first_unseen(path[:clear], self._briefing.radius_m, self._trusted(path[0]))
        steps_m = np.linalg.norm(path[1:] - path[:-1], axis=1)
        if steps_m[: known - 1].sum() < min(_WORTHWHILE_M, 0.9 * steps_m.sum()):
            return None

        speeds_mps = np.maximum(steps_m[:-1], steps_m[1:]) / times_s[1]
        braking_mps2 = self._envelope.braking_mps2
        ends_s = times_s[1:-1] + stop_durations_s(speeds_mps, braking_mps2) / 2  # where a stop from each place ends
        in_time = times_s[1:-1][ends_s <= times_s[known - 1]]
        if not len(in_time) or in_time[-1] < min(_UNBRAKED_S, plan.duration_s / 4):
            return None
        verified = CutShort(plan, float(in_time[-1]), braking_mps2)
        return verified if self._is_feasible(verified) else None

    def _trusted(self, position: Array) -> Array:
        """A bubble round the aircraft, and the column that it rose through to where it was first asked."""
        if self._take_off_W is None:
            self._take_off_W = position
        (x, y, z), (x0, y0, z0), radius_m = position, self._take_off_W, self._briefing.radius_m + _BUBBLE_M
        return np.array([[x, y, z, z, radius_m], [x0, y0, -np.inf, z0, radius_m]])

    def _is_feasible(self, trajectory: Trajectory) -> bool:
        step_s = trajectory.duration_s * _SHARES[1]
        path = trajectory.positions(trajectory.duration_s * _SHARES)
        velocities = (path[1:] - path[:-1]) / step_s
        x, y, z = (velocities[1:] - velocities[:-1]).T / step_s
        sideways, lift, speeds = np.hypot(x, y), z + GRAVITY_MPS2, np.linalg.norm(velocities, axis=1)
        return bool(
            speeds.max() <= max(_SPEED_SHARE * self._briefing.speed_mps, 1.02 * speeds[0])
            and np.hypot(sideways, lift).max() <= self._envelope.thrust_mps2
            and lift.min() >= _MIN_LIFT_MPS2
            and (sideways <= math.tan(math.radians(self._envelope.tilt_deg)) * lift).all()
            and -self._envelope.descent_mps <= velocities[:, 2].min()
            and velocities[:, 2].max() <= self._envelope.climb_mps
        )

"""The navigator as it is set up for a real flight. A flight and its replay both go through here."""

from collections.abc import Sequence

import numpy as np

from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigation.navigator import Navigation, Navigator, navigate
from nprim_flight.onboard.climb_map import ClimbMap
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.planners import OnboardPlanner
from nprim_flight.onboard.setpoint_generator import stop_from
from nprim_flight.safety.full_guard import AMONG_MOVERS, FullGuard
from nprim_flight.safety.layer import SafetyLayer
from nprim_flight.safety.speed_limit import SpeedLimit
from nprim_models.core.geometry import Array, Vector
from nprim_models.planners.protocol import Observation, Planner, SelfPacedPlanner
from nprim_models.scan import Scan
from nprim_models.trajectory import Quintic, Trajectory


class Guidance:
    """The map, the full guard and the navigator of one flight, around a planner from `start_planner`."""

    def __init__(self, request: NavigationRequest, planner: Planner, climb: ClimbMap | None = None) -> None:
        """The map starts with what was seen in the climb or the pause before, if that is given."""
        self._request, self._planner = request, planner
        self.surroundings = climb.finish() if climb else LocalMap(request.radius_m)
        self.sensor, self._has_had_scan = request.sensor, False
        self._start(stop_from(request.time_s, np.array(request.state), request.envelope), request.route.goals_W)

    @property
    def goals_left(self) -> list[Vector]:
        return self._navigator.goals_left

    @property
    def has_arrived(self) -> bool:
        """Whether PX4 may take over: it sees no movers, so the guard stays in charge while one is in the way."""
        return not (self.goals_left or self.guard.is_among_movers)

    @property
    def notice(self) -> str:
        """Why the guard holds the aircraft back, if it does."""
        return self.guard.notice if self.goals_left else AMONG_MOVERS * self.guard.is_among_movers

    def resume(self, stopping: TimedTrajectory, goals_W: Sequence[Vector], tolerance_m: float) -> None:
        """Go on from a trajectory that brakes or rests, with the same map and guard."""
        self.running, self.tolerance_m, settings = stopping, tolerance_m, Navigation(delay_s=PLANNING_DELAY_S)
        self._navigator = Navigator(
            self._request.sensor,
            self.guard,
            self.surroundings,
            goals_W,
            tolerance_m,
            settings,
            stopping,
            self._request.is_self_paced,
        )

    def redirect(self, goal_W: Vector, tolerance_m: float) -> None:
        """Head for this goal in place of all that are left, without braking."""
        self.tolerance_m = tolerance_m
        self._navigator.redirect(goal_W, tolerance_m)

    def limit_speed(self, max_mps: float) -> None:
        """Keep under this speed as well as under the request's. Call it before each `update`."""
        self.guard.max_mps = self._navigator.max_mps = max_mps

    def update(self, time_s: float, state: Array, scans: Sequence[Scan]) -> TimedTrajectory | None:
        """Run one cycle on the estimated state and the new scans, and return any new trajectory."""
        self._has_had_scan |= bool(scans)
        if not self._has_had_scan:  # a planner's first observation must hold one
            return None
        if self._request.shadow:
            if not scans:
                return None
            # Somebody else is flying, so each plan starts afresh from where they have taken the aircraft.
            self._start(stop_from(time_s, state, self._request.envelope), self.goals_left)
        timed = navigate(self._navigator, self, time_s, state, scans)
        self.running = timed or self.running
        return timed

    def plan(self, observation: Observation) -> Trajectory | None:
        """Ask the planner, for the navigator. A policy passes the pace that it is given, so its plan is retimed."""
        plan = self._planner.plan(observation)
        if self.guard.max_mps < self._request.speed_mps and isinstance(plan, Quintic):
            return SpeedLimit(self.guard.max_mps, self._request.envelope).fitted(plan, observation)
        return plan

    def _start(self, first: TimedTrajectory, goals_W: Sequence[Vector]) -> None:
        guard = _safety_layer(self._request).guard(self._request.sensor)
        assert isinstance(guard, FullGuard)
        self.guard = guard
        self.resume(first, goals_W, self._request.tolerance_m)


def start_planner(onboard: OnboardPlanner, request: NavigationRequest) -> tuple[NavigationRequest, Planner]:
    """Build the planner for a flight. Returns the arguments of `Guidance`: the completed request, and the planner."""
    planner = onboard.build(request.briefing, request.sensor)
    traits = {"is_policy": onboard.is_policy, "is_self_paced": isinstance(planner, SelfPacedPlanner)}
    request = request.model_copy(update=traits)
    return request, _safety_layer(request).limit(planner)


def _safety_layer(request: NavigationRequest) -> SafetyLayer:
    """Whatever flies an aircraft has the full guard."""
    return SafetyLayer("full", request.briefing, request.envelope, request.is_policy, take_off_W=request.take_off_W)

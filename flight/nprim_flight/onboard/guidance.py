"""The navigator as it is set up for a real flight. A flight and its replay both go through here."""

from collections.abc import Sequence

import numpy as np

from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigation.navigator import Navigation, Navigator, navigate
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.setpoint_generator import stop_from
from nprim_flight.safety.full_guard import FullGuard
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.core.geometry import Array, Vector
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.protocol import Planner
from nprim_models.policies.policy import Policy
from nprim_models.primitives.library import Expert
from nprim_models.scan import Scan


class Guidance:
    def __init__(self, request: NavigationRequest, planner: Planner) -> None:
        self._request, self._planner = request, planner
        self.surroundings = LocalMap(request.radius_m)
        self._start(stop_from(request.time_s, np.array(request.state), request.envelope), request.route.goals_W)

    @property
    def goals_left(self) -> list[Vector]:
        return self._navigator.goals_left

    def resume(self, stopping: TimedTrajectory, goals_W: Sequence[Vector], tolerance_m: float) -> None:
        """Go on from a trajectory that brakes or rests, with the same map and guard."""
        self.running, self.tolerance_m, settings = stopping, tolerance_m, Navigation(delay_s=PLANNING_DELAY_S)
        self._navigator = Navigator(
            self._planner.sensor, self.guard, self.surroundings, goals_W, tolerance_m, settings, stopping
        )

    def update(self, time_s: float, state: Array, scans: Sequence[Scan]) -> TimedTrajectory | None:
        if self._request.shadow:
            if not scans:
                return None
            # Somebody else is flying, so each plan starts afresh from where they have taken the aircraft.
            self._start(stop_from(time_s, state, self._request.envelope), self.goals_left)
        commit = navigate(self._navigator, self._planner, time_s, state, scans)
        self.running = commit or self.running
        return commit

    def _start(self, first: TimedTrajectory, goals_W: Sequence[Vector]) -> None:
        request = self._request
        self.guard = FullGuard(
            request.briefing, request.envelope, ExpertPlanner(request.briefing, Expert(), request.sensor)
        )
        self.resume(first, goals_W, request.tolerance_m)


def policy_planner(policy: Policy, request: NavigationRequest) -> Planner:
    planner = policy.planner(request.briefing, request.sensor, np.random.default_rng(0))
    return SpeedLimited(planner, request.speed_mps, request.envelope)

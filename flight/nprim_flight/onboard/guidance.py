"""The navigator as it is set up for a real flight. A flight and its replay both go through here."""

from collections.abc import Sequence

import numpy as np

from nprim_flight.commit import Commit
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.navigator import Navigation, Navigator
from nprim_flight.onboard.brief import Brief
from nprim_flight.onboard.helm import stop_from
from nprim_flight.px4.steering import PLANNING_DELAY_S
from nprim_flight.safety.full_guard import FullGuard
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.geometry import Array, Vector
from nprim_models.learning.policy import Policy
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.learned import POLICY_PLANNERS
from nprim_models.planners.protocol import Planner
from nprim_models.primitives.library import Expert
from nprim_models.scan import Scan


class Guidance:
    def __init__(self, brief: Brief, planner: Planner) -> None:
        self._brief, self._planner = brief, planner
        self.surroundings = LocalMap(brief.radius_m)
        self._start(stop_from(brief.time_s, np.array(brief.state), brief.envelope), brief.route.goals_W)

    @property
    def goals_left(self) -> list[Vector]:
        return self._navigator.goals_left

    def resume(self, stopping: Commit, goals_W: Sequence[Vector], tolerance_m: float) -> None:
        """Go on from a trajectory that brakes or rests, with the same map and guard."""
        self.running, self.tolerance_m, settings = stopping, tolerance_m, Navigation(delay_s=PLANNING_DELAY_S)
        self._navigator = Navigator(
            self._planner, self.guard, self.surroundings, goals_W, tolerance_m, settings, stopping
        )

    def update(self, time_s: float, state: Array, scans: Sequence[Scan]) -> Commit | None:
        if self._brief.shadow:
            if not scans:
                return None
            # Somebody else is flying, so each plan starts afresh from where they have taken the aircraft.
            self._start(stop_from(time_s, state, self._brief.envelope), self.goals_left)
        commit = self._navigator.update(time_s, state, scans)
        self.running = commit or self.running
        return commit

    def _start(self, first: Commit, goals_W: Sequence[Vector]) -> None:
        brief = self._brief
        self.guard = FullGuard(brief.briefing, brief.envelope, ExpertPlanner(brief.briefing, Expert(), brief.sensor))
        self.resume(first, goals_W, brief.tolerance_m)


def policy_planner(policy: Policy, brief: Brief) -> Planner:
    planner = POLICY_PLANNERS[policy.card.recipe](brief.briefing, policy, brief.sensor, np.random.default_rng(0))
    return SpeedLimited(planner, brief.speed_mps, brief.envelope)

"""The control loop's side of its dealings with the planning process."""

import math
from collections.abc import Callable

from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_flight.core.airframe import level_state
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.health_monitor import Report
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.orders import Leg, LimitSpeed, Order, Resume
from nprim_flight.onboard.setpoint_generator import SetpointGenerator
from nprim_models.core.geometry import Vector

_MAX_LATE_S = 0.02  # past a plan's start: by then it is at most 0.02 m/s from the one that is running
_MAX_LATE_PLANS = 5  # in a row


class PlanningOrders:
    """Starts, redirects and ends the navigation, and passes its trajectories on if they are neither stale nor late."""

    def __init__(self, mission: Mission, generator: SetpointGenerator, order: Callable[[Order], None]) -> None:
        self.is_navigating = False
        self.late_plans = 0  # that were dropped
        self._mission, self._generator, self._order = mission, generator, order
        self._late_in_a_row = self._resumes = self._resumes_at_leg = 0
        self._has_navigated, self._max_mps = False, math.inf

    def start(self, now_s: float, leg: Leg, heading_rad: float, take_off_W: Vector) -> None:
        """Start the navigation from the aircraft's present reference. Only the first start is from the take-off."""
        held = level_state(tuple(self._generator.reference_W), heading_rad)
        column_W = None if self._has_navigated else take_off_W
        envelope = self._generator.envelope
        self._order(
            NavigationRequest.of(self._mission, leg.route, envelope, now_s, held, take_off_W=column_W, lands=leg.lands)
        )
        self.is_navigating = self._has_navigated = True
        self._late_in_a_row = 0

    def end(self) -> None:
        """End the navigation, if it runs."""
        if self.is_navigating:
            self.is_navigating = False
            self._order(None)

    def resume(self, now_s: float, must_land: bool = False, leg: Leg | None = None) -> float:
        """Brake, and have the planner go on from that. Returns when the braking starts."""
        braking_s, self._resumes = self._generator.brake(now_s), self._resumes + 1
        self._resumes_at_leg = self._resumes if leg else self._resumes_at_leg
        self._order(Resume(self._generator.newest, must_land, leg))
        return braking_s

    def limit_speed(self, max_mps: float) -> None:
        """Pass a speed limit on, if it is new."""
        if max_mps != self._max_mps:
            self._max_mps = max_mps
            self._order(LimitSpeed(max_mps))

    def is_of_present_leg(self, report: Report) -> bool:
        return report.resumes >= self._resumes_at_leg

    def is_current(self, report: Report) -> bool:
        """Whether the planning process had taken every order to resume when it wrote this."""
        return report.resumes == self._resumes

    def follow(self, now_s: float, report: Report) -> FaultEvent | None:
        """Fly a current report's trajectory. One whose start has passed is dropped, as it would step the reference."""
        if not report.trajectory:
            return None
        if now_s <= report.time_s + PLANNING_DELAY_S + _MAX_LATE_S:
            self._late_in_a_row = 0
            self._generator.follow(report.trajectory)
            return None
        self.late_plans, self._late_in_a_row = self.late_plans + 1, self._late_in_a_row + 1
        if self._late_in_a_row >= _MAX_LATE_PLANS:
            return FaultEvent(Fault.PLANNER, f"{_MAX_LATE_PLANS} plans in a row came too late to be flown")
        self.resume(now_s)
        return None

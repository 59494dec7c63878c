"""The one place that puts a planner behind the speed limit and a guard, in a benchmark and on the aircraft alike."""

from dataclasses import dataclass

from nprim_flight.control.envelope import Envelope
from nprim_flight.safety.check import Check
from nprim_flight.safety.full_guard import FullGuard
from nprim_flight.safety.guard import Guard, GuardLevel
from nprim_flight.safety.plan_fitting import FittedPlanner
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.core.geometry import Vector
from nprim_models.planners.protocol import Briefing, Planner
from nprim_models.scan import Sensor


@dataclass(frozen=True)
class SafetyLayer:
    """What stands between a planner and the tracker for one flight.

    Attributes:
        level: Which guard. The speed limit holds at every level.
        briefing: The flight's speed limit, radius and fence.
        envelope: What the aircraft can follow.
        is_policy: Whether the planner is a policy, whose plans are quintics from the given start that aim at the given
            goal. Nothing is assumed of any other planner.
        take_off_W: Where the aircraft's centre stood on the ground, or None if the flight starts in the air.
    """

    level: GuardLevel
    briefing: Briefing
    envelope: Envelope
    is_policy: bool = True
    take_off_W: Vector | None = None

    def limit(self, planner: Planner) -> Planner:
        """Wrap the planner, so that its plans keep to the speed limit and are of a kind that the guard can check."""
        if not (self.is_policy or self.level == "off"):
            planner = FittedPlanner(planner, self.briefing, self.envelope.braking_mps2)
        return SpeedLimited(planner, self.briefing.speed_mps, self.envelope)

    def guard(self, sensor: Sensor) -> Guard | None:
        """Build a new guard for the navigator, or return None at the level `off`."""
        if self.level == "full":
            return FullGuard(self.briefing, self.envelope, sensor, self.take_off_W)
        return Check(self.briefing) if self.level == "check" else None

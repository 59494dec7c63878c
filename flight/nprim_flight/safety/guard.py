"""What the navigator asks of a guard."""

from typing import Literal, Protocol

from nprim_flight.mapping.local_map import LocalMap
from nprim_models.core.geometry import Array
from nprim_models.errors import NprimError
from nprim_models.planners.protocol import Caution, Observation
from nprim_models.trajectory import Trajectory

GuardLevel = Literal["full", "check", "off"]


class BadTrajectory(NprimError):
    """A planner returned a trajectory that is empty or not finite."""

    def __init__(self, message: str = "the planner's trajectory is empty or holds NaN or infinite values") -> None:
        super().__init__(message)


class Guard(Protocol):
    interventions: int  # plans rejected
    takes_charge: bool  # it brakes and turns where a planner cannot go on, and stops while the sensor is blind

    def caution(self) -> Caution: ...

    def note_tracking_error(self, time_s: float, error_m: float) -> None: ...

    def waypoint(
        self, time_s: float, position: Array, goal_W: Array, arrival_m: float, surroundings: LocalMap
    ) -> Array:
        """Where the planner should head now: the goal, or a place on the way round a dead end."""

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool: ...

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        """What may be flown: the plan, part of it, a replacement, or nothing. Never a plan that was rejected."""

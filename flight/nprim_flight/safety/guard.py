"""The interface between the navigator and a guard."""

from typing import Literal, Protocol

from nprim_flight.control.timed_trajectory import TimedTrajectory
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
    """A safety filter for one flight."""

    interventions: int  # plans rejected
    notice: str  # why it holds the aircraft back now, if it does
    is_avoiding: bool  # its last trajectory avoids movers, and is flown without turning to face along it
    brakes_and_turns: bool  # it brakes and turns where a planner cannot go on, and stops while the sensor is blind

    def caution(self) -> Caution:
        """Return the extra margin and the lower speed that the planner should keep to now."""

    def update(
        self, time_s: float, state: Array, running: TimedTrajectory, delay_s: float, surroundings: LocalMap
    ) -> None:
        """Take each cycle's estimated state, the trajectory that is being flown, and how soon a new one could start."""

    def waypoint(
        self, time_s: float, start: Array, heading_rad: float, goal_W: Array, arrival_m: float, surroundings: LocalMap
    ) -> Array | None:
        """Return where to head from the next plan's start: the goal, a place on the way to it, or None for nowhere."""

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool:
        """Whether the rest of the running trajectory, from `from_s` on, or the hover after it, is now in danger."""

    def step_aside(self, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        """Return a move out of a mover's way for an aircraft that has nowhere to go, or None if it needs none."""

    def stop(self, running: Trajectory, from_s: float, surroundings: LocalMap) -> Trajectory:
        """Return the running trajectory, braking along its path from `from_s` on or as soon after as is safe."""

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        """Return what may be flown: the plan, a part of it, a replacement, or None."""

"""What the aircraft is to do: the mission's goals that are left, or what an operator or a fault has put first."""

import math
from enum import Enum, auto

import numpy as np

from nprim_flight.missions.mission import Goal, Mission, Route
from nprim_flight.onboard.flown_path import LOOKAHEAD_M, FlownPath
from nprim_flight.onboard.orders import Leg
from nprim_flight.onboard.phases import Phase
from nprim_models.core.geometry import Array, Vector

# The least way of a turn back. What a lidar sees changes with the attitude, so braking alone can pass for a recovery.
_TURN_BACK_M = 3.0


class Task(Enum):
    MISSION = auto()
    GOAL = auto()  # the operator's, at which it holds
    HOME = auto()  # and land there
    LANDING = auto()  # on the nearest fit ground


class Itinerary:
    """The present task, the progress of the mission, and the way home."""

    def __init__(self, mission: Mission, route: Route) -> None:
        self.task, self.path = Task.MISSION, FlownPath(route.hover_W)
        self.is_turning_back = False  # which interrupts the task
        self.is_finished = False  # the mission, or a landing in its place
        self._mission, self._route, self._goals_reached = mission, route, 0
        self._goal_route, self._turned_at_m = route, 0.0

    @property
    def has_come_back(self) -> bool:
        """Whether a turn back has led far enough from where it began."""
        return self.path.length_m + LOOKAHEAD_M <= self._turned_at_m - _TURN_BACK_M  # the path ends that far ahead

    @property
    def phase(self) -> Phase:
        """The phase in which its leg begins."""
        if self.is_turning_back:
            return Phase.TURNING_BACK
        return {Task.HOME: Phase.RETURNING, Task.LANDING: Phase.SEEKING_GROUND}.get(self.task, Phase.NAVIGATING)

    @property
    def leg(self) -> Leg:
        """What is left of the task, for the planning process."""
        route = self._route
        if self.is_turning_back or self.task == Task.HOME:
            *via_W, home_W = self.path.way_back_W
            return Leg(self._route_to((home_W,), (), tuple(via_W)), lands=not self.is_turning_back)
        if self.task == Task.MISSION:
            left = slice(self._goals_reached, None)
            return Leg(self._route_to(route.goals_W[left], route.above_ground_m[left]), self._mission.finish == "land")
        return Leg(self._goal_route, lands=False) if self.task == Task.GOAL else Leg(self._route_to((), ()), lands=True)

    def turn_back(self) -> None:
        self.is_turning_back, self._turned_at_m = True, self.path.length_m

    def choose_goal(self, goal: Goal) -> None:
        """Make this goal the task, or raise `InputError` if it is outside the fence."""
        goal_W = np.add(self._route.hover_W, goal.offset_m(None)) - (0.0, 0.0, self._mission.take_off_m)
        self._mission.require_inside(self._route.fence, "the goal", goal_W, bool(goal.above_ground_m))
        self.task, self._goal_route = Task.GOAL, self._route_to((tuple(goal_W.tolist()),), (goal.above_ground_m,))

    def note_goals_left(self, count: int) -> None:
        """Take the number of goals that are left of the present leg."""
        if self.task == Task.MISSION and not self.is_turning_back:
            self._goals_reached = len(self._route.goals_W) - count

    def note_arrival(self) -> None:
        """The present leg has been flown to its end."""
        if not self.is_turning_back:
            self.is_finished |= self.task != Task.GOAL
            self.task = Task.MISSION if self.task == Task.GOAL else self.task

    def way_to_landing_m(self, position_W: Array) -> float:
        """Return the way to the task's own landing, straight through any goals. It is infinite if there is none."""
        if self.task in (Task.HOME, Task.LANDING):
            return self.path.length_m * (self.task == Task.HOME)
        if self.task == Task.GOAL or self._mission.finish != "land":
            return math.inf
        places_W = np.array([position_W, *self._route.goals_W[self._goals_reached :]])
        return float(np.linalg.norm(np.diff(places_W, axis=0), axis=1).sum())

    def _route_to(
        self, goals_W: tuple[Vector, ...], above_ground_m: tuple[float | None, ...], via_W: tuple[Vector, ...] = ()
    ) -> Route:
        return self._route.model_copy(update={"goals_W": goals_W, "above_ground_m": above_ground_m, "via_W": via_W})

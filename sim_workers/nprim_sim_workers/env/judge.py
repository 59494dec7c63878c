"""The one judge: how a flight ended and how good it was, from the true world and the flown path alone."""

import math
from enum import Enum

import numpy as np

from nprim_flight.core.airframe import POSITION_XYZ, VELOCITY_XYZ
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, Vector, dot, minus, norm, plus, row_of, store_row
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.contact import Contact
from nprim_sim_workers.env.measures import JudgedPath, Score
from nprim_sim_workers.worlds.generator import time_limit_s
from nprim_sim_workers.worlds.scenario import Course

_RESOLUTION_M = (
    0.03  # of the path, relative to any mover: it overstates clearance by under 1 mm at the aircraft's radius
)
_STUCK_M, _STUCK_STEPS = 1.0, round(10.0 / STEP_S)


class Outcome(str, Enum):
    SUCCESS = "success"
    COLLISION = "collision"
    STUCK = "stuck"
    TIMEOUT = "timeout"
    OUT_OF_BOUNDS = "out_of_bounds"
    ABORTED = "aborted"
    PLANNER_ERROR = "planner_error"
    INFRASTRUCTURE_ERROR = "infrastructure_error"


def timeout_s(course: Course, speed_mps: float) -> float:
    return time_limit_s(course.straight_m(course.start), speed_mps) + course.hover_s


class Judge:
    def __init__(self, course: Course, radius_m: float, speed_mps: float) -> None:
        self.last_step = 0  # the last one judged; once there is an outcome, the one at which the flight ended
        self.contact: Contact | None = None  # once the outcome is a collision
        self._course = course
        self._radius_m = radius_m
        self._timeout_step = math.ceil(timeout_s(course, speed_mps) / STEP_S)
        self._goals_reached = 0
        self._min_clearance_m = self._mover_clearance_m = self._hovered_step = math.inf

    @property
    def has_arrived(self) -> bool:
        """Whether the last goal has been reached. Only a hover can follow."""
        return self._goals_reached == len(self._course.goals)

    def update(self, states: Array) -> Outcome | None:
        """Given every state so far, one per step, judge those that are new."""
        positions = states[: self._timeout_step + 1, POSITION_XYZ]
        first, world = self.last_step, self._course.world
        path, per_step = _refine(positions[first:].copy(), world.movers.top_speed_mps * STEP_S)
        clearances_m = world.clearance_m(path)
        if world.movers:
            to_movers_m = world.movers.clearance_m(path, (first + np.arange(len(path)) / per_step) * STEP_S)
            clearances_m = np.minimum(clearances_m, to_movers_m)
        ends = {  # on a tie, the earlier entry stands
            Outcome.COLLISION: _first_below(clearances_m, self._radius_m),
            Outcome.OUT_OF_BOUNDS: _first_below(self._course.fence.depth_m(path), 0.0),
        }
        ends[Outcome.SUCCESS] = self._arrival(path[: min(ends.values()) + 1])
        if self._course.hover_s and self.has_arrived:
            hover_steps = self._course.hover_s / STEP_S
            self._hovered_step = min(self._hovered_step, first + ends[Outcome.SUCCESS] / per_step + hover_steps)
            ends[Outcome.SUCCESS] = math.ceil((self._hovered_step - first) * per_step)
        outcome = min(ends, key=ends.__getitem__)
        end = min(ends[outcome], len(path) - 1)
        self.last_step = first + math.ceil(end / per_step)
        self._min_clearance_m = min(self._min_clearance_m, float(clearances_m[: end + 1].min()))
        if world.movers:
            self._mover_clearance_m = min(self._mover_clearance_m, float(to_movers_m[: end + 1].min()))

        if ends[outcome] < len(path):
            if outcome is Outcome.COLLISION:
                time_s = (first + end / per_step) * STEP_S
                self.contact = Contact.at(world, path[end], states[self.last_step, VELOCITY_XYZ], time_s)
            return outcome
        if not self.has_arrived and self._is_stuck(positions):
            return Outcome.STUCK
        return Outcome.TIMEOUT if self.last_step >= self._timeout_step else None

    def distance_left_m(self, position: Array) -> float:
        return self._course.straight_m(tuple(position), min(self._goals_reached, len(self._course.goals) - 1))

    def score(self, states: Array) -> Score:
        """Measure the flight up to the last step that was judged."""
        judged = states[: self.last_step + 1]
        positions, velocities = judged[:, POSITION_XYZ], judged[:, VELOCITY_XYZ]
        remaining_m = self.distance_left_m(positions[-1])
        clearances_m = self._min_clearance_m, self._mover_clearance_m
        return Score.of(JudgedPath(self._course, positions, velocities, remaining_m, *clearances_m))

    def _arrival(self, path: Array) -> int:
        """Tick off goals in turn; return where the path reaches the last, or an index past any path."""
        index = 0
        for goal in self._course.goals[self._goals_reached :]:
            index += _first_within(path[index:], goal, self._course.tolerance_m)
            if index >= len(path):
                break
            self._goals_reached += 1
        return index

    def _is_stuck(self, positions: Array) -> bool:
        if len(positions) <= _STUCK_STEPS or math.dist(positions[-1], positions[-_STUCK_STEPS - 1]) >= _STUCK_M:
            return False
        recent = positions[-_STUCK_STEPS - 1 :]
        return bool(np.linalg.norm(recent - recent[0], axis=1).max() < _STUCK_M)


_NEVER = 2**40


def with_second_opinion(outcome: Outcome, detail: str, last_step: int, touched: int | None) -> tuple[Outcome, str]:
    """Add the step of a simulator's first contact to a verdict. A contact that the judge missed is a collision too.

    The judge's sphere holds the aircraft, so it touches first, and may touch where the aircraft itself gets past.
    """
    if touched is not None and touched < last_step + (outcome is not Outcome.COLLISION):
        return Outcome.COLLISION, f"the simulator found contact at {touched * STEP_S:.2f} s, and the judge found none"
    if outcome is not Outcome.COLLISION:
        return outcome, detail
    if touched is None:
        return outcome, "the simulator found no contact, so only the sphere round the aircraft touched"
    return outcome, f"the simulator found contact {(touched - last_step) * STEP_S:.3f} s after the judge"


@compiled
def _first_below(values: Array, limit: float) -> int:
    for index in range(len(values)):
        if values[index] < limit:
            return index
    return _NEVER


@compiled
def _first_within(path: Array, goal: Vector, tolerance_m: float) -> int:
    for index in range(len(path)):
        offset = minus(row_of(path, index), goal)
        if dot(offset, offset) <= tolerance_m**2:
            return index
    return _NEVER


@compiled
def _refine(positions: Array, mover_step_m: float) -> tuple[Array, int]:
    """The path with points put between its steps where these or a mover's are long, and the points per step."""
    longest_m = 0.0
    for k in range(1, len(positions)):
        step_m = norm(minus(row_of(positions, k), row_of(positions, k - 1)))
        if not math.isfinite(step_m):
            raise ValueError("the simulation has diverged")
        longest_m = max(longest_m, step_m)
    per_step = max(1, math.ceil((longest_m + mover_step_m) / _RESOLUTION_M))
    path = np.empty(((len(positions) - 1) * per_step + 1, 3))
    for index in range(len(path)):
        k, part = divmod(index, per_step)
        place = row_of(positions, k)
        store_row(path, index, plus(place, part / per_step, minus(row_of(positions, k + 1), place)) if part else place)
    return path, per_step

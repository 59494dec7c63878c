"""The slow half of the loop: receding-horizon replanning, which turns states and scans into timed trajectories.

A navigator owns no clock and no planner. `update` says when a plan is due, by returning the planner's observation, and
`accept` takes the answer. `navigate` does both for a caller that has the planner at hand.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from nprim_flight.control.braking import BrakingTrajectory, free_stop
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.control.tracker import MAX_YAW_RATE_RADPS
from nprim_flight.core.airframe import ATTITUDE, POSITION, POSITION_XYZ, VELOCITY, speed_of
from nprim_flight.core.clock import TIME_TOLERANCE_S
from nprim_flight.mapping.local_map import BACKLOG, LocalMap
from nprim_flight.safety.guard import BadTrajectory, Guard
from nprim_flight.safety.recent_peak import RecentPeak
from nprim_models.core.frames import AT_REST_MPS
from nprim_models.core.geometry import Array, Vector, yaw_of
from nprim_models.core.settings import Settings
from nprim_models.planners.protocol import Caution, Gaze, Observation, Planner
from nprim_models.scan import Scan, Sensor
from nprim_models.trajectory import Trajectory

_REPLAN_SHARE = 2 / 3  # of a trajectory's duration (the paper's)
_BEFORE_BRAKING_S = 0.04  # a plan that the guard cut short is renewed this long before it would brake
ARRIVAL_SHARE = 0.9  # of the tolerance: the estimate that it is judged by is not exact
_OVERSPEED = 1.5  # times `max_mps`: gusts do not take an aircraft that keeps to it this far above it
_ERROR_MEMORY_S = 1.0  # about as long as a controller takes to catch up
_ON_GOAL_M = 0.02  # a plan that ends this near the goal ends on it
_FACING_RAD = math.radians(20)  # at rest, the aircraft turns until the goal is within this angle of its heading
_SHARPEST_TURN_RAD = math.radians(70)  # beyond this, stopping to turn is quicker and sees more than a loop
_LONG_HOVER_S = 0.7  # longer than the pause between two moves of a landing, in calm air
_LOOKING_RADPS = 1.8  # so that the Mid-360's blind side passes a person in less time than their track lasts
_TURN_PERIOD_S = 0.5  # with which the heading to turn to is moved on
_WATCHED_M = 7.0  # a mover this near could arrive within one whole turn


class Navigation(Settings):
    """When plans are asked for, and how long they take to act."""

    replan_m: float = Field(0.5, gt=0)  # the paper's
    delay_s: float = Field(0.02, ge=0, le=1)  # from asking for a plan to flying it


class Navigator:
    """Asks for a plan on the paper's three triggers, and passes each plan through the guard, if there is one.

    A self-paced planner is also asked between those triggers. It is given the goal and never the router's waypoint,
    because such planners start their map and their search afresh for each new goal.
    """

    def __init__(
        self,
        sensor: Sensor,
        guard: Guard | None,
        surroundings: LocalMap,
        goals_W: Sequence[Vector],
        tolerance_m: float,
        settings: Navigation,
        first: TimedTrajectory,
        is_self_paced: bool = False,
    ) -> None:
        self.goals_left = list(goals_W)
        self.replans = 0
        self.max_mps = math.inf  # well above this speed it brakes, since plans take seconds to slow down
        self._guard, self._surroundings = guard, surroundings
        self._guard_brakes_and_turns = guard is not None and guard.brakes_and_turns
        if guard:
            surroundings.set_up(sensor)
        self._arrival_m = ARRIVAL_SHARE * tolerance_m
        self._settings, self._is_self_paced = settings, is_self_paced
        self._issue(first)
        self._planned_at: list[float] | None = None  # None while no plan for the present goal is running
        self._threatened = False
        self._stopping = True
        self._arriving = False
        self._turned_s = -math.inf
        self._error_m = RecentPeak(_ERROR_MEMORY_S)
        self._new_scans: deque[Scan] = deque(maxlen=BACKLOG)

    @property
    def has_arrived(self) -> bool:
        """Whether, by the estimated position, every goal has been reached."""
        return not self.goals_left

    def redirect(self, goal_W: Vector, tolerance_m: float) -> None:
        """Head for this goal in place of all that are left. The running trajectory goes on until the next plan."""
        self.goals_left, self._arrival_m, self._planned_at = [goal_W], ARRIVAL_SHARE * tolerance_m, None

    def update(self, time_s: float, state: Array, scans: Sequence[Scan] = ()) -> Observation | TimedTrajectory | None:
        """Take in the estimated state, and the scans that came since the last call. Call this at about 50 Hz.

        Returns:
            An observation if a plan is due, which must be answered with `accept` before the next call; a trajectory
            if the navigator itself brakes or turns on the spot; or None if the running trajectory goes on.
        """
        position = state[POSITION_XYZ].tolist()
        if self._guard:
            self._guard.update(time_s, state, self._running, self._settings.delay_s, self._surroundings)
        if scans:
            self._add_scans(time_s, position, scans)
        while self.goals_left and math.dist(position, self.goals_left[0]) <= self._arrival_m:
            del self.goals_left[0]
            self._planned_at = None
        if not self._surroundings.has_scan or time_s < self._running.start_s - TIME_TOLERANCE_S:
            return None

        start_s = time_s + self._settings.delay_s
        is_too_fast = self.max_mps < math.inf and speed_of(state) > _OVERSPEED * self.max_mps
        if not self.goals_left or is_too_fast or (self._guard_brakes_and_turns and self._surroundings.is_blind(time_s)):
            return self._hold(start_s)
        is_due = self._is_due(time_s, position)
        return self._observe(start_s, state, is_due) if is_due or self._is_self_paced else None

    def _add_scans(self, time_s: float, position: list[float], scans: Sequence[Scan]) -> None:
        for scan in scans:
            self._surroundings.add(scan)
            self._new_scans.append(scan)
        flown_s = time_s - self._running.start_s
        if flown_s >= -TIME_TOLERANCE_S:
            self._error_m.note(time_s, math.dist(position, self._running.sample(time_s)[0].tolist()))
        if self._guard:
            self._threatened = self._guard.is_threatened(
                self._running.trajectory, max(0.0, flown_s), self._surroundings
            )

    def _is_due(self, time_s: float, position: list[float]) -> bool:
        """The paper's three triggers: distance flown, time flown, and a collision ahead."""
        if self._arriving and self._planned_at is not None:
            return self._threatened or time_s >= self._running.end_s
        return (
            self._planned_at is None
            or math.dist(position, self._planned_at) >= self._settings.replan_m
            or time_s - self._running.start_s >= self._due_s
            or self._threatened
        )

    def _observe(self, start_s: float, state: Array, is_due: bool) -> Observation | TimedTrajectory | None:
        measured, heading_rad = state[POSITION : VELOCITY + 3].reshape(2, 3), yaw_of(state[ATTITUDE:])
        # From the reference, not the measured state: measured acceleration feeds model errors back into the plan.
        start = self._running.sample(start_s)[:3]
        goal_W = np.array(self.goals_left[0])
        waypoint_W: Array | None = goal_W
        if self._guard:
            waypoint_W = self._guard.waypoint(start_s, start, heading_rad, goal_W, self._arrival_m, self._surroundings)
        (x, y, _), velocity, _ = start.tolist()
        bearing_rad = self._running.look_rad
        if waypoint_W is not None:
            goal_W, east, north = waypoint_W, waypoint_W.item(0) - x, waypoint_W.item(1) - y
            has_bearing = math.hypot(east, north) > self._arrival_m / 2
            bearing_rad = math.atan2(north, east) if has_bearing else heading_rad
            if math.hypot(*velocity) < AT_REST_MPS:
                must_move = self._threatened and self._guard_brakes_and_turns and len(self._surroundings.tracks.ids)
                if not must_move and abs(math.remainder(bearing_rad - heading_rad, math.tau)) > _FACING_RAD:
                    return self._turn_on_the_spot(start_s, start, bearing_rad)
            elif self._guard_brakes_and_turns and has_bearing and not self._threatened:
                course_rad = math.atan2(velocity[1], velocity[0])
                if abs(math.remainder(bearing_rad - course_rad, math.tau)) > _SHARPEST_TURN_RAD:
                    return self._stop(start_s, bearing_rad)

        caution, scans = self._guard.caution() if self._guard else Caution(), tuple(self._new_scans)
        self._observation = Observation(
            start_s,
            start,
            heading_rad,
            goal_W,
            self._surroundings,
            caution,
            measured,
            scans,
            self._error_m.value,
            is_due,
        )
        self._new_scans.clear()
        self._bearing_rad = bearing_rad
        if self._is_self_paced:
            return replace(self._observation, goal_W=np.array(self.goals_left[0]))
        return self._observation

    def accept(self, trajectory: Trajectory | None, gaze: Gaze | None = None) -> TimedTrajectory | None:
        """Take the planner's answer to the last observation, and return what is to be flown, if anything is new."""
        observation = self._observation
        start_s = observation.time_s
        if trajectory is None and not observation.is_due:
            return None
        self.replans += 1
        if trajectory is not None:
            require_flyable(trajectory)
        if self._guard:
            trajectory = self._guard.review(trajectory, observation, self._surroundings)
        if trajectory is None:
            return self._stop(start_s) if self._threatened and self._guard_brakes_and_turns else None
        self._planned_at, self._threatened, self._stopping = observation.measured[0].tolist(), False, False
        # A plan that ends on the goal is left to finish under a guard, since ever shorter ones would oscillate.
        end_W = trajectory.sample(trajectory.duration_s)[0].tolist()
        self._arriving = self._guard is not None and math.dist(end_W, self.goals_left[0]) < _ON_GOAL_M
        return self._issue(self._timed(start_s, trajectory, self._bearing_rad))

    def _timed(self, start_s: float, trajectory: Trajectory, look_rad: float) -> TimedTrajectory:
        """A sidestep is flown without turning, since a turn would take the movers out of the sensor's view."""
        gaze = Gaze(0.0, MAX_YAW_RATE_RADPS, look_rad) if self._guard and self._guard.is_avoiding else None
        return TimedTrajectory(start_s, trajectory, look_rad, gaze)

    def _hold(self, start_s: float) -> TimedTrajectory | None:
        """Stop and hover, but get out of the way of movers."""
        if self._guard and self._threatened:
            self._threatened, start, look_rad = False, self._running.sample(start_s)[:3], self._running.look_rad
            hovering = Observation(start_s, start, look_rad, start[0], self._surroundings)
            if sidestep := self._guard.step_aside(hovering, self._surroundings):
                self._planned_at, self._stopping = None, True
                return self._issue(self._timed(start_s, sidestep, self._toward_a_mover(start_s, look_rad)))
        return self._stop(start_s) or self._look_around(start_s)

    def _look_around(self, time_s: float) -> TimedTrajectory | None:
        """In a long hover, face a mover, or else keep turning: a person could walk up on the sensor's blind side."""
        is_due = time_s >= max(self._running.end_s + _LONG_HOVER_S, self._turned_s + _TURN_PERIOD_S)
        if self.goals_left or not (is_due and self._guard_brakes_and_turns):
            return None
        look_rad = self._toward_a_mover(time_s, self._running.look_rad + _LOOKING_RADPS * _TURN_PERIOD_S)
        self._turned_s = time_s
        return self._issue(replace(self._running, look_rad=look_rad, gaze=Gaze(0.0, _LOOKING_RADPS, look_rad)))

    def _toward_a_mover(self, time_s: float, otherwise_rad: float) -> float:
        """Return the bearing of the nearest mover, if one is near enough to be watched."""
        offsets = (self._surroundings.tracks.centres_at(time_s) - self._running.sample(time_s)[0])[:, :2].tolist()
        east, north = min(offsets, key=lambda offset: math.hypot(*offset), default=(math.inf, 0.0))
        return math.atan2(north, east) if math.hypot(east, north) < _WATCHED_M else otherwise_rad

    def _turn_on_the_spot(self, start_s: float, start: Array, bearing_rad: float) -> TimedTrajectory | None:
        """Turn on the spot, so as not to set off into space that the sensor has not faced."""
        if self._stopping and abs(math.remainder(bearing_rad - self._running.look_rad, math.tau)) < _FACING_RAD / 2:
            return None
        self._planned_at, self._stopping = None, True
        return self._issue(TimedTrajectory(start_s, free_stop(start), bearing_rad))

    def _stop(self, start_s: float, look_rad: float | None = None) -> TimedTrajectory | None:
        """Brake along the trajectory that is running, and then face this way, if one is given."""
        if self._stopping:
            return None
        self._planned_at, self._stopping = None, True
        running = self._running
        if not self._guard:
            return self._issue(running.braking_from(start_s))
        stop = self._guard.stop(running.trajectory, start_s - running.start_s, self._surroundings)
        if look_rad is None:
            return self._issue(replace(running, trajectory=stop))
        return self._issue(TimedTrajectory(running.start_s, stop, look_rad))

    def _issue(self, timed: TimedTrajectory) -> TimedTrajectory:
        self._running, trajectory = timed, timed.trajectory
        self._due_s = _REPLAN_SHARE * trajectory.duration_s
        if isinstance(trajectory, BrakingTrajectory):
            self._due_s = min(self._due_s, trajectory.brake_s - self._settings.delay_s - _BEFORE_BRAKING_S)
        return timed


def navigate(
    navigator: Navigator, planner: Planner, time_s: float, state: Array, scans: Sequence[Scan] = ()
) -> TimedTrajectory | None:
    """Run one cycle of the navigator, asking the planner if a plan is due. Returns any new trajectory."""
    answer = navigator.update(time_s, state, scans)
    return navigator.accept(planner.plan(answer)) if isinstance(answer, Observation) else answer


def require_flyable(trajectory: Trajectory) -> None:
    """Raise `BadTrajectory` if the trajectory is empty, or ends in NaN or infinite values."""
    duration_s = trajectory.duration_s
    if not (0 < duration_s < math.inf and math.isfinite(sum(np.ravel(trajectory.sample(duration_s)).tolist()))):
        raise BadTrajectory

"""Running the navigator again on a log.

The logged plans keep it on the flown course, whatever the planner under test says. That planner is asked each question
that the flown one was, from the same state and map, so one difference does not spill into the next.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import POSITION_XYZ
from nprim_flight.log import topics
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.records import frame_change_from, scan_from, timed_trajectory_from, trajectory_from
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.onboard.climb_map import ClimbMap
from nprim_flight.onboard.guidance import Guidance, start_planner
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.planners import OnboardPlanner
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, NprimError
from nprim_models.planners.protocol import Observation
from nprim_models.trajectory import Trajectory

_SHARES = np.linspace(0, 1, 21)  # of a trajectory's duration, at which two are compared
_TOPICS = (
    topics.SCAN,
    topics.DISTANT,
    topics.CLIMB,
    topics.RESET,
    topics.REQUEST,
    topics.RESUME,
    topics.TARGET,
    topics.UPDATE,
)
_TakeOffRecord = tuple[str, Mapping[str, Any], Mapping[str, bytes]]  # its topic, its fields, and the last clouds


class Comparison(NamedTuple):
    """One cycle that had a plan or a new trajectory. A distance is infinite if only one side had one."""

    time_s: float  # since navigation began
    position_W: Array
    plan_m: float | None  # the farthest that the planner's plan lies from the logged one
    trajectory_m: float | None  # the same for the trajectory that the navigator issued


def replay(log: FlightLog, planner: OnboardPlanner | None) -> Iterator[Comparison]:
    """Compare the navigator, and the planner if one is given, with each of their answers in the log."""
    replayer: _Replayer | None = None
    began_s = math.inf  # the first navigation
    clouds: dict[str, bytes] = {}  # the last of each topic
    take_off: list[_TakeOffRecord] = []  # kept until the request says which sensor its scans are from
    for topic, content in log.read(*_TOPICS):
        if topic == topics.REQUEST:
            request = NavigationRequest.model_validate(content)
            earlier = (
                replayer.guidance.surroundings if replayer and not (request.shadow or request.take_off_W) else None
            )
            began_s = min(began_s, request.time_s)
            replayer, take_off = _Replayer(request, planner, _climb_map(request, take_off, earlier), began_s), []
        elif topic in (topics.CLIMB, topics.RESET):
            take_off.append((topic, content, clouds))
        elif topic in (topics.SCAN, topics.DISTANT):
            clouds = clouds | {topic: content}
        elif replayer and topic == topics.RESUME:
            replayer.resume(content)
        elif replayer and topic == topics.TARGET:
            replayer.guidance.redirect(tuple(content["goal_W"]), content["tolerance_m"])
        elif replayer and (comparison := replayer.compare(content, clouds)):
            yield comparison
    if replayer is None:
        raise InputError(f"{log.path} holds no navigation: the flight ended before or during its take-off")


def _climb_map(request: NavigationRequest, take_off: list[_TakeOffRecord], earlier: LocalMap | None) -> ClimbMap:
    climb = ClimbMap(request.radius_m, earlier)
    for topic, fields, clouds in take_off:
        if topic == topics.CLIMB:
            climb.add(scan_from(fields, clouds, request.sensor))
        else:
            climb.follow(frame_change_from(fields))
    return climb


class _Replayer:
    """Runs one stretch of navigation again. To the navigator it is the planner, and answers with the logged plans."""

    def __init__(
        self, request: NavigationRequest, planner: OnboardPlanner | None, climb: ClimbMap, began_s: float
    ) -> None:
        self.sensor = request.sensor
        self._logged_plans: list[Any] = []
        self._plan_m: float | None = None
        self._began_s = began_s
        self._planner = start_planner(planner, request)[1] if planner else None
        self.guidance = Guidance(request, self, climb)

    def plan(self, observation: Observation) -> Trajectory | None:
        if not self._logged_plans:
            raise NprimError("the flown planner gave no plan here")
        fields = self._logged_plans.pop(0)
        logged, self._plan_m = fields and trajectory_from(fields), math.inf
        with suppress(Exception):  # a planner that fails has no plan
            plan = self._planner.plan(observation) if self._planner else logged
            is_idle = plan is None and logged is None and not observation.is_due
            self._plan_m = None if is_idle else _apart_m(logged, plan)
        return logged

    def resume(self, fields: Mapping[str, Any]) -> None:
        self.guidance.resume(
            timed_trajectory_from(fields["commit"]), list(map(tuple, fields["goals_W"])), fields["tolerance_m"]
        )

    def compare(self, update: Mapping[str, Any], clouds: Mapping[str, bytes]) -> Comparison | None:
        state, timed = np.array(update["state"]), None
        self._logged_plans = list(update["plans"])
        self._plan_m = math.inf if update["plans"] else None
        scans = [scan_from(update["scan"], clouds, self.sensor)] if update["scan"] else []
        self.guidance.limit_speed(update.get("max_mps") or math.inf)
        with suppress(NprimError):  # the flight ended here too, or else the trajectories differ
            timed = self.guidance.update(update["time_s"], state, scans)
        logged = update["commit"] and timed_trajectory_from(update["commit"])
        trajectory_m = _timed_apart_m(logged, timed) if logged or timed else None
        if self._plan_m is None and trajectory_m is None:
            return None
        return Comparison(update["time_s"] - self._began_s, state[POSITION_XYZ], self._plan_m, trajectory_m)


def _timed_apart_m(one: TimedTrajectory | None, other: TimedTrajectory | None) -> float:
    return _apart_m(one.trajectory, other.trajectory) if one and other and one.start_s == other.start_s else math.inf


def _apart_m(one: Trajectory | None, other: Trajectory | None) -> float:
    if one is None or other is None:
        return 0.0 if one is other else math.inf
    offsets = one.positions(one.duration_s * _SHARES) - other.positions(other.duration_s * _SHARES)
    return float(np.nan_to_num(np.linalg.norm(offsets, axis=1), nan=np.inf, posinf=np.inf).max())

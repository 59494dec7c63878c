"""The self-test that a planner must pass before the aircraft is armed."""

import math
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.guidance import Guidance, start_planner
from nprim_flight.onboard.health_monitor import PLANNER_SILENCE_S
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.planners import OnboardPlanner, cause_of, load_planner
from nprim_flight.onboard.warm_up import CORRIDOR_M, YARD_M, fly_made_up, made_up_request, warm_up
from nprim_flight.onboard.watchdog import Watchdog
from nprim_models.core.plugins import is_plugin_name
from nprim_models.errors import InputError
from nprim_models.planners.protocol import Observation
from nprim_models.trajectory import Trajectory

_FIRST_CALL_S = 60.0  # for each of importing a user's planner, building it and its first plan, which may compile
_LATER_CALL_S = 10.0  # as in a benchmark
_MAX_BUILD_S = 0.6 * PLANNER_SILENCE_S  # it is built in the air, in a cycle that must also map and plan
_MAX_COLD_STALLS = 5  # slow calls in a row that end a warm-up flight; fewer may be compiling
_PERCENTILE = 90  # of a user's planning times: most of a self-paced planner's calls only follow its old plan


class SelfTest(NamedTuple):
    """What the self-test found."""

    name: str
    sha256: str
    is_policy: bool
    plan_s: float  # the wall time of a plan, with its mapping and its guard


class _Failed(Exception):
    """The planner broke a rule of the self-test. The message follows its name."""


def self_test(mission: Mission, name: str, watchdog: Watchdog) -> tuple[OnboardPlanner, SelfTest]:
    """Load a planner, check it against the aircraft's lidar, and time it in made-up flights under the full guard.

    Args:
        mission: The aircraft and the speed limit.
        name: A shipped policy, a policy file or `module:Class`.
        watchdog: Is told how long each call of a user's code may take.

    Raises:
        InputError: The planner cannot be loaded, does not suit the lidar, raises, stalls or gives no flyable plan.
    """
    with watchdog.allowing(_FIRST_CALL_S if is_plugin_name(name) else math.inf):
        planner = load_planner(name)
    request = made_up_request(mission, planner.sensor_from(mission.aircraft.sensor_at(mission.speed_mps)))
    warm_up(request)
    try:
        plan_s = _test_policy(planner, request) if planner.is_policy else _test_class(planner, request, watchdog)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, _Failed) else f"in a made-up flight it raised {cause_of(error)}"
        raise InputError(f"{planner.name} fails its self-test: {cause}") from None
    return planner, SelfTest(planner.name, planner.sha256, planner.is_policy, plan_s)


def _test_policy(policy: OnboardPlanner, request: NavigationRequest) -> float:
    """The second of two flights is timed. The yard allows only a few plans, and the first ones load compiled code."""
    for _ in range(2):
        cycles_s = fly_made_up(Guidance(*start_planner(policy, request)), request, YARD_M)
    if not cycles_s:
        raise _Failed("it and its guard made no plan in a made-up flight")
    return float(np.median(cycles_s))


def _test_class(planner: OnboardPlanner, request: NavigationRequest, watchdog: Watchdog) -> float:
    """Two flights load and compile whatever the planner runs. The third must then go as a real one has to."""
    for half_size_m in (YARD_M, CORRIDOR_M):
        timed = _TimedPlanner(planner, request, watchdog, _MAX_COLD_STALLS)
        with suppress(_Failed):  # being slow only ends these early: a search that finds no way out may take long
            fly_made_up(Guidance(timed.request, timed), request, half_size_m)
    timed = _TimedPlanner(planner, request, watchdog, max_stalls=1)
    cycles_s = fly_made_up(Guidance(timed.request, timed), request, CORRIDOR_M)
    if timed.build_s > _MAX_BUILD_S:
        took = f"it takes {1e3 * timed.build_s:.0f} ms to build, which happens in the air"
        raise _Failed(f"{took}, and {1e3 * _MAX_BUILD_S:.0f} are allowed; load files once, when its module is imported")
    if not (cycles_s and timed.plans_s):
        raise _Failed("it gave no flyable plan along an open corridor; a plan must begin at `observation.start`")
    return float(max(np.median(cycles_s), np.percentile(timed.plans_s, _PERCENTILE)))


class _TimedPlanner:
    """A user's planner for one made-up flight, with every call timed and under the watchdog."""

    def __init__(
        self, planner: OnboardPlanner, request: NavigationRequest, watchdog: Watchdog, max_stalls: int
    ) -> None:
        self.sensor = request.sensor
        self.plans_s: list[float] = []  # the wall time of each call that gave a flyable plan
        self._watchdog, self._max_stalls = watchdog, max_stalls
        self._allowed_s, self._stalls, began_s = _FIRST_CALL_S, 0, perf_counter()
        with watchdog.allowing(_FIRST_CALL_S):
            self.request, self._planner = start_planner(planner, request)
        self.build_s = perf_counter() - began_s

    def plan(self, observation: Observation) -> Trajectory | None:
        began_s = perf_counter()
        with self._watchdog.allowing(self._allowed_s):
            plan = self._planner.plan(observation)
        spent_s, self._allowed_s = perf_counter() - began_s, _LATER_CALL_S
        self._stalls = self._stalls + 1 if spent_s > PLANNER_SILENCE_S else 0
        if self._stalls >= self._max_stalls:
            limit = f"{1e3 * PLANNER_SILENCE_S:.0f} ms of silence end a flight"
            raise _Failed(f"it is too slow, as a plan took {1e3 * spent_s:.0f} ms and {limit}")
        if plan is not None:
            self.plans_s.append(spent_s)
        return plan

"""The full guard: a safety filter that replaces each plan that it cannot verify, and leads the way out of dead ends.

It guarantees that, while obstacles stand still and return to the sensor, and the tracking error stays within its
predicted bound, the aircraft touches nothing and can always stop, even if no further plan comes.
"""

import math

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.control.envelope import Envelope
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety import sight
from nprim_flight.safety.check import CHECKED_SHARE
from nprim_flight.safety.clearance import MARGIN_M
from nprim_flight.safety.error_bound import ErrorBound
from nprim_flight.safety.fallback import Fallback
from nprim_flight.safety.route import arc_lengths_m, farthest_in_line
from nprim_flight.safety.route_search import RouteSearch
from nprim_flight.safety.router import Router
from nprim_flight.safety.speed_limit import SpeedLimit
from nprim_flight.safety.verification import MAP_MARGIN_M, Verifier
from nprim_models.core.frames import AT_REST_MPS
from nprim_models.core.geometry import Array, Vector
from nprim_models.errors import NoWayForward
from nprim_models.planners.protocol import Briefing, Caution, Observation
from nprim_models.primitives import reach
from nprim_models.scan import Sensor
from nprim_models.trajectory import Trajectory, evenly

_SLOWING_M = 0.2  # the steady bound on the tracking error from which the aircraft slows down
_STOPPING_M = 0.38  # the bound at which it has slowed as far as it will, and stops
_EASED_M = 0.3  # the bound below which it then sets off again
_SLOWEST_SHARE = 0.5  # of the speed limit
_WIND_SHARE = 0.55  # of the level thrust: gusts that take more leave too little to brake with
_PACE_STEP_MPS = 2.5  # above the present speed: primitives are sized for no more, as clutter may not allow more
_PLANNER_SPARE_M = 0.03  # beyond the margin of a hover, that the planner is asked to keep
_ROUTE_SPARE_M = 0.015  # beyond the margin of a hover, that a route must have
_TIGHT_M = 0.08  # beyond that again, which a manoeuvre at speed adds to the margin
_GAIN_SHARE = 0.6  # of a plan's length: a plan that gains less on the goal shows a dead end
_SHORTEST_M = 0.5  # a shorter plan is judged as if it were this long, or a planner could hover for ever
_POOR_PLANS = 2  # in a row, after which the router leads
_WANDERING_M = 4.0  # flown without coming nearer to the goal, after which the router leads
_CLEARED_M = 2.0  # nearer to the goal than where the router took over, from where the planner may lead again
_ON_ROUTE_M = 0.4  # a plan that ends this near to the route follows it
_FOLLOWED_SHARE = 0.75  # of its length, that it must also gain along the route
_DIRECT_SHARE = 0.9  # of its length, that a route must gain on the goal to count as direct
_STALL_S = 0.5  # at rest and facing the route with no verified plan, after which that way is barred
_SETTLING_S = 2.0  # likewise while the margin is still falling after a manoeuvre
_UNSETTLED_M = 0.03  # that it must have left to fall, for that
_RETRY_S = 0.09  # after a search for a primitive that failed at rest: by then there is a new scan
_MOVED_M = 1.0  # the distance that counts as moving
_PAUSE_S = 1.5  # a longer time between plans is a pause in the flight, and does not count as waiting
_GIVE_UP_S = 9.5  # without moving, after which the flight is stuck
_GUSTS_GIVE_UP_S = 30.0  # likewise while it waits for gusts to ease
_LONGEST_DETOUR_M = 150.0  # after which the flight is stuck
_LONGEST_CIRCLING_M = 25.0  # likewise, if it is flown close around the goal
_SWERVE_GAIN_M = 0.03  # of slack, for which an unverified swerve is taken over an unverified stop


class FullGuard:
    """Verifies the planner's plans. Where one fails or gets nowhere, the router and the fallback take its place."""

    brakes_and_turns = True

    def __init__(self, briefing: Briefing, envelope: Envelope, sensor: Sensor, take_off_W: Vector | None = None):
        """`take_off_W` is the place on the ground from which the aircraft climbed, or None for a start in the air."""
        self.interventions = 0
        self.notice = ""
        self.error_bound = ErrorBound(envelope.response)
        self._briefing, self._envelope, self._sensor, self._take_off_W = briefing, envelope, sensor, take_off_W
        self._verifier = Verifier(briefing, envelope, self.error_bound.forecast)
        self._fallback, self._search = Fallback(self._verifier), RouteSearch()
        self._limit = SpeedLimit(briefing.speed_mps, envelope)
        self._sight_mps = sight.stopping_speed_mps(sensor, briefing.radius_m, envelope.braking_mps2, briefing.speed_mps)
        self._router: Router | None = None
        self._running: TimedTrajectory | None = None
        self._routed_from_m: float | None = None  # the distance to the goal when the router took over, while it leads
        self._speed_mps, self._poor_plans, self._is_threatened, self._is_too_rough = 0.0, 0, False, False
        self._stalled_s = self._retry_s = -math.inf

    @property
    def margin_m(self) -> float:
        """The clearance that it keeps beyond the aircraft's radius in a hover or a cruise. Manoeuvres add to it."""
        return MAP_MARGIN_M + self.error_bound.steady_m

    def caution(self) -> Caution:
        roughness = min(max((self.error_bound.steady_m - _SLOWING_M) / (_STOPPING_M - _SLOWING_M), 0.0), 1.0)
        pace_mps = max(reach.LIBRARY_SPEED_MPS, round(2 * (self._speed_mps + _PACE_STEP_MPS)) / 2)
        pace_mps = min(pace_mps, self._sight_mps * (1 - (1 - _SLOWEST_SHARE) * roughness))
        return Caution(
            max(self.margin_m + _PLANNER_SPARE_M - MARGIN_M, 0.0), pace_mps / self._briefing.speed_mps, pace_mps
        )

    def update(
        self, time_s: float, state: Array, running: TimedTrajectory, delay_s: float, surroundings: LocalMap
    ) -> None:
        self._running = running
        self.error_bound.note(time_s, state, running.sample(time_s + delay_s), delay_s)
        if self._router and self._router.is_searching:
            self._verifier.look(surroundings)
            self._router.search_on(time_s + delay_s, surroundings, self._verifier.space)

    def waypoint(
        self, time_s: float, start: Array, heading_rad: float, goal_W: Array, arrival_m: float, surroundings: LocalMap
    ) -> Array | None:
        position, self._speed_mps = start[0].tolist(), math.hypot(*start[1].tolist())
        if not self._router or math.dist(goal_W, self._router.goal_W) > 0:
            if self._briefing.fence.depth_m(goal_W[None])[0] < -arrival_m:
                raise NoWayForward("the goal is outside the fence")
            self._router = Router(self._search, sight.slopes(self._sensor), start[0], goal_W, arrival_m)
            self._routed_from_m, self._poor_plans = None, 0
            self._moved_from, self._waited_s, self._asked_s = position, 0.0, time_s
        router = self._router
        router.note_position(position)
        self._mind_conditions(time_s, position, router)
        if self._is_too_rough:
            return None
        if self._routed_from_m is None and router.detour_m < _WANDERING_M:
            return goal_W
        self._verifier.look(surroundings)
        self._route(time_s, start, heading_rad, surroundings, router)
        if not router.route:
            return goal_W if self._speed_mps > AT_REST_MPS else None
        leg = router.route.leg(self._reach_m)
        farthest = farthest_in_line(leg, start[0], self._verifier.space, self._briefing.radius_m + self.margin_m)
        return leg[farthest].copy()

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool:
        self._is_threatened = False
        if from_s < trajectory.duration_s - 1e-3:
            self._verifier.look(surroundings)
            clearance, path, _ = self._verifier.clearance(trajectory, from_s)
            self._is_threatened = clearance.clear < len(path)
        return self._is_threatened

    def stop(self, running: Trajectory, from_s: float, surroundings: LocalMap) -> Trajectory:
        self._verifier.look(surroundings)
        return self._verifier.best_stop(running, from_s)[0]

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        verifier, router, start = self._verifier, self._router, observation.start
        verifier.look(surroundings)
        if not len(verifier.trusted):
            rest_W = self._running.sample(self._running.end_s)[0] if self._running else start[0]
            verifier.trusted = sight.trusted_volume(
                self._sensor, self._briefing.radius_m, start[0], rest_W, self._take_off_W
            )
        flown = None
        if plan and not self._is_too_rough and (not router or self._leads_on(plan, observation.goal_W, router)):
            flown = verifier.verified_part(plan, CHECKED_SHARE)
        if not flown:
            self.interventions += 1
            flown = self._replacement(observation, surroundings)
        elif router and self._is_past_the_obstacle(start, router):
            self._routed_from_m, self._poor_plans = None, 0
            router.forget_route()
        if flown:
            self._is_threatened, self._stalled_s = False, -math.inf
        return flown

    @property
    def _reach_m(self) -> float:
        return reach.radius_m(self.caution().pace_mps)

    def _mind_conditions(self, time_s: float, position: list[float], router: Router) -> None:
        """Set `notice`, and raise `NoWayForward` once there is no point in waiting or searching on."""
        error_m, wind_mps2 = self.error_bound.steady_m, self.error_bound.wind_mps2
        is_gusty = error_m > (_EASED_M if self._is_too_rough else _STOPPING_M)
        is_windy = wind_mps2 > _WIND_SHARE * self._envelope.response.max_level_mps2 * (0.9 if self._is_too_rough else 1)
        self._is_too_rough, is_slowed = is_gusty or is_windy, error_m > _SLOWING_M
        if is_windy:
            self.notice = "stopping in the most open place: the wind leaves too little thrust to brake with"
        elif is_gusty:
            self.notice = f"stopping in the most open place: it is pushed over {_EASED_M:g} m off its plans"
        elif router.has_no_way:
            self.notice = "the map shows no way to the goal" + " that is wide enough in these gusts" * is_slowed
        else:
            self.notice = f"slowing down: it is pushed over {_SLOWING_M:g} m off its plans" * is_slowed

        self._waited_s, self._asked_s = self._waited_s + min(time_s - self._asked_s, _PAUSE_S), time_s
        if math.dist(position, self._moved_from) > _MOVED_M:
            self._moved_from, self._waited_s = position, 0.0
        if self._waited_s > (_GUSTS_GIVE_UP_S if is_slowed or is_windy else _GIVE_UP_S):
            raise NoWayForward(self.notice or "no safe trajectory leads on through space that the sensor can see")
        if router.detour_m > _LONGEST_DETOUR_M:
            raise NoWayForward(f"{_LONGEST_DETOUR_M:g} m of searching has come no nearer the goal")
        if router.circled_m > _LONGEST_CIRCLING_M:
            raise NoWayForward("the goal is too near to an obstacle, or inside one")

    def _route(self, time_s: float, start: Array, heading_rad: float, surroundings: LocalMap, router: Router) -> None:
        if self._routed_from_m is None:
            self._routed_from_m = router.nearest_m
        required_m = self._briefing.radius_m + MAP_MARGIN_M + self.error_bound.calmest_m + _ROUTE_SPARE_M
        tight_m = self.error_bound.steady_m - self.error_bound.calmest_m + _TIGHT_M
        router.update(time_s, start, heading_rad, surroundings, self._verifier.space, required_m, tight_m)

    def _leads_on(self, plan: Trajectory, waypoint_W: Array, router: Router) -> bool:
        """Whether a plan gains on the goal, or follows the route while there is one."""
        path = plan.positions(evenly(0.0, plan.duration_s, 9))
        length_m = max(math.dist(path[0], path[-1]), _SHORTEST_M)
        if self._routed_from_m is None:
            distances_m = [math.dist(place, router.goal_W) for place in path.tolist()]
            gain_m = distances_m[0] - min(distances_m)
            is_poor = gain_m < _GAIN_SHARE * min(reach.radius_m(0.0), length_m, distances_m[0])
            self._poor_plans = self._poor_plans + 1 if is_poor else 0
            return self._poor_plans < _POOR_PLANS
        if not router.route:
            return False
        leg = router.route.leg(self._reach_m)
        apart_m, along_m = np.linalg.norm(leg - path[-1], axis=1), arc_lengths_m(leg)
        # A plan that is short only because the waypoint is near would brake for it, where the fallback need not.
        is_cut_short = math.dist(path[0], waypoint_W) < _FOLLOWED_SHARE * along_m[-1]
        expected_m = along_m[-1] if is_cut_short else min(along_m[-1], length_m)
        return bool(apart_m.min() < _ON_ROUTE_M and along_m[apart_m.argmin()] >= _FOLLOWED_SHARE * expected_m)

    def _is_past_the_obstacle(self, start: Array, router: Router) -> bool:
        if not router.route or self._routed_from_m is None:
            return False
        ahead, distance_m = router.route.points[:40], math.dist(start[0], router.goal_W)
        is_direct = distance_m - math.dist(ahead[-1], router.goal_W) > _DIRECT_SHARE * arc_lengths_m(ahead)[-1]
        return is_direct and distance_m < self._routed_from_m - _CLEARED_M and router.detour_m < 1

    def _replacement(self, observation: Observation, surroundings: LocalMap) -> BrakingTrajectory | None:
        time_s, start, router = observation.time_s, observation.start, self._router
        if time_s < self._retry_s and not self._is_threatened:
            return None
        if router and self._routed_from_m is None and not self._is_too_rough:
            self._route(time_s, start, observation.heading_rad, surroundings, router)
        limits, is_at_rest = self._limit.limits(observation), math.hypot(*start[1].tolist()) < AT_REST_MPS
        if router and (self._is_too_rough or router.has_no_way):
            flown = self._fallback.to_open_place(start, limits)
        elif router and router.route:
            flown = self._fallback.along(router.route.leg(self._reach_m), start, limits)
            if not flown and is_at_rest and not router.is_searching:
                self._note_stall(time_s, router)
        elif router and not self._is_threatened:  # the running trajectory goes on while the search runs
            return None
        else:
            line = observation.goal_W - start[0]
            leg = start[0] + np.outer(evenly(0.0, min(1.0, self._reach_m / max(math.hypot(*line), 1e-9)), 26), line)
            flown = self._fallback.along(leg, start, limits)
        if flown:
            return flown
        self._retry_s = time_s + _RETRY_S
        return self._swerve(time_s) if self._is_threatened else None

    def _note_stall(self, time_s: float, router: Router) -> None:
        is_settling = self.error_bound.steady_m > self.error_bound.calmest_m + _UNSETTLED_M
        if self._stalled_s < time_s - 2 * _SETTLING_S:
            self._stalled_s = time_s
        elif time_s - self._stalled_s > (_SETTLING_S if is_settling else _STALL_S):
            self._stalled_s = -math.inf
            router.bar_the_way()

    def _swerve(self, time_s: float) -> BrakingTrajectory | None:
        """When nothing keeps the margin, return the fallback's nearest miss if it is safer than any stop."""
        if not (self._running and (miss := self._fallback.nearest_miss)):
            return None
        _, stop_slack_m = self._verifier.best_stop(self._running.trajectory, time_s - self._running.start_s)
        plan, slack_m = miss
        if stop_slack_m >= 0 or slack_m < stop_slack_m + _SWERVE_GAIN_M:
            return None
        return self._verifier.if_seen(plan)

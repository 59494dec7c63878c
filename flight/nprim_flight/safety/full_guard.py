"""The full guard: a safety filter that replaces each plan that it cannot verify, and leads the way out of dead ends.

It guarantees that, while obstacles stand still and return to the sensor, and the tracking error stays within its
predicted bound, the aircraft touches nothing and can always stop, even if no further plan comes. Where a tracked mover
threatens a plan or a hover, it flies the manoeuvre of least risk instead.
"""

import math

import numpy as np

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.control.envelope import Envelope
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety import sight
from nprim_flight.safety.avoidance.planner import ACCEPTED_RISK_S, Avoidance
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

AMONG_MOVERS = "keeping clear of something that moves"  # the notice for the operator

_SLOWING_M = 0.2  # the steady bound on the tracking error from which the aircraft slows down
_STOPPING_M = 0.38  # the bound at which it has slowed as far as it will, and stops
_EASED_M = 0.3  # the bound below which it then sets off again
_SLOWEST_SHARE = 0.5  # of the speed limit
_WIND_SHARE = 0.55  # of the level thrust: gusts that take more leave too little to brake with
_PLANNER_SPARE_M = 0.03  # beyond the margin of a hover, that the planner is asked to keep
_ROUTE_SPARE_M = 0.015  # beyond the margin of a hover, that a route must have
_TIGHT_M = 0.08  # beyond that again, which a manoeuvre at speed adds to the margin
_GAIN_SHARE = 0.6  # of a plan's length: a plan that gains less on the goal shows a dead end
_SHORTEST_M = 0.5  # a shorter plan is judged as if it were this long, or a planner could hover for ever
_CREEPING_M = 2.4  # likewise while the planner leads, or it could creep up to a wall that the router would go round
_POOR_PLANS = 2  # in a row, after which the router leads
_REJECTED_S = 0.6  # for which every plan has been rejected, after which the router leads
_HELD_UP_MPS = 1.0  # below this speed, one rejected plan is enough for that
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
_PATIENT_GIVE_UP_S = 30.0  # likewise while it waits for gusts to ease, or for a mover to make way
_LONGEST_DETOUR_M = 150.0  # after which the flight is stuck
_LONGEST_CIRCLING_M = 25.0  # likewise, if it is flown close around the goal
_CLEAR_OF_MOVERS_S = 2.0  # with no need to avoid a mover, after which the aircraft counts as clear of them
_SWERVE_GAIN_M = 0.03  # of slack, for which an unverified swerve is taken over an unverified stop


class FullGuard:
    """Verifies the planner's plans. Where one fails or gets nowhere, the router and the fallback take its place."""

    brakes_and_turns = True

    def __init__(self, briefing: Briefing, envelope: Envelope, sensor: Sensor, take_off_W: Vector | None = None):
        """`take_off_W` is the place on the ground from which the aircraft climbed, or None for a start in the air."""
        self.interventions = 0
        self.max_mps = math.inf  # a further limit, which its owner may set at any time
        self.notice, self.is_avoiding = "", False
        self.error_bound = ErrorBound(envelope.response)
        self._briefing, self._envelope, self._sensor, self._take_off_W = briefing, envelope, sensor, take_off_W
        self._verifier = Verifier(briefing, envelope, self.error_bound.forecast)
        self._fallback, self._search = Fallback(self._verifier), RouteSearch()
        self._avoidance = Avoidance(self._verifier, 1 / sensor.rate_hz)
        self._limit = SpeedLimit(briefing.speed_mps, envelope)
        self._sight_mps = sight.stopping_speed_mps(sensor, briefing.radius_m, envelope.braking_mps2, briefing.speed_mps)
        self._router: Router | None = None
        self._running: TimedTrajectory | None = None
        self._routed_from_m: float | None = None  # the distance to the goal when the router took over, while it leads
        self._speed_mps, self._poor_plans, self._is_threatened, self._is_too_rough = 0.0, 0, False, False
        self._time_s = self._stalled_s = self._retry_s = -math.inf
        self._rejected_s = math.inf  # since when every plan has been rejected

    @property
    def margin_m(self) -> float:
        """The clearance that it keeps beyond the aircraft's radius in a hover or a cruise. Manoeuvres add to it."""
        return MAP_MARGIN_M + self.error_bound.steady_m

    @property
    def is_among_movers(self) -> bool:
        """Whether it has had to avoid a mover in the last seconds."""
        return self._time_s < self._avoidance.searched_s + _CLEAR_OF_MOVERS_S

    def caution(self) -> Caution:
        pace_mps = min(reach.pace_mps(self._speed_mps), self._cautious_mps)
        return Caution(
            max(self.margin_m + _PLANNER_SPARE_M - MARGIN_M, 0.0), pace_mps / self._briefing.speed_mps, pace_mps
        )

    def update(
        self, time_s: float, state: Array, running: TimedTrajectory, delay_s: float, surroundings: LocalMap
    ) -> None:
        self._time_s, self._running = time_s, running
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
        self._lead(router)
        self._route(time_s, start, heading_rad, surroundings, router)
        if not router.route:
            return goal_W if self._speed_mps > AT_REST_MPS else None
        leg = router.route.leg(self._reach_m)
        farthest = farthest_in_line(leg, start[0], self._verifier.space, self._briefing.radius_m + self.margin_m)
        return leg[farthest].copy()

    def is_threatened(self, trajectory: Trajectory, from_s: float, surroundings: LocalMap) -> bool:
        self._is_threatened = False
        self._avoidance.look(surroundings)
        if from_s < trajectory.duration_s - 1e-3:
            self._verifier.look(surroundings)
            clearance, path, _ = self._verifier.clearance(trajectory, from_s)
            self._is_threatened = clearance.clear < len(path)
        is_avoiding = self.is_avoiding and from_s < trajectory.duration_s  # each scan may change the best manoeuvre
        return (
            self._is_threatened
            or is_avoiding
            or self._avoidance.risk_s(surroundings.tracks, trajectory, self._time_s, from_s) > ACCEPTED_RISK_S
        )

    def step_aside(self, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        self._look(observation.start, surroundings)
        is_needed = self._risk_s(None, observation) > ACCEPTED_RISK_S
        return self._avoid(observation, observation.start[0]) if is_needed else None

    def stop(self, running: Trajectory, from_s: float, surroundings: LocalMap) -> Trajectory:
        self._verifier.look(surroundings)
        return self._verifier.best_stop(running, from_s)[0]

    def review(self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap) -> Trajectory | None:
        self._look(observation.start, surroundings)
        interventions, flown = self.interventions, None
        if plan is None or self._risk_s(plan, observation) <= ACCEPTED_RISK_S:
            flown = self._among_the_mapped(plan, observation, surroundings)
            if self._risk_s(flown, observation) <= ACCEPTED_RISK_S:
                self.is_avoiding &= flown is None
                return flown
        self.interventions = interventions + 1
        return self._avoid(observation, self._target(observation))

    def _look(self, start: Array, surroundings: LocalMap) -> None:
        verifier = self._verifier
        verifier.look(surroundings)
        if not len(verifier.trusted):
            rest_W = self._running.sample(self._running.end_s)[0] if self._running else start[0]
            verifier.trusted = sight.trusted_volume(
                self._sensor, self._briefing.radius_m, start[0], rest_W, self._take_off_W
            )

    def _risk_s(self, plan: Trajectory | None, observation: Observation) -> float:
        """Return the risk from movers to this plan, or to the running trajectory if there is none."""
        time_s, tracks, running = observation.time_s, observation.tracks, self._running
        if plan:
            return self._avoidance.risk_s(tracks, plan, time_s)
        return self._avoidance.risk_s(tracks, running.trajectory, time_s, time_s - running.start_s) if running else 0.0

    def _target(self, observation: Observation) -> Array:
        """Return where a manoeuvre among movers should lead: to the goal, or as far in the waypoint's direction."""
        position, line = observation.start[0], observation.goal_W - observation.start[0]
        if self._is_too_rough:
            return position
        if self._router and math.dist(observation.goal_W, self._router.goal_W) > _SHORTEST_M:
            line *= math.dist(position, self._router.goal_W) / max(math.hypot(*line), _SHORTEST_M)
        return position + line

    def _avoid(self, observation: Observation, target_W: Array) -> Trajectory | None:
        speed_mps = min(self._limit.max_mps(observation), self._cautious_mps)
        flown = self._avoidance.plan(
            observation.tracks, observation, target_W, speed_mps, self._risk_s(None, observation)
        )
        if flown:
            self.is_avoiding, self._is_threatened, self._stalled_s = True, False, -math.inf
        return flown

    def _among_the_mapped(
        self, plan: Trajectory | None, observation: Observation, surroundings: LocalMap
    ) -> Trajectory | None:
        """Return the plan's verified part or a replacement, as if nothing moved."""
        verifier, router, start, flown = self._verifier, self._router, observation.start, None
        if plan and not self._is_too_rough and (not router or self._leads_on(plan, observation.goal_W, router)):
            flown = verifier.verified_part(plan, CHECKED_SHARE)
        if not flown:
            self.interventions, self._rejected_s = self.interventions + 1, min(self._rejected_s, observation.time_s)
            flown = self._replacement(observation, surroundings)
        elif router:
            self._rejected_s = math.inf
            if self._is_past_the_obstacle(start, router):
                self._routed_from_m, self._poor_plans = None, 0
            if self._routed_from_m is None:
                router.forget_route()
        if flown:
            self._is_threatened, self._stalled_s = False, -math.inf
        return flown

    @property
    def _cautious_mps(self) -> float:
        """The highest speed that the sensor's range, the gusts and `max_mps` allow."""
        roughness = min(max((self.error_bound.steady_m - _SLOWING_M) / (_STOPPING_M - _SLOWING_M), 0.0), 1.0)
        return min(self._sight_mps * (1 - (1 - _SLOWEST_SHARE) * roughness), self.max_mps)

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
        elif self.is_among_movers:
            self.notice = AMONG_MOVERS
        elif router.has_no_way:
            self.notice = "the map shows no way to the goal" + " that is wide enough in these gusts" * is_slowed
        else:
            self.notice = f"slowing down: it is pushed over {_SLOWING_M:g} m off its plans" * is_slowed

        self._waited_s, self._asked_s = self._waited_s + min(time_s - self._asked_s, _PAUSE_S), time_s
        if math.dist(position, self._moved_from) > _MOVED_M:
            self._moved_from, self._waited_s = position, 0.0
        if self._waited_s > (_PATIENT_GIVE_UP_S if is_slowed or is_windy or self.is_among_movers else _GIVE_UP_S):
            raise NoWayForward(self.notice or "no safe trajectory leads on through space that the sensor can see")
        if router.detour_m > _LONGEST_DETOUR_M:
            raise NoWayForward(f"{_LONGEST_DETOUR_M:g} m of searching has come no nearer the goal")
        if router.circled_m > _LONGEST_CIRCLING_M:
            raise NoWayForward("the goal is too near to an obstacle, or inside one")

    def _lead(self, router: Router) -> None:
        """From now on the planner is given waypoints, and its plans must follow the route."""
        if self._routed_from_m is None:
            self._routed_from_m = router.nearest_m

    def _route(self, time_s: float, start: Array, heading_rad: float, surroundings: LocalMap, router: Router) -> None:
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
            is_poor = gain_m < _GAIN_SHARE * min(reach.radius_m(0.0), max(length_m, _CREEPING_M), distances_m[0])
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
            # After one rejected plan, the planner's next is usually good, and need not follow the route.
            is_held_up = self._speed_mps < _HELD_UP_MPS or time_s - self._rejected_s > _REJECTED_S
            if is_held_up or self._poor_plans >= _POOR_PLANS:
                self._lead(router)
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

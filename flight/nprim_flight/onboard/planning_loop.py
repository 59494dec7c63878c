"""The work of the planning process, without its clock and sockets: scans and plans out of packets and poses."""

import math
from collections.abc import Callable, Sequence
from time import perf_counter, thread_time
from typing import Any

import numpy as np

from nprim_flight.control.braking import free_stop
from nprim_flight.control.px4_steering import PLANNING_DELAY_S
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import POSITION_XYZ, speed_of
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.telemetry import Odometry
from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_flight.estimation.height_drift import HeightDrift
from nprim_flight.estimation.wind import MEAN_TIME_S, WindEstimate
from nprim_flight.log import records
from nprim_flight.log.topics import REQUEST, Record
from nprim_flight.mapping.ground import GroundMap
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.movers.cylinders import without_passers
from nprim_flight.mapping.take_off_column import TakeOffColumn
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.climb_map import ClimbMap
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.guidance import Guidance, start_planner
from nprim_flight.onboard.health_monitor import ODOMETRY_AGE_S, Report, jump_between, unexplained_change
from nprim_flight.onboard.landing import WITHIN_M, Go, LandingSearch, Moves
from nprim_flight.onboard.navigation_request import NavigationRequest
from nprim_flight.onboard.orders import Climb, Leg, LimitSpeed, Order, Resume
from nprim_flight.onboard.planners import OnboardPlanner, cause_of
from nprim_flight.onboard.take_off import STILL_MPS
from nprim_flight.onboard.waypoints import Waypoints
from nprim_models.core.geometry import Array, Vector
from nprim_models.errors import NoWayForward
from nprim_models.planners.protocol import Observation
from nprim_models.planners.tracks import NO_TRACKS
from nprim_models.scan import Scan
from nprim_models.trajectory import Trajectory

REPORT_PERIOD_S = 0.02  # the navigator's 50 Hz, as in the benchmark
_PAUSE_S = 0.5  # between the moves of a landing, for a turn to end and the lidar to look
_TRACKS_VALID_S = 0.25  # for which tracks say where a scan's movers are
_SETTLE_S = 2.0  # the longest wait for the aircraft to come to rest, as in gusts it never does


class PlanningLoop:
    """Assembles scans, runs the navigator and the landing search, and logs what they did."""

    def __init__(self, mission: Mission, planner: OnboardPlanner, log: Callable[[Record], None]) -> None:
        aircraft = mission.aircraft
        self.sensor = planner.sensor_from(aircraft.sensor_at(mission.speed_mps))
        self.assembler = ScanAssembler(self.sensor, aircraft.lidar.yaw_deg, aircraft.radius_m)
        self.ground, self._column = GroundMap(), TakeOffColumn(aircraft.radius_m)
        self._wind = WindEstimate(aircraft, MEAN_TIME_S)
        self._mission, self._onboard, self._log = mission, planner, log
        self._odometry: Odometry | None = None
        self._request: NavigationRequest | None = None
        self._drift = HeightDrift(mission.take_off_m, aircraft.radius_m)
        self._climb: ClimbMap | None = None  # from arming on, whenever nothing navigates
        self._is_scan_torn = False  # whether the frame changed while the next scan was taken
        self._guidance: Guidance | None = None
        self._surroundings: LocalMap | None = None  # the last navigation's map
        self._waypoints: Waypoints | None = None  # until the leg's last goal is reached or given up
        self._lands, self._max_mps = False, math.inf
        self._height_m, self._busy_s, self._resumes = math.nan, 0.0, 0
        self._tracks = NO_TRACKS  # as of the last scan that was navigated on
        self._plans: list[Trajectory | None] = []
        self._is_seeking_ground = self._is_urgent = False
        self._moves: Moves | None = None

    def take(self, order: Order) -> None:
        """Take one order from the control loop."""
        if isinstance(order, Odometry):
            self._take_odometry(order)
        elif isinstance(order, Climb):
            self._column.is_climbing, self._climb = True, ClimbMap(self._mission.aircraft.radius_m)
            self._drift.start(order.ground_m)
        elif isinstance(order, Resume):
            self._take_resume(order)
        elif isinstance(order, LimitSpeed):
            self._max_mps = order.max_mps
        else:
            self._take_request(order)

    def plan(self, observation: Observation) -> Trajectory | None:
        """Ask the planner, and keep its plan for the log as it was before the guard saw it."""
        self._plans.append(self._planner.plan(observation))
        return self._plans[-1]

    def report(self, now_s: float) -> Report:
        """Run one cycle, and return its report for the control loop. Call this every REPORT_PERIOD_S."""
        began_s, began_cpu_s = perf_counter(), thread_time()
        scan, guidance = self.assembler.scan(), self._guidance
        if scan:
            for record in records.clouds(scan):
                self._log(record)
            self._map_ground(scan)
        if scan and not guidance:
            self._column.add(scan.R_WB, scan.p_WB, self.assembler.returns_W)
        if self._climb:
            self._map_climb(self._climb, scan)
        report = Report(now_s, self.assembler.health, self._column.ceiling_m, self._height_m, self._resumes)
        report = report._replace(sinking=self._drift.sinking)
        if not (guidance and self._request and self._odometry) or now_s - self._odometry.time_s > ODOMETRY_AGE_S:
            return report
        state = self._odometry.state_at(now_s)
        self._direct(guidance, now_s, state)
        trajectory, fault_event = self._navigate(guidance, now_s, state, scan)
        self._waypoints = self._waypoints if guidance.goals_left else None
        if scan:
            self._tracks = guidance.surroundings.tracks
            for record in records.tracks(self._tracks):
                self._log(record)
        self._busy_s += perf_counter() - began_s
        status: dict[str, Any] = {
            "plan_s": self._busy_s,
            "notice": guidance.notice,
            "margin_m": guidance.guard.margin_m,
        }
        report = report._replace(trajectory=trajectory, arrived=guidance.has_arrived, fault_event=fault_event, **status)
        report = report._replace(
            tracks=len(self._tracks.ids), goals_left=self._waypoints.goals_left if self._waypoints else 0
        )
        status["max_mps"] = self._max_mps
        status |= {"interventions": guidance.guard.interventions, "cycle_cpu_s": thread_time() - began_cpu_s}
        self._log(records.update(now_s, state, scan, self._plans, trajectory, status))
        if trajectory:
            self._log(records.path(now_s, trajectory))
            self._busy_s = 0.0
        self._is_seeking_ground |= report.arrived and self._lands
        if self._is_seeking_ground:
            report = self._seek_ground(guidance, self._request, state, report._replace(arrived=False))
        if report.arrived or (report.fault_event and not self._request.shadow):
            self._guidance = None
        return report._replace(is_seeking_ground=self._is_seeking_ground)

    def _direct(self, guidance: Guidance, now_s: float, state: Array) -> None:
        guidance.limit_speed(self._max_mps)
        if self._waypoints and (target := self._waypoints.new_target(state[POSITION_XYZ])):
            self._log(records.target(now_s, *target))
            guidance.redirect(*target)

    def _map_ground(self, scan: Scan) -> None:
        """The ground map moves with the drift in height, or the ground would seem to stand on its earlier self."""
        returns_W, corrected_m = self.assembler.returns_W, self._odometry.height_correction_m if self._odometry else 0.0
        risen_m = self._drift.add(scan.time_s, scan.p_WB, returns_W, corrected_m)
        self.ground.follow(FrameChange(shift_m=np.array([0.0, 0.0, risen_m])))
        tracks = self._tracks if scan.time_s - self._tracks.time_s < _TRACKS_VALID_S else NO_TRACKS
        self.ground.add(scan.time_s, scan.p_WB, without_passers(returns_W, tracks, scan.time_s))
        self._height_m = self.ground.height_m(scan.p_WB)

    def _map_climb(self, climb: ClimbMap, scan: Scan | None) -> None:
        if scan and not self._is_scan_torn:
            self._log(records.climb(scan))
            climb.add(scan)
        self._is_scan_torn &= not scan
        climb.work()

    def _take_odometry(self, odometry: Odometry) -> None:
        before, self._odometry = self._odometry, odometry
        jump = before and jump_between(before, odometry)
        if before and (jump or odometry.resets != before.resets):
            self._follow_reset(odometry.time_s, unexplained_change(before, odometry))
        if jump:
            self.assembler.forget_poses()
            self.ground.follow(jump.change)
            self._wind.follow(jump.change)
            self._column.follow(jump.change)
            # A jump ends a flight's navigation. A shadow flight goes on, and its obstacle map starts afresh.
            if self._guidance and self._request and self._request.shadow and self._waypoints:
                route = self._waypoints.route_left
                self._take_request(self._request.model_copy(update={"route": route, "time_s": odometry.time_s}))
        elif before and self._column.is_climbing:
            self._wind.add(odometry.time_s, odometry.state)
        self.assembler.add_pose(odometry.time_s, odometry.state)

    def _follow_reset(self, time_s: float, change: FrameChange) -> None:
        """A reset that is too small for a jump counts here too: 4 degrees move a trunk at the map's edge by 0.4 m."""
        self._drift.follow(change)
        if self._climb:
            self._log(records.reset(time_s, change))
            self._climb.follow(change)
            self._is_scan_torn = True

    def _take_request(self, request: NavigationRequest | None) -> None:
        climb, self._climb, self._request, self._guidance = self._climb, None, None, None
        self._begin(Leg(request.route, request.lands) if request else None)
        if request:
            request = request.model_copy(update={"sensor": self.sensor})
            self._request, self._planner = start_planner(self._onboard, request)
            self._guidance = Guidance(self._request, self, climb)
            self._log(Record(REQUEST, request.time_s, self._request.model_dump(mode="json")))
            self._surroundings = self._guidance.surroundings
        else:
            self._climb = ClimbMap(self._mission.aircraft.radius_m, self._surroundings)

    def _begin(self, leg: Leg | None) -> None:
        self._moves, self._is_seeking_ground, self._is_urgent = None, False, False
        self._waypoints, self._lands = None, bool(leg and leg.lands)
        if leg and leg.route.goals_W:
            mission = self._mission
            self._waypoints = Waypoints(leg.route, mission.tolerance_m, mission.aircraft.radius_m, self.ground)

    def _take_resume(self, order: Resume) -> None:
        self._resumes += 1
        if order.must_land:
            self._moves, self._waypoints, self._is_seeking_ground, self._is_urgent = None, None, True, True
        elif order.leg:
            self._begin(order.leg)
        if guidance := self._guidance:
            goals_W = [] if order.must_land else order.leg.route.goals_W if order.leg else guidance.goals_left
            self._resume(guidance, order.braking, goals_W, guidance.tolerance_m)

    def _resume(
        self, guidance: Guidance, stopping: TimedTrajectory, goals_W: Sequence[Vector], tolerance_m: float
    ) -> None:
        assert self._odometry is not None
        self._log(records.resume(self._odometry.time_s, stopping, list(goals_W), tolerance_m))
        guidance.resume(stopping, goals_W, tolerance_m)

    def _seek_ground(self, guidance: Guidance, request: NavigationRequest, state: Array, report: Report) -> Report:
        """Starts the search's next move, once the aircraft is at rest after the last."""
        start_s, rested_s = report.time_s + PLANNING_DELAY_S, report.time_s - guidance.running.end_s
        if (
            report.fault_event and report.fault_event.fault == Fault.STUCK
        ):  # there may be other ground that it can reach
            self._resume(guidance, guidance.running.braking_from(start_s), [], guidance.tolerance_m)
            return report._replace(trajectory=guidance.running, fault_event=None)
        if (
            report.fault_event
            or not guidance.has_arrived
            or rested_s < (_PAUSE_S if speed_of(state) < STILL_MPS else _SETTLE_S)
        ):
            return report
        try:
            if self._moves:
                move = self._moves.send(state)
            else:
                take_off_ground_m = request.route.hover_W[2] - self._mission.take_off_m
                search = LandingSearch(
                    self.ground, self._wind.size_mps2, request.radius_m, request.route.fence, take_off_ground_m
                )
                self._moves = search.moves(state, self._is_urgent)
                move = next(self._moves)
        except StopIteration as end:
            cause = f"no seen, level and free ground to land on lies within {WITHIN_M:g} m"
            return report._replace(
                arrived=end.value, fault_event=None if end.value else FaultEvent(Fault.NO_GROUND, cause)
            )
        if isinstance(move, Go):
            self._resume(guidance, guidance.running, [tuple(move.goal_W.tolist())], move.tolerance_m)
            return report
        turn = TimedTrajectory(start_s, free_stop(guidance.running.sample(start_s)), move.heading_rad)
        self._resume(guidance, turn, [], guidance.tolerance_m)
        return report._replace(trajectory=turn)

    def _navigate(
        self, guidance: Guidance, now_s: float, state: Array, scan: Scan | None
    ) -> tuple[TimedTrajectory | None, FaultEvent | None]:
        trajectory, fault_event = None, None
        self._plans.clear()
        try:
            trajectory = guidance.update(now_s, state, [scan] if scan else [])
            if scan and guidance.surroundings.is_blind(scan.time_s):
                fault_event = FaultEvent(Fault.LIDAR, "obstacles that should be in view have vanished from the scans")
        except NoWayForward as error:
            fault_event = FaultEvent(Fault.STUCK, str(error))
        except Exception as error:  # whatever it is, the aircraft must brake
            fault_event = FaultEvent(Fault.PLANNER, cause_of(error))
        return trajectory, fault_event

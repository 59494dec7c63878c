"""The work of the planning process, without its clock and sockets: scans and plans out of packets and poses."""

import math
from collections.abc import Callable
from time import perf_counter

import numpy as np

from nprim_flight.commit import Commit
from nprim_flight.livox.scanner import Scanner
from nprim_flight.log import records
from nprim_flight.log.topics import BRIEF, Record
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.brief import Brief
from nprim_flight.onboard.faults import Fault, Trouble
from nprim_flight.onboard.guidance import Guidance, policy_planner
from nprim_flight.onboard.watch import ODOMETRY_AGE_S, Report
from nprim_flight.px4.telemetry import Odometry
from nprim_models.errors import NoWayForward
from nprim_models.geometry import Array
from nprim_models.learning.policy import Policy
from nprim_models.planners.protocol import Observation
from nprim_models.scan import Scan
from nprim_models.trajectory import Trajectory

REPORT_PERIOD_S = 0.02
_COLUMN_M, _SOME_RETURNS = 0.3, 5  # the column's width beyond the radius


class Lookout:
    def __init__(self, mission: Mission, policy: Policy, log: Callable[[Record], None]) -> None:
        aircraft = mission.aircraft
        self.sensor = aircraft.lidar.sensor(mission.speed_mps)
        self.scanner = Scanner(self.sensor, aircraft.lidar.yaw_deg, aircraft.radius_m)
        self._policy, self._log, self._radius_m = policy, log, aircraft.radius_m
        self._odometry: Odometry | None = None
        self._guidance: Guidance | None = None
        self._ceiling_m, self._busy_s = math.inf, 0.0
        self._shadow = False
        self._plans: list[Trajectory | None] = []

    def take_odometry(self, odometry: Odometry) -> None:
        self._odometry = odometry
        self.scanner.add_pose(odometry.time_s, odometry.state)

    def take_brief(self, brief: Brief | None) -> None:
        """None ends the navigation."""
        self._guidance = Guidance(brief, self) if brief else None
        if brief:
            self._planner, self._shadow = policy_planner(self._policy, brief), brief.shadow
            self._log(Record(BRIEF, brief.time_s, brief.model_dump(mode="json")))

    def plan(self, observation: Observation) -> Trajectory | None:
        """The policy's plan, kept for the log as it was before the guard saw it."""
        self._plans.append(self._planner.plan(observation))
        return self._plans[-1]

    def report(self, now_s: float) -> Report:
        """Call it every REPORT_PERIOD_S."""
        began_s, scan = perf_counter(), self.scanner.scan()
        if scan:
            self._log(records.scan(scan))
        if scan and not self._guidance:
            self._ceiling_m = ceiling_m(scan, self._radius_m)
        report = Report(now_s, self.scanner.health, self._ceiling_m)
        if not (self._guidance and self._odometry) or now_s - self._odometry.time_s > ODOMETRY_AGE_S:
            return report
        state = self._odometry.state_at(now_s)
        commit, trouble = self._navigate(self._guidance, now_s, state, scan)
        self._busy_s += perf_counter() - began_s
        effort = {"plan_s": self._busy_s, "interventions": self._guidance.guard.interventions}
        self._log(records.update(now_s, state, scan, self._plans, commit, effort))
        if commit:
            self._log(records.path(now_s, commit))
        report = report._replace(commit=commit, plan_s=self._busy_s, arrived=self._guidance.arrived, trouble=trouble)
        if commit:
            self._busy_s = 0.0
        if report.arrived or (trouble and not self._shadow):
            self._guidance = None
        return report

    def _navigate(
        self, guidance: Guidance, now_s: float, state: Array, scan: Scan | None
    ) -> tuple[Commit | None, Trouble | None]:
        commit, trouble = None, None
        self._plans.clear()
        try:
            commit = guidance.update(now_s, state, [scan] if scan else [])
            if scan and guidance.surroundings.is_blind(scan.time_s):
                trouble = Trouble(Fault.LIDAR, "obstacles that should be in view have vanished from the scans")
        except NoWayForward as error:
            trouble = Trouble(Fault.STUCK, str(error))
        except Exception as error:  # whatever it is, the aircraft must brake
            cause = str(error).strip().rpartition("\n")[2]  # TorchScript puts a traceback first
            trouble = Trouble(Fault.PLANNER, f"{type(error).__name__}: {cause}")
        return commit, trouble


def ceiling_m(scan: Scan, radius_m: float) -> float:
    offsets = scan.points_W - scan.p_WB
    is_above = (np.hypot(offsets[:, 0], offsets[:, 1]) < radius_m + _COLUMN_M) & (offsets[:, 2] > radius_m)
    heights_m = np.sort(scan.points_W[is_above, 2])
    return float(heights_m[_SOME_RETURNS - 1]) if len(heights_m) >= _SOME_RETURNS else math.inf

"""The flight program's decisions against the stand-in, in simulated time and without sockets, so that tests repeat."""

import math
from collections import deque

import numpy as np

from nprim_flight.drivers.px4.messages import SET_INTERVAL, Message, command, round_trips
from nprim_flight.drivers.px4.telemetry import STREAMS, Telemetry
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.writer import LogWriter
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.acts import act_from_words
from nprim_flight.onboard.health_monitor import Report
from nprim_flight.onboard.operator_acts import answer
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.planners import OnboardPolicy
from nprim_flight.onboard.planning_loop import PlanningLoop
from nprim_flight.onboard.preflight import arming_problems
from nprim_flight.onboard.replay import replay
from nprim_flight.onboard.supervisor import Supervisor
from nprim_models.core.settings import parse
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.lidar import SitlLidar
from nprim_sim_workers.sitl.outside_pose import OutsidePose
from nprim_sim_workers.sitl.setup import px4_parameters
from nprim_sim_workers.sitl.stand_in import StandIn
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.world import World
from rigs import VEHICLE, shipped

LIDAR = {"address": "127.0.0.1", "tilt_deg": -20}
AIRCRAFT = {"radius_m": 0.15, "thrust_to_weight": 3, "lidar": LIDAR}
# An ordinary 1.8 kg quadrotor, as the flight program is told of it and as it is simulated.
HEAVY_AIRCRAFT = {"radius_m": 0.3, "drag_per_s": 0.3, "lidar": LIDAR | {"position_m": [0.08, 0, 0.1]}}
HEAVY_AIRFRAME = {"mass_kg": 1.8, "radius_m": 0.3, "thrust_to_weight": 2, "motor_lag_s": 0.06, "arm_m": 0.19} | {
    "inertia_kgm2": (0.022, 0.022, 0.04),
    "drag_per_s": 0.3,
}
OUR_CLOCK_S = 5000.0  # at the autopilot's zero


def mission_to(east_m=40.0, **changes):
    goals = [{"east_m": east_m, "north_m": 0, "up_m": 2.75}]
    return parse(Mission, {"goals": goals, "take_off_m": 2.75, "speed_mps": 4, "aircraft": AIRCRAFT} | changes)


def heavy_in_wind(wind_mps, gust_mps=1.5):
    """The wind blows toward the north."""
    return Vehicle(airframe=HEAVY_AIRFRAME, conditions={"wind_mps": (0, wind_mps, 0), "gust_mps": gust_mps})


def onboard(policy):
    return OnboardPolicy(policy, "p.pt")


def editing(name, **fields):
    return lambda message: Message(name, message.fields | fields) if message.name == name else message


class BenchTop:
    def __init__(self, mission=None, world=None, start=(0.0, 0.0), true_lidar=None, seed=0, vehicle=None, planner=None):
        self.mission, self.world = mission or mission_to(), world or World()
        vehicle = vehicle or VEHICLE.model_copy(update={"airframe": self.mission.aircraft.airframe})
        rng, airframe = np.random.default_rng(seed), vehicle.airframe
        self._air, self._gains = Disturbances(vehicle.conditions, np.random.default_rng(seed)), vehicle.px4
        self.body, self.pose = Body(airframe, *start, 0.0), OutsidePose(rng)
        self.autopilot = StandIn(airframe, px4_parameters(Sitl(), vehicle), self.pose)
        self.modes = self.autopilot.modes
        self.records, self.sent, self.states = [], [], []
        self.planning_loop = PlanningLoop(
            self.mission, planner or onboard(shipped("neural-primitive")), self.records.append
        )
        self.lidar = SitlLidar(self.world, true_lidar or self.planning_loop.sensor, airframe.radius_m, rng, self._air)
        self.telemetry, self.report, self.supervisor = Telemetry(), Report(), None
        self.edit, self.delay_s = lambda message: message, 0.0  # toward the program
        self.planner_runs = self.program_runs = self.uplink_works = self.remote_is_on = True
        self.report_delay_s = 0.0
        self.health = None  # or a function that gives the health of our own odometry
        self._on_the_way, self._reports = deque(), deque()
        for number, rate_hz in STREAMS.values():
            self.autopilot.take(command(SET_INTERVAL, number, 1e6 / rate_hz))

    @property
    def now_s(self):
        return OUR_CLOCK_S + len(self.states) * STEP_S

    @property
    def position(self):
        return self.body.state[:3]

    @property
    def speed_mps(self):
        return math.hypot(*self.body.state[3:6])

    @property
    def least_clearance_m(self):
        return min(
            self.world.clearance_m(part).min() for part in np.array_split(np.array(self.states)[:, :3].copy(), 99)
        )

    def problems(self, after_s=4.5):
        self.run(after_s)
        return list(arming_problems(self.now_s, self.mission, self.telemetry, self.report))

    def start(self, attendance=None):
        assert self.problems() == []
        self.route = self.mission.route(tuple(self.telemetry.odometry.state[:3]), None)
        senders = self._send, self.planning_loop.take
        self.supervisor = Supervisor(
            self.mission, self.route, self._gains, 0.3, self.telemetry, *senders, self.now_s, attendance
        )
        self.supervisor.take_report(self.now_s, self.report)
        return self

    def reach_speed(self, after_m=10.0, attendance=None):
        start = self.start(attendance).position
        self.run(40, until=lambda: self.speed_mps > 3.7 and math.dist(self.position[:2], start[:2]) > after_m)
        assert self.supervisor.phase == Phase.NAVIGATING
        return self

    def blow(self, seed=0, **conditions):
        """Change the wind from now on."""
        self._air = Disturbances(Conditions(**conditions), np.random.default_rng(seed))

    def finish(self, within_s=60):
        self.run(within_s, until=lambda: self.supervisor.phase == Phase.DONE)
        assert self.supervisor.phase == Phase.DONE
        return self.supervisor.fault_event and self.supervisor.fault_event.fault

    def act(self, words):
        """Give an operator's act, and return its MAV_RESULT and the answer in words."""
        result, notice = answer(self.now_s, lambda: act_from_words(words), self.supervisor)
        return result, notice.text

    def reach(self, phase, within_s=40):
        self.run(within_s, until=lambda: self.supervisor.phase == phase)
        assert self.supervisor.phase == phase, self.supervisor.fault_event

    def replayed(self, path):
        """The comparisons of a replay of its log."""
        with path.open("wb") as file:
            writer = LogWriter(file, 0.0)
            for record in self.records:
                writer.write(record)
            writer.finish()
        return list(replay(FlightLog(path), onboard(shipped("neural-primitive"))))

    def sent_since(self, time_s, name=""):
        return [message for sent_s, message in self.sent if sent_s > time_s and message.name.startswith(name)]

    def run(self, duration_s, until=lambda: False):
        for _ in range(round(duration_s / STEP_S)):
            if until():
                return
            step = len(self.states)
            self.states.append(self.body.state)
            if self.remote_is_on:
                self.modes.take_sticks(0.0)
            points, inertial = self.lidar.step((step + 1) * STEP_S, self.body)
            self.planning_loop.assembler.add_packets(self.now_s, points + inertial)
            thrust = self.autopilot.step((step + 1) * STEP_S, self.body)
            self._on_the_way.extend((self.now_s, message) for message in self.autopilot.outbox)
            self.autopilot.outbox.clear()
            self.body.step(thrust, self._air.wind(STEP_S))
            if step % 4 == 0 and self.planner_runs:
                self.report = self.planning_loop.report(self.now_s)
                if self.supervisor and self.program_runs:
                    self._reports.append(self.report)
            while self._reports and self._reports[0].time_s + self.report_delay_s <= self.now_s:
                self.supervisor.take_report(self.now_s, self._reports.popleft())
            if step % 2 == 0 and self.program_runs:
                self._control(step)

    def _control(self, step):
        supervisor = self.supervisor
        if step % 20 == 0 and self.uplink_works:
            for message in round_trips(self.now_s):
                self.autopilot.take(message)
        while self._on_the_way and self._on_the_way[0][0] + self.delay_s <= self.now_s:
            message = self.edit(self._on_the_way.popleft()[1])
            if message and (odometry := self.telemetry.take(message, self.now_s)):
                self.planning_loop.take(odometry)
                if supervisor:
                    supervisor.take_odometry(self.now_s, odometry)
        if supervisor and self.health:
            supervisor.take_health(self.now_s, self.health())
        if supervisor:
            supervisor.step(self.now_s)

    def _send(self, message):
        self.sent.append((self.now_s, message))
        if self.uplink_works:
            self.autopilot.take(message)

"""All that the flight program can touch: a body, its autopilot and its lidar, stepped in real time."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from nprim_flight.core.airframe import COMMAND_SIZE
from nprim_flight.drivers.livox.commands import IMU_DESTINATION, POINT_DESTINATION
from nprim_flight.drivers.px4.messages import Message
from nprim_flight.drivers.px4.setpoints import MotionSetpoint
from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.hil import Sensors
from nprim_sim_workers.sitl.lidar import MULTICAST_GROUP, SPIN_UP_S, LidarServer, SitlLidar
from nprim_sim_workers.sitl.outside_pose import OutsidePose
from nprim_sim_workers.sitl.own_odometry import FusedPose, OdometryPort
from nprim_sim_workers.sitl.px4 import start_px4
from nprim_sim_workers.sitl.setup import px4_parameters
from nprim_sim_workers.sitl.stand_in import StandIn, StandInOnWire
from nprim_sim_workers.sitl.wire import Wire, free_ports
from nprim_sim_workers.vehicle.conditions import Disturbances
from nprim_sim_workers.vehicle.px4_model import Px4Model
from nprim_sim_workers.worlds.scenario import Course

if TYPE_CHECKING:
    from nprim_sim_workers.backends.gazebo.simulator import GazeboSimulator

_WIND_STEPS = 20  # between samples of the wind: 10 Hz, as in the benchmark
_STICK_STEPS = 4  # between messages of the remote control: 50 Hz


class Autopilot(Protocol):
    """PX4 or the stand-in. `step` gives the motors' command, and `exchange` trades MAVLink datagrams."""

    @property
    def step(self) -> Callable[[float, Body], Array]: ...

    def exchange(self, datagrams: list[bytes]) -> list[bytes]: ...

    def exchange_with_odometry(self, datagrams: list[bytes]) -> list[bytes]: ...


class Rig:
    """The simulated aircraft in its world, with the sockets that the flight program connects to."""

    def __init__(self, course: Course, trial: Trial, rng: np.random.Generator) -> None:
        vehicle, sensor, setup = trial.vehicle, trial.sensor, trial.sitl or Sitl()
        self.rng, pose_rng, lidar_rng, air_rng = rng.spawn(4)
        self.pose = OutsidePose(pose_rng) if setup.pose == "outside" else None
        self._vehicle, self._air = vehicle, Disturbances(vehicle.conditions, air_rng)
        self.lidar = SitlLidar(course.world, sensor, vehicle.airframe.radius_m, lidar_rng, self._air)
        self._gazebo: GazeboSimulator | None = None
        if trial.simulation.name == "gazebo":
            from nprim_sim_workers.sitl.gazebo_body import GazeboBody

            in_gazebo = GazeboBody(trial.simulation, course, vehicle, sensor)
            self.body: Body = in_gazebo
            self._gazebo, self.lidar.panorama = in_gazebo.simulator, in_gazebo.simulator.panorama
        else:
            self.body = Body(vehicle.conditions.true_airframe(vehicle.airframe), *course.start[:2], course.heading_rad)
            self.body.stand_under(course.start, course.world)
        self._start_movers_at(math.inf)
        self.movers_start_step: int | None = None  # of `states`
        self.lidar_server, self.wire = LidarServer(), Wire(vehicle.link.delay_s)
        self._spin_up_s = lidar_rng.uniform(*SPIN_UP_S)
        self.roll_stick: int | None = 0  # on the safety pilot's remote control, in thousandths; None is no signal
        self.states: list[Array] = []
        self.lag_s = 0.0  # the most that it has been behind real time while armed
        self._lidar_ports = free_ports(2)
        if self.pose:  # the odometry that gives the pose has already started the lidar
            addresses = [("127.0.0.1", port) for port in self._lidar_ports]
            self.lidar_server.destinations = dict(zip((POINT_DESTINATION, IMU_DESTINATION), addresses, strict=True))
        bias_mps2 = self.lidar.imu.calibration(self.lidar.mount[0])
        self.odometry = OdometryPort(bias_mps2, course.heading_rad) if setup.pose == "lidar" else None
        self._compile(course, sensor)

    @property
    def url(self) -> str:
        return f"udpin://127.0.0.1:{self.wire.port}"

    @property
    def lidar_network(self) -> dict[str, Any]:
        """As a mission file gives it."""
        lidar = {"address": "127.0.0.1", "command_port": self.lidar_server.socket.getsockname()[1]}
        lidar |= {"multicast": MULTICAST_GROUP} if self.odometry else {}
        return lidar | dict(zip(("point_port", "imu_port"), self._lidar_ports, strict=True))

    def start_movers_in(self, wait_s: float) -> None:
        """Start the movers' clock this long after the newest state."""
        self.movers_start_step = len(self.states) - 1 + round(wait_s / STEP_S)
        self._start_movers_at(self.movers_start_step * STEP_S)

    def _start_movers_at(self, time_s: float) -> None:
        self.lidar.movers_start_s = time_s
        if self._gazebo:
            self._gazebo.movers_start_s = time_s

    def run(self, autopilot: Autopilot) -> Iterator[float]:
        """Yields the monotonic time of each step. `states[i]` was true at `began_s + i * STEP_S`."""
        self.began_s = time.monotonic()
        while True:
            time_s = len(self.states) * STEP_S
            early_s = self.began_s + time_s - time.monotonic()
            time.sleep(max(0.0, early_s))
            if self.wire.is_armed:
                self.lag_s = max(self.lag_s, -early_s)
            self.states.append(self.body.state)
            if not self.lidar_server.destinations:  # its motor starts once it is told to stream
                self.lidar.spinning_from_s = time_s + self._spin_up_s
            self.lidar_server.serve(*self.lidar.step(time_s, self.body))
            command = autopilot.step(time_s + STEP_S, self.body)
            if self.roll_stick is not None and len(self.states) % _STICK_STEPS == 0:
                self.wire.send_as_ground_station(Message("MANUAL_CONTROL", {"y": self.roll_stick, "z": 500}))
            self.wire.carry(autopilot.exchange)
            if self.odometry:
                self.odometry.carry(autopilot.exchange_with_odometry)
            if len(self.states) % _WIND_STEPS == 1:
                wind_W = self._air.wind(_WIND_STEPS * STEP_S)
            self.body.step(command, wind_W)
            yield self.began_s + time_s

    def _compile(self, course: Course, sensor: Sensor) -> None:
        vehicle = self._vehicle
        body = Body(vehicle.airframe, 0.0, 0.0, 0.0)
        body.step(np.zeros(COMMAND_SIZE), np.zeros(3))
        lidar = SitlLidar(course.world, sensor, vehicle.airframe.radius_m, np.random.default_rng(0))
        lidar.panorama = self.lidar.panorama
        lidar.step(STEP_S, body)
        Px4Model(vehicle.airframe, vehicle.px4, body.state).command(
            body.state, MotionSetpoint._make([*np.zeros((3, 3)), 0.0, 0.0])
        )


@contextmanager
def start_rig(
    course: Course, trial: Trial, px4: Path | None, rng: np.random.Generator, console: Path
) -> Iterator[tuple[Rig, Autopilot]]:
    """Set up the rig with PX4, or with the stand-in if `px4` is None, and close both afterwards."""
    vehicle, setup = trial.vehicle, trial.sitl or Sitl()
    rig, parameters = Rig(course, trial, rng), px4_parameters(setup, vehicle)
    with rig.wire.socket, rig.lidar_server.socket, ExitStack() as stack:
        if rig.odometry:
            stack.enter_context(rig.odometry.socket)
        if px4:
            yield (
                rig,
                stack.enter_context(
                    start_px4(px4, vehicle.airframe, parameters, Sensors(setup, rig.pose, rig.rng), console)
                ),
            )
        else:
            yield rig, StandInOnWire(StandIn(vehicle.airframe, parameters, FusedPose() if rig.odometry else rig.pose))

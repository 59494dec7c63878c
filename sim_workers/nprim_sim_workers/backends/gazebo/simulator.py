"""Gazebo behind the simulator protocol. Its motor plugins and physics fly the drones, and its gpu_lidar sees."""

import atexit
import math
import time

import numpy as np

from nprim_flight.core.airframe import (
    ATTITUDE,
    COMMAND_SIZE,
    GRAVITY_MPS2,
    POSITION_XYZ,
    THRUST,
    VELOCITY,
    Airframe,
)
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.gazebo import isolation
from nprim_sim_workers.backends.gazebo.drone import Drone
from nprim_sim_workers.backends.gazebo.lidar import Sweep
from nprim_sim_workers.backends.gazebo.movers import MoverModels
from nprim_sim_workers.backends.gazebo.server import GazeboError, Server
from nprim_sim_workers.backends.gazebo.tiles import Tiles
from nprim_sim_workers.backends.gazebo.window import Window
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due
from nprim_sim_workers.sensors.mid360 import REACH_M
from nprim_sim_workers.sensors.panorama import Panorama
from nprim_sim_workers.vehicle.multirotor import Multirotor
from nprim_sim_workers.worlds.mesh import obstacle_triangles
from nprim_sim_workers.worlds.movers import NO_MOVERS
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.world import World

_FRAME_TIMEOUT_S = 90.0  # the first frame compiles shaders
_SETTLING_STEPS = 4  # for a teleport, or a new model, to reach the physics and the renderer
_SPIN_UP_LAGS = 20  # of the rotors, after which their speed is within a billionth of a hover's
_TILE_STEPS = 10  # between looks at which tiles are near: under 1 m at any speed
_LAST_FRAME_S = 0.1  # for the thread that delivered a frame to leave Python; it needs well under 1 ms of CPU


class GazeboSimulator:
    """One server, kept between flights.

    Attributes:
        drones: Those of the present flight.
        movers_start_s: The time since the reset at which the movers' clock starts.
    """

    def __init__(self, simulation: Simulation) -> None:
        self._own_lidar = not simulation.fast_lidar
        with isolation.private_home():
            self._server = Server(self._own_lidar, simulation.watch)
        self._window = Window(self._server) if simulation.watch else None
        self.drones: list[Drone] = []
        self._is_proved = False
        self._viewpoints: list[tuple[int, Array]] = []  # the first drone's states at the last few scans, by step
        self._tiled: tuple[World, float] | None = None
        self._tiles: list[Tiles] = []
        self._movers = MoverModels(self._server, NO_MOVERS)
        atexit.register(self._before_exit)

    def reset(
        self,
        world: World,
        airframe: Airframe,
        sensor: Sensor,
        states: Array,
        model: Multirotor | None = None,
        is_real_time: bool = False,
    ) -> None:
        """In real time, the rotors start at rest, the IMU runs, and no step waits for a frame or for a tile."""
        self._world, self._sensor, self._is_real_time = world, sensor, is_real_time
        multirotor = model.weighing(airframe.mass_kg) if model else Multirotor.of(airframe)
        self._sweep = Sweep.of(sensor, REACH_M, is_real_time) if self._own_lidar else None
        self._server.blow(np.zeros(3))
        if is_real_time:
            self._server.start_imus()
        self._remove_drones()
        with isolation.private_home():  # the renderer starts with the first lidar, and each plugin makes ~/.gz
            if not self._is_proved:
                self._prove(multirotor)
            self._load(world, multirotor.radius_m)
            self._follow(states)
            self._start(multirotor, states)
        if self._window:
            self._window.follow(self.drones[0].name)

    def step(self, commands: Array, wind_W: Array) -> Array:
        for drone, command in zip(self.drones, commands, strict=True):
            drone.command(command)
        self._server.blow(wind_W)
        steps = self._server.steps + 1 - self._first_step
        is_due = is_scan_due(self._sensor, steps)
        if self._sweep and self._sweep.steps_per_frame == 1:
            self._listen_to_lidars(is_due)
        if is_due and (self._sweep or self._window):
            self._movers.place(max(steps * STEP_S - self.movers_start_s, 0.0))
        if steps % _TILE_STEPS == 0 and not self._is_real_time:
            self._follow(self._states)
        self._advance()
        if is_due:
            self._viewpoints = [*self._viewpoints[-3:], (self._server.steps, self._states[0])]
        if self._window and not self._is_real_time:
            self._window.keep_pace()
        return self._states

    def ranges(self) -> Array:
        if not self._sweep:
            time_s = (self._server.steps - self._first_step) * STEP_S
            return cast_sensor(self._world, self._sensor, self._states, time_s)
        return np.array([self._frame(drone, self._server.steps).ravel() for drone in self.drones])

    def panorama(self) -> Panorama | None:
        """See `SecondOpinion`."""
        if not (self._sweep and (lidar := self.drones[0].lidar)):
            return None
        step, state = self._viewpoints[-1]
        newest, ranges_m = lidar.newest
        if self._is_real_time and newest in (states := dict(self._viewpoints)):
            state = states[newest]
        else:
            ranges_m = self._frame(self.drones[0], step)
        return Panorama(ranges_m, *self._sensor.pose(matrix_of(state[ATTITUDE:]), state[POSITION_XYZ]))

    def first_contact_step(self) -> int | None:
        """See `SecondOpinion`."""
        self._server.flush()
        step = self.drones[0].contacts.first_step
        return None if step is None else step - self._first_step

    def inertial(self) -> tuple[Array, Array]:
        """In real time, what the first drone's IMU read in the last step: the specific force, and the body rate."""
        if not ((imu := self.drones[0].imu) and (reading := imu.wait_for(self._server.steps, _FRAME_TIMEOUT_S))):
            raise GazeboError("Gazebo's IMU sent no reading for this step")
        force, rate = reading.linear_acceleration, reading.angular_velocity
        return np.array([force.x, force.y, force.z]), np.array([rate.x, rate.y, rate.z])

    def _frame(self, drone: Drone, step: int) -> Array:
        if not drone.lidar or (frame := drone.lidar.wait_for(step, _FRAME_TIMEOUT_S)) is None:
            raise GazeboError("Gazebo's lidar sent no frame for this step")
        return frame

    def _advance(self) -> None:
        self._server.step()
        self._states = np.array([drone.read() for drone in self.drones])

    def _hold(self, states: Array, steps: int) -> None:
        for _ in range(steps):
            for drone, state in zip(self.drones, states, strict=True):
                drone.teleport(state)
            self._advance()

    def _start(self, multirotor: Multirotor, states: Array) -> None:
        """Every flight has new drones, which go through the same steps, so that no earlier flight leaves a trace."""
        # A motor plugin's speed cannot be set, so the rotors spin up while the drones wait aloft.
        lag_steps = max(rotor.lags_s[0] for rotor in multirotor.rotors) / STEP_S
        spin_up_steps, command = math.ceil(_SPIN_UP_LAGS * lag_steps), np.zeros(COMMAND_SIZE)
        command[THRUST] = 0.0 if self._is_real_time else multirotor.mass_kg * GRAVITY_MPS2
        # The lidar fires at multiples of its period, so every flight starts on one.
        period = self._sweep.steps_per_frame if self._sweep else 1
        self._server.step(1 + -(self._server.steps + 1 + len(states) + spin_up_steps + _SETTLING_STEPS) % period)
        self.drones = [Drone(self._server, multirotor, number, self._sweep) for number in range(len(states))]
        self._listen_to_lidars(False)
        for drone in self.drones:
            drone.contacts.listen(not self._is_real_time)  # on the ground, each step would bring a message
            drone.command(command)
        self._server.step(spin_up_steps)
        self._listen_to_lidars(True)
        self.movers_start_s = 0.0
        self._movers.place(0.0)
        self._hold(states, _SETTLING_STEPS)
        self._first_step, self._viewpoints = self._server.steps, [(self._server.steps, self._states[0])]
        for drone in self.drones if self._sweep else ():
            self._frame(drone, self._first_step)

    def _prove(self, multirotor: Multirotor) -> None:
        self.drones = [drone := Drone(self._server, multirotor, 0, self._sweep)]
        self._advance()
        if not self._states[0, VELOCITY + 2] < 0:
            raise GazeboError("Gazebo is running without physics: a body did not fall. Rebuild the environment")
        deadline, waiting = time.monotonic() + _FRAME_TIMEOUT_S, self._states
        while drone.lidar and drone.lidar.first_step is None:
            if time.monotonic() > deadline:
                raise GazeboError("Gazebo's lidar does not render here; --fast-lidar needs no renderer")
            self._hold(waiting, 1)
            time.sleep(0.002)
        self._remove_drones()
        self._is_proved = True

    def _remove_drones(self) -> None:
        while self.drones:
            self.drones.pop().remove()

    def _load(self, world: World, radius_m: float) -> None:
        seen_m = max(self._sweep.reach_m if self._sweep else 0.0, REACH_M if self._window else 0.0)
        if self._tiled == (world, seen_m):
            return
        for tiles in self._tiles:
            tiles.remove()
        seen, unseen = obstacle_triangles(world)
        self._tiles = [Tiles(self._server, np.concatenate([seen, unseen]), radius_m, is_solid=True)]
        if seen_m:
            # Gazebo draws only the front of a triangle, and a user's mesh may be open or inside out.
            sides = np.concatenate([seen, seen[:, ::-1]]) if world.surfaces else seen
            self._tiles.append(Tiles(self._server, sides, seen_m, is_solid=False))
        self._movers.remove()
        self._movers, self._tiled = MoverModels(self._server, world.movers if seen_m else NO_MOVERS), (world, seen_m)

    def _follow(self, states: Array) -> None:
        for tiles in self._tiles:
            tiles.follow(None if self._is_real_time else states[:, POSITION_XYZ])

    def _listen_to_lidars(self, wanted: bool) -> None:
        for lidar in filter(None, (drone.lidar for drone in self.drones)):
            lidar.listen(wanted)

    def _before_exit(self) -> None:
        """A message that is being delivered while Python exits aborts the process."""
        for drone in self.drones:
            drone.listen(False)
        time.sleep(_LAST_FRAME_S)


def start(simulation: Simulation) -> GazeboSimulator:
    return GazeboSimulator(simulation)

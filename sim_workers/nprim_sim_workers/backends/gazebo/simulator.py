"""Gazebo behind the simulator protocol: its physics moves the drones, and its gpu_lidar sees the forest."""

import atexit
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np

from nprim_flight.core.airframe import VELOCITY, Airframe, level_state
from nprim_models.core.geometry import Array
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.gazebo import isolation, sdf
from nprim_sim_workers.backends.gazebo.body import Body
from nprim_sim_workers.backends.gazebo.lidar import LidarFeed
from nprim_sim_workers.backends.gazebo.movers import MoverModels
from nprim_sim_workers.backends.gazebo.server import GazeboError, Server
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due
from nprim_sim_workers.vehicle.actuators import Actuators
from nprim_sim_workers.worlds.exports import to_obj
from nprim_sim_workers.worlds.mesh import for_lidar
from nprim_sim_workers.worlds.movers import NO_MOVERS
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.world import World

_FRAME_TIMEOUT_S = 90.0  # the first frame compiles shaders
_SETTLING_STEPS = 4  # for a teleport, or a new model, to reach the physics and the renderer
_LAST_FRAME_S = 0.1  # for the thread that delivered a frame to leave Python; it needs well under 1 ms of CPU


class GazeboSimulator:
    """One server, kept between flights. Its drones are spawned again only when the airframe or the sensor changes."""

    def __init__(self, own_lidar: bool) -> None:
        self._own_lidar = own_lidar
        with isolation.private_home():
            self._server = Server(renders=own_lidar)
        self._spawned: tuple[Airframe, Sensor, int] | None = None
        self._drones: dict[str, Body] = {}
        self._feeds: list[LidarFeed] = []
        self._world: World | None = None
        self._forest: str | None = None
        self._movers = MoverModels(self._server, NO_MOVERS)
        self._steps = 0  # since the reset
        atexit.register(self._before_exit)

    def reset(self, world: World, airframe: Airframe, sensor: Sensor, states: Array) -> None:
        self._sensor, self._actuators = sensor, Actuators(airframe, len(states))
        if self._spawned != (airframe, sensor, len(states)):
            with isolation.private_home():  # the renderer starts with the first lidar
                self._spawn(airframe, sensor, states)
            self._spawned = (airframe, sensor, len(states))
        with tempfile.TemporaryDirectory() as folder:
            if self._own_lidar and world is not self._world:
                self._load_world(world, Path(folder))
            self._world, self._steps = world, 0
            self._hold_until_frame(states)

    def step(self, commands: Array, wind_W: Array) -> Array:
        wrenches = self._actuators.step(self._states, commands, wind_W).tolist()
        for body, wrench in zip(self._drones.values(), wrenches, strict=True):
            body.apply_wrench(wrench)
        self._steps += 1
        is_due = self._own_lidar and is_scan_due(self._sensor, self._steps)
        if self._own_lidar and sdf.steps_per_frame(self._sensor) == 1:
            self._listen(is_due)
        if is_due:
            self._movers.place(self._steps * STEP_S)
        self._advance()
        return self._states

    def ranges(self) -> Array:
        assert self._world is not None
        if not self._own_lidar:
            return cast_sensor(self._world, self._sensor, self._states, self._steps * STEP_S)
        frames = [feed.wait_for(self._server.steps, _FRAME_TIMEOUT_S) for feed in self._feeds]
        if any(frame is None for frame in frames):
            raise GazeboError("Gazebo's lidar sent no frame for this step")
        return np.array(frames)

    def _advance(self) -> None:
        self._server.step()
        self._states = np.array([body.read() for body in self._drones.values()])

    def _hold(self, states: Array) -> None:
        for body, state in zip(self._drones.values(), states, strict=True):
            body.teleport(state)
        self._advance()

    def _hold_until_frame(self, states: Array) -> None:
        """The lidar fires at multiples of its period, so every flight starts on one."""
        period = sdf.steps_per_frame(self._sensor) if self._own_lidar else 1
        # A teleport is computed from the old pose, and keeps its rounding. A stay at the origin wipes that out.
        origin = np.tile(level_state((0.0, 0.0, 0.0), 0.0), (len(states), 1))
        self._listen(True)
        for _ in range(_SETTLING_STEPS + -(self._server.steps + 2 * _SETTLING_STEPS) % period):
            self._hold(origin)
        self._movers.place(0.0)
        for _ in range(_SETTLING_STEPS):
            self._hold(states)
        self.ranges()

    def _spawn(self, airframe: Airframe, sensor: Sensor, states: Array) -> None:
        self._listen(False)
        for name in self._drones:
            self._server.remove(name)
        self._server.step()
        names = [f"drone_{uuid.uuid4().hex}" for _ in states]
        for name in names:
            self._server.create(sdf.drone(name, airframe, sensor if self._own_lidar else None, f"/{name}/lidar"))
        self._server.step()
        self._drones = {name: Body(self._server.ecm, name) for name in names}
        self._advance()
        if not (self._states[:, VELOCITY + 2] < 0).all():
            raise GazeboError("Gazebo is running without physics: a body did not fall. Rebuild the environment")
        if self._own_lidar:
            self._feeds = [LidarFeed(self._server.node, f"/{name}/lidar", sensor) for name in names]
            self._listen(True)
            self._wait_for_renderer(states)

    def _wait_for_renderer(self, states: Array) -> None:
        deadline = time.monotonic() + _FRAME_TIMEOUT_S
        while not all(feed.has_delivered for feed in self._feeds):
            if time.monotonic() > deadline:
                raise GazeboError("Gazebo's lidar does not render here; --fast-lidar needs no renderer")
            self._hold(states)
            time.sleep(0.002)

    def _load_world(self, world: World, folder: Path) -> None:
        if self._forest:
            self._server.remove(self._forest)
        self._forest = f"forest_{uuid.uuid4().hex}"  # meshes are cached by name: a reused one keeps the old forest
        mesh = folder / f"{self._forest}.obj"
        mesh.write_text(to_obj(*for_lidar(world)), encoding="utf-8")
        self._server.create(sdf.forest(self._forest, mesh))
        self._movers.remove()
        self._movers = MoverModels(self._server, world.movers)

    def _listen(self, wanted: bool) -> None:
        for feed in self._feeds:
            feed.listen(wanted)

    def _before_exit(self) -> None:
        """A frame that is being delivered while Python exits aborts the process."""
        self._listen(False)
        time.sleep(_LAST_FRAME_S)


def start(simulation: Simulation) -> GazeboSimulator:
    return GazeboSimulator(own_lidar=not simulation.fast_lidar)

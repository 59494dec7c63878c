"""Isaac Lab behind the simulator protocol: its physics moves the drones, and its ray caster sees their forests."""

import os
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from nprim_flight.core.airframe import ATTITUDE, BODY_RATE, GRAVITY_MPS2, Airframe
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.errors import InputError, NprimError
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation, isaac_python
from nprim_sim_workers.core.processes import last_lines, piped_child
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.vehicle.actuators import Actuators
from nprim_sim_workers.worlds.exports import to_usd
from nprim_sim_workers.worlds.mesh import for_lidar
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.world import World

_ANSWER_S = 600.0  # a first start compiles
_BURIED = Motion(False, (0.1, 0.1, 0.1), np.array([[0.0, 0.0, 0.0, -10.0]]))  # under the floor, where no ray goes
_DRONE = """#usda 1.0
(
    defaultPrim = "Drone"
    metersPerUnit = 1
    upAxis = "Z"
)

def Xform "Drone" (prepend apiSchemas = ["PhysicsRigidBodyAPI", "PhysicsMassAPI"])
{{
    float physics:mass = {0.mass_kg}
    float3 physics:diagonalInertia = {0.inertia_kgm2}
    point3f physics:centerOfMass = (0, 0, 0)
    quatf physics:principalAxes = (1, 0, 0, 0)
}}
"""


class IsaacSimulator:
    """The drones have no collision shapes: the judge finds contact."""

    def __init__(self, own_lidar: bool) -> None:
        self._own_lidar, stack = own_lidar, ExitStack()
        weakref.finalize(self, stack.close)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nprim-isaac-")))
        self._cache = _kernel_cache()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        environment |= {"WARP_CACHE_PATH": str(self._cache), "TMPDIR": str(self._folder), "PYTHONNOUSERSITE": "1"}
        command = [str(isaac_python()), "-P", str(Path(__file__).with_name("lab.py"))]
        _, self._pipe = stack.enter_context(piped_child(command, self._folder / "output", env=environment))
        self._is_warm, self._forests = False, dict[World, str]()

    def reset(
        self, world: World | Sequence[World], airframe: Airframe, sensor: Sensor, states: Array, model: object = None
    ) -> None:
        self._worlds = [world] * len(states) if isinstance(world, World) else _with_equal_movers(world)
        self._sensor, self._states, self._actuators = sensor, states.copy(), Actuators(airframe, len(states))
        self._steps = 0
        if not self._is_warm:
            with FileLock(self._cache / ".lock"):  # a node's first worker compiles the kernels, and the rest wait
                self._build(airframe)
                self._ask("step", np.zeros((len(states), 6)))
                self.ranges()
            self._is_warm = True
        self._build(airframe)

    def step(self, commands: Array, wind_W: Array) -> Array:
        wrenches = self._actuators.step(self._states, commands, wind_W)
        for wrench, state in zip(wrenches, self._states, strict=True):
            wrench[:3] = wrench[:3] @ matrix_of(state[ATTITUDE:])
        self._steps += 1
        self._states = self._ask("step", wrenches).astype(float)
        return self._states

    def ranges(self) -> Array:
        time_s = self._steps * STEP_S
        if self._own_lidar:
            centres = np.concatenate([world.movers.centres_at(time_s) for world in self._worlds])
            return self._ask("ranges", centres).astype(float)
        pairs = zip(self._worlds, self._states, strict=True)
        return np.concatenate([cast_sensor(world, self._sensor, state[None], time_s) for world, state in pairs])

    def _build(self, airframe: Airframe) -> None:
        for gone in self._forests.keys() - self._worlds:
            Path(self._forests.pop(gone)).unlink()
        for new in set(self._worlds) - self._forests.keys() if self._own_lidar else ():
            self._forests[new] = self._written(to_usd(*for_lidar(new), new.movers, is_animated=False))
        (R_BS, p_BS), states = self._sensor.pose(np.eye(3), np.zeros(3)), self._states.copy()
        rays = np.array(np.broadcast_arrays(p_BS, self._sensor.rays_S @ R_BS.T)) if self._own_lidar else None
        for state in states:  # it takes the body's rate in the world's frame
            state[BODY_RATE:] = matrix_of(state[ATTITUDE:]) @ state[BODY_RATE:]
        forests = [self._forests[world] for world in self._worlds if self._own_lidar]
        drone = self._written(_DRONE.format(airframe))
        self._ask("reset", STEP_S, GRAVITY_MPS2, forests, drone, rays, self._sensor.range_m, states)
        Path(drone).unlink()

    def _written(self, usd: str) -> str:
        (path := self._folder / f"{uuid.uuid4().hex}.usda").write_text(usd, encoding="utf-8")  # USD caches by name
        return str(path)

    def _ask(self, *request: Any) -> Any:
        try:
            self._pipe.send(request)
            if not self._pipe.poll(_ANSWER_S):
                raise NprimError(f"Isaac Lab gave no answer in {_ANSWER_S:g} s")
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            raise NprimError(f"Isaac Lab ended: {last_lines(self._folder / 'output', 3)}") from None


def _with_equal_movers(worlds: Sequence[World]) -> list[World]:
    """Isaac Lab needs the same number of shapes for each drone, so a world with fewer movers is given buried ones."""
    most = max(len(world.movers) for world in worlds)
    return [
        replace(world, movers=world.movers + Movers.of([_BURIED] * lacking))
        if (lacking := most - len(world.movers))
        else world
        for world in worlds
    ]


def _kernel_cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nprim", "warp")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot keep Isaac Lab's kernels in {folder}: {error.strerror}; set XDG_CACHE_HOME") from None
    return folder


def start(simulation: Simulation) -> IsaacSimulator:
    return IsaacSimulator(own_lidar=not simulation.fast_lidar)

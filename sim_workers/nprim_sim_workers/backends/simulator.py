"""The one protocol behind which every simulator stands, and the registry of them."""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from pydantic import Field, model_validator

from nprim_flight.core.airframe import Airframe, level_state
from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError, NprimError, unknown_name
from nprim_models.scan import Sensor
from nprim_sim_workers.sensors.panorama import Panorama
from nprim_sim_workers.vehicle.multirotor import Multirotor
from nprim_sim_workers.worlds.world import World


class Entry(NamedTuple):
    """A simulator in the registry."""

    module: str
    memory_gib: float  # that a worker may come to use before it is replaced
    drones: int = 1  # flown at once; where that is more, its `reset` also takes a world, and `step` a wind, for each
    is_one_per_process: bool = False  # a second one would crash the process


SIMULATORS = {
    "native": Entry("nprim_sim_workers.backends.native.simulator", 1.0),
    "gazebo": Entry("nprim_sim_workers.backends.gazebo.simulator", 2.0, is_one_per_process=True),
    "isaac": Entry("nprim_sim_workers.backends.isaac.simulator", 2.5, 8),
}


class Simulator(Protocol):
    """Steps a batch of n drones that neither see nor touch each other. Contact is the judge's to find."""

    def reset(
        self, world: World, airframe: Airframe, sensor: Sensor, states: Array, model: Multirotor | None = None
    ) -> None:
        """Start at `states` (n, STATE_SIZE), with the rotors at hover thrust. Nothing of earlier flights remains.

        A simulator that can fly a user's `model` does so, at the airframe's mass. The others fly the airframe.
        """

    def step(self, commands: Array, wind_W: Array) -> Array:
        """Apply `commands` (n, COMMAND_SIZE) in a wind (3,) for STEP_S, and return the new states."""

    def ranges(self) -> Array:
        """(n, rays), as `Scan.from_ranges` takes them. Ask after a reset, and whenever `is_scan_due` from then on."""


@runtime_checkable
class SecondOpinion(Protocol):
    """A simulator that has a lidar which sees all round, and contacts of its own. Both are of its first drone."""

    def panorama(self) -> Panorama | None:
        """What its lidar saw at the last step on which a scan was due, unless the native ray caster is used."""

    def first_contact_step(self) -> int | None:
        """The step since the reset in which the drone first touched anything that is still. It ends the flight."""


class Simulation(Settings):
    """Which simulator flies, and with which shortcuts."""

    name: str = "native"
    fast_lidar: bool = False  # the native ray caster in place of the simulator's own
    perfect_tracking: bool = False  # the drone is wherever its reference is
    watch: bool = Field(False, exclude_if=lambda value: not value)  # in Gazebo's window, and so in real time

    @model_validator(mode="after")
    def _exists(self) -> "Simulation":
        if self.name not in SIMULATORS:
            raise ValueError(unknown_name("simulator", self.name, SIMULATORS))
        if self.perfect_tracking and self.name != "native":
            raise ValueError("only the native simulator has perfect tracking")
        if self.watch and self.name != "gazebo":
            raise ValueError("only Gazebo has a window to watch in")
        if self.fast_lidar and self.name == "native":
            raise ValueError("the native simulator always uses the fast lidar; it is an option for the others")
        return self


@cache
def open_simulator(simulation: Simulation) -> Simulator:
    """This process's shared simulator of that kind, for flights that each run to their end before the next."""
    return _start(simulation)


def start_simulator(simulation: Simulation) -> Simulator:
    """A simulator of the caller's own, or the shared one where a process can have only one."""
    return (open_simulator if SIMULATORS[simulation.name].is_one_per_process else _start)(simulation)


def _start(simulation: Simulation) -> Simulator:
    """Each module in the registry offers `start(simulation)`."""
    try:
        module = import_module(SIMULATORS[simulation.name].module)
    except ImportError as error:
        raise NprimError(f"{simulation.name} does not load ({error}); run `make env` again") from error
    return module.start(simulation)


def prove_simulator(
    simulation: Simulation, airframe: Airframe, sensor: Sensor, model: Multirotor | None = None
) -> None:
    """Start it in an empty world, so that one that cannot run here fails before any flight is blamed."""
    open_simulator(simulation).reset(World(), airframe, sensor, level_state((0.0, 0.0, 1.0), 0.0)[None], model)


def can_cast(simulation: Simulation, sensor: Sensor) -> bool:
    """Whether the simulation can give this sensor's rays."""
    return simulation.name in ("native", *sensor.spec.cast_by) or simulation.fast_lidar


def require_able_to_simulate(simulation: Simulation, sensor: Sensor) -> None:
    if not can_cast(simulation, sensor):
        raise InputError(
            f"{simulation.name}'s own lidar cannot cast the rays of a {sensor.kind} sensor; add --fast-lidar"
        )


def isaac_python() -> Path:
    """`make isaac` puts its environment beside ours."""
    return Path(os.environ.get("NPRIM_ISAAC_PYTHON", f"{sys.prefix}-isaac/bin/python"))


def lack_of(simulation: Simulation) -> str | None:
    """What this machine lacks to run the simulator, in words, or None."""
    if simulation.name == "gazebo" and not (find_spec("gz") and find_spec("gz.sim")):
        return "Gazebo is not installed: put micromamba on the PATH, delete .venv and run `make env`"
    if simulation.watch and not (os.environ.get("DISPLAY") or os.environ.get("GZ_PARTITION", "").startswith("nprim")):
        return "Gazebo's window needs a screen, and DISPLAY is not set"
    if simulation.name == "isaac" and not isaac_python().exists():
        return "Isaac Lab is not installed: run `make isaac`, or name its Python in NPRIM_ISAAC_PYTHON"
    return None

"""The interface of a simulated sensor. `nprim_models.scan.SENSOR_KINDS` names the class for each kind."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.scan import Scan, Sensor
from nprim_sim_workers.sensors.panorama import Panorama
from nprim_sim_workers.vehicle.conditions import Disturbances
from nprim_sim_workers.worlds.world import World


class SensorSetup(NamedTuple):
    """All that a sensor model is built from, for one flight."""

    sensor: Sensor
    world: World
    radius_m: float  # of the aircraft that carries it
    ranges: Callable[[], Array]  # what the simulator measures along `sensor.rays_S` at the present step
    disturbances: Disturbances
    rng: np.random.Generator
    gives_pose: bool = False  # whether the aircraft flies by odometry on this sensor
    panorama: Callable[[], Panorama | None] | None = None  # what the simulator's own lidar last saw all round


class SensorModel(Protocol):
    """A simulated sensor. Its constructor takes a `SensorSetup`.

    Attributes:
        processing_s: The wall time that flight code spent on making the last scan, which is charged to planning.
            It leaves out the time spent on simulating the sensor.
    """

    processing_s: float

    def poll(self, step: int, state: Array, estimate: Array) -> Scan | None:
        """Take the true and the estimated state at each step in turn, and return a scan if one ends on this step."""


class PoseSource(Protocol):
    """Odometry on a sensor's own measurements.

    Attributes:
        processing_s: The wall time that it spent on the last scan.
    """

    processing_s: float

    @property
    def position_m(self) -> Array:
        """The present error of the position."""

    def estimate(self, state: Array, otherwise: Array) -> Array:
        """Take the true state at the next step, and the estimate that there would be without it. Return its own."""


@runtime_checkable
class GivesPose(Protocol):
    """A sensor model by which an aircraft can fly."""

    @property
    def pose(self) -> PoseSource | None:
        """Its odometry, if the setup asked for that."""


def build_sensor_model(setup: SensorSetup) -> SensorModel:
    """Build the model that the registry names for this kind of sensor."""
    return resolve_name(setup.sensor.spec.model)(setup)

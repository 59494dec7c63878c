"""The one description of an aircraft, which every command reads, and what a real flight demands of it."""

import math
from typing import Any

from pydantic import model_validator

from nprim_flight.control.px4_steering import Control
from nprim_flight.core.airframe import Airframe
from nprim_flight.drivers.livox.mount import Lidar
from nprim_flight.estimation.odometry.status import OwnOdometry
from nprim_models.primitives.reach import sensor_for
from nprim_models.scan import Sensor

LIDAR_KIND = "mid360"  # the only sensor that the flight program reads
MOUNT_KEYS = {"tilt_deg": "mount_tilt_deg", "position_m": "mount_position_m"}  # in [lidar], and in [sensor]
_REAL_THRUST_TO_WEIGHT = 2.0  # the default with a lidar: low, since the guard asks for what the aircraft claims to have
_MAX_MOUNT_OFFSET_M = 1.0  # along each axis; more is probably in centimetres or millimetres
# The flight program is stricter than a simulation, in which a sweep may look for where an aircraft fails.
_FLIGHT_LIMITS = {
    "radius_m": (0.0, 0.5),
    "thrust_to_weight": (1.5, math.inf),
    "drag_per_s": (0.0, 2.0),
}


class Aircraft(Airframe):
    """An aircraft file, or a mission's `[aircraft]` table: the airframe's keys, its control and its sensor.

    Attributes:
        control: What the flight program sends to PX4.
        needs_remote: Whether arming needs a remote control. Only a real flight uses it.
        sensor: The range sensor, of any kind, as simulators and planners know it.
        lidar: The Livox Mid-360 that is installed, with its network address. With this table, `sensor` is that
            lidar, its mount may be stated in either table, and `thrust_to_weight` defaults to a cautious value.
        odometry: Present if the aircraft's position comes from our own odometry on that lidar.
    """

    control: Control = "px4-attitude"
    needs_remote: bool = True
    sensor: Sensor = Sensor()
    lidar: Lidar | None = None
    odometry: OwnOdometry | None = None

    @model_validator(mode="after")
    def _combine_lidar_and_sensor(self) -> "Aircraft":
        if self.lidar is None:
            return self
        if "kind" in self.sensor.model_fields_set and self.sensor.kind != LIDAR_KIND:
            raise ValueError(f"sensor.kind is {self.sensor.kind!r}, but [lidar] describes a {LIDAR_KIND}; keep one")
        mount: dict[str, Any] = {}
        for lidar_key, sensor_key in MOUNT_KEYS.items():
            if (value := getattr(self.lidar, lidar_key)) is None:
                continue
            if sensor_key in self.sensor.model_fields_set and (other := getattr(self.sensor, sensor_key)) != value:
                raise ValueError(f"lidar.{lidar_key} is {value}, but sensor.{sensor_key} is {other}; keep one")
            mount[sensor_key] = value
        # The settings are frozen, and this completes them before anybody has seen them.
        object.__setattr__(self, "sensor", self.sensor.model_copy(update={"kind": LIDAR_KIND, **mount}))
        if "thrust_to_weight" not in self.model_fields_set:
            object.__setattr__(self, "thrust_to_weight", _REAL_THRUST_TO_WEIGHT)
        if max(map(abs, self.sensor.mount_position_m)) > _MAX_MOUNT_OFFSET_M:
            key = "lidar.position_m" if self.lidar.position_m else "sensor.mount_position_m"
            raise ValueError(f"{key} is over {_MAX_MOUNT_OFFSET_M:g} m from the aircraft's centre; give it in metres")
        return self

    @property
    def airframe(self) -> Airframe:
        """Its physical parameters alone."""
        return Airframe(**self.model_dump(include=set(Airframe.model_fields)))

    @property
    def is_placed_without_gps(self) -> bool:
        """Whether its own odometry is told where on Earth it starts, and which way it faces there."""
        return self.odometry is not None and {"origin_deg", "heading_deg"} <= self.odometry.model_fields_set

    def sensor_at(self, speed_mps: float) -> Sensor:
        """Return its sensor, with the range that a policy needs at this speed limit."""
        limit = {"tracking_range_m": self.sensor.range_m} if self.sensor.has_stated_range else {}
        return sensor_for(self.sensor.model_copy(update=limit), speed_mps)


class RealAircraft(Aircraft):
    """An aircraft that is described well enough to fly. Whatever has no safe default must be stated."""

    lidar: Lidar

    @model_validator(mode="after")
    def _is_fit_to_fly(self) -> "RealAircraft":
        is_stated = {
            "radius_m": "radius_m" in self.model_fields_set,
            "lidar.address": self.lidar.address is not None,
            "lidar.tilt_deg": "mount_tilt_deg" in self.sensor.model_fields_set,
        }
        if missing := [key for key in is_stated if not is_stated[key]]:
            raise ValueError(f"{missing[0]} is missing, and a real flight has no safe default for it")
        if self.odometry and not self.lidar.multicast:
            raise ValueError(
                '[odometry] shares the lidar with the flight program, so add lidar.multicast = "224.1.1.5"'
            )
        for key, (low, high) in _FLIGHT_LIMITS.items():
            if not low <= (value := getattr(self, key)) <= high:
                limit = f"at least {low:g}" if value < low else f"at most {high:g}"
                raise ValueError(f"{key} = {value:g}: a real flight needs {limit}")
        for key, default in Sensor(kind=LIDAR_KIND):
            if key not in MOUNT_KEYS.values() and getattr(self.sensor, key) != default:
                raise ValueError(f"the flight program sets sensor.{key} itself; remove it")
        return self

"""The simulated aircraft, and the path from a reference to its rotors."""

from dataclasses import replace
from typing import Literal, Protocol

import numpy as np
from pydantic import Field, model_validator

from nprim_flight.control import px4_steering
from nprim_flight.control.braking import JERK_MPS3
from nprim_flight.control.envelope import Envelope, usable_thrust_mps2
from nprim_flight.control.se3 import Gains, Se3Controller
from nprim_flight.control.tracker import Reference
from nprim_flight.core.airframe import Airframe
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.missions.aircraft import LIDAR_KIND
from nprim_flight.navigation.navigator import Navigation
from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError
from nprim_models.scan import Sensor
from nprim_sim_workers.vehicle.conditions import Conditions
from nprim_sim_workers.vehicle.multirotor import Multirotor
from nprim_sim_workers.vehicle.through_px4 import Link, ThroughPx4

_BRAKING_SHARE = 0.65  # of the level acceleration, with which an agile aircraft brakes: 12 m/s^2 for the default one


class Controller(Protocol):
    """Turns the tracker's references into commands. `lead_s` is how long a command takes to act."""

    lead_s: float

    def command(self, state: Array, reference: Reference) -> Array:
        """Return the command (COMMAND_SIZE,) for this estimated state. It is called every STEP_S."""


class Vehicle(Settings):
    """The aircraft, its flight code's settings and the air that it flies in."""

    airframe: Airframe = Airframe()
    # A user's Gazebo model, whose twin the airframe then is. In a settings file it is the model's path.
    model: Multirotor | None = Field(None, exclude_if=lambda value: value is None)
    controller: Literal["se3"] | px4_steering.Control = "se3"
    gains: Gains = Gains()
    px4: Px4Gains = Px4Gains()
    link: Link = Link()  # to PX4; the SE(3) controller has none
    pose: Literal["modelled", "lidar"] = "modelled"  # by `conditions`, or from our odometry on the Mid-360
    navigation: Navigation = Navigation()
    conditions: Conditions = Conditions()

    @model_validator(mode="after")
    def _is_its_models_twin(self) -> "Vehicle":
        for key, value in self.model.airframe if self.model else ():
            own = getattr(self.airframe, key)
            if not (np.allclose(own, value, rtol=1e-6) or (key == "radius_m" and own > value)):
                raise ValueError(f"airframe.{key} is {own}, and its model has {value}; change the model instead")
        return self

    @property
    def envelope(self) -> Envelope:
        """The motion that this airframe can track under this controller."""
        if self.controller == "se3":
            # The jerk was set for the default motors. Slower ones tilt the aircraft more slowly.
            jerk_mps3 = JERK_MPS3 * min(1.0, Airframe().motor_lag_s / self.airframe.motor_lag_s)
            response = self.gains.response(self.airframe)
            envelope = Envelope(usable_thrust_mps2(self.airframe), jerk_mps3=jerk_mps3, response=response)
            agile_mps2 = _BRAKING_SHARE * envelope.accelerations_mps2[0] * jerk_mps3 / JERK_MPS3
            return replace(envelope, braking_mps2=max(envelope.braking_mps2, agile_mps2))
        return px4_steering.envelope_under_px4(self.airframe, self.px4, self.controller, self.link.delay_s)

    def require_suited(self, sensor: Sensor) -> None:
        """Raise `InputError` if it is to fly by an odometry that this sensor cannot give."""
        if self.pose == "lidar" and sensor.kind != LIDAR_KIND:
            raise InputError(f'vehicle.pose = "lidar" needs sensor.kind = "{LIDAR_KIND}", as `--preset field` has')

    def build_controller(self, state: Array, rng: np.random.Generator) -> Controller:
        """Return a new controller for a flight that starts in this state."""
        if self.controller == "se3":
            return Se3Controller(self.airframe, self.gains)
        return ThroughPx4(self.controller, self.airframe, self.px4, self.link, state, rng)

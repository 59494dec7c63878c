"""What the control loop tells the planning process."""

from typing import NamedTuple

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.drivers.px4.telemetry import Odometry
from nprim_flight.onboard.navigation_request import NavigationRequest


class StartLidar:
    """Send the lidar its start-up commands."""


class Climb(NamedTuple):
    """The aircraft is about to be armed, so its take-off column stays where it is."""

    ground_m: float  # its estimated height as it stands


class Resume(NamedTuple):
    """The aircraft is braking, and not on the last trajectory that was planned. Plan on from there."""

    braking: TimedTrajectory
    must_land: bool  # give up the goals, and find ground near by


# A request starts the navigation, and None ends it.
Order = Odometry | Climb | NavigationRequest | Resume | None

"""What the control loop tells the planning process."""

from typing import NamedTuple

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.drivers.px4.telemetry import Odometry
from nprim_flight.missions.mission import Route
from nprim_flight.onboard.navigation_request import NavigationRequest


class StartLidar:
    """Send the lidar its start-up commands."""


class Climb(NamedTuple):
    """The aircraft is about to be armed, so its take-off column stays where it is."""

    ground_m: float  # its estimated height as it stands


class Leg(NamedTuple):
    """What to fly next."""

    route: Route
    lands: bool  # whether to look for ground at its end


class Resume(NamedTuple):
    """The aircraft is braking, and not on the last trajectory that was planned. Plan on from there."""

    braking: TimedTrajectory
    must_land: bool  # give up the goals, and find ground near by
    leg: Leg | None = None  # in place of the present one


class LimitSpeed(NamedTuple):
    """Keep under this speed as well as under the mission's, until the next such order."""

    max_mps: float


# A request starts the navigation. None ends it, and the mapping goes on for the next request.
Order = Odometry | Climb | NavigationRequest | Resume | LimitSpeed | None

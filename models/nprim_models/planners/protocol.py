"""The interface of a planner: what it is told, and what it must offer. It never sees the true world."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from nprim_models.core.blocks import Blocks
from nprim_models.core.geometry import Array
from nprim_models.core.stages import Stages
from nprim_models.planners.fence import Fence
from nprim_models.planners.tracks import Tracks
from nprim_models.scan import Scan, Sensor
from nprim_models.trajectory import Trajectory


@dataclass(frozen=True)
class Briefing:
    """What a planner is told once, when it is built for a flight."""

    speed_mps: float  # the limit
    radius_m: float  # of the aircraft
    fence: Fence
    stages: Stages = field(default_factory=Stages, compare=False)  # `with stages("mapping"):` times a stage


class Surroundings(Protocol):
    """The local map: what the sensor has shown so far."""

    @property
    def newest(self) -> Scan: ...

    @property
    def blocks(self) -> Blocks:
        """All remembered returns, for compiled code. They change with the next scan."""

    @property
    def tracks(self) -> Tracks:
        """The obstacles that move, as of the newest scan."""

    def points_near(self, centre_W: Array, radius_m: float) -> Array:
        """(n, 3): remembered returns, about one to every 0.1 m cell."""

    def seen_along(self, origin_W: Array, rays_W: Array, distances_m: Array, radius_m: float, above_m: float) -> Array:
        """(n,): for each unit ray, the last of these rising distances to which a body could fly in seen space.

        `above_m` more than its radius must be seen above and below it. The first distance is not tested.
        """


class Caution(NamedTuple):
    """What a guard asks of a planner: in gusts, in clutter, or where the sensor's range limits the speed."""

    margin_m: float = 0.0  # beyond the usual one
    speed_share: float = 1.0  # of the speed limit
    pace_mps: float = math.inf  # the speed to size a plan for, if that is under the limit
    limit_mps: float = math.inf  # the highest speed that a plan may reach now; `speed_share` also leads up to it gently
    lag_s: float = 0.05  # of the aircraft's tilt rate; its tracking error in a manoeuvre grows with this
    stopping_s: float = 0.35  # how much of a plan's time a stop from the present speed would use up


@dataclass(frozen=True)
class Observation:
    """What a planner is told each time that it is asked for a trajectory."""

    time_s: float  # when the new trajectory will take over
    start: Array  # (3, 3): the position, velocity and acceleration that it must start with
    heading_rad: float
    goal_W: Array  # (3,)
    surroundings: Surroundings
    caution: Caution = Caution()  # noqa: RUF009  It is immutable.
    measured: Array = field(default_factory=lambda: np.zeros((2, 3)))  # the estimated position and velocity, now
    scans: tuple[Scan, ...] = ()  # since it was last asked
    tracking_error_m: float = 0.0  # its peak over the last second or so
    is_due: bool = True  # whether our navigator's triggers call for a plan; a self-paced planner is asked regardless

    @property
    def tracks(self) -> Tracks:
        """The obstacles that move. Among the map's points, each shows only where the newest scan found it."""
        return self.surroundings.tracks


class Planner(Protocol):
    """Turns an observation into a trajectory. One is built anew for each flight."""

    @property
    def sensor(self) -> Sensor: ...

    def plan(self, observation: Observation) -> Trajectory | None:
        """Return a trajectory from `observation.start`, or None to keep the old. Raise `NoWayForward` to give up."""


class Gaze(NamedTuple):
    """A planner's yaw rule: face where the trajectory is `ahead_s` later, turning at up to `rate_radps`."""

    ahead_s: float
    rate_radps: float
    heading_rad: float | None = None  # to face instead


@runtime_checkable
class SelfPacedPlanner(Planner, Protocol):
    """A planner that is asked fifty times a second, and returns None until its own rules call for a new trajectory."""

    @property
    def gaze(self) -> Gaze: ...

"""What an episode starts from, and the record that it leaves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import POSITION_XYZ
from nprim_flight.safety.guard import Guard
from nprim_models.core.geometry import Array, Vector
from nprim_models.core.stages import Stages
from nprim_models.scan import Scan, Sensor
from nprim_sim_workers.env.contact import Contact
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.measures import Score
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import Course


@dataclass(frozen=True)
class Flight:
    """A finished episode, in the simulator's frame."""

    outcome: Outcome
    detail: str  # the cause, where the outcome alone does not give it
    score: Score
    states: Array  # (n, STATE_SIZE), STEP_S apart
    references_W: Array  # (n, 3): where the drone was meant to be
    acceleration_jump_mps2: float  # the largest, where one trajectory took over from another
    replans: int
    interventions: int  # plans that the guard rejected or replaced
    plan_s: list[float]  # wall time for each new trajectory, from raw scans on
    busy_s: float  # wall time of all planning, including that after the last new trajectory
    slowest_cycle_s: float  # CPU time of one cycle of the navigator, with its plan if one was due
    origin: Vector  # of the simulator's frame, in the scenario's
    contact: Contact | None  # if it ended in a collision
    tracks: Array  # what the aircraft believed about movers, as `track_history.tabulated` gives it
    scan_s: list[float]  # all onboard work from each scan to the next: deskewing, odometry, mapping and planning

    @property
    def tracking_rms_m(self) -> float:
        return math.sqrt(((self.states[:, POSITION_XYZ] - self.references_W) ** 2).sum(axis=1).mean())


class Observer(Protocol):
    """Watches an episode without affecting it, for example to record it."""

    def see(self, time_s: float, scans: Sequence[Scan], timed: TimedTrajectory | None) -> None:
        """Called after each cycle of the navigator, with its scans and any new trajectory."""

    def end(self, flight: Flight) -> None:
        """Called once, when the episode is over."""


@dataclass(frozen=True)
class Setup:
    """All that decides an episode, apart from the simulator and the plans. The guard and the rng serve one episode."""

    course: Course
    sensor: Sensor
    vehicle: Vehicle
    speed_mps: float  # the limit
    rng: np.random.Generator  # for wind and noise
    guard: Guard | None = None
    is_self_paced: bool = False  # the planner is asked on every cycle, and decides for itself when to answer
    judges_each_plan: bool = False  # no plan is asked for after the end, which a reward needs and a benchmark does not
    stages: Stages = field(default_factory=Stages)
    observer: Observer | None = None
    tell_teacher: Callable[[Array], None] | None = None  # the true position, before each plan

"""A trial is a planner in a scenario under fixed settings. With a seed it is an episode, and decides it wholly."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from nprim_flight.safety.guard import GuardLevel
from nprim_models.baselines.settings import Baselines
from nprim_models.core.settings import Settings, fingerprint
from nprim_models.primitives.library import Expert
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.external.ros.workspace import Build
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.scenario import Course, Scenario
from nprim_sim_workers.worlds.scripted_movers import Mover

BenchStream = Literal["benchmark", "tuning"]
_SITL_LABELS = (
    "pose",
    "fault",
    "px4_release",
    "compass_error_deg",
    "mission_name",
    "acts",
)  # one that is unset is left out, as in stored labels
_COLUMN_M = 1.6  # beyond the radius, that the flight program must see to be free before it arms
_WARM_UP = Scenario(  # with a wall in the way, so that the guard's rarer paths run too
    forest=Forest(size_m=(8.0, 12.0, 10.0), cylinders=2, rings=1, traps=1), start=(-7.0, 0.0, 3.0), goal=(6.0, 0.0, 3.0)
)
_MOVING_WARM_UP = Scenario(  # with a mover that comes head-on, and has to be avoided
    forest=Forest(cylinders=0, rings=0),
    movers=(Mover(radius_m=0.3, height_m=4.0, path=[(0.0, 0.0, 0.3, 0.0), (5.0, -6.0, 0.0, 0.0)]),),
    start=(-7.0, 0.0, 3.0),
    goal=(3.0, 0.0, 3.0),
)


class Code(Settings):
    """Hashes of the source that decides a trial's flights."""

    shared: str  # the worlds, the simulator, the sensors, the navigator, the tracker and the judge
    planner: str
    guard: str


class Trial(Settings):
    """All the settings with which one planner flies one scenario. Results store it, so its keys must stay."""

    release: str  # that began it; a later one may add flights while `code` is the same
    code: Code | None = None  # None in results from before it was recorded
    study: str
    swept: dict[str, Any]  # by dotted key
    planner: str
    baseline: str | None  # the published planner that it is, or reimplements
    policy_sha256: str | None
    code_sha256: str | None  # of a user's own planner
    source_sha256: str | None = None  # of the same, without its comments and layout
    build: Build | None  # of an official one
    guard: GuardLevel
    input_noise: float
    expert: Expert
    baselines: Baselines
    sensor: Sensor
    is_own_mount: bool  # the kind and tilt are the planner's, and not the campaign's
    shared_sensor_keys: tuple[str, ...] = ()  # those that the campaign lays over every planner's sensor
    is_own_delay: bool = False  # the campaign gives this planner a delay in place of the vehicle's
    scenario_name: str
    scenario: Scenario
    worlds: BenchStream
    speed_mps: float
    simulation: Simulation
    vehicle: Vehicle
    sitl: Sitl | None = None

    @property
    def labels(self) -> dict[str, str | float]:
        """What tells trials apart in a table. Two with the same labels and other settings cannot share one."""
        simulation = self.simulation
        labels: dict[str, str | float] = {
            "planner": self.planner,
            "scenario": self.scenario_name,
            "sim": simulation.name,
            "lidar": "native" if simulation.fast_lidar else simulation.name,
            "sensor": self.sensor.name,
            "input_noise": self.input_noise,
            "speed_mps": self.speed_mps,
            "guard": self.guard,
            "controller": "perfect" if simulation.perfect_tracking else self.vehicle.controller,
            "study": self.study,
        }
        labels |= {key: json.dumps(value) if isinstance(value, list) else value for key, value in self.swept.items()}
        labels |= {"model": self.vehicle.model.name} if self.vehicle.model else {}
        if self.sitl:
            labels["sim"] = self.sitl.name + "-gazebo" * (simulation.name == "gazebo")
            labels |= {key: value for key, value in self.sitl if key in _SITL_LABELS and value}
            labels |= {"gps": self.sitl.gps} if self.sitl.gps != "rtk" else {}
        return labels

    @property
    def is_policy(self) -> bool:
        """Whether its planner is a policy other than a baseline's, to which the guard and input noise always apply."""
        return self.policy_sha256 is not None and self.baseline is None

    @property
    def file_hashes(self) -> list[str]:
        return [*filter(None, [self.policy_sha256, self.code_sha256]), *self.scenario.file_hashes]

    @property
    def warm_ups(self) -> list["Trial"]:
        """Short flights that compile and load what this one runs. Even a still world may give the guard a track."""
        scenarios = [_WARM_UP, *[_MOVING_WARM_UP] * (self.guard != "off")]
        changes = {"simulation": Simulation(), "worlds": "tuning"}
        return [self.model_copy(update=changes | {"scenario": scenario}) for scenario in scenarios]

    def course(self, seed: int, files: Mapping[str, bytes] | None = None) -> Course:
        rng, radius_m = generator(self.worlds, "world", seed), self.vehicle.airframe.radius_m
        column_m = radius_m + _COLUMN_M if self.sitl else 0.0
        return self.scenario.course(rng, files, radius_m, self.speed_mps, column_m)


@dataclass(frozen=True)
class EpisodeSpec:
    """A trial and a seed, which together decide one episode."""

    trial: Trial
    seed: int
    traced: bool = False

    @cached_property
    def id(self) -> str:
        # The hashes of the source stand for these, so that a new comment does not rename a flight.
        left_out: dict[str, Any] = {"release": True, "code_sha256": True, "scenario": {"generator": {"code_sha256"}}}
        settings = self.trial.model_dump(mode="json", exclude=left_out)
        # The letter keeps a spreadsheet from reading a hash such as 12e45 as a number.
        return "h" + fingerprint([settings, self.seed])

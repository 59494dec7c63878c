"""The settings of `nprim collect`."""

from typing import Any, Literal

from pydantic import Field, model_validator

from nprim_flight.navigation.navigator import Navigation
from nprim_models.core.config_files import flattened, nested
from nprim_models.core.settings import Settings
from nprim_models.errors import InputError
from nprim_models.policies.registry import POLICY_KINDS
from nprim_models.primitives.library import Expert
from nprim_models.scan import SENSOR_KINDS, Sensor
from nprim_sim_workers.backends.simulator import SIMULATORS, Simulation
from nprim_sim_workers.core.release import reached_from, release
from nprim_sim_workers.core.seeds import MAX_SEED
from nprim_sim_workers.jobs.mix import Mix, SpeedLimit, require_moving
from nprim_sim_workers.jobs.plausible_settings import require_plausible
from nprim_sim_workers.jobs.tasks import Tasks, require_possible
from nprim_sim_workers.teacher.costs import Teaching
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.scenario import SCENARIOS, Scenario

_COLLECTOR = "nprim_sim_workers.jobs.collector"
_DRAWN = ("speed_mps", "sensor", "vehicle", "tasks")  # the keys whose values are drawn unless they are stated
_WORLD_WEIGHTS = tuple(f"mix.{key}" for key in Mix.model_fields if key.endswith("_weight"))
_OF_THE_TEACHER = {"pilot", "policy_sha256", "mix", "teacher", "stated"}  # an expert's dataset stores none of these
_EXPERTS_FASTEST_MPS = 10.0  # its primitives do not grow, and would ask for more thrust than an aircraft has


class Collection(Settings):
    """Everything that decides what a dataset holds, apart from its size."""

    seed: int = Field(0, ge=0, le=MAX_SEED)
    pilot: Literal["teacher", "expert", "policy"] = "teacher"  # who flies. The teacher labels, unless the expert flies
    policy_sha256: str | None = None  # of the pilot's file
    simulation: Simulation = Simulation()
    speed_mps: SpeedLimit = 4.0
    tasks: Tasks = Tasks()
    scenarios: tuple[str, ...] = Field((), exclude_if=lambda names: not names)  # in place of all other worlds
    # Derived: each of them as it was read, unless all are built in.
    own_scenarios: tuple[Scenario, ...] = Field((), exclude_if=lambda own: not own)
    mix: Mix = Mix()
    teacher: Teaching = Teaching()
    expert: Expert = Expert(comfort_m=0.8, comfort_weight=80.0)  # a learner's errors need room: see docs/method.md
    sensor: Sensor = Sensor()  # that the stored scans are of
    vehicle: Vehicle = Vehicle()
    # The dotted keys that are held fixed. Derived, and stored, since stored settings have a value for every key.
    stated: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _fits_together(self) -> "Collection":
        if self.vehicle.navigation.replan_m != Navigation().replan_m:
            raise ValueError("collection draws its replanning distance from tasks.replan_m; set that instead")
        if "stated" in self.model_fields_set:
            raise ValueError("stated lists the keys that are set, and cannot be set itself")
        keys = sorted(flattened(self.model_dump(mode="json", exclude_unset=True)))
        if self.pilot != "expert":
            held = (key for key in keys if key.partition(".")[0] in _DRAWN or key in _WORLD_WEIGHTS)
            vars(self)["stated"] = tuple(key for key in held if key != "tasks.per_map")
        elif unused := [key for key in keys if key.startswith(("mix.", "teacher."))]:
            raise ValueError(f"{unused[0]} does not apply where the expert is the pilot")
        elif self.speed_mps > _EXPERTS_FASTEST_MPS:
            raise ValueError(f"speed_mps is {self.speed_mps:g}, and the expert's limit is {_EXPERTS_FASTEST_MPS:g}")
        return self

    def states(self, *keys: str) -> bool:
        """Whether any of these dotted keys, or anything under one, is held fixed."""
        return any(f"{name}.".startswith(f"{key}.") for name in self.stated for key in keys)

    def stated_values(self, table: str) -> dict[str, Any]:
        """The part of a table that is held fixed."""
        values = flattened(self.model_dump(mode="json", include={table}))
        return nested({key: value for key, value in values.items() if key in self.stated}).get(table, {})

    def scenario(self, name: str) -> Scenario:
        """The built-in scenario, or the user's own, that has this name."""
        return self.own_scenarios[self.scenarios.index(name)] if self.own_scenarios else SCENARIOS[name]

    def require_flyable(self) -> None:
        """Refuse settings that cannot be flown, before any worker starts."""
        require_plausible(self)
        require_possible(self.tasks)
        require_moving(self.mix.mover_scenarios)
        if self.scenarios and self.states(*_WORLD_WEIGHTS):
            raise InputError("scenarios takes the place of the weights in [mix]; keep one of them")

    @property
    def modules(self) -> frozenset[str]:
        """The modules that a collection runs."""
        backend = SIMULATORS[self.simulation.name].module.rpartition(".")[0]
        sensors = [self.sensor.spec] if self.pilot == "expert" else SENSOR_KINDS.values()
        policies = [module for kind in POLICY_KINDS.values() for module in kind.flight_modules if self.policy_sha256]
        return reached_from([_COLLECTOR, backend, *(spec.module for spec in sensors), *policies])

    def record(self) -> dict[str, Any]:
        """What each shard stores of this, with the release of the code that collects: another may label otherwise."""
        settings = self.model_dump(mode="json", exclude=_OF_THE_TEACHER if self.pilot == "expert" else None)
        return settings | {"release": release(self.modules)}

"""Which source modules decide a trial's flights, so that a campaign can be resumed after a change to any other."""

import hashlib
import io
import zipfile
from functools import cache

from nprim_models.policies.registry import POLICY_KINDS
from nprim_models.scan import SensorSpec
from nprim_sim_workers.backends.simulator import SIMULATORS
from nprim_sim_workers.core.release import hash_of, reached_from, read_source
from nprim_sim_workers.jobs import planner_registry
from nprim_sim_workers.jobs.trial import Code, Trial
from nprim_sim_workers.worlds.scenario import GENERATORS

_PX4 = ("nprim_flight.control.px4_steering", "nprim_sim_workers.vehicle.through_px4")
_PLAN_FITTING = "nprim_flight.safety.plan_fitting"
_GUARDS = {
    "off": (),
    "check": ("nprim_flight.safety.check", _PLAN_FITTING),
    "full": ("nprim_flight.safety.full_guard", _PLAN_FITTING),
}
# By module or package, its imports of what only some trials run. Those count where a trial names them.
# Any other import counts always, so one that is missing here makes identity too strict, and never too loose.
_ALTERNATIVES = {
    "nprim_sim_workers.vehicle.vehicle": _PX4,
    "nprim_sim_workers.sitl.rig": ("nprim_sim_workers.backends.gazebo",),
    "nprim_sim_workers.sitl.gazebo_body": ("nprim_sim_workers.backends.gazebo",),
    "nprim_sim_workers.worlds.scenario": tuple(kind.__module__ for kind in GENERATORS.values()),
    "nprim_flight.safety.layer": (*_GUARDS["check"], *_GUARDS["full"], "nprim_models.primitives"),
    "nprim_sim_workers.jobs": (
        "nprim_flight.navigation.user_planner",
        "nprim_models.baselines",
        "nprim_models.policies",
        "nprim_models.training",
        "nprim_models.primitives",
        "nprim_sim_workers.external.plugins",
        "nprim_sim_workers.external.ros",
        "nprim_sim_workers.sitl",
        planner_registry.__name__,
    ),
}


def with_code(trial: Trial) -> Trial:
    """Return the trial with the hashes of the code that flies it on this machine."""
    code = Code(**{part: _hash_of(modules) for part, modules in modules_of(trial).items()})
    return trial.model_copy(update={"code": code})


def modules_of(trial: Trial) -> dict[str, frozenset[str]]:
    """Return the modules that decide the trial's flights, under the names of the fields of `Code`."""
    shared = ["nprim_sim_workers.jobs.benchmark", SIMULATORS[trial.simulation.name].module.rpartition(".")[0]]
    planner = list(_planner_roots(trial))
    shared.append(type(trial.scenario.world_generator).__module__)
    shared.append(default_sensor := SensorSpec().module)
    if trial.sensor.spec.module != default_sensor:
        (planner if trial.is_own_mount else shared).append(trial.sensor.spec.module)
    if trial.vehicle.controller != "se3":
        shared += _PX4
    if trial.sitl:
        shared += ["nprim_flight", "nprim_sim_workers.sitl"]
    return {
        "shared": _reached(*shared),
        "planner": _reached(*planner),
        "guard": _reached(*_GUARDS[trial.guard]),
    }


def source_sha256(archive: bytes) -> str:
    """Hash a user's packed code. Its Python counts without comments and layout, and any other file by its bytes."""
    with zipfile.ZipFile(io.BytesIO(archive)) as packed:
        digest = hashlib.sha256(packed.comment)
        for name in packed.namelist():
            content = packed.read(name)
            sha256 = read_source(content).sha256 if name.endswith(".py") else hashlib.sha256(content).hexdigest()
            digest.update(f"{name} {sha256}\n".encode())
    return digest.hexdigest()


def _planner_roots(trial: Trial) -> tuple[str, ...]:
    if trial.build:
        return ("nprim_sim_workers.external.ros",)
    if trial.policy_sha256:
        # A trial records which baseline its policy is, but not which of the other kinds.
        kinds = [kind for name, kind in POLICY_KINDS.items() if (name if kind.is_baseline else None) == trial.baseline]
        return planner_registry.__name__, *(module for kind in kinds for module in kind.flight_modules)
    entry = planner_registry.PLANNERS.get(trial.planner)
    return planner_registry.__name__, entry.module if entry else "nprim_sim_workers.external.plugins"


@cache
def _reached(*roots: str) -> frozenset[str]:
    return reached_from(roots, _is_always_run)


def _is_always_run(importer: str, imported: str) -> bool:
    skipped = _ALTERNATIVES.get(importer) or _ALTERNATIVES.get(importer.rpartition(".")[0], ())
    return not f"{imported}.".startswith(tuple(f"{name}." for name in skipped))


_hash_of = cache(hash_of)

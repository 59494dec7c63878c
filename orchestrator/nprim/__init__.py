"""Neural-Primitive: collect expert flights, train a planner on them, and benchmark it.

    import nprim

    flight = nprim.fly("neural-primitive", "dense", seed=0)
    policy = nprim.train(nprim.collect("runs/data", samples=10_000), "runs/policy.pt", epochs=2)
    table = nprim.load_results(nprim.bench(planners=[policy, "super"], episodes=20, out="runs/bench"))

Importing it also registers the Gymnasium environment `nprim:Flight-v0`. All of it is simulation: an aircraft is flown
only by the command `nprim fly`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nprim_models.errors import InputError as InputError
    from nprim_models.errors import NprimError as NprimError
    from nprim_models.planners.fence import Fence as Fence
    from nprim_models.training.recipe import Recipe as Recipe
    from nprim_models.training.torch_dataset import Dataset as Dataset
    from nprim_orchestrator.api.bench import bench as bench
    from nprim_orchestrator.api.collect import collect as collect
    from nprim_orchestrator.api.export import export_policy as export_policy
    from nprim_orchestrator.api.flight_env import FlightEnv as FlightEnv
    from nprim_orchestrator.api.fly import Flight as Flight
    from nprim_orchestrator.api.fly import fly as fly
    from nprim_orchestrator.api.maps import map_recording as map_recording
    from nprim_orchestrator.api.results import load_results as load_results
    from nprim_orchestrator.api.reward import Transition as Transition
    from nprim_orchestrator.api.reward import default_reward as default_reward
    from nprim_orchestrator.api.sitl import sitl as sitl
    from nprim_orchestrator.api.train import train as train
    from nprim_sim_workers.worlds.generator import Layout as Layout
    from nprim_sim_workers.worlds.scripted_movers import Mover as Mover
    from nprim_sim_workers.worlds.world import World as World

# Each name is imported on first use, since torch and pandas take seconds to load and the aircraft has no pandas.
_MODULES = {
    "InputError": "nprim_models.errors",
    "NprimError": "nprim_models.errors",
    "Recipe": "nprim_models.training.recipe",
    "Dataset": "nprim_models.training.torch_dataset",
    "export_policy": "nprim_orchestrator.api.export",
    "bench": "nprim_orchestrator.api.bench",
    "collect": "nprim_orchestrator.api.collect",
    "FlightEnv": "nprim_orchestrator.api.flight_env",
    "Flight": "nprim_orchestrator.api.fly",
    "fly": "nprim_orchestrator.api.fly",
    "map_recording": "nprim_orchestrator.api.maps",
    "load_results": "nprim_orchestrator.api.results",
    "Transition": "nprim_orchestrator.api.reward",
    "default_reward": "nprim_orchestrator.api.reward",
    "sitl": "nprim_orchestrator.api.sitl",
    "train": "nprim_orchestrator.api.train",
    "Fence": "nprim_models.planners.fence",
    "Layout": "nprim_sim_workers.worlds.generator",
    "Mover": "nprim_sim_workers.worlds.scripted_movers",
    "World": "nprim_sim_workers.worlds.world",
}
__all__ = sorted(_MODULES)


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'nprim' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__


if find_spec("gymnasium"):  # the aircraft's install has none
    import_module("gymnasium").register("Flight-v0", "nprim:FlightEnv")

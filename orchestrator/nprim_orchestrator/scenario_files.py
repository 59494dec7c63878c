"""Scenarios by name or from a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nprim_models.errors import InputError, unknown_name
from nprim_orchestrator.config_files import load
from nprim_sim_workers.seeds import generator
from nprim_sim_workers.worlds.scenario import SCENARIOS, Scenario


def find_scenario(name: str, changes: Mapping[str, Any], folder: Path) -> Scenario:
    if name not in SCENARIOS and not name.lower().endswith(".toml"):
        raise unknown_name("scenario", name, [*SCENARIOS, "FILE.toml"])
    scenario = SCENARIOS.get(name) or load(Scenario(), folder / Path(name).expanduser())
    try:
        scenario = load(scenario, None, changes)
        scenario.forest.grow(generator("tuning", "world", 0))
    except InputError as error:
        raise InputError(f"scenario {name}: {error}") from None
    return scenario

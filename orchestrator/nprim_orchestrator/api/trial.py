"""The one trial that `nprim.fly` and the Gymnasium environment each stand for."""

from collections.abc import Mapping
from typing import Any

from nprim_models.errors import InputError
from nprim_orchestrator.api.arguments import PathLike, settings_from
from nprim_orchestrator.api.bench import resolve_campaign
from nprim_sim_workers.jobs.trial import Trial

_OF_MANY_FLIGHTS = ("planners", "scenarios", "speeds_mps", "episodes", "sweep", "traces")


def one_trial(
    config: PathLike | None,
    arguments: Mapping[str, Any],
    settings: Mapping[str, Any],
    classes: dict[str, type] | None = None,
) -> tuple[Trial, dict[str, bytes]]:
    """The trial, and the files that it needs by their hashes."""
    if many := [key for key in _OF_MANY_FLIGHTS if key in settings]:
        raise InputError(f"{many[0]} is a setting of `nprim.bench`, and not of a single flight")
    resolved = resolve_campaign(config, settings_from({**arguments, "episodes": 1}, settings), classes=classes)
    if len(resolved.trials) != 1:
        raise InputError(f"{config} describes {len(resolved.trials)} trials; fly those with `nprim.bench`")
    return resolved.trials[0], resolved.files

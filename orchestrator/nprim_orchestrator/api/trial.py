"""The one trial that `nprim.fly` and the Gymnasium environment each stand for."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from nprim_models.errors import InputError, unknown_name
from nprim_orchestrator.api.arguments import PathLike, require_tables, settings_from
from nprim_orchestrator.api.bench import resolve_campaign
from nprim_orchestrator.campaigns.campaign import Campaign
from nprim_sim_workers.jobs.trial import Trial

_OF_MANY_FLIGHTS = ("planners", "scenarios", "speeds_mps", "episodes", "sweep", "traces")


def one_trial(
    caller: Callable[..., Any],
    config: PathLike | None,
    arguments: Mapping[str, Any],
    settings: Mapping[str, Any],
    classes: dict[str, type] | None = None,
) -> tuple[Trial, dict[str, bytes]]:
    """The trial, and the files that it needs by their hashes. `caller` is the function that was given `settings`."""
    if many := [key for key in _OF_MANY_FLIGHTS if key in settings]:
        raise InputError(f"{many[0]} is a setting of `nprim.bench`, and not of a single flight")
    named = [name for name in inspect.signature(caller).parameters if name != "settings"]
    valid = dict.fromkeys(key for key in (*named, *Campaign.model_fields) if key not in _OF_MANY_FLIGHTS)
    if unknown := [key for key in settings if key not in valid]:
        raise unknown_name("key", unknown[0], valid)
    require_tables(settings)
    resolved = resolve_campaign(config, settings_from({**arguments, "episodes": 1}, settings), classes=classes)
    if len(resolved.trials) != 1:
        raise InputError(f"{config} describes {len(resolved.trials)} trials; fly those with `nprim.bench`")
    return resolved.trials[0], resolved.files

"""`nprim.train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nprim_dashboards import LOOPBACK
from nprim_models.core.config_files import load
from nprim_models.training.recipe import Recipe
from nprim_models.training.recipes import default_settings, recipe_name
from nprim_orchestrator.api.arguments import (
    PathLike,
    as_path,
    as_paths,
    job_metrics,
    optional_path,
    require_count,
    settings_from,
)
from nprim_orchestrator.campaigns import train as training


def train(
    dataset: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    recipe: str | type[Recipe] = "neural-primitive",
    epochs: int | None = None,
    seed: int | None = None,
    config: PathLike | None = None,
    threads: int = 1,
    metrics_port: int | None = None,
    metrics_host: str = LOOPBACK,
    pushgateway: str | None = None,
    **settings: Any,
) -> Path:
    """Train a policy on a dataset, on a GPU if there is one, and export it as TorchScript. Calling it again resumes.

    Args:
        dataset: A folder from `collect`, or a list of them. They may have been collected with different settings.
        out: The policy file to write, whose name ends in `.pt`.
        recipe: `neural-primitive`, `npe2enet` (the paper's network) or `yopo`; or your own subclass of `Recipe`, as
            the class or as `module:Name`.
        epochs: Train for at most this many. It also scales the learning rate's schedule. Default: the recipe's.
        seed: For the initial weights and the order of the samples. Default: 0.
        config: A TOML file of the recipe's settings. Arguments win over it.
        threads: CPU threads. More than one helps only on idle cores.
        metrics_port: Serve Prometheus metrics on this port while it runs.
        metrics_host: The interface to serve them on.
        pushgateway: The URL of a Pushgateway for their final values.
        **settings: Any key of that file, such as `learning_rate=3e-4`.

    Returns:
        The policy file.

    Raises:
        InputError: A setting, the recipe or the dataset is wrong, or `out` holds the result of another run.
    """
    options = settings_from({"epochs": epochs, "seed": seed}, settings)
    chosen, file = load(default_settings(recipe), optional_path(config), options), as_path(out)
    folders = as_paths(dataset)
    with job_metrics("train", Path(f"{file}.prom"), metrics_port, metrics_host, pushgateway) as metrics:
        training.train(folders, recipe_name(recipe), chosen, file, require_count("threads", threads), metrics)
    return file

"""From Python arguments to the settings, the workers and the metrics that a job runs with."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from nprim_dashboards.catalogue import Metrics
from nprim_flight.log.live_metrics import live_metrics
from nprim_models.core.config_files import load, overlay
from nprim_models.errors import InputError
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request, WorkerSettings, require_lasting

PathLike = str | os.PathLike[str]
FINAL_METRICS = "metrics.prom"


def as_path(path: PathLike) -> Path:
    """With `~` expanded, as a shell would have done for a command."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file or a folder, and got a {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises for a mistyped ~name.


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path stands for a list of one."""
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes | Mapping):
        return [as_path(path) for path in paths]
    return [as_path(paths)]  # type: ignore[arg-type]


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)


def as_list(names: PathLike | Sequence[PathLike] | None) -> list[Any] | None:
    """One name stands for a list of one."""
    if names is None:
        return None
    is_many = isinstance(names, Iterable) and not isinstance(names, str | Mapping) and not hasattr(names, "forward")
    return [as_name(name) for name in (names if is_many else [names])]  # type: ignore[union-attr]


def as_name(name: Any) -> PathLike:
    """A name or a path as it is. For the thing itself in place of its name, the error says how to name it."""
    if isinstance(name, str | os.PathLike):
        return name
    if hasattr(name, "forward"):
        raise InputError("a network flies as a policy file; write one with `nprim.export_policy`, and give its path")
    if inspect.isclass(name) or inspect.isfunction(name):
        if name.__module__ == "__main__":
            raise InputError(f'move {name.__name__} into a module, and give its name as "module:{name.__name__}"')
        raise InputError(f'give {name.__name__} by its name, as "{name.__module__}:{name.__name__}"')
    raise InputError(f"expected a built-in name, a file or module:Name, and got a {type(name).__name__}")


def require_tables(settings: Mapping[str, Any]) -> None:
    """Two tables of a settings file have the names of options, so they are easily given what the option takes."""
    for key, right in (("sensor", 'sensor={{"kind": "{}"}}'), ("scenario", 'scenarios=["{}"]')):
        if isinstance(settings.get(key), str):
            raise InputError(f"{key} is a table of settings here; write {right.format(settings[key])}")


def settings_from(arguments: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """Named arguments over further keys, as a settings file would hold them. None stands for "not given"."""
    return overlay(overlay({}, _plain(keys)), _plain(arguments))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_unset=True)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def require_count(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, and is {value!r}")
    return int(value)


def cluster_of(address: str | None, workers: int | None, worker_config: PathLike | None) -> Cluster:
    count = None if workers is None else require_count("workers", workers)
    return Cluster(Request(address, count, load(WorkerSettings(), optional_path(worker_config))))


@contextmanager
def job_metrics(command: str, final: Path, port: int | None, host: str, pushgateway: str | None) -> Iterator[Metrics]:
    """`final` is the file for the last values of the job's metrics, beside what it writes."""
    require_lasting(final.parent)
    with live_metrics(command, final, port, host, pushgateway) as metrics:
        yield metrics

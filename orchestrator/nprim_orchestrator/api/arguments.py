"""From Python arguments to the settings, the workers and the metrics that a job runs with."""

import os
from collections.abc import Iterator, Mapping, Sequence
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
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path's own raises for a mistyped ~name.


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)


def as_list(names: PathLike | Sequence[PathLike] | None) -> list[Any] | None:
    """One name stands for a list of one."""
    return None if names is None else [names] if isinstance(names, str | os.PathLike) else list(names)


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

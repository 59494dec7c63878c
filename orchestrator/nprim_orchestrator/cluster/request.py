"""What a user asks of Ray."""

import os
from dataclasses import dataclass

from pydantic import Field

from nprim_models.core.settings import Settings
from nprim_models.errors import InputError


class WorkerSettings(Settings):
    """What each worker asks a cluster for."""

    cpus: float = Field(1.0, gt=0, le=64)
    gpus: float = Field(0.0, ge=0, le=1)
    memory_gib: float | None = Field(None, gt=0)  # by default, what its simulator and planners need
    labels: dict[str, str] = Field(default_factory=dict)  # a Ray label selector
    patience_s: float = Field(180.0, gt=0)  # without a simulated step, before it counts as hung


@dataclass(frozen=True)
class Request:
    """Where to run, on how many workers, and what each needs."""

    address: str | None = None  # of a cluster; without one, a private instance is started
    workers: int | None = None
    worker: WorkerSettings = WorkerSettings()  # noqa: RUF009  It is immutable.


def is_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def require_lasting(out: os.PathLike[str]) -> None:
    if is_ray_job() and "runtime_resources" in os.path.realpath(out):
        raise InputError(f"Ray deletes a job's working folder, and {out} with it; give --out an absolute path")

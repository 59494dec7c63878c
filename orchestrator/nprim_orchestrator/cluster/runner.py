"""What a pool of workers runs, and what becomes of a job that fails."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

from nprim_models.errors import InputError

Job = TypeVar("Job")
Output = TypeVar("Output")
_In = TypeVar("_In", contravariant=True)
_Out = TypeVar("_Out", covariant=True)

ATTEMPTS = 3  # at a job, before it is given up
START_TIMEOUT_S = 900.0  # a worker's first start compiles every kernel, perhaps on a busy machine


class Runner(Protocol[_In, _Out]):
    """Each worker gets a copy. `run` must depend on its job alone, so that a retry gives the same output."""

    @property
    def memory_gib(self) -> float: ...

    def lack(self) -> str | None:
        """What this machine lacks for it, if anything."""

    def start(self) -> None: ...

    def run(self, job: _In, /) -> _Out: ...


@dataclass(frozen=True)
class Lost:
    """Stands for the output of a job that failed on every attempt."""

    cause: str


def cause_of(error: BaseException) -> str:
    """An error in words. Wrong input would fail on every worker, so that is raised instead, and ends the run."""
    if isinstance(error, InputError):
        raise InputError(*error.args) from None
    return f"{type(error).__name__}: {error}"

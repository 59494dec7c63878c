"""Keeps Ray actors busy, one job each, and replaces those that die or grow."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import psutil
import ray

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError

Job = TypeVar("Job")
Output = TypeVar("Output")
_In = TypeVar("_In", contravariant=True)
_Out = TypeVar("_Out", covariant=True)

ATTEMPTS = 3
_MAX_GROWTH_BYTES = 2**30  # Gazebo keeps every mesh that it has loaded


class Runner(Protocol[_In, _Out]):
    """Each worker gets a copy. `run` must depend on its job alone, so that a retry gives the same output."""

    def start(self) -> None: ...

    def run(self, job: _In, /) -> _Out: ...


@dataclass(frozen=True)
class Lost:
    """Stands for the output of a job that failed on every attempt."""

    cause: str


class Worker:
    def start(self, runner: Runner[Any, Any]) -> None:
        self._runner = runner
        runner.start()
        self._start_bytes = psutil.Process().memory_info().rss

    def run(self, job: Any) -> tuple[Any, bool]:
        """The output, and whether this process has grown too large to keep."""
        output = self._runner.run(job)
        return output, psutil.Process().memory_info().rss - self._start_bytes > _MAX_GROWTH_BYTES


@dataclass(frozen=True)
class _Attempt(Generic[Job]):
    job: Job
    number: int


class Pool(Generic[Job, Output]):
    def __init__(self, runner: Runner[Job, Output], workers: int, metrics: Metrics) -> None:
        self._runner = ray.put(runner)
        self._size, self._metrics = workers, metrics
        self._actor_class = ray.remote(num_cpus=1)(Worker)
        self._starting: dict[Any, Any] = {}  # object reference -> actor
        self._busy: dict[Any, tuple[Any, _Attempt[Job]]] = {}
        self._idle: list[Any] = []
        self._retries: deque[_Attempt[Job]] = deque()
        self._failed_starts = 0

    def map(self, jobs: Iterator[Job]) -> Iterator[tuple[Job, Output | Lost]]:
        """Outputs as they finish. Jobs are drawn only as workers come free, so there may be endlessly many."""
        upcoming = next(jobs, None)
        finished: tuple[Job, Output | Lost] | None = None
        while True:
            # Only a worker that has started gets a job: on a full cluster, one may wait for a CPU for ever.
            while self._idle and (self._retries or upcoming is not None):
                if self._retries:
                    self._assign(self._retries.popleft())
                elif upcoming is not None:
                    self._assign(_Attempt(upcoming, 1))
                    upcoming = next(jobs, None)
            if finished:
                yield finished
            if upcoming is not None or self._retries:
                self._hire()
            elif not self._busy:
                return
            self._metrics.workers.set(len(self._idle) + len(self._busy))
            finished = self._wait()

    def _assign(self, attempt: _Attempt[Job]) -> None:
        actor = self._idle.pop()
        self._busy[actor.run.remote(attempt.job)] = actor, attempt

    def _hire(self) -> None:
        while len(self._starting) + len(self._busy) + len(self._idle) < self._size:
            actor: Any = self._actor_class.remote()
            self._starting[actor.start.remote(self._runner)] = actor

    def _wait(self) -> tuple[Job, Output | Lost] | None:
        (reference,), _ = ray.wait([*self._busy, *self._starting])
        if reference in self._starting:
            self._welcome(self._starting.pop(reference), reference)
            return None
        actor, attempt = self._busy.pop(reference)
        try:
            output, overgrown = ray.get(reference)
        except ray.exceptions.RayError as error:
            cause = self._dismiss(actor, error)
            if attempt.number == ATTEMPTS:
                return attempt.job, Lost(cause)
            self._retries.append(_Attempt(attempt.job, attempt.number + 1))
            return None
        if overgrown:
            ray.kill(actor)
        else:
            self._idle.append(actor)
        return attempt.job, output

    def _welcome(self, actor: Any, reference: Any) -> None:
        try:
            ray.get(reference)
        except ray.exceptions.RayError as error:
            cause = self._dismiss(actor, error)
            self._failed_starts += 1
            if self._failed_starts >= ATTEMPTS * self._size:
                raise NprimError(f"workers fail to start: {cause}") from None
        else:
            self._failed_starts = 0
            self._idle.append(actor)

    def _dismiss(self, actor: Any, error: Exception) -> str:
        """End a worker that failed, and say why it did. Wrong input would fail everywhere, so it ends the run."""
        ray.kill(actor)
        if not isinstance(error, ray.exceptions.RayTaskError):
            cause = f"the worker died ({type(error).__name__})"
        elif isinstance(error.cause, InputError):
            raise InputError(*error.cause.args) from None
        else:
            cause = f"{type(error.cause).__name__}: {error.cause}"
        self._metrics.worker_failures.inc()
        return cause

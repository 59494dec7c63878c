"""One worker in a child process, for runs that gain nothing from Ray and should not wait for it to start.

It is not the driver's own process, so that a simulator that crashes, hangs or leaks costs only its job.
"""

import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Generic

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.cluster.deaths import Deaths, Place
from nprim_orchestrator.cluster.private import home_variables, kept_variables
from nprim_orchestrator.cluster.request import Request
from nprim_orchestrator.cluster.runner import ATTEMPTS, START_TIMEOUT_S, Job, Lost, Output, Runner
from nprim_sim_workers.core.processes import piped_child
from nprim_sim_workers.core.release import release


class _WorkerFailed(Exception):
    """The worker died, hung or raised. The message says which."""


class LocalPool(Generic[Job, Output]):
    """It has the interface of `Pool`, and treats failures in the same way."""

    def __init__(
        self, runner: Runner[Job, Output], request: Request, metrics: Metrics, modules: frozenset[str] | None = None
    ) -> None:
        self._start_arguments = release(modules), modules, pickle.dumps(runner)
        self._patience_s, self._metrics = request.worker.patience_s, metrics
        self._deaths = Deaths(is_private=True)
        self._process: ExitStack | None = None

    def map(self, jobs: Iterator[Job]) -> Iterator[list[tuple[Job, Output | Lost]]]:
        """Each job with its output, in order. The worker runs the next job while the caller stores the last."""
        finished: list[tuple[Job, Output | Lost]] = []
        try:
            for job in jobs:
                output: Output | Lost
                for _ in range(ATTEMPTS):
                    self._ensure_started()
                    try:
                        self._send("run", job)
                        if finished:
                            yield [finished.pop()]
                        output, is_overgrown = self._receive(self._patience_s)
                    except _WorkerFailed as failure:
                        output = Lost(str(failure))
                        continue
                    if is_overgrown:
                        self._metrics.workers_recycled.inc()
                        self._stop()
                    break
                finished.append((job, output))
                if not self._process:  # a new worker may take long to start, or fail to
                    yield [finished.pop()]
        finally:
            self._stop()
        if finished:
            yield finished

    def _ensure_started(self) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            if self._process:
                return
            self._spawn()
            try:
                self._send("start", *self._start_arguments)
                if lack := self._receive(START_TIMEOUT_S):
                    raise NprimError(f"this machine cannot run this: {lack}")
                self._metrics.workers.set(1)
            except _WorkerFailed as failure:
                if attempt == ATTEMPTS:
                    raise NprimError(f"workers fail to start: {failure}") from None

    def _spawn(self) -> None:
        self._process = stack = ExitStack()
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nprim-", ignore_cleanup_errors=True)))
        self._log = home / "worker.log"
        # One thread and no GPU, as a Ray worker has by default: results must not depend on which of the two ran them.
        variables = {"OMP_NUM_THREADS": "1"} | kept_variables() | dict(os.environ) | home_variables(home)
        command = [sys.executable, "-P", "-m", "nprim_orchestrator.cluster.local_worker"]
        child = piped_child(command, self._log, env=variables | {"CUDA_VISIBLE_DEVICES": ""})
        self._child, self._pipe = stack.enter_context(child)

    def _send(self, method: str, *arguments: Any) -> None:
        try:
            self._pipe.send((method, arguments))
        except ConnectionError:
            raise self._lost(f"the worker died (status {self._child.wait()})") from None

    def _receive(self, patience_s: float) -> Any:
        """The worker's answer. Each heartbeat that comes first renews its time."""
        try:
            while self._pipe.poll(patience_s):
                kind, content = self._pipe.recv()
                if kind == "answer":
                    return content
                if kind == "error":
                    raise self._failed(content)
                if kind == "wrong input":
                    raise InputError(content)
        except (EOFError, ConnectionError):
            raise self._lost(f"the worker died (status {self._child.wait()})") from None
        raise self._lost(f"the worker hung for {patience_s:g} s")

    def _lost(self, cause: str) -> _WorkerFailed:
        """It failed without saying why, so the user is shown its log."""
        self._deaths.report(Place("", "", (str(self._log),)), cause)
        return self._failed(cause)

    def _failed(self, cause: str) -> _WorkerFailed:
        self._metrics.worker_failures.inc()
        self._stop()
        return _WorkerFailed(cause)

    def _stop(self) -> None:
        if self._process:
            self._process.close()
        self._process = None
        self._metrics.workers.set(0)

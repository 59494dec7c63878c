"""Where jobs run: on a Ray cluster, on a private Ray instance, or in one local process."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError
from nprim_orchestrator.cluster.deaths import without_rays_reports
from nprim_orchestrator.cluster.local import LocalPool
from nprim_orchestrator.cluster.private import private_instance
from nprim_orchestrator.cluster.request import Request, is_ray_job
from nprim_orchestrator.cluster.runner import Job, Lost, Output, Runner

_CONNECT_TIMEOUT_S = 10  # a listening port answers well within this, on any network
_JOIN_ATTEMPTS = 3  # the process that Ray's client server starts for us sometimes fails


class Cluster(ExitStack):
    """Ray is joined or started only once there is work for more than one worker, or for a cluster."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        # A program that has called `ray.init` itself means its work to go there.
        self._is_joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        address = request.address or ("auto" if is_ray_job() or self._is_joined else None)
        self.request = replace(
            request, address=address, workers=request.workers or (None if address else available_cores())
        )

    def require_fit(self, runner: Any) -> None:
        """On a cluster, each node is asked when a worker lands on it."""
        if not self.request.address and (lack := runner.lack()):
            raise InputError(lack)
        if not self.request.address and self.request.worker.labels:
            raise InputError("labels choose among a cluster's nodes; give its --address, or remove them")

    def prepare(self, jobs: int = sys.maxsize) -> None:
        """Join or start Ray, unless one local process can do this many jobs as well."""
        request = self.request
        if request.address or request.worker.gpus or 1 not in (request.workers, jobs):
            self.join()

    def map(
        self,
        runner: Runner[Job, Output],
        jobs: Iterator[Job],
        metrics: Metrics,
        modules: frozenset[str],
        max_workers: int = sys.maxsize,
    ) -> Iterator[list[tuple[Job, Output | Lost]]]:
        """Run the jobs, after `prepare`, and yield each with its output. `modules` are those that the jobs run."""
        if not self._is_joined:
            return LocalPool(runner, self.request, metrics, modules).map(jobs)
        from nprim_orchestrator.cluster.pool import Pool  # Ray reads its environment on import, and `join` sets that

        return Pool(runner, self.request, metrics, modules).map(jobs, max_workers)

    def join(self) -> None:
        if not self._is_joined:
            address = self.request.address
            self.enter_context(_remote(address) if address else private_instance(self.request))
            self.enter_context(without_rays_reports())
            self._is_joined = True


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _remote(address: str) -> Iterator[None]:
    if address != "auto":
        _require_listening(address)
    import ray

    for attempt in range(1, _JOIN_ATTEMPTS + 1):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
            break
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            ray.shutdown()
            if attempt == _JOIN_ATTEMPTS or not isinstance(error, ConnectionAbortedError):
                raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _require_listening(address: str) -> None:
    """Ray itself retries a wrong address for minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("write it as ray://HOST:PORT, HOST:PORT or `auto`")
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None

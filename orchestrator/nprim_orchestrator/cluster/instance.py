"""Joins a Ray cluster, or starts a private instance."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from nprim_models.errors import InputError
from nprim_orchestrator.cluster.deaths import without_rays_reports
from nprim_orchestrator.cluster.private import private_instance
from nprim_orchestrator.cluster.request import Request, is_ray_job

_CONNECT_TIMEOUT_S, _JOIN_ATTEMPTS = 10, 3


class Cluster(ExitStack):
    """Joined only once there is work. Ray reads its environment on import, so import it only after that."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        address = request.address or ("auto" if is_ray_job() else None)
        self.request = replace(
            request, address=address, workers=request.workers or (None if address else cores_at_hand())
        )
        self._is_joined = False

    def require_fit(self, runner: Any) -> None:
        """On a cluster, each node is asked when a worker lands on it."""
        if not self.request.address and (lack := runner.lack()):
            raise InputError(lack)
        if not self.request.address and self.request.worker.labels:
            raise InputError("labels choose among a cluster's nodes; give its --address, or remove them")

    def join(self) -> None:
        if not self._is_joined:
            address = self.request.address
            self.enter_context(_remote(address) if address else private_instance(self.request))
            self.enter_context(without_rays_reports())
            self._is_joined = True


def cores_at_hand() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _remote(address: str) -> Iterator[None]:
    if address != "auto":
        _require_listening(address)
    import ray

    for attempt in range(1, _JOIN_ATTEMPTS + 1):  # the process that Ray's client server starts for us sometimes fails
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

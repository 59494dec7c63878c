"""Joins a Ray cluster, or starts a private instance that stays on this machine and leaves nothing behind."""

import logging
import math
import os
import secrets
import signal
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil

from nprim_models.errors import InputError
from nprim_orchestrator.cluster.request import Request, is_ray_job

_OBJECT_STORE_BYTES = 256 * 2**20  # it holds only the results in transit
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
            self.enter_context(_remote(self.request.address) if self.request.address else _local(self.request))
            self._is_joined = True


def cores_at_hand() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _local(request: Request) -> Iterator[None]:
    # Ray's socket paths must be short, so this follows Ray's own default and not TMPDIR.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with tempfile.TemporaryDirectory(prefix="nprim-", dir=parent, ignore_cleanup_errors=True) as home:
        # Without this file in its home, Ray's head asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
        private = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what keeps Ray on loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # even "disabled" is reported, unless there is no URL to use
            "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback too
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "PYTHONUSERBASE": site.getuserbase(),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),  # shaders, kernels
        }
        with patch.dict(os.environ, private):
            import ray

            elders = set(psutil.Process().children(recursive=True))
            try:
                with patch.dict(os.environ, {"HOME": home, "TMPDIR": home}):  # for the processes that it starts
                    ray.init(
                        "local",
                        num_cpus=math.ceil((request.workers or 1) * request.worker.cpus),
                        num_gpus=None if request.worker.gpus else 0,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        _temp_dir=home,
                    )
                if request.worker.gpus > ray.cluster_resources().get("GPU", 0):
                    raise InputError("each worker asks for a GPU, and this machine has none")
                yield
            finally:
                interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
                started = set(psutil.Process().children(recursive=True)) - elders
                ray.shutdown()
                _end(started)
                signal.signal(signal.SIGINT, interrupt)


def _end(processes: set[psutil.Process]) -> None:
    """Some of Ray's agents outlive its shutdown by many seconds."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=2)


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

"""A private Ray instance, which stays on this machine and leaves nothing behind."""

import logging
import math
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from nprim_models.core import overrides
from nprim_models.errors import InputError, NprimError, shortened
from nprim_orchestrator.cluster.request import Request

_OBJECT_STORE_BYTES = 256 * 2**20  # it holds only the results in transit
_START_ATTEMPTS = 3  # some of Ray's time limits cannot be set, and a second start finds its files in memory
_SOCKET_PATH_BYTES = 107  # Linux's limit
_TOKEN = secrets.token_hex()  # Ray reads it once in a process, so a second instance must have the same
_PATIENCE = {  # Ray's defaults of 10 to 60 s run out on a busy machine, and some of them then abort the driver
    "RAY_gcs_server_port_wait_time_s": "60",
    "RAY_raylet_start_wait_time_s": "60",
    "RAY_raylet_client_num_connect_attempts": "120",  # a second apart
    "RAY_worker_register_timeout_seconds": "300",
}


@contextmanager
def private_instance(request: Request) -> Iterator[None]:
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this is what keeps Ray on loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # even "disabled" is reported, unless there is no URL to use
        "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback too
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    defaults = _PATIENCE | kept_variables()
    with _home() as home, overrides.environment(defaults | dict(os.environ) | private), _started(request, home):
        import ray

        if request.worker.gpus > ray.cluster_resources().get("GPU", 0):
            raise InputError("each worker asks for a GPU, and this machine has none")
        yield


def home_variables(home: Path) -> dict[str, str]:
    """For workers, so that whatever their simulators write goes into a folder that is removed afterwards."""
    return {"HOME": str(home), "TMPDIR": str(home)}


def kept_variables() -> dict[str, str]:
    """What workers must still find in the user's own home: installed packages and compiled kernels."""
    cache = os.path.expanduser("~/.cache")  # noqa: PTH111  Path's own raises for a user who has none.
    return {"PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": cache}


@contextmanager
def _home() -> Iterator[Path]:
    """Ray's socket paths must be short, so this follows Ray's own default and not TMPDIR."""
    parent = Path(os.environ.get("RAY_TMPDIR") or "/tmp").absolute()
    longest = f"/nprim-12345678/session_2000-01-01_00-00-00_000000_{os.getpid()}/sockets/plasma_store"
    if len(os.fsencode(parent)) > (max_bytes := _SOCKET_PATH_BYTES - len(longest)):
        raise InputError(
            f"{parent} is too long for Ray's sockets; set RAY_TMPDIR to a path of at most {max_bytes} bytes"
        )
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix="nprim-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"cannot write to {parent}: {error.strerror}; set RAY_TMPDIR to another folder") from None
    with folder as home:
        # Without this file in its home, Ray's head asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
        yield Path(home)


def _started(request: Request, home: Path) -> ExitStack:
    """Closing it ends the instance."""
    import ray
    from ray._private import ray_constants

    for attempt in range(1, _START_ATTEMPTS + 1):
        with ExitStack() as stack:
            # Ray reads this variable on import, which in a user's own program may have come first.
            stack.enter_context(overrides.attribute(ray_constants, "ENABLE_RAY_CLUSTER", False))
            stack.callback(_end, set(psutil.Process().children(recursive=True)))
            try:
                with overrides.environment(home_variables(home)):  # for the processes it starts
                    ray.init(
                        "local",
                        num_cpus=math.ceil((request.workers or 1) * request.worker.cpus),
                        num_gpus=None if request.worker.gpus else 0,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.CRITICAL,
                        _temp_dir=str(home),
                    )
                return stack.pop_all()
            except Exception as error:  # for a timeout, Ray raises the bare class
                cause = shortened(str(error).strip().partition("\n")[0] or type(error).__name__, 200)
        if attempt < _START_ATTEMPTS:
            print("Ray did not start, as can happen on a busy machine; trying again.", file=sys.stderr)
    kept = tempfile.mkdtemp(prefix="nprim-ray-logs-")
    for logs in home.glob("session_[0-9]*/logs"):
        shutil.copytree(logs, Path(kept, logs.parent.name))
    raise NprimError(f"Ray did not start in {_START_ATTEMPTS} tries ({cause}); its logs are in {kept}")


def _end(earlier: set[psutil.Process]) -> None:
    """Ends Ray and all our processes but these. Some of its agents outlive its shutdown by many seconds."""
    import ray

    is_main = threading.current_thread() is threading.main_thread()  # the only one that gets signals
    interrupt = is_main and signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
    started = set(psutil.Process().children(recursive=True)) - earlier
    ray.shutdown()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(started, timeout=2)
    if is_main:
        signal.signal(signal.SIGINT, interrupt)

"""`nprim doctor`: whether this computer, and the aircraft if one is named, are fit to fly. It arms nothing."""

import io
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np

from nprim_dashboards.catalogue import Metrics
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard.preflight import timing_problems
from nprim_flight.onboard.subprocesses import run_self_test
from nprim_models.core.plugins import is_plugin_name
from nprim_models.core.settings import parse
from nprim_models.errors import NprimError
from nprim_models.scan import MID360_TILT_DEG

_MIN_BUFFER_BYTES = 200_000  # 90 ms of the lidar's packets, and Linux's default
_CURES = {"mavsdk": "reinstall this project", "torch": "on a Jetson, install NVIDIA's build"}
_ANY_MISSION = {
    "goals": [{"east_m": 10, "north_m": 0, "up_m": 2}],
    "aircraft": {"radius_m": 0.15, "lidar": {"address": "127.0.0.1", "tilt_deg": MID360_TILT_DEG}},
}


def doctor(mission: Mission | None, url: str | None, planner: str) -> None:
    """Print one line for each check, and raise `NprimError` if any fails. Without `url`, no aircraft is checked."""
    failures = 0
    for is_fine, text in _findings(mission, url, planner):
        print(f"{'ok  ' if is_fine else 'FAIL'}  {text}", flush=True)
        failures += not is_fine
    if failures:
        raise NprimError(f"{failures} of the checks failed")
    if not url:
        print("To check the aircraft too, run: nprim doctor MISSION --connect URL")


def _findings(mission: Mission | None, url: str | None, planner: str) -> Iterator[tuple[bool, str]]:
    yield (
        platform.system() == "Linux",
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}",
    )
    if (limit := Path("/proc/sys/net/core/rmem_max")).exists():
        size = int(limit.read_text(encoding="ascii"))
        yield size >= _MIN_BUFFER_BYTES, f"net.core.rmem_max is {size}; the lidar needs {_MIN_BUFFER_BYTES}"
    needs_torch = not is_plugin_name(planner)
    for name in ("mavsdk", "torch") if needs_torch else ("mavsdk",):
        try:
            with redirect_stderr(io.StringIO()):  # beside the wrong NumPy, torch prints a page; one line says it below
                import_module(name)
        except (ImportError, OSError) as error:
            yield False, f"{name} does not load ({error}); {_CURES[name]}"
            return
        yield True, f"{name} {version(name)}"
    if needs_torch:
        mismatch = _numpy_mismatch()
        yield not mismatch, mismatch or f"NumPy {np.__version__}, which torch can use"
        if mismatch:
            return
    try:
        yield from _planner_findings(mission or parse(Mission, _ANY_MISSION), planner)
        if mission and url:
            yield from _aircraft_findings(mission, url, planner)
    except NprimError as error:
        yield from ((False, problem) for problem in getattr(error, "problems", [str(error)]))


def _numpy_mismatch() -> str | None:
    """A torch that was built for another NumPy still loads, and fails at its first array."""
    import torch

    try:
        torch.from_numpy(np.zeros(1))
    except RuntimeError:
        cure = f'{sys.executable} -m pip install "numpy==1.26.*"'
        return f"torch was built for NumPy 1, as a Jetson's is, and cannot use NumPy {np.__version__}; run: {cure}"
    return None


def _planner_findings(mission: Mission, planner: str) -> Iterator[tuple[bool, str]]:
    passed = run_self_test(mission, planner)
    yield True, f"{passed.name} passes its self-test, and suits the lidar's mount"
    problem = next(timing_problems(passed.name, passed.plan_s), None)
    yield not problem, problem or f"a plan takes {1e3 * passed.plan_s:.1f} ms"


def _aircraft_findings(mission: Mission, url: str, planner: str) -> Iterator[tuple[bool, str]]:
    from nprim_flight.onboard.program import start_program

    with (
        tempfile.TemporaryDirectory() as folder,
        start_program(mission, url, planner, Path(folder, "doctor.mcap"), Metrics()) as program,
    ):
        program.check(shadow=False)
        telemetry = program.telemetry
        yield True, f"odometry comes at {telemetry.odometry_hz:.0f} Hz, {1e3 * telemetry.odometry_delay_s:.0f} ms old"
        used, damaged, untimely = program.report.lidar.packets
        yield True, f"of the lidar's packets, {used:,} were used, {damaged:,} damaged and {untimely:,} out of time"
        yield True, "PX4's parameters, the battery, the lidar, its mount and the route pass the pre-flight checks"
        yield True, program.coast

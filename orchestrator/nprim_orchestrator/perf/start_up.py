"""How long whole commands take from the shell, beside the import of torch."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from time import perf_counter

from nprim_models.errors import NprimError
from nprim_orchestrator.perf.rows import Row

_ROUNDS = 3  # in which the commands take turns
_COLD_LIMIT_S = 35.0  # ours, for a first flight that compiles
_NPRIM = "-m nprim_orchestrator"
_ONE_FLIGHT = f"{_NPRIM} bench tuning.toml --planners neural-primitive --episodes 1 --out"
_SIXTEEN = "--planners neural-primitive,npe2enet,expert,straight --scenarios dense,sparse --episodes 2 --workers 1"


def start_up_rows(is_cold_too: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tuning.toml").write_text('worlds = "tuning"', encoding="utf-8")
        _seconds(f"{_NPRIM} bench tuning.toml {_SIXTEEN} --out sixteen", folder)
        rounds = [
            (
                _seconds("-c __import__('torch')", folder),
                _seconds(f"{_ONE_FLIGHT} one-{number}", folder),
                _seconds(f"{_NPRIM} report sixteen", folder),
                _seconds(f"{_NPRIM} replay one-{number} 1", folder, until="It ends"),
            )
            for number in range(_ROUNDS)
        ]
        torch_s, bench_s, report_s, replay_s = map(median, zip(*rounds, strict=True))
        baseline = "importing torch", torch_s, "s"
        yield Row("`bench` of one flight, with its report", bench_s, *baseline, 1 / 4)
        yield Row("`report` of 16 flights", report_s, *baseline, 1 / 2)
        yield Row("`replay`, up to its verdict", replay_s, *baseline, 1 / 2)
        if is_cold_too:
            cold_s = _seconds(f"{_ONE_FLIGHT} cold", folder, {"NUMBA_CACHE_DIR": f"{folder}/kernels"})
            yield Row("That `bench`, with nothing compiled", cold_s, "our own limit", _COLD_LIMIT_S, "s", 1)


def _seconds(arguments: str, folder: str, variables: Mapping[str, str] | None = None, until: str = "") -> float:
    """Run Python, and return the time to its end, or to the line that begins with `until`."""
    command, began_s = [sys.executable, *arguments.split()], perf_counter()
    environment = os.environ | dict(variables or {})
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        lines = [(perf_counter(), line) for line in process.stdout or ()]
    if process.returncode:
        raise NprimError(f"`{arguments}` failed: {lines[-1][1].strip() if lines else process.returncode}")
    return (next(time_s for time_s, line in lines if line.startswith(until)) if until else perf_counter()) - began_s

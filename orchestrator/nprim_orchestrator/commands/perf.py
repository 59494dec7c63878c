"""`nprim perf`: each speed beside its baseline."""

import math
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name

from nprim_models.errors import NprimError
from nprim_orchestrator.perf.planning import gazebo_rows, memory_notes, planning_rows
from nprim_orchestrator.perf.rows import Row
from nprim_orchestrator.reporting.terminal import print_table
from nprim_sim_workers.backends.simulator import Simulation, lack_of

_SHARDS_PER_FLIGHT = 3  # collected for each of `--flights`, so that one option sizes the whole run
_FLIGHTS_PER_GAZEBO_FLIGHT = 3  # Gazebo is many times slower, so it flies fewer
_LEARNING_NEEDS = ("h5py", "osqp", "ray", "tomli_w")  # which the base install lacks


def perf(flights: int, trains: bool) -> None:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:])
    torch.set_num_threads(1)
    print(f"{_machine()}.\nMeasuring on one core takes a few minutes, and a first run also compiles.", flush=True)
    found: list[Row | str] = []
    try:
        for group in _groups(flights, cores[-2:] if trains else []):
            try:
                found += group
            except NprimError as error:
                found.append(f"Left out: {error}.")
    finally:  # also after Ctrl-C
        if rows := [row.cells for row in found if isinstance(row, Row)]:
            print_table("Times, and how many times faster ours is", rows)
        print("", *(note for note in found if isinstance(note, str)), sep="\n")


def _groups(flights: int, training_cores: list[int]) -> Iterator[Iterable[Row | str]]:
    yield planning_rows(flights)
    yield memory_notes()
    if all(map(find_spec, _LEARNING_NEEDS)):
        from nprim_orchestrator.perf.learning import collection_rows, policy_rows

        yield _in_new_process(collection_rows, _SHARDS_PER_FLIGHT * flights)
        yield policy_rows(training_cores) if training_cores else []
    else:
        yield ["Left out: the expert, collection and training need the `sim` extra."]
    if lack := lack_of(Simulation(name="gazebo")):
        yield [f"Left out: {lack}."]
    else:
        for fast_lidar in (False, True):
            yield _in_new_process(gazebo_rows, math.ceil(flights / _FLIGHTS_PER_GAZEBO_FLIGHT), fast_lidar)


def _in_new_process(rows: Callable[..., Iterable[Row]], *arguments: int) -> Iterator[Row]:
    """Measure as a worker would, on the same core. A process can hold only one Gazebo."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield from pool.submit(_listed, rows, *arguments).result()


def _listed(rows: Callable[..., Iterable[Row]], *arguments: int) -> list[Row]:
    return list(rows(*arguments))


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    processor = f"{names[0] if names else platform.machine()} ({get_host_cpu_name()}), {os.cpu_count()} cores"
    versions = f"NumPy {np.__version__}, Numba {numba.__version__}, torch {torch.__version__}"
    return f"{processor}; Python {platform.python_version()}, {versions}"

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
from nprim_orchestrator.perf.planning import field_rows, gazebo_rows, memory_notes, planning_rows
from nprim_orchestrator.perf.rows import Row
from nprim_orchestrator.reporting.terminal import print_table
from nprim_sim_workers.backends.simulator import Simulation, lack_of

_SHARDS_PER_FLIGHT = 3  # collected for each of `--flights`, so that one option sizes the whole run
_FLIGHTS_PER_SLOW_FLIGHT = 3  # Gazebo and the Mid-360 are many times slower, so they fly fewer
_LEARNING_NEEDS = ("gymnasium", "h5py", "matplotlib", "osqp", "ray", "tomli_w")  # which the base install lacks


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
    yield field_rows(math.ceil(flights / _FLIGHTS_PER_SLOW_FLIGHT))
    yield memory_notes()
    if all(map(find_spec, _LEARNING_NEEDS)):
        from nprim_orchestrator.perf.learning import collection_rows, gymnasium_rows, policy_rows
        from nprim_orchestrator.perf.start_up import start_up_rows

        yield _in_new_process(collection_rows, _SHARDS_PER_FLIGHT * flights)
        yield gymnasium_rows(flights)
        yield start_up_rows(is_cold_too=bool(training_cores))
        yield policy_rows(training_cores) if training_cores else []
    else:
        yield ["Left out: collection, training and the commands need the `sim` extra."]
    if lack := lack_of(Simulation(name="gazebo")):
        yield [f"Left out: {lack}."]
    else:
        for fast_lidar in (False, True):
            yield _in_new_process(gazebo_rows, math.ceil(flights / _FLIGHTS_PER_SLOW_FLIGHT), fast_lidar)


def _in_new_process(rows: Callable[..., Iterable[Row]], *arguments: int) -> Iterator[Row]:
    """Measure as a worker would, on the same core. A process can hold only one Gazebo."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield from pool.submit(_listed, rows, *arguments).result()


def _listed(rows: Callable[..., Iterable[Row]], *arguments: int) -> list[Row]:
    return list(rows(*arguments))


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    name, target = names[0] if names else platform.machine(), numba.config.CPU_NAME or get_host_cpu_name()
    processor = f"{name} (compiled for {target}), {os.cpu_count()} cores"
    versions = f"NumPy {np.__version__}, Numba {numba.__version__}, torch {torch.__version__}"
    return f"{processor}; Python {platform.python_version()}, {versions}"

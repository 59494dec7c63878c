"""`nprim perf`: each speed beside its baseline, measured in one run."""

import math
import os
import platform
import re
from pathlib import Path

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name

from nprim_orchestrator.perf.planning import gazebo_rows, planning_rows, sizes_mib
from nprim_orchestrator.reporting.terminal import print_table
from nprim_sim_workers.simulator import Simulation, lack_of

_SHARDS_PER_FLIGHT, _FLIGHTS_PER_GAZEBO_FLIGHT = 3, 3


def perf(flights: int, trains: bool) -> None:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[-1:])
    torch.set_num_threads(1)
    print(f"{_machine()}.\nMeasuring on one core takes a few minutes, and a first run also compiles.", flush=True)
    rows, left_out = list(planning_rows(flights)), []
    file_mib, policy_mib, flight_mib = sizes_mib()
    try:
        from nprim_orchestrator.perf.learning import collection_rows, policy_row
    except ModuleNotFoundError:
        left_out.append("the expert, collection and training need the `sim` extra")
    else:
        rows += collection_rows(_SHARDS_PER_FLIGHT * flights)
        if trains:
            os.sched_setaffinity(0, cores[-2:])
            rows.append(policy_row())
            os.sched_setaffinity(0, cores[-1:])
    if lack := lack_of(Simulation(name="gazebo")):
        left_out.append(lack)
    else:
        rows += gazebo_rows(math.ceil(flights / _FLIGHTS_PER_GAZEBO_FLIGHT))

    print_table("Times, and how many times faster ours is", [row.cells for row in rows])
    print(f"\nThe policy is {file_mib:.2f} MiB, and needs {policy_mib:.2f} MiB at most; the paper's, 1.38 and 11.5.")
    print(f"With its map, its guard and the simulator, a flight allocates {flight_mib:.0f} MiB.")
    for why in left_out:
        print(f"Left out: {why}.")


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    processor = f"{names[0] if names else platform.machine()} ({get_host_cpu_name()}), {os.cpu_count()} cores"
    versions = f"NumPy {np.__version__}, Numba {numba.__version__}, torch {torch.__version__}"
    return f"{processor}; Python {platform.python_version()}, {versions}"

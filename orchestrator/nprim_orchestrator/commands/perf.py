"""`nprim perf`: each speed beside its baseline, measured in one run on one core."""

import os
import platform
import re
from pathlib import Path

import numpy as np
import torch

from nprim_models.learning.shipped import SHIPPED_POLICIES
from nprim_orchestrator.perf.rows import Row, rows
from nprim_orchestrator.reporting.terminal import print_table


def perf(flights: int) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    machine = f"{names[0] if names else platform.machine()}, Python {platform.python_version()}"
    print(
        f"One core of {machine}, NumPy {np.__version__}, torch {torch.__version__}. A first run also compiles.",
        flush=True,
    )
    measured = list(rows(flights))
    print_table("Times, and how many times faster ours is", [_cells(row) for row in measured if isinstance(row, Row)])
    print(*(f"\nLeft out: {why}" for why in measured if isinstance(why, str)))
    print(f"The policy's file is {SHIPPED_POLICIES['neural-primitive'].stat().st_size / 2**20:.2f} MiB.")


def _cells(row: Row) -> dict[str, str]:
    ratio = row.theirs / row.ours
    times = {"ours": f"{row.ours:.3g} {row.unit}", "baseline": row.baseline, "its time": f"{row.theirs:.4g} {row.unit}"}
    return {
        "work": row.work,
        **times,
        "ratio": f"{ratio:.2f}",
        "target": f"{row.target:g}" + " (missed)" * bool(ratio < row.target),
    }

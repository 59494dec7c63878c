"""How long it takes to label, to collect, and to get from nothing to a policy."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import tomli_w

from nprim_models.core.files import write_whole
from nprim_models.errors import NprimError
from nprim_models.primitives.library import Expert, Problem
from nprim_models.primitives.solvers import label
from nprim_models.training.dataset import read_whole
from nprim_orchestrator.perf.rows import Row, times_ms
from nprim_orchestrator.stores.results import TABLE
from nprim_sim_workers.core.processes import last_lines
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector

_PAPERS_SAMPLE_MS = 80.0  # the paper's time to generate one sample
_TARGET_MINUTES = 15.0  # ours, from nothing to a policy
_GOOD_RATE = 0.97  # the paper's success on `dense`, which the policy must match for its time to count
_SMALL_PIPELINE = {  # its size was chosen on tuning worlds
    "samples": 10_000,
    "train": {"epochs": 2},
    "bench": {"guard": "check", "episodes": 200},
}


def collection_rows(shards: int) -> Iterator[Row]:
    collector = Collector(Collection(pilot="expert"))  # the paper's figure is for its own expert
    with tempfile.TemporaryDirectory() as folder:
        write_whole(first := Path(folder, "first"), collector.run(0).content or b"")
        yield _label_row(first)
        began_s, samples = perf_counter(), 0
        for index in range(1, 1 + shards):
            shard = collector.run(index)
            write_whole(Path(folder, str(index)), shard.content or b"")
            samples += shard.samples
        rate = samples / (perf_counter() - began_s)
    sensor = collector.collection.sensor
    work = f"A sample to disk ({rate:,.0f} a second), {sensor.columns * sensor.rows:,} rays at {sensor.rate_hz:g} Hz"
    yield Row(work, 1e3 / rate, "the paper's figure", _PAPERS_SAMPLE_MS, "ms", 200)


def _label_row(shard: Path) -> Row:
    fields = read_whole(shard)
    clouds = np.split(fields["points"].astype(np.float32), np.cumsum(fields["point_count"]))
    problems = [
        Problem(
            np.array([np.zeros(3), fields["velocity"][i], fields["acceleration"][i]]),
            fields["goal_distance_m"][i] * fields["direction"][i].astype(float),
            clouds[i],
            np.empty((0, 4)),
        )
        for i in np.linspace(0, len(fields["episode"]) - 1, 8, dtype=int)
    ]

    def label_ms(expert: Expert, repeats: int) -> float:
        return median(times_ms(lambda: [label(expert, problem) for problem in problems], repeats)) / len(problems)

    work = f"An expert label, of {np.mean([len(problem.points) for problem in problems]):,.0f} points"
    return Row(
        work, label_ms(Expert(), 50), "the literal one, with OSQP", label_ms(Expert(solver="literal"), 1), "ms", 200
    )


def policy_rows(cores: Sequence[int]) -> Iterator[Row]:
    """Times a small pipeline from an empty kernel cache, including the flights that score its policy."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pipeline.toml").write_text(tomli_w.dumps(_SMALL_PIPELINE), encoding="utf-8")
        command = [sys.executable, "-m", "nprim_orchestrator", "pipeline", "pipeline.toml", "--out", "run"]
        environment, began_s = os.environ | {"NUMBA_CACHE_DIR": folder}, perf_counter()
        output = Path(folder, "output")
        with output.open("wb") as file:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdout=file,
                stderr=file,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )
        try:
            process.wait()
        finally:
            process.terminate()  # and not killed, so that it takes Ray down
            process.wait()
        minutes = (perf_counter() - began_s) / 60
        if process.returncode:
            raise NprimError(f"the pipeline failed: {last_lines(output)}")
        with Path(folder, "run", "bench", TABLE).open(encoding="utf-8", newline="") as file:
            won = [row["outcome"] == Outcome.SUCCESS for row in csv.DictReader(file)]
    work = (
        f"To a policy that crosses {sum(won)} of {len(won)}: {_SMALL_PIPELINE['samples']:,} samples, {len(cores)} cores"
    )
    yield Row(work, minutes, "our own limit", _TARGET_MINUTES, "min", 1, counts=sum(won) >= _GOOD_RATE * len(won))

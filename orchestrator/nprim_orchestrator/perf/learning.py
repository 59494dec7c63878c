"""How long it takes to label, to collect, to step the environment, and to get from nothing to a policy."""

import csv
import math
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
from nprim_orchestrator.api.flight_env import FlightEnv
from nprim_orchestrator.perf.rows import REAL_TIME, Row, times_ms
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
    """With the paper's own expert, whose figure is the baseline; and as `nprim collect` does by default."""
    for pilot, count, target in (("expert", shards, 200), ("teacher", math.ceil(shards / 2), 100)):
        (collector := Collector(Collection.model_validate({"pilot": pilot}))).start()
        with tempfile.TemporaryDirectory() as folder:
            for index in range(count + 1):  # a kind of world or airframe may yet have to be compiled
                write_whole(Path(folder, str(index)), collector.run(index).content or b"")
            if pilot == "expert":
                yield _label_row(Path(folder, "0"))
            began_s, samples = perf_counter(), 0
            for index in range(1, count + 1):
                shard = collector.run(index)
                write_whole(Path(folder, str(index)), shard.content or b"")
                samples += shard.samples
            rate = samples / (perf_counter() - began_s)
        work = f"A sample of the {pilot}'s to disk ({rate:,.0f} a second)"
        yield Row(work, 1e3 / rate, "the paper's figure", _PAPERS_SAMPLE_MS, "ms", target)


def gymnasium_rows(flights: int) -> Iterator[Row]:
    """The default environment, flown by its own expert's actions."""
    env, flown_s = FlightEnv(worlds="tuning"), 0.0
    for seed in range(flights + 1):
        if seed == 1:
            began_s, flown_s = perf_counter(), 0.0
        _, info = env.reset(seed=seed)
        while "outcome" not in info:
            *_, info = env.step(info["expert_action"])
        flown_s += info["time_s"]
    yield Row("Gymnasium's steps and resets", 1e3 * (perf_counter() - began_s) / flown_s, *REAL_TIME, 150)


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

"""The rows of `nprim perf`. A row that needs what is not installed is left out, with the reason."""

import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np

from nprim_models.files import write_whole
from nprim_models.learning.policy import Policy
from nprim_models.learning.shipped import SHIPPED_POLICIES
from nprim_models.primitives.library import Expert, Problem
from nprim_models.primitives.solvers import label
from nprim_orchestrator.perf.flights import timed
from nprim_sim_workers.simulator import Simulation, lack_of

_OURS, _PAPERS_SAMPLES_PER_S = "neural-primitive", 12.5


class Row(NamedTuple):
    work: str
    ours: float  # both as times, so that the ratio is how many times faster ours is
    baseline: str
    theirs: float
    unit: str
    target: float


def _median_ms(work: Callable[[], object], repeats: int) -> float:
    times_s = []
    for _ in range(repeats + 3):
        began_s = perf_counter()
        work()
        times_s.append(perf_counter() - began_s)
    return 1e3 * float(np.median(times_s[3:]))


def rows(flights: int) -> Iterator[Row | str]:
    yield from _planning(flights)
    if all(map(find_spec, ("greenlet", "h5py", "osqp"))):
        yield from _collection(flights)
    else:
        yield "The expert and collection need the `sim` extra."
    if lack := lack_of(Simulation(name="gazebo")):
        yield f"{lack}."
        return
    for lidar, target in (("its lidar", 6), ("our ray caster", 25)):
        timing = timed(_OURS, 1, simulation={"name": "gazebo", "fast_lidar": lidar != "its lidar"})
        yield Row(
            f"Gazebo with {lidar}, {timing.sensor}", 1e3 / timing.real_time_factor, "real time", 1e3, "ms/s", target
        )


def _planning(flights: int) -> Iterator[Row]:
    network, rng = Policy(SHIPPED_POLICIES["npe2enet"].read_bytes(), "npe2enet"), np.random.default_rng(0)
    inputs = rng.random((1, network.card.points or 0, 3), np.float32), rng.random((1, 7), np.float32)
    forward = "Npe2eNet's forward pass", _median_ms(lambda: network.forward(*inputs), 300), "ms"
    check, full = (timed(_OURS, flights, guard=guard) for guard in ("check", "full"))
    yield Row(f"A replan with the check, {check.sensor}", check.plan_ms, *forward, 3)
    yield Row("A replan with the full guard", full.plan_ms, *forward, 1)
    yield Row("Its 99th percentile", full.plan_p99_ms, "three times its median", 3 * full.plan_ms, "ms", 1)
    for name in ("fast", "ego", "super", "yopo"):
        rival = timed(name, flights)
        yield Row("Planning with the full guard", full.ms_per_s, f"{name}, {rival.sensor}", rival.ms_per_s, "ms/s", 1)
    paper = timed("npe2enet", flights, guard="off")
    yield Row(f"A replan of npe2enet, {paper.sensor}", paper.plan_ms, *forward, 1.5)
    yield Row("A native flight with the full guard", 1e3 / full.real_time_factor, "real time", 1e3, "ms/s", 75)


def _collection(shards: int) -> Iterator[Row]:
    from nprim_models.learning.dataset import read_whole
    from nprim_sim_workers.jobs.collection import Collection, Collector

    collector = Collector(Collection())
    with tempfile.TemporaryDirectory() as folder:
        write_whole(first := Path(folder, "first"), collector.run(0).content or b"")
        fields, began_s, samples = read_whole(first), perf_counter(), 0
        for index in range(1, 1 + 3 * shards):
            shard = collector.run(index)
            write_whole(Path(folder, str(index)), shard.content or b"")
            samples += shard.samples
        sample_ms = 1e3 * (perf_counter() - began_s) / samples

    clouds = np.split(fields["points"].astype(np.float32), np.cumsum(fields["point_count"]))
    problems = [
        Problem(
            np.array([np.zeros(3), fields["velocity"][i], fields["acceleration"][i]]),
            20.0 * fields["direction"][i].astype(float),
            clouds[i],
            np.empty((0, 4)),
        )
        for i in np.linspace(0, len(fields["episode"]) - 1, 8, dtype=int)
    ]

    def label_ms(expert: Expert, repeats: int) -> float:
        return _median_ms(lambda: [label(expert, problem) for problem in problems], repeats) / len(problems)

    yield Row(
        "An expert label", label_ms(Expert(), 50), "the literal one", label_ms(Expert(solver="literal"), 1), "ms", 200
    )
    yield Row("A sample, collected to disk", sample_ms, "the paper's", 1e3 / _PAPERS_SAMPLES_PER_S, "ms", 200)

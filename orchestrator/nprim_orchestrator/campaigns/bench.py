"""`nprim bench`: a campaign into rows, a table and a report."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from nprim_dashboards.catalogue import Metrics
from nprim_orchestrator.campaigns.flight_counts import count_flight, count_stored
from nprim_orchestrator.campaigns.progress import progress_bar
from nprim_orchestrator.campaigns.trials import Planned, Resolved
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.runner import Lost
from nprim_orchestrator.reporting.publishing import publish
from nprim_orchestrator.reporting.summary import Summary
from nprim_orchestrator.stores.folder import claim_folder
from nprim_orchestrator.stores.results import IsFinished, ResultStore, open_results
from nprim_sim_workers.jobs.benchmark import Benchmarker, Result, drones_at_once
from nprim_sim_workers.jobs.identity import modules_of
from nprim_sim_workers.jobs.trial import EpisodeSpec


def describe(resolved: Resolved, out: Path | None) -> None:
    """What a run would fly. It writes nothing."""
    for study, group in groupby(resolved.planned, lambda one: one.trial.study):
        if study:
            sizes = [len(one.seeds) for one in group]
            print(f"{study}: {sum(sizes):,} flights in {len(sizes):,} trials")
    print(f"{resolved.flights:,} flights in {len(resolved.planned):,} trials.", *resolved.notes, sep="\n")
    if out and ResultStore.exists_in(out):
        with open_results(out, create=False) as store:
            for note in store.require_no_conflict(resolved.trials, _is_finished(store, resolved)):
                print(note)
            print(f"{out} lacks {sum(int(_missing(store, one).sum()) for one in resolved.planned):,} of them.")


def bench(resolved: Resolved, out: Path, cluster: Cluster, metrics: Metrics, quiet: bool = False) -> list[Summary]:
    by_simulator: dict[str, list[Planned]] = {}  # each has workers of its own, on the nodes that can run it
    for one in resolved.planned:
        by_simulator.setdefault(one.trial.simulation.name, []).append(one)
    for group in by_simulator.values():
        cluster.require_fit(Benchmarker([one.trial for one in group], {}))
    with claim_folder(out), open_results(out, create=True) as store:
        store.admit(resolved.trials, resolved.files, _is_finished(store, resolved))
        for note in resolved.notes:
            print(note, flush=True)
        store.export()
        count_stored(metrics, store)
        metrics.bench_missing.set(left := sum(int(_missing(store, one).sum()) for one in resolved.planned))
        if left:
            cluster.prepare(left)
            try:
                with progress_bar("flights", resolved.flights, resolved.flights - left) as bar:
                    for group in by_simulator.values():
                        _fly(group, resolved.files, store, cluster, metrics, bar.advance)
            finally:
                store.export()
                count_stored(metrics, store)
        return publish(store, quiet)


def _is_finished(store: ResultStore, resolved: Resolved) -> IsFinished:
    planned = {json.dumps(one.trial.labels): one for one in resolved.planned}
    return lambda trial: not _missing(store, planned[json.dumps(trial.labels)]).any()


def _missing(store: ResultStore, one: Planned) -> np.ndarray:
    """A flag for each seed. The official nodes never fly the same twice, so a row of theirs cannot gain a trace."""
    missing = np.ones(len(one.seeds), bool)
    for seed in store.finished_seeds(one.trial, one.traces and not one.trial.build):
        if seed in one.seeds:
            missing[seed - one.seeds.start] = False
    return missing


def _fly(
    group: Sequence[Planned],
    files: dict[str, bytes],
    store: ResultStore,
    cluster: Cluster,
    metrics: Metrics,
    advance: Callable[[int], None],
) -> None:
    missing = [(one, flags) for one in group if (flags := _missing(store, one)).any()]
    if not missing:
        return
    runner = Benchmarker([one.trial for one, _ in missing], files)
    modules = frozenset[str]().union(*(part for one, _ in missing for part in modules_of(one.trial).values()))
    count = sum(int(flags.sum()) for _, flags in missing)

    def run(jobs: Iterator[Sequence[EpisodeSpec]]) -> list[EpisodeSpec]:
        """Returns the episodes of lost batches: only the one that kills its worker should be lost."""
        suspects: list[EpisodeSpec] = []
        for batch in cluster.map(runner, jobs, metrics, modules, count):
            flown: list[tuple[EpisodeSpec, Result]] = []
            for episodes, results in batch:
                if not isinstance(results, Lost):
                    flown += zip(episodes, results, strict=True)
                elif len(episodes) == 1:
                    flown.append((episodes[0], Result.lost(results.cause)))
                else:
                    suspects += episodes
            store.add(flown)
            for episode, result in flown:
                count_flight(metrics, episode.trial, result)
            advance(len(flown))
        return suspects

    if suspects := run(_jobs(missing)):
        run([episode] for episode in suspects)


def _jobs(missing: Sequence[tuple[Planned, np.ndarray]]) -> Iterator[Sequence[EpisodeSpec]]:
    """World by world, so that an interrupted run is still a paired comparison."""
    size = max(drones_at_once(one.trial) for one, _ in missing)
    for first in range(0, max(len(flags) for _, flags in missing), size):
        for one, flags in missing:
            indices = first + np.flatnonzero(flags[first : first + size])
            episodes = [EpisodeSpec(one.trial, one.seeds[i], one.traces) for i in indices]
            batch_size = drones_at_once(one.trial)
            yield from (episodes[start : start + batch_size] for start in range(0, len(episodes), batch_size))

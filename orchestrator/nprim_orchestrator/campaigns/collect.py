"""`nprim collect`: labelled flights into a dataset."""

import math
from pathlib import Path
from time import perf_counter

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError
from nprim_models.training.dataset import SHARD_PATTERN
from nprim_orchestrator.campaigns.collection_settings import PolicyPilot, with_own_scenarios
from nprim_orchestrator.campaigns.progress import progress_bar
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.runner import Lost
from nprim_orchestrator.reporting.outcomes import outcomes_in_words
from nprim_orchestrator.stores.folder import claim_folder
from nprim_orchestrator.stores.shards import ShardStore
from nprim_sim_workers.backends.simulator import require_able_to_simulate
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector
from nprim_sim_workers.jobs.task_draws import flown_sensor

_MAX_FAILED_TASKS = 200  # in a row: the settings are then taken to be unflyable
_MAX_LOST_SHARDS = 10  # in a row: the fault is then not that of one map


def collect(
    collection: Collection,
    samples: int,
    out: Path,
    cluster: Cluster,
    metrics: Metrics,
    policy: PolicyPilot | None = None,
) -> float:
    """Fill `out` until it holds this many samples, and return the share of its tasks that succeeded.

    `policy` is the pilot, if the collection names one.
    """
    collection, files = with_own_scenarios(collection)
    if not any(out.glob(SHARD_PATTERN)):  # a dataset that exists has shown that its settings can be flown
        collection.require_flyable()
    require_sensor_fits(collection, policy)
    cluster.require_fit(Collector(collection))
    with claim_folder(out):
        store = ShardStore(out, collection, samples)
        if store.kept:
            print(f"{out} keeps the settings that it began with, where the default differs: {'; '.join(store.kept)}.")
        before, began = store.samples, perf_counter()
        metrics.collect_pilot.clear()
        metrics.collect_pilot.labels(store.collection.pilot).set(1)
        _show_progress(store, metrics)
        if store.missing_samples:
            cluster.prepare()
            with store.open_to_workers() as shared_folder:
                collector = Collector(store.collection, shared_folder, policy.content if policy else None, files)
                _fill(store, collector, samples, cluster, metrics)
        store.drop_surplus()
    print(f"{out} holds {store.samples:,} samples ({store.samples - before:,} new, in {perf_counter() - began:.0f} s).")
    if outcomes := store.outcomes:
        kept = "Only the successes are kept" if store.collection.pilot == "expert" else "All are kept"
        print(f"The {store.collection.pilot} flew {outcomes.total():,} tasks: {outcomes_in_words(outcomes)}. {kept}.")
    return _success_share(store)


def require_sensor_fits(collection: Collection, policy: PolicyPilot | None) -> None:
    """Refuse a sensor that the pilot cannot use, or that the simulator cannot cast."""
    sensor = collection.sensor
    if collection.pilot != "expert":
        sensor = flown_sensor(collection, policy.metadata if policy else None, collection.speed_mps, {})
    require_able_to_simulate(collection.simulation, sensor)
    collection.vehicle.require_suited(sensor)


def _show_progress(store: ShardStore, metrics: Metrics) -> None:
    metrics.collect_missing.set(store.missing_samples)
    metrics.collect_success.set(_success_share(store))


def _success_share(store: ShardStore) -> float:
    outcomes = store.outcomes
    return outcomes[Outcome.SUCCESS.value] / outcomes.total() if outcomes else math.nan


def _fill(store: ShardStore, collector: Collector, samples: int, cluster: Cluster, metrics: Metrics) -> None:
    failed_tasks = lost_shards = 0
    with progress_bar("samples", samples, samples - store.missing_samples) as bar:
        for batch in cluster.map(collector, store.missing_shards(), metrics, collector.collection.modules):
            for index, shard in batch:
                if isinstance(shard, Lost):
                    if (lost_shards := lost_shards + 1) == _MAX_LOST_SHARDS:
                        raise NprimError(f"{lost_shards} shards in a row failed on every attempt: {shard.cause}")
                    print(f"Shard {index} failed on every attempt, and is left empty: {shard.cause}")
                    metrics.collect_shards.labels("lost").inc()
                    store.add(index, collector.lost(index, shard.cause))
                    continue
                store.add(index, shard)
                metrics.collect_shards.labels("direct" if shard.content is None else "driver").inc()
                metrics.collect_samples.inc(shard.samples)
                metrics.collect_labelling.inc(shard.labelling_s)
                for outcome in shard.outcomes:
                    metrics.collect_tasks.labels(outcome.value).inc()
                failed_tasks = 0 if shard.samples else failed_tasks + len(shard.outcomes)
                lost_shards = 0
            bar.show(samples - store.missing_samples)
            _show_progress(store, metrics)
            metrics.note_progress()
            if not store.missing_samples:
                return
            if failed_tasks >= _MAX_FAILED_TASKS:
                pilot = collector.collection.pilot
                raise InputError(f"the {pilot} failed {failed_tasks} tasks in a row: these settings cannot be flown")

"""`nprim collect`: expert flights into a dataset."""

from pathlib import Path
from time import perf_counter

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.cluster.instance import ray_instance
from nprim_orchestrator.stores.folder import claim
from nprim_orchestrator.stores.shards import ShardStore
from nprim_orchestrator.watching import progress_bar
from nprim_sim_workers.jobs.collection import Collection, Collector
from nprim_sim_workers.simulator import require_able_to_simulate, require_installed

_MAX_FAILED_TASKS = 200  # in a row


def collect(
    collection: Collection, samples: int, out: Path, workers: int | None, address: str | None, metrics: Metrics
) -> None:
    require_able_to_simulate(collection.simulation, collection.sensor)
    if address is None:
        require_installed(collection.simulation)
    with claim(out / ".lock", out):
        store = ShardStore(out, collection, samples)
        before, began = store.samples, perf_counter()
        metrics.collect_missing.set(store.missing_samples)
        if store.missing_samples:
            with ray_instance(address, workers) as size:
                _fill(store, collection, samples, size, metrics)
        store.drop_surplus()
    print(f"{out} holds {store.samples:,} samples ({store.samples - before:,} new, in {perf_counter() - began:.0f} s).")


def _fill(store: ShardStore, collection: Collection, samples: int, workers: int, metrics: Metrics) -> None:
    from nprim_orchestrator.cluster.pool import Lost, Pool

    failed_tasks = 0
    with progress_bar("samples", samples, samples - store.missing_samples) as show:
        for index, shard in Pool(Collector(collection), workers, metrics).map(store.missing_shards()):
            if isinstance(shard, Lost):
                raise NprimError(f"shard {index} failed on every attempt: {shard.cause}")
            store.add(index, shard)
            show(samples - store.missing_samples)
            metrics.collect_samples.inc(shard.samples)
            metrics.collect_missing.set(store.missing_samples)
            for outcome in shard.outcomes:
                metrics.collect_tasks.labels(outcome.value).inc()
            if not store.missing_samples:
                return
            failed_tasks = 0 if shard.samples else failed_tasks + len(shard.outcomes)
            if failed_tasks >= _MAX_FAILED_TASKS:
                raise InputError(f"the expert failed {failed_tasks} tasks in a row: these settings cannot be flown")

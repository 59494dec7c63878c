"""`nprim bench`: a campaign into rows, a table and a report."""

from collections.abc import Iterator
from pathlib import Path

from nprim_dashboards.catalogue import Metrics
from nprim_orchestrator.cluster.instance import ray_instance
from nprim_orchestrator.commands.report import publish
from nprim_orchestrator.stores.folder import claim
from nprim_orchestrator.stores.results import ResultStore, open_results
from nprim_orchestrator.trials import Resolved
from nprim_orchestrator.watching import progress_bar
from nprim_sim_workers.jobs.benchmark import Benchmarker, Result
from nprim_sim_workers.jobs.trial import Episode, Trial
from nprim_sim_workers.judge import Outcome
from nprim_sim_workers.simulator import require_installed


def bench(resolved: Resolved, out: Path, workers: int | None, address: str | None, metrics: Metrics) -> None:
    if address is None:
        for simulation in {trial.simulation for trial in resolved.trials}:
            require_installed(simulation)
    with claim(out / ".lock", out), open_results(out, create=True) as store:
        store.admit(resolved.trials)
        store.export()
        finished = [(one, store.finished_seeds(one.trial, one.traces)) for one in resolved.planned]

        def missing() -> Iterator[Episode]:
            """World by world, so that an interrupted run is still a paired comparison."""
            for index in range(max(len(one.seeds) for one in resolved.planned)):
                for one, seeds in finished:
                    if index < len(one.seeds) and one.seeds[index] not in seeds:
                        yield Episode(one.trial, one.seeds[index], one.traces)

        count = sum(1 for _ in missing())
        metrics.bench_missing.set(count)
        if count:
            runner = Benchmarker(resolved.trials, resolved.files)
            total = resolved.flights
            try:
                with ray_instance(address, workers) as size, progress_bar("flights", total, total - count) as show:
                    for flown in _fly(runner, missing(), min(size, count), store, metrics):
                        show(total - count + flown)
            finally:
                store.export()
        publish(store)


def _fly(
    runner: Benchmarker, episodes: Iterator[Episode], workers: int, store: ResultStore, metrics: Metrics
) -> Iterator[int]:
    """Yields how many have been flown and stored."""
    from nprim_orchestrator.cluster.pool import Lost, Pool

    for flown, (episode, result) in enumerate(Pool(runner, workers, metrics).map(episodes), 1):
        if isinstance(result, Lost):
            result = Result({"outcome": Outcome.INFRASTRUCTURE_ERROR.value, "detail": result.cause})
        store.add(episode, result)
        _count(metrics, episode.trial, result)
        yield flown


def _count(metrics: Metrics, trial: Trial, result: Result) -> None:
    labels, measures = (trial.planner, trial.scenario_name, trial.simulation.name), result.measures
    metrics.bench_missing.dec()
    metrics.bench_episodes.labels(*labels, measures["outcome"]).inc()
    if measures["outcome"] == Outcome.INFRASTRUCTURE_ERROR:
        return
    metrics.bench_replans.labels(*labels).inc(measures["replans"])
    metrics.bench_interventions.labels(*labels).inc(measures["guard_interventions"])
    metrics.bench_flight.labels(*labels).observe(measures["time_s"])
    metrics.bench_clearance.labels(*labels).observe(measures["min_clearance_m"])
    plan_durations = metrics.bench_plan.labels(*labels)
    for duration_s in result.plan_s:
        plan_durations.observe(duration_s)

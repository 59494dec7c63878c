"""A benchmark's flights, as metrics."""

from nprim_dashboards.catalogue import Metrics
from nprim_orchestrator.stores.results import ResultStore
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.trial import Trial


def _labels(metrics: Metrics, trial: Trial) -> tuple[str, str, str]:
    return metrics.trial_labels(trial.planner, trial.scenario_name, str(trial.labels["sim"]))


def count_stored(metrics: Metrics, store: ResultStore) -> None:
    metrics.bench_stored.clear()
    for trial, outcome, flights in store.tally():
        metrics.bench_stored.labels(*_labels(metrics, trial), outcome).inc(flights)


def count_flight(metrics: Metrics, trial: Trial, result: Result) -> None:
    labels, measures = _labels(metrics, trial), result.measures
    metrics.note_progress()
    metrics.bench_missing.dec()
    metrics.bench_episodes.labels(*labels, measures["outcome"]).inc()
    metrics.bench_stored.labels(*labels, measures["outcome"]).inc()
    if measures["outcome"] == Outcome.INFRASTRUCTURE_ERROR:
        return
    metrics.observe_row(labels, measures)
    plan_durations = metrics.bench_plan.labels(*labels)
    for duration_s in result.plan_s:
        plan_durations.observe(duration_s)

"""Every Prometheus metric that the project exports, defined once, in base units.

A metric of a column of episodes.csv, or of a field of the flight log's control record, needs only its entry here.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, start_http_server

_PLAN_BUCKETS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
_GAP_BUCKETS_S = (0.011, 0.015, 0.02, 0.04, 0.1, 0.3)
_FLIGHT_BUCKETS_S = (2, 5, 10, 15, 17, 20, 30, 60, 120)
_CLEARANCE_BUCKETS_M = (0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1.0)
_TRIAL = ("planner", "scenario", "sim")  # the labels that tell trials apart
MAX_NAMES = 20  # values of one label, to bound the number of series

disable_created_metrics()


class Metrics:
    """The metrics of one command, in a registry of their own."""

    def __init__(self, command: str = "") -> None:
        self.registry = CollectorRegistry()
        self.has_progressed = False
        self._names: dict[str, set[str]] = {"planner": set(), "scenario": set()}

        self._gauge("command_info", "1 for the command that this is.", "command").labels(command).set(1)
        self.finished = self._gauge("finished", "1 once the command has done all its work.")
        self._progress = self._gauge("last_progress_timestamp_seconds", "When it started, or last finished something.")
        self._progress.set_to_current_time()

        self.workers = self._gauge("workers", "Workers that have started and can take a job.")
        self.worker_failures = self._counter("worker_failures", "Workers that died, hung or failed in a job.")
        self.workers_recycled = self._counter("workers_recycled", "Workers replaced because they had grown.")
        self.unfit_nodes = self._gauge("unfit_nodes", "Nodes that lack the simulator, or have other code.")

        self.collect_samples = self._counter("collect_samples", "Samples that workers delivered.")
        self.collect_shards = self._counter("collect_shards", "By their route: direct, driver or lost.", "route")
        self.collect_missing = self._gauge("collect_missing_samples", "Samples that the dataset still lacks.")
        self.collect_tasks = self._counter("collect_tasks", "Tasks flown.", "outcome")
        self.collect_pilot = self._gauge("collect_pilot_info", "1 for who flies: teacher, expert or policy.", "pilot")
        self.collect_success = self._gauge("collect_success_ratio", "Of the tasks of the dataset that is being filled.")
        self.collect_labelling = self._counter("collect_labelling_seconds", "Workers' time in the teacher's labels.")

        self.pipeline_round = self._gauge("pipeline_round", "The round that is under way, from 0.")
        self.pipeline_success = self._gauge("pipeline_success_ratio", "Of the tasks that a round flew.", "round")

        self.train_samples = self._counter("train_samples", "Samples trained on.")
        self.train_epochs = self._gauge("train_epochs", "Epochs done, with the fraction of the present one.")
        self.train_loss = self._gauge("train_loss", "Of the last batch or validation.", "split")
        self.train_learning_rate = self._gauge("train_learning_rate", "The optimiser's learning rate.")

        self.bench_episodes = self._counter("bench_episodes", "Flights finished.", *_TRIAL, "outcome")
        self.bench_stored = self._gauge("bench_stored_episodes", "With those of earlier runs.", *_TRIAL, "outcome")
        self.bench_missing = self._gauge("bench_missing_episodes", "Flights still to fly.")
        self.bench_plan = self._histogram("bench_plan_duration_seconds", "Wall time of a replan.", _PLAN_BUCKETS_S)
        self._from_rows: dict[str, Counter | Histogram] = {  # by the column of episodes.csv that feeds each
            "replans": self._counter("bench_replans", "Plans asked for.", *_TRIAL),
            "guard_interventions": self._counter("bench_guard_interventions", "Plans the guard rejected.", *_TRIAL),
            "time_s": self._histogram("bench_flight_duration_seconds", "Simulated time.", _FLIGHT_BUCKETS_S),
            "min_clearance_m": self._histogram(
                "bench_min_clearance_meters", "A flight's least distance from centre to surface.", _CLEARANCE_BUCKETS_M
            ),
            "mover_clearance_m": self._histogram(
                "bench_mover_clearance_meters", "The same, to moving obstacles alone.", _CLEARANCE_BUCKETS_M
            ),
        }

        self.flight_phase = self._gauge("flight_phase", "1 for the phase that the flight is in.", "phase")
        self.flight_faults = self._counter("flight_faults", "Faults that stopped a flight.", "fault")
        self.flight_speed = self._gauge("flight_speed_meters_per_second", "By PX4's estimate.")
        self.flight_height = self._gauge("flight_height_meters", "Over the ground that the lidar saw there.")
        self.flight_margin = self._gauge("flight_guard_margin_meters", "Beyond the radius, in a hover or a cruise.")
        self.flight_battery = self._gauge("flight_battery_ratio", "The charge that is left.")
        self.flight_odometry_age = self._gauge("flight_odometry_age_seconds", "Of the newest odometry.")
        self.flight_odometry_quality = self._gauge(
            "flight_odometry_quality", "Of our own lidar odometry: 0 good, 1 weak, 2 poor, 3 lost."
        )
        self.flight_odometry_deviation = self._gauge(
            "flight_odometry_deviation_meters", "Of its position against the map, in the least certain direction."
        )
        self.flight_returns = self._gauge("flight_lidar_returns", "In the newest scan.")
        self.flight_tracks = self._gauge("flight_tracks", "Moving obstacles that are being tracked.")
        self.flight_packets = self._counter("flight_lidar_packets", "Packets from the lidar.", "result")
        self.flight_log_dropped = self._counter("flight_log_dropped_records", "Records that the log could not take.")
        self.flight_gap = self._histogram("flight_setpoint_gap_seconds", "Between setpoints.", _GAP_BUCKETS_S, ())
        self.flight_plan = self._histogram("flight_plan_duration_seconds", "Wall time of a plan.", _PLAN_BUCKETS_S, ())
        self._from_control_records: dict[str, Gauge] = {  # by the field of the flight log's control record
            "tracking_error_m": self._gauge("flight_tracking_error_meters", "From the reference to PX4's estimate."),
        }

    def observe_row(self, labels: tuple[str, str, str], row: Mapping[str, Any]) -> None:
        """Feed a finished flight's columns to their metrics. `labels` are those that `trial_labels` gives."""
        for column, metric in self._from_rows.items():
            if (value := row.get(column)) is not None:
                series = metric.labels(*labels)
                (series.inc if isinstance(series, Counter) else series.observe)(value)

    def observe_control_record(self, record: Mapping[str, Any]) -> None:
        """Feed the fields of one cycle of the aircraft's control loop to their gauges."""
        for field, gauge in self._from_control_records.items():
            gauge.set(math.nan if record[field] is None else record[field])

    def note_progress(self) -> None:
        """Record that the command has just finished some work."""
        self.has_progressed = True
        self._progress.set_to_current_time()

    def trial_labels(self, planner: str, scenario: str, sim: str) -> tuple[str, str, str]:
        """Return a trial's labels. Users choose the names, so any beyond MAX_NAMES are called `other`."""
        return self._bounded("planner", planner), self._bounded("scenario", scenario), sim

    def _bounded(self, label: str, name: str) -> str:
        if len(known := self._names[label]) < MAX_NAMES:
            known.add(name)
        return name if name in known else "other"

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        """Serve the metrics over HTTP for the length of a `with` block."""
        server, _ = start_http_server(port, addr=host, registry=self.registry)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, namespace="nprim", registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, namespace="nprim", registry=self.registry)

    def _histogram(
        self, name: str, meaning: str, buckets: tuple[float, ...], labels: tuple[str, ...] = _TRIAL
    ) -> Histogram:
        return Histogram(name, meaning, labels, namespace="nprim", registry=self.registry, buckets=buckets)

"""A real Prometheus, monitoring a real pipeline."""

import json
import re
import subprocess
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import generate_latest

from command_line import fetch, free_port, nprim, rows, running, total, wait_until
from nprim_dashboards import GRAFANA, PROMETHEUS
from nprim_dashboards.catalogue import Metrics

pytestmark = pytest.mark.prometheus
PIPELINE = """rounds = [{samples = 1000}, {samples = 300}]
train = {epochs = 2, epoch_samples = 500}

[bench]
planners = ["trained", "neural-primitive", "straight"]
scenarios = ["dense", "crowd-7"]
episodes = 4
guard = "check"
"""
QUERIES = [
    target["expr"].replace("$instance", ".*").replace("$__rate_interval", "10m")
    for board in sorted(GRAFANA.glob("*.json"))
    for panel in json.loads(board.read_text())["panels"]
    for target in panel["targets"]
]
RULES = [rule for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"] for rule in group["rules"]]


def in_flight(metrics):
    """The flight program's metrics during a fault. tests/orchestrator/test_flying.py has the program set them."""
    metrics.flight_phase.labels("cruising").set(1)
    metrics.flight_battery.set(0.2)
    for counter in (
        metrics.flight_faults.labels("lidar"),
        metrics.flight_packets.labels("used"),
        metrics.flight_log_dropped,
    ):
        counter.inc()
    metrics.flight_gap.observe(0.09)
    metrics.flight_plan.observe(0.002)


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    folder, aircraft = tmp_path_factory.mktemp("monitored"), Metrics("fly")
    job, flight, server, gateway = (free_port() for _ in range(4))
    (folder / "pipeline.toml").write_text(PIPELINE)
    (folder / "runs/prometheus").mkdir(parents=True)
    hurried = (PROMETHEUS / "prometheus.yml").read_text().replace("2s", "250ms")  # the run is short
    (folder / "runs/prometheus/prometheus.yml").write_text(hurried)

    def api(path, **query):
        return json.loads(fetch(f"http://127.0.0.1:{server}/api/v1/{path}?{urlencode(query)}") or "{}").get("data")

    pushgateway = ["prometheus-pushgateway", f"--web.listen-address=127.0.0.1:{gateway}", "--persistence.file="]
    with (
        subprocess.Popen(pushgateway) as pushed,
        running(f"monitor --targets {job},{flight} --port {server}", folder),
        aircraft.served("127.0.0.1", flight),
    ):
        try:
            wait_until(lambda: (api("query", query="up") or {}).get("result"))
            began, command = time.time(), f"pipeline pipeline.toml --out run --metrics-port {job} --workers 1"
            with running(f"{command} --pushgateway 127.0.0.1:{gateway}", folder) as pipeline:
                wait_until(lambda: in_flight(aircraft) or pipeline.poll() is not None, 400)
                assert pipeline.returncode == 0, pipeline.stderr.read()
            span = {"start": began, "end": time.time(), "step": 1}
            yield SimpleNamespace(folder=folder, api=api, span=span, gateway=f"http://127.0.0.1:{gateway}/metrics")
        finally:
            pushed.terminate()


def test_every_dashboard_query_shows_data_from_the_live_run(monitored):
    for query in QUERIES:
        series = monitored.api("query_range", query=query, **monitored.span)["result"]
        assert any(value != "NaN" for one in series for _, value in one["values"]), query


def test_every_alert_rule_is_evaluated_and_only_the_aircrafts_alerts_fire(monitored):
    loaded = [rule for group in monitored.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in loaded} == {rule["alert"]: "ok" for rule in RULES}
    firing = {rule["name"] for rule in loaded if rule["state"] == "firing"}
    assert firing == {"NprimFlightFault", "NprimSetpointsLate", "NprimBatteryLow", "NprimLogDropping"}


def test_each_other_alert_fires_when_it_should(tmp_path):
    series_by_alert = {
        "NprimStalled": {"nprim_last_progress_timestamp_seconds": "0x20"},
        "NprimVanished": {
            'up{job="nprim"}': "1x14 0x5",
            "nprim_finished": "0x14",
            "nprim_bench_missing_episodes": "900x14",
        },
        "NprimNoWorkers": {"nprim_workers": "0x20", "nprim_collect_missing_samples": "9x20"},
        "NprimWorkersFailing": {"nprim_workers": "8x20", "nprim_worker_failures_total": "0+2x20"},
        "NprimFlightsLost": {'nprim_bench_stored_episodes{outcome="infrastructure_error"}': "1x20"},
        "NprimPlannerErrors": {'nprim_bench_stored_episodes{outcome="planner_error"}': "1x20"},
        "NprimTeacherFailing": {
            "nprim_collect_success_ratio": "0.3x20",
            'nprim_collect_pilot_info{pilot="teacher"}': "1x20",
        },
        "NprimRoundsNotLearning": {f'nprim_pipeline_success_ratio{{round="{number}"}}': "0.1x20" for number in (1, 2)},
        "NprimOdometryWeak": {
            "nprim_flight_odometry_quality": "1x20",
            'nprim_flight_phase{phase="navigating"}': "1x20",
        },
        "NprimManyMovers": {"nprim_flight_tracks": "11x20"},
        "NprimTrainingDiverged": {"nprim_train_loss": "NaN " * 21},
    }
    check = {"expr": "count by (alertname) (ALERTS{alertstate='firing'})", "eval_time": "20m"}
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values.strip()} for name, values in series.items()],
            "promql_expr_test": [check | {"exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]}],
        }
        for alert, series in series_by_alert.items()
    ]
    (tmp_path / "t.yml").write_text(yaml.safe_dump({"rule_files": [str(PROMETHEUS / "alerts.yml")], "tests": tests}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "t.yml"], check=True)


def test_promtool_passes_the_config_and_the_names(monitored):
    subprocess.run(["promtool", "check", "config", monitored.folder / "runs/prometheus/prometheus.yml"], check=True)
    subprocess.run(
        ["promtool", "check", "metrics"], input=(monitored.folder / "run/metrics.prom").read_bytes(), check=True
    )
    known = re.findall(r"# TYPE (\w+)", generate_latest(Metrics().registry).decode())
    used = {name.removesuffix("_bucket") for name in re.findall(r"nprim_\w+", str([QUERIES, RULES]))}
    assert used <= set(known)


def test_the_final_values_are_left_in_a_file_and_pushed(monitored):
    for final in ((monitored.folder / "run/metrics.prom").read_text(), fetch(monitored.gateway)):
        assert total(final, "nprim_bench_episodes_total") == len(rows(monitored.folder / "run/bench")) == 24
        assert (total(final, "nprim_finished"), total(final, "nprim_train_epochs")) == (1, 2)
        assert total(final, "nprim_pipeline_round") == total(final, "nprim_collect_pilot_info", pilot="policy") == 1
        assert total(final, "nprim_pipeline_success_ratio", round="0") > 0.5
        assert total(final, "nprim_collect_labelling_seconds_total") > 0


def test_a_pipeline_skips_what_is_done(monitored):
    def kept():
        names = ("round-1/policy.pt", "metrics.prom", "round-1/dataset/shard-000000.h5")
        return [(monitored.folder / "run" / name).stat().st_mtime_ns for name in names], rows(
            monitored.folder / "run/bench"
        )

    before, printed = kept(), nprim("pipeline pipeline.toml --out run", monitored.folder)
    assert "(0 new" in printed and "already trained" in printed
    assert kept() == before

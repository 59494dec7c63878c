"""The commands, end to end, on real Ray."""

import json
import shutil
import signal
from os import killpg

import h5py
import numpy as np
import psutil
import pytest

from command_line import (
    BENCH,
    COLLECT,
    ENVIRONMENT,
    end_processes_in,
    flights,
    free_port,
    nprim,
    processes_in,
    rows,
    running,
    scrape,
    shards,
    wait_until,
)
from nprim_models.training.dataset import DatasetIndex


def test_a_benchmark_writes_rows_traces_a_record_and_a_report(undisturbed):
    table = rows(undisturbed / "bench")
    assert len({row["episode_id"] for row in table}) == 36
    assert {row["seed"] for row in table} == {str(7_000_000 + index) for index in range(12)}
    assert {row["outcome"] for row in table if row["planner"] == "expert"} == {"success"}
    for row in table:
        with h5py.File(undisturbed / "bench" / row["trace"]) as trace:
            time_s, position_m = trace["time_s"][:], trace["position_m"][:]
        assert position_m.dtype == np.float64
        assert np.diff(time_s).max() <= 0.02
        assert time_s[-1] == pytest.approx(float(row["time_s"]))
        flown_m = np.linalg.norm(np.diff(position_m, axis=0), axis=1).sum()
        assert flown_m + np.linalg.norm(position_m[-1] - (32, 0, 3)) == pytest.approx(float(row["length_m"]))
        assert (float(row["min_clearance_m"]) < 0.15) == (row["outcome"] == "collision")
        assert 0 < float(row["plan_ms_p50"]) <= float(row["plan_ms_p99"])
        assert float(row["slowest_cycle_ms"]) > 0

    learned = json.loads((undisturbed / "bench/run.json").read_text())["trials"][0]
    assert learned["policy_sha256"] in (undisturbed / "bench/report.html").read_text()
    assert learned["versions"]["torch"]
    printed = (undisturbed / "printed").read_text()
    assert "12/12" in printed and str(undisturbed / "bench/report.html") in printed


def test_two_workers_one_of_them_killed_fly_the_same_flights(undisturbed, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").write_text("raise RuntimeError('the user has one too')")
    port = free_port()
    with running(f"{BENCH} --workers 2 --metrics-port {port} --out bench", tmp_path) as command:
        wait_until(lambda: scrape(port, "nprim_bench_episodes_total") and scrape(port, "nprim_workers") == 2)
        family = processes_in(tmp_path)
        addresses = {c.laddr.ip for process in family for c in process.net_connections()}
        wait_until(lambda: [process for process in family if "ray::Worker.run" in process.cmdline()])[0].kill()
        wait_until(lambda: scrape(port, "nprim_worker_failures_total") == 1 or command.poll() is not None)
        assert command.poll() is None
        assert command.wait(300) == 0
    assert flights(tmp_path / "bench") == flights(undisturbed / "bench")
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert processes_in(tmp_path) == []


def test_ctrl_c_keeps_finished_flights_and_the_same_command_resumes(undisturbed, tmp_path):
    with running(f"{BENCH} --workers 2 --out bench", tmp_path) as command:
        seen = wait_until(lambda: len(table := rows(tmp_path / "bench")) >= 3 and table[:3])
        killpg(command.pid, signal.SIGINT)
        assert command.wait(60) == 1
        assert "Traceback" not in command.stderr.read()
    assert processes_in(tmp_path) == []
    kept = rows(tmp_path / "bench")
    assert all(row in kept for row in seen) and len(kept) < 36

    nprim(f"{BENCH} --out bench", tmp_path)
    assert all(row in rows(tmp_path / "bench") for row in kept)  # timings too, so none was flown again
    assert flights(tmp_path / "bench") == flights(undisturbed / "bench")


def test_a_collection_killed_outright_resumes_to_the_same_bytes_on_two_workers(undisturbed, tmp_path):
    with running("collect --pilot expert --samples 1000000 --seed 7 --workers 2 --out data", tmp_path) as command:
        wait_until(lambda: (tmp_path / "data/shard-000000.h5").exists())
        command.kill()
    end_processes_in(tmp_path)  # one of Ray's agents takes a minute to notice
    nprim(f"{COLLECT} --workers 2 --out data", tmp_path)
    assert shards(tmp_path / "data") == shards(undisturbed / "data")
    assert 4000 <= DatasetIndex.open(tmp_path / "data").samples < 5000


def test_a_local_run_tries_no_address_beyond_loopback_and_leaves_the_home_folder_alone(tmp_path):
    if not shutil.which("strace") or [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        pytest.skip("needs strace, and a network namespace with loopback alone")
    (tmp_path / "home").mkdir()
    strace = ["strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    nprim(
        "collect --pilot expert --samples 3000 --out data",
        tmp_path,
        strace,
        ENVIRONMENT | {"HOME": str(tmp_path / "home")},
    )
    calls = [line for line in (tmp_path / "calls").read_text().splitlines() if "sa_family=AF_INET" in line]
    assert calls
    assert [call for call in calls if '127.0.0.1"' not in call and '"::1"' not in call] == []
    assert list((tmp_path / "home").iterdir()) == []


@pytest.mark.gazebo
def test_gazebo_workers_collect_the_same_bytes_however_many_they_are(tmp_path):
    (tmp_path / "short.toml").write_text("[tasks]\nper_map = 1\nmin_distance_m = 2")
    for workers in (1, 2):
        nprim(f"collect --sim gazebo --samples 110 --config short.toml --workers {workers} --out {workers}", tmp_path)
    assert len(shards(tmp_path / "1")) > 2
    assert shards(tmp_path / "1") == shards(tmp_path / "2")
    assert DatasetIndex.open(tmp_path / "1").config["simulation"]["name"] == "gazebo"
    assert processes_in(tmp_path) == []

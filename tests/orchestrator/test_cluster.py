"""A real Ray cluster of several nodes, on this machine."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from command_line import (
    BENCH,
    BIN,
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
    total,
    wait_until,
)
from nprim_models.policies.shipped import SHIPPED_POLICIES

# What `ray start --address` does. That command refuses to run while Ray is kept on loopback.
JOIN = """
import os, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

sizes = {"num_cpus": 1, "memory": 4 * 2**30, "object_store_memory": 2**27}
place = {"gcs_address": os.environ["RAY_ADDRESS"], "node_ip_address": "127.0.0.1"}
parameters = RayParams(**place, **sizes, dashboard_agent_listen_port=int(sys.argv[1]))
Node(parameters, shutdown_at_exit=False, spawn_reaper=False)
"""


class Nodes:
    """The head has no CPU to offer. Each node works in a folder of its own, by which its processes are found."""

    def __init__(self, home):
        self.home, self.port, self.client_port, self.jobs_port = home, free_port(), free_port(), free_port()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = ENVIRONMENT | {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(Path.home() / ".cache"),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "test",
            "RAY_ADDRESS": f"127.0.0.1:{self.port}",
        }

    def run(self, name, command, **more):
        (self.home / name).mkdir(exist_ok=True)
        subprocess.run(command, cwd=self.home / name, env=self.environment | more, check=True, timeout=300)

    def ray(self, name, arguments, **more):
        self.run(name, [BIN / "ray", *arguments.split()], **more)

    def start_head(self):
        ports = f"--port={self.port} --ray-client-server-port={self.client_port} --dashboard-port={self.jobs_port}"
        free = f"--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port={free_port()}"
        self.ray(
            "head", f"start --head {ports} {free} --num-cpus=0 --object-store-memory={2**27} --temp-dir={self.home}/t"
        )

    def start(self, name, **more):
        self.run(name, [BIN / "python", "-c", JOIN, str(free_port())], **more)

    def workers_on(self, name):
        with suppress(psutil.Error):
            return [one for one in processes_in(self.home / name) if "ray::Worker.run" in one.cmdline()]

    def stop(self):
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("HOME") == str(self.home):
                with suppress(psutil.Error):
                    process.kill()
        for folder in self.home.iterdir():
            end_processes_in(folder)


@pytest.fixture(scope="module")
def nodes():
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        nodes = Nodes(Path(home))
        try:
            nodes.start_head()
            nodes.start("steady")
            yield nodes
        finally:
            nodes.stop()


def test_a_killed_worker_node_and_driver_leave_the_rows_of_an_undisturbed_run(nodes, undisturbed, tmp_path):
    port, out, command = free_port(), tmp_path / "bench", f"{BENCH} --address auto --out bench"
    nodes.start("spot")
    with running(f"{command} --metrics-port {port}", tmp_path, nodes.environment) as driver:
        wait_until(lambda: nodes.workers_on("steady"))[0].kill()
        wait_until(lambda: nodes.workers_on("spot"))
        end_processes_in(nodes.home / "spot")
        wait_until(lambda: scrape(port, "nprim_worker_failures_total") >= 1 and rows(out))
        driver.kill()
    kept = rows(out)
    assert 0 < len(kept) < 36

    nprim(command, tmp_path, environment=nodes.environment)
    assert all(row in rows(out) for row in kept)  # timings too, so none was flown again
    assert flights(out) == flights(undisturbed / "bench")


def test_workers_follow_a_growing_cluster_and_avoid_a_node_with_other_code(nodes, undisturbed, tmp_path):
    (tmp_path / "other/nprim_flight").mkdir(parents=True)
    (tmp_path / "other/nprim_flight/__init__.py").touch()
    port, endless = free_port(), "collect --pilot expert --samples 100000000 --seed 7 --address auto --out data"
    with running(f"{endless} --metrics-port {port}", tmp_path, nodes.environment) as driver:
        wait_until(lambda: scrape(port, "nprim_workers") == 1)
        nodes.start("unfit", PYTHONPATH=str(tmp_path / "other"))
        nodes.start("late")
        wait_until(lambda: (scrape(port, "nprim_workers"), scrape(port, "nprim_unfit_nodes")) == (2, 1))
        wait_until(lambda: scrape(port, "nprim_collect_samples_total") > 6000)
        driver.terminate()
        driver.wait(60)
    end_processes_in(nodes.home / "unfit")
    assert shards(undisturbed / "data").items() <= shards(tmp_path / "data").items()
    final = (tmp_path / "data/metrics.prom").read_text()
    assert total(final, "nprim_collect_shards_total", route="direct") == total(final, "nprim_collect_shards_total") > 0
    assert total(final, "nprim_finished") == 0


@pytest.mark.slow
def test_a_submitted_job_takes_its_files_along_and_its_results_come_back(nodes, tmp_path):
    (study := nodes.home / "laptop").mkdir()
    (study / "lawn.toml").write_text("goal = [-22, 0, 3]\n[forest]\ncylinders = 0\nrings = 0")
    (study / "mine.pt").write_bytes(SHIPPED_POLICIES["neural-primitive"].read_bytes())
    bench, remote = "bench --planners mine.pt --scenarios lawn.toml --guard off --episodes 2", nodes.home / "results"
    server = {"RAY_ADDRESS": f"http://127.0.0.1:{nodes.jobs_port}"}
    nodes.ray("laptop", f"job submit --working-dir . -- nprim {bench} --out {remote}", **server)
    client = f"--address ray://127.0.0.1:{nodes.client_port}"
    nprim(f"download {remote} {client} --out fetched", tmp_path, environment=nodes.environment)
    nprim(f"{bench} {client} --out {tmp_path / 'direct'}", study, environment=nodes.environment)
    assert [row["outcome"] for row in rows(tmp_path / "fetched")] == ["success"] * 2
    assert flights(tmp_path / "fetched") == flights(tmp_path / "direct")
    assert (tmp_path / "fetched/results.sqlite").read_bytes() == (remote / "results.sqlite").read_bytes()

"""The private Ray instance when it does not start, and when a worker dies."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from command_line import ENVIRONMENT, processes_in
from nprim_models.errors import InputError
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request

# In a process of its own, because Ray reads its settings once, on import. With no time to wait for its first process,
# Ray fails to start as it does on a busy machine.
PROGRAM = """
import os, sys, time
from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import NprimError
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], os.environ["RAY_AUTH_MODE"] = "0", "token"
import ray

init, waits_s = ray.init, iter(sys.argv[1:])
def impatient_init(*arguments, **options):
    os.environ["RAY_gcs_server_port_wait_time_s"] = next(waits_s)
    return init(*arguments, **options)
ray.init = impatient_init

class Runner:
    def lack(self):
        return None
    def start(self):
        if not os.path.exists("died"):
            open("died", "w").close()
            os.write(2, b"the renderer's last words")
            os.abort()
    def run(self, job):
        return "flown"

try:
    with Cluster(Request(workers=1)) as cluster:
        cluster.join()
        from nprim_orchestrator.cluster.pool import Pool

        print(list(Pool(Runner(), cluster.request, Metrics()).map(iter(["job"]))))
except NprimError as error:
    sys.exit(str(error))
"""


def run(folder, *waits_s, program=PROGRAM):
    command, environment = [sys.executable, "-c", program, *waits_s], ENVIRONMENT | {"TMPDIR": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=400)
    assert not processes_in(folder)
    return done.stdout, done.stderr.splitlines()


def test_a_slow_start_is_tried_again(tmp_path):
    (tmp_path / "died").touch()
    printed, (note,) = run(tmp_path, "0", "60")
    assert printed == "[[('job', 'flown')]]\n" and "trying again" in note


def test_a_program_can_start_a_second_instance_after_its_first(tmp_path):
    again = "with Cluster(Request(workers=1)) as cluster: cluster.join(); print('joined')"
    (tmp_path / "died").touch()
    assert run(tmp_path, "60", "60", program=PROGRAM + again) == ("[[('job', 'flown')]]\njoined\n", [])


def test_a_start_that_keeps_failing_ends_in_one_line_with_its_logs(tmp_path):
    printed, (*notes, failure) = run(tmp_path, "0", "0", "0")
    assert not printed and len(notes) == 2
    logs = re.fullmatch(r"Ray did not start in 3 tries \(.+\); its logs are in (.+)", failure)[1]
    assert len(list(Path(logs).glob("session_*"))) == 3


def test_a_dead_worker_costs_one_line_and_its_log_outlasts_the_run(tmp_path):
    printed, (line,) = run(tmp_path, "60")
    assert printed == "[[('job', 'flown')]]\n"
    log = re.fullmatch(r"The worker died \(\w+\); its log is (.+)", line)[1]
    assert "the renderer's last words" in Path(log).read_text(encoding="utf-8")


@pytest.mark.parametrize(("folder", "cause"), [("/tmp/" + "deep/" * 8, "too long"), (os.devnull, "cannot write")])
def test_a_ray_tmpdir_that_cannot_serve_is_named(monkeypatch, folder, cause):
    monkeypatch.setenv("RAY_TMPDIR", folder)
    with pytest.raises(InputError, match=f"{cause}.*set RAY_TMPDIR"), Cluster(Request(workers=1)) as cluster:
        cluster.join()

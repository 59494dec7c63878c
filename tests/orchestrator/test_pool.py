import os
import subprocess
import sys

import pytest

from command_line import ENVIRONMENT

# In a process of its own, because Ray reads its settings once, on import.
PROGRAM = """
import importlib, os, signal, time, pytest
from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request, WorkerSettings

class Runner:
    def lack(self):
        return None
    def start(self):
        self.hoard = []
    def run(self, job):
        if job == "die":
            os._exit(1)
        if job == "raise":
            raise KeyError("what went wrong")
        if job == "wrong":
            raise InputError("the user's mistake")
        if job == "freeze" and not os.path.exists("frozen"):
            open("frozen", "w").close()
            os.kill(os.getpid(), signal.SIGSTOP)
        if job == "hang" and not os.path.exists("hung"):
            open("hung", "w").close()
            time.sleep(1000)
        for _ in range(60 * (job == "long")):
            time.sleep(0.1)
            importlib.import_module("nprim_sim_workers.core.heartbeat").HEARTBEAT.beats += 1
        if job == "leak":
            self.hoard.append(b"x" * (2**30 + 2**26))
        return os.getpid()

class Unstartable(Runner):
    def start(self):
        raise RuntimeError("no renderer")

class Unfit(Runner):
    def lack(self):
        return "no Gazebo"

with Cluster(Request(workers=1)) as cluster:
    cluster.join()
    from nprim_orchestrator.cluster.pool import Lost, Pool

    def run(runner, *jobs, patience_s=180):
        request = Request(workers=1, worker=WorkerSettings(patience_s=patience_s))
        return dict(pair for batch in Pool(runner, request, Metrics()).map(iter(jobs)) for pair in batch)

    outputs = run(Runner(), "freeze", "hang", "long", patience_s=3)
    assert outputs["freeze"] != outputs["hang"] == outputs["long"], outputs
    outputs = run(Runner(), "die", "raise", "before", "leak", "after")
    assert "died" in outputs["die"].cause
    assert outputs["raise"] == Lost("KeyError: 'what went wrong'")
    assert outputs["before"] == outputs["leak"] != outputs["after"]
    with pytest.raises(InputError, match="^the user's mistake$"):
        run(Runner(), "wrong")
    with pytest.raises(NprimError, match="fail to start.*no renderer"):
        run(Unstartable(), "any")
    with pytest.raises(NprimError, match="no node can run this: no Gazebo"):
        run(Unfit(), "any")
"""


@pytest.mark.alone
def test_failing_and_hung_jobs_cost_only_themselves_and_grown_workers_are_replaced(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, timeout=300
    )
    assert done.returncode == 0, os.fsdecode(done.stderr)

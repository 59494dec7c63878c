import os
import subprocess
import sys

from command_line import ENVIRONMENT

# In a process of its own, because Ray reads its settings once, on import.
PROGRAM = """
import os, pytest
from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.cluster.instance import ray_instance

class Runner:
    def start(self):
        self.hoard = []
    def run(self, job):
        if job == "die":
            os._exit(1)
        if job == "raise":
            raise KeyError("what went wrong")
        if job == "wrong":
            raise InputError("the user's mistake")
        if job == "leak":
            self.hoard.append(b"x" * (2**30 + 2**26))
        return os.getpid()

class Unstartable:
    def start(self):
        raise RuntimeError("no renderer")

with ray_instance(None, 1):
    from nprim_orchestrator.cluster.pool import Lost, Pool

    outputs = dict(Pool(Runner(), 1, Metrics()).map(iter(["die", "raise", "before", "leak", "after"])))
    assert "died" in outputs["die"].cause
    assert outputs["raise"] == Lost("KeyError: 'what went wrong'")
    assert outputs["before"] == outputs["leak"] != outputs["after"]
    with pytest.raises(InputError, match="^the user's mistake$"):
        list(Pool(Runner(), 1, Metrics()).map(iter(["wrong"])))
    with pytest.raises(NprimError, match="fail to start.*no renderer"):
        list(Pool(Unstartable(), 1, Metrics()).map(iter(["any"])))
"""


def test_failing_jobs_cost_only_themselves_and_grown_workers_are_replaced(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, timeout=300
    )
    assert done.returncode == 0, os.fsdecode(done.stderr)

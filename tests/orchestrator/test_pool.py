import os
import subprocess
import sys
from pathlib import Path

import pytest

from command_line import ENVIRONMENT

# In a process of its own, because Ray reads its settings once, on import.
PROGRAM = """
import sys, pytest
from faulty_runners import Runner, Unfit, Unstartable
from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError, NprimError
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request, WorkerSettings

with Cluster(Request(workers=1)) as cluster:
    if sys.argv[1] == "ray":
        cluster.join()
    from nprim_orchestrator.cluster.runner import Lost

    def run(runner, *jobs, patience_s=180):
        cluster.request = Request(workers=1, worker=WorkerSettings(patience_s=patience_s))
        return dict(pair for batch in cluster.map(runner, iter(jobs), Metrics(), frozenset()) for pair in batch)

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
    with pytest.raises(NprimError, match="run this: no Gazebo"):
        run(Unfit(), "any")
    assert ("ray" in sys.modules) == (sys.argv[1] == "ray")
"""


@pytest.mark.alone
@pytest.mark.parametrize("pool", ["ray", "local"])
def test_failing_and_hung_jobs_cost_only_themselves_and_grown_workers_are_replaced(tmp_path, pool):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), ENVIRONMENT.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, pool],
        cwd=tmp_path,
        env=ENVIRONMENT | {"PYTHONPATH": path},
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, os.fsdecode(done.stderr)

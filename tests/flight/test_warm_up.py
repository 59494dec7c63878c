import os
import subprocess
import sys
from pathlib import Path

import pytest

# In a fresh process, since other tests compile the same kernels.
PROGRAM = """
import gc, sys
from bench_top import BenchTop, mission_to
from nprim_flight.onboard.self_test import self_test
from nprim_flight.onboard.setpoint_generator import warm_up
from nprim_flight.onboard.watchdog import Watchdog
from rigs import tuning_course

def compiled():
    kernels = [kernel for kernel in gc.get_objects() if type(kernel).__name__ == "CPUDispatcher"]
    ours = [kernel for kernel in kernels if kernel.__module__.startswith(("nprim_flight", "nprim_models"))]
    return {(kernel.__name__, signature) for kernel in ours for signature in kernel.signatures}

mission = mission_to(40)
warm_up(mission.aircraft)
planner, _ = self_test(mission, sys.argv[1], Watchdog())
before = compiled()
bench = BenchTop(mission, tuning_course("trap", 1).world, start=(-32.0, 0.0), planner=planner).start()
bench.run(25, until=lambda: bench.position[0] > 0)
assert bench.planning_loop._guidance.guard._router._searched_s, "the flight never needed the router"
bench.lidar.is_covered = True
bench.finish()
assert compiled() == before, compiled() - before
"""


@pytest.mark.parametrize("planner", ["neural-primitive", "unruly_planners:ConstantVelocity"])
def test_nothing_is_compiled_for_the_first_time_in_the_air(planner):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    done = subprocess.run([sys.executable, "-c", PROGRAM, planner], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

import os
import subprocess
import sys
from pathlib import Path

# In a fresh process, since other tests compile the same kernels.
PROGRAM = """
import gc
from bench_top import BenchTop, mission_to
from nprim_flight.onboard.setpoint_generator import warm_up
from nprim_flight.onboard.warm_up import warm_up
from rigs import shipped, tuning_course

def compiled():
    kernels = [kernel for kernel in gc.get_objects() if type(kernel).__name__ == "CPUDispatcher"]
    ours = [kernel for kernel in kernels if kernel.__module__.startswith(("nprim_flight", "nprim_models"))]
    return {(kernel.__name__, signature) for kernel in ours for signature in kernel.signatures}

mission = mission_to(40)
warm_up(mission.aircraft)
warm_up(mission, shipped("neural-primitive"))
before = compiled()
bench = BenchTop(mission, tuning_course("trap", 1).world, start=(-32.0, 0.0)).start()
bench.run(25, until=lambda: bench.position[0] > 0)
assert bench.lookout._guidance.guard._router._searched_s, "the flight never needed the router"
bench.lidar.is_covered = True
bench.finish()
assert compiled() == before, compiled() - before
"""


def test_nothing_is_compiled_for_the_first_time_in_the_air():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

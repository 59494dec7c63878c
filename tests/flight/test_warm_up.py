"""A kernel that is compiled in the air silences the planner for seconds, which ends the flight."""

import dis
import os
import subprocess
import sys
from pathlib import Path
from types import CodeType

import pytest
from numba import typeof
from numba.core.dispatcher import Dispatcher

from bench_top import HEAVY_AIRCRAFT, BenchTop, heavy_in_wind, mission_to
from nprim_flight.onboard.self_test import self_test
from nprim_flight.onboard.setpoint_generator import warm_up
from nprim_flight.onboard.watchdog import Watchdog
from rigs import tuning_course

WARMED_UP = ("nprim_flight.safety.", "nprim_flight.mapping.")
NEVER_ONBOARD = {
    "render",  # for blocked rays, which the Mid-360 does not report
    "_first_too_near",  # of the guard `check`
    "seen_along",  # only a policy calls it, and its own self-test then compiles it
}


def watch_compiling():
    """A list that gains each of the aircraft's kernels that Python calls with a new signature."""
    compiled, compile_for_args = [], Dispatcher._compile_for_args

    def watched(kernel, *arguments):
        if kernel.__module__.startswith(("nprim_flight", "nprim_models")):
            compiled.append((kernel.__name__, [*map(typeof, arguments)]))
        return compile_for_args(kernel, *arguments)

    Dispatcher._compile_for_args = watched
    return compiled


def kernels_called_from_python(module):
    """Those that the module's plain functions and methods name."""

    def named_in(code):
        kernel = vars(module).get(code.co_name)
        if not (isinstance(kernel, Dispatcher) and kernel.__code__.co_firstlineno == code.co_firstlineno):
            yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
            for inner in code.co_consts:
                yield from named_in(inner) if isinstance(inner, CodeType) else ()

    whole = module.__loader__.get_code(module.__name__)
    names = {name for part in whole.co_consts if isinstance(part, CodeType) for name in named_in(part)}
    return {kernel for name in names if isinstance(kernel := vars(module).get(name), Dispatcher)}


def fly_after_the_self_test(name):
    mission, compiled = mission_to(40), watch_compiling()
    warm_up(mission.aircraft)
    planner, _ = self_test(mission, name, Watchdog())
    assert len(compiled) > 30
    compiled.clear()
    modules = [module for name, module in sys.modules.items() if name.startswith(WARMED_UP)]
    kernels = set().union(*map(kernels_called_from_python, modules))
    cold = {kernel.__name__ for kernel in kernels if not kernel.signatures} - NEVER_ONBOARD
    assert len(kernels) > 20 and not cold, cold

    bench = BenchTop(mission, tuning_course("trap", 1).world, start=(-32.0, 0.0), planner=planner).start()
    bench.run(25, until=lambda: bench.position[0] > 0)
    assert bench.planning_loop._guidance.guard._router._searched_s > 0, "the flight never needed the router"
    bench.lidar.is_covered = True
    bench.finish()

    mission, world = mission_to(40, aircraft=HEAVY_AIRCRAFT), tuning_course("dense", 1).world
    bench = BenchTop(mission, world, (-32.0, 0.0), vehicle=heavy_in_wind(0, 0), planner=planner).reach_speed(4)
    bench.blow(gust_mps=6)
    bench.run(20, until=lambda: "open place" in bench.report.notice)
    assert "open place" in bench.report.notice
    bench.run(3)
    assert not compiled, compiled


@pytest.mark.parametrize("planner", ["neural-primitive", "unruly_planners:ConstantVelocity"])
def test_nothing_is_compiled_for_the_first_time_in_the_air(planner):
    """In a fresh process, since other tests compile the same kernels."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    done = subprocess.run([sys.executable, __file__, planner], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    fly_after_the_self_test(sys.argv[1])

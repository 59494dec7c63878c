"""A user's planner class in the flight program: its self-test, its faults, its log and its replay."""

import shutil
import subprocess
import sys

import pytest

import unruly_planners
from bench_top import BenchTop, mission_to
from command_line import BIN, ENVIRONMENT, processes_in
from nprim_flight.drivers.px4.messages import Mode
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.writer import LogWriter
from nprim_flight.onboard.faults import Fault
from nprim_flight.onboard.planners import load_planner
from nprim_flight.onboard.replay import replay
from nprim_flight.onboard.self_test import self_test
from nprim_flight.onboard.watchdog import Watchdog
from nprim_models.errors import InputError
from rigs import dense

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["nprim_sim_workers"] = None
from nprim_flight.cli.doctor import _ANY_MISSION
from nprim_flight.missions.mission import Mission
from nprim_flight.onboard import program
from nprim_flight.onboard.self_test import self_test
from nprim_flight.onboard.watchdog import Watchdog
assert self_test(Mission.model_validate(_ANY_MISSION), "unruly_planners:PlansOnce", Watchdog())[1].plan_s > 0
"""


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Raises", "it raised KeyError: 'key'"),
        ("NanInTheMiddle", "NaN"),
        ("NeverPlans", "no flyable plan"),
        ("Jumps", "no flyable plan"),
        ("Stalls", "too slow"),
        ("SlowToBuild", "ms to build"),
        ("TakesNoBriefing", "cannot be built from a briefing: TypeError"),
        ("WantsCamera", "asks for a depth camera"),
        ("WantsFastScans", "asks for 30 scans a second"),
        ("Line", "must be a class with a method `plan`"),
        ("Missing", "AttributeError"),
    ],
)
def test_the_self_test_refuses_a_planner_by_name(name, cause):
    with pytest.raises(InputError, match=f"unruly_planners:{name}.*{cause}"):
        self_test(mission_to(), f"unruly_planners:{name}", Watchdog())


def test_a_planner_that_hangs_is_refused_and_its_process_ended(tmp_path):
    shutil.copy(unruly_planners.__file__, tmp_path)
    command = [BIN / "nprim", "doctor", "--policy", "unruly_planners:Hangs"]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 1 and "FAIL  unruly_planners:Hangs fails its self-test: it hangs" in done.stdout
    assert not [one for one in processes_in(tmp_path) if "spawn_main" in " ".join(one.cmdline())]


def test_a_planner_class_needs_neither_torch_nor_the_simulation(tmp_path):
    shutil.copy(unruly_planners.__file__, tmp_path)
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=tmp_path, env=ENVIRONMENT, check=True)


@pytest.mark.parametrize("name", ["ConstantVelocity", "PlansOnce"])
def test_a_blind_planner_crosses_trees_and_its_log_replays_exactly(tmp_path, name):
    planner = load_planner(f"unruly_planners:{name}")
    bench = BenchTop(mission_to(20, finish="hold"), dense(2).world, start=(-32.0, 0.0), planner=planner).start()
    assert bench.finish() is None and bench.position[0] > -13 and bench.least_clearance_m > 0.15
    assert max(record.fields.get("interventions", 0) for record in bench.records) > 0
    with (tmp_path / "log").open("wb") as file:
        writer = LogWriter(file, 0.0)
        for record in bench.records:
            writer.write(record)
        writer.finish()
    same, without, other = (
        list(replay(FlightLog(tmp_path / "log"), one))
        for one in (planner, None, load_planner("unruly_planners:Charger"))
    )
    assert len(same) > 20 and {one.plan_m for one in same} <= {0.0, None}
    assert {one.trajectory_m for one in (*same, *without, *other)} <= {0.0, None}
    assert any(one.plan_m for one in other)


def test_a_planner_that_raises_in_flight_ends_it_as_a_policy_would():
    bench = BenchTop(planner=load_planner("unruly_planners:RaisesFarOut")).start()
    assert bench.finish() is Fault.PLANNER and bench.supervisor.fault_event.detail == "KeyError: 'key'"
    assert bench.modes.mode == Mode.HOLD and bench.speed_mps < 0.3 and 15 < bench.position[0] < 20

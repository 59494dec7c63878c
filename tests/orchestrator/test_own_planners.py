import shutil
import subprocess
import sys
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

import nprim as api
import unruly_planners
from command_line import ENVIRONMENT, nprim, processes_in, rows, wait_until
from nprim_models.errors import InputError
from nprim_sim_workers.jobs.identity import modules_of
from nprim_sim_workers.jobs.planner_registry import PLANNERS, BuiltInPlanner
from rigs import resolved, trials_of

UNRULY = """
import ctypes, dataclasses
import numpy as np
from nprim_models.errors import NoWayForward
from nprim_models.planners.protocol import Gaze
from kit import SPEED_MPS

class Line:
    duration_s = 9.0
    def __init__(self, start):
        self.start = start
    def sample(self, t):
        return np.array([self.start + (SPEED_MPS * t, 0, 0), (SPEED_MPS, 0, 0), (0, 0, 0), (0, 0, 0)])

class Plain:
    def __init__(self, briefing):
        self.calls = 0
    def plan(self, observation):
        self.calls += 1
        return self.misbehave() if self.calls == 3 else Line(observation.start[0])

class Raises(Plain):
    def misbehave(self):
        return {}["key"]
class Hangs(Plain):
    def misbehave(self):
        ctypes.PyDLL(None).sleep(9999)  # in C, and holding the interpreter's lock
class Crashes(Plain):
    def misbehave(self):
        ctypes.string_at(0)
class Nan(Plain):
    def misbehave(self):
        return Line(np.full(3, np.nan))
class GivesUp(Plain):
    def misbehave(self):
        raise NoWayForward("a wall")
class Unbuilt(Plain):
    def __init__(self):
        pass
class SelfPaced(Plain):
    gaze = Gaze(1.0, 3.0)
    def plan(self, observation):
        self.calls += 1
        return Line(observation.measured[0]) if self.calls == 1 else None
"""
EXPECTED = {
    "Raises": ("planner_error", "KeyError: 'key'"),
    "Hangs": ("planner_error", "no answer in 10 s"),
    "Crashes": ("planner_error", "ended with status -11"),
    "Nan": ("planner_error", "NaN"),
    "GivesUp": ("stuck", "a wall"),
    "Unbuilt": ("planner_error", "TypeError"),
    "SelfPaced": ("success", ""),
}


def test_the_example_flies_and_unruly_planners_cost_only_their_own_flights(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "examples/my_planner.py", tmp_path)
    (tmp_path / "unruly.py").write_text(UNRULY, encoding="utf-8")
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/speed.txt").write_text("3.0", encoding="utf-8")
    (tmp_path / "kit/__init__.py").write_text(
        "SPEED_MPS = float(open(__path__[0] + '/speed.txt').read())", encoding="utf-8"
    )
    (tmp_path / "open.toml").write_text("goal = [-26, 0, 3]\n[forest]\ncylinders = 0\nrings = 0", encoding="utf-8")
    unruly = ",".join(f"unruly:{name}" for name in EXPECTED)
    nprim(f"bench --planners {unruly},straight --scenarios open.toml --episodes 1 --out run", tmp_path)
    nprim("bench --planners my_planner:Sidestep --scenarios sparse --episodes 2 --workers 1 --out run", tmp_path)

    flown = rows(tmp_path / "run")
    assert [row["outcome"] for row in flown[len(EXPECTED) :]] == ["success"] * 3
    for row, (outcome, cause) in zip(flown, EXPECTED.values(), strict=False):
        assert row["outcome"] == outcome and cause in row["detail"], row
    assert float(flown[-1]["mapping_ms"]) > 0 and flown[len(EXPECTED) - 1]["replans"] == "1"
    wait_until(lambda: not processes_in(tmp_path))


def test_a_guarded_planner_shows_its_replaced_plans_and_its_class_flies_the_same(tmp_path):
    shutil.copy(unruly_planners.__file__, tmp_path)
    (tmp_path / "short.toml").write_text('worlds = "tuning"\n[scenario]\ngoal = [-6, 0, 3]', encoding="utf-8")
    name = "unruly_planners:ConstantVelocity"
    arguments = f"--planners {name},straight --guarded {name} --episodes 2 --workers 1"
    printed = nprim(f"bench short.toml {arguments} --out run", tmp_path)
    guarded, unguarded = rows(tmp_path / "run")[:2], rows(tmp_path / "run")[2:]
    assert {(row["guard"], row["outcome"]) for row in guarded} == {("full", "success")}
    assert {(row["guard"], row["guard_interventions"]) for row in unguarded} == {("off", "0")}
    replaced, replans = (sum(int(row[key]) for row in guarded) for key in ("guard_interventions", "replans"))
    share = f"{replaced / replans:.1%} ({replaced})"
    assert replaced and share in printed and share in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "These fly unguarded: straight." in printed

    flight = api.fly(unruly_planners.ConstantVelocity, seed=1, guarded=True, config=tmp_path / "short.toml")
    np.testing.assert_array_equal(
        [flight.time_s, flight.length_m], [float(guarded[1][k]) for k in ("time_s", "length_m")]
    )


def test_a_class_runs_in_the_callers_process_and_its_traceback_is_logged(caplog):
    times_s = []

    class Local(unruly_planners.Raises):
        def plan(self, observation):
            times_s.append(observation.time_s)
            return super().plan(observation)

    flight = api.fly(Local, worlds="tuning")
    assert (flight.outcome, flight.detail, len(times_s)) == ("planner_error", "KeyError: 'key'", 1)
    assert "in toward" in caplog.text


def test_guarded_takes_the_guards_level_and_leaves_other_planners_alone():
    planners = ["neural-primitive", "straight", "yopo", "expert"]
    trials = trials_of(planners=planners, guarded=["straight", "yopo", "ego"], guard="check")
    assert [trial.guard for trial in trials] == ["check", "check", "check", "off"]


@pytest.mark.parametrize(
    ("campaign", "cause"),
    [
        ({"planners": ["straight"], "guarded": ["strait"]}, "planner in guarded 'strait' .did you mean 'straight'"),
        ({"planners": ["official-ego"], "guarded": ["official-ego"]}, "cannot be guarded"),
        ({"planners": ["__main__:Mine"]}, "move it into a module"),
    ],
)
def test_what_cannot_be_guarded_or_sent_to_workers_is_refused(campaign, cause):
    with pytest.raises(InputError, match=cause):
        trials_of(**campaign)


def test_a_module_beside_the_script_reaches_the_workers(tmp_path):
    (tmp_path / "code").mkdir()
    shutil.copy(unruly_planners.__file__, tmp_path / "code/mine.py")
    call = "planners='mine:Charger', episodes=1, workers=1, scenario={'goal': [-28, 0, 3]}, out='run'"
    (tmp_path / "code/script.py").write_text(f"import nprim, mine\nnprim.bench({call})", encoding="utf-8")
    subprocess.run([sys.executable, "code/script.py"], cwd=tmp_path, env=ENVIRONMENT, check=True)
    assert [row["outcome"] for row in rows(tmp_path / "run")] == ["success"]


def test_an_imported_module_is_packed_from_where_it_lies_and_stays_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = resolved(planners=["unruly_planners:Charger"]).files.values()
    assert zipfile.ZipFile(BytesIO(code)).namelist() == ["unruly_planners.py"]
    assert sys.modules["unruly_planners"] is unruly_planners


def test_one_entry_in_the_registry_adds_a_built_in_planner(monkeypatch):
    entry = BuiltInPlanner("nprim_models.planners.expert:ExpertPlanner", lambda trial, _: (trial.expert, trial.sensor))
    monkeypatch.setitem(PLANNERS, "newcomer", entry)
    assert api.fly("newcomer", worlds="tuning").length_m == api.fly("expert", worlds="tuning").length_m
    new, other = (modules_of(trial)["planner"] for trial in trials_of(planners=["newcomer", "straight"]))
    assert entry.module in new - other

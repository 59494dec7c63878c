import shutil
from pathlib import Path

from command_line import nprim, processes_in, rows, wait_until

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

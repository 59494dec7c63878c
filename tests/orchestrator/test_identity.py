"""What ends a campaign or a dataset, and what does not."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import h5py
import pytest

import nprim_flight
import nprim_models
import nprim_sim_workers
from command_line import ENVIRONMENT
from nprim_models.errors import InputError
from nprim_models.training.dataset import DatasetIndex, shard_name
from nprim_orchestrator.commands import dataset
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.stores.results import open_results
from nprim_orchestrator.stores.shards import ShardStore
from nprim_sim_workers.core.release import read_source
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.identity import modules_of
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.jobs.trial import EpisodeSpec
from rigs import flown, resolved, trial, trials_of

PLAIN = """import math
from os import path, sep
LIMIT = 1000.0
class Planner:
    gain: float = 2
    def plan(self, x, *rest, scale=None):
        return f"{x!r:>{LIMIT}} é", [y for y in rest if y], ""
"""
RESTYLED = '''"""A docstring."""
from os import sep
from os import (path,)
import math  # a comment

LIMIT = 1_000.00

class Planner():
    """Another."""
    gain: float = 2

    def plan(self, x: int, *rest: int, scale: float = None,) -> tuple:
        pass
        return (f'{x!r:>{LIMIT}}' ' \\xe9', [y for y in rest
                                            if (y)], u'')
'''
# Tries to extend each campaign and the dataset, with whatever source is first on the path.
EXTEND = """
from nprim_orchestrator.cli import app
for arguments in ("bench --planners expert --dry-run --out run", "bench --planners ego --dry-run --out run",
                  "collect --pilot expert --samples 1 --out data"):
    try:
        app(arguments.split(), standalone_mode=False)
    except Exception as error:
        print("refused:", error)
"""


def store_one_flight_each(folder, trials):
    folder.mkdir(exist_ok=True)
    with open_results(folder, create=True) as store:
        store.admit(trials, {})
        store.add([(EpisodeSpec(one, 0), flown()) for one in trials])


def test_a_hash_ignores_style_and_is_the_same_on_every_python():
    restyled = RESTYLED.replace("\n", "\r\n").encode("utf-8-sig")
    assert read_source(PLAIN.encode()).sha256 == read_source(restyled).sha256
    assert read_source(PLAIN.encode()).sha256[:16] == "cb208c5c089e4224"  # stored results depend on it


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1000.0", "1000"),
        ("gain: float", "gain: int"),
        ("scale=None", "scale=0"),
        (" if y]", "]"),
        ("!r", "!s"),
        ('], ""', "], None"),
        ("from os ", "from posixpath "),
        ("import math", "import cmath as math"),
        ("    def plan(self, x, *rest, ", "    def plan(self, x, rest, *, "),
    ],
)
def test_a_hash_follows_any_change_in_what_runs(old, new):
    assert read_source(PLAIN.encode()).sha256 != read_source(PLAIN.replace(old, new).encode()).sha256


def test_only_a_change_in_what_flies_ends_a_campaign_and_none_ends_a_dataset(tmp_path, dataset_folder):
    store_one_flight_each(tmp_path / "run", trials_of(planners=["expert", "ego"]))
    shutil.copytree(dataset_folder, tmp_path / "data")
    for package in (nprim_flight, nprim_models, nprim_sim_workers):
        shutil.copytree(package.__path__[0], tmp_path / "source" / package.__name__)
    for file, addition in {
        "nprim_sim_workers/env/judge.py": "# a comment",
        "nprim_models/planners/expert.py": '"""Words."""',
        "nprim_sim_workers/sitl/rig.py": "UNRELATED = 1",
        "nprim_sim_workers/external/ros/graph.py": "UNRELATED = 1",
        "nprim_flight/onboard/health_monitor.py": "def half_written(",
        "nprim_models/baselines/super/corridor.py": "UNRELATED = 1",
        "nprim_models/baselines/ego/anchors.py": "REAL = 1",
    }.items():
        with (tmp_path / "source" / file).open("a", encoding="utf-8") as source:
            source.write(f"\n{addition}\n")
    path = os.pathsep.join(filter(None, [str(tmp_path / "source"), ENVIRONMENT.get("PYTHONPATH")]))
    environment = ENVIRONMENT | {"PYTHONPATH": path}
    printed = subprocess.check_output([sys.executable, "-c", EXTEND], cwd=tmp_path, env=environment, text=True)
    (refusal,) = [line for line in printed.splitlines() if line.startswith("refused:")]
    assert "flights of ego" in refusal and "the code of the planner has changed" in refusal
    assert "run lacks 99 of them" in printed and "(0 new" in printed


@pytest.mark.parametrize(
    "campaign",
    [
        {"planners": ["straight"]},
        {"planners": ["fixed-library"]},
        {"planners": ["neural-primitive"], "sensor": {"kind": "mid360"}, "vehicle": {"controller": "px4-attitude"}},
    ],
    ids=lambda campaign: campaign["planners"][0],
)
def test_every_module_that_runs_in_a_flight_counts(campaign):
    asked = resolved(**campaign, worlds="tuning", scenario={"start": [-27, 0, 3], "goal": [-20, 0, 3]})
    (runner := Benchmarker(asked.trials, asked.files)).start()
    episode, ran = EpisodeSpec(asked.trials[0], 0), set()
    sys.setprofile(lambda frame, *_: ran.add(frame.f_globals.get("__name__", "")))
    try:
        runner.fly(episode)
    finally:
        sys.setprofile(None)
    ours = {module for module in ran if module.startswith("nprim_")}
    assert "nprim_sim_workers.env.judge" in ours
    assert ours <= frozenset().union(*modules_of(episode.trial).values())


def test_the_flight_program_counts_in_sitl_alone():
    program = {"nprim_flight.onboard.supervisor", "nprim_flight.estimation.deskewing", "nprim_sim_workers.sitl.rig"}
    assert program <= modules_of(trial(sitl=Sitl()))["shared"]
    assert not program & frozenset().union(*modules_of(trial()).values())


def test_a_users_planner_may_gain_a_comment_and_no_more(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def admit(source):
        Path("commented.py").write_text(source, encoding="utf-8")
        store_one_flight_each(tmp_path / "run", trials := trials_of(planners=["commented:Planner"]))
        return EpisodeSpec(trials[0], 0).id

    assert admit(PLAIN) == admit(RESTYLED)
    with pytest.raises(InputError, match="source_sha256 was"):
        admit(PLAIN.replace("1000.0", "999.0"))


def rewrite_trials(folder, change):
    with closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        for number, text in database.execute("SELECT trial, settings FROM trials").fetchall():
            change(settings := json.loads(text))
            database.execute("UPDATE trials SET settings = ? WHERE trial = ?", (json.dumps(settings), number))


def test_results_that_lack_a_later_field_grow_and_those_that_fail_a_later_check_open(tmp_path):
    store_one_flight_each(tmp_path, [trial()])
    rewrite_trials(tmp_path, lambda settings: settings["vehicle"]["conditions"].pop("drift_mps"))
    store_one_flight_each(tmp_path, [trial()])
    rewrite_trials(tmp_path, lambda settings: settings["scenario"].update(start=[0, 0, -1], tolerance_m=-1.0))
    rewrite_trials(tmp_path, lambda settings: settings["scenario"]["forest"].update(spacing_m=50.0))
    report([tmp_path])
    assert "1/1" in (tmp_path / "report.html").read_text("utf-8")


def test_finished_flights_outlast_a_change_of_defaults_and_gain_no_others(tmp_path, capsys):
    store_one_flight_each(tmp_path, [trial(release="0.0.1")])
    rewrite_trials(tmp_path, lambda settings: settings["vehicle"]["gains"].update(position=7.0))
    with open_results(tmp_path, create=False) as store:
        store.admit([trial()], {}, is_finished=lambda _: True)
        assert "vehicle.gains.position was 7.0" in capsys.readouterr().out
        with pytest.raises(InputError, match=r"vehicle\.gains\.position was 7\.0"):
            store.admit([trial()], {})
        assert store.trials()[0].vehicle.gains.position == 7


def as_an_earlier_release_wrote(dataset_folder, folder, change):
    folder.mkdir()
    with h5py.File(shutil.copy(dataset_folder / shard_name(0), folder), "r+") as file:
        change(config := json.loads(file.attrs["config"]) | {"release": "0.0.1"})
        file.attrs["config"] = json.dumps(config)
    return folder


def test_a_shard_that_lacks_a_later_field_belongs_with_new_ones(tmp_path, dataset_folder):
    old = as_an_earlier_release_wrote(
        dataset_folder, tmp_path / "old", lambda config: config["expert"].pop("comfort_m")
    )
    dataset.merge([old, dataset_folder], tmp_path / "merged")
    assert ShardStore(old, Collection(pilot="expert"), 10**6).collection == Collection(pilot="expert")
    shutil.copy(dataset_folder / shard_name(1), old)
    assert DatasetIndex.open(old).config["expert"] == DatasetIndex.open(dataset_folder).config["expert"]


def test_a_dataset_keeps_its_own_defaults_and_refuses_what_is_asked_otherwise(tmp_path, dataset_folder):
    old = as_an_earlier_release_wrote(dataset_folder, tmp_path / "old", lambda config: config.update(speed_mps=3.0))
    assert ShardStore(old, Collection(pilot="expert"), 10**6).collection.speed_mps == 3
    for asked, cause in [(Collection(speed_mps=4), "speed_mps was 3"), (Collection(seed=1), "seed was 0")]:
        with pytest.raises(InputError, match=cause):
            ShardStore(old, asked, 10**6)

"""What earlier releases wrote opens, whole, and the commands still use it. See tests/stored/README.md."""

import json
import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

from command_line import rows
from nprim_dashboards.catalogue import Metrics
from nprim_flight.log import topics
from nprim_flight.log.reader import FlightLog
from nprim_flight.log.replay import replay
from nprim_models.learning.dataset import Dataset, read_whole
from nprim_models.learning.policy import Policy
from nprim_models.learning.recipes import RECIPES
from nprim_orchestrator.commands import dataset
from nprim_orchestrator.commands.refly import refly
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.commands.train import train
from nprim_orchestrator.config_files import flattened, load
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import Episode
from rigs import resolved

STORED = Path(__file__).parents[1] / "stored/0.1.0"
LOG = STORED / "sitl/logs/h651a7b420de77ca3.mcap"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """The working folder, as it was for the commands that made the samples."""
    monkeypatch.chdir(folder := shutil.copytree(STORED, tmp_path / "copy"))
    return folder


def test_the_dataset_has_every_sample_and_label(capsys):
    opened = Dataset.open(STORED / "dataset")
    assert (opened.samples, len(opened.shards), opened.config["tasks"]["replan_m"]) == (81, 3, [1.5, 2.0])
    for shard in opened.shards:
        fields = read_whole(shard)
        with h5py.File(shard) as file:
            names = [*(file.keys() - {"labels"}), *(f"labels/{name}" for name in file["labels"])]
            assert len(names) == 16
            for name in names:
                np.testing.assert_array_equal(fields[name], file[name][:])
    dataset.verify(STORED / "dataset")
    dataset.inspect(STORED / "dataset")
    printed = capsys.readouterr().out
    assert "undamaged: 81 samples in 3 shards" in printed and "0.1.0+3b5b51d2fd" in printed


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_finished_training_is_left_alone(copy, recipe, capsys):
    settings = load(RECIPES[recipe], copy / f"{recipe}.toml")
    train(copy / "dataset", recipe, settings, copy / f"{recipe}.pt", 1, Metrics())
    assert "already trained" in capsys.readouterr().out


def test_the_dataset_trains(copy):
    settings = load(RECIPES["neural-primitive"], copy / "neural-primitive.toml")
    train(copy / "dataset", "neural-primitive", settings, copy / "new.pt", 1, Metrics())
    assert Policy((copy / "new.pt").read_bytes(), "new").card.provenance["dataset"]["samples"] == 81


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_policy_computes_what_it_did_and_flies(recipe):
    policy = Policy((STORED / f"{recipe}.pt").read_bytes(), recipe)
    assert policy.card.recipe == recipe and policy.passes_self_test()
    campaign = resolved(planners=[str(STORED / f"{recipe}.pt")], scenarios=[str(STORED / "glade.toml")], guard="off")
    (runner := Benchmarker(campaign.trials, campaign.files)).start()
    row = runner.fly(Episode(campaign.trials[0], 0)).measures
    assert row["outcome"] not in ("planner_error", "infrastructure_error") and row["replans"] > 0, row


@pytest.mark.parametrize(("name", "flights"), [("results", 8), ("sitl", 1)])
def test_results_keep_every_row_and_setting(copy, name, flights):
    for written in ("episodes.csv", "run.json"):
        (copy / name / written).unlink()
    report([copy / name])
    before, after = rows(STORED / name), rows(copy / name)
    assert len(before) == flights
    assert all(old.items() <= new.items() for old, new in zip(before, after, strict=True))
    record = json.loads((STORED / name / "run.json").read_bytes())
    assert json.loads((copy / name / "run.json").read_bytes())["trials"] == record["trials"]
    with open_results(copy / name, create=False) as store:
        for trial, settings in zip(store.trials(), record["trials"], strict=True):
            loaded = flattened(trial.model_dump(mode="json") | {"versions": settings["versions"]})
            assert flattened(settings).items() <= loaded.items()
            assert list(store.files(trial)) == trial.file_hashes
    assert (copy / name / "report.html").read_text("utf-8").count("The first world, seed 0") >= 2


def test_each_trace_fits_its_row_and_its_stored_world(copy):
    with open_results(copy / "results", create=False) as store:
        for trial in store.trials():
            for row in store.rows(trial):
                with h5py.File(copy / "results" / row["trace"]) as trace:
                    assert {len(column) for column in trace.values()} == {round(200 * row["time_s"]) + 1}
                    course = trial.course(row["seed"], store.files(trial))
                    clearance_m = course.world.clearance_m(trace["position_m"][:] - course.origin).min()
                assert clearance_m == pytest.approx(row["min_clearance_m"], abs=0.005)


def test_a_row_on_a_scan_is_flown_again_without_the_scans_file(copy, capsys):
    (copy / "site.ply").unlink()
    refly(copy / "results", "7")
    assert "It ends in collision" in capsys.readouterr().out


def test_the_log_has_every_record_and_is_replayed(copy):
    counts = {topics.SETUP: 1, topics.BRIEF: 1, topics.STATUS: 6, topics.SCAN: 118, topics.UPDATE: 252}
    counts |= {topics.CONTROL: 855}
    log = FlightLog(LOG)
    assert Counter(topic for topic, _ in log.read(*counts)) == counts and log.is_whole
    with open_results(copy / "sitl", create=False) as store:
        (content,) = store.files(store.trials()[0]).values()
    logged = [update for _, update in log.read(topics.UPDATE) if update["plans"] or update["commit"]]
    assert len(list(replay(log, Policy(content, "flown")))) >= len(logged) > 20

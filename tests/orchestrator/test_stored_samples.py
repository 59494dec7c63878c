"""What earlier releases wrote opens, whole, and the commands still use it. See tests/stored/README.md."""

import json
import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

from command_line import rows, shards
from nprim_dashboards.catalogue import Metrics
from nprim_flight.log import topics
from nprim_flight.log.reader import FlightLog
from nprim_flight.onboard.planners import OnboardPolicy
from nprim_flight.onboard.replay import replay
from nprim_models.core.config_files import flattened, load
from nprim_models.errors import InputError
from nprim_models.policies.policy import Policy
from nprim_models.training.dataset import DatasetIndex, read_whole
from nprim_models.training.recipes import BUILT_IN_RECIPES, default_settings
from nprim_orchestrator.campaigns.bench import bench
from nprim_orchestrator.campaigns.collect import collect
from nprim_orchestrator.campaigns.sitl import SITL_CAMPAIGN, sitl
from nprim_orchestrator.campaigns.train import train
from nprim_orchestrator.cluster.instance import Cluster
from nprim_orchestrator.cluster.request import Request
from nprim_orchestrator.commands import dataset
from nprim_orchestrator.commands.refly import refly
from nprim_orchestrator.commands.report import report
from nprim_orchestrator.stores.results import open_results
from nprim_orchestrator.stores.shards import ShardStore
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector
from nprim_sim_workers.jobs.trial import EpisodeSpec
from rigs import flown, resolved, write_dataset

STORED = Path(__file__).parents[1] / "stored/0.1.0"
LOG = STORED / "sitl/logs/h651a7b420de77ca3.mcap"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """The working folder, as it was for the commands that made the samples."""
    monkeypatch.chdir(folder := shutil.copytree(STORED, tmp_path / "copy"))
    return folder


def test_the_dataset_has_every_sample_and_label(capsys):
    opened = DatasetIndex.open(STORED / "dataset")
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


def test_a_policy_of_the_earlier_design_is_never_trained_over(copy):
    content, settings = (copy / "neural-primitive.pt").read_bytes(), default_settings("neural-primitive")
    with pytest.raises(InputError, match=r"is from another run .*choose another --out"):
        train([copy / "dataset"], "neural-primitive", settings, copy / "neural-primitive.pt", 1, Metrics())
    assert (copy / "neural-primitive.pt").read_bytes() == content


@pytest.mark.parametrize("recipe", ["npe2enet", "yopo"])
def test_a_finished_training_is_left_alone(copy, recipe, capsys):
    settings = load(default_settings(recipe), copy / f"{recipe}.toml")
    train([copy / "dataset"], recipe, settings, copy / f"{recipe}.pt", 1, Metrics())
    assert "already trained" in capsys.readouterr().out


@pytest.mark.parametrize("recipe", BUILT_IN_RECIPES)
def test_each_policy_computes_what_it_did_and_flies(recipe):
    policy = Policy((STORED / f"{recipe}.pt").read_bytes(), recipe)
    assert policy.metadata.recipe == recipe and policy.passes_self_test()
    campaign = resolved(planners=[str(STORED / f"{recipe}.pt")], scenarios=[str(STORED / "glade.toml")], guard="off")
    (runner := Benchmarker(campaign.trials, campaign.files)).start()
    row = runner.fly(EpisodeSpec(campaign.trials[0], 0)).measures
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
    printed = capsys.readouterr().out
    assert "It ends in collision" in printed and "It struck an obstacle" in printed
    assert "the code has changed since release 0.1.0+3b5b51d2fd" in printed


def bench_again(**changes):
    campaign = {"planners": ["neural-primitive", "straight"], "scenarios": ["glade.toml", "site.toml"], "episodes": 2}
    return bench(resolved(**campaign | changes), Path("results"), Cluster(Request()), Metrics(), quiet=True)


def test_a_finished_benchmark_is_not_refused_and_gains_no_flights_of_other_code(copy, capsys):
    assert [len(line.seeds) for line in bench_again(traces=True)] == [2] * 4
    assert "kept as they were flown" in capsys.readouterr().out
    for changes, cause in [
        ({"episodes": 3}, "policy_sha256 was"),
        ({"planners": ["expert"], "scenarios": ["glade.toml"]}, "the code has changed"),
        ({"vehicle": {"airframe": {"mass_kg": 2}}}, r"mass_kg was 1\.0 and is now 2\.0"),
        ({"sensor": {"range_m": 3}}, r"range_m was 6\.0 and is now 3\.0"),
    ]:
        with pytest.raises(InputError, match=cause):
            bench_again(**changes)
    assert [row["episode_id"] for row in rows(copy / "results")] == [
        row["episode_id"] for row in rows(STORED / "results")
    ]
    with open_results(copy / "results", create=False) as store:
        store.admit([faster := resolved(planners=["straight"], speeds_mps=[5]).trials[0]], {})
        store.add([(EpisodeSpec(faster, 0), flown())])
        assert len(store.trials()) == 5


def test_a_finished_sitl_run_is_not_refused_and_gains_no_flights_of_other_code(copy):
    def sitl_again(episodes):
        campaign = load(SITL_CAMPAIGN, copy / "sitl.toml", {"scenarios": ["hop.toml"], "episodes": episodes})
        return sitl(campaign, None, {}, ["sticks"], copy / "sitl", Metrics(), quiet=True)

    assert [len(line.seeds) for line in sitl_again(1)] == [1]
    with pytest.raises(InputError, match="policy_sha256 was"):
        sitl_again(2)


def test_the_dataset_is_complete_and_grows_and_merges_with_each_shards_release(copy, capsys):
    collection = load(Collection(), copy / "collect.toml")
    collect(collection, 60, copy / "dataset", Cluster(Request()), Metrics())
    assert "holds 81 samples (0 new" in capsys.readouterr().out

    store = ShardStore(copy / "dataset", collection, 82)
    store.add(index := next(store.missing_shards()), Collector(store.collection).run(index))
    (copy / "other").mkdir()
    write_dataset(copy / "other", 1, store.collection.model_copy(update={"seed": 5}))
    dataset.merge([copy / "other", copy / "dataset"], copy / "merged")
    assert shards(STORED / "dataset").items() < shards(copy / "dataset").items()
    dataset.verify(copy / "merged")
    dataset.inspect(copy / "merged")
    old, new = "0.1.0+3b5b51d2fd", store.collection.record()["release"]
    assert DatasetIndex.open(copy / "merged").releases == [new, old, old, old, new]
    assert f"Release {old} collected shard-000001.h5 to shard-000003.h5." in capsys.readouterr().out
    settings = load(default_settings("neural-primitive"), copy / "neural-primitive.toml")
    train([copy / "merged"], "neural-primitive", settings, copy / "new.pt", 1, Metrics())
    assert Policy((copy / "new.pt").read_bytes(), "new").metadata.provenance["dataset"]["release"] == [new, old]


def test_the_log_has_every_record_and_is_replayed(copy):
    counts = {topics.SETUP: 1, topics.REQUEST: 1, topics.STATUS: 6, topics.SCAN: 118, topics.UPDATE: 252}
    counts |= {topics.CONTROL: 855}
    log = FlightLog(LOG)
    assert Counter(topic for topic, _ in log.read(*counts)) == counts and log.is_whole
    with open_results(copy / "sitl", create=False) as store:
        (content,) = store.files(store.trials()[0]).values()
    logged = [update for _, update in log.read(topics.UPDATE) if update["plans"] or update["commit"]]
    assert len(list(replay(log, OnboardPolicy(Policy(content, "flown"), "flown")))) >= len(logged) > 20

"""Collecting with a policy, training on several datasets, rounds in a pipeline, and the teacher in a benchmark."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import nprim
from command_line import shards
from nprim_models.planners.policy_inputs import SENSOR
from nprim_models.policies.policy import Policy
from nprim_models.primitives.reach import sensor_for
from nprim_models.training import batches
from nprim_models.training.dataset import DatasetIndex, read_whole
from nprim_orchestrator.campaigns import pipeline
from nprim_orchestrator.campaigns.collection_settings import collection_from
from nprim_sim_workers.jobs.task_draws import mixed_tasks
from rigs import trials_of, write_dataset

STORED = Path(__file__).parents[1] / "stored/0.1.0"
ROUNDS = """recipe = "npe2enet"
rounds = [{ samples = 1, epochs = 2 }, { samples = 1 }]
train = { epochs = 1, points = 16 }
collect = { seed = 3, preset = "paper", mix.guarded_share = 0, tasks = { per_map = 2, min_distance_m = 2 } }
bench = { episodes = 1, worlds = "tuning", guard = "off" }
"""


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    settings = {"preset": "paper", "speed_mps": 4, "tasks": {"per_map": 2, "min_distance_m": 2}}
    return write_dataset(tmp_path_factory.mktemp("taught"), 1, collection_from(settings, ""))


def test_a_pipeline_flies_each_round_with_the_last_policy_and_resumes(command, tmp_path, monkeypatch):
    (tmp_path / "steps.toml").write_text(ROUNDS)
    assert "Round 1, flown by the last policy: 1 samples" in command("pipeline steps.toml --out run --dry-run")
    monkeypatch.setattr(pipeline, "bench", lambda *_: None)
    printed, run = command("pipeline steps.toml --out run --workers 1"), tmp_path / "run"
    assert "The teacher flew 2 tasks: 2 success." in printed and "The policy flew 2 tasks: " in printed

    provenance = Policy((run / "policy.pt").read_bytes(), "last").metadata.provenance
    first_sha256 = hashlib.sha256((run / "round-0/policy.pt").read_bytes()).hexdigest()
    assert [(one["seed"], one["policy_sha256"]) for one in provenance["dataset"]] == [(3, None), (4, first_sha256)]
    assert provenance["dataset_folders"] == ["round-0/dataset", "round-1/dataset"]
    assert provenance["recipe"]["epochs"] == 1 and "epoch 2:" in printed
    failed = nprim.Dataset(run / "round-1/dataset")  # a network that has seen two flights does not arrive
    assert len(failed) and "success" not in failed.outcomes and not failed[0]["succeeded"]
    assert failed.outcomes[0] in command("dataset inspect run/round-1/dataset")

    for unfinished in ("policy.pt", "round-1/policy.pt"):
        (run / unfinished).unlink()
    assert command("pipeline steps.toml --out run --workers 1").count("(0 new") == 2
    assert Policy((run / "policy.pt").read_bytes(), "again").metadata.provenance == provenance
    (tmp_path / "steps.toml").write_text(ROUNDS.replace("epochs = 2", "epochs = 3"))
    assert "rounds.0.epochs was 2" in command("pipeline steps.toml --out run", is_refused=True)


def test_a_recipe_is_given_only_the_clouds_that_it_uses(taught, dataset_folder):
    both, stored = DatasetIndex.open_all([taught, dataset_folder]), read_whole(taught / "shard-000000.h5")
    episodes, rng = np.concatenate(both.episodes), np.random.default_rng(0)
    experts, teachers = (batches.load(block, episodes, True) for block in batches.blocks(both, rng, True))
    assert experts.taught is None and len(np.concatenate(experts.clouds))
    assert not len(np.concatenate(teachers.clouds))
    np.testing.assert_array_equal(np.concatenate(teachers.taught.clouds), stored["policy/points"])
    np.testing.assert_array_equal(teachers.taught.cost_s, stored["labels/cost_s"])

    (mixed,) = (batches.load(block, episodes) for block in batches.blocks(both, rng))
    assert mixed.taught is None and len(mixed.clouds) == both.samples


def test_labels_of_other_primitives_are_refused(taught, monkeypatch):
    monkeypatch.setattr(batches, "LATTICE", batches.LATTICE[1:])
    with pytest.raises(nprim.InputError, match="collect the dataset anew"):
        batches.load(DatasetIndex.open(taught).shards, np.arange(2), True)


def test_a_users_recipe_and_dataset_get_the_teachers_labels(taught, dataset_folder, tmp_path):
    class Keys(nprim.Recipe):
        input, output, epochs = "range_image", "end_state", 1

        def model(self):
            return Linear()

        def loss(self, model, batch):
            keys.append(set(batch))
            return super().loss(model, batch)

    keys, item = [], nprim.Dataset(taught, input="range_image")[3]
    np.testing.assert_array_equal(item["cost_s"], read_whole(taught / "shard-000000.h5")["labels/cost_s"][3])
    nprim.train(taught, tmp_path / "one.pt", recipe=Keys)
    assert keys[-1] == set(item)
    nprim.train([taught, dataset_folder], tmp_path / "both.pt", recipe=Keys)
    assert keys[-1] == set(item) - {"cost_s", "policy_state"}
    with pytest.raises(nprim.InputError, match="from another run"):
        nprim.train(taught, tmp_path / "both.pt", recipe=Keys)


class Linear(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(7, 3)

    def forward(self, image, state):
        return self.layer(state)


def test_a_dataset_from_before_the_teacher_grows_by_the_expert(command, tmp_path):
    shutil.copytree(STORED / "dataset", tmp_path / "data")
    extend = f"collect --samples 82 --config {STORED / 'collect.toml'} --workers 1 --out data"
    assert "pilot was 'expert'" in command(f"{extend} --pilot teacher", is_refused=True)
    assert "The expert flew" in command(extend)
    assert DatasetIndex.open(tmp_path / "data").samples > 81 and not DatasetIndex.open(tmp_path / "data").is_taught


def test_a_preset_holds_its_aircraft_although_it_changes_no_key():
    tasks = mixed_tasks(collection_from({}, "", {"preset": "paper", "scenarios": ["crowd-7"]}), 0)
    assert {(task.vehicle.airframe.radius_m, task.sensor.kind) for task in tasks} == {(0.15, "grid")}


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        ("collect --samples 9 --out x --pilot exprt", "", "'teacher', 'expert' or 'policy'"),
        ("collect --samples 9 --out x --pilot policy", "", "--policy FILE.pt"),
        ("collect --samples 9 --out x --policy none.pt", "", "none.pt does not exist"),
        ("collect --samples 9 --out x --policy npe2enet --pilot expert", "", "keep one"),
        ("collect --samples 9 --out x --pilot expert --config a.toml", "mix.px4_share = 0", "does not apply"),
        ("collect --samples 9 --out x --config a.toml", "mix.px4_share = 1", "add up to 1.08"),
        ("collect --samples 9 --out x --config a.toml", "mix.mover_scenarios = ['caves']", "nothing moves"),
        ("collect --samples 9 --out x --config a.toml --scenarios dense", "mix.poles_weight = 1", "keep one"),
        ("collect --samples 9 --out data", "", "holds another dataset"),
        ("collect --samples 9 --out data --policy npe2enet", "", "holds another dataset"),
        ("train data ./data --out x.pt", "", "named twice"),
        ("pipeline a.toml --out x", "samples = 9\nrounds = [{ samples = 9 }]", "remove the samples at the top"),
        ("pipeline a.toml --out x", "rounds = [{ epochs = 9 }]", "rounds.0.samples is missing"),
        ("sitl --policy teacher --out x", "", "teacher cannot fly an aircraft"),
    ],
)
def test_wrong_input_is_refused_and_nothing_is_lost(command, taught, tmp_path, arguments, text, cause):
    shutil.copytree(taught, tmp_path / "data")
    (tmp_path / "a.toml").write_text(text)
    assert cause in command(arguments, is_refused=True)
    assert shards(tmp_path / "data") == shards(taught) and not (tmp_path / "x").exists()


def test_the_teacher_and_the_control_have_the_policys_sensor():
    trials = trials_of(planners=["teacher", "hand-set"], speeds_mps=[7])
    assert [trial.sensor for trial in trials] == [sensor_for(SENSOR, 7)] * 2


def test_the_teacher_is_marked_as_an_upper_bound(command, tmp_path):
    (tmp_path / "hop.toml").write_text("start = [-27, 0, 3]\ngoal = [-12, 0, 3]")
    (tmp_path / "c.toml").write_text('worlds = "tuning"\nscenarios = ["hop.toml"]\nepisodes = 1')
    printed = command("bench c.toml --planners teacher --guarded teacher --workers 1 --out run")
    (trial,) = json.loads((tmp_path / "run/run.json").read_bytes())["trials"]
    assert trial["guard"] == "full" and list(nprim.load_results("run").outcome) == ["success"]
    for text in (
        printed,
        *((tmp_path / "run" / name).read_text("utf-8") for name in ("report.html", "report/summary.csv")),
    ):
        assert "teacher (upper bound: sees the true world)" in text
    assert "Teacher (upper bound" in (tmp_path / "run/report/summary.tex").read_text("utf-8")

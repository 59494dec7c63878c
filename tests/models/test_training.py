import shutil
from itertools import islice

import h5py
import numpy as np
import pytest
import torch

from nprim_models.errors import InputError
from nprim_models.policies.policy import Policy
from nprim_models.training import batches
from nprim_models.training.dataset import DatasetIndex, shard_name
from nprim_models.training.npe2enet import Npe2eNetTask, Npe2eSettings
from nprim_models.training.ranker import RankerSettings
from nprim_models.training.trainer import Trainer, learning_rate

SMALL = Npe2eSettings(points=64, epochs=4, anneal_share=1)


@pytest.fixture
def dataset(dataset_folder):
    return DatasetIndex.open(dataset_folder)


def finish(trainer):
    while not trainer.finished:
        list(trainer.run_epoch())
    return trainer


def weights(trainer):
    return Policy(trainer.export(), "test")._module.state_dict()


def test_the_schedule_is_torchs_cosine_annealing():
    optimiser = torch.optim.AdamW([torch.zeros(1)], lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=180, eta_min=1e-4)
    for epoch in range(600):
        assert learning_rate(Npe2eSettings(), epoch) == pytest.approx(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()


def test_an_epoch_streams_each_sample_once_and_splits_no_flight(dataset, monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_SAMPLES", dataset.samples // 3)
    rng = np.random.default_rng(0)
    blocks = batches.blocks(dataset, rng)
    assert max(map(len, blocks)) < len(dataset.shards)
    training, validation = batches.split_episodes(dataset, 0.3, 0)
    assert not set(training) & set(validation)
    assert len(validation) == round(0.3 * (len(training) + len(validation)))

    streamed = [
        tuple(target)
        for episodes in (training, validation)
        for block in blocks
        for _, _, targets in Npe2eNetTask(SMALL).batches(batches.load(block, episodes), rng, training=True)
        for target in targets
    ]
    stored = [tuple(c[:3].ravel()) for shard in dataset.shards for c in h5py.File(shard)["coefficients"][:]]
    assert sorted(streamed) == sorted(stored)


def test_each_cloud_stays_with_its_own_target(dataset):
    clouds = {}
    for shard in dataset.shards:
        with h5py.File(shard) as file:
            parts = np.split(file["points"][:], np.cumsum(file["point_count"][:])[:-1])
            clouds |= {c[:3].tobytes(): part for c, part in zip(file["coefficients"][:], parts, strict=True)}
    recipe, rng = Npe2eSettings(points=1024), np.random.default_rng(0)
    samples = batches.load(dataset.shards, batches.split_episodes(dataset, 0.3, 0)[1])
    all_points, _, targets = next(Npe2eNetTask(recipe).batches(samples, rng, training=False))
    for points, target in zip(all_points, targets, strict=True):
        np.testing.assert_array_equal(points[points[:, 0] < 100], clouds[target.tobytes()])


@pytest.mark.parametrize(
    "recipe",
    [
        Npe2eSettings(points=64, epochs=20, batch=16, anneal_share=1),
        RankerSettings(epochs=4, epoch_samples=1, batch=16, anneal_share=1),
    ],
)
def test_training_lowers_the_loss(dataset, tmp_path, recipe):
    trainer = Trainer(dataset, recipe, tmp_path / "checkpoint", None)
    losses = [np.mean([step.loss for step in trainer.run_epoch()]) for _ in range(recipe.epochs)]
    assert losses[-1] < 0.7 * losses[0]


def test_a_run_broken_in_mid_epoch_ends_with_the_same_weights(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_SAMPLES", dataset.samples // 4)
    unbroken = finish(Trainer(dataset, SMALL, tmp_path / "unbroken", None))
    broken = Trainer(dataset, SMALL, tmp_path / "broken", None)
    steps = len(list(broken.run_epoch()))
    list(islice(broken.run_epoch(), steps - 1))

    resumed = Trainer(dataset, SMALL, tmp_path / "broken", None)
    assert resumed.progress.epoch == 1
    assert resumed.progress.block > 0
    assert finish(resumed).progress == unbroken.progress
    torch.testing.assert_close(weights(resumed), weights(unbroken), atol=0, rtol=0)


def test_it_stops_early_and_keeps_the_best_epoch(dataset, tmp_path, monkeypatch):
    losses = iter([0.5, 0.2, 0.3, 0.25, 0.1])
    monkeypatch.setattr(Trainer, "_validate", lambda _: next(losses))
    trainer = Trainer(dataset, Npe2eSettings(points=16, patience=2), tmp_path / "checkpoint", None)
    for _ in range(2):
        list(trainer.run_epoch())
    at_best = weights(trainer)
    assert finish(trainer).progress.epoch == 4
    torch.testing.assert_close(weights(trainer), at_best, atol=0, rtol=0)


def test_another_runs_checkpoint_is_refused(dataset, tmp_path):
    list(Trainer(dataset, SMALL, tmp_path / "checkpoint", None).run_epoch())
    with pytest.raises(InputError, match=r"recipe\.seed was 0 and is now 1"):
        Trainer(dataset, SMALL.model_copy(update={"seed": 1}), tmp_path / "checkpoint", None)


def test_a_damaged_shard_is_named(dataset_folder, tmp_path):
    folder = shutil.copytree(dataset_folder, tmp_path / "copy")
    shard = max(folder.glob("*.h5"), key=lambda path: path.stat().st_size)
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(InputError, match=f"{shard.name} is damaged"):
        finish(Trainer(DatasetIndex.open(folder), SMALL, tmp_path / "checkpoint", None))
    shard.write_bytes(content[:5000])
    with pytest.raises(InputError, match=f"{shard.name} is damaged"):
        DatasetIndex.open(folder)


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [("version", 99, "format 99"), ("format", "other", "not a shard"), ("config", "{}", "does not belong")],
)
def test_a_foreign_shard_is_refused(dataset_folder, tmp_path, attribute, value, cause):
    folder = shutil.copytree(dataset_folder, tmp_path / "copy")
    with h5py.File(folder / shard_name(1), "r+") as file:
        file.attrs[attribute] = value
    with pytest.raises(InputError, match=cause):
        DatasetIndex.open(folder)

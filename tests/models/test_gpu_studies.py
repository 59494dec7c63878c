"""The fast training paths of examples/studies/gpu against the plain ones, on whichever device there is."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from nprim_models.baselines.yopo.inputs import SENSOR, image_of
from nprim_models.baselines.yopo.network import YopoNet
from nprim_models.planners.network_inputs import PADDING_M
from nprim_models.policies.npe2enet.network import Npe2eNet
from nprim_models.policies.policy import Policy
from nprim_models.training.batches import load
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.npe2enet import Npe2eSettings, augment
from nprim_models.training.yopo import YopoSettings

CLEAN = {"state_noise": 0, "point_noise": 0, "thinning_probability": 0}
SETTINGS = [Npe2eSettings(points=100), Npe2eSettings(points=2048, **CLEAN)]


@pytest.fixture(autouse=True)
def _seeded_with_the_studies_importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/studies/gpu")
    torch.manual_seed(0)


@pytest.fixture
def study():
    return import_module("stacked_npe2enet")


@pytest.fixture
def dataset(dataset_folder):
    return DatasetIndex.open(dataset_folder)


@pytest.fixture
def resident(study, dataset):
    return study.ResidentSamples(dataset, np.concatenate(dataset.episodes))


def test_each_stacked_network_has_the_loss_and_gradient_of_the_plain_one(study, resident):
    networks = [Npe2eNet().to(study.DEVICE) for _ in SETTINGS]
    stack, rows = study.stacked(networks), resident.shuffled_rows(len(networks), 8)[0]
    points, lengths, states, targets = resident.draw(rows, study.augmentation_table(SETTINGS))
    errors = study.errors(stack, points, study.critical_points(stack.per_point, points, lengths), states, targets)
    errors.sum().backward()
    tolerance = 0.05 if study.HAS_GPU else 1e-4  # the kernel may swap a winner for a near tie
    for index, network in enumerate(networks):
        own = slice(8 * index, 8 * index + 8)
        loss = torch.nn.functional.mse_loss(network(points[own, : SETTINGS[index].points], states[own]), targets[own])
        loss.backward()
        assert errors[index].item() == pytest.approx(loss.item(), rel=tolerance)
        for plain, fast in zip(network.parameters(), stack.parameters(), strict=True):
            assert (fast.grad[index] - plain.grad).norm() < tolerance * plain.grad.norm()


def test_clouds_are_thinned_and_perturbed_as_in_plain_training(study, dataset, resident):
    row, draws, rng = resident.counts.argmax().item(), 500, np.random.default_rng(0)
    stored = resident.points[resident.starts[row] :][: resident.counts[row]].float().cpu().numpy()
    clouds = load(dataset.shards, np.concatenate(dataset.episodes)).clouds
    assert any(sorted(cloud.tolist()) == sorted(stored.tolist()) for cloud in clouds if len(cloud) == len(stored))

    settings = Npe2eSettings(points=round(0.9 * len(stored)), thinning_probability=0.7, point_noise=0.3)
    rows = torch.full((1, draws), row, device=study.DEVICE)
    points, lengths, states, _ = (
        part.cpu().numpy() for part in resident.draw(rows, study.augmentation_table([settings]))
    )
    fast = [cloud[cloud[:, 0] != PADDING_M] for cloud in points[:, : settings.points]]
    plain = [augment(stored, settings, rng) for _ in range(draws)]
    for measure in (len, lambda cloud: cloud[0, 0], lambda cloud: cloud[:, 0].max()):
        assert stats.ks_2samp([*map(measure, fast)], [*map(measure, plain)], method="asymp").pvalue > 0.001
    assert lengths.tolist() == [min(len(cloud) + 1, settings.points) for cloud in fast]
    assert states[:, 0].std() / states[:, 0].mean() == pytest.approx(settings.state_noise, rel=0.15)


def test_stacked_training_exports_each_network_with_its_own_settings(study):
    dataset = DatasetIndex.open(Path(__file__).parents[1] / "stored/0.1.0/dataset")
    settings = [one.model_copy(update={"epochs": 2, "batch": 8}) for one in SETTINGS]
    policies = [Policy(content, "it") for content in study.train(dataset, settings)]
    assert [policy.metadata.points for policy in policies] == [100, 2048]
    assert all(policy.has_fast_path and policy.passes_self_test() for policy in policies)
    first, second = (policy.metadata.provenance["validation_losses"] for policy in policies)
    assert len(first) == 2 and first != second


def test_yopo_trains_on_the_images_that_it_would_see_in_flight():
    study = import_module("yopo_full")
    rendered, settings = study.RenderedMap(*study.render(0, 4)), YopoSettings(batch=2, epoch_samples=4, epochs=1)
    images, _, rotations, positions, *_ = (
        part.cpu().numpy() for part in rendered.batch(settings, np.random.default_rng(0))
    )
    for image, R_WS, p_WS in zip(images, rotations.astype(float), positions.astype(float), strict=True):
        seen = image_of(SENSOR, rendered.scene.ranges_m(SENSOR, R_WS, p_WS), R_WS, p_WS, rendered.scene.fence)
        assert np.isclose(image, seen).mean() > 0.999  # the pose was rounded to single precision
    policy = Policy(study.train(settings, [rendered], [rendered]), "it")
    assert policy.passes_self_test() and policy.metadata.provenance["samples_seen"] == 4


def test_half_precision_weights_change_yopo_only_by_rounding():
    network, inputs = YopoNet(16, 2).eval(), (torch.rand(1, 96, 160), torch.randn(1, 1, 9))
    halved = import_module("yopo_full").halved(network)
    torch.testing.assert_close(halved(*inputs), network(*inputs), atol=1e-3, rtol=0)
    assert sum(part.nbytes for part in halved.parameters()) < 0.6 * sum(part.nbytes for part in network.parameters())

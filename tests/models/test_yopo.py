from functools import partial

import numpy as np
import pytest
import torch

from nprim_models.baselines.yopo.inputs import REACH_M, SENSOR, image_of
from nprim_models.baselines.yopo.network import YopoNet
from nprim_models.planners.fence import FAR_M, Fence
from nprim_models.policies.policy import Policy
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.recipes import default_settings
from nprim_models.training.trainer import Trainer
from nprim_models.training.yopo import YopoTask
from nprim_models.trajectory import Piecewise
from nprim_sim_workers.jobs.tasks import training_scene
from nprim_sim_workers.worlds.scene import Scene
from nprim_sim_workers.worlds.world import World

RECIPE = default_settings("yopo")
FENCE = Fence(max=(FAR_M, FAR_M, 10.0))
TRUNK = World(cylinders=np.array([[4.0, 1.0, 0.5, 10.0]]))
EYE = np.array([0.0, 0.0, 3.0])


@pytest.fixture(scope="module")
def scene():
    return Scene(TRUNK, FENCE, np.array([[-1, -6, 1], [1, 6, 5]]))


def test_the_full_size_is_resnet_18():
    assert sum(part.numel() for part in YopoNet(64, 2).parameters()) == pytest.approx(11.3e6, rel=0.01)


def test_the_anchors_are_laid_out_as_the_image_is(scene):
    ends = YopoNet(16, 1).decode(torch.zeros(15, 10))[:, :3].numpy()
    np.testing.assert_allclose(np.linalg.norm(ends, axis=1), 0.5, rtol=1e-5)
    assert np.degrees([np.arctan2(ends[0, 1], ends[0, 0]), np.arcsin(2 * ends[0, 2])]) == pytest.approx([36, 20])
    image = 20 * image_of(SENSOR, scene.ranges_m(SENSOR, np.eye(3), EYE), np.eye(3), EYE, FENCE)
    assert image[48, 60] == pytest.approx(3.5, abs=0.1) and image[48, 100] == 20  # the trunk is on the left
    assert np.ptp(image[-1, 90:]) == 0  # a level floor is at one depth along a row, which a range is not
    assert image[0, 150] == pytest.approx(7 / np.tan(np.radians(30)), rel=0.02)  # the fence's top


def test_the_cost_is_that_of_the_flown_quintic(scene):
    boundary = np.array([[[0, 0, 0], [5, -1, 0], [1, 0, 1]], [[7, 0.5, 0.5], [4, -1, 0], [0, 2, 0]]], float)
    duration_s, goal = REACH_M / 6, np.array([0.6, 0.8, 0.0])
    curve, times_s = Piecewise.through(boundary, np.array([0, duration_s])), np.linspace(0, duration_s, 601)
    jerk = np.trapezoid([(curve.sample(time_s)[3] ** 2).sum() for time_s in times_s], times_s)
    danger = np.exp((RECIPE.danger_m - TRUNK.clearance_m(curve.positions(times_s) + EYE).clip(0)) / RECIPE.decay_m)
    terms = {"jerk": jerk, "safety": np.trapezoid(danger, times_s), "goal": ((boundary[1, 0] - 10 * goal) ** 2).sum()}
    scaled = boundary * duration_s ** np.arange(3)[:, None] / REACH_M
    given = [
        [[[*scaled[0, 1:].ravel(), *goal]]],
        [[[scaled[1].ravel()]]],
        [np.eye(3)],
        [EYE],
        scene.corners_W,
        scene.distances_m,
    ]
    for name, expected in terms.items():
        alone = RECIPE.model_copy(update={f"{term}_weight": float(term == name) for term in terms})
        cost = YopoTask(alone, lambda _: scene, 1).costs(*(torch.tensor(np.array(part)).float() for part in given))
        assert cost.item() == pytest.approx(expected, rel=0.1 if name == "safety" else 1e-3)


@pytest.mark.slow
def test_it_learns_from_a_datasets_maps_and_exports_a_policy(dataset_folder, tmp_path):
    dataset = DatasetIndex.open(dataset_folder)
    small = RECIPE.model_copy(update={"batch": 8, "epoch_samples": 320, "epochs": 1})
    trainer = Trainer(dataset, small, tmp_path / "checkpoint", partial(training_scene, dataset.config))
    losses = [step.loss for step in trainer.run_epoch()]
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:5])
    policy = Policy(trainer.export(), "small")
    assert policy.passes_self_test() and (policy.metadata.sensor, policy.metadata.mounts) == (SENSOR, ())

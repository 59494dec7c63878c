"""Npe2eNet learns the expert's nine coefficients, by mean squared error."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nprim_models.core.geometry import Array
from nprim_models.planners.network_inputs import PADDING_M, downsample, network_state, perturb
from nprim_models.policies.npe2enet.network import Npe2eNet
from nprim_models.training import sparse_pooling
from nprim_models.training.batches import Samples, shuffled_batches
from nprim_models.training.recipes import Npe2eRecipe


class Npe2eNetTask:
    def __init__(self, recipe: Npe2eRecipe) -> None:
        self.network = Npe2eNet()
        self._recipe = recipe
        self._search_dtype = sparse_pooling.search_dtype()

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """Points, state and target. Only training batches are thinned and noisy."""
        recipe = self._recipe
        states = network_state(samples.velocity, samples.acceleration, samples.direction)
        targets = samples.coefficients[:, :3].reshape(-1, 9)
        for chosen in shuffled_batches(len(states), recipe.batch if training else recipe.validation_batch, rng):
            points = np.full((len(chosen), recipe.points, 3), PADDING_M, np.float32)
            for row, index in enumerate(chosen):
                cloud = samples.clouds[index].astype(np.float32)
                cloud = augment(cloud, recipe, rng) if training else downsample(cloud, recipe.points, rng)
                points[row, : len(cloud)] = cloud
            state = perturb(states[chosen], recipe.state_noise, rng) if training else states[chosen]
            yield points, state, targets[chosen]

    def loss(self, *batch: Tensor) -> Tensor:
        points, state, target = batch
        if points.is_cpu:
            predicted = sparse_pooling.forward(self.network, points, state, self._search_dtype)
        else:
            predicted = self.network(points, state)
        return torch.nn.functional.mse_loss(predicted, target)

    def metadata_entries(self, collection: dict[str, Any]) -> dict[str, Any]:
        sensor, library = collection["sensor"], collection["expert"]["library"]
        mounts = [{"kind": sensor["kind"], "tilt_deg": (sensor["mount_tilt_deg"],) * 2}]
        entries = {"points": self._recipe.points, "sensor": sensor, "mounts": mounts, "library": library}
        return {"recipe": "npe2enet"} | entries

    def example(self) -> tuple[Array, Array]:
        points = np.random.default_rng(0).integers((8, -16, -16), (40, 16, 16), (1, self._recipe.points, 3)) / 8
        return points.astype(np.float32), np.array([[4, 0, 1, 0, 1, 0, 0]], np.float32)


def augment(cloud: Array, recipe: Npe2eRecipe, rng: np.random.Generator) -> Array:
    """The paper's pre-processing and domain randomisation, before padding."""
    share = rng.uniform(recipe.thinning_min_share, 1.0) if rng.random() < recipe.thinning_probability else 1.0
    return perturb(downsample(cloud, min(round(share * len(cloud)), recipe.points), rng), recipe.point_noise, rng)

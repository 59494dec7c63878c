"""Npe2eNet learns the expert's nine coefficients, by mean squared error."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nprim_models.core.geometry import Array
from nprim_models.planners.network_inputs import PADDING_M, downsample, network_state, perturb
from nprim_models.policies.metadata import Mount, PolicyMetadata
from nprim_models.policies.npe2enet.network import Npe2eNet
from nprim_models.policies.policy import export
from nprim_models.training import sparse_pooling
from nprim_models.training.batches import Samples, shuffled_batches
from nprim_models.training.task import TrainingData, TrainingSettings


class Npe2eSettings(TrainingSettings):
    """The defaults are the paper's setting B2."""

    points: int = Field(666, ge=1, le=8192)  # in each input
    thinning_probability: float = Field(0.6, ge=0, le=1)  # that a cloud loses some of its points
    thinning_min_share: float = Field(0.5, ge=0, le=1)  # of its points, that it then keeps
    state_noise: float = Field(0.03, ge=0)  # a proportion of each value
    point_noise: float = Field(0.04, ge=0)  # likewise

    def build_task(self, data: TrainingData) -> "Npe2eNetTask":
        return Npe2eNetTask(self)


DEFAULTS = Npe2eSettings()


class Npe2eNetTask:
    """The training task of the paper's network."""

    def __init__(self, settings: Npe2eSettings) -> None:
        self.network = Npe2eNet()
        self._settings = settings
        self._search_dtype = sparse_pooling.search_dtype()

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """The points, the state and the target coefficients. Only training batches are thinned and noisy."""
        settings = self._settings
        states = network_state(samples.velocity, samples.acceleration, samples.direction)
        targets = samples.coefficients[:, :3].reshape(-1, 9)
        for chosen in shuffled_batches(len(states), settings.batch if training else settings.validation_batch, rng):
            points = np.full((len(chosen), settings.points, 3), PADDING_M, np.float32)
            for row, index in enumerate(chosen):
                cloud = samples.clouds[index].astype(np.float32)
                cloud = augment(cloud, settings, rng) if training else downsample(cloud, settings.points, rng)
                points[row, : len(cloud)] = cloud
            state = perturb(states[chosen], settings.state_noise, rng) if training else states[chosen]
            yield points, state, targets[chosen]

    def loss(self, *batch: Tensor) -> Tensor:
        points, state, target = batch
        if points.is_cpu:
            predicted = sparse_pooling.forward(self.network, points, state, self._search_dtype)
        else:
            predicted = self.network(points, state)
        return torch.nn.functional.mse_loss(predicted, target)

    def export(self, network: torch.nn.Module, collection: Mapping[str, Any], provenance: dict[str, Any]) -> bytes:
        """It may fly an aircraft only with the sensor and the mount of its dataset."""
        sensor, count = collection["sensor"], self._settings.points
        metadata = PolicyMetadata(
            recipe="npe2enet",
            points=count,
            sensor=sensor,
            mounts=(Mount(kind=sensor["kind"], tilt_deg=(sensor["mount_tilt_deg"], sensor["mount_tilt_deg"])),),
            library=collection["expert"]["library"],
            provenance=provenance,
        )
        points = np.random.default_rng(0).integers((8, -16, -16), (40, 16, 16), (1, count, 3)) / 8  # short in JSON
        return export(network, metadata, points.astype(np.float32), np.array([[4, 0, 1, 0, 1, 0, 0]], np.float32))


def augment(cloud: Array, settings: Npe2eSettings, rng: np.random.Generator) -> Array:
    """The paper's pre-processing and domain randomisation, before padding."""
    share = rng.uniform(settings.thinning_min_share, 1.0) if rng.random() < settings.thinning_probability else 1.0
    return perturb(downsample(cloud, min(round(share * len(cloud)), settings.points), rng), settings.point_noise, rng)

"""What the trainer asks of each kind of network: its settings, and its training task."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nprim_models.core.geometry import Array
from nprim_models.core.settings import Settings
from nprim_models.planners.fence import Fence
from nprim_models.scan import Sensor
from nprim_models.training.batches import Samples


class Scene(Protocol):
    """A training map, for a network that learns from the map itself and not from the expert."""

    fence: Fence
    corners_W: Array  # (2, 3): the centres of the first and the last cell of the distances
    distances_m: Array  # (x, y, z), signed, to the nearest surface or wall of the fence

    def viewpoint(self, clearance_m: float, rng: np.random.Generator, /) -> Array:
        """A random position with at least this clearance."""

    def ranges_m(self, sensor: Sensor, R_WS: Array, p_WS: Array) -> Array:
        """One range for each of the sensor's rays, from this pose."""


SceneFactory = Callable[[int], Scene]  # from a world's seed


@dataclass(frozen=True)
class TrainingData:
    """What a task is told about its dataset."""

    collection: Mapping[str, Any]  # the settings that it was collected with; of several, the first's
    samples: int
    scene_of: SceneFactory
    is_taught: bool = False  # the teacher labelled every sample


class TrainingTask(Protocol):
    """The part of training that is particular to one kind of network."""

    @property
    def network(self) -> torch.nn.Module:
        """The network to train, with its initial weights."""

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """The batches of one block of samples, for training or for validation."""

    def loss(self, *batch: Tensor) -> Tensor:
        """The mean loss of one batch."""

    def export(self, network: torch.nn.Module, collection: Mapping[str, Any], provenance: dict[str, Any]) -> bytes:
        """The policy file for a copy of the network, given how its dataset was collected."""


class TrainingSettings(Settings):
    """The settings that all recipes share. The defaults are the paper's, and its authors' share for validation."""

    uses_teacher: ClassVar[bool] = False  # it gets `Samples.taught` in place of the scans, where a dataset has that

    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-4, ge=0)
    epochs: int = Field(600, ge=1)
    anneal_share: float = Field(0.3, gt=0)  # of the epochs: half a period of the cosine
    final_rate_share: float = Field(0.1, ge=0, le=1)  # of the learning rate: where the cosine ends
    patience: int = Field(20, ge=1)  # epochs without a better validation loss, before training stops
    batch: int = Field(128, ge=1, le=8192)
    validation_batch: int = Field(64, ge=1, le=8192)
    validation_share: float = Field(0.3, gt=0, lt=1)  # of the flights
    seed: int = Field(0, ge=0, lt=2**32)

    def build_task(self, data: TrainingData) -> TrainingTask:
        """A new task. Its initial weights come from torch's global random generator."""
        raise NotImplementedError

    def record(self) -> dict[str, Any]:
        """All of the recipe that decides the result, as checkpoints and policy files store it."""
        return self.model_dump(mode="json")

"""The default policy's recipe: it learns to choose the primitive of least expected regret under the teacher's costs."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from nprim_models.core.geometry import Array
from nprim_models.planners.policy_inputs import SENSOR
from nprim_models.policies.metadata import MID360_MOUNT, Mount, PolicyMetadata
from nprim_models.policies.policy import export
from nprim_models.policies.ranker.features import features_of, squared_jerk_of, view_of
from nprim_models.policies.ranker.layout import END_SPEED
from nprim_models.policies.ranker.network import Ranker
from nprim_models.primitives.velocity_changes import (
    ACCELERATION,
    GOAL,
    LATTICE,
    MIRRORED,
    SEEN,
    SEEN_COLUMNS,
    STATE_SIZE,
    VELOCITY,
)
from nprim_models.training.batches import Samples, Taught, shuffled_batches
from nprim_models.training.expert_costs import taught_by_expert
from nprim_models.training.task import TrainingData, TrainingSettings

_MOUNTS = (Mount(kind="grid", tilt_deg=(0, 0)), MID360_MOUNT)
# What a mirror in the plane y = 0 multiplies each input by.
_MIRROR_POINT = np.array([1, -1, 1], np.float32)
_MIRROR_STATE = np.where(np.isin(np.arange(SEEN), np.add([VELOCITY, ACCELERATION, GOAL], 1)), -1, 1)
_MIRROR_TRACK = np.array([1, 1, -1, 1, 1, -1, 1, 1, 1], np.float32)


class RankerSettings(TrainingSettings):
    """The training settings of the default policy."""

    uses_teacher: ClassVar[bool] = True

    widths: tuple[PositiveInt, ...] = Field((128, 64), min_length=1, max_length=8)  # of the hidden layers
    epoch_samples: int = Field(30_000, ge=1)  # an epoch repeats a small dataset until it has had this many
    temperature_s: float = Field(0.03, gt=0)  # of the softmax over the costs
    max_regret_s: float = Field(1.5, gt=0)  # a worse choice counts as this
    imitation_weight: float = Field(0.3, ge=0)  # of the cross-entropy, which reaches primitives that are never chosen
    # These add to the teacher's costs, so that smoothness and speed can be traded without collecting again.
    jerk_s: float = Field(0.0002, ge=0)  # for each unit of the integral of a primitive's squared jerk
    slow_s: float = Field(0.08, ge=0)  # for a primitive that ends at rest, and in proportion for a slow one
    shuffles_labels: bool = False  # among each sample's primitives: a control, which must fail

    def build_task(self, data: TrainingData) -> "RankerTask":
        return RankerTask(self, data)


DEFAULTS = RankerSettings(
    learning_rate=3e-3, epochs=6, anneal_share=1.0, final_rate_share=0.02, validation_share=0.05, batch=32
)


class RankerTask:
    """The training task of the default policy."""

    def __init__(self, settings: RankerSettings, data: TrainingData) -> None:
        self.network, self._settings = Ranker(settings.widths), settings
        self._passes = max(1, round(settings.epoch_samples / data.samples))

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """The features (b, primitives, FEATURES), and each primitive's regret (b, primitives)."""
        taught = samples.taught or taught_by_expert(samples)
        for _ in range(self._passes if training else 1):
            for chosen in shuffled_batches(len(taught.clouds), self._settings.batch, rng):
                features, costs_s = zip(*(self._varied(taught, index, rng) for index in chosen), strict=True)
                yield np.array(features), np.array(costs_s, np.float32)

    def _varied(self, taught: Taught, index: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Half the samples are mirrored."""
        points, state, costs_s = taught.clouds[index].astype(np.float32), taught.state[index], taught.cost_s[index]
        tracks = taught.tracks[index][taught.tracks[index, :, 0] > 0].astype(np.float32)
        if rng.random() < 0.5:
            points, tracks, costs_s = points * _MIRROR_POINT, tracks * _MIRROR_TRACK, costs_s[MIRRORED]
            seen_m = state[SEEN:].reshape(-1, SEEN_COLUMNS)[:, ::-1].ravel()
            state = np.concatenate([state[:SEEN] * _MIRROR_STATE, seen_m], dtype=np.float32)
        features = features_of(view_of(points, state, tracks), LATTICE)
        jerk, speed, settings = squared_jerk_of(features), features[:, END_SPEED], self._settings
        costs_s = costs_s + settings.jerk_s * jerk + settings.slow_s * (1 - speed)
        regrets_s = costs_s - costs_s.min()
        return features, rng.permutation(regrets_s) if settings.shuffles_labels else regrets_s

    def loss(self, *batch: Tensor) -> Tensor:
        """The expected regret less the entropy, which is least where the network gives the teacher's mean cost.

        The teacher knows what is hidden. Only the mean of its costs weighs a rare collision against a usual gain.
        """
        (features, regrets_s), settings = batch, self._settings
        logs = torch.log_softmax(-self.network.costs(features)[..., 0] / settings.temperature_s, 1)
        regrets = regrets_s.clamp(max=settings.max_regret_s) / settings.temperature_s
        cross_entropy = -(torch.softmax(-regrets, 1) * logs).sum(1)
        return ((logs.exp() * (regrets + logs)).sum(1) + settings.imitation_weight * cross_entropy).mean()

    def export(self, network: torch.nn.Module, collection: Mapping[str, Any], provenance: dict[str, Any]) -> bytes:
        metadata = PolicyMetadata(
            recipe="neural-primitive",
            points=None,
            sensor=SENSOR,
            mounts=_MOUNTS,
            takes_tracks=True,
            provenance=provenance,
        )
        return export(network, metadata, *example())


def example() -> tuple[Array, Array]:
    """A trunk a little to the left of the way ahead, so that the answer depends on the network."""
    trunk = [[3.0, y, z] for y in (0.0, 0.25, 0.5) for z in np.arange(-3, 3, 0.25)]
    state = [4, 0, 0, 0, 0.5, 0.2, 30, 0, 0, 5, 2, 0, 1, 0.05, 0.33, *[3.0] * (STATE_SIZE - SEEN)]
    return np.array(trunk, np.float32), np.array(state, np.float32)

"""The clearance field learns from the expert's own distances between points and primitives.

A dataset shows which states and points occur. Each sample is then varied to cover what scaling asks of the field
(shorter reaches look like higher speeds), and what memory adds (points beside and behind the aircraft).
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nprim_models.core.geometry import Array
from nprim_models.policies.clearance_field.network import LIBRARY, ClearanceField
from nprim_models.policies.metadata import MID360_MOUNT, Mount, PolicyMetadata
from nprim_models.policies.policy import export
from nprim_models.primitives import closed_form, reach
from nprim_models.scan import Sensor
from nprim_models.training.batches import Samples, shuffled_batches
from nprim_models.training.task import TrainingData, TrainingSettings

# The field depends on no sensor. Rows half a degree apart cannot straddle a 2 cm wire within braking distance at 4 m/s.
SENSOR = Sensor(rows=120)
_MOUNTS = (Mount(kind="grid", tilt_deg=(0, 0)), MID360_MOUNT)

_EXACT_WITHIN_M = 1.0  # beyond this distance it only has to know that a point is far
# Half the fan of directions that it is trained on: the library's, and 9 degrees more for a goal just outside it.
_HALF_FAN_RAD = np.radians([LIBRARY.horizontal_deg / 2 + 9, LIBRARY.vertical_deg / 2 + 9])


class FieldSettings(TrainingSettings):
    """The training settings of the default policy."""

    # An epoch repeats a small dataset until it has had this many samples: each pass draws new points and labels.
    epoch_samples: int = Field(100_000, ge=1)
    points_per_sample: int = Field(16, ge=2, le=1024)
    ends_per_batch: int = Field(64, ge=1, le=1024)  # the primitives that each point's distance is learned for

    def build_task(self, data: TrainingData) -> "ClearanceFieldTask":
        return ClearanceFieldTask(self, data.samples)


DEFAULTS = FieldSettings(
    learning_rate=3e-3, epochs=20, anneal_share=1.0, final_rate_share=0.01, validation_share=0.1, batch=64
)


class ClearanceFieldTask:
    """The training task of the default policy."""

    def __init__(self, settings: FieldSettings, dataset_samples: int) -> None:
        self.network = ClearanceField()
        self._settings = settings
        self._passes = max(1, round(settings.epoch_samples / dataset_samples))

    def batches(self, samples: Samples, rng: np.random.Generator, training: bool) -> Iterator[tuple[Array, ...]]:
        """Points (b, n, 3), motion (b, 4), directions (m, 3), and the distances (b, n, m) between them."""
        settings = self._settings
        for _ in range(self._passes):
            for chosen in shuffled_batches(len(samples.clouds), settings.batch, rng):
                starts = _varied_starts(samples.velocity[chosen], samples.acceleration[chosen], rng)
                directions = _directions(settings.ends_per_batch, rng)
                points = _near_paths(starts, directions, settings.points_per_sample, rng)
                seen = settings.points_per_sample // 4
                for row, (index, draws) in enumerate(zip(chosen, rng.random((len(chosen), seen)), strict=True)):
                    if len(cloud := samples.clouds[index]):
                        points[row, :seen] = cloud[(draws * len(cloud)).astype(int)]
                distances = closed_form.distances(starts, LIBRARY.duration_s, LIBRARY.radius_m * directions, points)
                motion = np.column_stack([starts[:, 1, 0], starts[:, 2]])
                yield tuple(part.astype(np.float32) for part in (points, motion, directions, distances))

    def loss(self, *batch: Tensor) -> Tensor:
        points, motion, directions, distances = batch
        predicted = self.network.squared_distances(points, motion, directions).clamp(min=1e-4).sqrt()
        error = predicted - distances
        # The allowance for error grows with the distance, which leaves the network's capacity for near misses.
        allowed = 0.5 * (distances - _EXACT_WITHIN_M).clamp(min=0)
        excess = torch.where(error > 0, error - 4 * allowed, -error - allowed).clamp(min=0)
        return torch.nn.functional.smooth_l1_loss(excess, torch.zeros_like(excess), beta=0.05)

    def export(self, network: torch.nn.Module, collection: Mapping[str, Any], provenance: dict[str, Any]) -> bytes:
        metadata = PolicyMetadata(
            recipe="neural-primitive",
            points=None,
            sensor=SENSOR,
            mounts=_MOUNTS,
            library=LIBRARY,
            provenance=provenance,
        )
        return export(network, metadata, *self.example())

    def example(self) -> tuple[Array, Array]:
        """A trunk a little to the left of the way ahead, so that the answer depends on the network."""
        trunk = [[3.0, y, z] for y in (0.0, 0.25, 0.5) for z in np.arange(-3, 3, 0.25)]
        return np.array(trunk, np.float32), np.array([4, 0, 0, 0, 0.5, 0, 30, 0, 0, 5, 2, 0], np.float32)


def _varied_starts(velocity: Array, acceleration: Array, rng: np.random.Generator) -> Array:
    """(b, 3, 3). Half are the dataset's; the rest have any speed that scaling can produce, and more acceleration."""
    count = len(velocity)
    varied = rng.random(count) < 0.5
    top_speed = 1.05 * reach.FASTEST * LIBRARY.radius_m / LIBRARY.duration_s
    starts = np.zeros((count, 3, 3))
    starts[:, 1, 0] = np.where(varied, rng.uniform(0, top_speed, count), np.linalg.norm(velocity, axis=1))
    starts[:, 2] = acceleration + varied[:, None] * rng.normal(0, 2.5, (count, 3))
    return starts


def _directions(count: int, rng: np.random.Generator) -> Array:
    """(count, 3): random unit vectors within the fan."""
    azimuth, elevation = rng.uniform(-_HALF_FAN_RAD, _HALF_FAN_RAD, (count, 2)).T
    return np.column_stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )


def _near_paths(starts: Array, directions: Array, count: int, rng: np.random.Generator) -> Array:
    """(b, count, 3): points scattered around random places on random primitives, most of them close by."""
    shape = (len(starts), count)
    ends = LIBRARY.radius_m * directions[rng.integers(len(directions), size=shape)]
    times_s = LIBRARY.duration_s * rng.uniform(-0.05, 0.9, shape).clip(0)
    spread_m = rng.choice([0.4, 1.0, 4.0], shape, p=[0.6, 0.25, 0.15])
    return closed_form.positions(starts, LIBRARY.duration_s, ends, times_s) + spread_m[..., None] * rng.normal(
        size=(*shape, 3)
    )

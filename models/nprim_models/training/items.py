"""Turns stored samples into arrays of fixed shape: the items of `nprim.Dataset`, and the batches of a `Recipe`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nprim_models.core.geometry import Array
from nprim_models.core.settings import parse
from nprim_models.planners.network_inputs import network_state
from nprim_models.planners.network_io import encode_cloud, end_state_of
from nprim_models.policies.metadata import DeclaredInput
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_models.training.batches import Samples
from nprim_models.training.dataset import SUCCESS

# The keys that are stored as they are given, apart from their types. Torch's losses want int64 for a class.
_COPIED = {
    "choice": np.int64,
    "clearance_m": np.float32,
    "feasible": bool,
    "episode": np.int64,
    "step": np.int64,
    "world_seed": np.int64,
    "tracks": np.float32,
}
_TAUGHT = {"policy_state": np.float32, "cost_s": np.float32}  # likewise, where the teacher labelled the samples


@dataclass(frozen=True)
class ItemEncoder:
    """Encodes samples for one declared input, with the sensor and the primitives of their dataset."""

    declared: DeclaredInput
    sensor: Sensor
    library: Library
    is_taught: bool = False

    @classmethod
    def of(cls, declared: DeclaredInput, collection: Mapping[str, Any], is_taught: bool = False) -> "ItemEncoder":
        """For a dataset that was collected with these settings."""
        sensor, library = collection["sensor"], collection["expert"]["library"]
        return cls(declared, parse(Sensor, sensor, "the dataset"), parse(Library, library, "the dataset"), is_taught)

    @property
    def keys(self) -> tuple[str, ...]:
        """The names of the arrays that `encode` returns, in order."""
        return self.declared.input, "state", "coefficients", "end_state", "succeeded", *self._copied

    @property
    def end_states(self) -> torch.Tensor:
        """(primitives, 3): where each primitive ends, as a share of the library's radius."""
        return torch.tensor(self.library.end_points_V / self.library.radius_m, dtype=torch.float32)

    def encode(self, samples: Samples, rows: Sequence[int] | Array) -> list[Array]:
        """One array for each key, with these rows of the samples along its first axis."""
        coefficients = samples.coefficients[rows]
        return [
            np.array([self._input(samples, row) for row in rows]),
            network_state(samples.velocity[rows], samples.acceleration[rows], samples.direction[rows]),
            coefficients[:, :3].reshape(-1, 9),
            end_state_of(coefficients, self.library),
            samples.outcome[rows] == SUCCESS,
            *(getattr(samples, name)[rows].astype(dtype) for name, dtype in self._copied.items()),
        ]

    @property
    def _copied(self) -> dict[str, Any]:
        return _COPIED | _TAUGHT if self.is_taught else _COPIED

    def _input(self, samples: Samples, row: int) -> Array:
        """The draw from a large cloud depends only on the sample, so an item is the same in any worker and order."""
        rng = np.random.default_rng((samples.episode[row], samples.step[row]))
        cloud, declared = samples.clouds[row].astype(np.float32), self.declared
        return encode_cloud(cloud, declared.input, declared.input_shape, self.sensor, self.library, rng)

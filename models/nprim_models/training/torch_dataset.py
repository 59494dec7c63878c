"""`nprim.Dataset`: a folder from `nprim collect`, as a PyTorch dataset."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from nprim_models.core.files import typed_path
from nprim_models.errors import InputError
from nprim_models.planners.network_io import InputKind
from nprim_models.policies.metadata import DeclaredInput
from nprim_models.training.batches import split_episodes
from nprim_models.training.dataset import DatasetIndex
from nprim_models.training.items import ItemEncoder
from nprim_models.training.random_access import ShardReader


class Dataset(data.Dataset[dict[str, Tensor]]):
    """The samples of a dataset, for a `DataLoader` with any shuffling and any number of workers.

    Opening it reads every shard once, to verify its checksums. After that a sample is read from disk when it is asked
    for, and memory holds 16 bytes for each. An item is a dict of tensors in frame V, whose x axis is the velocity's:

    - `points` (666, 3) or `range_image` (16, 24), whichever `input` names;
    - `state` (7,): the speed, the acceleration, and the unit direction to the goal;
    - `coefficients` (9,) and `end_state` (3,): the expert's primitive, as each of the outputs that a policy can have;
    - `choice`: the index of that primitive;
    - `clearance_m` and `feasible` (70,): each primitive's distance to the nearest point, up to 1 m, and whether it
      stays within the dynamic limits;
    - `episode`, `step` and `world_seed`: the sample's flight, its place in that flight, and its shard's seed;
    - `succeeded`: whether that flight reached its goal;
    - `tracks` (16, 9): the nearest tracked movers, as the Gymnasium environment gives them;
    - `cost_s` (183,) and `policy_state` (140,), unless the expert was the pilot: the teacher's cost of each primitive
      of the default policy, over that of the best, and that policy's state.

    Args:
        folder: A folder from `nprim.collect`.
        input: `points`, drawn at random or padded with 100 m; or `range_image`, each pixel's distance as a share of
            the sensor's range.
        input_shape: Another shape for that input: (count, 3) or (rows, columns).

    Attributes:
        sensor: The sensor that it was collected with.
        library: The primitives that the expert chose from.
        end_states: (70, 3): the end state of each of those primitives.
        episodes: The flight of each sample, as a NumPy array.
        outcomes: How each sample's flight ended, such as `success` or `collision`, as a NumPy array of strings.

    Raises:
        InputError: The folder is not a dataset, a shard is damaged, or an argument is wrong.
    """

    def __init__(
        self, folder: str | os.PathLike[str], input: InputKind = "points", input_shape: tuple[int, int] | None = None
    ) -> None:
        declared = DeclaredInput.declared("Dataset", input=input, input_shape=input_shape)
        self._index = DatasetIndex.open(typed_path(os.fspath(folder), Path()))
        self._encoder = ItemEncoder.of(declared, self._index.config, self._index.is_taught)
        self._shards = [ShardReader(path) for path in self._index.shards]
        self._first_samples = np.cumsum([0, *(len(shard.episodes) for shard in self._shards)])
        self.sensor, self.library = self._encoder.sensor, self._encoder.library
        self.end_states = self._encoder.end_states

    @property
    def episodes(self) -> np.ndarray:
        return np.concatenate([shard.episodes for shard in self._shards])

    @property
    def outcomes(self) -> np.ndarray:
        return np.concatenate([shard.outcomes() for shard in self._shards])

    def __len__(self) -> int:
        return self._index.samples

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        index = range(len(self))[index]  # raises IndexError, and counts a negative index from the end
        shard = int(self._first_samples.searchsorted(index, side="right")) - 1
        arrays = self._encoder.encode(self._shards[shard].read(index - self._first_samples[shard]), [0])
        return {key: torch.from_numpy(array[0, ...]) for key, array in zip(self._encoder.keys, arrays, strict=True)}

    def split(
        self, validation_share: float = 0.1, seed: int = 0
    ) -> tuple[data.Subset[dict[str, Tensor]], data.Subset[dict[str, Tensor]]]:
        """Split by flight. Steps of one flight are near copies, so a split by sample would flatter a model.

        Args:
            validation_share: The share of the flights to hold out.
            seed: Chooses them. With the same share and seed, `nprim.train` holds out the same flights.

        Returns:
            The training samples and the validation samples.
        """
        if not 0 < validation_share < 1:
            raise InputError(f"validation_share must be between 0 and 1, and is {validation_share}")
        is_held_out = np.isin(self.episodes, split_episodes(self._index, validation_share, seed)[1])
        training, validation = (np.flatnonzero(chosen).tolist() for chosen in (~is_held_out, is_held_out))
        return data.Subset(self, training), data.Subset(self, validation)

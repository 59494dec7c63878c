"""Streams batches from the shards, a block of shards at a time, so that memory does not grow with the dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nprim_models.errors import InputError
from nprim_models.geometry import Array
from nprim_models.learning.dataset import Dataset, open_shard
from nprim_models.learning.inputs import PADDING_M, downsample, network_state, perturb
from nprim_models.learning.recipes import Recipe

BLOCK_SAMPLES = 60_000  # about 300 MB of points, from some 600 flights


@dataclass(frozen=True)
class Batch:
    points: Array  # (b, m, 3) float32
    state: Array  # (b, 7) float32
    target: Array  # (b, 9) float32


def split_episodes(dataset: Dataset, recipe: Recipe) -> tuple[Array, Array]:
    """Training and validation episodes. Steps of one flight are near copies, so no flight is in both."""
    episodes = np.random.default_rng(recipe.seed).permutation(np.unique(np.concatenate(dataset.episodes)))
    if len(episodes) < 2:
        raise InputError(
            f"the dataset holds {len(episodes)} of the 2 flights that training needs; collect more samples"
        )
    held_out = min(max(1, round(recipe.validation_share * len(episodes))), len(episodes) - 1)
    return episodes[held_out:], episodes[:held_out]


def blocks(dataset: Dataset, rng: np.random.Generator) -> list[list[Path]]:
    """All shards, shuffled, in groups that fit in memory."""
    count = min(len(dataset.shards), -(-dataset.samples // BLOCK_SAMPLES))
    return [[dataset.shards[i] for i in group] for group in np.array_split(rng.permutation(len(dataset.shards)), count)]


def batches(
    block: Sequence[Path], episodes: Array, recipe: Recipe, rng: np.random.Generator, *, training: bool
) -> Iterator[Batch]:
    """The block's samples from these episodes, shuffled. Only training batches are thinned and noisy."""
    clouds, states, targets = _load(block, episodes)
    size = recipe.batch if training else recipe.validation_batch
    order = rng.permutation(len(clouds))
    for start in range(0, len(order), size):
        chosen = order[start : start + size]
        points = np.full((len(chosen), recipe.points, 3), PADDING_M, np.float32)
        for row, index in enumerate(chosen):
            cloud = clouds[index].astype(np.float32)
            cloud = augment(cloud, recipe, rng) if training else downsample(cloud, recipe.points, rng)
            points[row, : len(cloud)] = cloud
        state = perturb(states[chosen], recipe.state_noise, rng) if training else states[chosen]
        yield Batch(points, state, targets[chosen])


def augment(cloud: Array, recipe: Recipe, rng: np.random.Generator) -> Array:
    """The paper's pre-processing and domain randomisation, before padding."""
    share = rng.uniform(recipe.thinning_min_share, 1.0) if rng.random() < recipe.thinning_probability else 1.0
    return perturb(downsample(cloud, min(round(share * len(cloud)), recipe.points), rng), recipe.point_noise, rng)


def _load(block: Sequence[Path], episodes: Array) -> tuple[list[Array], Array, Array]:
    clouds, states, targets = [], [], []
    for shard in block:
        with open_shard(shard) as file:
            wanted = np.isin(file["episode"][:], episodes)
            states.append(network_state(file["velocity"][:], file["acceleration"][:], file["direction"][:])[wanted])
            targets.append(file["coefficients"][:][wanted, :3].reshape(-1, 9))
            if wanted.any():
                points, counts = file["points"][:], file["point_count"][:]
                clouds += [
                    points[end - count : end]
                    for end, count in zip(np.cumsum(counts)[wanted], counts[wanted], strict=True)
                ]
    return clouds, np.concatenate(states), np.concatenate(targets)

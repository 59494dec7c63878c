"""Streams a dataset a block of shards at a time, so that memory does not grow with its size."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.training.dataset import DatasetIndex, open_shard
from nprim_models.training.recipes import Recipe

BLOCK_SAMPLES = 60_000  # about 300 MB of points, from some 600 flights


@dataclass(frozen=True)
class Samples:
    velocity: Array  # (n, 3)
    acceleration: Array  # (n, 3)
    direction: Array  # (n, 3)
    coefficients: Array  # (n, 6, 3)
    world_seed: Array  # (n,)
    clouds: list[Array]  # n of (k, 3) float16


def split_episodes(dataset: DatasetIndex, recipe: Recipe) -> tuple[Array, Array]:
    """Training and validation episodes. Steps of one flight are near copies, so no flight is in both."""
    episodes = np.random.default_rng(recipe.seed).permutation(np.unique(np.concatenate(dataset.episodes)))
    if len(episodes) < 2:
        raise InputError(f"training needs 2 flights and the dataset holds {len(episodes)}; collect more samples")
    held_out = min(max(1, round(recipe.validation_share * len(episodes))), len(episodes) - 1)
    return episodes[held_out:], episodes[:held_out]


def blocks(dataset: DatasetIndex, rng: np.random.Generator) -> list[list[Path]]:
    """All shards, shuffled, in groups that fit in memory."""
    count = min(len(dataset.shards), -(-dataset.samples // BLOCK_SAMPLES))
    return [[dataset.shards[i] for i in group] for group in np.array_split(rng.permutation(len(dataset.shards)), count)]


def load(block: Sequence[Path], episodes: Array) -> Samples:
    """The block's samples from these episodes."""
    columns: dict[str, list[Array]] = {field.name: [] for field in fields(Samples) if field.name != "clouds"}
    clouds = []
    for shard in block:
        with open_shard(shard) as file:
            wanted = np.isin(file["episode"][:], episodes)
            for name, parts in columns.items():
                parts.append(file[name][:][wanted])
            if wanted.any():
                own = np.split(file["points"][:], np.cumsum(file["point_count"][:])[:-1])
                clouds += [own[index] for index in np.flatnonzero(wanted)]
    return Samples(**{name: np.concatenate(parts) for name, parts in columns.items()}, clouds=clouds)


def shuffled_batches(count: int, size: int, rng: np.random.Generator) -> list[Array]:
    order = rng.permutation(count)
    return [order[start : start + size] for start in range(0, count, size)]

"""Streams a dataset a block of shards at a time, so that memory does not grow with its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.training.dataset import DatasetIndex, open_shard

BLOCK_SAMPLES = 60_000  # held in memory at once: about 300 MB of points, from some 600 flights
# The shard's field behind each array of `Samples`.
COLUMNS = {
    **{name: name for name in ("velocity", "acceleration", "direction", "coefficients")},
    **{name: name for name in ("episode", "step", "world_seed")},
    **{name: f"labels/{name}" for name in ("choice", "clearance_m", "feasible")},
}


@dataclass(frozen=True)
class Taught:
    """The default policy's inputs for some samples, and the teacher's labels."""

    clouds: list[Array]  # n of (k, 3) float16
    state: Array  # (n, STATE_SIZE) float32
    tracks: Array  # (n, MAX_TRACKS, TRACK_WIDTH) float16; rows beyond the tracks are zero
    cost_s: Array  # (n, len(LATTICE)) float16


@dataclass(frozen=True)
class Samples:
    """Some samples of a dataset, as they are stored. docs/formats.md describes the fields."""

    velocity: Array  # (n, 3)
    acceleration: Array  # (n, 3)
    direction: Array  # (n, 3)
    coefficients: Array  # (n, 6, 3)
    episode: Array  # (n,)
    step: Array  # (n,)
    world_seed: Array  # (n,)
    choice: Array  # (n,)
    clearance_m: Array  # (n, primitives)
    feasible: Array  # (n, primitives)
    clouds: list[Array]  # n of (k, 3) float16
    taught: Taught | None = None  # only where the teacher labelled them


def split_episodes(dataset: DatasetIndex, validation_share: float, seed: int) -> tuple[Array, Array]:
    """The training and the validation episodes. Steps of one flight are near copies, so no flight is in both."""
    episodes = np.random.default_rng(seed).permutation(np.unique(np.concatenate(dataset.episodes)))
    if len(episodes) < 2:
        raise InputError(f"training needs 2 flights and the dataset holds {len(episodes)}; collect more samples")
    held_out = min(max(1, round(validation_share * len(episodes))), len(episodes) - 1)
    return episodes[held_out:], episodes[:held_out]


def blocks(dataset: DatasetIndex, rng: np.random.Generator) -> list[list[Path]]:
    """All shards, shuffled, in groups that fit in memory."""
    count = min(len(dataset.shards), -(-dataset.samples // BLOCK_SAMPLES))
    return [[dataset.shards[i] for i in group] for group in np.array_split(rng.permutation(len(dataset.shards)), count)]


def load(block: Sequence[Path], episodes: Array) -> Samples:
    """Read the samples of these episodes from a block of shards."""
    columns: dict[str, list[Array]] = {name: [] for name in COLUMNS}
    clouds = []
    for shard in block:
        with open_shard(shard) as file:
            wanted = np.isin(file["episode"][:], episodes)
            for name, parts in columns.items():
                parts.append(file[COLUMNS[name]][:][wanted])
            if wanted.any():
                own = np.split(file["points"][:], np.cumsum(file["point_count"][:])[:-1])
                clouds += [own[index] for index in np.flatnonzero(wanted)]
    return Samples(**{name: np.concatenate(parts) for name, parts in columns.items()}, clouds=clouds)


def shuffled_batches(count: int, size: int, rng: np.random.Generator) -> list[Array]:
    """The indices below `count`, shuffled, in batches of this size. The last may be smaller."""
    order = rng.permutation(count)
    return [order[start : start + size] for start in range(0, count, size)]

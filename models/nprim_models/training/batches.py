"""Streams a dataset a block of shards at a time, so that memory does not grow with its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError
from nprim_models.planners.demonstrator import STORED_TRACKS
from nprim_models.planners.track_inputs import TRACK_WIDTH
from nprim_models.primitives.velocity_changes import LATTICE, STATE_SIZE
from nprim_models.training.dataset import SUCCESS, DatasetIndex, open_shard

BLOCK_SAMPLES = 60_000  # held in memory at once: about 300 MB of points, from some 600 flights
# The shard's field behind each array of `Samples`.
COLUMNS = {
    **{name: name for name in ("velocity", "acceleration", "direction", "coefficients")},
    **{name: name for name in ("episode", "step", "world_seed")},
    **{name: f"labels/{name}" for name in ("choice", "clearance_m", "feasible")},
}
# Those that only some datasets have.
OPTIONAL_COLUMNS = {"outcome": "outcome", "tracks": "tracks", "policy_state": "policy/state", "cost_s": "labels/cost_s"}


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
    clouds: list[Array]  # n of (k, 3) float16; each is empty where `taught` is loaded in its place
    outcome: Array  # (n,) bytes
    tracks: Array  # (n, STORED_TRACKS, TRACK_WIDTH) float16
    policy_state: Array | None = None  # (n, STATE_SIZE), where the teacher labelled them
    cost_s: Array | None = None  # (n, len(LATTICE)), likewise
    taught: Taught | None = None  # likewise, and only for a recipe that `uses_teacher`


def implied_columns(count: int) -> dict[str, Array]:
    """What a shard means by storing none: that its flights succeeded, and that nothing moved in them."""
    return {"outcome": np.full(count, SUCCESS), "tracks": np.zeros((count, STORED_TRACKS, TRACK_WIDTH), np.float16)}


def split_episodes(dataset: DatasetIndex, validation_share: float, seed: int) -> tuple[Array, Array]:
    """The training and the validation episodes. Steps of one flight are near copies, so no flight is in both.

    Flights of several datasets that have the same number go together, since with one seed they also share a world.
    """
    episodes = np.random.default_rng(seed).permutation(np.unique(np.concatenate(dataset.episodes)))
    if len(episodes) < 2:
        raise InputError(f"training needs 2 flights and the dataset holds {len(episodes)}; collect more samples")
    held_out = min(max(1, round(validation_share * len(episodes))), len(episodes) - 1)
    return episodes[held_out:], episodes[:held_out]


def blocks(dataset: DatasetIndex, rng: np.random.Generator, uses_teacher: bool = False) -> list[list[Path]]:
    """All shards, shuffled, in groups that fit in memory.

    For a recipe that uses the teacher's labels, either all shards of a group have them or none does. The groups that
    have them come last, so that training ends on the better labels.
    """
    groups: list[list[Path]] = []
    for is_taught in (False, True):
        parts = [part for part in dataset.parts if (uses_teacher and part.is_taught) == is_taught]
        shards, samples = [shard for part in parts for shard in part.shards], sum(part.samples for part in parts)
        if count := min(len(shards), -(-samples // BLOCK_SAMPLES)):
            groups += [[shards[i] for i in group] for group in np.array_split(rng.permutation(len(shards)), count)]
    return groups


def load(block: Sequence[Path], episodes: Array, uses_teacher: bool = False) -> Samples:
    """Read the samples of these episodes from a block of shards, with only the kind of cloud that the recipe uses."""
    shards: list[dict[str, Array]] = []
    clouds: list[Array] = []
    for shard in block:
        with open_shard(shard) as file:
            wanted = np.isin(file["episode"][:], episodes)
            names = COLUMNS | {key: name for key, name in OPTIONAL_COLUMNS.items() if name in file}
            if is_taught := uses_teacher and "cost_s" in names:
                if (file["policy/state"].shape[1], file["labels/cost_s"].shape[1]) != (STATE_SIZE, len(LATTICE)):
                    raise InputError(f"{shard} was labelled for another release's policy; collect the dataset anew")
                names["policy_tracks"] = "policy/tracks"
            shards.append(implied_columns(wanted.sum()) | {key: file[name][:][wanted] for key, name in names.items()})
            clouds += _clouds(file["policy"] if is_taught else file, wanted)
    common = [key for key in shards[0] if all(key in columns for columns in shards)]
    joined: dict[str, Any] = {key: np.concatenate([columns[key] for columns in shards]) for key in common}
    if (tracks := joined.pop("policy_tracks", None)) is None:
        return Samples(**joined, clouds=clouds)
    taught = Taught(clouds, joined["policy_state"], tracks, joined["cost_s"])
    return Samples(**joined, clouds=[np.empty((0, 3), np.float16)] * len(clouds), taught=taught)


def _clouds(group: Any, wanted: Array) -> list[Array]:
    if not wanted.any():
        return []
    clouds = np.split(group["points"][:], np.cumsum(group["point_count"][:])[:-1])
    # A view would keep all of its shard's points in memory.
    return clouds if wanted.all() else [clouds[index].copy() for index in np.flatnonzero(wanted)]


def shuffled_batches(count: int, size: int, rng: np.random.Generator) -> list[Array]:
    """The indices below `count`, shuffled, in batches of this size. The last may be smaller."""
    order = rng.permutation(count)
    return [order[start : start + size] for start in range(0, count, size)]

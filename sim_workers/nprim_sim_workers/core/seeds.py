"""Random streams. Training, tuning and benchmark worlds never share one, whatever seeds the user picks."""

from typing import Literal, get_args

import numpy as np

Stream = Literal["training", "tuning", "benchmark"]
Purpose = Literal["world", "task", "planner", "conditions"]

WORLDS_PER_SEED = 1_000_000
MAX_SEED = 2**32 - 1


def world_seed(run_seed: int, index: int) -> int:
    """Runs with different `--seed` share no world."""
    return run_seed * WORLDS_PER_SEED + index


def generator(stream: Stream, purpose: Purpose, seed: int, task: int = 0) -> np.random.Generator:
    key = (get_args(Stream).index(stream), get_args(Purpose).index(purpose), task)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))

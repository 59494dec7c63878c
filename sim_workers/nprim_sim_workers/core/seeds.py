"""Random streams. Training, tuning and benchmark worlds never share one, whatever seeds the user picks."""

from typing import Literal, get_args

import numpy as np

Stream = Literal["training", "tuning", "benchmark"]
Purpose = Literal["world", "task", "planner", "conditions"]

WORLDS_PER_SEED = 1_000_000  # the most episodes of one run
MAX_SEED = 2**32 - 1  # so that a world's seed is exact in a spreadsheet's double precision


def world_seed(run_seed: int, index: int) -> int:
    """Runs with different `--seed` share no world."""
    return run_seed * WORLDS_PER_SEED + index


def generator(stream: Stream, purpose: Purpose, seed: int, task: int = 0) -> np.random.Generator:
    """The random numbers for one purpose in one world. No two purposes or streams share any."""
    key = (get_args(Stream).index(stream), get_args(Purpose).index(purpose), task)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))

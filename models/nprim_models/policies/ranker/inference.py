"""The default policy's fast path: compiled features, and the policy file's own weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.policies.fast_path import require_class
from nprim_models.policies.ranker.choice import NO_TRACK_ROWS, choose
from nprim_models.policies.ranker.perceptron import Perceptron
from nprim_models.policies.torchscript import run_module
from nprim_models.primitives.velocity_changes import SEEN, STATE_SIZE

_TEST_INPUTS = 8  # a few milliseconds each in TorchScript


class RankerInference:
    """Computes what `Ranker.forward` does."""

    def __init__(self, module: Any) -> None:
        require_class(module, "Ranker")
        self._costs_s, self._module = Perceptron(module.costs), module

    def __call__(self, points: Array, state: Array, tracks: Array = NO_TRACK_ROWS) -> Array:
        if len(state) != STATE_SIZE:  # no flight gives the short state of format 1
            return run_module(self._module, points, state, tracks)
        return choose(self._costs_s, points, state, tracks)

    def test_inputs(self, rng: np.random.Generator) -> Iterator[tuple[Array, ...]]:
        """Trunks and movers in open and cluttered scenes, at all speeds, with the goal from close by to far away."""
        for goal_m in np.geomspace(2, 200, _TEST_INPUTS):
            size = rng.uniform(1, 2)
            trunks = size * rng.uniform((1, -3, 0), (8, 3, 0), (rng.choice([0, 3, 6, 12]), 1, 3))
            points = trunks + rng.normal(0, (0.1, 0.1, 1.0), (len(trunks), 20, 3))
            motion = rng.uniform(0, 4), 0, 0, *rng.normal(0, 1.5, 3), *(goal_m * rng.normal((1, 0, 0), 0.3))
            aircraft = rng.choice([0, 0.2]), size, rng.uniform(0.05, 0.14), rng.uniform(0.3, 0.8)
            tracks = rng.uniform((1, 1, -4, -1, -1, -2, 0, 0.2, 0.4), (1, 8, 4, 1, 1, 2, 0, 0.4, 1), (rng.choice(3), 9))
            state = np.array(
                (*motion, 5 * size, 2 * size, *aircraft, *rng.uniform(2, 8, STATE_SIZE - SEEN)), np.float32
            )
            yield points.reshape(-1, 3).astype(np.float32), state, tracks.astype(np.float32)

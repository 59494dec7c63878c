"""The fast path of Npe2eNet: its own TorchScript, frozen, on a cloud without the repeated padding."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nprim_models.core.geometry import Array
from nprim_models.planners.network_inputs import PADDING_M, fit_cloud, network_state
from nprim_models.planners.network_io import DEFAULT_POINTS
from nprim_models.policies.fast_path import require_class
from nprim_models.policies.torchscript import run_module


class Npe2eNetInference:
    """The network takes a maximum over the points, so one padding point has the same effect as many."""

    def __init__(self, module: Any) -> None:
        require_class(module, "Npe2eNet")
        self._frozen = torch.jit.freeze(module)

    def __call__(self, points: Array, state: Array) -> Array:
        real_points = np.count_nonzero(points[..., 0] != PADDING_M, axis=1).max()
        return run_module(self._frozen, points[:, : real_points + 1], state)

    def test_inputs(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """A trunk ahead of an aircraft in flight, in clouds with much, little and no padding."""
        for count in (0, 5, 50, 300, 500, 600, 650, DEFAULT_POINTS):
            trunk = rng.uniform((1, -1, 0), (4, 1, 0)) + rng.normal(0, (0.1, 0.1, 1.0), (count, 3))
            state = network_state(rng.uniform(0, 4, 1), rng.normal(0, 1, 3), rng.normal((1, 0, 0), 0.3))
            yield fit_cloud(trunk, DEFAULT_POINTS, rng)[None], state[None]

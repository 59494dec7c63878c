"""Npe2eNet's forward pass, arranged for training on a CPU.

Max-pooling sends gradient to one point per channel. Those points are found without gradients, and only they are
run again with gradients. The result and its gradient are those of the plain forward pass.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.planners.network_inputs import PADDING_M
from nprim_models.policies.npe2enet.network import Npe2eNet

_CHUNK = 2048  # points at a time, so that activations stay in the cache


def search_dtype() -> torch.dtype:
    """The type to search for the maxima in: bfloat16 where the processor has it, which can only swap near ties."""
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def forward(network: Npe2eNet, points: Tensor, state: Tensor, dtype: torch.dtype) -> Tensor:
    """What `network(points, state)` gives."""
    distinct, cloud_of = _without_repeated_padding(points.numpy())
    winners = _winners(network, distinct, cloud_of, dtype)
    needed, rows = np.unique(winners, return_inverse=True)  # one point often wins several channels
    features = network.per_point(torch.from_numpy(distinct[needed]))
    return network.decide(features.gather(0, torch.from_numpy(rows.reshape(winners.shape))), state)


@torch.no_grad()
def _winners(network: Npe2eNet, distinct: Array, cloud_of: Array, dtype: torch.dtype) -> Array:
    """(b, channels): which point gives each cloud's maximum."""
    w1, b1, w2, b2, w3, _ = (value.to(dtype) for value in network.per_point.parameters())  # the bias changes no argmax
    best = np.full((cloud_of[-1] + 1, len(w3)), -np.inf, np.float32)
    winners = np.zeros(best.shape, np.int32)
    for start in range(0, len(cloud_of), _CHUNK):
        chunk = torch.from_numpy(distinct[start : start + _CHUNK]).to(dtype)
        features = functional.linear(functional.linear(functional.linear(chunk, w1, b1).relu_(), w2, b2).relu_(), w3)
        _keep_best(features.float().numpy(), cloud_of[start : start + _CHUNK], start, best, winners)
    return winners


@compiled
def _without_repeated_padding(points: Array) -> tuple[Array, Array]:
    """All clouds end to end, and each point's cloud. Zeros fill the last chunk, since torch is slow on a new shape."""
    total = points.shape[0] * points.shape[1]
    distinct, cloud_of = np.zeros((total + _CHUNK, 3), np.float32), np.empty(total, np.int32)
    count = 0
    for cloud in range(len(points)):
        for i in range(points.shape[1]):
            for axis in range(3):
                distinct[count, axis] = points[cloud, i, axis]
            cloud_of[count] = cloud
            count += 1
            if points[cloud, i, 0] == PADDING_M:
                break
    return distinct, cloud_of[:count]


@compiled
def _keep_best(features: Array, cloud_of: Array, start: int, best: Array, winners: Array) -> None:
    """Update each cloud's running maximum and its point, for the chunk that begins at `start`."""
    for i in range(len(cloud_of)):
        cloud, index = cloud_of[i], np.int32(start + i)
        for channel in range(features.shape[1]):
            feature, so_far = features[i, channel], best[cloud, channel]
            winners[cloud, channel] = max(winners[cloud, channel], index * (feature > so_far))
            best[cloud, channel] = max(so_far, feature)

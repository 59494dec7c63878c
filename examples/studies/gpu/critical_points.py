"""Finds the point that wins each channel of Npe2eNet's max-pooling, in one Triton kernel. It needs a GPU.

The activations never leave the registers. Half precision can only swap a winner for a near tie.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_CHANNELS = 64  # that the encoder gives for each point, after two hidden layers of 128
_BLOCK = 64  # points at a time; the clouds' width must be a multiple of it


def critical_points(per_point: nn.Module, points: Tensor, lengths: Tensor) -> Tensor:
    """The index of each channel's winner, as (clouds, 64).

    Args:
        per_point: The stacked encoders. Each takes an equal share of the clouds, in order.
        points: (clouds, width, 3).
        lengths: (clouds,). Beyond its length, a cloud only repeats earlier points.
    """
    *weights, last_bias = per_point.parameters()  # the last bias moves no maximum
    clouds, width, _ = points.shape
    winners = torch.empty((clouds, _CHANNELS), dtype=torch.int64, device=points.device)
    _search[(clouds,)](points.contiguous(), lengths, *weights, winners, width, clouds // len(last_bias), _BLOCK)
    return winners


@triton.jit
def _search(
    points, lengths, w1, b1, w2, b2, w3, winners, width, batch, BLOCK: tl.constexpr
):  # Triton reads annotations
    cloud = tl.program_id(0)
    network = cloud // batch
    # A matrix product needs 16 columns, so the three axes are padded with zeros.
    axes, hidden, channels, rows = tl.arange(0, 16), tl.arange(0, 128), tl.arange(0, 64), tl.arange(0, BLOCK)
    first = tl.load(w1 + network * 128 * 3 + hidden[None, :] * 3 + axes[:, None], axes[:, None] < 3, 0.0)
    second = tl.load(w2 + network * 128 * 128 + hidden[None, :] * 128 + hidden[:, None])
    third = tl.load(w3 + network * 64 * 128 + channels[None, :] * 128 + hidden[:, None])
    first, second, third = first.to(tl.float16), second.to(tl.float16), third.to(tl.float16)
    first_bias, second_bias = tl.load(b1 + network * 128 + hidden), tl.load(b2 + network * 128 + hidden)
    best = tl.full((BLOCK, 64), float("-inf"), tl.float32)
    best_start = tl.zeros((BLOCK, 64), tl.int32)
    for start in range(0, tl.load(lengths + cloud), BLOCK):
        x = tl.load(points + (cloud * width + start + rows[:, None]) * 3 + axes[None, :], axes[None, :] < 3, 0.0)
        h = tl.maximum(tl.dot(x.to(tl.float16), first) + first_bias[None, :], 0.0)
        g = tl.maximum(tl.dot(h.to(tl.float16), second) + second_bias[None, :], 0.0)
        features = tl.dot(g.to(tl.float16), third)
        best_start = tl.where(features > best, start, best_start)
        best = tl.maximum(features, best)
    is_best = best == tl.max(best, 0)[None, :]
    tl.store(winners + cloud * 64 + channels, tl.max(tl.where(is_best, best_start + rows[:, None], 0), 0))

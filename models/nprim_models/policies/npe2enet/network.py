"""The paper's network (its section IV-B2)."""

import torch
from torch import Tensor, nn

from nprim_models.policies.mlp import mlp

STATE_SIZE = 7  # the speed, the acceleration and the direction to the goal


class Npe2eNet(nn.Module):
    """A PointNet encoder of the cloud, fused with the state, which regresses a primitive's coefficients."""

    def __init__(self) -> None:
        super().__init__()
        self.per_point = mlp(3, 128, 128, 64)
        self.refine = mlp(64, 64, 32)
        self.fuse = mlp(32 + STATE_SIZE, 256, 512, 256)
        self.head = mlp(256, 128, 128, 9)

    def forward(self, points: Tensor, state: Tensor) -> Tensor:
        """(b, m, 3) and (b, 7) give (b, 9): the x, y and z coefficients of t^5, then t^4, then t^3."""
        return self.decide(self.per_point(points).amax(dim=1), state)

    def decide(self, descriptor: Tensor, state: Tensor) -> Tensor:
        """The layers after the max-pooling over points."""
        return self.head(torch.relu(self.fuse(torch.cat([self.refine(descriptor), state], dim=1))))

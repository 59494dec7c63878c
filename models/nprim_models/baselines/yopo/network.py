"""A residual network reduces the image to 3 x 5 cells, and a head gives each an end state and a score."""

import math

import torch
from torch import Tensor, nn

# These are the authors' values. The anchors' directions are in the order of the image's cells.
_YAWS_DEG = (36.0, 18.0, 0.0, -18.0, -36.0)
_PITCHES_DEG = (20.0, 0.0, -20.0)
_FEATURES = 64  # channels of each cell
_HIDDEN = 256  # units in each layer of the head


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(True), _convolution(outputs, outputs, 3, 1)
        )
        self.shortcut = _convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.path(features) + self.shortcut(features))


def _direction(yaw: Tensor, pitch: Tensor) -> Tensor:
    return torch.stack([pitch.cos() * yaw.cos(), pitch.cos() * yaw.sin(), pitch.sin()], dim=-1)


class YopoNet(nn.Module):
    """With a width of 64 and two blocks to a stage, the backbone is the authors' ResNet-18."""

    angles: Tensor
    R_SC: Tensor

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [_convolution(1, width, 7, 2), nn.ReLU(True)]
        for inputs, outputs in ((1, 1), (1, 2), (2, 4), (4, 8)):
            layers.append(_Block(inputs * width, outputs * width, 2))
            layers += [_Block(outputs * width, outputs * width, 1) for _ in range(blocks - 1)]
        self.backbone = nn.Sequential(*layers, nn.Conv2d(8 * width, _FEATURES, 1, bias=False))
        self.backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.head = nn.Sequential(
            nn.Linear(9 + _FEATURES, _HIDDEN),
            nn.ReLU(True),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(True),
            nn.Linear(_HIDDEN, 10),
        )
        pitch, yaw = torch.cartesian_prod(torch.tensor(_PITCHES_DEG), torch.tensor(_YAWS_DEG)).deg2rad().T
        ahead, left = _direction(yaw, pitch), _direction(yaw + math.pi / 2, 0 * pitch)
        self.register_buffer("angles", torch.stack([yaw, pitch], dim=-1))
        self.register_buffer("R_SC", torch.stack([ahead, left, torch.linalg.cross(ahead, left)], dim=-1))

    def forward(self, images: Tensor, states: Tensor) -> Tensor:
        """Images (b, 96, 160), and states (b, s, 9) to try in each, into (b, s, 15, 10).

        The ten are the end's position over the reach, its velocity and acceleration in the state's units, and the cost.
        """
        return self.decode(self.offsets(images, states))

    def offsets(self, images: Tensor, states: Tensor) -> Tensor:
        in_cells = (states.unflatten(-1, (3, 3))[:, :, None] @ self.R_SC).flatten(-2)
        cells = self.backbone(images[:, None]).flatten(2).transpose(1, 2)[:, None].expand(-1, states.shape[1], -1, -1)
        return self.head(torch.cat([in_cells, cells], dim=-1))

    def decode(self, outputs: Tensor) -> Tensor:
        offsets = outputs[..., :9].tanh()
        angles = self.angles + math.radians(15.0) * offsets[..., :2]
        position = (1 + offsets[..., 2:3]) / 2 * _direction(angles[..., 0], angles[..., 1])
        rates = offsets[..., 3:].unflatten(-1, (2, 3)) @ self.R_SC.transpose(1, 2)
        return torch.cat([position, rates.flatten(-2), outputs[..., 9:]], dim=-1)

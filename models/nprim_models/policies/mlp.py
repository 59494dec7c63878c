"""The multilayer perceptron that the built-in networks are made of."""

from itertools import pairwise

from torch import nn


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, with a ReLU between layers and none after the last."""
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])

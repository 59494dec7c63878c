"""A perceptron in SIMD code. Unlike a BLAS, it starts no threads, and gives the same result on every processor."""

from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_models.core.simd import SIMD_WIDTH, aligned, fma, load, maximum, save

_ROWS = 6  # of the input at a time: their sums fill twelve of the sixteen registers that AVX2 has


class Perceptron:
    """The weights of a TorchScript `Sequential` as `mlp` builds it, with one output. Any other raises ValueError."""

    def __init__(self, sequence: Any) -> None:
        classes = [layer.original_name for layer in sequence.children()]
        if classes != ["Linear", "ReLU"] * (len(classes) // 2) + ["Linear"]:
            raise ValueError("the layers are not Linear and ReLU in turn")
        parameters, self._layers = [np.asarray(parameter.data) for parameter in sequence.parameters()], []
        for weights, biases in zip(parameters[::2], parameters[1::2], strict=True):
            layer = aligned(weights.shape[1] + 1, len(biases))
            layer[:] = 0
            layer[:, : len(biases)] = np.vstack([weights.T, biases])
            self._layers.append(layer)

    def __call__(self, values: Array) -> Array:
        """Rows of inputs (n, inputs) give (n,)."""
        for layer in self._layers:
            values = _applied(layer, values, -np.inf if layer is self._layers[-1] else 0.0)
        return values[:, 0]


@compiled
def _applied(layer: Array, values: Array, floor: float) -> Array:
    """`layer` has a row for each input, and then the biases."""
    inputs, last = len(layer) - 1, len(values) - 1
    assert values.shape[1] >= inputs
    outputs = aligned(len(values) + _ROWS, layer.shape[1])
    for row in range(0, len(values), _ROWS):
        i, j, k = np.uint64(row), np.uint64(min(row + 1, last)), np.uint64(min(row + 2, last))
        p, q, r = np.uint64(min(row + 3, last)), np.uint64(min(row + 4, last)), np.uint64(min(row + 5, last))
        for column in range(0, layer.shape[1], SIMD_WIDTH):
            a = b = c = d = e = f = load(layer, (inputs, column))
            for unit in range(inputs):
                weights, n = load(layer, (unit, column)), np.uint64(unit)
                a, b = fma(values[i, n], weights, a), fma(values[j, n], weights, b)
                c, d = fma(values[k, n], weights, c), fma(values[p, n], weights, d)
                e, f = fma(values[q, n], weights, e), fma(values[r, n], weights, f)
            for offset, sums in enumerate((a, b, c, d, e, f)):
                save(outputs, (row + offset, column), maximum(floor, sums))
    return outputs[: len(values)]

"""A perceptron in SIMD code. Unlike a BLAS, it starts no threads, and gives the same result on every processor."""

from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, aligned, fma, load, maximum, save

_ROWS = 4  # of the input at a time,
_COLUMNS = 2 * SIMD_WIDTH  # and of the output: their sums stay in registers


class Perceptron:
    """The weights of a TorchScript `Sequential` as `mlp` builds it, with one output. Any other raises ValueError."""

    def __init__(self, sequence: Any) -> None:
        classes = [layer.original_name for layer in sequence.children()]
        if classes != ["Linear", "ReLU"] * (len(classes) // 2) + ["Linear"]:
            raise ValueError("the layers are not Linear and ReLU in turn")
        parameters, self._layers = [np.asarray(parameter.data) for parameter in sequence.parameters()], []
        for weights, biases in zip(parameters[::2], parameters[1::2], strict=True):
            layer = aligned(weights.shape[1] + 1, -(-len(biases) // _COLUMNS) * _COLUMNS)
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
        i, j, k = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        for column in range(0, layer.shape[1], _COLUMNS):
            a = b = c = d = _pair(layer, inputs, column)
            for n in range(inputs):
                weights, unit = _pair(layer, n, column), np.uint64(n)
                a, b = _added(a, values[np.uint64(row), unit], weights), _added(b, values[np.uint64(i), unit], weights)
                c, d = _added(c, values[np.uint64(j), unit], weights), _added(d, values[np.uint64(k), unit], weights)
            _store(outputs, row, column, a, floor)
            _store(outputs, row + 1, column, b, floor)
            _store(outputs, row + 2, column, c, floor)
            _store(outputs, row + 3, column, d, floor)
    return outputs[: len(values)]


@inlined
def _pair(layer: Array, row: int, column: int) -> SimdVector:
    return load(layer, (row, column)), load(layer, (row, column + SIMD_WIDTH))


@inlined
def _added(sums: SimdVector, value: float, weights: SimdVector) -> SimdVector:
    return fma(value, weights[0], sums[0]), fma(value, weights[1], sums[1])


@inlined
def _store(outputs: Array, row: int, column: int, sums: SimdVector, floor: float) -> None:
    save(outputs, (row, column), maximum(floor, sums[0]))
    save(outputs, (row, column + SIMD_WIDTH), maximum(floor, sums[1]))

"""A perceptron's layers in compiled code, which is several times quicker than torch at the sizes that we fly."""

from typing import Any, NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, bits, broadcast, fma, load, maximum, save

TILE = 3 * SIMD_WIDTH  # points at a time
_OUTPUTS = 4  # at a time; with the tile, that keeps twelve sums in registers


class Layers(NamedTuple):
    """As `mlp` makes them: a ReLU follows all but the last."""

    widths: Array  # of the input, and of each layer's output
    weights: Array  # float32: for each layer in turn, a row of biases and then a row for each input

    @classmethod
    def of(cls, sequence: Any) -> "Layers":
        parameters = [parameter.detach().numpy() for parameter in sequence.parameters()]
        matrices = [np.vstack([bias, weight.T]) for weight, bias in zip(parameters[::2], parameters[1::2], strict=True)]
        widths = [len(matrices[0]) - 1, *(matrix.shape[1] for matrix in matrices)]
        return cls(np.array(widths), np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float32))

    @property
    def can_tile(self) -> bool:
        return not (self.widths[1:] % _OUTPUTS).any()


@compiled
def apply_to_one(layers: Layers, values: Array) -> Array:
    assert len(values) == layers.widths[0]
    first = 0
    for layer, outputs in enumerate(layers.widths[1:]):
        sums = layers.weights[first : first + outputs].copy()
        for value in values:
            first += outputs
            if not (layer and value <= 0):  # the ReLU, which also spares reading most of the weights
                row = layers.weights[first : first + outputs]
                for output in range(len(row)):
                    sums[output] += value * row[output]
        first, values = first + outputs, sums
    return values


@compiled
def apply_to_tile(layers: Layers, values: Array, spare: Array) -> Array:
    """Both are (widest, TILE), and are overwritten. The inputs are the first rows of `values`."""
    first, widths, count = 0, layers.widths, layers.widths[0]
    live, next_live = np.arange(len(values)).astype(np.uint32), np.empty(len(values), np.uint32)
    for layer in range(1, len(widths)):
        size = (widths[layer - 1] + 1) * widths[layer]
        matrix = layers.weights[first : first + size].reshape(-1, widths[layer])
        count = _apply(matrix, values, live[:count], spare, next_live, 0.0 if layer < len(widths) - 1 else -np.inf)
        first, values, spare, live, next_live = first + size, spare, values, next_live, live
    return values


@compiled
def _apply(matrix: Array, inputs: Array, live: Array, outputs: Array, next_live: Array, lowest: float) -> int:
    """Only the live rows are not all zero. Points that lie close together leave about a third of them dead."""
    count = 0
    for group in range(matrix.shape[1] // _OUTPUTS):
        o = _OUTPUTS * group
        a, b = _filled(matrix[0, o]), _filled(matrix[0, o + 1])
        c, d = _filled(matrix[0, o + 2]), _filled(matrix[0, o + 3])
        for i in live:
            x = load(inputs, (i, 0)), load(inputs, (i, SIMD_WIDTH)), load(inputs, (i, 2 * SIMD_WIDTH))
            a, b = _plus(a, matrix[i + 1, o], x), _plus(b, matrix[i + 1, o + 1], x)
            c, d = _plus(c, matrix[i + 1, o + 2], x), _plus(d, matrix[i + 1, o + 3], x)
        count = _keep(a, lowest, outputs, o, next_live, count)
        count = _keep(b, lowest, outputs, o + 1, next_live, count)
        count = _keep(c, lowest, outputs, o + 2, next_live, count)
        count = _keep(d, lowest, outputs, o + 3, next_live, count)
    return count


@inlined
def _keep(sums: SimdVector, lowest: float, outputs: Array, row: int, live: Array, count: int) -> int:
    save(outputs, (row, 0), maximum(lowest, sums[0]))
    save(outputs, (row, SIMD_WIDTH), maximum(lowest, sums[1]))
    save(outputs, (row, 2 * SIMD_WIDTH), maximum(lowest, sums[2]))
    live[np.uint32(count)] = row
    return count + (bits(maximum(maximum(sums[0], sums[1]), sums[2]) > 0) != 0)


@inlined
def _filled(number: float) -> SimdVector:
    return broadcast(number), broadcast(number), broadcast(number)


@inlined
def _plus(sums: SimdVector, weight: float, x: SimdVector) -> SimdVector:
    return fma(weight, x[0], sums[0]), fma(weight, x[1], sums[1]), fma(weight, x[2], sums[2])

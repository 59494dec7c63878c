"""A multilayer perceptron in compiled SIMD code, applied to a tile of points at a time."""

from typing import Any, NamedTuple

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, bits, broadcast, fma, load, maximum, save

TILE = 3 * SIMD_WIDTH  # points at a time: three SIMD vectors
_OUTPUTS = 4  # output units at a time: with three vectors of points, twelve sums stay in registers


class Layers(NamedTuple):
    """The weights of a perceptron as `mlp` builds it, with a ReLU after every layer but the last."""

    widths: Array  # of the input, and of each layer's output
    weights: Array  # float32: for each layer in turn, a row of biases and then a row for each input

    @classmethod
    def of(cls, sequence: Any) -> "Layers":
        """From a TorchScript `Sequential`. Raise ValueError unless `apply_to_tile` can compute it."""
        classes = [layer.original_name for layer in sequence.children()]
        if classes != ["Linear", "ReLU"] * (len(classes) // 2) + ["Linear"]:
            raise ValueError("the layers are not Linear and ReLU in turn")
        parameters = [parameter.detach().numpy() for parameter in sequence.parameters()]
        matrices = [np.vstack([bias, weight.T]) for weight, bias in zip(parameters[::2], parameters[1::2], strict=True)]
        widths = [len(matrices[0]) - 1, *(matrix.shape[1] for matrix in matrices)]
        if any(width % _OUTPUTS for width in widths[1:]):
            raise ValueError(f"a width is not a multiple of {_OUTPUTS}")
        return cls(np.array(widths), np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float32))


@compiled
def apply_to_tile(layers: Layers, values: Array, spare: Array) -> Array:
    """Apply all layers to a tile, and return the buffer whose first rows hold the outputs.

    Both buffers are (widest layer, TILE) and are overwritten. The inputs are the first rows of `values`.
    """
    first, widths, count = 0, layers.widths, layers.widths[0]
    active, next_active = np.arange(len(values)).astype(np.uint32), np.empty(len(values), np.uint32)
    for layer in range(1, len(widths)):
        size = (widths[layer - 1] + 1) * widths[layer]
        matrix = layers.weights[first : first + size].reshape(-1, widths[layer])
        count = _apply(matrix, values, active[:count], spare, next_active, 0.0 if layer < len(widths) - 1 else -np.inf)
        first, values, spare, active, next_active = first + size, spare, values, next_active, active
    return values


@compiled
def _apply(matrix: Array, inputs: Array, active: Array, outputs: Array, next_active: Array, floor: float) -> int:
    """Apply one layer, list its active units in `next_active`, and return their number.

    A unit that is zero for the whole tile is skipped by the next layer. For nearby points that is about a third.
    """
    count = 0
    for group in range(matrix.shape[1] // _OUTPUTS):
        o = _OUTPUTS * group
        a, b = _filled(matrix[0, o]), _filled(matrix[0, o + 1])
        c, d = _filled(matrix[0, o + 2]), _filled(matrix[0, o + 3])
        for i in active:
            x = load(inputs, (i, 0)), load(inputs, (i, SIMD_WIDTH)), load(inputs, (i, 2 * SIMD_WIDTH))
            a, b = _accumulate(a, matrix[i + 1, o], x), _accumulate(b, matrix[i + 1, o + 1], x)
            c, d = _accumulate(c, matrix[i + 1, o + 2], x), _accumulate(d, matrix[i + 1, o + 3], x)
        count = _store_unit(a, floor, outputs, o, next_active, count)
        count = _store_unit(b, floor, outputs, o + 1, next_active, count)
        count = _store_unit(c, floor, outputs, o + 2, next_active, count)
        count = _store_unit(d, floor, outputs, o + 3, next_active, count)
    return count


@inlined
def _store_unit(sums: SimdVector, floor: float, outputs: Array, row: int, active: Array, count: int) -> int:
    save(outputs, (row, 0), maximum(floor, sums[0]))
    save(outputs, (row, SIMD_WIDTH), maximum(floor, sums[1]))
    save(outputs, (row, 2 * SIMD_WIDTH), maximum(floor, sums[2]))
    active[np.uint32(count)] = row
    return count + (bits(maximum(maximum(sums[0], sums[1]), sums[2]) > 0) != 0)


@inlined
def _filled(number: float) -> SimdVector:
    return broadcast(number), broadcast(number), broadcast(number)


@inlined
def _accumulate(sums: SimdVector, weight: float, x: SimdVector) -> SimdVector:
    return fma(weight, x[0], sums[0]), fma(weight, x[1], sums[1]), fma(weight, x[2], sums[2])

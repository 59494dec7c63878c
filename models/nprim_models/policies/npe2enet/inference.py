"""`Npe2eNet.forward` in compiled code, from a policy file's own weights."""

from typing import Any

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, row_of
from nprim_models.core.simd import SIMD_WIDTH, aligned, load, maximum, save
from nprim_models.planners.network_inputs import PADDING_M
from nprim_models.policies.compiled_layers import TILE, Layers, apply_to_one, apply_to_tile

_CELLS, _NEAR_M = 512, 40.0  # a grid of 2 x 1 x 1 m cells, which repeats


class Npe2eNetInference:
    def __init__(self, module: Any) -> None:
        self.layers = Layers.of(module.per_point)
        self._rest = Layers.of(module.refine), Layers.of(module.fuse), Layers.of(module.head)

    def __call__(self, points: Array, state: Array) -> Array:
        return _forward(points, state, self.layers, *self._rest)


@compiled
def _forward(points: Array, state: Array, per_point: Layers, refine: Layers, fuse: Layers, head: Layers) -> Array:
    assert points.shape[1] > 0 and points.shape[2] == per_point.widths[0] == 3 and len(state) == len(points)
    outputs = np.empty((len(points), head.widths[-1]), np.float32)
    for row in range(len(points)):
        descriptor = apply_to_one(refine, _pooled(per_point, points[row]))
        fused = apply_to_one(fuse, np.concatenate((descriptor, state[row])))
        for column, output in enumerate(apply_to_one(head, np.maximum(fused, np.float32(0)))):
            outputs[row, column] = output
    return outputs


@compiled
def _pooled(layers: Layers, cloud: Array) -> Array:
    count = len(cloud)
    while count > 1 and cloud[count - 2, 0] == cloud[count - 1, 0] == PADDING_M:
        count -= 1  # a repeated point moves no maximum
    order = _by_cell(cloud[:count])
    widest, channels = layers.widths.max(), layers.widths[-1]
    values, spare, best = aligned(widest, TILE), aligned(widest, TILE), aligned(channels, SIMD_WIDTH)
    best[:] = -np.inf
    for first in range(0, count, TILE):
        for i, axis in np.ndindex(TILE, 3):
            values[axis, i] = cloud[order[min(first + i, count - 1)], axis]
        features = apply_to_tile(layers, values, spare)
        for channel, part in np.ndindex(channels, TILE // SIMD_WIDTH):
            save(best, (channel, 0), maximum(load(best, (channel, 0)), load(features, (channel, part * SIMD_WIDTH))))
    return np.array([best[channel].max() for channel in range(channels)])


@compiled
def _by_cell(cloud: Array) -> Array:
    """An order that puts neighbours in one tile, where they leave the same units dead. The maximum is the same."""
    cells, starts = np.zeros(len(cloud), np.uint32), np.zeros(_CELLS + 1, np.uint32)
    for i in range(len(cloud)):
        x, y, z = row_of(cloud, i)
        if abs(x) + abs(y) + abs(z) < _NEAR_M:
            cells[i] = (32 * int(y + _NEAR_M) + 8 * (int(x + _NEAR_M) // 2 % 4) + int(z + _NEAR_M) % 8) % _CELLS
        starts[cells[i] + 1] += 1
    order, filled = np.empty(len(cloud), np.uint32), starts.cumsum()
    for i, cell in enumerate(cells):
        order[filled[cell]] = i
        filled[cell] += 1
    return order

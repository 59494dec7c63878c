"""Shows planners the movers' newest returns along with the map, without storing them in it.

A planner that ignores the tracks then still sees each mover where it is now, and no trail.
"""

import numpy as np

from nprim_flight.mapping.cells import CELL_M
from nprim_models.core.blocks import BRICK_M, EVIDENCE, Blocks, local
from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, plus, rotate, row_of
from nprim_models.core.simd import SIMD_WIDTH

_SIDE = round(BRICK_M / CELL_M)  # cells along a brick
_SPAN = 1 << 16  # bricks along an axis that a key tells apart, which is far more than a scan reaches


@compiled
def with_returns(blocks: Blocks, pose: Array, believed_S: Array, stored_S: Array, evidence: float) -> int:
    """Put returns into the blocks beyond `blocks.used`, one for each cell, and return the number that is then in use.

    No index leads to those blocks, and the map clears each before it takes it.

    Args:
        blocks: The map.
        pose: (4, 3) The sensor's pose.
        believed_S: (3, n) The returns of the last scan.
        stored_S: The same, with NaN for those that were kept out of the map. Only those are put in.
        evidence: What each is given.
    """
    axes, sensor = (row_of(pose, 0), row_of(pose, 1), row_of(pose, 2)), local(blocks, pose[3])
    withheld = np.flatnonzero(np.isnan(stored_S[0]) & ~np.isnan(believed_S[0]))
    points, keys = np.empty((len(withheld), 3)), np.empty(len(withheld), np.int64)
    for k, i in enumerate(withheld):
        point, brick, cell = plus(sensor, 1.0, rotate(axes, row_of(believed_S.T, int(i)))), 0, 0
        for axis in range(3):
            points[k, axis], whole = point[axis], int(np.floor(point[axis] / CELL_M))
            brick, cell = brick * _SPAN + whole // _SIDE % _SPAN, cell * _SIDE + whole % _SIDE
        keys[k] = brick * _SIDE**3 + cell

    used, slot, last = blocks.used, SIMD_WIDTH, -1
    for k in np.argsort(keys):
        if keys[k] == last:
            continue
        if slot == SIMD_WIDTH or keys[k] // _SIDE**3 != last // _SIDE**3:
            if used == len(blocks.points):
                break
            blocks.points[used, :, :], slot, used = 0, 0, used + 1
            for axis in range(3):
                blocks.centres[axis, used - 1] = (np.floor(points[k, axis] / CELL_M) // _SIDE + 0.5) * BRICK_M
        for axis in range(3):
            blocks.points[used - 1, axis, slot] = points[k, axis]
        blocks.points[used - 1, EVIDENCE, slot], slot, last = evidence, slot + 1, keys[k]
    return used

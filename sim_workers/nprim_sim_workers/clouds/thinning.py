"""From points to the cells that hold them, at a size that suits the scan, and without its stray points."""

from itertools import product

import numpy as np

from nprim_models.geometry import Array

_CELLS_M = (0.1, 0.2, 0.4, 0.8, 1.6)
_BITS = 21
_MIDDLE = 1 << _BITS - 1  # points over 100 km from the median are stray in any case
_LEAST_COMPANY = 4  # a stray cell has fewer cells than this in the 27 blocks round it, each four cells wide


def _keys(cells: Array) -> Array:
    return cells[..., 0] << 2 * _BITS | cells[..., 1] << _BITS | cells[..., 2]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """With their counts. It sorts in place."""
    keys.sort()
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[firsts], np.diff(firsts, append=len(keys))


def _coarser(keys: Array, halvings: int) -> Array:
    return keys >> halvings & int(_keys(np.full(3, (1 << _BITS - halvings) - 1)))


def occupied_cells(points: Array) -> tuple[Array, float]:
    """(n, 3) cells, counted from the points' own origin, and their size in metres."""
    centre = np.round(np.median(points[:: 1 + len(points) // 10_000], axis=0) / _CELLS_M[-1]).astype(int) * 16
    parts = []
    for first in range(0, len(points), 2**20):
        cells = np.floor(points[first : first + 2**20] / _CELLS_M[0]) + (_MIDDLE - centre)
        parts.append(_keys(cells[(np.abs(cells - _MIDDLE) < _MIDDLE - 64).all(axis=1)].astype(np.int64)))
    keys = np.concatenate(parts)
    del parts
    for halvings in range(len(_CELLS_M)):
        keys = _distinct(_coarser(keys, 1) if halvings else keys)[0]
        blocks, counts = _distinct(_coarser(keys, 2))
        if counts[counts > 1].sum() >= len(keys) / 3:  # many have a neighbour, so surfaces can be closed
            break
    keys = keys[~np.isin(_coarser(keys, 2), _lonely(blocks, counts))]
    cells = np.empty((len(keys), 3), np.int32)
    for axis in range(3):
        cells[:, axis] = (keys >> (2 - axis) * _BITS & (1 << _BITS) - 1) + ((centre[axis] - _MIDDLE) >> halvings)
    return cells, _CELLS_M[halvings]


def _lonely(blocks: Array, counts: Array) -> Array:
    thin = blocks[counts < _LEAST_COMPANY]
    company = np.zeros(len(thin), int)
    for x, y, z in product((-1, 0, 1), repeat=3):
        wanted = thin + (x << 2 * _BITS) + (y << _BITS) + z
        found = np.searchsorted(blocks, wanted).clip(max=len(blocks) - 1)
        company += counts[found] * (blocks[found] == wanted)
    return thin[company < _LEAST_COMPANY]

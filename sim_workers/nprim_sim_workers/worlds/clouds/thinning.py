"""From points to the cells that hold them, at a size that suits the scan, and without its stray points."""

from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from nprim_models.core.geometry import Array

_CELLS_M = (0.1, 0.2, 0.4, 0.8, 1.6)
_BITS = 21
_MASK = (1 << _BITS) - 1
_MIDDLE = 1 << (_BITS - 1)  # points over 100 km from the median are stray in any case
# Blocks are four cells wide, and a cell's company is the number of cells in the 27 blocks round it.
THIN_BLOCK, _MIN_COMPANY, _SOME_COMPANY = 6, 4, 12
_LINK, _SHORTEST_CHAIN = 6.2, 6
_MAX_THIN = 1_500_000  # cells in thin blocks; more would take minutes to join up


def _keys(cells: Array) -> Array:
    return cells[..., 0] << 2 * _BITS | cells[..., 1] << _BITS | cells[..., 2]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """With their counts. Unlike `np.unique` it sorts in place, which spares a copy of a large scan."""
    keys.sort()
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[firsts], np.diff(firsts, append=len(keys))


def _coarser(keys: Array, halvings: int) -> Array:
    return (keys >> halvings) & int(_keys(np.full(3, _MASK >> halvings)))


def _cells(keys: Array) -> Array:
    cells = np.empty((len(keys), 3), np.int32)
    for axis in range(3):
        cells[:, axis] = (keys >> ((2 - axis) * _BITS)) & _MASK
    return cells


def occupied_cells(points: Array) -> tuple[Array, float]:
    """(n, 3) cells, counted from the points' own origin, and their size in metres."""
    sample = points[:: 1 + len(points) // 10_000]
    middle = sample[np.abs(sample - np.median(sample, axis=0)).sum(axis=1).argmin()]
    centre, parts = np.round(middle / _CELLS_M[-1]).astype(int) * 2 ** (len(_CELLS_M) - 1), []
    for first in range(0, len(points), 2**20):
        cells = np.floor(points[first : first + 2**20] / _CELLS_M[0]) + (_MIDDLE - centre)
        parts.append(_keys(cells[(np.abs(cells - _MIDDLE) < _MIDDLE - 64).all(axis=1)].astype(np.int64)))
    keys = np.concatenate(parts)
    del parts
    # Survey coordinates that were once in single precision lie on steps of up to half a metre.
    step_m = np.spacing(np.abs(middle).astype(np.float32))[(sample.astype(np.float32) == sample).all(axis=0)].max(
        initial=0
    )
    for halvings, cell_m in enumerate(_CELLS_M):
        keys = _distinct(_coarser(keys, 1) if halvings else keys)[0]
        blocks, counts = _distinct(_coarser(keys, 2))
        has_neighbours, thin = counts[counts > 1].sum() >= len(keys) / 3, counts[counts <= THIN_BLOCK].sum()
        if has_neighbours and thin <= _MAX_THIN and 2 * cell_m >= step_m:
            break
    return _cells(_without_strays(keys, blocks, counts)) + ((centre - _MIDDLE) >> halvings).astype(np.int32), cell_m


def _without_strays(keys: Array, blocks: Array, counts: Array) -> Array:
    """A lonely cell stays if it is one of a chain, as the points of a thinly scanned pole or wire are."""
    thin = blocks[counts < _SOME_COMPANY]
    company = np.zeros(len(thin), int)
    for x, y, z in product((-1, 0, 1), repeat=3):
        wanted = thin + (x << 2 * _BITS) + (y << _BITS) + z
        found = np.searchsorted(blocks, wanted).clip(max=len(blocks) - 1)
        company += counts[found] * (blocks[found] == wanted)
    doubtful = np.flatnonzero(np.isin(_coarser(keys, 2), thin[company < _SOME_COMPANY]))
    links = cKDTree(_cells(keys[doubtful])).query_pairs(_LINK, output_type="ndarray")
    chains = connected_components(coo_array((np.ones(len(links)), links.T), (len(doubtful),) * 2), directed=False)[1]
    is_lonely = np.isin(_coarser(keys[doubtful], 2), thin[company < _MIN_COMPANY])
    return np.delete(keys, doubtful[is_lonely & (np.bincount(chains)[chains] < _SHORTEST_CHAIN)])

"""Voxel downsampling, at a size that suits the scan, and the removal of isolated outliers."""

from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from nprim_models.core.geometry import Array

_CELLS_M = (0.1, 0.2, 0.4, 0.8, 1.6)  # the voxel sizes that are tried, finest first
_BITS = 21  # for each axis of a cell's 64-bit key
_MASK = (1 << _BITS) - 1
_MIDDLE = 1 << (_BITS - 1)  # points over 100 km from the median are stray in any case
# Blocks are four cells wide. A cell's neighbours are the filled cells in the 27 blocks round it, itself included.
THIN_BLOCK = 6  # filled cells; a block with no more is thinly filled
_MIN_NEIGHBOURS = 4  # a cell with fewer is an outlier, unless it is part of a chain
_FEW_NEIGHBOURS = 12  # cells with fewer are searched for chains
_LINK = 6.2  # cells: the longest link of a chain
_SHORTEST_CHAIN = 6  # cells in a chain that is kept
_MAX_THIN = 1_500_000  # cells in thin blocks; more would take minutes to join up


def _keys(cells: Array) -> Array:
    return cells[..., 0] << 2 * _BITS | cells[..., 1] << _BITS | cells[..., 2]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """Return the distinct keys and their counts. Unlike `np.unique` it sorts in place, which spares a large copy."""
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
    """Return the (n, 3) filled cells, counted from the points' own origin, and their size in metres."""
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
    return _cells(_without_outliers(keys, blocks, counts)) + ((centre - _MIDDLE) >> halvings).astype(np.int32), cell_m


def _without_outliers(keys: Array, blocks: Array, counts: Array) -> Array:
    """Drop isolated cells, unless they form a chain, as the points of a thinly scanned pole or wire do."""
    thin = blocks[counts < _FEW_NEIGHBOURS]
    neighbours = np.zeros(len(thin), int)
    for x, y, z in product((-1, 0, 1), repeat=3):
        wanted = thin + (x << 2 * _BITS) + (y << _BITS) + z
        found = np.searchsorted(blocks, wanted).clip(max=len(blocks) - 1)
        neighbours += counts[found] * (blocks[found] == wanted)
    doubtful = np.flatnonzero(np.isin(_coarser(keys, 2), thin[neighbours < _FEW_NEIGHBOURS]))
    links = cKDTree(_cells(keys[doubtful])).query_pairs(_LINK, output_type="ndarray")
    chains = connected_components(coo_array((np.ones(len(links)), links.T), (len(doubtful),) * 2), directed=False)[1]
    is_isolated = np.isin(_coarser(keys[doubtful], 2), thin[neighbours < _MIN_NEIGHBOURS])
    return np.delete(keys, doubtful[is_isolated & (np.bincount(chains)[chains] < _SHORTEST_CHAIN)])

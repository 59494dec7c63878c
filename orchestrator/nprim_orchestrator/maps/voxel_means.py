"""The mean of the points in each voxel, in a hash table whose memory is bounded."""

import math

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array

FINEST_M = 0.1  # a scenario's voxels are no finer
MAX_SLOTS = 2**24  # of 32 bytes each
_FIRST_SLOTS = 2**18
_MAX_LOAD = 0.75  # of the slots; linear probing slows down beyond it
_EMPTY = -1  # no voxel's key is negative
_MASK = 2**21 - 1  # of each axis in a key: 200 km of the finest voxels

# A voxel is a row in single precision, which resolves a millimetre at 8 km.
MEAN, COUNT, VIEWS, LAST_VIEW, _ROW_SIZE = slice(0, 3), 3, 4, 5, 6


class VoxelMeans:
    """Thins points as they come. When the table is full, the voxels double in size.

    Attributes:
        cell_m: The side of a voxel.
    """

    def __init__(self, max_slots: int = MAX_SLOTS) -> None:
        self.cell_m, self._max_slots = FINEST_M, max_slots
        self._clear(min(_FIRST_SLOTS, max_slots))

    @property
    def rows(self) -> Array:
        """Each voxel's mean, its number of points, the number of views that had any, and the last of those."""
        return self._rows[self._keys != _EMPTY]

    def add(self, points: Array, view: int) -> int:
        """Add the points of the view with this number. Returns how many voxels are new."""
        rows = np.empty((len(points), _ROW_SIZE), np.float32)
        rows[:, MEAN], rows[:, COUNT:] = points, (1, 1, view)
        return self._merge(rows)

    def _clear(self, slots: int) -> None:
        self._keys, self._rows, self._filled = np.full(slots, _EMPTY), np.zeros((slots, _ROW_SIZE), np.float32), 0

    def _merge(self, rows: Array) -> int:
        before = self._filled
        taken, self._filled = _merge(self._keys, self._rows, self._filled, rows, self.cell_m)
        new = self._filled - before
        if taken == len(rows):
            return new
        kept, slots = self.rows, len(self._keys)
        self.cell_m *= 2 if slots == self._max_slots else 1
        del self._keys, self._rows  # before the next table is made
        self._clear(min(2 * slots, self._max_slots))
        self._merge(kept)
        return new + self._merge(rows[taken:])


@compiled
def _merge(keys: Array, table: Array, filled: int, rows: Array, cell_m: float) -> tuple[int, int]:
    """Merge rows until the table is full. Returns how many were taken, and how many slots are filled."""
    for i in range(len(rows)):
        if filled >= _MAX_LOAD * len(keys):
            return i, filled
        key = 0
        for axis in range(3):
            key = key << 21 | math.floor(rows[i, axis] / cell_m) & _MASK
        slot = (key ^ key >> 29) * 0x2545F4914F6CDD1D >> 32 & len(keys) - 1
        while keys[slot] != key and keys[slot] != _EMPTY:
            slot = slot + 1 & len(keys) - 1
        if keys[slot] == _EMPTY or table[slot, LAST_VIEW] != rows[i, LAST_VIEW]:
            table[slot, VIEWS] += rows[i, VIEWS]
        filled += keys[slot] == _EMPTY
        keys[slot], table[slot, LAST_VIEW] = key, max(table[slot, LAST_VIEW], rows[i, LAST_VIEW])
        table[slot, COUNT] += rows[i, COUNT]
        for axis in range(3):
            table[slot, axis] += (rows[i, axis] - table[slot, axis]) * rows[i, COUNT] / table[slot, COUNT]
    return len(rows), filled

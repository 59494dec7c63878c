"""Which points the clearance field is asked about."""

import numpy as np

from nprim_models.geometry import Array, compiled

_ASIDE_M = 1.2  # beyond the fan of primitives: the comfort distance, and the drift that acceleration adds
_SLOTS = 1 << 13


@compiled
def thin(points_V: Array, reach_m: float) -> Array:
    """Those near the fan of primitives, one to a cell. Cells grow with distance, where there is time to correct."""
    slots = np.full(_SLOTS, -1, np.int64)
    kept = np.empty_like(points_V)
    count = 0
    for i in range(len(points_V)):
        x, y, z = points_V[i, 0], points_V[i, 1], points_V[i, 2]
        if abs(y) > x + _ASIDE_M or abs(z) > 0.6 * x + _ASIDE_M or x < -0.5:
            continue
        share = (x * x + y * y + z * z) / reach_m**2
        cell = 1 if share < 0.1 else 2 if share < 0.4 else 3
        per_m = 1 / (0.04 + 0.08 * cell)
        for axis in range(3):
            cell = (cell << 12) + int(points_V[i, axis] * per_m + 2048)
        slot = (cell * 0x2545F4914F6CDD1D >> 40) & (_SLOTS - 1)
        if slots[slot] != cell:  # a clash only lets a second point through
            slots[slot] = cell
            kept[count, 0], kept[count, 1], kept[count, 2] = x, y, z
            count += 1
    return kept[:count]

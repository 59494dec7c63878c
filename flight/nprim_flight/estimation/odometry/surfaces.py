"""The odometry's map: the mean and the scatter of the points in each cell, at two sizes of cell.

The cells are in a hash table of fixed size, so the map's memory never grows, and it needs no origin.
"""

import math

import numpy as np

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import (
    Array,
    Vector,
    columns_of,
    cross,
    dot,
    matrix_of,
    minus,
    norm,
    rotate,
    row_of,
    store,
    times,
    vector_at,
)

CELLS_M = (0.3, 0.9)  # the small cells follow trunks; the large ones serve far ground, and a poor prediction
_SLOTS = 2**17  # a forest within the lidar's reach fills about half
_WAYS = 4  # slots in which a cell may be kept; the one that was met longest ago gives way
_FORGOTTEN_SCANS = 300  # after which a cell that was not met counts as empty, since the pose has drifted from it
_FULL = 200  # points, from which a cell stays as it is. A map that followed the pose would drift with it
_FEWEST = 6  # points, to fit a plane
_NARROWEST_M = 0.03  # a deviation; points along one sweep are widened by less, by range noise, and are no plane
_THINNEST_M = 0.008  # the least deviation from a plane: a few points can be flat by chance
# The cells are askew, since level ground along their faces would have its noise cut in two everywhere.
_SKEW = columns_of(matrix_of(np.array([0.92, 0.2, 0.28, 0.19]) / math.hypot(0.92, 0.2, 0.28, 0.19)))

# A cell is a row. The scatter is the sum of the outer products about the mean: xx, yy, zz, xy, xz and yz.
_COUNT, _MEAN, _SCATTER, _FITTED, _NORMAL, _THICKNESS, _WIDTH, _CELL_SIZE = 0, 1, 4, 10, 11, 14, 15, 16
_KEY, _MET = 0, 1  # the columns of a slot's tag

Surfaces = tuple[Array, Array]  # the tags (slots, 2) and the cells (slots, _CELL_SIZE)


def empty_surfaces() -> Surfaces:
    """Return a map with no points. All of its memory is touched now, so that it does not grow in flight."""
    return np.full((_SLOTS, 2), -_FORGOTTEN_SCANS - 1, np.int64), np.full((_SLOTS, _CELL_SIZE), 0.0)


@inlined
def _key_of(point: Vector, level: int) -> int:
    x, y, z = times(1 / CELLS_M[level], rotate(_SKEW, point))
    return (math.floor(x) & 0xFFFFF) << 41 | (math.floor(y) & 0xFFFFF) << 21 | (math.floor(z) & 0xFFFFF) << 1 | level


@inlined
def _slot_of(tags: Array, key: int, scan: int) -> tuple[int, bool]:
    """Return the slot of this cell, or else the one to put it in; and which of those it is."""
    mixed = (key ^ key >> 29) * 0x2545F4914F6CDD1D
    oldest = first = (mixed >> 32 & (_SLOTS // _WAYS - 1)) * _WAYS
    for slot in range(first, first + _WAYS):
        if tags[slot, _KEY] == key:
            return slot, scan - tags[slot, _MET] <= _FORGOTTEN_SCANS
        if tags[slot, _MET] < tags[oldest, _MET]:
            oldest = slot
    return oldest, False


@compiled
def add_points(surfaces: Surfaces, points_M: Array, scan: int) -> None:
    """Add the points of the scan with this number."""
    tags, cells = surfaces
    for i in range(len(points_M)):
        point = row_of(points_M, i)
        for level in range(len(CELLS_M)):
            key = _key_of(point, level)
            slot, is_known = _slot_of(tags, key, scan)
            tags[slot, _KEY], tags[slot, _MET] = key, scan
            if not is_known:
                for column in range(_CELL_SIZE):
                    cells[slot, column] = 0.0
            count = cells[slot, _COUNT] + 1
            if count > _FULL:
                continue
            x, y, z = offset = minus(point, _three(cells, slot, _MEAN))
            cells[slot, _COUNT], share = count, 1 - 1 / count
            for axis in range(3):
                cells[slot, _MEAN + axis] += offset[axis] / count
            for k, product in enumerate((x * x, y * y, z * z, x * y, x * z, y * z)):
                cells[slot, _SCATTER + k] += share * product


@inlined
def _three(cells: Array, slot: int, start: int) -> Vector:
    return cells[slot, start], cells[slot, start + 1], cells[slot, start + 2]


@inlined
def plane_at(tags: Array, cells: Array, point: Vector, level: int, scan: int) -> tuple[Vector, float, float, float]:
    """Return the plane of a point's cell: its normal, the point's distance from it, and two variances.

    The first is that of a true point's distance, and is infinite if the cell has no plane. The second is the normal's.
    """
    slot, is_known = _slot_of(tags, _key_of(point, level), scan)
    count = cells[slot, _COUNT]
    if not is_known or count < _FEWEST:
        return (0.0, 0.0, 0.0), 0.0, np.inf, np.inf
    if cells[slot, _FITTED] < 0.9 * count:
        _fit(cells[slot])
    if cells[slot, _WIDTH] < _NARROWEST_M**2:
        return (0.0, 0.0, 0.0), 0.0, np.inf, np.inf
    normal, offset = _three(cells, slot, _NORMAL), minus(point, _three(cells, slot, _MEAN))
    distance_m, thickness, width = dot(normal, offset), cells[slot, _THICKNESS], cells[slot, _WIDTH]
    tilting = thickness / (cells[slot, _FITTED] * max(width - thickness, 1e-9))
    aside = dot(offset, offset) - distance_m**2
    return normal, distance_m, thickness * (1 + 1 / count) + tilting * aside, tilting


@compiled
def _fit(cell: Array) -> None:
    """Store the normal, and the variances along it and along the plane's narrower side: the two least eigenvalues."""
    per_point = 1 / (cell[_COUNT] - 3)  # a plane takes three degrees of freedom
    xx, yy, zz = times(per_point, vector_at(cell, _SCATTER))
    xy, xz, yz = times(per_point, vector_at(cell, _SCATTER + 3))
    # The trigonometric solution of the characteristic cubic.
    mean = (xx + yy + zz) / 3
    rows = (xx - mean, xy, xz), (xy, yy - mean, yz), (xz, yz, zz - mean)
    spread = math.sqrt((dot(rows[0], rows[0]) + dot(rows[1], rows[1]) + dot(rows[2], rows[2])) / 6) + 1e-12
    angle = math.acos(min(max(dot(rows[0], cross(rows[1], rows[2])) / (2 * spread**3), -1.0), 1.0)) / 3
    least, middle = (
        mean + 2 * spread * math.cos(angle + 2 * math.pi / 3),
        mean + 2 * spread * math.cos(angle - 2 * math.pi / 3),
    )
    a, b, c = (xx - least, xy, xz), (xy, yy - least, yz), (xz, yz, zz - least)
    normal = (0.0, 0.0, 1e-30)
    for candidate in (cross(a, b), cross(b, c), cross(c, a)):  # each is along the normal; the longest is most exact
        normal = candidate if dot(candidate, candidate) > dot(normal, normal) else normal
    store(cell, _NORMAL, times(1 / norm(normal), normal))
    cell[_FITTED], cell[_THICKNESS], cell[_WIDTH] = cell[_COUNT], max(least, _THINNEST_M**2), middle

"""Fills the holes between points that are too far apart for their voxels to touch."""

import math

import numpy as np
from scipy.spatial import cKDTree

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array
from nprim_sim_workers.worlds.clouds.thinning import THIN_BLOCK
from nprim_sim_workers.worlds.voxels import Voxels, set_cell

_NEIGHBOURS = 8  # that each cell is joined to
_LONGEST = 8.0  # cells: the longest side of a triangle


def fill_holes(voxels: Voxels, cells: Array) -> None:
    """Fill the triangles between each cell in a thinly filled brick and its nearest neighbours of that kind."""
    thin = cells[np.bitwise_count(voxels.bricks[tuple(cells.T >> 2)]) <= THIN_BLOCK]
    tree = cKDTree(thin, balanced_tree=False, compact_nodes=False)
    for first in range(0, len(thin), 2**18):
        distances, nearest = tree.query(thin[first : first + 2**18], _NEIGHBOURS + 1, distance_upper_bound=_LONGEST)
        # Twice the way to its fourth neighbour: a twig is joined along itself, and not to the next one.
        _fill_triangles(
            voxels.bricks, thin, np.where(distances <= np.minimum(2 * distances[:, 4:5], _LONGEST), nearest, -1)
        )


@compiled
def _fill_triangles(bricks: Array, cells: Array, nearest: Array) -> None:
    for row in nearest:
        x, y, z = cells[row[0]]
        for one in range(1, len(row)):
            for other in range(one, len(row) if row[one] >= 0 else 0):
                if row[other] < 0:
                    break
                ax, ay, az = cells[row[one], 0] - x, cells[row[one], 1] - y, cells[row[one], 2] - z
                bx, by, bz = cells[row[other], 0] - x, cells[row[other], 1] - y, cells[row[other], 2] - z
                if (ax - bx) ** 2 + (ay - by) ** 2 + (az - bz) ** 2 > _LONGEST**2:
                    continue
                steps = math.ceil(1.5 * max(abs(ax), abs(ay), abs(az), abs(bx), abs(by), abs(bz), 1))
                for i in range(steps + 1 if steps > 2 else 0):
                    for j in range(steps + 1 - i):
                        a, b = i / steps, j / steps
                        set_cell(
                            bricks, x + round(a * ax + b * bx), y + round(a * ay + b * by), z + round(a * az + b * bz)
                        )

"""A world generator of your own. From this folder: nprim bench --scenarios my_world:orchard --out runs/orchard"""

import numpy as np

import nprim


def orchard(rng, stops, row_spacing_m=4.0, tree_spacing_m=2.5):
    """Rows of trees across the way, each with a wire along it.

    Draw every random number from `rng`, and keep clear of `stops`: the start and the goals, as an (n, 3) array.
    """
    trees, wires = [], []
    for x in np.arange(-24, 25, row_spacing_m):
        for y in np.arange(-10 + rng.uniform(0, tree_spacing_m), 10, tree_spacing_m):
            if np.hypot(stops[:, 0] - x, stops[:, 1] - y).min() > 1.5:
                trees.append((x, y, rng.uniform(0.1, 0.3), 10.0))  # x, y, radius, height
        wires.append((x, -10, 1.0, x, 10, 1.0, 0.03))  # one end, the other end, radius
    return nprim.World(cylinders=trees, capsules=wires)

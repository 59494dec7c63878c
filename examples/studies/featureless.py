"""Worlds that begin among trees, and then fix no position for the odometry. From this folder:

nprim sitl --preset field --pose lidar --scenario featureless:plain --out DIR
"""

import numpy as np

import nprim

COURSE = {"start": (0, 0, 2), "goal": (200, 0, 2), "fence": nprim.Fence(min=(-20, -20, 0), max=(210, 20, 8))}


def _grove(rng):
    """Forty trunks around the start, which leave the way east free."""
    x, y = rng.uniform(-15, 10, 40), rng.choice([-1, 1], 40) * rng.uniform(3, 15, 40)
    return np.column_stack([x, y, rng.uniform(0.15, 0.4, 40), np.full(40, 8.0)])


def plain(rng, stops):
    """Level ground, and nothing else."""
    return nprim.Layout(nprim.World(cylinders=_grove(rng)), **COURSE)


def corridor(rng, stops):
    """Two smooth walls, 5 m apart."""
    walls = [(130, side * 2.75, 4, 120, 0.25, 4) for side in (-1, 1)]
    return nprim.Layout(nprim.World(cylinders=_grove(rng), boxes=walls), **COURSE)

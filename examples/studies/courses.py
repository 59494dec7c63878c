"""The worlds of courses.toml, which each leave one way: a steep leg, over a wall, or through a door or a window.

An opening is as wide as `width_m`, and a window is as high.
"""

import math

import numpy as np

import nprim

FENCE = nprim.Fence(min=(-25, -10, 0), max=(15, 10, 6))
HALF_THICKNESS_M = 0.1
HEIGHT_M = 12.0
Row = tuple[float, ...]


def _wall(x: float, y: float, yaw_rad: float, from_m: float, to_m: float, height_m: float = HEIGHT_M) -> Row:
    """A piece of the wall that runs through (x, y), between two distances from there."""
    middle_m = (from_m + to_m) / 2
    centre = x + middle_m * math.cos(yaw_rad), y + middle_m * math.sin(yaw_rad)
    return *centre, (to_m - from_m) / 2, HALF_THICKNESS_M, yaw_rad, height_m


def _pierced(
    x: float, y: float, yaw_rad: float, span_m: tuple[float, float], width_m: float, centre_m: float | None
) -> tuple[list[Row], list[Row]]:
    """The columns and capsules of a wall with a door at (x, y), or with a window whose middle is `centre_m` high."""
    half_m = width_m / 2
    columns = [_wall(x, y, yaw_rad, span_m[0], -half_m), _wall(x, y, yaw_rad, half_m, span_m[1])]
    if centre_m is None:
        return columns, []
    # A column stands on the floor, so the wall above a window is made of overlapping rods.
    east, north = half_m * math.cos(yaw_rad), half_m * math.sin(yaw_rad)
    heights_m = np.arange(centre_m + half_m + HALF_THICKNESS_M, FENCE.max[2] + 1, 1.5 * HALF_THICKNESS_M)
    rods = [(x - east, y - north, z, x + east, y + north, z, HALF_THICKNESS_M) for z in heights_m]
    return [*columns, _wall(x, y, yaw_rad, -half_m, half_m, centre_m - half_m)], rods


def steep_leg(rng: np.random.Generator, stops: np.ndarray) -> nprim.Layout:
    """Open air, with a goal 3 to 10 m away that lies 20 to 90 degrees above or below the start."""
    slope_rad, length_m = rng.choice([-1, 1]) * math.radians(rng.uniform(20, 90)), rng.uniform(3, 10)
    goal = length_m * math.cos(slope_rad), 0, 12 + length_m * math.sin(slope_rad)
    return nprim.Layout(nprim.World(), start=(0, 0, 12), goal=goal, fence=nprim.Fence(min=(-3, -8, 0), max=(20, 8, 25)))


def low_wall(rng: np.random.Generator, stops: np.ndarray) -> nprim.Layout:
    """A wall 3 to 5 m high across the course, which reaches the fence 8 to 60 m to each side."""
    side_m, height_m = rng.uniform(8, 60), rng.uniform(3, 5)
    world = nprim.World(columns=[_wall(15, 0, math.pi / 2, -side_m - 1, side_m + 1, height_m)])
    fence = nprim.Fence(min=(-3, -side_m, 0), max=(33, side_m, 10))
    return nprim.Layout(world, start=(0, 0, 2), goal=(30, 0, 2), fence=fence)


def wall(rng: np.random.Generator, stops: np.ndarray, width_m: float = 1.0, window: bool = False) -> nprim.Layout:
    """A wall across the course, with its opening up to 4 m to one side."""
    y, yaw_rad, centre_m = rng.uniform(-4, 4), math.pi / 2 + rng.uniform(-0.3, 0.3), rng.uniform(1.5, 3)
    columns, rods = _pierced(0.0, y, yaw_rad, (-30, 30), width_m, centre_m if window else None)
    return nprim.Layout(nprim.World(columns=columns, capsules=rods), start=(-10, 0, 2), goal=(10, 0, 2), fence=FENCE)


def hut(rng: np.random.Generator, stops: np.ndarray, width_m: float = 1.0, window: bool = False) -> nprim.Layout:
    """A hut of 9 by 8 m around the goal, with its opening in a side wall, which cannot be seen from the start."""
    x, y, centre_m = rng.uniform(3, 6), rng.choice([-4, 4]), rng.uniform(1.6, 2.6)
    columns, rods = _pierced(x, y, 0.0, (-x, 9 - x), width_m, centre_m if window else None)
    columns += [_wall(0, 0, math.pi / 2, -4, 4), _wall(9, 0, math.pi / 2, -4, 4), _wall(0, -y, 0.0, 0, 9)]
    return nprim.Layout(nprim.World(columns=columns, capsules=rods), start=(-20, 0, 2), goal=(4.5, 0, 2), fence=FENCE)

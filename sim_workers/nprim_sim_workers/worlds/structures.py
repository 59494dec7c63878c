"""What a map can hold beside trunks and rings: dead ends, the walls of rooms, and wires."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from nprim_models.core.geometry import Array, Vector

Point = tuple[float, float]

_THICKNESS_M = 0.2  # of a wall
_GAP_M = 1.2, 2.0  # the range of the width of a gap or a door
NARROWEST_ROOM_M = max(_GAP_M) + _THICKNESS_M  # or a door would be wider than its wall
_U_WIDTH_M = 5.0, 10.0  # the range of a U-shaped dead end's width
_U_DEPTH_M = 3.0, 6.0  # and of its depth
_WIRE_DIAMETER_M = 0.02, 0.05  # the range of a wire's diameter
_EXTRA_DOOR_SHARE = 0.3  # of the walls that need no door to join the rooms, those that get one anyway


@dataclass
class Walls:
    """The walls of a map, as they are added."""

    size_m: Vector
    columns: list[tuple[float, ...]] = field(default_factory=list)  # rows of `World.columns`
    gaps: list[Point] = field(default_factory=list)  # to be kept free of trunks

    def add_traps(self, count: int, rng: np.random.Generator) -> None:
        """Add traps evenly along x, each a U that opens toward -x or a wall across the whole map with one gap."""
        length_m, width_m, _ = self.size_m
        for x in (np.arange(count) + 0.5) * length_m / max(count, 1) - length_m / 2:
            if rng.random() < 0.5:
                self._wall_with_gap((x, -width_m / 2), (x, width_m / 2), rng)
                continue
            middle, half, depth = rng.uniform(-1.5, 1.5), rng.uniform(*_U_WIDTH_M) / 2, rng.uniform(*_U_DEPTH_M)
            self._wall((x + depth / 2, middle - half), (x + depth / 2, middle + half))
            for y in (middle - half, middle + half):
                self._wall((x - depth / 2, y), (x + depth / 2, y))

    def add_rooms(self, across: int, deep: int, rng: np.random.Generator) -> None:
        """Add a closed building that fills the map. Doors join every room to every other, not always directly."""
        if not across or not deep:
            return
        xs = np.linspace(-self.size_m[0] / 2, self.size_m[0] / 2, across + 1)
        ys = np.linspace(-self.size_m[1] / 2, self.size_m[1] / 2, deep + 1)
        for side in (0, -1):
            self._wall((xs[0], ys[side]), (xs[-1], ys[side]))
            self._wall((xs[side], ys[0]), (xs[side], ys[-1]))
        group = np.arange(across * deep).reshape(across, deep)
        inner = [((i - 1, j), (i, j), (i, j + 1)) for i, j in product(range(1, across), range(deep))]
        inner += [((i, j - 1), (i, j), (i + 1, j)) for i, j in product(range(across), range(1, deep))]
        for index in rng.permutation(len(inner)):
            neighbour, room, far_corner = inner[index]
            ends = (xs[room[0]], ys[room[1]]), (xs[far_corner[0]], ys[far_corner[1]])
            if group[neighbour] != group[room] or rng.random() < _EXTRA_DOOR_SHARE:
                group[group == group[neighbour]] = group[room]
                self._wall_with_gap(*ends, rng)
            else:
                self._wall(*ends)

    def _wall(self, a: Point, b: Point) -> None:
        (x, y), (dx, dy) = np.add(a, b) / 2, np.subtract(b, a)
        half_length = (np.hypot(dx, dy) + _THICKNESS_M) / 2
        self.columns.append((x, y, half_length, _THICKNESS_M / 2, np.arctan2(dy, dx), self.size_m[2]))

    def _wall_with_gap(self, a: Point, b: Point, rng: np.random.Generator) -> None:
        length_m = np.hypot(*np.subtract(b, a))
        half_m = (rng.uniform(*_GAP_M) + _THICKNESS_M) / 2
        middle_m = length_m / 2 + rng.uniform(-1, 1) * max(0.0, length_m / 2 - half_m - 0.5)
        along = np.subtract(b, a) / length_m
        before, middle, after = (tuple(a + along * (middle_m + offset)) for offset in (-half_m, 0, half_m))
        self._wall(a, before)
        self._wall(after, b)
        self.gaps.append(middle)


def wires(count: int, size_m: Vector, rng: np.random.Generator) -> Array:
    """Return rows of `World.capsules`: level wires from one side of the map to the other, at the rings' heights."""
    low, high = (-size_m[0] / 2, -3.0, 1.0, _WIRE_DIAMETER_M[0]), (size_m[0] / 2, 3.0, 5.0, _WIRE_DIAMETER_M[1])
    x, skew, z, diameter = rng.uniform(low, high, (count, 4)).T
    y = np.full(count, size_m[1] / 2)
    return np.column_stack([x - skew, -y, z, x + skew, y, z, diameter / 2])

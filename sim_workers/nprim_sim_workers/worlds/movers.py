"""Obstacles that move: upright cylinders and axis-aligned boxes, whose centres follow straight lines between knots.

Time is on the trace's clock, which starts with the navigation. A mover rests before its first knot and after its last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Vector, minus, norm, plus, row_of, store_row

_TIME, _CENTRE, _VELOCITY = 0, 1, 4  # where each starts in a row of `Movers.knots`


class Motion(NamedTuple):
    """One mover, as a generator makes it."""

    is_round: bool  # an upright cylinder, or else a box
    half_size_m: Vector  # along x, y and z; a cylinder's first two are its radius
    path: Array  # (k, 4) rows of (time, x, y, z) of its centre, in order of time


@dataclass(frozen=True, eq=False)
class Movers:
    """All the movers of a world, packed for compiled code. They pass through each other and through what is still.

    Attributes:
        is_round: (n,) Whether each is an upright cylinder, or else a box.
        half_sizes_m: (n, 3) Half the extent of each along x, y and z.
        knots: (k, 7) Rows of a time, a centre and the velocity from then on, mover after mover.
        firsts: (n + 1,) The row at which each mover's knots start, and then their number.
    """

    is_round: Array
    half_sizes_m: Array
    knots: Array
    firsts: Array

    @classmethod
    def of(cls, motions: Sequence[Motion]) -> "Movers":
        """Pack the movers."""
        firsts = np.cumsum([0, *(len(motion.path) for motion in motions)])
        knots = np.zeros((firsts[-1], 7))
        for first, (_, _, path) in zip(firsts, motions, strict=False):
            steps = np.diff(path, axis=0)
            knots[first : first + len(path), :_VELOCITY] = path
            knots[first : first + len(steps), _VELOCITY:] = steps[:, 1:] / steps[:, :1]
        half_sizes_m = np.array([motion.half_size_m for motion in motions], float).reshape(-1, 3)
        return cls(np.array([motion.is_round for motion in motions], bool), half_sizes_m, knots, firsts)

    def __len__(self) -> int:
        return len(self.is_round)

    def __add__(self, other: "Movers") -> "Movers":
        return Movers.of([*self.motions, *other.motions])

    @property
    def motions(self) -> list[Motion]:
        """The movers one by one, as `of` takes them."""
        paths = np.split(self.knots[:, :_VELOCITY], self.firsts[1:])
        return [
            Motion(is_round, tuple(half_size_m), path)
            for is_round, half_size_m, path in zip(
                self.is_round.tolist(), self.half_sizes_m.tolist(), paths, strict=False
            )
        ]

    @cached_property
    def top_speed_mps(self) -> float:
        """The highest speed that any of them ever has."""
        return math.sqrt((self.knots[:, _VELOCITY:] ** 2).sum(axis=1).max(initial=0.0))

    @property
    def tables(self) -> tuple[Array, Array, Array, Array]:
        """The attributes, as compiled code takes them."""
        return self.is_round, self.half_sizes_m, self.knots, self.firsts

    def shifted(self, offset: ArrayLike) -> "Movers":
        """Return them with this offset (3,) added to every centre."""
        knots = self.knots.copy()
        knots[:, _CENTRE:_VELOCITY] += offset
        return replace(self, knots=knots)

    def centres_at(self, time_s: float) -> Array:
        """Return the true centres (n, 3) at a time."""
        return _states_at(self.knots, self.firsts, float(time_s))[0]

    def velocities_at(self, time_s: float) -> Array:
        """Return the true velocities (n, 3) at a time."""
        return _states_at(self.knots, self.firsts, float(time_s))[1]

    def nearest(self, point: Array, time_s: float) -> int:
        """Return the index of the mover whose surface is nearest to a point (3,) at a time."""
        return int(np.argmin([Movers.of([one]).clearance_m(point[None], time_s)[0] for one in self.motions]))

    def clearance_m(self, points: Array, times_s: ArrayLike) -> Array:
        """Return each point's distance to the nearest mover at that point's time: negative inside, +inf with none.

        Args:
            points: (m, 3) The points. A short path over a short time is quickest.
            times_s: (m,) A time for each, or one for all.
        """
        return _clearances(points, np.full(len(points), times_s, float), self.top_speed_mps, self.tables)


NO_MOVERS = Movers.of([])


@inlined
def knot_at(knots: Array, first: int, stop: int, time_s: float) -> int:
    """Return the last of the rows from `first` up to `stop` that is not later than the time, or else `first`."""
    while stop - first > 1:
        middle = (first + stop) // 2
        if knots[middle, _TIME] <= time_s:
            first = middle
        else:
            stop = middle
    return first


@inlined
def centre_from(knots: Array, knot: int, time_s: float) -> Vector:
    """Return a mover's centre at a time, given the row that `knot_at` finds for that time."""
    centre = knots[knot, _CENTRE], knots[knot, _CENTRE + 1], knots[knot, _CENTRE + 2]
    velocity = knots[knot, _VELOCITY], knots[knot, _VELOCITY + 1], knots[knot, _VELOCITY + 2]
    return plus(centre, max(time_s - knots[knot, _TIME], 0.0), velocity)


@compiled
def to_corner(a: float, b: float) -> float:
    """Return the signed distance to the corner region in which both of two signed distances are negative."""
    return norm((a, b, 0.0)) if a > 0 and b > 0 else max(a, b)


@inlined
def to_upright(offset: Vector, half: Vector, is_round: bool) -> float:
    """Return the signed distance to an upright cylinder or a box, from a point at this offset from its centre."""
    if is_round:
        sideways = norm((offset[0], offset[1], 0.0)) - half[0]
    else:
        sideways = to_corner(abs(offset[0]) - half[0], abs(offset[1]) - half[1])
    return to_corner(sideways, abs(offset[2]) - half[2])


@compiled
def _states_at(knots: Array, firsts: Array, time_s: float) -> tuple[Array, Array]:
    centres, velocities = np.empty((len(firsts) - 1, 3)), np.zeros((len(firsts) - 1, 3))
    for mover in range(len(centres)):
        knot = knot_at(knots, firsts[mover], firsts[mover + 1], time_s)
        store_row(centres, mover, centre_from(knots, knot, time_s))
        if time_s >= knots[knot, _TIME]:
            for axis in range(3):
                velocities[mover, axis] = knots[knot, _VELOCITY + axis]
    return centres, velocities


@compiled
def _clearances(points: Array, times_s: Array, top_speed_mps: float, movers: Any) -> Array:
    is_round, half_sizes, knots, firsts = movers
    reach_m = 0.0  # the most by which any point's distance to a mover differs from the first point's
    for i in range(len(points)):
        apart_m = norm(minus(row_of(points, i), row_of(points, 0)))
        reach_m = max(reach_m, apart_m + top_speed_mps * abs(times_s[i] - times_s[0]))
    clearances = np.full(len(points), np.inf)
    for mover in range(len(is_round)):
        for i in range(len(points)):
            centre = centre_from(knots, knot_at(knots, firsts[mover], firsts[mover + 1], times_s[i]), times_s[i])
            distance = to_upright(minus(row_of(points, i), centre), row_of(half_sizes, mover), is_round[mover])
            if i == 0 and distance > clearances[0] + 2 * reach_m:  # it cannot be the nearest to any of the points
                break
            clearances[i] = min(clearances[i], distance)
    return clearances

"""The path that the aircraft has flown, kept as its way home."""

import math

import numpy as np

from nprim_models.core.geometry import Array, Vector

LOOKAHEAD_M = 3.0  # a point of a path is passed at this distance. A nearer goal would make the planner slow down
_SPACING_M = 1.0  # between its points
_REJOINED_M = 0.8  # this near to an earlier point, the aircraft has closed a loop


class FlownPath:
    """Points along the flight, from the top of the take-off. Loops are left out."""

    def __init__(self, home_W: Vector) -> None:
        self._points_W = [home_W]

    @property
    def length_m(self) -> float:
        return _SPACING_M * len(self._points_W)

    @property
    def way_back_W(self) -> tuple[Vector, ...]:
        """Its points, from the newest to the top of the take-off."""
        return tuple(reversed(self._points_W))

    def extend(self, position_W: Array) -> None:
        """Take the position of an aircraft that flies anywhere but back along the path."""
        if math.dist(position_W, self._points_W[-1]) < _SPACING_M:
            return
        if (is_near := np.linalg.norm(np.array(self._points_W) - position_W, axis=1) < _REJOINED_M).any():
            del self._points_W[is_near.argmax() + 1 :]
        else:
            self._points_W.append(tuple(position_W.tolist()))

    def retrace(self, position_W: Array) -> None:
        """Take the position of an aircraft that flies back, and drop the points that it has passed."""
        while len(self._points_W) > 1 and math.dist(position_W, self._points_W[-1]) <= LOOKAHEAD_M:
            self._points_W.pop()

"""Converts between the world at the flight's speed, and frame V at the library's speed.

Running a trajectory k times as fast keeps its path and scales velocity by k and acceleration by k squared, so one
library and one policy serve any speed limit.
"""

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.frames import points_in_frame, velocity_frame
from nprim_models.core.geometry import Array, columns_of, minus, rotate, row_of, store, times, unrotate, vector_at
from nprim_models.planners.fence import Fence
from nprim_models.planners.point_selection import points_ahead
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives.library import Library, Problem
from nprim_models.trajectory import Quintic

_ASSUMED_RADIUS_M = 0.18  # the radius and extra margin that the planners' own clearances cover


class LocalFrame:
    """Frame V of one observation, with its start state and goal expressed in it."""

    def __init__(self, observation: Observation, briefing: Briefing, library: Library, cruise_mps: float = 0.0) -> None:
        """The library's cruise is flown at `cruise_mps`, or by default at the speed that the guard asks for."""
        self._observation = observation
        self._fence: Fence = briefing.fence
        self.time_scale = (cruise_mps or observation.caution.speed_share * briefing.speed_mps) / library.cruise_mps
        # Clearance to keep beyond the planner's own: for a larger aircraft, and for one that tracks badly.
        self.spare_m = max(0.0, briefing.radius_m + observation.caution.margin_m - _ASSUMED_RADIUS_M)
        self.origin_W = observation.start[0]
        self.R_WV, self.start, self.goal = _into_frame_V(
            observation.start, observation.goal_W, observation.heading_rad, self.time_scale
        )

    def points(self, points_W: Array) -> Array:
        """Return points of the world in frame V, as float32."""
        return points_in_frame(points_W, self.R_WV, self.origin_W)

    def cloud(self) -> Array:
        """Return the input of the paper's network: the newest scan, with the fence drawn into it."""
        scan = self._observation.surroundings.newest
        return self.points(np.concatenate([scan.points_W, self._fence.points_in_view(scan)]))

    def map_points(self, range_m: float) -> Array:
        """Return the input of the default policy: the map and the fence ahead, downsampled."""
        walls_W = self._fence.points_near(self.origin_W, range_m)
        return points_ahead(self._observation.surroundings.blocks, walls_W, self.R_WV, self.origin_W, range_m)

    def problem(self, points_V: Array) -> Problem:
        """Return this replanning step as the expert's solvers take it."""
        return Problem(self.start, self.goal, points_V, self._fence.walls(self.R_WV, self.origin_W))

    def to_world(self, coefficients_V: Array, duration_s: float) -> Quintic:
        """Return a quintic of frame V as a trajectory in the world, at the flight's speed."""
        return Quintic(
            _into_world(coefficients_V, self.R_WV, self.origin_W, self.time_scale), duration_s / self.time_scale
        )

    def completed(self, learned: Array, duration_s: float) -> Quintic:
        """Return the trajectory for the nine coefficients that a policy gives. The start state gives the other nine."""
        return self.to_world(_completed(learned, self.start), duration_s)


@compiled
def _into_frame_V(start_W: Array, goal_W: Array, heading_rad: float, time_scale: float) -> tuple[Array, Array, Array]:
    R_WV, start, goal = velocity_frame(start_W[1] / time_scale, heading_rad), np.zeros((3, 3)), np.empty(3)
    for order in (1, 2):
        store(start[order], 0, times(1 / time_scale**order, unrotate(columns_of(R_WV), row_of(start_W, order))))
    store(goal, 0, unrotate(columns_of(R_WV), minus(vector_at(goal_W, 0), row_of(start_W, 0))))
    return R_WV, start, goal


@compiled
def _into_world(coefficients_V: Array, R_WV: Array, origin_W: Array, time_scale: float) -> Array:
    coefficients_W = np.empty((6, 3))
    for row in range(5):
        store(
            coefficients_W[row],
            0,
            times(time_scale ** (5 - row), rotate(columns_of(R_WV), row_of(coefficients_V, row))),
        )
    store(coefficients_W[5], 0, vector_at(origin_W, 0))
    return coefficients_W


@compiled
def _completed(learned: Array, start: Array) -> Array:
    coefficients = np.zeros((6, 3))
    for row in range(3):
        store(coefficients[row], 0, vector_at(learned, 3 * row))
    store(coefficients[3], 0, times(0.5, row_of(start, 2)))
    store(coefficients[4], 0, row_of(start, 1))
    return coefficients

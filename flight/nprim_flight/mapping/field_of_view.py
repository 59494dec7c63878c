"""A sensor's field of view, and the projection of points into a range image of it."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.core.blocks import as_columns, columns, in_axes, squared_length
from nprim_models.core.compiling import compiled, inlined
from nprim_models.core.geometry import Array, Axes, row_of
from nprim_models.core.simd import SIMD_WIDTH, SimdVector, absolute, count_of, floor, fma, maximum, minimum, root, where
from nprim_models.scan import Sensor

_CELL_RAD = math.radians(2)  # the angular size of a cell in a range image
_EDGE_SHARE = 0.003  # of the view: a tolerance, since the outermost rays lie on the very edge


class FieldOfView(NamedTuple):
    """The volume that a sensor sees, in a form that compiled code can take."""

    half_width_rad: float
    lowest_rad: float
    highest_rad: float
    blind_m: float
    range_m: float
    rows: float  # of its range images, which are flat arrays with one last cell for all that is out of view
    columns: float
    fringe_rows: float = 0.0  # at the top and at the bottom, which rays reach only in some directions

    @classmethod
    def of(cls, sensor: Sensor) -> "FieldOfView":
        width_rad, lowest_rad, highest_rad = map(math.radians, sensor.view_deg)
        rows, columns = (math.ceil(span_rad / _CELL_RAD - 1e-6) for span_rad in (highest_rad - lowest_rad, width_rad))
        return cls(width_rad / 2, lowest_rad, highest_rad, sensor.blind_m, sensor.range_m, float(rows), float(columns))

    def with_fringe(self, fringe_deg: float) -> "FieldOfView":
        """Return this view with enough rows added above and below to hold rays that far outside it, and a border."""
        row_rad = (self.highest_rad - self.lowest_rad) / self.rows
        added = math.ceil(math.radians(fringe_deg) / row_rad) + 1.0 if fringe_deg else 0.0
        low_rad, high_rad = self.lowest_rad - added * row_rad, self.highest_rad + added * row_rad
        return self._replace(lowest_rad=low_rad, highest_rad=high_rad, rows=self.rows + 2 * added, fringe_rows=added)


def sensor_pose(R_WS: Array, p_WS: Array) -> Array:
    """Return a pose as (4, 3): the sensor's three axes, then its position."""
    return np.array([*R_WS.T, p_WS])


@inlined
def axes_in(pose: Array) -> Axes:
    return row_of(pose, 0), row_of(pose, 1), row_of(pose, 2)


@inlined
def _atan2(y: SimdVector, x: SimdVector) -> SimdVector:
    """Approximate atan2 to 0.1 degree, at a fraction of its cost."""
    rise, run = absolute(y), absolute(x)
    slope = minimum(rise, run) / maximum(maximum(rise, run), 1e-30)
    angle = slope * fma(1 - slope, fma(0.0663, slope, 0.2447), math.pi / 4)
    angle = where(rise > run, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, 0 - angle, angle)


@inlined
def locate(fov: FieldOfView, points_S: SimdVector) -> tuple[SimdVector, SimdVector]:
    """Return each point's cell in a range image, and its range."""
    (x, y, z), rows, columns = points_S, fov.rows, fov.columns
    range_m = root(squared_length(points_S))
    across = fma(_atan2(y, x), 0.5 / fov.half_width_rad, 0.5)
    up = (_atan2(z, root(fma(x, x, y * y))) - fov.lowest_rad) * (1 / (fov.highest_rad - fov.lowest_rad))
    is_in_range = (range_m >= fov.blind_m) & (range_m <= fov.range_m)
    is_in_view = is_in_range & (maximum(absolute(across - 0.5), absolute(up - 0.5)) <= 0.5 + _EDGE_SHARE)
    row, column = (
        minimum(floor(maximum(up, 0) * rows), rows - 1),
        minimum(floor(maximum(across, 0) * columns), columns - 1),
    )
    return where(is_in_view, fma(row, columns, column), rows * columns), range_m


@compiled
def count_in_view(fov: FieldOfView, pose: Array, points_W: Array) -> int:
    """Return how many of the points (n, 3) are in the field of view of a sensor at this pose."""
    offsets, count = as_columns(points_W, row_of(pose, 3)), 0
    for first in range(0, len(points_W), SIMD_WIDTH):
        cell, _ = locate(fov, in_axes(axes_in(pose), columns(offsets, first)))
        count += count_of(cell < fov.rows * fov.columns)
    return count

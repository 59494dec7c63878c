"""The inputs and outputs that anyone's network can declare, built the same way for datasets, Gymnasium and flight.

All are in frame V and at the primitive library's own speed, so one network serves every speed limit.
"""

import math
from typing import Literal

import numpy as np

from nprim_models.core.compiling import compiled
from nprim_models.core.geometry import Array, row_of
from nprim_models.planners.network_inputs import fit_cloud
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_models.trajectory import Piecewise

InputKind = Literal["points", "range_image"]
OutputKind = Literal["coefficients", "end_state"]

DEFAULT_POINTS = 666  # the paper's
DEFAULT_IMAGE_SHAPE = (16, 24)  # rows and columns: 3.75 degrees a pixel in the paper's view, about a trunk at 6 m


def encode_cloud(
    cloud_V: Array, kind: InputKind, shape: tuple[int, ...], sensor: Sensor, library: Library, rng: np.random.Generator
) -> Array:
    """A cloud as a network's first input, which is float32 and of the given shape.

    Points, (n, 3), are drawn at random if there are too many, and padded with 100 m if there are too few. A range
    image, (rows, columns) from the top left, spans the library's angles. Each pixel holds the distance to its nearest
    point as a share of the sensor's range, or 1 if it has none.
    """
    if kind == "points":
        return fit_cloud(cloud_V, shape[0], rng)
    width_rad, height_rad = math.radians(library.horizontal_deg), math.radians(library.vertical_deg)
    return _range_image(np.asarray(cloud_V, np.float32), shape[0], shape[1], width_rad, height_rad, sensor.range_m)


def end_state_of(coefficients_V: Array, library: Library) -> Array:
    """(..., 3) float32: where quintics (..., 6, 3) of the library's duration end, as a share of its radius."""
    powers = library.duration_s ** np.arange(5, -1, -1)
    return (powers @ coefficients_V / library.radius_m).astype(np.float32)


def coefficients_to(end_state: Array, start_V: Array, library: Library) -> Array:
    """(6, 3): the minimum-jerk quintic of the library's duration, from a start (3, 3) to an end state.

    Three numbers are an end at rest, as a share of the library's radius. Nine also give the end's velocity, as a share
    of the cruise speed, and its acceleration, as a share of the library's limit. Each vector is cut to a length of 1.
    """
    shares = np.zeros((3, 3))
    shares[: np.size(end_state) // 3] = np.reshape(end_state, (-1, 3))
    shares /= np.maximum(np.linalg.norm(shares, axis=1, keepdims=True), 1.0)
    end_V = shares * [[library.radius_m], [library.cruise_mps], [library.max_acceleration_mps2]]
    quintic = Piecewise.through(np.array([start_V, end_V]), np.array([0.0, library.duration_s]))
    return np.ascontiguousarray(quintic.coefficients[0, ::-1])


@compiled
def _range_image(cloud: Array, rows: int, columns: int, width_rad: float, height_rad: float, range_m: float) -> Array:
    image = np.ones((rows, columns), np.float32)
    for i in range(len(cloud)):
        x, y, z = row_of(cloud, i)
        level_m = math.hypot(x, y)
        down, right = 0.5 - math.atan2(z, level_m) / height_rad, 0.5 - math.atan2(y, x) / width_rad
        if 0 <= down <= 1 and 0 <= right <= 1:
            row, column = min(int(down * rows), rows - 1), min(int(right * columns), columns - 1)
            image[row, column] = min(image[row, column], math.hypot(level_m, z) / range_m)
    return image

"""Free space, kept as coarse range images of recent scans. A place is seen if one of them looked past it."""

import math
from typing import NamedTuple

import numpy as np

from nprim_models.geometry import Array, Vector, compiled, cross, dot, inlined, minus, norm, plus, times, vector_at
from nprim_models.scan import Scan, Sensor

_CELL_RAD = math.radians(2)
_KEPT = 64
_APART_M, _APART_COSINE = 0.3, math.cos(math.radians(8))  # a view nearer than this to the last is not worth keeping


class Window(NamedTuple):
    """A sensor's volume in view."""

    half_width_rad: float
    lowest_rad: float
    highest_rad: float
    blind_m: float
    range_m: float

    @classmethod
    def of(cls, sensor: Sensor) -> "Window":
        width_rad, lowest_rad, highest_rad = map(math.radians, sensor.view_deg)
        return cls(width_rad / 2, lowest_rad, highest_rad, sensor.blind_m, sensor.range_m)


def pose_of(scan: Scan) -> Array:
    """(4, 3): the sensor's axes, then its position, in the world."""
    R_WS, p_WS = scan.sensor.pose(scan.R_WB, scan.p_WB)
    return np.vstack([R_WS.T, p_WS])


class Views:
    def __init__(self, sensor: Sensor) -> None:
        self.window = window = Window.of(sensor)
        rows, columns = (window.highest_rad - window.lowest_rad) / _CELL_RAD, 2 * window.half_width_rad / _CELL_RAD
        self._images = np.empty((_KEPT, math.ceil(rows - 1e-6), math.ceil(columns - 1e-6)), np.float32)
        self._poses = np.empty((_KEPT, 4, 3))
        self._count = 0

    def add(self, pose: Array, scan: Scan) -> Array:
        """Returns the view's image: in each cell, how far the sensor saw before it met anything."""
        if self._count < 2 or self._last_two_differ():
            self._count += 1
        slot = (self._count - 1) % _KEPT
        self._poses[slot] = pose
        image = self._images[slot]
        _render(image, self.window, pose, scan.points_W)
        if scan.missed_S is not None and len(scan.points_W) + len(scan.missed_S) < len(scan.sensor.rays_S):
            # Some rays were blocked. Where none returned and none is known to have missed, nothing was seen.
            missed = np.empty_like(image)
            _render(missed, self.window, np.eye(4, 3), scan.missed_S * self.window.range_m / 2)
            image[np.isinf(image) & np.isinf(missed)] = 0.0
        return image

    def first_unseen(self, path: Array, radius_m: float, trusted: Array) -> int:
        """The first place on the path at which part of a body of this radius is in unseen space, or its length.

        `trusted` is (k, 5): upright capsules that count as seen, as x, y, lowest z, highest z and radius.
        """
        return _first_unseen(path, radius_m, trusted, self.window, self._images, self._poses, self._count)

    def _last_two_differ(self) -> bool:
        last, before = self._poses[(self._count - 1) % _KEPT], self._poses[(self._count - 2) % _KEPT]
        return math.dist(last[3], before[3]) > _APART_M or float(last[0] @ before[0]) < _APART_COSINE


@compiled
def _atan2(y: float, x: float) -> float:
    """To 0.1 degree, at a fraction of the cost."""
    slope = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-300)
    angle = slope * (math.pi / 4 + (1 - slope) * (0.2447 + 0.0663 * slope))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@inlined
def locate(window: Window, pose: Array, point: Vector, rows: int, columns: int) -> tuple[int, int, float]:
    """The row, column and range of a point. The row is -1 if the point is out of view."""
    offset = (point[0] - pose[3, 0], point[1] - pose[3, 1], point[2] - pose[3, 2])
    squared = dot(offset, offset)
    if not window.blind_m**2 <= squared <= window.range_m**2:
        return -1, 0, 0.0
    x = pose[0, 0] * offset[0] + pose[0, 1] * offset[1] + pose[0, 2] * offset[2]
    if x < 0 and window.half_width_rad < 1.5:  # behind a sensor that looks ahead: most of the map
        return -1, 0, 0.0
    y = pose[1, 0] * offset[0] + pose[1, 1] * offset[1] + pose[1, 2] * offset[2]
    z = pose[2, 0] * offset[0] + pose[2, 1] * offset[1] + pose[2, 2] * offset[2]
    across = (_atan2(y, x) + window.half_width_rad) / (2 * window.half_width_rad)
    up = (_atan2(z, math.sqrt(x * x + y * y)) - window.lowest_rad) / (window.highest_rad - window.lowest_rad)
    if not (-0.003 <= across <= 1.003 and -0.003 <= up <= 1.003):  # the outermost rays lie on the very edge
        return -1, 0, 0.0
    return min(int(up * rows), rows - 1), min(int(across * columns), columns - 1), math.sqrt(squared)


@compiled
def count_in_view(window: Window, pose: Array, points: Array) -> int:
    count = 0
    for i in range(len(points)):
        count += locate(window, pose, (points[i, 0], points[i, 1], points[i, 2]), 1, 1)[0] >= 0
    return count


@compiled
def _render(image: Array, window: Window, pose: Array, points: Array) -> None:
    image[:] = np.inf
    rows, columns = image.shape
    for i in range(len(points)):
        row, column, range_m = locate(window, pose, (points[i, 0], points[i, 1], points[i, 2]), rows, columns)
        if row >= 0:
            image[row, column] = min(image[row, column], range_m)


@compiled
def _is_seen(point: Vector, trusted: Array, window: Window, images: Array, poses: Array, count: int) -> bool:
    for x, y, low, high, radius in trusted:
        if norm(minus(point, (x, y, min(max(point[2], low), high)))) <= radius:
            return True
    for age in range(min(count, len(images))):
        slot = (count - 1 - age) % len(images)
        row, column, range_m = locate(window, poses[slot], point, images.shape[1], images.shape[2])
        if row >= 0 and range_m < images[slot, row, column]:
            return True
    return False


@compiled
def _first_unseen(
    path: Array, radius_m: float, trusted: Array, window: Window, images: Array, poses: Array, count: int
) -> int:
    for k in range(1, len(path)):
        place = vector_at(path[k], 0)
        step = minus(place, vector_at(path[k - 1], 0))
        if norm(step) < 1e-6:
            continue
        ahead = times(radius_m / norm(step), step)
        level = math.hypot(step[0], step[1])
        left = (-step[1] / level, step[0] / level, 0.0) if level > 1e-9 else (0.0, 1.0, 0.0)
        up = cross(ahead, left)
        for offset in (ahead, times(radius_m, left), times(-radius_m, left), up, times(-1.0, up)):
            if not _is_seen(plus(place, 1.0, offset), trusted, window, images, poses, count):
                return k
    return len(path)

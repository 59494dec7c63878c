"""Between our frames (east-north-up, forward-left-up) and PX4's (north-east-down, forward-right-down).

Each conversion is its own inverse.
"""

import math
from collections.abc import Sequence

from nprim_models.core.geometry import Array, Quaternion, Vector, wrap_angle

EARTH_RADIUS_M = 6_371_000.0  # PX4's local frame lies on a sphere of this radius


def swap_world(vector: Sequence[float] | Array) -> Vector:
    """Convert a vector between east-north-up and north-east-down."""
    return float(vector[1]), float(vector[0]), -float(vector[2])


def swap_body(vector: Sequence[float] | Array) -> Vector:
    """Convert a vector between forward-left-up and forward-right-down."""
    return float(vector[0]), -float(vector[1]), -float(vector[2])


def swap_yaw(yaw_rad: float) -> float:
    """Convert between a yaw that counts from east to the left, and one that counts from north to the right."""
    return wrap_angle(math.pi / 2 - yaw_rad)


def swap_attitude(q: Sequence[float] | Array) -> Quaternion:
    """Convert an attitude quaternion (w, x, y, z) between the two pairs of frames."""
    w, x, y, z = (float(part) / math.sqrt(2) for part in q)
    return w + z, x + y, x - y, w - z


def east_north_m(origin_deg: tuple[float, float], place_deg: tuple[float, float]) -> tuple[float, float]:
    """Return the offset from one latitude and longitude to another, in PX4's azimuthal equidistant projection."""
    start, latitude = math.radians(origin_deg[0]), math.radians(place_deg[0])
    across = math.radians(place_deg[1] - origin_deg[1])
    east = math.cos(latitude) * math.sin(across)
    north = math.cos(start) * math.sin(latitude) - math.sin(start) * math.cos(latitude) * math.cos(across)
    up = math.sin(start) * math.sin(latitude) + math.cos(start) * math.cos(latitude) * math.cos(across)
    bearing, distance_m = math.atan2(east, north), EARTH_RADIUS_M * math.atan2(math.hypot(east, north), up)
    return distance_m * math.sin(bearing), distance_m * math.cos(bearing)

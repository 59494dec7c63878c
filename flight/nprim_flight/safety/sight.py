"""What a sensor's range and field of view allow: the speed, the slopes, and the volume that it cannot see at rest."""

import math

import numpy as np

from nprim_flight.control.braking import stop_duration_s
from nprim_flight.mapping.obstacles import KEPT_WITHIN_M
from nprim_flight.mapping.take_off_column import MAX_DRIFT_M
from nprim_models.core.geometry import Array, Vector
from nprim_models.primitives.reach import REACTION_S
from nprim_models.scan import Sensor

MAX_ASIDE_M = 0.15  # the most that must be seen beside the body, for its tracking error
_SLOPE_SHARE = 0.6  # of the view's angle above or below level; the rest is for the body's height and its pitch
_LEAST_VIEW_DEG = 8.0  # a sensor that sees less far above or below level is treated as if it saw this far
_TILT_DEG = 4.0  # by which the view is taken to be narrower at the start, as the aircraft leans into a breeze
_HEADROOM_M = 0.05  # above and below the body, in the trusted volume: for the drift of a hover
_SPEED_STEP_MPS = 0.1  # to which the speed is found


def stopping_speed_mps(sensor: Sensor, radius_m: float, braking_mps2: float, limit_mps: float) -> float:
    """Return the highest speed, up to the limit, from which the aircraft can react and stop within sight."""
    sight_m, speed_mps = min(sensor.range_m, KEPT_WITHIN_M) - radius_m, limit_mps
    while speed_mps * (REACTION_S + stop_duration_s(speed_mps, braking_mps2) / 2) > sight_m:
        if speed_mps <= 2 * _SPEED_STEP_MPS:
            break
        speed_mps -= _SPEED_STEP_MPS
    return speed_mps


def _view_deg(sensor: Sensor) -> tuple[float, float]:
    """Return how far above and how far below level the sensor sees, straight ahead of a level aircraft."""
    _, lowest_deg, highest_deg = sensor.view_deg
    up_deg, down_deg = highest_deg + sensor.mount_tilt_deg, -lowest_deg - sensor.mount_tilt_deg
    return min(max(up_deg, _LEAST_VIEW_DEG), 89.0), min(max(down_deg, _LEAST_VIEW_DEG), 89.0)


def slopes(sensor: Sensor) -> tuple[float, float]:
    """Return the steepest climb and the steepest descent of a route, each as a rise over a level distance."""
    up_deg, down_deg = _view_deg(sensor)
    return math.tan(math.radians(_SLOPE_SHARE * up_deg)), math.tan(math.radians(_SLOPE_SHARE * down_deg))


def trusted_volume(sensor: Sensor, radius_m: float, start_W: Array, rest_W: Array, take_off_W: Vector | None) -> Array:
    """Return the one volume that counts as free without being seen, as `LocalMap.first_unseen` takes it.

    After a take-off it is the column that the aircraft climbed through. For a start in the air it is a disc as thick
    as the aircraft, which reaches to where the whole body has come into view in level flight. If the aircraft
    starts with a velocity, there is a second disc at `rest_W`, where its first stop would end.
    """
    half_m = radius_m + _HEADROOM_M
    if take_off_W:
        return np.array([[take_off_W[0], take_off_W[1], -np.inf, start_W[2] + half_m, radius_m + MAX_DRIFT_M, 0.0]])
    (ahead_m, aside_m, above_m), (up_deg, down_deg) = sensor.mount_position_m, _view_deg(sensor)
    edges = (  # how far the body stands out from the sensor, and how far the sensor sees that way
        (radius_m - above_m, up_deg - _TILT_DEG),
        (radius_m + above_m, down_deg - _TILT_DEG),
        (radius_m + MAX_ASIDE_M + abs(aside_m), min(sensor.view_deg[0] / 2, 89.0)),
    )
    hidden_m = max(sensor.blind_m, *(out_m / math.tan(math.radians(angle_deg)) for out_m, angle_deg in edges))
    reach_m = math.hypot(max(ahead_m + hidden_m, 0.0), radius_m + MAX_ASIDE_M)
    centres = np.unique([start_W, rest_W], axis=0).tolist()
    return np.array([[x, y, z - half_m, z + half_m, reach_m, 0.0] for x, y, z in centres])

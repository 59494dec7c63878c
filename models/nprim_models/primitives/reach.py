"""Scales the primitives' length and duration, for a speed limit and for slowing down."""

from collections.abc import Iterator
from functools import lru_cache

from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor

# Shares of the full reach, tried in turn. The duration goes with the share's square root: that keeps the
# acceleration, and so lowers the speed.
SHARES = (1.0, 0.6, 0.35, 0.2)
FASTEST = 3.0  # start speed times duration over reach; much beyond this a primitive overshoots and doubles back
LIBRARY_SPEED_MPS = 4.0  # the speed that the paper's radius suits
AIM_SHARE = 1.02  # replanning every 0.5 m settles 2.3 % under a primitive's cruise speed, so planners aim this higher
_PACE_STEP_MPS = 2.5  # above the present speed
GROWTH = 0.85  # makes the paper's 5 m into 8 m at 7 m/s
REACTION_S = 0.3  # from an obstacle's coming into range until the aircraft brakes: a scan, a plan, and its first part
_STOP_S2_PER_M = 0.125  # the distance of a stop over the speed squared, at the 6 m/s^2 of an aircraft under PX4
_FARTHEST_M = 30.0  # all that a map keeps
_RADIUS_M = Library().radius_m


def _size(speed_mps: float) -> float:
    """Return the factor by which primitives grow at this speed limit."""
    return max(1.0, speed_mps / LIBRARY_SPEED_MPS) ** GROWTH


def pace_mps(speed_mps: float) -> float:
    """Return the speed to size primitives for, at this present speed. Clutter may not allow the aircraft much more."""
    return max(LIBRARY_SPEED_MPS, round(2 * (speed_mps + _PACE_STEP_MPS)) / 2)


def radius_m(speed_mps: float) -> float:
    """Return the reach of the paper's primitives, grown for this speed."""
    return _RADIUS_M * _size(speed_mps)


@lru_cache
def grown_for(library: Library, speed_mps: float) -> Library:
    """Above the paper's speed, primitives grow: running the same ones faster would ask for too much thrust.

    The cruise speed stays, since `LocalFrame` sets the pace. The acceleration limit holds at that pace.
    """
    size = _size(speed_mps)
    pace = max(1.0, speed_mps / library.cruise_mps)
    return library.model_copy(
        update={
            "radius_m": library.radius_m * size,
            "duration_s": library.duration_s * size,
            "max_acceleration_mps2": library.max_acceleration_mps2 / pace**2,
        }
    )


def sensor_for(sensor: Sensor, speed_mps: float) -> Sensor:
    """Return the sensor with its range grown as the primitives are at this speed limit, and to where it can stop."""
    stop_m = min(speed_mps * (REACTION_S + _STOP_S2_PER_M * speed_mps), _FARTHEST_M)
    range_m = sensor.range_m * _size(speed_mps)
    return sensor.model_copy(update={"range_m": max(range_m, stop_m) if speed_mps > LIBRARY_SPEED_MPS else range_m})


def shortened(library: Library, speed_mps: float, goal_m: float) -> Iterator[Library]:
    """Yield ever shorter libraries, the first of which ends no farther off than the goal."""
    shortest = (speed_mps * library.duration_s / (FASTEST * library.radius_m)) ** 2
    for step in SHARES:
        share = min(1.0, max(step * min(1.0, goal_m / library.radius_m), shortest, 1e-3))
        yield library.model_copy(
            update={"radius_m": library.radius_m * share, "duration_s": library.duration_s * share**0.5}
        )
        if share <= shortest:
            return

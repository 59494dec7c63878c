"""Settings that no aircraft could fly with. They are wrong input, and would otherwise be charged to the planner.

These are not validators, since stored results and datasets may hold any values and must still open.
"""

import math
from operator import attrgetter

import numpy as np

from nprim_models.core.settings import Settings
from nprim_models.errors import InputError

# Far past what a small drone can fly with, so that a sweep can find where it fails, and a wrong unit is still caught.
_RANGES = {
    "vehicle.conditions.wind_mps": (0.0, 40.0),  # a hurricane starts at 33 m/s
    "vehicle.conditions.gust_mps": (0.0, 20.0),  # two standard deviations are that wind
    "vehicle.conditions.range_noise_m": (0.0, 2.0),  # a hundred times a Mid-360's
    "vehicle.conditions.position_noise_m": (0.0, 10.0),  # several times a plain GPS receiver's
    "vehicle.conditions.velocity_noise_mps": (0.0, 10.0),  # the highest speed limit
    "vehicle.conditions.drift_mps": (0.0, 10.0),  # likewise
    "vehicle.conditions.mass_factor": (0.1, 10.0),  # a factor of ten either way is another aircraft
    "vehicle.airframe.motor_lag_s": (0.0, 1.0),  # over thirty times the default; more is likely milliseconds
    "vehicle.airframe.drag_per_s": (0.0, 10.0),  # it would then fall no faster than 1 m/s
    "sensor.mount_position_m": (0.0, 2.0),  # twice the largest radius; more is likely centimetres or millimetres
}


def require_plausible(settings: Settings) -> None:
    """For what a user asks to fly: a trial or a collection, each of which has a `vehicle` and a `sensor`."""
    for key, (low, high) in _RANGES.items():
        if not low <= math.hypot(*np.atleast_1d(value := attrgetter(key)(settings))) <= high:
            raise InputError(f"{key} = {value}: its size must be from {low:g} to {high:g}")

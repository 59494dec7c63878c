"""Plausible quadrotors around the one of the `field` preset."""

from typing import Any

import numpy as np

_MASS_KG = 1.2, 2.4
_ARM_M = 0.15, 0.21
_INERTIA_SHARE = 0.34  # of the mass times the arm squared, about a level axis: that of the `field` airframe
_INERTIA_SPREAD = 0.75, 1.2  # factors on that
_YAW_INERTIA_RATIO = 1.8  # to the inertia about a level axis: nearly that of a flat body
_THRUST_TO_WEIGHT = 1.9, 2.8
_MOTOR_LAG_S = 0.03, 0.07
_DRAG_PER_S = 0.2, 0.4


def random_airframe(rng: np.random.Generator, radius_m: tuple[float, float]) -> dict[str, Any]:
    """Draw the keys of an airframe, whose inertia goes with its mass and its arms."""
    mass_kg, arm_m = rng.uniform(*_MASS_KG), rng.uniform(*_ARM_M)
    inertia_kgm2 = _INERTIA_SHARE * mass_kg * arm_m**2 * rng.uniform(*_INERTIA_SPREAD)
    return {
        "mass_kg": mass_kg,
        "arm_m": arm_m,
        "inertia_kgm2": [inertia_kgm2, inertia_kgm2, _YAW_INERTIA_RATIO * inertia_kgm2],
        "radius_m": rng.uniform(*radius_m),
        "thrust_to_weight": rng.uniform(*_THRUST_TO_WEIGHT),
        "motor_lag_s": rng.uniform(*_MOTOR_LAG_S),
        "drag_per_s": rng.uniform(*_DRAG_PER_S),
    }

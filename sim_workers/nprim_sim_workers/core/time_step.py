"""The fixed time step of every simulator, and the steps on which a sensor measures."""

import math

from nprim_models.scan import Sensor

STEP_S = 0.005  # physics and control
_ROUNDING = 1e-9  # of a scan's period: one that ends on a step must not slip to the next


def is_scan_due(sensor: Sensor, step: int) -> bool:
    """On the first step of each period, counted from the reset, so that any rate holds on average."""
    share = sensor.rate_hz * STEP_S
    return math.floor(step * share + _ROUNDING) > math.floor((step - 1) * share + _ROUNDING)


def next_scan_step(sensor: Sensor, step: int) -> int:
    """Return the step of the scan that follows one at this step."""
    step += max(1, math.floor(1 / (sensor.rate_hz * STEP_S)) - 1)
    while not is_scan_due(sensor, step):
        step += 1
    return step

"""A sensor that takes its whole grid of rays at one instant, as the simulator measures them."""

from collections.abc import Callable

from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.scan import Scan, Sensor
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due
from nprim_sim_workers.vehicle.conditions import Disturbances


class GridLidar:
    def __init__(self, ranges: Callable[[], Array], sensor: Sensor, disturbances: Disturbances) -> None:
        self._ranges, self._sensor, self._disturbances = ranges, sensor, disturbances

    def poll(self, step: int, state: Array, estimate: Array) -> Scan | None:
        if not is_scan_due(self._sensor, step):
            return None
        ranges_m = self._disturbances.measure(self._ranges())
        R_WB, p_WB = matrix_of(estimate[ATTITUDE:]), estimate[POSITION_XYZ]
        return Scan.from_ranges(self._sensor, step * STEP_S, R_WB, p_WB, ranges_m)

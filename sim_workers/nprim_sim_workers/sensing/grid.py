"""A sensor that takes its whole grid of rays at one instant, as the simulator measures them."""

from nprim_flight.airframe import ATTITUDE, POSITION_XYZ
from nprim_models.geometry import Array, matrix_of
from nprim_models.scan import Scan, Sensor
from nprim_sim_workers.conditions import Disturbances
from nprim_sim_workers.simulator import STEP_S, Simulator, is_scan_due


class GridLidar:
    def __init__(self, simulator: Simulator, sensor: Sensor, disturbances: Disturbances) -> None:
        self._simulator, self._sensor, self._disturbances = simulator, sensor, disturbances

    def poll(self, step: int, state: Array, estimate: Array) -> Scan | None:
        if not is_scan_due(self._sensor, step):
            return None
        ranges_m = self._disturbances.measure(self._simulator.ranges()[0])
        R_WB, p_WB = matrix_of(estimate[ATTITUDE:]), estimate[POSITION_XYZ]
        return Scan.from_ranges(self._sensor, step * STEP_S, R_WB, p_WB, ranges_m)

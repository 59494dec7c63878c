"""A sensor that casts all its rays at one instant: the paper's grid lidar, or a depth camera."""

from nprim_flight.core.airframe import ATTITUDE, POSITION_XYZ
from nprim_models.core.geometry import Array, matrix_of
from nprim_models.scan import Scan
from nprim_sim_workers.core.time_step import STEP_S, next_scan_step
from nprim_sim_workers.sensors.model import SensorSetup


class GridLidar:
    """Adds rain and noise to the ranges that the simulator measures, and stamps them with the estimated pose."""

    processing_s = 0.0  # its scans need no deskewing

    def __init__(self, setup: SensorSetup) -> None:
        self._ranges, self._sensor, self._disturbances = setup.ranges, setup.sensor, setup.disturbances
        self._due_step = 0

    def poll(self, step: int, state: Array, estimate: Array) -> Scan | None:
        """See `SensorModel.poll`."""
        if step < self._due_step:
            return None
        self._due_step = next_scan_step(self._sensor, step)
        ranges_m = self._disturbances.with_false_returns(self._ranges(), self._sensor.range_m)
        ranges_m = self._disturbances.measure(ranges_m)
        R_WB, p_WB = matrix_of(estimate[ATTITUDE:]), estimate[POSITION_XYZ]
        return Scan.from_ranges(self._sensor, step * STEP_S, R_WB, p_WB, ranges_m)

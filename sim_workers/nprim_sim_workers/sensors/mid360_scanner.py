"""The Mid-360 as a benchmark's sensor: the model's packets, read by the flight program's own code."""

from time import perf_counter

import numpy as np

from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_models.core.geometry import Array
from nprim_models.scan import Scan
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due
from nprim_sim_workers.sensors.lidar_pose import LidarPose
from nprim_sim_workers.sensors.mid360 import REACH_M, Mid360
from nprim_sim_workers.sensors.model import SensorSetup

_BENCHMARK_REACH_M = 15.0  # returns beyond the planner's range are only counted, so casting to 40 m would waste time
_BATCH_STEPS = 7  # rays are cast together for this long: the farther their origins spread, the less the caster culls
_ODOMETRY_STEPS = 2  # 100 Hz, the rate that PX4 is asked for


class Mid360Scanner:
    """The sensor model for a benchmark: a `Mid360`, read by the flight program's own `ScanAssembler`.

    Attributes:
        pose: The odometry on the same packets, if the aircraft flies by it.
    """

    def __init__(self, setup: SensorSetup) -> None:
        self.processing_s = 0.0
        self._sensor = sensor = setup.sensor
        reach_m = max(sensor.range_m, REACH_M if setup.gives_pose else _BENCHMARK_REACH_M)
        noise_m = setup.disturbances.range_noise_m
        self._lidar = Mid360(setup.world, sensor, setup.radius_m, setup.rng, reach_m, noise_m, setup.disturbances)
        self._lidar.panorama = setup.panorama
        self._assembler = ScanAssembler(sensor, 0.0, setup.radius_m)
        self.pose = LidarPose(self._lidar, setup.radius_m) if setup.gives_pose else None
        self._states: list[Array] = []  # since rays were last cast
        self._datagrams: list[bytes] = []  # since the last scan

    def poll(self, step: int, state: Array, estimate: Array) -> Scan | None:
        """See `SensorModel.poll`."""
        time_s, is_due = step * STEP_S, is_scan_due(self._sensor, step)
        self._states.append(state)
        if is_due or len(self._states) == _BATCH_STEPS:
            self._datagrams += self._lidar.point_packets(time_s, np.array(self._states))
            self._states.clear()
        if is_due or step % _ODOMETRY_STEPS == 0:
            self._assembler.add_pose(time_s, estimate)
        if not is_due:
            return None
        if self.pose:  # a process of its own on the aircraft, so it is not charged to planning
            self.pose.add_packets(self._datagrams)
        began_s = perf_counter()
        self._assembler.add_packets(time_s, self._datagrams)
        scan, self._datagrams = self._assembler.end_scan(), []
        self.processing_s = perf_counter() - began_s
        return scan

"""Measures the odometry in closed loop: python odometry.py FLIGHTS SCENARIO...

The `field` aircraft flies each scenario by the odometry, at 4 and at 7 m/s. If rko-lio is installed, it is given the
same packets, with each of two settings. Errors are of the lidar's position, against the simulator's truth.
"""

import sys
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

import nprim
from nprim_flight.core.airframe import ATTITUDE_WXYZ, GRAVITY_MPS2, POSITION_XYZ
from nprim_flight.drivers.livox import packets
from nprim_models.core import overrides
from nprim_sim_workers.sensors import mid360_scanner
from nprim_sim_workers.sensors.lidar_pose import LidarPose

STARTING = 10  # scans, before the aircraft sets off
RKO_SETTINGS = {
    "rko": {"initialization_phase": True},
    "rko_fine": {"initialization_phase": True, "voxel_size": 0.5},  # the best of seven in a tuning world
}


class Watched(LidarPose):
    """Keeps the packets, the estimates and the CPU time of the latest flight."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        Watched.latest, self.batches, self.estimates, self.cpu_s = self, [], [], []

    def add_packets(self, datagrams):
        self.batches.append(self._inertial + datagrams)
        began_s = time.thread_time()
        super().add_packets(datagrams)
        self.cpu_s.append(time.thread_time() - began_s)

    def _take(self, estimate):
        self.estimates.append(estimate)
        super()._take(estimate)

    def true_positions(self, stamps_s):
        """In the odometry's frame: from where the lidar started, with x along the aircraft's first heading."""
        states = np.array([self._states[0], *map(self._true_state, stamps_s)])
        attitudes = Rotation.from_quat(states[:, ATTITUDE_WXYZ], scalar_first=True)
        positions = states[:, POSITION_XYZ] + attitudes.apply(self._lidar.mount[1].copy())
        return attitudes[0].inv().apply(positions[1:] - positions[0])


def fitted_errors(found, true):
    """The errors after the rigid fit that makes them least."""
    found, true = found - found.mean(axis=0), true - true.mean(axis=0)
    return Rotation.align_vectors(true, found)[0].apply(found) - true


def rms(errors):
    return np.sqrt((errors**2).sum(axis=1).mean())


def largest_step(errors):
    return np.linalg.norm(np.diff(errors[STARTING:], axis=0), axis=1).max()


def rko_positions(batches, settings):
    from rko_lio.config import LIOConfig
    from rko_lio.lio import LIO

    lio, imu_to_lidar = LIO(LIOConfig(max_num_threads=1, **settings)), np.eye(4)
    imu_to_lidar[:3, 3] = packets.IMU_POSITION_M
    for batch in map(packets.parse_packets, batches):
        is_imu = batch.headers["kind"] == packets.IMU
        for stamp_ns, (rate, force_g) in zip(
            batch[is_imu].headers["stamp_ns"], packets.decode_imu(batch[is_imu]), strict=True
        ):
            lio.add_imu_measurement(GRAVITY_MPS2 * force_g, rate, stamp_ns, imu_to_lidar)
        points, times_s = packets.decode_points(batch[~is_imu])
        if len(points):
            lio.register_scan(points, np.rint(1e9 * times_s), np.eye(4))
    stamps_ns, poses = lio.poses_with_timestamps()
    return stamps_ns / 1e9, np.array(poses)[:, :3]


def measures(scenario, speed_mps, seed):
    with overrides.attribute(mid360_scanner, "LidarPose", Watched):
        flight = nprim.fly(scenario=scenario, seed=seed, speed_mps=speed_mps, preset="field", vehicle={"pose": "lidar"})
    watched, poses = Watched.latest, [estimate.pose for estimate in Watched.latest.estimates]
    found, true = np.array([pose.p_WL for pose in poses]), watched.true_positions([pose.time_s for pose in poses])
    deviations = np.sqrt([estimate.covariance_m2.diagonal() for estimate in watched.estimates])
    row = {
        "success": flight.outcome == "success",
        "flown_m": np.linalg.norm(np.diff(true, axis=0), axis=1).sum(),
        "fitted_rms_m": rms(fitted_errors(found, true)),
        "rms_m": rms(found - true),
        "last_m": np.linalg.norm((found - true)[-1]),
        "last_level_m": np.linalg.norm((found - true)[-1, :2]),
        "step_m": largest_step(found - true),
        "within_3": (np.abs(found - true) < 3 * deviations).all(axis=1).mean(),
        "not_good": np.mean([estimate.health.quality > 0 for estimate in watched.estimates[STARTING:]]),
        "cpu_ms": 1e3 * np.median(watched.cpu_s),
        "cpu_ms_p99": 1e3 * np.percentile(watched.cpu_s[3:], 99),
    }
    for name, settings in RKO_SETTINGS.items() if find_spec("rko_lio") else ():
        began_s = time.thread_time()
        stamps_s, positions = rko_positions(watched.batches, settings)
        row[f"{name}_cpu_ms"] = 1e3 * (time.thread_time() - began_s) / len(watched.batches)
        errors = fitted_errors(positions, watched.true_positions(stamps_s))
        row |= {f"{name}_rms_m": rms(errors), f"{name}_step_m": largest_step(errors)}
    return row


if __name__ == "__main__":
    cases = [(scenario, speed_mps) for scenario in sys.argv[2:] for speed_mps in (4, 7)]
    rows = {(*case, seed): measures(*case, seed) for case in cases for seed in range(int(sys.argv[1]))}
    table = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    worst = {column: "max" if "step" in column else "mean" for column in table}
    print(table.groupby(level=[0, 1], sort=False).agg(worst).round(3).T.to_string())

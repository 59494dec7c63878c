"""Prints the memory of a process that runs the odometry for 30 minutes, through forest that is new all the way.

PYTHONPATH=tests:tests/flight python examples/studies/odometry_memory.py
"""

import numpy as np
import psutil
from test_odometry import Carried, trees

from nprim_flight.estimation.odometry.feed import add_packets
from nprim_flight.estimation.odometry.odometry import LidarOdometry
from nprim_sim_workers.worlds.world import World

DURATION_S, SPEED_MPS = 1800, 2.0
LENGTH_M = DURATION_S * SPEED_MPS

carried = Carried(World(cylinders=trees(-15, LENGTH_M + 15, round(LENGTH_M))), DURATION_S + 1, SPEED_MPS)
R_BL, _ = carried.lidar.mount
odometry = LidarOdometry(0.3, 0.05, carried.lidar.imu.calibration(R_BL), tuple(R_BL[0]))
for scan, (time_s, datagrams) in enumerate(carried.batches(), 1):
    add_packets(odometry, datagrams)
    estimates = [*odometry.estimates()]
    if scan % 1500 == 0:
        error_m = np.linalg.norm(carried.errors_m(estimates[-1:])) if estimates else np.nan
        print(f"{time_s:.0f} s: {psutil.Process().memory_info().rss / 1e6:.1f} MB, {error_m:.2f} m off", flush=True)

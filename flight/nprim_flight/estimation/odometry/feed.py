"""From a Mid-360's packets to the odometry, and from the lidar's pose to the aircraft's state."""

from collections.abc import Sequence

import numpy as np

from nprim_flight.core.airframe import GRAVITY_MPS2
from nprim_flight.drivers.livox.packets import IMU, decode_imu, decode_points, parse_packets
from nprim_flight.estimation.odometry.odometry import LidarOdometry, Pose
from nprim_models.core.geometry import Array, attitude


def add_packets(odometry: LidarOdometry, datagrams: Sequence[bytes]) -> int:
    """Give the odometry the points and the IMU readings of these datagrams. Returns the number of readings."""
    packets = parse_packets(datagrams)
    is_imu = packets.headers["kind"] == IMU
    if is_imu.any():
        readings = decode_imu(inertial := packets[is_imu])
        odometry.add_imu(inertial.stamps_s, readings[:, 0], GRAVITY_MPS2 * readings[:, 1])
    odometry.add_points(*decode_points(packets[~is_imu]))
    return int(is_imu.sum())


def body_state(pose: Pose, R_BL: Array, p_BL: Array) -> Array:
    """Return the aircraft's state in the odometry's frame, given the lidar's pose and its mount."""
    R_WB, rate_B = pose.R_WL @ R_BL.T, R_BL @ pose.rate_L
    position, velocity = pose.p_WL - R_WB @ p_BL, pose.velocity_W - R_WB @ np.cross(rate_B, p_BL)
    yaw_rad = float(np.arctan2(R_WB[1, 0] - R_WB[0, 1], R_WB[0, 0] + R_WB[1, 1]))
    return np.array([*position, *velocity, *attitude(tuple(R_WB[:, 2]), yaw_rad), *rate_B])

import numpy as np
import pytest

from nprim_models.planners.fence import Fence
from nprim_models.scan import Scan, Sensor
from rigs import scan_of


def test_zeros_nans_and_infinities_are_dropped():
    scan = scan_of([(0, 0, 0), (np.nan, 1, 1), (1, np.inf, 1), (-np.inf, 0, 0), (1, 2, 3)])
    np.testing.assert_array_equal(scan.points_W, [[1, 2, 3]])


def test_a_blocked_ray_is_neither_a_point_nor_a_miss():
    sensor = Sensor(rows=2, columns=2)
    scan = Scan.from_ranges(sensor, 0.0, np.eye(3), np.zeros(3), np.array([2.0, np.inf, -np.inf, 0.05]))
    np.testing.assert_allclose(scan.points_S, 2 * sensor.rays_S[:1])
    np.testing.assert_allclose(scan.missed_S, sensor.rays_S[1:2])


def test_the_mount_and_the_pose_place_a_point():
    sensor = Sensor(mount_tilt_deg=30, mount_position_m=(0.1, 0, 0))
    yaw_90 = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    scan = Scan(sensor, 0.0, yaw_90, np.array([5.0, 5, 2]), np.array([[2.0, 0, 0]]), np.zeros(1))
    np.testing.assert_allclose(scan.points_W, [[5, 5.1 + 3**0.5, 3]])


def test_a_fence_shows_as_a_wall_only_within_range():
    assert len(Fence(max=(6.5, 50, 50)).points_in_view(scan_of([]))) == 0
    points = Fence(max=(3, 50, 50)).points_in_view(scan_of([]))
    assert len(points) > 100
    assert points[:, 0] == pytest.approx(3)


def test_a_fence_near_by_becomes_a_close_grid_of_points():
    fence, centre = Fence(max=(50, 2, 50)), np.array([7.0, 0, 3])
    assert len(fence.points_near(centre, 1.9)) == 0
    points = fence.points_near(centre, 4.0)
    assert (points[:, 1] == 2).all()
    assert np.linalg.norm(points - centre, axis=1).max() <= 4
    assert np.linalg.norm(points - (8.1, 2, 4.6), axis=1).min() < 0.18

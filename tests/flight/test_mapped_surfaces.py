"""Mapped surfaces neither grow nor vanish."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from nprim_sim_workers.worlds.world import World
from scanning import GRID, MID360, approach, mapped

BOTH = pytest.mark.parametrize("sensor", [GRID, MID360], ids=["grid", "mid360"])
DOOR = np.array([0.0, 0.0, 2.0])  # the middle of an opening 1 m wide, in a wall 0.2 m thick


def wall_with_door(x_m=0.0):
    return World(columns=np.array([[x_m, side * 3.5, 0.1, 3, 0, 5] for side in (1, -1)]))


@BOTH
@pytest.mark.parametrize("x_m", [0.02, 0.05, 0.07])  # the face against the map's cells
def test_range_noise_does_not_thicken_a_wall(sensor, x_m):
    world = wall_with_door(x_m)
    points = mapped(approach(world, sensor, -1.5, -1.5, hover_s=3.0)).points_near(DOOR, 1.5)
    assert np.quantile(world.clearance_m(points), 0.99) < 0.045


@BOTH
def test_a_door_that_a_wrong_pose_narrowed_opens_again_and_keeps_its_jambs(sensor):
    world = wall_with_door()
    scans = approach(world, sensor, -1.5, -1.5, hover_s=4.0)
    wrong = [
        replace(scan, p_WB=scan.p_WB + (-0.08, 0.08 * side, 0))
        for scan, side in zip(scans[:10], [1, -1] * 5, strict=True)
    ]
    narrowed, points = (mapped(some).points_near(DOOR, 0.65) for some in (wrong, wrong + scans[10:]))
    assert world.clearance_m(narrowed).max() > 0.1 and world.clearance_m(points).max() < 0.06
    jambs = [(-0.1, side * 0.5, z) for side in (1, -1) for z in np.arange(1.7, 2.3, 0.02)]
    assert KDTree(points).query(jambs)[0].max() < 0.1


@BOTH
@pytest.mark.parametrize("gap_m", [0.1, 0.2, 0.4])
@pytest.mark.parametrize("share", [0, 1e-3])
def test_a_wire_just_in_front_of_a_wall_stays_in_the_map(sensor, gap_m, share):
    ends = np.array([(-gap_m, -1.0, 1.6), (-gap_m, 1.0, 2.4)])
    world = World(columns=np.array([[1.0, 0, 1, 9, 0, 9]]), capsules=np.array([[*ends.ravel(), 0.01]]))
    points = mapped(approach(world, sensor, -2.0, -2.0, hover_s=3.0, false_return_share=share)).points_near(DOOR, 2)
    off_the_wall = points[points[:, 0] < -gap_m + 0.05]
    assert KDTree(off_the_wall).query(np.linspace(*ends, 50))[0].max() < 0.15

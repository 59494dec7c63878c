"""Goals at a height above the terrain, in simulated time."""

import numpy as np
import pytest

from bench_top import BenchTop, mission_to
from nprim_flight.mapping.ground import GroundMap
from nprim_flight.mapping.terrain import terrain_m
from nprim_flight.onboard.phases import Phase
from nprim_sim_workers.worlds.voxels import Voxels
from nprim_sim_workers.worlds.world import World

RISE = 0.25  # 14 degrees


def ridge_m(x):
    """Level, then up by 5 m, along a top, and down again."""
    return np.interp(x, [5, 5 + 5 / RISE, 30, 30 + 5 / RISE], [0, 5, 5, 0])


def test_it_follows_a_ridge_up_and_down():
    voxels, (x, y) = (
        Voxels.empty((0.0, -10.0, 0.0), 0.1, np.array([520, 200, 52])),
        np.mgrid[51:500, 0:200].reshape(2, -1),
    )
    for below in (1, 2):
        voxels.fill(np.column_stack([x, y, (np.rint(10 * ridge_m(x / 10)) - below).clip(0)]).astype(np.int32))
    goals = [{"east_m": east_m, "north_m": 0, "above_ground_m": 2.5} for east_m in (18, 48)]
    bench = BenchTop(mission_to(goals=goals, speed_mps=3, finish="hold"), World(voxels=voxels)).start()
    bench.reach(Phase.NAVIGATING)
    began = len(bench.states)
    assert bench.finish() is None and abs(bench.position[0] - 48) < 1.2
    path = np.array(bench.states[began:])
    heights_m = path[:, 2] - ridge_m(path[:, 0])
    assert heights_m.min() > 1.8 and heights_m.max() < 3.4 and heights_m[-1] == pytest.approx(2.5, abs=0.6)


def test_bushes_do_not_lift_the_terrain_and_unseen_ground_has_no_height():
    ground, position, place = GroundMap(), np.array([0.0, 0.0, 2.0]), np.array([8.0, 0.0, 2.0])
    assert np.isnan(terrain_m(ground, position, place))
    x, y = np.mgrid[0:7:0.2, -5:5:0.2].reshape(2, -1)
    ground.add(0.0, position, np.column_stack([x, y, 0.1 * x + 1.2 * (np.hypot(x - 5, y) < 1.5)]))
    assert terrain_m(ground, position, place) == pytest.approx(0.8, abs=0.1)

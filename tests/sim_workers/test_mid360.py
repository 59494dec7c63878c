from pathlib import Path

import numpy as np
import pytest

from nprim_flight.core.airframe import level_state
from nprim_models.errors import InputError
from nprim_models.scan import MID360_TILT_DEG, Sensor
from nprim_sim_workers.backends.simulator import Simulation, require_able_to_simulate
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.mid360 import POINTS_PER_S, Mid360Scanner, pattern
from nprim_sim_workers.sensors.model import SensorSetup
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.worlds.world import World
from rigs import dense, fly_default

PUBLISHED = Path(__file__).parents[3] / "shared/data/mid360/mid360_first200k.npy"
TILTED = Sensor(kind="mid360", mount_tilt_deg=MID360_TILT_DEG)


def angles_deg(rays):
    return np.degrees(np.arctan2(rays[:, 1], rays[:, 0])), np.degrees(np.arcsin(rays[:, 2]))


def test_the_pattern_follows_the_published_one():
    if not PUBLISHED.exists():
        pytest.skip("the published scan pattern is not at hand")
    azimuth, elevation = np.load(PUBLISHED).T
    rays = np.column_stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )
    apart_deg = np.degrees(np.linalg.norm(pattern(0, len(rays)) - rays, axis=1))
    assert np.sqrt((apart_deg**2).mean()) < 0.7


def test_its_view_and_its_share_of_the_papers_window():
    rays = pattern(0, POINTS_PER_S)
    np.testing.assert_allclose(np.linalg.norm(rays, axis=1), 1)
    azimuth, elevation = angles_deg(rays)
    assert (elevation.min(), elevation.max()) == pytest.approx((-7, 52), abs=0.7)
    assert ((np.abs(azimuth) < 45) & (elevation < 30)).mean() == pytest.approx(1 / 6, abs=0.01)


def test_it_does_not_repeat_so_coverage_grows():
    def cells(scans):
        return len(np.unique(np.column_stack(angles_deg(pattern(0, 20_000 * scans))) // 0.5, axis=0))

    assert cells(1) * 2.5 < cells(5)


def test_a_sweep_taken_at_speed_lands_on_the_true_surface_with_noise_and_dropouts():
    world, rng = World(cylinders=np.array([[0.0, 3, 0.5, 99], [4.0, 0, 0.5, 99]])), np.random.default_rng(0)
    lidar = Mid360Scanner(SensorSetup(TILTED, world, 0.15, None, Disturbances(Conditions(range_noise_m=0), rng), rng))
    states = [level_state((7 * STEP_S * step, 0.0, 50.0), 2 * STEP_S * step) for step in range(21)]
    *nothing, scan = [lidar.poll(step, state, state) for step, state in enumerate(states)]
    assert not any(nothing)
    assert 0 <= scan.point_times_s.min() < 0.02 and 0.08 < scan.point_times_s.max() <= 0.1
    assert 0.01 < world.clearance_m(scan.points_W).std() < 0.02


def test_the_shipped_policy_flies_on_it():
    assert {fly_default(dense(seed), sensor=TILTED).outcome for seed in range(4)} == {"success"}


def test_gazebos_own_lidar_cannot_stand_in_for_it():
    require_able_to_simulate(Simulation(name="gazebo", fast_lidar=True), TILTED)
    with pytest.raises(InputError, match="--fast-lidar"):
        require_able_to_simulate(Simulation(name="gazebo"), TILTED)

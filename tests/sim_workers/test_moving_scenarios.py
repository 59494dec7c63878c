"""The built-in scenarios in which obstacles move, against the figures of their sources."""

import numpy as np
import pytest

import nprim
from nprim_sim_workers.core.seeds import generator
from nprim_sim_workers.env.judge import timeout_s
from nprim_sim_workers.worlds.movers import Movers
from nprim_sim_workers.worlds.scenario import SCENARIOS
from rigs import tuning_course


def course_at(name, seed, speed_mps):
    return SCENARIOS[name].course(generator("tuning", "world", seed), speed_mps=speed_mps)


def speeds_mps(movers, times_s):
    return np.linalg.norm([movers.velocities_at(time_s) for time_s in times_s], axis=2)


@pytest.mark.parametrize("name", ["walkers", "crowd-7", "cubes-50"])
@pytest.mark.parametrize("speed_mps", [0.5, 5.0])
def test_every_mover_moves_until_the_time_limit(name, speed_mps):
    flown = course_at(name, 0, speed_mps)
    assert (speeds_mps(flown.world.movers, timeout_s(flown, speed_mps) + np.arange(5)).max(axis=0) > 0).all()


@pytest.mark.parametrize("name", ["crowd-7", "cubes-50"])
def test_the_speed_limit_does_not_change_a_published_world(name):
    slow, fast = (course_at(name, 3, speed_mps).world.movers for speed_mps in (1.0, 5.0))
    np.testing.assert_array_equal(slow.centres_at(17.3), fast.centres_at(17.3))


@pytest.mark.parametrize(("moving", "still"), [(7, 7), (13, 13), (25, 19)])
def test_a_crowd_sweeps_its_field_at_the_published_speed(moving, still):
    worlds = [tuning_course(f"crowd-{moving}", seed).world for seed in range(10)]
    assert {(len(world.movers), len(world.cylinders)) for world in worlds} == {(moving, still)}
    speeds = np.hstack([speeds_mps(world.movers, np.arange(0, 40, 0.7)) for world in worlds])
    assert speeds.mean() == pytest.approx(1.9, abs=0.12) and speeds.max() < 5
    for world in worlds:
        assert (world.movers.velocities_at(0)[:, :2] > 0).all()
        centres = np.vstack([path[:, 1:3] for _, _, path in world.movers.motions])
        np.testing.assert_allclose(np.abs(centres[:, 0]).max(), 5, atol=0.08)
        assert np.abs(centres[:, 1]).max() < 12.58
        np.testing.assert_allclose(world.clearance_m(np.array([[6.4, 14, 2], [0, -17.4, 2]])), 0.1)


@pytest.mark.parametrize(("count", "kinds"), [(50, (33, 6, 11)), (100, (65, 12, 23)), (200, (130, 25, 45))])
def test_cubes_float_among_posts_and_beams_at_the_published_speed(count, kinds):
    world = tuning_course(f"cubes-{count}", 0).world
    assert (len(world.movers), len(world.columns), len(world.boxes)) == kinds
    assert speeds_mps(world.movers, np.arange(0, 80, 0.7)).mean() == pytest.approx(0.77, abs=0.06)
    along_y, along_x = ((world.boxes[:, 3:] == half).all(axis=1).sum() for half in ((0.2, 2, 0.2), (2, 0.2, 0.2)))
    assert along_y + along_x == len(world.boxes) and abs(along_y - along_x) <= 1


def test_walkers_are_in_the_sparse_forest_and_keep_off_its_trunks():
    for seed in range(5):
        world = tuning_course("walkers", seed).world
        np.testing.assert_array_equal(world.cylinders, tuning_course("sparse", seed).world.cylinders)
        speeds = speeds_mps(world.movers, np.arange(0, 60, 0.25))
        assert speeds.shape[1] == 12 and 0.02 < (speeds == 0).mean() < 0.3
        assert speeds[speeds > 0].min() >= 0.8 and speeds.max() <= 2
        centres = np.vstack([world.movers.centres_at(time_s) for time_s in np.arange(0, 60, 0.25)])
        assert world.clearance_m(centres).min() > 0.24


def test_no_walker_comes_within_two_metres_of_a_start_that_is_among_them():
    amid, times_s = SCENARIOS["walkers"].model_copy(update={"start": (-10.0, 0.0, 1.3)}), np.arange(0, 60, 0.05)
    for seed in range(10):
        movers = amid.course(generator("tuning", "world", seed)).world.movers
        assert movers.clearance_m(np.tile(amid.start, (len(times_s), 1)), times_s).min() >= 2


@pytest.mark.parametrize("speed_mps", [2.0, 4.0])
def test_the_field_aircraft_meets_several_walkers_if_it_flies_straight(speed_mps, tmp_path):
    empty = tmp_path / "empty.toml"  # so that it flies the whole route
    empty.write_text("start = [-32, 0, 1.3]\ngoal = [32, 0, 1.3]\nforest = { cylinders = 0, rings = 0 }")
    flight = nprim.fly("straight", empty, preset="field", speed_mps=speed_mps)
    assert flight.outcome == "success"
    met = []
    for seed in range(10):
        people = course_at("walkers", seed, speed_mps).world.movers.motions
        clearances_m = [Movers.of([one]).clearance_m(flight.position_m, flight.times_s).min() for one in people]
        met.append((np.array(clearances_m) < 0.3).sum())
    assert min(met) >= 4 and np.mean(met) > 5

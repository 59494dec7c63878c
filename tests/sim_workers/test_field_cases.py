"""Failures that users of such tools report, flown by the shipped policy behind the full guard."""

from dataclasses import replace

import numpy as np
import pytest

from nprim_models.planners.fence import Fence
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.grid import GridLidar
from nprim_sim_workers.vehicle.conditions import Conditions
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.world import World
from rigs import course, dense, fly_default, tuning_course


def walls(*rows):
    """Each as x, y, half length and half width."""
    return World(columns=np.array([[*row, 0.0, 30.0] for row in rows]))


def speeds(flight):
    return np.linalg.norm(flight.states[:, 3:6], axis=1)


@pytest.fixture
def spoil_scans(monkeypatch):
    def spoil(change):
        poll = GridLidar.poll
        monkeypatch.setattr(GridLidar, "poll", lambda *arguments: (scan := poll(*arguments)) and change(scan))

    return spoil


def with_points(scan, points_S):
    return replace(scan, points_S=np.array(points_S), point_times_s=np.full(len(points_S), scan.time_s), missed_S=None)


@pytest.mark.parametrize(("radius_m", "outcome"), [(0.3, "success"), (1.5, "stuck")])
def test_a_goal_on_a_trunks_axis(radius_m, outcome):
    flight = fly_default(course((12.0, 0.0, 3.0), world=World(cylinders=np.array([[12.0, 0, radius_m, 10]]))))
    assert flight.outcome == outcome


def test_a_goal_outside_the_fence():
    flight = fly_default(course((12.0, 0.0, 3.0), fence=Fence(max=(8, 99, 99))))
    assert (flight.outcome, flight.detail) == ("stuck", "the goal is outside the fence")


@pytest.mark.parametrize("bearing_deg", [0, 30, 60, 90, 180])
def test_a_start_inside_the_margin(bearing_deg):
    x, y = 0.7 * np.cos(np.radians(bearing_deg)), 0.7 * np.sin(np.radians(bearing_deg))
    assert (
        fly_default(course((12.0, 0.0, 3.0), world=World(cylinders=np.array([[x, y, 0.5, 10]])))).outcome == "success"
    )


def test_a_goal_behind():
    flight = fly_default(course((-10.0, 0.0, 3.0), world=World(cylinders=np.array([[-2.0, 0, 0.4, 10]]))))
    assert flight.outcome == "success"
    assert np.abs(flight.states[:, 12]).max() < 2.6
    assert abs(flight.states[speeds(flight) > 0.1][0, 9]) > np.sin(np.radians(135) / 2)


@pytest.mark.parametrize(("goal", "climb_mps"), [((0, 0, 9), 0), ((0, 0, 9), 2), ((9, 0, 3), 3), ((0, 0, 0.8), 0)])
def test_vertical_goals_and_velocities(goal, climb_mps):
    flight = fly_default(replace(course(tuple(map(float, goal))), velocity=(0.0, 0.0, float(climb_mps))))
    assert flight.outcome == "success"


@pytest.mark.parametrize(("goal_x", "world"), [(1.5, World()), (12.0, walls((12.8, 0, 0.1, 9)))])
def test_it_arrives_and_stops(goal_x, world):
    flight = fly_default(course((goal_x, 0.0, 3.0), world=world, tolerance_m=0.02))
    assert flight.outcome == "success"
    assert speeds(flight)[-1] < 0.5
    assert flight.states[:, 0].max() < goal_x + 0.02
    assert flight.score.length_m < goal_x + 0.1


def test_a_wall_wider_than_the_view():
    assert fly_default(course((20.0, 0.0, 3.0), world=walls((9, 0, 0.1, 12)))).outcome == "success"


def test_a_closed_box():
    box, lid = walls((4, 0, 0.1, 4), (-4, 0, 0.1, 4), (0, 4, 4, 0.1), (0, -4, 4, 0.1)), Fence(max=(99, 99, 5))
    flight = fly_default(course((20.0, 0.0, 3.0), world=box, fence=lid))
    # It looks at every patch of wall first, which can take all of this short course's time.
    assert flight.outcome in ("stuck", "timeout") and flight.detail == "the map shows no way to the goal"


def test_false_returns_in_open_air(spoil_scans):
    rng = np.random.default_rng(0)

    def dusty(scan):
        dust = scan.sensor.rays_S[rng.integers(len(scan.sensor.rays_S), size=3)] * rng.uniform(1.5, 6, (3, 1))
        return with_points(scan, np.vstack([scan.points_S, dust]))

    spoil_scans(dusty)
    flight = fly_default(course((40.0, 0.0, 3.0)))
    assert flight.outcome == "success"
    assert flight.score.time_s < 16


def test_zeros_nans_infinities_and_its_own_arms_change_nothing(spoil_scans):
    clean = fly_default(dense(0))
    junk = [(0, 0, 0), (np.nan, 0, 1), (np.inf, 1, 0), (0.11, 0.1, 0), (0.11, -0.1, 0)]
    spoil_scans(lambda scan: with_points(scan, np.vstack([junk, scan.points_S])))
    np.testing.assert_array_equal(fly_default(dense(0)).states, clean.states)


@pytest.mark.parametrize("fault", [lambda scan: with_points(scan, np.zeros((2560, 3))), lambda scan: None])
@pytest.mark.parametrize("world", [("dense", 0), ("dense", 1), ("sparse", 3)])
def test_a_covered_or_silent_lidar_ends_in_a_stop(spoil_scans, fault, world):
    spoil_scans(lambda scan: fault(scan) if scan.time_s > 6 else scan)
    flight = fly_default(tuning_course(*world))
    assert flight.outcome == "stuck"
    assert speeds(flight)[round(6 / STEP_S)] > 3
    assert speeds(flight)[round(7.4 / STEP_S) :].max() < 0.1


def test_empty_scans_where_nothing_is_expected():
    flight = fly_default(replace(course((30.0, 0.0, 50.0)), start=(0.0, 0.0, 50.0)))
    assert flight.outcome == "success"
    assert flight.score.time_s < 9


def test_gusts_noise_and_a_wrong_mass():
    conditions = Conditions(
        wind_mps=(2, 3, 0), gust_mps=1.5, position_noise_m=0.01, velocity_noise_mps=0.05, mass_factor=1.1
    )
    assert {fly_default(dense(seed), vehicle=Vehicle(conditions=conditions)).outcome for seed in range(4)} == {
        "success"
    }


@pytest.mark.parametrize("seed", [11, 22])
def test_it_climbs_out_of_a_pocket_of_rock_that_no_level_slice_leads_out_of(seed):
    assert fly_default(tuning_course("caves", seed)).outcome == "success"

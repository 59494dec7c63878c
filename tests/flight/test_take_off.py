import math

import numpy as np
import pytest

from bench_top import HEAVY_AIRCRAFT, BenchTop, heavy_in_wind, mission_to
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.mapping.take_off_column import COLUMN_CLEARANCE_M, TakeOffColumn
from nprim_flight.onboard.faults import Fault
from nprim_flight.onboard.phases import Phase
from nprim_models.core.geometry import attitude, matrix_of
from nprim_sim_workers.worlds.world import World


def beside_a_trunk(gap_m, wind_mps, seed=0, height_m=10.0, bearing_deg=0.0):
    """The gap is from the propellers. At a bearing of zero the trunk stands downwind."""
    away_m, bearing_rad = 0.3 + gap_m + 0.2, math.radians(bearing_deg)
    world = World(cylinders=np.array([[away_m * math.sin(bearing_rad), away_m * math.cos(bearing_rad), 0.2, height_m]]))
    return BenchTop(mission_to(8, aircraft=HEAVY_AIRCRAFT), world, seed=seed, vehicle=heavy_in_wind(wind_mps))


@pytest.mark.parametrize(
    ("gap_m", "height_m", "bearing_deg"), [(0.55, 10, 0), (1.2, 10, 270), (0.55, 0.9, 0), (1.4, 10, 90)]
)
def test_a_trunk_within_the_drift_that_is_tolerated_refuses_the_arming(gap_m, height_m, bearing_deg):
    (problem,) = beside_a_trunk(gap_m, 4, height_m=height_m, bearing_deg=bearing_deg).problems()
    assert "in the way" in problem


@pytest.mark.parametrize(("wind_mps", "seed", "drift_m"), [(4, 0, 0.3), (4, 1, 0.3), (7, 2, 0.5)])
def test_it_climbs_straight_in_wind(wind_mps, seed, drift_m):
    bench = beside_a_trunk(COLUMN_CLEARANCE_M + 0.2, wind_mps, seed).start()
    bench.run(20, until=lambda: bench.supervisor.phase > Phase.CLIMBING)
    assert bench.supervisor.phase == Phase.NAVIGATING
    assert np.linalg.norm(np.array(bench.states)[:, :2], axis=1).max() < drift_m


@pytest.mark.parametrize(("wind_mps", "seed"), [(16, 0), (17, 2)])
def test_a_take_off_that_the_wind_ends_comes_down_clear_of_the_nearest_trunk_allowed(wind_mps, seed):
    bench = beside_a_trunk(COLUMN_CLEARANCE_M + 0.2, wind_mps, seed).start()
    assert bench.finish() == Fault.OFF_TRACK and not bench.modes.is_armed
    assert max(state[1] for state in bench.states) < COLUMN_CLEARANCE_M and bench.least_clearance_m > 0.3


def test_a_roof_that_shows_only_in_the_climb_is_not_flown_into():
    beams = np.array([(-0.5, y, 7.0, 0.5, y, 7.0, 0.1) for y in np.arange(-1, 1.1, 0.15)])
    bench = BenchTop(mission_to(take_off_m=8), World(capsules=beams - (0.6, 0, 0, 0.6, 0, 0, 0))).start()
    assert bench.finish() == Fault.TAKE_OFF and "in the way" in bench.supervisor.fault_event.detail
    assert bench.least_clearance_m > 0.15 and not bench.modes.is_armed


def test_a_wire_over_the_aircraft_refuses_the_arming_though_one_scan_barely_shows_it():
    (problem,) = BenchTop(world=World(capsules=np.array([(-9.0, 0, 2.4, 9.0, 0, 2.4, 0.005)]))).problems()
    assert "in the way" in problem


def test_the_slope_that_the_aircraft_stands_on_and_specks_of_dust_are_not_in_its_way():
    rng, column = np.random.default_rng(0), TakeOffColumn(0.3)
    R_WB = matrix_of(np.array(attitude((math.sin(0.3), 0.0, math.cos(0.3)), 0.0)))
    for _ in range(20):
        slope = np.column_stack([rng.uniform(-3, 3, (5000, 2)), np.full(5000, -0.1)]) @ R_WB.T
        column.add(R_WB, np.zeros(3), np.vstack([slope, rng.uniform((-2, -2, 0.5), (2, 2, 3), (10, 3))]))
        assert column.ceiling_m == math.inf


@pytest.mark.parametrize("turn_deg", [90, -15, 180])
def test_a_bracket_that_is_turned_about_the_vertical_is_caught_in_the_column(turn_deg):
    bench = BenchTop()
    bench.lidar.bracket = FrameChange(math.radians(turn_deg))
    assert bench.start().finish() == Fault.TAKE_OFF and not bench.modes.is_armed
    assert math.remainder(bench.report.lidar.mount.turn_deg - turn_deg, 360) == pytest.approx(0, abs=3)
    assert "lidar is turned" in bench.supervisor.fault_event.detail
    assert np.abs(np.array(bench.states)[:, :2]).max() < 0.2


@pytest.mark.parametrize("reading", ["still", "silent"])
def test_a_lidar_whose_gyroscope_shows_nothing_does_not_leave_the_column(reading):
    bench = BenchTop().start()
    step = bench.lidar.step
    frozen = step(bench.now_s - 5000 + 0.005, bench.body)[1][0]

    def spoiled(*now):
        points, inertial = step(*now)
        return points, [one[:24] + bytes(4) + one[28:36] + frozen[36:] for one in inertial if reading == "still"]

    bench.lidar.step = spoiled
    assert bench.finish() == Fault.TAKE_OFF and "gyroscope" in bench.supervisor.fault_event.detail


@pytest.mark.parametrize("seed", range(3))
def test_a_mount_as_stated_passes_in_gusts_and_on_the_shortest_climb(seed):
    mission = mission_to(take_off_m=0.8, aircraft=HEAVY_AIRCRAFT)
    bench = BenchTop(mission, seed=seed, vehicle=heavy_in_wind(1)).start()
    bench.run(15, until=lambda: bench.supervisor.phase > Phase.CLIMBING)
    assert bench.supervisor.phase == Phase.NAVIGATING and abs(bench.report.lidar.mount.turn_deg) < 3

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from nprim_flight.core.airframe import BODY_RATE, level_state
from nprim_flight.drivers.livox.packets import LAYOUTS, MILLIMETRES, POINTS_PER_S, parse_packets
from nprim_flight.estimation import deskewing
from nprim_models.errors import InputError
from nprim_models.scan import MID360_TILT_DEG, Sensor
from nprim_sim_workers.backends.simulator import Simulation, require_able_to_simulate
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env import closed_loop
from nprim_sim_workers.sensors import mid360, mid360_scanner
from nprim_sim_workers.sensors.mid360_pattern import pattern
from nprim_sim_workers.sensors.model import SensorSetup, build_sensor_model
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.worlds.world import World
from rigs import course, dense, fly_default

PUBLISHED = Path(__file__).parents[3] / "shared/data/mid360/mid360_first200k.npy"
TILTED = Sensor(kind="mid360", mount_tilt_deg=MID360_TILT_DEG)
OFF_CENTRE = Sensor(kind="mid360", mount_tilt_deg=MID360_TILT_DEG, mount_position_m=(0.08, 0.0, 0.1))
TRUNKS = World(cylinders=np.array([[0.0, 3, 0.5, 99], [4.0, 0, 0.5, 99]]))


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


def test_its_view_and_its_share_of_the_papers_field_of_view():
    rays = pattern(0, POINTS_PER_S)
    np.testing.assert_allclose(np.linalg.norm(rays, axis=1), 1)
    azimuth, elevation = angles_deg(rays)
    assert (elevation.min(), elevation.max()) == pytest.approx((-7, 52), abs=0.7)
    assert ((np.abs(azimuth) < 45) & (elevation < 30)).mean() == pytest.approx(1 / 6, abs=0.01)


def test_it_does_not_repeat_so_coverage_grows():
    def cells(scans):
        return len(np.unique(np.column_stack(angles_deg(pattern(0, 20_000 * scans))) // 0.5, axis=0))

    assert cells(1) * 2.5 < cells(5)


def scans_of(speed_mps=0.0, turn_radps=0.0, sensor=OFF_CENTRE, world=TRUNKS, seed=0, noise_m=0.0, estimate_error_m=0.0):
    """Those of a benchmark's Mid-360 in 0.3 s of a straight flight, during which the aircraft turns."""
    rng, scans = np.random.default_rng(seed), []
    disturbances = Disturbances(Conditions(range_noise_m=noise_m), rng)
    lidar = build_sensor_model(SensorSetup(sensor, world, 0.3, None, disturbances, rng))
    for step in range(61):
        state = level_state((speed_mps * STEP_S * step, 0.0, 50.0), turn_radps * STEP_S * step, (speed_mps, 0.0, 0.0))
        state[BODY_RATE + 2] = turn_radps
        estimate = state.copy()
        estimate[1] += estimate_error_m
        scans += filter(None, [lidar.poll(step, state, estimate)])
    return scans


def surface_error_m(scans):
    return np.sqrt(np.mean(np.concatenate([TRUNKS.clearance_m(scan.points_W) for scan in scans]) ** 2))


@pytest.mark.parametrize(("speed_mps", "turn_radps"), [(7.0, 0.0), (0.0, 2.0), (7.0, 2.0)])
def test_a_benchmarks_scans_are_right_only_through_the_aircrafts_deskewing(speed_mps, turn_radps, monkeypatch):
    scans = scans_of(speed_mps, turn_radps)
    assert [scan.time_s for scan in scans] == pytest.approx([0.1, 0.2, 0.3])
    assert 0 <= scans[0].point_times_s.min() < 0.02 and 0.08 < scans[0].point_times_s.max() <= 0.1
    assert 0.01 < surface_error_m(scans) < 0.02  # the range noise alone

    deskew = deskewing._deskew

    def with_the_last_pose(points_L, times_s, poses, *others):
        return deskew(points_L, np.full_like(times_s, poses[-1, 0]), poses, *others)

    monkeypatch.setattr(deskewing, "_deskew", with_the_last_pose)
    assert surface_error_m(scans_of(speed_mps, turn_radps)) > 0.15
    assert surface_error_m(scans_of()) < 0.02  # at rest it does not matter


def test_each_ray_leaves_from_where_the_lidar_is_at_its_own_time(monkeypatch):
    """Rays that shared a pose for one step of the simulator would be up to 35 mm and 10 mrad off here."""
    monkeypatch.setattr(mid360, "_CLOCK_RATE", 1.0)
    monkeypatch.setattr(mid360, "_RANGE_NOISE_M", 0.0)
    # By the third scan, a packet has ended just as it was read, which gives the offset of the lidar's clock exactly.
    assert np.abs(TRUNKS.clearance_m(scans_of(7.0, 2.0)[-1].points_W)).max() < 0.002


def test_scans_are_placed_by_the_estimate_and_not_by_the_truth():
    for exact, shifted in zip(scans_of(4.0, 1.0), scans_of(4.0, 1.0, estimate_error_m=0.5), strict=True):
        np.testing.assert_allclose(shifted.points_W, exact.points_W + np.array([0, 0.5, 0]), atol=1e-5)


def test_a_twentieth_of_the_rays_drop_out_and_a_few_meet_the_aircraft_or_dust():
    yard = World(columns=np.array([[x, y, 3, 3, 0, 99] for x, y in ((5, 0), (-5, 0), (0, 5), (0, -5))], float))
    lidar = mid360.Mid360(yard, Sensor(kind="mid360"), 0.15, np.random.default_rng(0))
    packets = parse_packets(lidar.point_packets(1.0, level_state((0.0, 0.0, 1.0), 0.0)[None]))
    records = np.ascontiguousarray(packets.rows[:, 36:]).view(LAYOUTS[MILLIMETRES]).ravel()
    ranges_m = np.linalg.norm(records["xyz"], axis=1) / 1000
    assert len(packets) == pytest.approx(0.9895 * 2083, abs=15)  # the others are lost, truncated or still to come
    assert (ranges_m > 0.9).mean() == pytest.approx(0.945, abs=0.004)
    assert ((ranges_m > 0) & (ranges_m < 0.3)).mean() == pytest.approx(0.004, abs=0.001)
    assert (records["tag"] > 0).mean() == pytest.approx(0.001, abs=0.0003)


def test_scans_depend_on_the_seed_alone():
    first, again, other = (scans_of(4.0, 1.0, seed=seed)[-1].points_S for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_conditions_add_range_noise_and_neither_dust_nor_the_aircrafts_arms_reach_a_scan():
    assert surface_error_m(scans_of(noise_m=0.1)) > 0.05
    for sensor in (TILTED, Sensor(kind="mid360", mount_position_m=(0.3, 0, 0.1))):
        assert [len(scan.points_S) for scan in scans_of(sensor=sensor, world=World(), noise_m=0.1)] == [0, 0, 0]


def test_planning_is_charged_for_the_deskewing_and_not_for_simulating_the_lidar(monkeypatch):
    clock = SimpleNamespace(now_s=0.0)

    def taking(duration_s, function):
        def slowed(*arguments):
            clock.now_s += duration_s
            return function(*arguments)

        return slowed

    for module in (mid360_scanner, closed_loop):
        monkeypatch.setattr(module, "perf_counter", lambda: clock.now_s)
    monkeypatch.setattr(mid360, "cast", taking(1e6, mid360.cast))
    monkeypatch.setattr(deskewing, "_deskew", taking(100.0, deskewing._deskew))
    flight = fly_default(course((5.0, 0.0, 2.0)), sensor=TILTED)
    assert flight.busy_s / 100 == pytest.approx(10 * flight.score.time_s, abs=4)


def test_the_shipped_policy_flies_on_it():
    assert {fly_default(dense(seed), sensor=TILTED).outcome for seed in range(4)} == {"success"}


def test_isaac_labs_own_lidar_cannot_stand_in_for_it():
    require_able_to_simulate(Simulation(name="isaac", fast_lidar=True), TILTED)
    with pytest.raises(InputError, match="--fast-lidar"):
        require_able_to_simulate(Simulation(name="isaac"), TILTED)

import math

import numpy as np
import pytest
from hypothesis import given

from bench_top import HEAVY_AIRCRAFT, BenchTop, editing, heavy_in_wind, mission_to
from nprim_flight.core.airframe import level_state
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.messages import Mode
from nprim_flight.log.topics import RESUME
from nprim_flight.mapping.ground import GroundMap
from nprim_flight.mapping.landing_sites import best_site, risk_under
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.phases import Phase
from nprim_models.planners.fence import Fence
from nprim_sim_workers.worlds.world import World
from rigs import rngs

ABOVE = np.array([0.0, 0.0, 2.5])


def stumps(*rows):
    """Each is x, y, radius and height."""
    return World(cylinders=np.array(rows, float))


def stump_field(from_m, to_m):
    return stumps(*((x, y, 0.15, 0.6) for x in np.arange(from_m, to_m, 1.2) for y in np.arange(-14, 14, 1.2)))


def mission_at(east_m, up_m, **changes):
    return mission_to(goals=[{"east_m": east_m, "north_m": 0, "up_m": up_m}], take_off_m=up_m, **changes)


def run_the_battery_down(bench, east_m):
    bench.start().run(40, until=lambda: bench.position[0] > east_m)
    bench.edit = editing("SYS_STATUS", battery_remaining=15)


def has_landed_clear(bench):
    radius_m = bench.mission.aircraft.radius_m
    return not bench.modes.is_armed and bench.body.is_on_ground and bench.least_clearance_m > radius_m


@pytest.mark.parametrize(("radius_m", "height_m"), [(0.3, 1.2), (0.2, 0.3), (0.015, 1.5)])
def test_it_lands_beside_what_stands_under_its_last_goal(radius_m, height_m):
    bench = BenchTop(mission_at(15, 2.75), stumps((15, 0, radius_m, height_m))).start()
    assert bench.finish() is None and has_landed_clear(bench)
    assert 0.6 < math.dist(bench.position[:2], (15, 0)) < 2.5


def test_in_wind_it_leaves_room_for_the_drift_of_the_landing():
    mission, world = mission_at(15, 2, aircraft=HEAVY_AIRCRAFT), stumps((15, 1.3, 0.2, 1.2))
    calm, windy = (BenchTop(mission, world, vehicle=heavy_in_wind(wind_mps, 0)).start() for wind_mps in (0, 5))
    assert calm.finish() is None and windy.finish() is None and has_landed_clear(windy)
    assert [any(record.topic == RESUME for record in bench.records) for bench in (calm, windy)] == [False, True]


def test_a_low_battery_lands_beside_a_stump_that_it_stops_over_and_the_log_replays(tmp_path):
    free = BenchTop(mission_at(40, 2.5))
    run_the_battery_down(free, 13)
    assert free.finish() == Fault.BATTERY
    bench = BenchTop(mission_at(40, 2.5), stumps((*free.position[:2], 0.3, 1.2)))
    run_the_battery_down(bench, 13)
    assert bench.finish() == Fault.BATTERY and has_landed_clear(bench)

    comparisons = bench.replayed(tmp_path / "log")
    assert {one.trajectory_m for one in comparisons} == {0.0} and sum(r.topic == RESUME for r in bench.records) == 2


@pytest.mark.parametrize(("east_m", "up_m", "within_m"), [(15, 2, 0.6), (0, 2, 2), (-3, 3, 5), (-20, 25, 6)])
def test_in_an_open_field_it_always_lands_near_by(east_m, up_m, within_m):
    bench = BenchTop(mission_at(east_m, up_m)).start()
    assert bench.finish(200) is None and has_landed_clear(bench)
    assert math.dist(bench.position[:2], (east_m, 0)) < within_m


def test_with_no_fit_ground_it_looks_round_and_holds():
    bench = BenchTop(mission_at(22, 2.5), stump_field(6, 38)).start()
    bench.run(40, until=lambda: bench.supervisor.phase == Phase.SEEKING_GROUND)
    began = len(bench.states)
    assert bench.finish() == Fault.NO_GROUND and bench.modes.mode == Mode.HOLD and bench.position[2] > 2
    turned_rad = 0.005 * sum(state[12] for state in bench.states[began:])
    assert abs(turned_rad) > 0.9 * math.tau


def test_with_no_fit_ground_a_low_battery_takes_the_best_that_is_known():
    bench = BenchTop(mission_at(40, 2.5), stump_field(6, 38))
    run_the_battery_down(bench, 20)
    assert bench.finish() == Fault.BATTERY and has_landed_clear(bench)


def test_another_fault_during_the_search_holds_and_does_not_land_blind():
    bench = BenchTop(mission_at(15, 2.75), stumps((15, 0, 0.3, 1.2))).start()
    bench.run(40, until=lambda: bench.supervisor.phase == Phase.SEEKING_GROUND)
    bench.supervisor.fail(bench.now_s, FaultEvent(Fault.INTERRUPTED, ""))
    assert bench.finish() == Fault.INTERRUPTED and bench.modes.mode == Mode.HOLD


def test_the_height_is_that_over_the_ground_that_was_seen_and_not_the_estimates():
    bench = BenchTop(mission_at(40, 2.75, speed_mps=2)).start()
    while bench.position[0] < 30:
        bench.pose.offset_m = bench.pose.offset_m - (0, 0, 0.005)  # as GPS wanders; a rise is not corrected
        bench.run(0.1)
    assert bench.position[2] > 3.5 and bench.report.height_m == pytest.approx(bench.position[2], abs=0.25)


def ground_of(height_m, extra=(), seen=lambda x, y: np.isfinite(x)):
    """Three noisy scans of the ground within 6 m."""
    rng, ground = np.random.default_rng(0), GroundMap()
    for tenth in range(3):
        x, y = rng.uniform(-6, 6, (2, 10_000))
        points = np.column_stack([x, y, height_m(x, y) + rng.normal(0, 0.02, len(x))])[seen(x, y)]
        ground.add(tenth / 10, ABOVE, np.vstack([points, np.reshape(extra, (-1, 3))]))
    return ground


def flat(x, y):
    return 0 * x


@pytest.mark.parametrize(
    ("ground", "is_fit"),
    [
        (lambda: ground_of(flat), True),
        (lambda: ground_of(lambda x, y: 0.1 * x + 0.1 * y), True),
        (lambda: ground_of(flat, [(0.3, 0, 4.0)]), True),
        (lambda: ground_of(lambda x, y: 0.2 * x - 0.2 * y), False),
        (lambda: ground_of(lambda x, y: -0.5 * (np.hypot(x, y - 0.4) < 0.4)), False),
        (lambda: ground_of(lambda x, y: 0.5 * (x > 0.3)), False),
        (lambda: ground_of(flat, [(0.3, y, 1.5) for y in np.arange(-2, 2, 0.2)]), False),
        (lambda: ground_of(flat, seen=lambda x, y: np.hypot(x, y) > 0.5), False),
    ],
    ids=["flat", "gentle", "canopy", "steep", "hole", "step", "wire", "water"],
)
def test_only_seen_level_and_free_ground_is_fit(ground, is_fit):
    assert (risk_under(ground(), ABOVE, 0.3, 0.7) == 0) == is_fit


def test_a_site_is_inside_the_fence():
    ground = ground_of(lambda x, y: 1.0 * ((x < 1) & (x > -3) & (np.sin(9 * y) > 0)))
    assert best_site(ground, ABOVE, 5.0, 0.3, 0.7, Fence(), []).place_W[0] > 1.5
    fenced = best_site(ground, ABOVE, 5.0, 0.3, 0.7, Fence(max=(2, 9, 9)), [])
    assert fenced.risk == 0 and fenced.place_W[0] < -3.5


@given(rngs)
def test_the_ground_moves_and_turns_with_the_frame(rng):
    stump = np.array([2.0, 1.0, 2.5])
    ground = ground_of(lambda x, y: 1.0 * (np.hypot(x - stump[0], y - stump[1]) < 0.3))
    one, other = (FrameChange.about(rng.uniform(-9, 9, 3), rng.uniform(-3, 3), rng.uniform(-9, 9, 3)) for _ in "ab")
    ground.follow(one)
    ground.follow(other)
    over_stump, over_ground = (other.points(one.points(place)) for place in (stump, ABOVE))
    assert risk_under(ground, over_stump, 0.3, 0.7) > 0 and risk_under(ground, over_ground, 0.3, 0.7) == 0
    assert ground.height_m(over_ground) == pytest.approx(2.5, abs=0.05)
    state = level_state(tuple(stump), 1.0, (1.0, 2.0, 3.0))
    assert np.allclose(one.then(other).inverse.state(other.state(one.state(state))), state)

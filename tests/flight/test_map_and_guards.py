from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from scipy.spatial import KDTree

from nprim_flight.control.braking import free_stop
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import level_state
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.safety.check import Check
from nprim_flight.safety.clearance import first_too_near
from nprim_models.planners.fence import Fence
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.scan import Scan, Sensor
from nprim_models.trajectory import Quintic, quintic_to_rest
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.world import World
from rigs import BRIEFING, full_guard, hover_off_plan, map_of, rngs, scan_of

ORIGIN = np.zeros(3)
NOTHING_TRUSTED = np.empty((0, 6))
PATCH = [(3.0, y, z) for y in np.arange(-0.5, 0.5, 0.05) for z in np.arange(-1, 1, 0.05)]


def moving(speed_mps, position=ORIGIN):
    return np.array([position, [speed_mps, 0, 0], [0, 0, 0]], float)


def review(guard, plan, local_map):
    return guard.review(plan, Observation(0.0, plan.sample(0.0)[:3], 0.0, np.array([30.0, 0, 0]), local_map), local_map)


def sensed(world, sensor, R_WB, p_WB):
    R_WS, p_WS = sensor.pose(R_WB, p_WB)
    return Scan.from_ranges(sensor, 0.0, R_WB, p_WB, cast(world, p_WS, sensor.rays_S @ R_WS.T, sensor.range_m))


def test_what_left_the_view_is_remembered_and_a_false_return_in_view_fades():
    behind, false = (-2.0, 0, 0), (3.0, 0.5, 0)
    assert len(map_of([behind, false], [], []).points_near(ORIGIN, 9)) == 2
    np.testing.assert_allclose(map_of([behind, false], *[[]] * 20).points_near(ORIGIN, 9), [behind])


def test_a_wire_that_only_every_fourth_scan_hits_is_kept():
    assert len(map_of(*[[(3.0, 0, 0)], [], [], []] * 10).points_near(ORIGIN, 9)) == 1


def test_what_is_hidden_behind_something_is_not_forgotten():
    assert len(map_of([(5.0, 0, 0)], *[PATCH] * 50).points_near(np.array([5.0, 0, 0]), 1)) == 1


def test_the_map_rolls_along():
    local_map = LocalMap(0.15)
    for x in range(100):
        local_map.add(Scan(Sensor(), x, np.eye(3), np.array([x, 0.0, 0]), np.array([[0, 5.0, 0]]), np.zeros(1)))
        xs = local_map.points_near(ORIGIN, 999)[:, 0].round(4)
    assert set(range(75, 100)) <= set(xs) <= set(range(55, 100))


@given(rngs)
def test_the_map_holds_the_latest_return_in_each_cell_wherever_it_flies(rng):
    local_map, latest, place = LocalMap(0.15), {}, rng.uniform(-1, 1, 3) * rng.choice([10, 5e6])
    for _ in range(40):
        place = place + rng.uniform(-3, 8, 3)
        cells = np.floor(place / 0.1) + rng.integers((-12, -3, -3), (-5, 3, 3), (200, 3))  # behind, so none fades
        points = 0.1 * (cells + rng.uniform(0.01, 0.99, cells.shape))
        local_map.add(Scan(Sensor(), 0.0, np.eye(3), place, points - place, np.zeros(200)))
        latest |= zip(map(tuple, cells), points, strict=True)
    expected = np.array([point for point in latest.values() if np.linalg.norm(point - place) < 4])
    found = local_map.points_near(place, 4)
    assert len(found) == len(expected) and KDTree(found).query(expected)[0].max() < 1e-4
    assert np.linalg.norm(local_map.points_near(place, 999) - place, axis=1).max() < 41


def test_a_map_that_runs_out_of_room_keeps_what_is_near():
    rng, behind = np.random.default_rng(0), (-1.0, 0, 0)
    local_map = map_of([behind], *(rng.uniform(-17, 17, (20_000, 3)) for _ in range(30)), PATCH)
    assert KDTree(local_map.points_near(ORIGIN, 9)).query([behind, *PATCH])[0].max() < 0.18
    assert 10_000 < len(local_map.points_near(ORIGIN, 99)) < 300_000


def test_a_scan_that_overfills_the_map_loses_only_its_far_points():
    haze = np.random.default_rng(0).uniform(-17, 17, (100_000, 3))
    assert KDTree(map_of([*haze, *PATCH]).points_near(ORIGIN, 9)).query(PATCH)[0].max() < 0.18


@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_a_scan_with_a_broken_pose_counts_as_none(broken):
    local_map = map_of(PATCH)
    before = local_map.points_near(ORIGIN, 9)
    for pose in ((np.eye(3), np.full(3, broken)), (np.full((3, 3), broken), ORIGIN)):
        local_map.add(Scan(Sensor(), 5.0, *pose, np.array(PATCH), np.zeros(len(PATCH))))
    np.testing.assert_array_equal(local_map.points_near(ORIGIN, 9), before)
    assert local_map.is_blind(5.0)


@given(rngs)
def test_the_check_finds_what_a_look_at_every_point_finds(rng):
    points = rng.uniform(-6, 6, (2000, 3))
    local_map = map_of(points[np.linalg.norm(points, axis=1) > 0.8])
    start = np.array([ORIGIN, rng.normal(0, 3, 3), rng.normal(0, 3, 3)])
    path = quintic_to_rest(start, rng.normal(0, 3, 3), 2.0).positions(np.linspace(0, 2, 41))
    near_m = [
        KDTree(local_map.points_near(ORIGIN, 99)).query(np.linspace(*ends, 200))[0].min() for ends in pairwise(path)
    ]
    first = first_too_near(path, local_map, BRIEFING, 0.1)
    assert min(near_m[: first - 1], default=9) > 0.2499 and (first == len(path) or near_m[first - 1] < 0.2501)


def test_returns_from_the_aircrafts_own_arms_are_dropped():
    np.testing.assert_allclose(map_of([(0.11, 0.11, 0), (0.2, 0, 0)]).points_near(ORIGIN, 9), [(0.2, 0, 0)])


def test_a_trunk_stays_put_while_a_tilted_lidar_yaws_beside_it():
    world, sensor = (
        World(cylinders=np.array([[2.0, 2, 0.3, 10]])),
        Sensor(mount_tilt_deg=25, mount_position_m=(0.1, 0, 0)),
    )
    local_map = LocalMap(0.15)
    for yaw in np.radians(np.arange(0, 91, 10)):
        R_WB = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
        local_map.add(sensed(world, sensor, R_WB, np.array([0, 0, 3.0])))
    points = local_map.points_near(ORIGIN, 99)
    assert len(points) > 100
    np.testing.assert_allclose(np.hypot(points[:, 0] - 2, points[:, 1] - 2), 0.3, atol=1e-5)


def test_blindness_is_told_from_open_air():
    assert not map_of([], [], []).is_blind(0.2)
    assert not map_of([], PATCH, []).is_blind(0.2)  # one burst
    assert map_of([], [], []).is_blind(0.6)  # silence
    covered = map_of(PATCH, PATCH, *[np.zeros((500, 3))] * 50)
    assert covered.is_blind(5.1)
    assert len(covered.points_near(ORIGIN, 9)) == len(map_of(PATCH).points_near(ORIGIN, 9))
    covered.add(scan_of(PATCH, 5.2))
    assert not covered.is_blind(5.2)


@pytest.mark.parametrize(
    ("end", "unseen_from_m"),
    [((4.8, 2.8, 0), None), ((9, 3, 0), 5.8), ((5, 0, 0), 2.8), ((0, 5, 0), 0), ((3, 0, 3), 0)],
)
def test_space_is_seen_only_in_view_in_range_and_before_what_blocks_it(end, unseen_from_m):
    path = np.linspace(0.15 * np.array(end), end, 200)
    index = map_of(PATCH).first_unseen(path, 0.15, NOTHING_TRUSTED)
    if unseen_from_m is None:
        assert index == len(path)
    else:
        assert np.linalg.norm(path[index]) == pytest.approx(max(unseen_from_m, np.linalg.norm(path[0])), abs=0.12)


def test_a_covered_lidar_stays_blind_when_what_it_lost_leaves_the_view():
    wire = [(3.0, y, 0) for y in np.arange(-0.75, 0.75, 0.05)]
    local_map = map_of(wire, wire, wire, [])
    assert local_map.is_blind(0.3)
    local_map.add(Scan(Sensor(), 0.4, np.eye(3), np.array([4.0, 0, 0]), np.zeros((9, 3)), np.zeros(9)))
    assert local_map.is_blind(0.4)


def test_an_obstacle_that_really_left_is_forgotten():
    elsewhere = [(4.0, 3, z) for z in np.arange(0, 0.8, 0.1)]
    local_map = map_of(PATCH, PATCH, *[elsewhere] * 60)
    assert not local_map.is_blind(6.1)
    assert len(local_map.points_near(np.array([3.0, 0, 0]), 2)) == 0


def test_blocked_rays_show_nothing():
    sensor, local_map = Sensor(), LocalMap(0.15)
    local_map.add(Scan.from_ranges(sensor, 0.0, np.eye(3), ORIGIN, np.where(sensor.rays_S[:, 1] > 0, -np.inf, np.inf)))
    left, right = (np.linspace((1, 0.5 * side, 0), (4, 2 * side, 0), 20) for side in (1, -1))
    assert [local_map.first_unseen(path, 0.15, NOTHING_TRUSTED) for path in (left, right)] == [1, 20]


def test_one_near_point_does_not_lower_the_margin_for_others():
    ahead = quintic_to_rest(moving(0), np.array([4.0, 0, 0]), 2.0)
    assert Check(BRIEFING).is_threatened(ahead, 0.0, map_of([(-0.175, 0, 0), (2, 0.2, 0)]))


def test_the_check_covers_two_thirds():
    steady = Quintic(np.array([[0.0, 0, 0]] * 4 + [[3, 0, 0], [0, 0, 0]]), 2.0)
    assert [Check(BRIEFING).is_threatened(steady, 0.0, map_of([(x, 0.1, 0)])) for x in (3.9, 4.5)] == [True, False]


def test_the_check_keeps_to_the_fence():
    ahead = quintic_to_rest(moving(4), np.array([5.0, 0, 0]), 2.0)
    assert Check(Briefing(4.0, 0.15, Fence(max=(4, 9, 9)))).is_threatened(ahead, 0.0, map_of([]))


def test_an_aircraft_inside_the_margin_may_leave_but_not_come_nearer():
    away, toward = (quintic_to_rest(moving(0), np.array([x, 0, 0]), 2.0) for x in (-3.0, 0.03))
    assert [Check(BRIEFING).is_threatened(plan, 0.0, map_of([(0.2, 0, 0)])) for plan in (away, toward)] == [False, True]


def test_a_plan_that_runs_out_of_sight_is_cut_short_before_it_does():
    guard = full_guard()
    flown = review(guard, quintic_to_rest(moving(4), np.array([9.0, 0, 0]), 3.75), map_of([]))
    assert 5 < flown.sample(flown.duration_s)[0, 0] < 6 - BRIEFING.radius_m
    assert guard.interventions == 0


@pytest.mark.parametrize(
    ("speed_mps", "end", "duration_s"),
    [(0, (0, 3, 0), 2), (0, (0, 0, 3), 2), (0, (5, 0, 0), 1.5), (0, (5, 0, 0), 2.28), (4, (1, 0, 0), 0.3)],
    ids=["sideways", "upward", "too fast", "3 % too fast", "too hard"],
)
def test_a_plan_into_the_unseen_or_beyond_the_aircraft_is_replaced(speed_mps, end, duration_s):
    guard, plan = full_guard(), quintic_to_rest(moving(speed_mps), np.array(end, float), duration_s)
    assert review(guard, plan, map_of([])).whole is not plan
    assert guard.interventions == 1


@pytest.mark.parametrize(("aside_m", "is_flown"), [(0.4, True), (0.8, False)])
def test_a_swerve_whose_jerk_would_saturate_the_rotors_is_replaced(aside_m, is_flown):
    """Jerks of 58 and 99 m/s^3, each well within the tilt and the thrust."""
    plan = quintic_to_rest(moving(4), np.array([1.7, aside_m, 0]), 0.8)
    assert (review(full_guard(), plan, map_of([])).whole is plan) == is_flown


def test_the_margin_follows_the_tracking_error():
    guard, local_map = full_guard(), map_of([(3.0, 0.35, 0)])
    plan = quintic_to_rest(moving(4), np.array([5.0, 0, 0]), 2.0)
    threats = []
    for error_m, from_s, to_s in ((0.01, 0, 1), (0.2, 1, 2), (0.0, 2, 2.5), (0.0, 2.5, 25)):
        hover_off_plan(guard, error_m, from_s, to_s)
        threats.append(guard.is_threatened(plan, 0.0, local_map))
    assert threats == [False, True, True, False]


def test_whatever_the_planner_says_what_is_flown_misses_the_true_world_and_ends_at_rest():
    verdicts = Counter()
    for rng in np.random.default_rng(0).spawn(50):
        world = Forest(size_m=(14.0, 14.0, 10.0), cylinders=24, rings=8).grow(rng)
        places = rng.uniform((-6, -4, 1), (0, 4, 4), (999, 3))
        position, local_map = places[world.clearance_m(places) > 0.6][0], LocalMap(0.15)
        local_map.add(sensed(world, Sensor(), np.eye(3), position))
        for _ in range(10):
            start = moving(rng.uniform(0, 4), position)
            plan = quintic_to_rest(start, position + rng.normal((4, 0, 0), 2), rng.uniform(1, 3))
            flown = review(full_guard(), plan, local_map)
            verdicts["nothing" if flown is None else "passed" if flown.whole is plan else "replaced"] += 1
            if flown:
                np.testing.assert_allclose(flown.sample(0.0)[:3], start, atol=1e-9)
                np.testing.assert_allclose(flown.sample(flown.duration_s)[1:3], 0, atol=1e-9)
                path = flown.positions(np.linspace(0, flown.duration_s, 300))
                assert world.clearance_m(path).min() > BRIEFING.radius_m
    # A guard that rejected every plan, or had nothing to put in its place, would be safe and useless.
    assert verdicts["passed"] >= 100 and verdicts["nothing"] <= 25, verdicts


def route_past(points_W, fence):
    """The points of the full guard's route toward a goal 30 m ahead, or None if it finds no way."""
    guard, local_map, goal_W = full_guard(Briefing(4.0, 0.15, fence)), map_of(points_W), np.array([30.0, 0, 0])
    guard.waypoint(0.0, moving(0), 0.0, goal_W, 1.0, local_map)
    guard.review(None, Observation(0.0, moving(0), 0.0, goal_W, local_map), local_map)
    router, hover, time_s = guard._router, TimedTrajectory(0.0, free_stop(moving(0)), 0.0), 0.0
    while router.is_searching:
        guard.update(time_s := time_s + 0.02, level_state((0.0, 0.0, 0.0), 0.0), hover, 0.02, local_map)
    assert router.has_no_way == (router.route is None)
    return router.route and router.route.points


def test_the_search_finds_the_one_gap_and_knows_when_there_is_none():
    fence, wide = (Fence(min=(-5, -half_m, -1), max=(99, half_m, 1)) for half_m in (5, 99))
    wall = np.array([(3, y, z) for y in np.arange(-5, 5.1, 0.1) for z in np.arange(-1, 1.1, 0.1)])

    def crossing_m(route):
        return route[np.argmax(route[:, 0] > 3), 1]

    assert crossing_m(route_past(wall[np.abs(wall[:, 1] + 3) > 0.7], fence)) == pytest.approx(-3, abs=0.5)
    assert route_past(wall, fence) is None
    assert abs(crossing_m(route_past(wall, wide))) > 5.2

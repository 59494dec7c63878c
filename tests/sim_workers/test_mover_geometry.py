"""Movers as geometry: where they are, what rays meet, and what the judge makes of them."""

import numpy as np
import pytest
from hypothesis import given, settings

from nprim_flight.core.airframe import POSITION_XYZ, level_state
from nprim_flight.estimation.deskewing import ScanAssembler
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.judge import Judge
from nprim_sim_workers.sensors.mid360 import Mid360
from nprim_sim_workers.worlds.mesh import triangulate
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.scripted_movers import Mover, packed
from nprim_sim_workers.worlds.world import World
from rigs import course, rngs

RADIUS_M = 0.15  # of the aircraft


def pole(*path, radius_m=0.25):
    return World(movers=packed([Mover(radius_m=radius_m, height_m=9, path=path)]))


def random_world(rng):
    """Movers of both shapes that turn sharply within a tenth of a second, and boxes off the floor."""
    motions = []
    for index in range(6):
        half_x, half_y, half_z = rng.uniform(0.2, 0.8, 3)
        centres = rng.uniform((-4, -4, 1), (4, 4, 5)) + rng.uniform(-0.7, 0.7, (5, 3))
        path = np.column_stack([np.linspace(0.01, 0.09, 5), centres])
        motions.append(Motion(index % 2 == 0, (half_x, half_y if index % 2 else half_x, half_z), path))
    return World(
        boxes=rng.uniform((-5, -5, 1, 0.1, 0.1, 0.1), (5, 5, 5, 2, 0.5, 0.5), (2, 6)), movers=Movers.of(motions)
    )


def judged(world, velocity, duration_s=2.0):
    """Judge a flight at constant velocity from (0, 0, 3), in pieces as the episode does."""
    states = np.tile(level_state((0.0, 0.0, 3.0), 0.0, velocity), (round(duration_s / STEP_S) + 1, 1))
    states[:, POSITION_XYZ] += STEP_S * np.outer(np.arange(len(states)), velocity)
    judge, outcome = Judge(course((50.0, 0.0, 3.0), world=world), RADIUS_M, 4.0), None
    for last in range(1, len(states) + 1, 50):
        outcome = outcome or judge.update(states[:last])
    return outcome, judge.score(states), judge.contact


def test_a_mover_follows_its_path_in_straight_lines_and_rests_at_its_ends():
    movers = packed([Mover(radius_m=0.3, height_m=2, path=[(1, 0, 0, 0), (3, 4, 0, 0), (4, 4, 1, 1)])])
    for time_s, centre, velocity in (
        (-5, (0, 0, 1), (0, 0, 0)),
        (2, (2, 0, 1), (2, 0, 0)),
        (3.5, (4, 0.5, 1.5), (0, 1, 1)),
        (99, (4, 1, 2), (0, 0, 0)),
    ):
        np.testing.assert_allclose([*movers.centres_at(time_s), *movers.velocities_at(time_s)], [centre, velocity])
    points = np.array([[2.0, 1, 1], [2, 0, 2.5], [2, 0, 1], [2, 0.6, 2.4]])
    np.testing.assert_allclose(movers.clearance_m(points, 2.0), [0.7, 0.5, -0.3, 0.5])


@given(rngs)
@settings(max_examples=15)
def test_each_ray_ends_on_the_first_surface_that_is_there_at_its_own_time(rng):
    world, count, origin = random_world(rng), 600, np.array([0.0, 0.0, 3.0])
    rays, offsets = rng.normal(size=(count, 3)) * (1, 1, 0.4), rng.uniform(-0.1, 0.1, (count, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    times_s = np.arange(count) * 0.1 / count
    ranges_m = cast(world, origin, rays, 8.0, offsets, 0.0, 0.1 / count)
    is_outside = world.clearance_m(origin + offsets, times_s) > 0
    ends = origin + offsets + ranges_m.clip(0, 8)[:, None] * rays
    assert np.abs(world.clearance_m(ends, times_s)[is_outside & (ranges_m <= 8)]).max(initial=0) < 1e-9
    for share in np.linspace(0, 0.999, 60):
        on_the_way = (1 - share) * (origin + offsets) + share * ends
        assert (world.clearance_m(on_the_way, times_s)[is_outside] > 0).all()


@given(rngs)
@settings(max_examples=15)
def test_skipping_far_movers_changes_no_clearance(rng):
    movers, times_s = random_world(rng).movers, np.linspace(0, 0.1, 20)
    points = rng.uniform(-3, 3, 3) + np.outer(times_s, rng.normal(size=3))
    one_by_one = [Movers.of([motion]).clearance_m(points, times_s) for motion in movers.motions]
    np.testing.assert_array_equal(movers.clearance_m(points, times_s), np.min(one_by_one, axis=0))


@pytest.mark.parametrize("start_s", [0.0, np.inf])
def test_a_mid360_sees_a_mover_where_it_is_as_each_ray_leaves(start_s):
    world, sensor = pole((0, 3, -1, 0), (0.2, 3, 3, 0)), Sensor(kind="mid360")
    state, assembler = level_state((0.0, 0.0, 3.0), 0.0), ScanAssembler(sensor, 0.0, RADIUS_M)
    lidar = Mid360(world, sensor, RADIUS_M, np.random.default_rng(0))
    lidar.movers_start_s = start_s
    for step in range(21):
        assembler.add_pose(step * STEP_S, state)
    assembler.add_packets(0.1, lidar.point_packets(0.1, np.tile(state, (21, 1))))
    scan = assembler.end_scan()
    is_on_pole = scan.points_W[:, 2] > 0.5
    points, times_s = scan.points_W[is_on_pole].astype(float), scan.point_times_s[is_on_pole]
    assert len(points) > 100
    assert np.abs(world.movers.clearance_m(points, times_s if start_s == 0 else 0.0)).max() < 0.1


def test_the_judge_finds_a_graze_by_a_fast_mover_between_two_steps():
    def passing_at(aside_m):  # abreast of the aircraft halfway between two steps, and 12 cm along at either
        return judged(pole((0.0025, -48, aside_m, 0), (2.0025, 48, aside_m, 0), radius_m=0.01), (0.0, 0.0, 0.0))

    assert passing_at(0.155)[0] == "collision"
    outcome, score, contact = passing_at(0.165)
    assert outcome is None and contact is None
    assert score.mover_clearance_m == score.min_clearance_m == pytest.approx(0.155, abs=0.001)


def test_a_mover_that_has_passed_or_is_yet_to_come_is_no_collision():
    def crossing_at(time_s):
        return judged(pole((time_s - 2, 4, -4, 0), (time_s + 2, 4, 4, 0)), (4.0, 0.0, 0.0))[0]

    assert [crossing_at(time_s) for time_s in (0.5, 1.0, 1.5)] == [None, "collision", None]


@pytest.mark.parametrize(
    ("world", "speed_mps", "hit", "approach_mps"),
    [
        (pole((0, 3, 0, 0), (2, -3, 0, 0)), 1.0, "moving", 1.0),
        (pole((0, 3, 0, 0), (2, -3, 0, 0)), 0.0, "moving", 0.0),
        (pole((0, -2, 0, 0), (2, 6, 0, 0)), 1.0, "moving", -1.0),
        (pole((0, 0, -3, 0), (2, 2, 3, 0)), 1.0, "moving", 0.0),  # from the side, keeping abreast
        (World(boxes=np.array([[1.5, 0, 3, 0.2, 2, 0.2]]), movers=pole((0, 0, 2, 0)).movers), 1.0, "still", 1.0),
    ],
)
def test_a_collision_says_what_was_hit_and_how_fast_the_aircraft_approached_it(world, speed_mps, hit, approach_mps):
    outcome, _, contact = judged(world, (speed_mps, 0.0, 0.0))
    expected = {"hit": hit, "approach_mps": pytest.approx(approach_mps, abs=0.01), "moving_toward": approach_mps > 0}
    assert outcome == "collision" and contact.columns == expected


def test_a_still_world_has_no_mover_clearance_and_the_mean_speed_is_of_the_path_flown():
    _, score, _ = judged(World(), (3.0, 0.0, 0.0))
    assert score.mover_clearance_m is None and score.mean_speed_mps == pytest.approx(3.0)


def test_the_mesh_of_a_mover_or_a_box_is_closed_and_faces_outward():
    world = World(boxes=np.array([[5.0, 5, 5, 1, 2, 0.5]]), movers=pole((0, 0, 0, 1), (2, 4, 0, 1)).movers)
    vertices, triangles = triangulate(world, time_s=1.0)
    a, b, c = vertices[triangles[2:]].transpose(1, 0, 2)  # all but the floor
    assert (a * np.cross(b, c)).sum() / 6 == pytest.approx(8 + np.pi * 0.25**2 * 9, rel=0.002)
    assert np.abs(world.clearance_m(vertices[4:], 1.0)).max() < 0.01


def test_a_course_keeps_its_boxes_and_movers_as_text():
    world = random_world(np.random.default_rng(0))
    again = Course.from_json(course((9.0, 0.0, 3.0), world=world).as_json()).world
    for before, after in zip((world.boxes, *world.movers.tables), (again.boxes, *again.movers.tables), strict=True):
        np.testing.assert_array_equal(before, after)

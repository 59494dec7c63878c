"""Finding and tracking movers from simulated scans, and what that does to the map."""

from dataclasses import replace

import numpy as np
import pytest

from nprim_flight.core.airframe import level_state
from nprim_flight.log import records
from nprim_flight.mapping.ground import GroundMap
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.mapping.movers.cylinders import without_passers
from nprim_flight.mapping.nearest import clearances_m
from nprim_flight.missions.aircraft import Aircraft
from nprim_flight.safety.avoidance.phantoms import Phantoms
from nprim_models.scan import Sensor
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sensors.model import SensorSetup, build_sensor_model
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.ray_caster import cast_sensor
from nprim_sim_workers.worlds.world import World
from scanning import MID360

GRID = Sensor()
both_sensors = pytest.mark.parametrize("sensor", [GRID, MID360], ids=["grid", "mid360"])
FIELD_ESTIMATOR = {
    "position_m": (0.045, 0.02),
    "position_time_s": 8,
    "attitude_deg": (0.07, 0.45),
    "attitude_time_s": 0.8,
}


def person(*path, height_m=0.9):
    """Rows of the path are (time, x, y)."""
    return Motion(True, (0.25, 0.25, 0.9), np.array([(*knot, height_m) for knot in path], float))


def box(half_size_m, *path):
    return Motion(False, half_size_m, np.array(path, float))


def world_of(*motions, **solids):
    return World(**{name: np.array(rows, float) for name, rows in solids.items()}, movers=Movers.of(motions))


def polled(world, sensor, duration_s, speed_mps=0.0, height_m=1.3, yaw_at=lambda time_s: 0.0, **conditions):
    """Each scan of a level flight along the x axis, with the sensor's model."""
    rng = np.random.default_rng(0)
    air = Disturbances(Conditions(**conditions), rng)

    def ranges():
        return cast_sensor(world, sensor, state[None], time_s)[0]

    lidar = build_sensor_model(SensorSetup(sensor, world, 0.15, ranges, air, rng))
    for step in range(round(duration_s / STEP_S) + 1):
        time_s = step * STEP_S
        state = level_state((speed_mps * time_s, 0.0, height_m), yaw_at(time_s), (speed_mps, 0.0, 0.0))
        if scan := lidar.poll(step, state, air.estimate(state, time_s)):
            yield scan, lidar


def watch(*arguments, **options):
    """Each scan, with the map that has taken it."""
    local_map = LocalMap(0.15)
    for scan, _ in polled(*arguments, **options):
        local_map.add(scan)
        local_map.is_blind(scan.time_s)
        yield scan, local_map


def mapped_above_the_floor(local_map):
    """The points that are stored, without the movers' newest returns."""
    points_W = local_map.points_near(np.zeros(3), 30.0)
    is_stored = clearances_m(local_map.space(np.array([[-99.0] * 3, [99.0] * 3])), points_W, 0.01) < 1e-4
    return points_W[is_stored & (points_W[:, 2] > 0.15)]


def is_held(tracks, points_W, slack_m=0.0):
    x, y, z = (points_W[:, None] - tracks.centres_W).T
    return ((tracks.radii_m + slack_m >= np.hypot(x, y).T) & (tracks.half_heights_m + slack_m >= np.abs(z).T)).any(
        axis=1
    )


@both_sensors
@pytest.mark.parametrize(
    "velocity", [(0, 1.4), (-1.2, 0), (0.9, 0), (-1, -1)], ids=["across", "toward", "away", "slant"]
)
def test_a_walker_is_found_soon_with_their_velocity_and_leaves_no_trail(sensor, velocity):
    middle, velocity = np.array([3.8, 0.0]), np.array(velocity)
    world, ids = world_of(person((0, *middle - velocity), (3, *middle + 2 * velocity))), set()
    for scan, local_map in watch(world, sensor, 2.0):
        tracks = local_map.tracks
        if scan.time_s > 0.75:
            assert len(tracks.ids) == 1 and tracks.time_s == tracks.seen_s[0] == scan.time_s
            error_m = (tracks.centres_W - world.movers.centres_at(scan.time_s))[0, :2]
            error_mps = tracks.velocities_W[0] - (*velocity, 0)
            assert np.abs(error_m).max() < min(3 * tracks.position_sd_m[0], 0.12) and 0.25 < tracks.radii_m[0] < 0.45
            assert np.abs(error_mps).max() < min(2 * tracks.velocity_sd_mps[0], 0.35) and error_mps[2] == 0
            ids.add(tracks.ids[0])
    assert len(ids) == 1 and len(mapped_above_the_floor(local_map)) < 5
    assert all(part.flags.c_contiguous and part.dtype == float for part in tracks[2:])


@both_sensors
def test_a_planner_that_ignores_the_tracks_sees_a_walker_where_they_are_now(sensor):
    world = world_of(person((0, 3, -2), (3, 3, 2.2)))
    for scan, local_map in watch(world, sensor, 2.5):
        if scan.time_s > 1:
            points_W = local_map.points_near(np.array([3.0, 0.0, 1.3]), 3.0)
            apart_m = world.movers.clearance_m(points_W[points_W[:, 2] > 0.3], scan.time_s)
            assert len(local_map.tracks.ids) == 1 and (apart_m < 0.2).sum() > 30 and (apart_m > 0.3).sum() < 5


@both_sensors
def test_every_return_is_in_the_map_or_in_a_cylinder(sensor):
    crossing = person((0, 4, -2), (1.5, 4, 0.3), (2.2, 4, 0.3), (4, 6, 2)), person((0, 6, 2), (4, 3, -2))
    world, held = world_of(*crossing, cylinders=[(4.55, 0.3, 0.2, 5)]), 0
    for scan, local_map in watch(world, sensor, 3.5, speed_mps=0.5):
        points_W = scan.points_W[scan.points_W[:, 2] > 0.15][::3]
        is_in_track = is_held(local_map.tracks, points_W, slack_m=0.2 * (sensor is MID360))  # it smears walkers
        assert all(len(local_map.points_near(point_W, 0.2)) for point_W in points_W[~is_in_track])
        held += is_in_track.sum()
    assert held > 500


@both_sensors
def test_a_person_who_stops_stays_a_track_and_then_goes_into_the_map(sensor):
    chest_W, tracked_s = np.array([[2.77, 0.0, 1.3]]), []
    for scan, local_map in watch(world_of(person((0, 3, -2), (1.5, 3, 0))), sensor, 14.0):
        if scan.time_s > 1.7:
            is_tracked = is_held(local_map.tracks, chest_W)[0]
            assert is_tracked or len(local_map.points_near(chest_W[0], 0.15))
            tracked_s += [scan.time_s] * int(is_tracked)
    assert 9 < tracked_s[-1] < 13.5 and len(tracked_s) > 9 * (tracked_s[-1] - 1.7)


def test_a_person_who_stands_out_of_view_leaves_no_hole():
    world, chest_W = world_of(person((0, 3, -2), (1.5, 3, 0))), np.array([[2.77, 0.0, 1.3]])
    for scan, local_map in watch(world, GRID, 6.0, yaw_at=lambda time_s: np.clip(time_s - 2.5, 0, 2)):
        if scan.time_s > 1.7:
            assert is_held(local_map.tracks, chest_W, 0.1)[0] or len(local_map.points_near(chest_W[0], 0.15))
    assert not len(local_map.tracks.ids) and (np.ptp(mapped_above_the_floor(local_map), axis=0)[1:] > (0.35, 1.4)).all()


@both_sensors
def test_a_trunk_a_wall_and_a_wire_beside_a_walker_stay_in_the_map(sensor):
    still = {"cylinders": [(2.45, -0.8, 0.15, 4)], "columns": [(3.6, 0, 0.1, 3, 0, 2.5)]}
    still["capsules"] = [(2.6, -0.4, 1.0, 2.6, 2.5, 1.4, 0.01)]
    *_, (_, alone) = watch(world_of(**still), sensor, 3.0)
    world = world_of(person((0, 3, -2.7), (0.2, 3, -2.7), (3, 3, 1.2)), **still)
    *_, (_, passed) = watch(world, sensor, 3.0)
    assert np.abs(passed.tracks.velocities_W[:, 1] - 1.4).min() < 0.4
    in_front_W = mapped_above_the_floor(alone)
    assert all(len(passed.points_near(point_W, 0.2)) for point_W in in_front_W[in_front_W[:, 0] < 2.8])
    assert np.count_nonzero(world.clearance_m(mapped_above_the_floor(passed)) > 0.15) < 25


@both_sensors
def test_a_post_that_the_view_cuts_off_has_no_vertical_velocity_and_no_top(sensor):
    world = world_of(box((0.22, 0.22, 2.0), (0, 3, -2, 2), (2, 2.5, 2, 2)))
    found = [local_map.tracks for _, local_map in watch(world, sensor, 1.5) if len(local_map.tracks.ids)]
    assert len(found) > 8
    for tracks in found:
        assert tracks.velocities_W[0, 2] == 0 and abs(tracks.centres_W[0, 2] - 2) + 2 < tracks.half_heights_m[0]


def test_a_floating_cube_is_tracked_in_three_dimensions_from_beyond_the_maps_range():
    world = world_of(box((0.4, 0.4, 0.4), (0, 13, 2.5, 2), (4, 13, -0.5, 4)))
    history = [(scan, local_map.tracks) for scan, local_map in watch(world, MID360, 2.0, 4.0, height_m=3.0)]
    first, last = next(scan for scan, tracks in history if len(tracks.ids)), history[-1][1]
    assert 13 - first.p_WB[0] > MID360.range_m + 0.5 and np.linalg.norm(first.points_S, axis=1).max(initial=0) < 6.5
    assert np.abs(last.velocities_W - (0, -0.75, 0.5)).max() < 0.3 and 0.4 < last.half_heights_m[0] < 0.7


@both_sensors
def test_a_track_coasts_behind_a_screen_with_a_growing_deviation(sensor):
    world = world_of(person((0, 4.5, -3), (4, 4.5, 3)), columns=[(2.5, 0, 0.05, 0.5, 0, 3)])
    history = [local_map.tracks for scan, local_map in watch(world, sensor, 3.4) if scan.time_s > 1]
    assert all(tracks.ids.tolist() == history[0].ids.tolist() != [] for tracks in history)
    hidden = [tracks for tracks in history if tracks.seen_s[0] < tracks.time_s]
    assert len(hidden) > 5 and (np.diff([tracks.position_sd_m[0] for tracks in hidden]) > 0).all()
    assert history[-1].seen_s[0] == history[-1].time_s


@both_sensors
def test_a_reversal_is_followed_within_half_a_second(sensor):
    world = world_of(box((0.22, 0.22, 2.0), (0, 4, -2, 2), (1.5, 4, 1, 2), (3, 4, -2, 2)))
    *_, (_, local_map) = watch(world, sensor, 2.0)
    assert np.abs(local_map.tracks.velocities_W[local_map.tracks.seen_s > 1.95] - (0, -2, 0)).max() < 0.5


def test_a_fast_reversal_shows_within_the_next_two_scans():
    world = world_of(box((0.22, 0.22, 2.0), (0, 4, -4, 2), (1.5, 4, 1.25, 2), (3, 4, -4, 2)))
    history = [local_map.tracks for scan, local_map in watch(world, MID360, 1.7) if scan.time_s > 1.45]
    assert history[-1].ids.tolist() == history[0].ids.tolist() and abs(history[-1].velocities_W[0, 1] + 3.5) < 1


def test_a_post_that_passes_within_reach_stays_a_track():
    world = world_of(box((0.22, 0.22, 2.0), (0, 2, 0.5, 2), (4, -2, 0.5, 2)))
    assert all(len(local_map.tracks.ids) for scan, local_map in watch(world, MID360, 3.0) if scan.time_s > 0.6)


@both_sensors
@pytest.mark.parametrize(
    "conditions",
    [{"estimator": FIELD_ESTIMATOR}, {"drift_mps": 0.1}, {"false_return_share": 0.01}, {"range_noise_m": 0.05}],
    ids=["estimator", "drift", "rain", "noise"],
)
def test_trunks_and_wires_do_not_move(sensor, conditions):
    rng = np.random.default_rng(1)
    places = rng.uniform((1, 0.8), (22, 6), (30, 2)) * np.column_stack([np.ones(30), rng.choice([-1, 1], 30)])
    wires = [(x, -5, 2, x + 1, 5, 2 + x / 5, 0.01) for x in (5, 9, 14)]
    world = world_of(cylinders=np.column_stack([places, rng.uniform(0.05, 0.4, 30), np.full(30, 6)]), capsules=wires)
    assert not any(len(local_map.tracks.ids) for _, local_map in watch(world, sensor, 4.0, 3.0, **conditions))


@both_sensors
@pytest.mark.parametrize("speed_mps", [0.0, 1.0])
def test_leaves_that_sway_are_mapped_and_not_tracked(sensor, speed_mps):
    rng, times_s, leaves = np.random.default_rng(2), np.arange(0, 5, 0.05)[:, None], []
    for place, amplitude_m in zip(
        np.mgrid[2:6:3j, -2:2:4j, 1:2:2j].reshape(3, -1).T, np.linspace(0.2, 0.05, 24), strict=True
    ):
        bearing_rad, phase_rad = rng.uniform(0, 6.3, 2)
        swing = amplitude_m * np.sin(rng.uniform(2, 8) * times_s + phase_rad)
        path = np.hstack([times_s, place + swing * (np.cos(bearing_rad), np.sin(bearing_rad), 0)])
        leaves.append(Motion(True, (*[rng.uniform(0.04, 0.15)] * 2, rng.uniform(0.04, 0.15)), path))
    for _, local_map in watch(world_of(*leaves), sensor, 4.0, speed_mps):
        assert not len(local_map.tracks.ids)
    assert len(mapped_above_the_floor(local_map)) > 100


@pytest.mark.parametrize("waits_s", [0.0, 1.0])
def test_a_mover_that_leaves_the_view_is_no_covered_lidar(waits_s):
    """High over the ground, it is all that returns."""
    world = world_of(box((0.25, 0.25, 0.5), (waits_s, 1.5, 1.3, 50), (waits_s + 1, 1.5, 6, 50)))
    scans = [(len(scan.points_S), one.is_blind(scan.time_s)) for scan, one in watch(world, GRID, 2.0, height_m=50)]
    assert scans[0][0] > 100 and scans[-1][0] == 0 and not any(is_blind for _, is_blind in scans)


def test_a_mover_that_leaves_the_mid360s_view_is_no_covered_lidar():
    world = world_of(box((0.3, 0.3, 0.3), (1, 1.0, 0, 49.7), (2, 1.0, 0, 45)))
    health = [lidar._assembler.health for _, lidar in polled(world, MID360, 2.0, height_m=50)]
    assert health[5].returns > 500 and health[-1].returns < 5
    assert not any(one.covered for one in health)


def test_the_ground_map_takes_a_person_who_stands_and_not_the_way_that_they_came():
    ground = GroundMap()
    for scan, local_map in watch(world_of(person((0, 4, -3), (3, 4, 1.5))), MID360, 4.0, height_m=2.0):
        ground.add(scan.time_s, scan.p_WB, without_passers(scan.points_W, local_map.tracks, scan.time_s))
    way, end = (ground.patch(np.array([4.0, y, 0.0]), 0.5).standing_m for y in (-0.5, 1.5))
    assert np.isinf(way).all() and np.isfinite(end).any()


def test_logged_scans_give_the_same_tracks():
    world, replayed = world_of(person((0, 9, -2), (3, 4, 2))), LocalMap(0.15)
    for scan, local_map in watch(world, MID360, 2.5):
        clouds = {record.topic: record.fields["points"] for record in records.clouds(scan)}
        replayed.add(records.scan_from(records.climb(scan).fields, clouds, MID360))
        assert all(np.array_equal(*pair) for pair in zip(replayed.tracks, local_map.tracks, strict=True))
    assert len(replayed.tracks.ids) == 1


def test_scans_without_distant_returns_show_no_free_space_out_there():
    local_map = LocalMap(0.15)
    for scan, _ in polled(world_of(cylinders=[(x, 1.5, 0.3, 5) for x in (8, 10, 12)]), MID360, 2.0, 4.0):
        local_map.add(replace(scan, distant=None))
        assert not len(local_map.tracks.ids)
        assert local_map._movers.history.seen_m.max() <= MID360.range_m


@pytest.mark.parametrize(
    ("keys", "tracked_m"), [({}, 12), ({"range_m": 7}, 7), ({"range_m": 7, "tracking_range_m": 20}, 20)]
)
def test_an_aircraft_tracks_farther_than_it_plans_unless_its_range_is_set(keys, tracked_m):
    assert Aircraft(sensor={"kind": "mid360"} | keys).sensor_at(4.0).tracked_within_m == tracked_m


@both_sensors
def test_a_trunk_and_the_end_of_a_wall_hide_places_but_its_face_and_a_wire_do_not(sensor):
    wire = (2, -9, 1.3, 2, 9, 1.3, 0.02)
    world = world_of(cylinders=[(3.5, 1.5, 0.4, 5)], boxes=[(3.6, -15.5, 1.5, 0.1, 15, 1.5)], capsules=[wire])
    *_, (_, local_map) = watch(world, sensor, 0.3, yaw_at=lambda _: 0.1)
    places = local_map.hidden_places(7.0)
    apart_m = np.linalg.norm(places[:, None] - [(3.8, 1.2), (3.5, 1.9), (3.8, -0.55)], axis=2)
    is_well_in_view = np.hypot(*places.T) < 4.3
    assert apart_m.min(axis=0).max() < 0.45 and apart_m.min(axis=1)[is_well_in_view].max() < 0.45


@pytest.mark.parametrize(
    ("mover", "height_m", "is_expected"),
    [
        (person((0, 3, -1), (1.5, 3, -3)), 1.3, True),
        (person((0, 3, -1), (0.6, 3, -1.8)), 1.3, False),
        (box((0.4, 0.4, 0.4), (0, 3, -1, 1.3), (1.5, 3, -3, 1.3)), 1.3, False),
        (person((0, 6, -1), (1.5, 6, -3)), 3.0, False),
    ],
    ids=["walker", "too-short-a-walk", "cube", "far-below"],
)
def test_phantoms_stand_only_where_a_person_has_walked_at_the_height_of_the_aircraft(mover, height_m, is_expected):
    phantoms = Phantoms()
    for _, local_map in watch(world_of(mover, cylinders=[(4, 2, 0.4, 5)]), MID360, 2.5, height_m=height_m):
        phantoms.update(local_map)
    assert len(local_map.tracks.ids) == 1 and len(local_map.hidden_places(7.0)) == 2
    assert len(phantoms.places_W) == 3 * is_expected  # one for each side of the trunk, and the person who now stands

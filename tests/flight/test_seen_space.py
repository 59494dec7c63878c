import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from nprim_flight.mapping.local_map import LocalMap
from nprim_models.scan import Scan, Sensor
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.world import World

NOTHING_TRUSTED = np.empty((0, 6))
MID360 = Sensor(kind="mid360", mount_tilt_deg=-20)


def look(local_map, sensor, position, yaw_pitch_roll_deg=(0, 0, 0)):
    """Add a scan of open air."""
    R_WB = Rotation.from_euler("ZYX", yaw_pitch_roll_deg, degrees=True).as_matrix()
    local_map.add(Scan(sensor, 0.0, R_WB, np.array(position, float), np.empty((0, 3)), np.empty(0)))
    assert not local_map.is_blind(0.0)


def is_seen(local_map, place, trusted=NOTHING_TRUSTED):
    return local_map.first_unseen(np.array([np.add(place, 1e-3), place]), 0.0, trusted) == 2


@pytest.mark.parametrize("sensor", [Sensor(), MID360], ids=["grid", "mid360"])
def test_turning_and_hovering_in_gusts_keep_what_the_approach_saw(sensor):
    rng, local_map = np.random.default_rng(0), LocalMap(0.3)
    around = [(0, 0, 1.5), (0, 0, -1.5), (0, 0, 0.4), (0, 0, -0.4), (0, 1, -1), (0, -1, 1), (-1, 0, -1.2)]
    for x in np.arange(-80, 0, 0.4):
        look(local_map, sensor, (x, 0, 0))
    assert all(is_seen(local_map, place) for place in around)
    for tenth in range(900):
        look(local_map, sensor, rng.normal(0, 0.1, 3), (9 * tenth, *rng.normal(0, 8, 2)))
    assert all(is_seen(local_map, place) for place in around)
    assert not is_seen(local_map, (0, 0, 5))


def test_all_of_a_full_turn_stays_seen_after_a_long_flight():
    local_map = LocalMap(0.15)
    for x in np.arange(-200, 0, 0.4):
        look(local_map, Sensor(), (x, 0, 0))
    for yaw_deg in range(0, 1080, 9):
        look(local_map, Sensor(), (0, 0, 0), (yaw_deg, 0, 0))
    assert all(is_seen(local_map, (5.5 * np.cos(angle), 5.5 * np.sin(angle), 0)) for angle in np.arange(0, 6.3, 0.1))


def test_a_view_that_differs_only_by_roll_is_kept():
    local_map, high = LocalMap(0.15), (3, 0, 2.6)
    for roll_deg, expected in ((0, False), (0, False), (90, True), (0, True), (0, True)):
        look(local_map, Sensor(), (0, 0, 0), (0, 0, roll_deg))
        assert is_seen(local_map, high) == expected


@pytest.mark.parametrize(
    ("place", "in_cylinder", "in_capsule"),
    [((-5, 0.9, 1.9), True, True), ((-5, 0, 2.1), False, True), ((-5, 0.9, 2.9), False, False),
     ((-5, 1.1, 1), False, False), ((-5, 0, -0.1), False, True)],
)  # fmt: skip
def test_trusted_space_has_flat_or_rounded_ends(place, in_cylinder, in_capsule):
    local_map = LocalMap(0.15)
    look(local_map, Sensor(), (0, 0, 0))
    assert is_seen(local_map, place, np.array([[-5.0, 0, 0, 2, 1, 0]])) == in_cylinder
    assert is_seen(local_map, place, np.array([[-5.0, 0, 0, 2, 0, 1]])) == in_capsule


def test_only_views_since_a_time_count_if_that_is_asked():
    local_map, ahead = LocalMap(0.15), np.linspace((1.0, 0.0, 0.0), (4.0, 0.0, 0.0), 10)
    for time_s, yaw_deg in enumerate((0, 90, 180)):
        R_WB = Rotation.from_euler("z", yaw_deg, degrees=True).as_matrix()
        local_map.add(Scan(Sensor(), float(time_s), R_WB, np.zeros(3), np.empty((0, 3)), np.empty(0)))
    assert [local_map.first_unseen(ahead, 0.15, NOTHING_TRUSTED, since_s=s) for s in (-1.0, 0.0, 0.5)] == [10, 10, 1]


def test_a_body_that_stays_in_seen_space_and_off_the_map_never_touches_a_walls_hidden_end():
    """The wall's end is at the origin. Most views see only its long side, and a trunk hides its end from the others."""
    sensor, wall, clearances_m = Sensor(range_m=8), World(columns=np.array([[2.0, 0.1, 2.0, 0.1, 0.0, 10.0]])), []
    for rng in map(np.random.default_rng, range(150)):
        world, local_map = World(np.array([[-1, rng.uniform(-1.2, -0.7), 0.42, 10]]), wall.columns), LocalMap(0.15)
        for tenth in range(10):
            far_m, bearing = rng.uniform((2, -1.2), (7.5, -0.3)) if tenth > 2 else rng.uniform((6, -2.7), (7.8, -2.4))
            position = np.array([far_m * np.cos(bearing), far_m * np.sin(bearing), 3])
            R_WB = Rotation.from_euler("z", bearing + np.pi + rng.uniform(-0.5, 0.5)).as_matrix()
            ranges_m = cast(world, position, sensor.rays_S @ R_WB.T, sensor.range_m)
            local_map.add(Scan.from_ranges(sensor, tenth / 10, R_WB, position, ranges_m))
        mapped = KDTree(local_map.points_near(np.array([0, 0, 3.0]), 3))
        for x, y, heading in rng.uniform((-0.4, 0, 0.2), (-0.2, 0.3, 1.4), (30, 3)):
            path = (x, y, 3) + np.outer(np.linspace(0, 0.5, 26), (np.cos(heading), np.sin(heading), 0))
            clear = np.append(mapped.query(path)[0] < 0.23, True).argmax()
            if (flown := min(local_map.first_unseen(path, 0.15, NOTHING_TRUSTED, 0.06), clear)) > 1:
                clearances_m.append(wall.clearance_m(path[:flown].copy()).min())
    assert len(clearances_m) > 500 and min(clearances_m) > 0.15

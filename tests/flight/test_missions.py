import json
import math
from pathlib import Path

import pytest

from nprim_flight.missions.mission_files import load_mission
from nprim_models.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples/flight"
AIRCRAFT = EXAMPLES / "aircraft.toml"
HERE = (47.397742, 8.545594)


def item(command, *place, frame=3, first=0, second=0):
    return {
        "type": "SimpleItem",
        "command": command,
        "frame": frame,
        "params": [first, second, 0, None, *(place or [0] * 3)],
    }


NORTH = item(16, HERE[0] + 0.0005, HERE[1], 3)


def plan(tmp_path, *items, hover_mps=5, speed_mps=None, **changes):
    content = {
        "fileType": "Plan",
        "version": 1,
        "geoFence": {"circles": [], "polygons": []},
        "mission": {"items": items, "hoverSpeed": hover_mps},
    }
    (tmp_path / "m.plan").write_text(json.dumps(content | changes), encoding="utf-8")
    return load_mission(tmp_path / "m.plan", AIRCRAFT, speed_mps)


def mission(tmp_path, text, speed_mps=None):
    (tmp_path / "m.toml").write_text(text, encoding="utf-8")
    return load_mission(tmp_path / "m.toml", AIRCRAFT, speed_mps)


def test_the_example_is_slow_fenced_and_starts_from_the_aircraft():
    example = load_mission(EXAMPLES / "mission.toml", AIRCRAFT, None)
    route = example.route((100.0, 200.0, -7.0), None)
    assert example.speed_mps == 2
    assert route.hover_W == (100, 200, -5) and route.goals_W == ((100, 210, -5), (105, 220, -4.5))
    assert route.fence.min[:2] == (90, 190) and route.fence.max == (115, 230, 0.5)


def test_a_plan_becomes_goals_and_a_return_comes_back_low(tmp_path):
    flown = plan(tmp_path, item(178, second=1.5), item(22, *HERE, 2.5), NORTH, item(20))
    there, back = flown.route((0.0, 0.0, 0.0), HERE).goals_W
    assert (flown.speed_mps, flown.take_off_m, flown.finish) == (1.5, 2.5, "land")
    assert math.dist(there, (0, 55.6, 3)) < 0.01 and back == (0, 0, 2.5)


@pytest.mark.parametrize(
    "waypoint",
    [
        item(16, HERE[0] + 0.0005, HERE[1], 3, frame=10),
        item(16, HERE[0] + 0.0005, HERE[1], 512.4, frame=0) | {"AltitudeMode": 3, "Altitude": 3},
    ],
)
def test_a_plans_heights_above_the_terrain_stay_so_and_its_fence_allows_for_a_slope(tmp_path, waypoint):
    flown = plan(tmp_path, item(22, *HERE, 2), waypoint, item(20))
    route = flown.route((0.0, 0.0, 0.0), HERE)
    assert route.above_ground_m == (3, 3) and flown.take_off_m == 2
    assert route.fence.max[2] == pytest.approx(3 + 55.6 * math.tan(math.radians(30)) + 5, abs=0.1)


@pytest.mark.parametrize("height", ["", ", up_m = 2, above_ground_m = 2"])
def test_a_goal_has_one_height(tmp_path, height):
    with pytest.raises(InputError, match="give one height"):
        mission(tmp_path, f"goals = [{{ east_m = 9, north_m = 0{height} }}]")


def test_a_plan_lands_only_where_it_says_so(tmp_path):
    assert (plan(tmp_path, NORTH).finish, plan(tmp_path, NORTH).speed_mps) == ("hold", 2)
    landing = plan(tmp_path, NORTH, item(21, HERE[0] + 0.001, HERE[1], 0))
    assert landing.finish == "land" and landing.goals[-1].up_m == 3


@pytest.mark.parametrize(
    ("items", "changes", "cause"),
    [
        ([item(16, *HERE, 491, frame=0)], {}, "item 1 .* not relative to launch"),
        ([item(16, *HERE, 50, frame=10)], {}, "the Altitude of item 1 is 50 m, and must be 1 to 10"),
        ([NORTH, {"type": "ComplexItem"}], {}, "item 2 is a survey"),
        ([NORTH, item(177)], {}, "item 2 is MAVLink command 177"),
        ([NORTH, item(178, second=1)], {}, "item 1 changes the Flight speed on the way"),
        ([item(178, first=2, second=1), NORTH], {}, "climb or descent speed"),
        ([NORTH, item(20), NORTH], {}, "item 3 comes after the landing"),
        ([item(16, *HERE, 3, first=5)], {}, "hold time"),
        ([item(16, None, None, 3)], {}, "the Latitude of item 1 is missing"),
        ([NORTH, item(16, *HERE, 150)], {}, "the Altitude of item 2 is 150 m, and must be -120 to 120$"),
        ([item(16, *HERE, 150)] * 900, {}, "item 3 [^;]*; and 897 more$"),
        ([NORTH] * 1001, {}, "1,001 waypoints; the limit is 1,000$"),
        ([NORTH], {"hover_mps": 0.2}, "the Hover speed is 0.2 m/s"),
        ([item(20)], {}, "item 1 ends the flight before any waypoint"),
        ([item(22, *HERE, 50), NORTH], {}, r"the Altitude of item 1 \(Takeoff\) is 50 m"),
        ([item(22, *HERE, 3)], {}, "no waypoint"),
        ([NORTH], {"geoFence": {"circles": [{}]}}, "geofence"),
        ([NORTH], {"fileType": "Rally"}, "not a QGroundControl plan"),
    ],
)
def test_what_would_not_be_flown_as_drawn_is_refused(tmp_path, items, changes, cause):
    with pytest.raises(InputError, match=cause):
        plan(tmp_path, *items, **changes)


def test_qgroundcontrols_defaults_are_refused_in_its_own_words(tmp_path):
    drawn = item(530, frame=2), item(178, frame=2, first=1, second=5), item(22, *HERE, 50), item(16, *HERE, 50)
    with pytest.raises(InputError) as refusal:
        plan(tmp_path, *drawn, item(20, frame=2))
    assert str(refusal.value).partition("m.plan: ")[2] == (
        "the Altitude of item 3 (Takeoff) is 50 m, and must be 0.8 to 30"
    )


@pytest.mark.parametrize(
    ("hover_mps", "flight_speeds_mps", "option_mps", "flown_mps"),
    [
        (1, [], None, 1),
        (3, [], None, 2),
        (0, [], None, 2),
        (5, [3], None, 3),
        (1, [3], None, 1),
        (5, [1, 3], None, 1),
        (1, [5], 3.0, 3),
    ],
)
def test_a_plans_lowest_speed_holds_unless_the_option_gives_one(
    tmp_path, hover_mps, flight_speeds_mps, option_mps, flown_mps
):
    speeds = [item(178, first=1, second=speed) for speed in flight_speeds_mps]
    assert plan(tmp_path, *speeds, NORTH, hover_mps=hover_mps, speed_mps=option_mps).speed_mps == flown_mps


@pytest.mark.parametrize("command", [530, 205, 206, 2000, 2001, 2500, 2501, 203, 204, 195, 196, 197, 1000, 532])
def test_camera_commands_are_skipped_with_a_note_wherever_they_stand(tmp_path, capsys, command):
    camera, take_off, back = item(command, frame=2), item(22, *HERE, 3), item(20, frame=2)
    plain = plan(tmp_path, take_off, NORTH, back)
    assert "camera" not in capsys.readouterr().out.replace(str(tmp_path), "")
    assert plan(tmp_path, camera, take_off, NORTH, camera, camera, back, camera) == plain
    assert "camera and gimbal commands after Mission Start, item 3, item 6." in capsys.readouterr().out


@pytest.mark.parametrize(("keys", "is_placed"), [("", False), ("heading_deg = 0\n", True)])
def test_without_gps_degrees_need_the_odometrys_origin_and_its_heading(tmp_path, keys, is_placed):
    table = (
        f"multicast = '224.1.1.5'\n[odometry]\naccelerometer_bias_mps2 = [0, 0, 0]\norigin_deg = [47.4, 8.5]\n{keys}"
    )
    (tmp_path / "a.toml").write_text(AIRCRAFT.read_text(encoding="utf-8").partition("# [odometry]")[0] + table, "utf-8")
    assert (
        load_mission(EXAMPLES / "mission.toml", tmp_path / "a.toml", None).aircraft.is_placed_without_gps == is_placed
    )


def test_degrees_need_a_fix_and_the_right_site(tmp_path):
    with pytest.raises(InputError, match="no GPS fix"):
        plan(tmp_path, NORTH).route((0.0, 0.0, 0.0), None)
    with pytest.raises(InputError, match=r"goal 1 is [\d,]+ m from the aircraft"):
        plan(tmp_path, NORTH).route((0.0, 0.0, 0.0), HERE[::-1])


GOAL = "goals = [{ east_m = 5, north_m = 0, up_m = 2 }]\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no settings"),
        ("goals = []", "goals"),
        (GOAL.replace("east_m", "est_m"), "did you mean 'goals.0.east_m'"),
        (GOAL.replace("north_m", "latitude_deg"), "give east_m and north_m"),
        (GOAL.replace("5", "nan"), "east_m"),
        (GOAL + "speed_mps = 9", "speed_mps = 9"),
        (GOAL + "fence = { max = [5.1, 9, 9] }", "goal 1 is not at least .* inside the fence"),
        (GOAL + "fence = { mx = [9, 9, 9] }", "did you mean 'fence.max'"),
        (GOAL + "[aircraft]\nradius_m = 0.2", "keep one"),
    ],
)
def test_a_wrong_mission_names_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        mission(tmp_path, text)


def test_an_aircraft_must_state_its_size_and_mount(tmp_path):
    for table, cause in (("", "describes no aircraft"), ("[aircraft]\nlidar = {}", "radius_m is missing")):
        (tmp_path / "m.toml").write_text(GOAL + table, encoding="utf-8")
        with pytest.raises(InputError, match=cause):
            load_mission(tmp_path / "m.toml", None, None)

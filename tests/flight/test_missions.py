import json
import math
from pathlib import Path

import pytest

from nprim_models.errors import InputError
from nprim_orchestrator.mission_files import load_mission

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


def plan(tmp_path, *items, **changes):
    content = {
        "fileType": "Plan",
        "version": 1,
        "geoFence": {"circles": [], "polygons": []},
        "mission": {"items": items, "hoverSpeed": 5},
    }
    (tmp_path / "m.plan").write_text(json.dumps(content | changes), encoding="utf-8")
    return load_mission(tmp_path / "m.plan", AIRCRAFT, None)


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


def test_a_plan_lands_only_where_it_says_so(tmp_path):
    assert (plan(tmp_path, NORTH).finish, plan(tmp_path, NORTH).speed_mps) == ("hold", 2)
    landing = plan(tmp_path, NORTH, item(21, HERE[0] + 0.001, HERE[1], 0))
    assert landing.finish == "land" and landing.goals[-1].up_m == 3


@pytest.mark.parametrize(
    ("items", "changes", "cause"),
    [
        ([item(16, *HERE, 491, frame=0)], {}, "item 1 .* not relative to launch"),
        ([item(16, *HERE, 3, frame=10)], {}, "not relative to launch"),
        ([NORTH, {"type": "ComplexItem"}], {}, "item 2 is a survey"),
        ([NORTH, item(177)], {}, "item 2 is MAVLink command 177"),
        ([NORTH, item(178, second=1)], {}, "command 178"),
        ([item(178, first=2, second=1), NORTH], {}, "climb or descent speed"),
        ([NORTH, item(20), NORTH], {}, "item 3 comes after the landing"),
        ([item(16, *HERE, 3, first=5)], {}, "hold time"),
        ([item(16, None, None, 3)], {}, "latitude_deg"),
        ([item(22, *HERE, 50), NORTH], {}, "take_off_m = 50"),
        ([item(22, *HERE, 3)], {}, "no waypoint"),
        ([NORTH], {"geoFence": {"circles": [{}]}}, "geofence"),
        ([NORTH], {"fileType": "Rally"}, "not a QGroundControl plan"),
    ],
)
def test_what_would_not_be_flown_as_drawn_is_refused(tmp_path, items, changes, cause):
    with pytest.raises(InputError, match=cause):
        plan(tmp_path, *items, **changes)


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

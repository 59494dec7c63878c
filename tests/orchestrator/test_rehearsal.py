"""`nprim sitl --mission`, up to where the real-time flight would start."""

import json
import math

import numpy as np
import pytest

import nprim
from nprim_flight.missions.mission import Mission
from nprim_models.core.settings import parse
from nprim_models.errors import InputError
from nprim_orchestrator.campaigns import sitl as campaign
from nprim_orchestrator.stores.comparability import table_of
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.mission import course_for, mission_for

HOME = (-33.9, 151.2)
NORTH_DEG = math.degrees(20 / 6_371_000)  # 20 m
GOAL = "goals = [{ east_m = 10, north_m = 0, up_m = 2 }]\n"
AIRCRAFT = '[aircraft]\nradius_m = 0.3\nlidar = { address = "192.168.1.112", tilt_deg = -20, point_port = 9 }\n'
RISE = 0.15  # of the scanned slope, toward the east


@pytest.fixture
def rehearse(tmp_path, monkeypatch):
    """Returns the episode that would be flown, with its course and the mission that the flight program would get."""
    flown = []
    monkeypatch.setattr(campaign, "fly_sitl", lambda *given: flown.append(given[:2]) or Result.lost("not flown"))
    monkeypatch.setattr(campaign, "publish", lambda *_: [])

    def run(text, name="m.toml", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        nprim.sitl(mission=tmp_path / name, out=tmp_path / f"run{len(flown)}", worlds="tuning", **options)
        episode, files = flown[-1]
        course = course_for(episode.trial, episode.seed, files)
        return episode, course, parse(Mission, mission_for(episode.trial, course, {"address": "127.0.0.1"}))

    return run


@pytest.fixture(scope="module")
def slope(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    x, y = np.mgrid[-4:14:0.07, -4:4:0.07].reshape(2, -1)
    header = f"ply\nformat ascii 1.0\nelement vertex {len(x)}\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    points = np.column_stack([x, y, 100 + RISE * x])
    np.savetxt(folder / "map.ply", points, "%.3f", header=header + "end_header", comments="")
    (folder / "site.toml").write_text('cloud = "map.ply"\nstart = [0, 0, 101]\ngoal = [5, 0, 103]\n', encoding="utf-8")
    return folder / "site.toml"


def plan(home):
    waypoint = {
        "type": "SimpleItem",
        "command": 16,
        "frame": 3,
        "params": [0, 0, 0, 0, HOME[0] + NORTH_DEG, HOME[1], 3],
    }
    mission = {"items": [waypoint], "hoverSpeed": 1.5, "plannedHomePosition": home}
    return json.dumps({"fileType": "Plan", "version": 1, "mission": mission})


def test_a_plan_is_flown_from_its_home_under_the_start_and_judged_by_its_own_goals_speed_and_fence(rehearse):
    episode, course, mission = rehearse(plan([*HOME, 40]), "m.plan", scenario="sparse")
    assert (episode.trial.speed_mps, mission.speed_mps, mission.finish) == (1.5, 1.5, "hold")
    assert course.start == pytest.approx((-32, 0, 2.25)) and course.goals[0] == pytest.approx((-32, 20, 3.25))
    assert course.fence.max == pytest.approx((-22, 30, 8.25))


def test_the_missions_aircraft_flies_on_the_simulators_network_and_the_mission_names_the_flight(rehearse):
    episode, _, mission = rehearse(GOAL + AIRCRAFT, speed_mps=3)
    assert episode.trial.vehicle.airframe.radius_m == mission.aircraft.radius_m == 0.3 and mission.speed_mps == 3
    assert str(mission.aircraft.lidar.address) == "127.0.0.1" and mission.aircraft.lidar.point_port != 9
    assert rehearse(GOAL + AIRCRAFT, speed_mps=3)[0].id == episode.id
    assert rehearse(GOAL.replace("10", "11") + AIRCRAFT, speed_mps=3)[0].id != episode.id


def test_an_aircraft_with_odometry_flies_by_it_unless_told_otherwise_and_in_a_table_of_its_own(rehearse):
    with_odometry = (
        AIRCRAFT.replace("9 }", '9, multicast = "224.1.1.5" }') + "odometry.accelerometer_bias_mps2 = [0, 0, 0]"
    )
    own, told = (rehearse(GOAL + with_odometry, **pose)[0].trial for pose in ({}, {"pose": "gps"}))
    assert (own.sitl.pose, told.sitl.pose, rehearse(GOAL + AIRCRAFT)[0].trial.sitl.pose) == ("lidar", "gps", "gps")
    assert set(table_of(own)) - set(table_of(told)) == {"lidar odometry"}


def test_in_a_scan_it_stands_and_lands_on_the_scanned_ground_and_goals_can_be_above_that(rehearse, slope):
    episode, course, _ = rehearse(GOAL.replace("up_m", "above_ground_m"), scenario=slope)
    assert course.goals[0][2] + course.origin[2] == pytest.approx(100 + 10 * RISE + 2, abs=0.25)
    body = Body(episode.trial.vehicle.airframe, 0.0, 0.0, 0.0)
    body.stand_under(course.start, course.world)
    assert body.is_on_ground and body.state[2] == pytest.approx(course.start[2] - 2)
    body.state = body.state + np.eye(len(body.state))[[0, 2]].T @ (10, 10 * RISE + 0.3)
    for _ in range(200):  # it falls
        body.step(np.zeros(4), np.zeros(3))
    assert body.is_on_ground and 0.15 < course.world.clearance_m(body.state[None, :3].copy())[0] < 0.3


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (plan(None), {"name": "m.plan"}, "does not say where the aircraft stands"),
        (plan([0, 0, 0]), {"name": "m.plan"}, r"m.plan.*goal 1 is [\d,]+ m from the aircraft"),
        (GOAL + "speed_mps = 9", {}, "m.toml.*speed_mps"),
        (GOAL + AIRCRAFT, {"aircraft": {"radius_m": 0.2}}, "keep one"),
        (GOAL + "aircraft = 3", {}, r"m.toml, \[aircraft\]"),
        (GOAL + "fence = { max = [5, 5, 5] }", {}, "goal 1 is not at least 0.4 m inside the fence"),
        (GOAL.replace("= 2", "= -1"), {}, "goal 1 is in the ground of dense"),
        (GOAL, {"acts": "pause"}, "such as 5:pause"),
        (GOAL, {"acts": "5:dance"}, "'dance' is no act"),
    ],
)
def test_wrong_input_is_refused_before_anything_flies(rehearse, tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        rehearse(text, **options)
    assert not (tmp_path / "run0").exists()


def test_a_goal_in_a_scanned_slope_is_refused(rehearse, slope):
    with pytest.raises(InputError, match="goal 1 is in the ground"):
        rehearse(GOAL.replace("= 2", "= 1"), scenario=slope)

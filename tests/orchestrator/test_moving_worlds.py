"""Movers as a user meets them: in scenario files and generators, and then in rows, reports, replays and datasets."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import h5py
import numpy as np
import pytest
from mcap.reader import make_reader

import nprim
from nprim_flight.log.topics import CYLINDERS
from nprim_models.planners.demonstrator import Demonstrator
from nprim_models.planners.protocol import Observation
from nprim_models.planners.tracks import NO_TRACKS, Tracks
from nprim_models.primitives.library import Expert
from nprim_models.scan import Sensor
from nprim_orchestrator.campaigns.scenario_files import find_scenario
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.env.track_history import CENTRE, VELOCITY
from nprim_sim_workers.worlds.scenario import SCENARIOS
from rigs import BRIEFING, scan_of

OPEN = "start = [0, 0, 1.3]\ngoal = [12, 0, 1.3]\nforest = { cylinders = 0, rings = 0 }\n"
PERSON = "[[movers]]\nradius_m = 0.25\nheight_m = 1.8\npath = "
HEAD_ON = OPEN + PERSON + "[[0, 10, 0, 0], [10, -4, 0, 0]]"
PASSING = OPEN + PERSON + "[[0, 9, 1.5, 0], [10, -5, 1.5, 0]]"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(text, name="mine.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_a_collision_with_a_person_is_in_the_row_the_trace_the_report_and_the_replay(command):
    written(HEAD_ON)
    printed = command("bench --planners straight,ego --scenarios mine.toml --episodes 1 --workers 1 --traces --out run")
    row = nprim.load_results("run").set_index("planner").loc["straight"]
    assert (row.outcome, row.hit, row.moving_toward) == ("collision", "moving", True)
    assert 3 < row.approach_mps < 4.1 and row.mover_clearance_m == row.min_clearance_m < 0.15
    assert re.search(r"straight .* 1 \(1\)", printed) and "ego (reimplemented, built for still worlds)" in printed
    assert "It hit something moving, and was moving toward it at" in Path("run/report.html").read_text(encoding="utf-8")
    with h5py.File(f"run/{row.trace}") as trace:
        np.testing.assert_allclose(trace["movers/centre_m"][:, 0, 0], 10 - 1.4 * trace["movers/time_s"][:])
    explained = command(f"replay run {row.episode_id}")
    assert "It struck a mover." in explained and "The sensor showed that spot from" in explained
    assert "goes into a mover" in explained and "That mover was tracked from" in explained
    with Path(f"run/replays/{row.episode_id}.mcap").open("rb") as log:
        assert next(make_reader(log).iter_messages([CYLINDERS]), None)


def test_still_scenarios_store_no_key_for_movers():
    assert not {"crowd", "cubes", "walkers", "movers"} & SCENARIOS["dense"].model_dump().keys()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PERSON + "[]", "movers.0.path: it must have one or more rows of [time_s, x, y, z]"),
        (PERSON + "[[0, 5, 0]]", "rows of [time_s, x, y, z]"),
        (PERSON + "[[1, 5, 0, 0], [1, 6, 0, 0]]", "its times must increase, and 1 s follows 1 s"),
        (PERSON + "[[0, 5, 0, 0], [0.01, 6, 0, 0]]", "100 m/s after 0 s, and the limit is 50 m/s"),
        (PERSON + "[[1.7e9, 5, 0, 0]]", "times count from the flight's start"),
        (PERSON + "[[0, 5, nan, 0]]", "finite"),
        (PERSON + "[[0, 0.3, 0, 0], [1, 3, 0, 0]]", "movers.0 is at the start at time 0"),
        (PERSON.replace("0.25", "0") + "[[0, 5, 0, 0]]", "movers.0.radius_m"),
        (PERSON.replace("radius_m", "radius") + "[[0, 5, 0, 0]]", "movers.0.radius_m"),
        ("walkers = { count = 2, crossing = 3 }", "cannot be more than count"),
        ("walkers = { size_m = [1, 1] }", "no room to cross the route"),
    ],
)
def test_wrong_movers_are_refused_with_the_cause(text, words):
    with pytest.raises(nprim.InputError, match=re.escape(words)):
        nprim.fly("straight", written(OPEN + text))


def test_movers_in_a_scan_are_in_its_coordinates():
    x, y = np.mgrid[0:14:0.1, -3:3:0.1].reshape(2, -1) + np.array([[5000], [7000]])
    header = f"ply\nformat ascii 1.0\nelement vertex {len(x)}\n" + "".join(f"property double {a}\n" for a in "xyz")
    np.savetxt("site.ply", np.column_stack([x, y, np.full(len(x), 300)]), header=header + "end_header", comments="")
    stops = "cloud = 'site.ply'\nstart = [5001, 7000, 301.3]\ngoal = [5013, 7000, 301.3]\n"
    flight = nprim.fly("straight", written(stops + PERSON + "[[0, 5008, 7000, 300]]"))
    assert flight.measures["hit"] == "moving" and flight.position_m[-1, 0] == pytest.approx(5007.6, abs=0.05)


def test_a_generator_may_return_movers_and_boxes():
    source = """
import nprim
def make(rng, stops, movers=None):
    person = nprim.Mover(radius_m=0.3, height_m=4, path=rng.uniform(0, 0.01, (2, 4)) + [[0, -25, 0, 0], [7, -32, 0, 0]])
    return nprim.World(boxes=[(0, 0, 3, 1, 1, 0.2)], movers=movers or [person])
"""
    written(source, "street.py")
    assert nprim.fly("straight", "street:make").measures["hit"] == "moving"
    with pytest.raises(nprim.InputError, match=r"its movers must be a list of nprim\.Mover"):
        find_scenario("street:make", {"generator": {"parameters": {"movers": [[0, 1, 2, 3]]}}}, Path())


def test_the_world_commands_keep_the_movers_or_say_what_they_lose(command):
    name = written(HEAD_ON)
    described = json.loads(command(f"world info {name} --json"))
    assert described["movers"] == 1 and described["max"] == pytest.approx([10.25, 0.25, 1.8], abs=0.02)
    assert "stand still" in command(f"world export {name} --out world.sdf")
    assert "stand still" not in command(f"world export {name} --out world.usda")
    assert "10.000000: (-4.0000, 0.0000, 0.9000)" in Path("world.usda").read_text(encoding="utf-8")


def test_the_teacher_labels_against_where_a_track_is_going():
    def demonstrated(tracks):
        teacher = Demonstrator(BRIEFING, Expert(), Sensor(), np.random.default_rng(0), uses_tracks=True)
        start, goal_W = np.array([[0.0, 0, 3], [4, 0, 0], [0, 0, 0]]), np.array([30.0, 0, 3])
        plan = teacher.plan(Observation(7.0, start, 0.0, goal_W, SimpleNamespace(newest=scan_of([]), tracks=tracks)))
        return plan, teacher.demonstrations[0]

    centre, velocity = np.array([[4.0, -2.0, 3.0]]), np.array([[0.0, 2.0, 0.0]])  # in the way a second from now
    crossing = Tracks(7.0, np.array([1]), centre, velocity, *np.array([[0.3], [9.0], [0.1], [0.1], [7.0]]))
    ahead_s = np.linspace(0, 2, 100)

    def gap_m(plan):
        return np.linalg.norm((plan.positions(ahead_s) - centre - np.outer(ahead_s, velocity))[:, :2], axis=1).min()

    (blind, without), (aware, stored) = demonstrated(NO_TRACKS), demonstrated(crossing)
    assert gap_m(blind) < 0.45 and gap_m(aware) > 0.8
    assert stored.labels.clearance_m[without.choice] < 0.2 < without.labels.clearance_m[without.choice]
    assert not without.tracks.any() and not stored.tracks[1:].any()
    np.testing.assert_allclose(stored.tracks[0], [1, 4, -2, 0, 0, 2 * 25 / 24, 0, 0.3, 9], atol=1e-5)


def test_collection_flies_a_scenario_and_stores_its_tracks():
    settings = {"samples": 1, "workers": 1, "tasks": {"per_map": 2}}
    folder = nprim.collect("data", scenarios="crowd-7", **settings)
    with h5py.File(max(folder.glob("shard-*.h5"))) as shard:
        assert shard["position_W"][0] == pytest.approx([0, -15, 2], abs=0.01)
        assert shard["tracks"].shape == (len(shard["episode"]), 16, 9) and shard["tracks"][:, 0, 0].any()
    assert len(nprim.Dataset(folder)) > 0
    with pytest.raises(nprim.InputError, match="holds another dataset"):
        nprim.collect("data", **settings)
    with pytest.raises(nprim.InputError, match="crowd-7"):
        nprim.collect("other", scenarios=["crowd-8"], **settings)


def test_the_environment_gives_tracks_only_to_an_agent_that_asks():
    assert set(gymnasium.make("nprim:Flight-v0", scenario="walkers").observation_space) == {"range_image", "state"}
    steps = []
    env = gymnasium.make(
        "nprim:Flight-v0", scenario=written(PASSING), tracks=3, reward=lambda step: steps.append(step) or 0
    )
    (observation, _), is_over, rows = env.reset(seed=0), False, []
    while not is_over:
        assert observation in env.observation_space
        rows += [row for row in observation["tracks"] if row[0]]
        observation, _, is_over, _, _ = env.step(np.array([1.0, 0, 0]))
    assert np.median(rows, axis=0)[[2, 4]] == pytest.approx([1.5, -1.4], abs=0.4)
    assert min(step.min_clearance_m for step in steps) == pytest.approx(1.25, abs=0.04)  # the floor is 1.3 m away


@pytest.mark.parametrize("gaze", ["", "gaze = Gaze(1.0, 1.0)"], ids=["navigated", "self-paced"])
def test_a_planner_in_its_own_process_is_given_the_tracks_and_the_folder_keeps_the_last(gaze):
    source = f"""
from nprim_models.errors import NoWayForward
from nprim_models.planners.protocol import Gaze
from nprim_models.trajectory import quintic_to_rest
class Watcher:
    {gaze}
    def __init__(self, briefing): pass
    def plan(self, observation):
        if (observation.tracks.velocities_W[:, 0] < -1).any():
            raise NoWayForward("somebody is coming")
        return quintic_to_rest(observation.start, observation.start[0] + (2, 0, 0), 2.0)
"""
    written(source, "watcher.py")
    folder = nprim.bench(planners=["watcher:Watcher"], scenarios=[written(PASSING)], episodes=1, workers=1, out="run")
    (row,) = nprim.load_results(folder).itertuples()
    assert row.detail == "somebody is coming"
    with open_results(folder, create=False) as store:
        tracks = store.last_tracks(store.trials()[0], 0)
    assert len(tracks) == (0 if gaze else 1)  # an unguarded, self-paced planner is not charged for tracking twice
    for track in tracks:
        assert track[CENTRE][:2] == pytest.approx([9 - 1.4 * row.time_s, 1.5], abs=0.4) and track[VELOCITY][0] < -1

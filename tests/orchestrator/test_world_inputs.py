"""Scenarios and conditions that cannot be flown fairly are wrong input, and `nprim world` gives the flown world."""

import json

import numpy as np
import pytest

from nprim_models.core.settings import parse
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.jobs.trial import EpisodeSpec, Trial
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from rigs import flown, resolved, trial
from scans import sloped, wood, write_scenario

DRY_RUN = "bench --dry-run --planners expert --scenarios"
UNFAIR = {
    "goal = [32, 0, -1]": "goal [32.0, 0.0, -1.0] is under the floor",
    "via = [[0, 0, -0.2]]": "via [0.0, 0.0, -0.2] is under the floor",
    "goal = [32, 11, 3]": "goal [32.0, 11.0, 3.0] is outside the fence",
    "via = [[0, 0, 3], [5, 0, 12]]": "via [5.0, 0.0, 12.0] is outside the fence",
    "goal = [-31.5, 0, 3]": "goal is within the tolerance of 1 m of the start",
    "via = [[-32, 0, 3.5]]": "via is within the tolerance",
    "tolerance_m = 100": "within the tolerance of 100 m",
    "goal = [3.2e7, 0, 3]": "the limit is 20,000 m",
    "[caves]\n[route]\ndistance_m = [0.5, 30]": "route.distance_m",
    "[caves]\nsize_m = [3000, 3000, 10]": "the limit is 300,000 m³",
    "[caves]\nsize_m = [100000, 1, 1]": "no side over 1,000 m",
    "[forest]\nsize_m = [1e9, 20, 10]": "the limit is 4,000 m",
    "[forest]\ntrunk_radius_m = [100, 300]": "the limit is 50 m",
    "[forest]\nrooms = [20, 20]": "the limit is 2.2 m",
}
ABSURD = [
    "vehicle.conditions.wind_mps = [1e6, 0, 0]",
    "vehicle.conditions.wind_mps = [0, -30, 30]",
    "vehicle.conditions.gust_mps = 1e3",
    "vehicle.conditions.range_noise_m = 20",
    "vehicle.conditions.position_noise_m = 1e300",
    "vehicle.conditions.velocity_noise_mps = 300",
    "vehicle.conditions.drift_mps = 50",
    "vehicle.conditions.mass_factor = 1e-3",
    "vehicle.conditions.mass_factor = 110",
    "vehicle.airframe.motor_lag_s = 30",
    "vehicle.airframe.drag_per_s = 1e3",
    "sensor.mount_position_m = [50, 0, 30]",
]


@pytest.mark.parametrize("text", UNFAIR)
def test_an_unfair_or_absurd_scenario_is_refused(command, tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    assert UNFAIR[text] in command(f"{DRY_RUN} a.toml", is_refused=True)


@pytest.mark.parametrize("text", ["via = [[30, 0, 3]]\ngoal = [-32, 0, 3]", "goal = [32, 10, 0]"])
def test_a_round_trip_and_a_goal_on_the_floor_are_fair(command, tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    assert "100 flights" in command(f"{DRY_RUN} a.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start = [1, 0, 2]\ngoal = [17, 0, 4.7]", "goal is under the ground"),
        ("start = [1, 0, 2]\nvia = [[16, 0, 2]]\ngoal = [17, 0, 7]", "via is under the ground"),
        ("start = [1, 0, 0.3]\ngoal = [17, 0, 7]", "touch it at once"),
        ("start = [1, 0, 2]\ngoal = [17, 0, 7]\nfence.max = [20, 9, 6]", "outside the fence"),
        ("start = [1, 0, 2]\ngoal = [1, 0.5, 2]", "within the tolerance"),
        ("tile_m = [2000, 2000]\n[route]", "the limit is 671,089 m²"),
        ("tile_m = [800, 800]\n[route]", "copies of the scan, and the limit"),
    ],
)
def test_the_same_in_a_scan(command, tmp_path, text, cause):
    write_scenario(tmp_path, sloped(wood(), 0.3), text)
    assert cause in command(f"{DRY_RUN} site.toml", is_refused=True)


@pytest.mark.parametrize("text", ABSURD)
def test_absurd_settings_are_refused(command, tmp_path, text):
    (tmp_path / "a.toml").write_text(text)
    assert text.split()[0] in command("bench a.toml --dry-run", is_refused=True)
    assert_not_collected(command, tmp_path, text, text.split()[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tasks.trunks = [40, 90000]", "tasks.trunks reaches 90000, and the limit is 180"),
        ("tasks.trunks = [100, 250]", "tasks.trunks"),
        ("tasks.height_m = [20, 30]", "no start and goal"),
        ("tasks.max_start_acceleration_mps2 = 1e6", "tasks.max_start_acceleration_mps2"),
        ("tasks.replan_m = [20, 30]", "tasks.replan_m"),
    ],
)
def test_impossible_tasks_are_refused(command, tmp_path, text, cause):
    assert_not_collected(command, tmp_path, text, cause)


def assert_not_collected(command, folder, text, cause):
    (folder / "a.toml").write_text(text)
    (folder / "all.toml").write_text(f"samples = 9\ncollect.{text}")
    for job in ("collect --samples 9 --config a.toml", "pipeline all.toml --dry-run"):
        assert cause in command(f"{job} --out x", is_refused=True)
    assert not (folder / "x").exists()


def test_no_flight_starts_or_ends_in_a_thick_trunk():
    forest = {"cylinders": 10, "columns": 10, "rings": 0, "trunk_radius_m": [2, 3]}
    scenario = {"start": [-10, 0, 3], "goal": [10, 0, 3], "forest": forest}
    (thick,) = resolved(planners=["expert"], worlds="tuning", scenario=scenario).trials
    for course in map(thick.course, range(20)):
        assert course.world.clearance_m(np.array([course.start, *course.goals])).min() >= 0.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scenario.start = [-32, 0, 0.1]", "touch it at once"),
        ("scenario.goal = [-29, 0, 3]\nplanners = ['yopo']", "within the tolerance of 4 m"),
    ],
)
def test_stops_must_suit_the_aircraft_and_a_baselines_own_tolerance(command, tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    assert cause in command("bench a.toml --dry-run", is_refused=True)


def test_stored_settings_that_are_now_refused_still_load():
    stored = trial().model_dump(mode="json")
    stored["vehicle"]["conditions"]["wind_mps"] = [1e6, 0, 0]
    stored["scenario"] = {key: value for key, value in stored["scenario"].items() if key not in ("unit", "up")}
    stored["scenario"] |= {"goal": [-32, 50, -1], "tolerance_m": 100}
    stored["scenario"]["forest"]["size_m"] = [9000, 20, 10]
    assert parse(Trial, stored).course(0).goals == ((-32, 50, -1),)


def store_run(folder, seeds, **campaign):
    run = resolved(planners=["expert", "straight"], worlds="tuning", **campaign)
    folder.mkdir()
    with open_results(folder, create=True) as store:
        store.admit(run.trials, run.files)
        store.add([(EpisodeSpec(one, seed), flown()) for one in run.trials for seed in seeds])
    return run


def is_world_of(path, course):
    return course.world.clearance_m(read_cloud(path).points[::97]).max() < 0.02


@pytest.mark.parametrize("source", ["run", "run --seed 3", "run.toml --seed 3", "few.toml --seed 3 --worlds tuning"])
def test_the_world_of_a_tuning_run_is_the_one_that_was_flown(command, tmp_path, source):
    (tmp_path / "few.toml").write_text("forest = { cylinders = 3, rings = 0 }")
    (tmp_path / "run.toml").write_text("scenarios = ['few.toml']\nworlds = 'tuning'")
    course = store_run(tmp_path / "run", [3, 4], scenarios=["few.toml"]).trials[0].course(3)
    assert "tuning world 3" in command(f"world export {source} --out a.pcd")
    assert is_world_of(tmp_path / "a.pcd", course)
    assert "--worlds tuning" in command("world export few.toml --seed 3 --out b.pcd")
    assert not is_world_of(tmp_path / "b.pcd", course)


def test_a_folder_with_several_worlds_needs_a_choice_and_no_other_file(command, tmp_path):
    write_scenario(tmp_path, wood())
    run = store_run(tmp_path / "run", [0], scenarios=["sparse", "site.toml"])
    for name in ("site.toml", "site.pcd"):
        (tmp_path / name).unlink()
    assert "--scenario" in command("world draw run --out a.png", is_refused=True)
    assert "no such flight" in command("world draw run --seed 1 --out a.png", is_refused=True)
    course = run.trials[-1].course(0, run.files)
    for choice in ("--scenario site.toml", f"--flight {EpisodeSpec(run.trials[-1], 0).id}"):
        assert "from ({:.2f}, {:.2f}, {:.2f}) to".format(*course.start) in command(f"world info run {choice}")
    assert json.loads(command("world info run --scenario site.toml --json"))["points"] > 20_000


def test_a_bare_scan_with_a_seed_is_tiled_as_it_is_flown(command, tmp_path):
    write_scenario(tmp_path, wood())
    command("world export site.pcd --seed 0 --out a.pcd")
    assert np.ptp(read_cloud(tmp_path / "a.pcd").points, axis=0)[:2] == pytest.approx([84, 24], abs=0.2)

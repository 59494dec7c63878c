"""World generators of a user's own, from the command line to the report and back."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from command_line import nprim, rows
from nprim import fly
from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_orchestrator.stores.results import open_results
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.worlds.connectivity import require_connected
from nprim_sim_workers.worlds.world import World
from rigs import resolved

HEAD = """
import random, sys
import numpy as np
from nprim import Fence, Layout, World
"""
POSTS = """
def posts(rng, stops, count=3):
    open("{marker}", "w").close()
    world = World(cylinders=[(x, 3, 0.2, 5) for x in rng.uniform(0, 6, count)])
    return Layout(world, start=(0, 0, 2), goal=(6, 0, 2), fence=Fence(min=(-2, -4, -1), max=(8, 4, 5)))
"""
BOX = "[(-32, y, 2, 0.01, 0, 11) for y in (-2, 2)] + [(x, 0, 0.01, 2, 0, 11) for x in (-34, -30)]"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return lambda source: Path("mine.py").write_text(HEAD + source.format(marker=tmp_path / "ran"), encoding="utf-8")


def test_a_swept_generator_flies_on_workers_and_its_folder_needs_the_file_no_more(write, command, tmp_path):
    write(POSTS)
    Path("run.toml").write_text("scenarios = ['mine:posts']\nsweep.scenario.generator.parameters.count = [2, 5]")
    nprim("bench run.toml --planners straight --episodes 1 --workers 2 --out run", tmp_path)
    few, many = rows(tmp_path / "run")
    assert [(row["outcome"], row["scenario.generator.parameters.count"]) for row in (few, many)] == [
        ("success", "2"),
        ("success", "5"),
    ]
    assert float(few["length_m"]) == pytest.approx(6, abs=0.1)

    write("raise RuntimeError('edited since')")
    Path("ran").unlink()
    command("report run")
    assert Path("run/report.html").read_text("utf-8").count("The first world, seed 0") >= 2
    assert not Path("ran").exists()  # a report runs no code that the folder holds
    sys.path.insert(0, str(tmp_path))
    try:
        assert "not the flight of the row" not in command(f"replay run {many['episode_id']}")
        assert "from (0.00, 0.00, 2.00) to (6.00, 0.00, 2.00)" in command(
            f"world info run --flight {few['episode_id']}"
        )
    finally:
        sys.path.remove(str(tmp_path))
    with open_results(Path("run"), create=False) as store:
        assert [len(one.course(0, store.files(one)).world.cylinders) for one in store.trials()] == [2, 5]


def test_the_code_and_the_parameters_name_a_flight_and_a_comment_does_not(write):
    def flight_id(source, **parameters):
        write(source)
        changes = {"generator": {"parameters": parameters}}
        run = resolved(planners=["straight"], scenarios=["mine:posts"], episodes=1, scenario=changes)
        return EpisodeSpec(run.trials[0], 0).id

    first = flight_id(POSTS)
    assert flight_id(f"{POSTS}# a comment") == first
    assert len({first, flight_id(POSTS.replace("0.2", "0.3")), flight_id(POSTS, count=4)}) == 3


def test_the_python_api_and_gymnasium_meet_the_generators_start(write):
    write(POSTS)
    flight = fly("straight", "mine:posts", seed=3)
    assert flight.outcome == "success" and flight.position_m[0].tolist() == [0, 0, 2]
    _, info = gymnasium.make("nprim:Flight-v0", scenario="mine:posts").reset(seed=3)
    assert info["position_m"] == pytest.approx([0, 0, 2], abs=0.01)


def test_a_scenario_file_finds_the_example_beside_it(command, tmp_path):
    (folder := tmp_path / "worlds").mkdir()
    shutil.copy(Path(__file__).parents[2] / "examples/my_world.py", folder)
    for name, spacing_m in (("close", 4), ("wide", 12)):
        (folder / f"{name}.toml").write_text(
            f"generator.name = 'my_world:orchard'\ngenerator.parameters.row_spacing_m = {spacing_m}"
        )
    close, wide = (json.loads(command(f"world info worlds/{name}.toml --json"))["points"] for name in ("close", "wide"))
    assert close > 2 * wide > 0


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "raised ZeroDivisionError at line 6 of mine.py"),
        ("sys.exit(3)", "raised SystemExit"),
        ("pass", "returned NoneType"),
        ("return World(cylinders=[(1, 2, 3)])", "rows of (x, y, radius, height)"),
        ("return World(capsules='many')", "its capsules must hold numbers"),
        ("return World(cylinders=[(1, 2, 1, 1), (1, np.nan, 1, 1)])", "the y in row 1 of its cylinders is NaN"),
        ("return World(cylinders=[(1, 2, -1, 1)])", "radius in row 0 of its cylinders must be above zero"),
        ("return Layout(World(), start=(0, np.inf, 1))", "its start is NaN or infinite"),
        ("return Layout(World(), goal=(0, 50, 1))", "outside the fence"),
        ("return Layout(World(), fence=(1, 2))", "must be nprim.Fence"),
        ("return World(cylinders=[(np.random.rand(), 0, 1, 1)])", "two different worlds from one seed"),
        ("return Layout(World(), goal=(random.random(), 0, 1))", "two different worlds from one seed"),
        ("return World(cylinders=[(-32, 0.3, 0.2, 9)])", "would touch it"),
        (f"return Layout(World(columns={BOX}), goal=(-27, 0, 3))", "walled in"),
        ("return World(cylinders=[(0, 0, 1, 9 if rng.random() > 0.05 else 0)])", "benchmark world"),
    ],
)
def test_a_faulty_generator_is_refused_before_anything_flies(write, command, body, words):
    write(f"def make(rng, stops):\n    {body}")
    line = command("bench --planners straight --scenarios mine:make --out run", is_refused=True)
    assert words in line and "mine:make" in line
    assert not Path("run").exists()


def test_what_is_set_twice_or_unknown_is_named(write):
    write(POSTS)
    for changes, words in [
        ({"goal": [5, 0, 2]}, "goal is set here and also by mine:posts"),
        ({"generator": {"parameters": {"cont": 1}}}, "unexpected keyword argument 'cont'"),
        ({"forest": {"rings": 0}}, "it has a forest, and also generator"),
    ]:
        with pytest.raises(InputError, match=words):
            resolved(planners=["straight"], scenarios=["mine:posts"], scenario=changes)


def test_sitl_refuses_a_world_with_an_obstacle_under_the_start(write, command):
    write("def make(rng, stops):\n    return World(cylinders=[(-32, 0, 0.5, rng.uniform(1, 2))])")
    assert "under the start" in command("sitl --scenario mine:make --out run", is_refused=True)


@pytest.mark.parametrize("yaw", [0.0, 0.6])
def test_a_thin_wall_is_found_and_a_door_that_the_aircraft_fits_is_too(yaw):
    stops, fence = np.array([[-3, 0, 1.0], [3, 0, 1.0]]), Fence(min=(-5, -2, -1), max=(5, 2, 3))

    def wall(door_m):
        middles = np.outer([1, -1], [-np.sin(yaw), np.cos(yaw)]) * (2 + door_m / 2)
        return World(columns=np.array([(x, y, 0.005, 2, yaw, 4) for x, y in middles]))

    require_connected(wall(0.35), stops, fence, 1.0, 0.15)
    for door_m, radius_m in ((0.0, 0.15), (0.35, 0.4)):
        with pytest.raises(InputError, match="walled in"):
            require_connected(wall(door_m), stops, fence, 1.0, radius_m)

"""Gazebo's worlds: where their shapes end up, what is said of them, and what is refused."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from command_line import ENVIRONMENT
from nprim_models.errors import InputError
from nprim_sim_workers.worlds.importing import Source, import_site
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.sdf.reading import read_world
from sdf_files import GROUND, box, cylinder, every_shape, ground, hills, solid, world, write

pytestmark = pytest.mark.gazebo
RENDERING = Path(__file__).parents[2] / "examples/studies/gazebo_rendering.py"


def bounds(path):
    corners = read_world(path).seen.reshape(-1, 3)
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def test_our_rays_meet_every_kind_of_shape_where_gazebo_draws_it(tmp_path):
    command = [sys.executable, RENDERING, every_shape(tmp_path)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)
    figures = json.loads(done.stdout.splitlines()[-1])
    assert figures["kept"] > 0.8 and figures["within_3_cm"] > 0.999


FREE_RUNNING = '<physics name="p" type="dart"><real_time_factor>0</real_time_factor></physics>'
DROP = """
import os, sys
import gz.math, gz.sim
fixture, lowest = gz.sim.TestFixture(sys.argv[1]), {}
def note(_, ecm):
    for name in "abc":
        model = gz.sim.Model(gz.sim.World(gz.sim.world_entity(ecm)).model_by_name(ecm, name))
        pose = gz.sim.Link(model.canonical_link(ecm)).world_pose(ecm)
        start, height = lowest.setdefault(name, ((pose.x(), pose.y()), pose.z()))
        lowest[name] = start, pose.z() if start == (pose.x(), pose.y()) else height
fixture.on_pre_update(note)
fixture.finalize()
fixture.server().run(True, 2000, False)
print(*(height for _, height in lowest.values()), flush=True)
os._exit(0)
"""


def test_balls_land_on_a_heightmap_in_gazebo_where_our_ground_is(tmp_path):
    """Gazebo's lidar cannot draw one on Mesa, so its physics is asked. That takes no notice of the `<pos>`."""
    places, text = np.array([[-9.0, -8, 0], [12, -8, 0], [-9, 8, 0]]), hills(tmp_path).read_text(encoding="utf-8")
    text = text.replace("<pos>3 -2 1</pos>", "").replace('<world name="w">', '<world name="w">' + FREE_RUNNING)
    (path := tmp_path / "level.sdf").write_text(text, encoding="utf-8")
    site, _ = import_site(Source(path))
    ours_m = site.ground_at(places - site.origin) + site.origin[2]
    ball = "<sphere><radius>0.05</radius></sphere>"
    balls = [solid(name, ball, f"{x} {y} 13 0 0 0", "false") for name, (x, y, _) in zip("abc", places, strict=True)]
    path.write_text(text.replace("</world>", f"{''.join(balls)}</world>"), encoding="utf-8")
    environment = ENVIRONMENT | {"HOME": str(tmp_path), "GZ_IP": "127.0.0.1"}
    done = subprocess.run(
        [sys.executable, "-c", DROP, path], env=environment, capture_output=True, text=True, timeout=99
    )
    assert np.diff(np.sort(ours_m)).min() > 0.9  # so that a mirrored or turned image would show
    np.testing.assert_allclose(np.array(done.stdout.splitlines()[-1].split(), float), ours_m + 0.05, atol=0.15)


def test_poses_compose_through_includes_nested_models_and_frames(tmp_path, monkeypatch):
    inner = solid("inner", box("2 0.2 0.2"), "0 0 1 0 0 0").replace("<pose>", '<pose relative_to="arm">')
    outer = f'<model name="outer"><static>1</static><pose>9 9 9 0 0 0</pose><link name="l"/>{inner}'
    write(tmp_path / "library/post/model.sdf", f'{outer}<frame name="arm"><pose>3 0 0 0 0 0</pose></frame></model>')
    include = '<include><uri>model://post</uri><pose degrees="true">10 20 0 0 0 90</pose></include>'
    path = world(tmp_path / "a/b/c/d/w.sdf", include)
    with pytest.raises(InputError, match=r"model://post .*GZ_SIM_RESOURCE_PATH"):
        read_world(path)
    monkeypatch.setenv("GZ_SIM_RESOURCE_PATH", str(tmp_path / "library"))
    np.testing.assert_allclose(bounds(path), [[9.9, 22, 0.9], [10.1, 24, 1.1]], atol=1e-6)


def test_a_saved_state_moves_scales_and_deletes_models(tmp_path):
    pose = "<pose>5 6 1 0 0 0</pose>"
    saved = f'<model name="kept">{pose}<scale>4 1 2</scale><link name="link">{pose}</link></model>'
    state = f'<state world_name="w"><deletions><name>gone</name></deletions>{saved}</state>'
    path = world(tmp_path / "w.world", solid("kept", box()), solid("gone", box(), "-9 0 0 0 0 0"), state, version="1.6")
    np.testing.assert_allclose(bounds(path), [[3, 5.5, 0], [7, 6.5, 2]], atol=1e-6)


def test_a_population_is_placed(tmp_path):
    grid = "<distribution><type>grid</type><rows>2</rows><cols>3</cols><step>4 2 0</step></distribution>"
    population = f'<population name="p">{solid("m", box())}<pose>10 0 0.5 0 0 0</pose>{grid}</population>'
    path = world(tmp_path / "w.world", population, version="1.6")
    assert len(read_world(path).seen) == 6 * 12
    np.testing.assert_allclose(bounds(path), [[5.5, -1.5, 0], [14.5, 1.5, 1]], atol=1e-6)


def test_a_fuel_model_comes_from_the_cache_or_is_named_with_its_command(tmp_path, monkeypatch):
    url = "https://fuel.gazebosim.org/1.0/OpenRobotics/models/Oak Tree"
    path = world(tmp_path / "w.sdf", f"<include><uri>{url}</uri></include>")
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match=f"gz fuel download -u '{url}'"):
        read_world(path)
    for version in (2, 10):
        folder = tmp_path / f".gz/fuel/fuel.gazebosim.org/openrobotics/models/oak tree/{version}"
        write(folder / "model.sdf", solid("oak", cylinder(0.5, version)))
    assert bounds(path)[1, 2] == pytest.approx(5)


def test_a_lidar_sees_visuals_and_the_judge_knows_collision_shapes_too_and_the_user_is_told(tmp_path):
    shapes = f'<visual name="v"><geometry>{box("1 1 4")}</geometry></visual>'
    shapes += f'<collision name="c"><geometry>{box("3 3 4")}</geometry></collision>'
    shelf = f'<model name="shelf"><link name="l"><inertial><mass>-1</mass></inertial>{shapes}</link></model>'
    site, _ = import_site(Source(world(tmp_path / "w.sdf", GROUND, shelf, '<plugin name="mine" filename="mine.so"/>')))
    place = np.array([-5.0, 0, 1])
    assert cast(site.world, place, np.array([[1.0, 0, 0]]), 9.0) == pytest.approx(4.5)
    assert site.world.clearance_m(np.array([[-2.0, 0, 1]])) == pytest.approx(0.5)
    assert all(words in site.summary for words in ("not run: mine", "where they are: shelf", "hit unseen: shelf"))


def actor(*waypoints, loop="true"):
    points = "".join(f"<waypoint><time>{t}</time><pose>{x} {y} 1 0 0 0</pose></waypoint>" for t, x, y in waypoints)
    script = f'<loop>{loop}</loop><delay_start>2</delay_start><trajectory id="0" type="walk">{points}</trajectory>'
    skin = "<skin><filename>walk.dae</filename></skin>"
    return f'<actor name="person"><pose>10 0 0 0 0 0</pose>{skin}<script>{script}</script></actor>'


def test_an_actor_walks_its_script_on_the_ground_and_loops(tmp_path):
    movers = read_world(world(tmp_path / "w.sdf", ground(), actor((0, 0, 0), (4, 4, 0), (8, 0, 0)))).movers
    for time_s, x in ((0, 10), (2, 10), (6, 14), (10, 10), (6 + 8 * 100, 14)):
        np.testing.assert_allclose(movers.centres_at(time_s), [[x, 0, 0.9]], atol=1e-6)
    once = read_world(world(tmp_path / "w.sdf", ground(), actor((0, 0, 0), (4, 4, 0), loop="false"))).movers
    assert once.centres_at(99)[0, 0] == pytest.approx(14)


def test_an_actor_that_starts_its_loop_elsewhere_sweeps_nothing_on_its_way_back(tmp_path):
    movers = read_world(world(tmp_path / "w.sdf", ground(), actor((0, 0, 0), (10, 10, 0)))).movers
    times_s = np.arange(11.5, 13, 0.001)
    assert movers.clearance_m(np.tile([15.0, 0, 1], (len(times_s), 1)), times_s).min() > 1
    assert movers.centres_at(12.6)[0, 0] < 11


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("<include><uri>w.sdf</uri></include>", "loops"),
        (solid("m", "<mesh><uri>gone.dae</uri></mesh>"), "gone.dae"),
        (solid("m", "<image><uri>map.png</uri></image>"), "<image> .* cannot be read"),
        (solid("m", box("1 one 1")), "<size> must hold 3 numbers"),
        (solid("m", "<sphere><radius>1e7</radius></sphere>"), "limit"),
        (solid("m", box()).replace("<pose>", '<pose relative_to="nowhere">'), "not valid SDF.*nowhere"),
        ("<model", "not XML"),
        (actor((0, 0, 0), (0.01, 9, 0)), "m/s, and the limit"),
    ],
)
def test_a_wrong_world_is_refused_by_its_cause(tmp_path, body, words):
    with pytest.raises(InputError, match=words):
        read_world(world(tmp_path / "w.sdf", body))


def test_includes_that_multiply_are_refused_before_they_are_expanded(tmp_path):
    write(tmp_path / "0.sdf", solid("m", box()))
    for level in range(1, 9):
        includes = "".join(f"<include><uri>{level - 1}.sdf</uri><name>n{i}</name></include>" for i in range(10))
        write(tmp_path / f"{level}.sdf", f'<model name="m">{includes}</model>')
    with pytest.raises(InputError, match="includes, which is the limit"):
        read_world(tmp_path / "8.sdf")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: b"\n" + text.replace("<world", "<!-- caf\xe9 -- R&D --><world").encode("latin-1"),
    ],
)
def test_a_world_is_the_same_however_an_editor_saved_it(tmp_path, saved):
    path = world(tmp_path / "w.sdf", solid("m", cylinder(1, 2), "1 2 3 0.1 0.2 0.3"))
    clean = read_world(path).seen
    path.write_bytes(saved(path.read_text(encoding="utf-8")))
    np.testing.assert_array_equal(read_world(path).seen, clean)

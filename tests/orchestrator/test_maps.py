"""`nprim map`, from a simulated walk to a scenario."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import nprim
from nprim_models.core.config_files import read_toml
from nprim_orchestrator.maps.mapping import build_map
from nprim_orchestrator.maps.stops import stops_of
from nprim_orchestrator.maps.visibility import Views
from nprim_orchestrator.maps.voxel_means import COUNT, MEAN, VIEWS, VoxelMeans
from nprim_orchestrator.recordings.inspection import inspect
from nprim_sim_workers.worlds.clouds import pcd
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.scripted_movers import Mover, packed
from recording_files import Messages, published, write_bag
from walk import along, carry, grove, write_recording

STILL = replace(grove(), capsules=np.array([[4.0, -6, 2.2, 4, 6, 2.2, 0.01]]))  # with a wire across the way
PASSER_BY = Mover(radius_m=0.25, height_m=1.75, path=[[0, 3, -5, 0], [9, 3, 7, 0]])


@pytest.fixture(scope="module")
def walk():
    return carry(replace(STILL, movers=packed([PASSER_BY])), along([(-6, 0), (1, 0)]))


@pytest.fixture(scope="module")
def recording(tmp_path_factory, walk):
    return write_recording(tmp_path_factory.mktemp("walk") / "walk.mcap", walk)


@pytest.fixture(scope="module")
def site(recording):
    return nprim.map_recording(recording, recording.with_name("site"))


def mapped(path, change=lambda readings: readings):
    found = inspect(path, None, None, lambda _: None)
    return build_map(found._replace(readings=change(found.readings.copy())), lambda _: None)


def test_the_trajectory_is_the_lidars_on_its_own_clock(walk, site):
    poses = np.loadtxt(site / "trajectory.tum")
    attitudes, positions = walk.lidar_poses(poses[:, 0])
    assert len(poses) == pytest.approx(len(walk.states) / 20, abs=2)
    assert np.abs(poses[:, 1:4] - (positions - positions[0])).max() < 0.04
    assert np.degrees((Rotation.from_quat(poses[:, 4:]) * attitudes.inv()).magnitude()).max() < 0.4


def test_the_map_has_what_stood_still_and_no_trail(walk, site):
    points = read_cloud(site / "map.pcd").finite + walk.lidar_poses([0.0])[1]
    errors_m = np.abs(STILL.clearance_m(points))
    assert np.quantile(errors_m, 0.95) < 0.06
    assert (errors_m > 0.2).sum() < 150  # with the passer-by's trail, there are over 2,000
    on_wire = points[(np.abs(points[:, [0, 2]] - (4, 2.2)) < 0.1).all(axis=1) & (np.abs(points[:, 1]) < 2), 1]
    assert np.diff(np.sort([-2, *on_wire, 2])).max() < 0.25


def test_the_map_is_a_scenario(site, command):
    assert json.loads(command(f"world info {site}/map.pcd --json"))["points"] > 50_000
    command(f"bench --planners straight --scenarios {site}/map.pcd,{site}/scenario.toml --dry-run --out runs")
    scenario = read_toml(site / "scenario.toml")
    assert [*scenario["start"][:2], *scenario["goal"]] == pytest.approx([0, 0, 7, 0, 0.3], abs=0.15)
    assert (site / "map.png").read_bytes().startswith(b"\x89PNG")


def test_a_refusal_is_one_line_and_costs_no_output(site, recording, command, tmp_path):
    before = (site / "map.pcd").read_bytes()
    assert "already exists" in command(f"map {recording} --out {site}", is_refused=True)
    (tmp_path / "notes.txt").write_text("a walk")
    assert "not an MCAP file, a pcap or a ROS bag" in command("map notes.txt --out new", is_refused=True)
    assert "does not exist" in command("map nothing.bag --out new", is_refused=True)
    assert (site / "map.pcd").read_bytes() == before and [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_order_of_a_bags_messages_does_not_matter(tmp_path, walk):
    (clouds, imu), ros = published(walk.datagrams[:6000]), Messages()
    orderly = [*ros.imu(imu), *ros.custom(clouds)]
    shuffled = [clouds[k] for k in np.argsort(np.arange(len(clouds)) + np.resize([3, 0, 0], len(clouds)))]
    disorderly = [*ros.custom(shuffled + clouds[-2:]), *ros.imu(imu[np.arange(len(imu) // 2 * 2) ^ 1])]
    one, other = (mapped(write_bag(tmp_path / name, m)) for name, m in (("a", orderly), ("b", disorderly)))
    assert one.length_m > 1 and np.array_equal(one.positions_W[:25], other.positions_W[:25])


def test_the_gaps_between_sparse_rays_are_not_taken_for_open_air():
    rng, views, voxels = np.random.default_rng(0), Views(), VoxelMeans()
    for _ in range(40):
        azimuths, heights = rng.uniform((-np.pi, -5), (np.pi, 5), (1500, 2)).T
        wall = np.column_stack([10 * np.cos(azimuths), 10 * np.sin(azimuths), heights])
        voxels.add(wall, len(views))
        views.add(wall, np.eye(3), np.zeros(3))
    assert not views.are_trails(voxels.rows).any()


def test_an_imu_with_other_axes_is_refused(recording):
    def turned(readings):
        readings[:, 1:] = Rotation.from_euler("y", 0.4).apply(readings[:, 1:].reshape(-1, 3)).reshape(-1, 6)
        return readings[:800]

    with pytest.raises(nprim.InputError, match="does not turn as the points do"):
        mapped(recording, turned)


def test_poor_odometry_is_reported_with_its_place_and_cause(tmp_path):
    walk = carry(nprim.World(), along([(0, 0), (2, 0)]))
    site = mapped(write_recording(tmp_path / "plain.mcap", walk))
    assert site.is_poor.any() and "s into the recording, from (" in site.notes[0] and "open ground" in site.notes[0]


def test_the_stops_are_clear_and_a_round_trip_ends_at_its_farthest(tmp_path):
    ground = np.mgrid[-5:15:0.1, -5:5:0.1, -0.28:0].reshape(3, -1).T
    trunk = np.mgrid[0:0.2:0.05, 0.4:0.6:0.05, -0.3:3:0.05].reshape(3, -1).T
    (cloud := tmp_path / "map.pcd").write_bytes(pcd.encode(np.vstack([ground, trunk])))
    path = np.outer(10 - np.abs(np.linspace(-10, 10, 201)), [1, 0, 0])
    assert np.ravel(stops_of(cloud, path)) == pytest.approx([0.9, 0, 1.3, 10, 0, 1.3], abs=0.11)
    with pytest.raises(nprim.InputError, match="stayed within 2 m"):
        stops_of(cloud, path / 10)


def test_the_start_is_not_under_crowns_that_pass_for_the_ground(tmp_path):
    ground, crowns = np.mgrid[3:20:0.1, -8:8:0.1, -1.25:-1], np.mgrid[-20:-1:0.1, -8:8:0.1, 3:4]
    (cloud := tmp_path / "map.pcd").write_bytes(pcd.encode(np.hstack([ground.reshape(3, -1), crowns.reshape(3, -1)]).T))
    start, goal = stops_of(cloud, np.outer(np.linspace(-10, 20, 300), [1, 0, 0]))
    assert 0 < start[0] < 5 and goal[0] > 19


def test_a_full_table_doubles_its_voxels_and_loses_no_point():
    points = np.random.default_rng(0).uniform(-1.6, 1.6, (20_000, 3))
    voxels = VoxelMeans(max_slots=2**10)
    for view, part in enumerate(np.split(points, 4)):
        voxels.add(part, view)
    rows = voxels.rows
    assert (voxels.cell_m, len(rows), rows[:, COUNT].sum(), rows[:, VIEWS].max()) == (0.4, 8**3, 20_000, 4)
    assert rows[:, COUNT] @ rows[:, MEAN] == pytest.approx(points.sum(axis=0), abs=0.01)

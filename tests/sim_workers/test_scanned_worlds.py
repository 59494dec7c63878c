import io

import h5py
import numpy as np
import pytest
from hypothesis import given
from scipy import ndimage
from scipy.spatial import cKDTree

from nprim_models.errors import InputError
from nprim_models.planners.fence import Fence
from nprim_models.scan import Sensor
from nprim_orchestrator.commands import world as command
from nprim_orchestrator.commands.world_choice import Choice
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.worlds.clouds import pcd
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.clouds.voxelising import voxelise
from nprim_sim_workers.worlds.mesh import triangulate
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.voxels import FAR_M, Voxels
from nprim_sim_workers.worlds.world import World
from rigs import resolved, rngs, tuning_course

CORNER, SLOPE = np.array([512_345.0, 5_412_345.0, 640.0]), 0.25
TRUNKS = np.array([[6.0, 6.0], [11.0, 5.2], [15.0, 7.0], [10.0, 9.5]])
FIXED = f"start = {(CORNER + (1.5, 6, 2.4)).tolist()}\ngoal = {(CORNER + (18.5, 6, 6.6)).tolist()}\n"


@pytest.fixture(scope="module")
def plot(tmp_path_factory):
    """20 x 12 m of hillside: thinly scanned trunks, a hole in the ground under a bough, and false returns."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("plot")
    ground = rng.uniform(0, (20, 12, 0), (6000, 3))
    bough = rng.uniform((2, 9, 7), (4, 11, 7.3), (900, 3))
    angles, heights = rng.uniform(0, (2 * np.pi, 8), (len(TRUNKS), 900, 2)).T  # about 13 cm apart
    trunks = np.stack([TRUNKS[:, 0] + 0.3 * np.cos(angles), TRUNKS[:, 1] + 0.3 * np.sin(angles), heights], -1)
    surfaces = np.vstack([ground[np.abs(ground[:, :2] - (3, 10)).max(axis=1) > 1], bough, trunks.reshape(-1, 3)])
    stray = [[3.0, 6.0, 2.2], [3.1, 6.0, 2.2], [8.0, 2.0, -9.0], [9000.0, 5.0, 3.0], [np.inf, 0, 0]]
    points = np.vstack([surfaces, stray])
    points[:-1, 2] += SLOPE * points[:-1, 0]
    header = f"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nPOINTS {len(points)}\nDATA binary\n"
    (folder / "plot.pcd").write_bytes(header.encode() + (points + CORNER).tobytes())
    return folder, points[: len(surfaces)] + CORNER


def campaign_in(plot, text, planner="expert"):
    (plot[0] / "site.toml").write_text(f'cloud = "plot.pcd"\n{text}')
    return resolved(planners=[planner], scenarios=[str(plot[0] / "site.toml")], worlds="tuning")


def course_in(plot, text, seed=0):
    campaign = campaign_in(plot, text)
    return campaign.trials[0].course(seed, campaign.files)


@given(rng=rngs)
def test_rays_clearances_and_the_mesh_agree_with_the_cubes_one_by_one(rng):
    cells = np.unique(rng.integers(0, 14, (150, 3)), axis=0)
    (voxels := Voxels.empty((-1.0, -1.0, 5.0), 0.2, np.array([14, 14, 14]))).fill(cells)
    low, places = cells * 0.2 + voxels.corner, rng.uniform((-3, -3, 3), (4, 4, 10), (30, 3))
    gaps = np.maximum(np.maximum(low - places[:, None], places[:, None] - low - 0.2), 0)
    np.testing.assert_allclose(
        voxels.clearance_m(places), np.linalg.norm(gaps, axis=2).min(axis=1).clip(max=FAR_M), atol=1e-6
    )

    rays = rng.normal((0.4, 0.4, 6.4) - places[0], 1, (200, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    faces = (np.stack([low, low + 0.2])[:, None] - places[0]) / rays[:, None]
    enters, leaves = faces.min(axis=0).max(axis=2).clip(0), faces.max(axis=0).min(axis=2)
    voxels.shorten(ranges_m := np.full(200, np.inf), places[0], rays, 50.0)
    np.testing.assert_allclose(ranges_m, np.where(enters < leaves, enters, np.inf).min(axis=1), atol=1e-5)

    vertices, triangles = triangulate(World(voxels=voxels))
    assert np.linalg.det(vertices[triangles[2:]]).sum() / 6 == pytest.approx(len(cells) * 0.2**3)


def test_no_ray_slips_through_a_thinly_scanned_trunk_or_the_ground(plot):
    route = course_in(plot, FIXED)
    rng, shift = np.random.default_rng(0), CORNER - route.origin
    for x, y in TRUNKS:
        eye = np.array([x - 2, y - 1, 3 + SLOPE * x])
        aims = eye * (0, 0, 1) + (x, y, 0) + rng.uniform(-1, 1, (500, 3)) * (0.15, 0.15, 2)
        distances_m = np.linalg.norm(aims - eye, axis=1)
        assert (cast(route.world, eye + shift, (aims - eye) / distances_m[:, None], 9.0) < distances_m + 0.7).all()
    for x, y in [(3, 10), *rng.uniform((1, 1), (19, 4), (100, 2))]:  # the first is under the bough
        above = np.array([x, y, 2 + SLOPE * x]) + shift
        assert cast(route.world, above, np.array([[0, 0, -1.0]]), 9.0) == pytest.approx(2, abs=0.25)


def test_false_returns_are_gone_and_all_else_is_solid(plot):
    route = course_in(plot, FIXED)
    assert route.world.clearance_m((CORNER + (3, 6, 2.2 + 3 * SLOPE) - route.origin)[None]) > 1.5
    assert np.ptp(route.world.voxels.box, axis=0).max() < 21
    assert route.world.clearance_m(plot[1] - route.origin).max() < 0.15


def test_a_flight_is_traced_in_the_scans_own_coordinates(plot):
    outcomes = {}
    for planner in ("neural-primitive", "straight"):
        campaign = campaign_in(plot, FIXED, planner)
        (runner := Benchmarker(campaign.trials, campaign.files)).start()
        result = runner.fly(EpisodeSpec(campaign.trials[0], 0, traced=True))
        with h5py.File(io.BytesIO(result.trace)) as trace:
            path = trace["position_m"][:]
        np.testing.assert_allclose(path[0], CORNER + (1.5, 6, 2.4), rtol=0, atol=1e-6)
        assert result.measures["min_clearance_m"] <= cKDTree(plot[1]).query(path)[0].min()
        outcomes[planner] = result.measures["outcome"]
    assert outcomes == {"neural-primitive": "success", "straight": "collision"}


def test_a_tiled_plot_has_unbroken_ground_and_routes_above_it(plot):
    routes = [course_in(plot, "tile_m = [84, 20]\n[route]\nheight_m = [2, 2]", seed) for seed in range(5)]
    down = np.array([[0, 0, -1.0]])
    for route in routes:
        assert 70 <= route.straight_m(route.start) <= 80
        for stop in (route.start, *route.goals):
            assert cast(route.world, np.array(stop), down, 9.0) == pytest.approx(2, abs=0.25)
    assert len({route.start for route in routes}) == 5 and len({id(route.world.voxels) for route in routes}) == 1
    places = [CORNER + (x, 2, 12) - route.origin for x in np.arange(0.5, 83, 0.25)]
    assert np.abs(np.diff([cast(route.world, place, down, 20.0)[0] for place in places])).max() < 0.35


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a start and a goal"),
        ("start = [1, 6, 2]\ngoal = [18, 6, 2]", "far from the scan"),
        (FIXED.replace("642.4", "638.0"), "under the ground"),
        (FIXED.replace("646.6", "620"), "goal is under the ground"),
        (FIXED.replace("512363.5", "51236.5"), "goal is far from the scan"),
        (FIXED + "fence = {min = [0, 0, 0], max = [9, 9, 9]}", "no surfaces within"),
        ("[route]", "tile_m"),
        (FIXED + "[route]", "one or the other"),
        ("[route]\ndistance = [1, 2]", "did you mean 'route.distance_m'"),
    ],
)
def test_a_mistake_is_named(plot, text, cause):
    with pytest.raises(InputError, match=cause):
        campaign_in(plot, text)


def test_caves_are_a_third_rock_and_their_goals_can_be_reached():
    for seed in range(2):
        route = tuning_course("caves", seed)
        voxels, is_rock = route.world.voxels, np.zeros((300, 250, 50), bool)
        is_rock[tuple(voxels.cells().T)] = True
        assert is_rock.mean() == pytest.approx(0.3, abs=0.01) and 70 <= route.straight_m(route.start) <= 80
        spaces = ndimage.label(~ndimage.binary_dilation(is_rock))[0]
        start, goal = (
            tuple((np.subtract(stop, voxels.corner) / 0.2).astype(int)) for stop in (route.start, *route.goals)
        )
        assert spaces[start] == spaces[goal] != 0
        assert np.isfinite(cast(route.world, np.array(route.start), Sensor(horizontal_deg=360).rays_S, 9.0)).any()


def test_a_world_is_drawn_and_exported_and_no_file_is_replaced(plot, tmp_path):
    for name in ("a.pcd", "a.sdf", "a.usd"):
        command.export(str(plot[0] / "plot.pcd"), Choice(), tmp_path / name)
    command.draw(str(plot[0] / "plot.pcd"), Choice(), tmp_path / "a.png")
    command.export("dense", Choice(3), tmp_path / "dense.pcd")
    assert {path.name for path in tmp_path.iterdir()} == {"a.pcd", "a.sdf", "a.obj", "a.usd", "a.png", "dense.pcd"}
    assert np.ptp(read_cloud(tmp_path / "a.pcd").points, axis=0)[:2] == pytest.approx([20, 12], abs=0.3)
    world = resolved(planners=["expert"], scenarios=["dense"]).trials[0].course(3).world
    assert world.clearance_m(read_cloud(tmp_path / "dense.pcd").points[::97]).max() < 0.02
    with pytest.raises(InputError, match="already exists"):
        command.export("sparse", Choice(), plot[0] / "plot.pcd")


def spread(low, high, spacing_m):
    axes = [np.arange(a, b + 1e-6, spacing_m) for a, b in zip(low, high, strict=True)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3) + 0.013


def site_of(folder, *parts):
    (folder / "a.pcd").write_bytes(pcd.encode(np.vstack(parts)))
    return voxelise(folder / "a.pcd", Fence(), None, ())


LAWN = spread((-6, -6, 0), (6, 6, 0), 0.1)
POSTS = np.vstack([spread((x, y, 0), (x, y, 5), 0.05) for x in (-8, 8) for y in (-4, 0, 4)])


@pytest.mark.parametrize(
    ("parts", "north_m", "across_m"),
    [
        ([LAWN, spread((0, -5, 0), (0, 5, 6), 0.35)], 0, 3),
        ([LAWN, spread((0, -5, 0), (0, 5, 6), 0.5)], 0, 3),
        ([np.random.default_rng(0).uniform((0, -5, 0), (0, 5, 6), (1500, 3))], 0, 3),
        ([LAWN, spread((0, 0, 0), (0, 0, 6), 0.5)], 0, 0),  # a pole
        ([spread((0, -5, 0), (0, 5, 6), 0.03)], 5_412_000, 3),  # in single precision, which makes it a picket fence
    ],
)
def test_a_thinly_scanned_surface_stops_rays_and_aircraft(tmp_path, parts, north_m, across_m):
    site = site_of(tmp_path, *(part + (0, north_m, 0) for part in parts))
    places = (
        np.random.default_rng(0).uniform((0, -across_m, 1), (0, across_m, 5), (300, 3))
        + (0.02, north_m + 0.02, 0)
        - site.origin
    )
    assert site.world.clearance_m(places).max() < 0.15
    assert np.mean([cast(site.world, place - (2, 0, 0), np.array([[1.0, 0, 0]]), 3.0) < 3 for place in places]) > 0.99


@pytest.mark.parametrize(
    "parts",
    [
        [POSTS, spread((-8, 0, 4), (8, 0, 4), 0.05)],
        [LAWN + (12, 0, 0), LAWN - (12, 0, 0), spread((-8, 0, 8), (8, 0, 8), 0.05)],
        [LAWN - (9, 0, 0), spread((-5, -2, 9), (3, 2, 9), 0.1)],
        [POSTS, spread((-8, -4, 5), (8, 4, 5), 0.1)],
    ],
    ids=["wire", "cable over a river", "overhanging crown", "roof"],
)
def test_what_hangs_overhead_is_not_taken_for_ground(tmp_path, parts):
    site = site_of(tmp_path, *parts)
    assert not np.nanmax(site.ground_m) + site.origin[2] > 0.5
    assert site.world.clearance_m(spread((0, -5, 2), (0, 5, 2), 0.1) - site.origin).min() > 1.5
    assert site.origin[2] == pytest.approx(0, abs=0.1)  # so nothing can fly underneath

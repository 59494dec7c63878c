"""Meshes as exact geometry, and the files that hold them."""

import numpy as np
import pytest
import trimesh
from pxr import Usd, UsdGeom

from nprim_models.errors import InputError
from nprim_sim_workers.worlds.clouds.reading import read_cloud
from nprim_sim_workers.worlds.importing import Source, import_site
from nprim_sim_workers.worlds.mesh_site import MeshSite
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.sites import decode_site
from nprim_sim_workers.worlds.surfaces import Surfaces
from nprim_sim_workers.worlds.world import World

Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def yard():
    """A slab of ground with two posts of different heights, so that no axis can be mistaken for another."""
    boxes = [[(0, 0, -0.2), (30, 12, 0)], [(5, 2, 0), (5.5, 2.5, 6)], [(20, 8, 0), (21, 9, 3)]]
    return trimesh.util.concatenate([trimesh.creation.box(bounds=bounds) for bounds in boxes])


def saved(path, mesh):
    """With y up where the format says so, and USD in centimetres, as a scaled child."""
    if path.suffix in (".usda", ".usdc"):
        stage = Usd.Stage.CreateNew(str(path))
        UsdGeom.SetStageMetersPerUnit(stage, 0.01)
        UsdGeom.SetStageUpAxis(stage, "Y")
        UsdGeom.Xform.Define(stage, "/site").AddScaleOp().Set((100, 100, 100))
        prim = UsdGeom.Mesh.Define(stage, "/site/yard")
        prim.CreatePointsAttr((mesh.vertices @ Y_UP.T).tolist())
        prim.CreateFaceVertexCountsAttr([3] * len(mesh.faces))
        prim.CreateFaceVertexIndicesAttr(mesh.faces.ravel().tolist())
        stage.Save()
    elif path.suffix in (".glb", ".gltf", ".dae"):
        trimesh.Trimesh(mesh.vertices @ Y_UP.T, mesh.faces).export(path)
    else:
        mesh.export(path)
    return path


each_format = pytest.mark.parametrize("suffix", [".obj", ".stl", ".ply", ".glb", ".gltf", ".dae", ".usda", ".usdc"])


@each_format
def test_each_format_gives_the_exact_surfaces_in_metres_with_z_up(tmp_path, suffix):
    site, _ = import_site(Source(saved(tmp_path / f"yard{suffix}", yard())))
    site = decode_site(site.encode())
    assert isinstance(site, MeshSite)
    places = np.array([[4.877, 2.2, 5], [20.5, 8.5, 3.456], [12, 6, 0.789]]) - site.origin
    np.testing.assert_allclose(site.world.clearance_m(places), [0.123, 0.456, 0.789], atol=1e-4)
    assert cast(site.world, places[0], np.array([[1.0, 0, 0]]), 9.0) == pytest.approx(0.123, abs=1e-4)
    assert site.ground_at(places[2]) + site.origin[2] == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".glb", ".gltf", ".dae", ".usda", ".usdc"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, suffix):
    content = (path := saved(tmp_path / f"yard{suffix}", yard())).read_bytes()
    (cut := path.with_stem("cut")).write_bytes(content[: int(0.7 * len(content))])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_cloud(cut)


def test_a_mesh_in_millimetres_is_refused_until_its_unit_is_given(tmp_path):
    path = saved(tmp_path / "yard.stl", yard().apply_scale(1000))
    with pytest.raises(InputError, match="unit"):
        import_site(Source(path))
    assert np.ptp(import_site(Source(path, unit="mm"))[0].seen[..., 0]) == pytest.approx(30)


def test_an_unknown_format_lists_the_known_ones(tmp_path):
    (path := tmp_path / "yard.fbx").write_text("x", encoding="utf-8")
    with pytest.raises(InputError, match=r"\.e57.*\.xyz.*\.obj.*\.usd"):
        read_cloud(path)


@pytest.mark.parametrize("seed", range(3))
def test_rays_and_distances_are_those_of_trying_every_triangle(seed):
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(-3, 1, (500, 1, 1)))
    corners = (rng.uniform(-5, 5, (500, 1, 3)) + sizes * rng.normal(size=(500, 3, 3))).astype(np.float32).astype(float)
    surfaces, points, rays = Surfaces.of(corners), rng.uniform(-6, 6, (80, 3)), rng.normal(size=(80, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    surfaces.shorten(ranges_m := np.full(80, np.inf), points, rays, 99.0)
    for point, ray, range_m, distance_m in zip(points, rays, ranges_m, surfaces.clearance_m(points, 99), strict=True):
        nearest = trimesh.triangles.closest_point(corners, np.tile(point, (500, 1)))
        assert distance_m == pytest.approx(np.linalg.norm(nearest - point, axis=1).min(), abs=1e-6)
        sides = np.stack(
            [corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], np.tile(-ray, (500, 1))], axis=2
        )
        u, v, along = np.linalg.solve(sides, (point - corners[:, 0])[..., None])[..., 0].T
        assert range_m == pytest.approx(along[(u >= 0) & (v >= 0) & (u + v <= 1) & (along >= 0)].min(initial=np.inf))


def test_no_ray_slips_through_the_seams_of_a_closed_mesh():
    ball = trimesh.creation.icosphere(3, radius=2)
    rays = np.concatenate([ball.vertices, ball.vertices[ball.edges].mean(axis=1)])
    world = World(surfaces=Surfaces.of(ball.triangles + np.array([0, 0, 9])))
    assert cast(world, np.array([0.0, 0, 9]), rays / np.linalg.norm(rays, axis=1, keepdims=True), 30.0).max() < 2.001

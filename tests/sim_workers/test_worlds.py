from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.ndimage import label
from scipy.spatial.distance import pdist

from nprim_models.errors import InputError
from nprim_sim_workers.core.seeds import generator, world_seed
from nprim_sim_workers.worlds.forest import Forest
from nprim_sim_workers.worlds.mesh import triangulate
from nprim_sim_workers.worlds.ray_caster import cast
from nprim_sim_workers.worlds.scenario import SCENARIOS
from nprim_sim_workers.worlds.world import World
from rigs import rngs, tuning_course

MIXED = Forest(size_m=(12.0, 12.0, 4.0), cylinders=6, columns=6, rings=10)
ONE_OF_EACH = World(
    cylinders=np.array([[5.0, 0, 0.5, 10]]),
    columns=np.array([[0.0, 5, 1, 1, np.pi / 4, 10]]),
    capsules=np.array([[-5.0, -1, 6, -5, 1, 6, 0.05]]),
)


@pytest.mark.parametrize(("name", "cylinders", "rings", "spacing_m"), [("dense", 160, 40, 2), ("sparse", 40, 10, 4)])
def test_benchmark_maps_are_the_papers(name, cylinders, rings, spacing_m):
    for seed in range(100):
        course = SCENARIOS[name].course(generator("tuning", "world", seed))
        x, y, radius, height = course.world.cylinders.T
        assert (len(x), len(course.world.capsules)) == (cylinders, 20 * rings)
        assert pdist(np.column_stack([x, y])).min() >= spacing_m
        assert ((np.abs(x) <= 25) & (np.abs(y) <= 10) & (radius >= 0.125) & (radius <= 0.525) & (height == 10)).all()
        assert course.straight_m(course.start) == 64


@pytest.mark.parametrize("name", ["trap", "rooms"])
def test_every_goal_can_be_reached_but_not_in_a_straight_line(name):
    for seed in range(8):
        scenario = SCENARIOS[name]
        course = scenario.course(generator("tuning", "world", seed))
        stops = np.array([course.start, *course.goals])
        corner = np.array([np.abs(stops[:, 0]).max() + 3, scenario.forest.size_m[1] / 2])
        xs, ys = (np.arange(-half, half, 0.1) for half in corner)
        rows = [course.world.clearance_m(np.column_stack([np.full_like(ys, x), ys, np.full_like(ys, 1.5)])) for x in xs]
        regions = label(np.array(rows) > 0.35)[0]
        (region,) = {regions[tuple(cell)] for cell in ((stops[:, :2] + corner) / 0.1).astype(int)}
        assert region != 0
        assert min(course.world.clearance_m(np.linspace(a, b, 999)).min() for a, b in pairwise(stops)) < 0


def test_a_forest_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="of 400 trunks fit"):
        Forest(cylinders=400).grow(np.random.default_rng(0))


def test_streams_and_seeds_share_no_world():
    draws = [
        generator(stream, "world", world_seed(seed, index)).random()
        for stream in ("training", "tuning", "benchmark")
        for seed in range(3)
        for index in range(50)
    ]
    assert len(set(draws)) == len(draws)


@pytest.mark.parametrize(
    ("point", "clearance_m"),
    [((3, 0, 6), 1.5), ((5, 0, 6), -0.5), ((5, 0, 11), 1), ((0, 3, 6), 2 - 2**0.5), ((-5, 2, 6), 0.95), ((0, 0, 1), 1)],
)
def test_clearance_to_each_shape(point, clearance_m):
    assert ONE_OF_EACH.clearance_m(np.array([point], float))[0] == pytest.approx(clearance_m)


@given(rngs)
def test_culling_changes_no_clearance(rng):
    world = MIXED.grow(rng)
    path = rng.uniform(0, 4, 3) + np.cumsum(rng.normal(0, 0.1, (40, 3)), axis=0)
    np.testing.assert_array_equal(world.clearance_m(path), [world.clearance_m(point[None])[0] for point in path])


def test_rays_meet_each_shape_and_stop_at_the_first():
    rays = np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, 0, -1], [0, 0, 1], [0, -1, 0]])
    ranges_m = cast(ONE_OF_EACH, np.array([0.0, 0, 6]), rays, 7.0)
    np.testing.assert_allclose(ranges_m, [4.5, 5 - 2**0.5, 4.95, 6, np.inf, np.inf])
    in_line = World(cylinders=np.array([[5.0, 0, 0.5, 10], [2.0, 0, 0.1, 10]]))
    assert cast(in_line, np.array([0.0, 0, 6]), rays[:1], 7.0)[0] == pytest.approx(1.9)


@settings(max_examples=15)
@given(rngs)
def test_the_ray_caster_agrees_with_marching_through_the_distance_field(rng):
    world = MIXED.grow(rng)
    origin = next(p for p in rng.uniform((-5, -5, 0.2), (5, 5, 6), (99, 3)) if world.clearance_m(p[None])[0] > 0.1)
    rays = rng.normal(size=(600, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    marched, marching = np.zeros(len(rays)), np.ones(len(rays), bool)
    while marching.any():
        gaps = world.clearance_m(origin + rays[marching] * marched[marching, None])
        marched[marching] += gaps
        marching[marching] = (gaps > 1e-7) & (marched[marching] <= 6)
    np.testing.assert_allclose(cast(world, origin, rays, 6.0), np.where(marched <= 6, marched, np.inf), atol=2e-3)


def test_the_mesh_lies_on_the_true_surface_and_faces_outward():
    vertices, triangles = triangulate(ONE_OF_EACH)
    a, b, c = vertices[triangles[2:]].transpose(1, 0, 2)
    normals, centres = np.cross(b - a, c - a), (a + b + c) / 3
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    assert np.abs(ONE_OF_EACH.clearance_m(np.vstack([vertices, centres]))).max() < 0.01
    assert (ONE_OF_EACH.clearance_m(centres + 0.03 * normals) > 0.02).all()


@pytest.mark.parametrize("seed", range(20))
def test_thicket_and_poles_are_as_the_manual_says(seed):
    thicket, poles = tuning_course("thicket", seed), tuning_course("poles", seed)
    centres = thicket.world.cylinders[:, :2]
    spacings_m = np.linalg.norm(centres[:, None] - centres, axis=2) + 9 * np.eye(len(centres))
    assert (len(centres), len(thicket.world.capsules)) == (330, 80 * 20) and 1.4 <= spacings_m.min() < 1.45
    feet, tops, radii_m = np.split(poles.world.capsules, [3, 6], axis=1)
    np.testing.assert_allclose(np.linalg.norm(tops - feet, axis=1), 4)
    assert len(feet) == 65 and (np.abs(feet) <= (55, 7.5, 0)).all() and 0.05 <= radii_m.min() < radii_m.max() <= 0.1
    assert 4 * np.cos(np.radians(45)) <= tops[:, 2].min() < 3.2
    assert poles.world.clearance_m(np.array([poles.start, *poles.goals])).min() == 1.5  # the floor's

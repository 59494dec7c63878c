import numpy as np
import pytest
from hypothesis import given, settings
from scipy.interpolate import BSpline
from scipy.ndimage import distance_transform_edt
from scipy.optimize import linprog
from scipy.sparse.csgraph import dijkstra

from nprim_models.baselines import bspline, minco
from nprim_models.baselines.ego import anchors
from nprim_models.baselines.ego import optimiser as ego
from nprim_models.baselines.fast import distance_field
from nprim_models.baselines.fast.kinodynamic import cost_to_go
from nprim_models.baselines.occupancy import SENSOR, Occupancy
from nprim_models.baselines.settings import Ego
from nprim_models.baselines.super import backup, exploratory, polytopes
from nprim_models.baselines.super.penalties import Constraints
from nprim_models.baselines.voxels import Grid, first_blocked, search
from nprim_models.scan import Scan
from nprim_models.trajectory import Piecewise, derivatives
from rigs import BRIEFING, rngs

few = settings(max_examples=10)


def assert_gradient(cost, x, problem):
    gradient, scratch = np.empty_like(x), np.empty_like(x)
    assert np.isfinite(cost(x, gradient, problem))
    differences = [
        (cost(x + step, scratch, problem) - cost(x - step, scratch, problem)) / 2e-6 for step in 1e-6 * np.eye(len(x))
    ]
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-6 * np.abs(gradient).max())


@given(rngs)
def test_a_spline_on_uneven_knots_is_scipys(rng):
    points, knots_s = rng.normal(size=(9, 3)), np.cumsum(rng.uniform(0.1, 0.5, 13))
    curve, theirs = bspline.curve(points, knots_s), BSpline(knots_s, points, 3)
    time_s = rng.uniform(0, curve.duration_s)
    np.testing.assert_allclose(
        curve.sample(time_s), [theirs(knots_s[3] + time_s, order) for order in range(4)], atol=1e-8
    )


@given(rngs)
def test_minco_meets_its_conditions_and_is_as_smooth_as_the_optimum_must_be(rng):
    start, end, waypoints = rng.normal(size=(4, 3)), rng.normal(size=(4, 3)), rng.normal(size=(2, 3))
    curve = minco.through(start, waypoints, end, rng.uniform(0.5, 2, 3))
    np.testing.assert_allclose([curve.sample(0.0), curve.sample(curve.duration_s)], [start, end], atol=1e-6)
    np.testing.assert_allclose(curve.positions(curve.breaks_s[1:3]), waypoints, atol=1e-8)
    sides = [derivatives(curve.coefficients, curve.breaks_s, curve.breaks_s[1] + step_s, 7) for step_s in (-1e-10, 0.0)]
    np.testing.assert_allclose(*sides, rtol=1e-4, atol=1e-4)


@given(rngs)
def test_cutting_and_joining_keeps_a_trajectory(rng):
    curve = Piecewise.through(rng.normal(size=(5, 3, 3)), np.arange(5.0))
    first_s, cut_s, time_s = sorted(rng.uniform(0, 4, 3))
    joined = curve.between(first_s, cut_s).then(curve.between(cut_s, 4.0))
    np.testing.assert_allclose(joined.sample(time_s - first_s), curve.sample(time_s), atol=1e-7)


def demands(rng, pieces):
    normals = rng.normal(size=(4 * pieces, 3))
    planes = np.column_stack([normals / np.linalg.norm(normals, axis=1)[:, None], np.ones(4 * pieces)])
    return Constraints(
        planes, 4 * np.arange(pieces + 1), (1.0, 1.5, 0.3, 9.0, 11.0), (5e3, 5e2, 4e2, 3e2, 1e2), 15, 1.2e4, 1e3, 1e-6
    )


@few
@given(rngs)
def test_supers_gradients_match_finite_differences(rng):
    start, end, balls = rng.normal(size=(4, 3)), rng.normal(size=(4, 3)), rng.normal(size=(2, 4))
    assert_gradient(exploratory.cost_of, rng.uniform(-0.3, 1, 9), (demands(rng, 3), start, end, balls, np.zeros(5)))
    bold = minco.through(start, balls[:, :3].copy(), end, np.ones(3))
    assert_gradient(
        backup.cost_of, rng.uniform(-0.3, 1, 8), (demands(rng, 2), bold.coefficients, bold.breaks_s, 2.0, np.zeros(5))
    )


@few
@given(rngs)
def test_egos_gradients_match_finite_differences(rng):
    points, grid = rng.normal(size=(11, 3)), Grid((-9.0, -9.0, -9.0), 1.0, np.zeros((18, 18, 18), np.uint8))
    planes = anchors.no_anchors(points)
    planes.planes[:], planes.counts[:] = rng.normal(size=planes.planes.shape), 2
    assert_gradient(
        ego.rebound_cost, rng.normal(size=15), (points, 0.3, (2.0, 3.0), grid, planes, 0.5, 0.5, np.zeros(1))
    )
    assert_gradient(ego.refit_cost, rng.normal(size=15), (points, 0.3, (2.0, 3.0), rng.normal(size=(9, 3))))


@few
@given(rngs)
def test_the_distance_field_is_exact(rng):
    blocked = (rng.random(rng.integers(5, 40, 3)) < rng.choice([0.002, 0.1, 0.9])).astype(np.uint8)
    blocked[0, 0, :2] = 0, 1
    field = np.zeros(blocked.shape, np.float32)
    distance_field.update(field, Grid((0.0, 0.0, 0.0), 0.1, blocked), np.array([(0, 0, 0), blocked.shape]))
    expected = np.where(blocked, 1 - distance_transform_edt(blocked), distance_transform_edt(1 - blocked))
    np.testing.assert_allclose(distance_field.FAR_M - field, 0.1 * expected, atol=1e-4)


@given(rngs)
def test_the_kinodynamic_heuristic_is_the_least_cost(rng):
    offset, velocity = rng.normal(0, 1.5, 3), rng.normal(0, 2, 3)
    times_s = np.abs(offset).max() / 2 + np.linspace(0, 20, 20001)
    costs = 12 * offset @ offset / times_s**3 - 12 * velocity @ offset / times_s**2 + 4 * velocity @ velocity / times_s
    assert cost_to_go(tuple(offset), tuple(velocity), 4.0)[0] == pytest.approx((costs + 10 * times_s).min(), rel=1e-3)


@few
@given(rngs)
def test_a_star_finds_a_shortest_free_path(rng):
    blocked = (rng.random((7, 7, 4)) < 0.35).astype(np.uint8)
    blocked[0, 0, 0] = blocked[-1, -1, -1] = 0
    free, grid = np.argwhere(blocked == 0), Grid((0.0, 0.0, 0.0), 1.0, blocked)
    apart = np.linalg.norm(free[:, None] - free, axis=2)
    path = search(grid, (0.5, 0.5, 0.5), (6.5, 6.5, 3.5), True, np.inf, 9999)
    assert first_blocked(grid, path) == len(path)
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() == pytest.approx(
        dijkstra(apart * (apart < 2), indices=0)[-1], rel=1e-3
    )


@given(rngs)
def test_a_polytope_holds_its_seed_and_keeps_the_radius_from_every_point(rng):
    seed, points = np.array([(-0.5, 0.0, 0.0), (0.5, 0.0, 0.0)]), rng.uniform(-1.5, 1.5, (300, 3))
    points = points[np.linalg.norm(points - np.clip(points, *seed), axis=1) > 0.21]
    planes = polytopes.grow(points, np.array([[-1.5] * 3, [1.5] * 3]), *map(tuple, seed), 0.2)
    assert (seed @ planes[:, :3].T <= planes[:, 3] + 1e-5).all()
    assert (points @ planes[:, :3].T - planes[:, 3]).max(axis=1).min() > 0.2 - 1e-5
    best = linprog(
        [0, 0, 0, -1], np.column_stack([planes[:, :3], np.ones(len(planes))]), planes[:, 3], bounds=(None, None)
    )
    assert polytopes.inscribed_ball(planes, (3.0, 0.0, 0.0))[3] == pytest.approx(-best.fun, abs=0.005)


@few
@given(rngs)
def test_a_cloud_replaces_just_the_box_round_the_sensor(rng):
    occupancy = Occupancy(BRIEFING, Ego(), np.zeros(3), np.ones(3))
    origin, expected = np.array(occupancy.grid.origin), occupancy.grid.blocked.copy()
    for eye in rng.uniform(-1, 1, (6, 3)) * (6, 6, 3):
        points = eye + rng.uniform(-1, 1, (300, 3)) * (1, 1, 4.9)
        occupancy.add(scan := Scan(SENSOR, 0.0, np.eye(3), eye, points - eye, np.zeros(300)))
        box = ((eye + np.outer((-1, 1), (5.5, 5.5, 4.5)) - origin) // 0.1).astype(int).clip(0)
        expected[tuple(map(slice, *box))] = 0
        for x, y, z in np.floor((scan.points_W - origin) / 0.1).astype(int):
            expected[x - 2 : x + 3, y - 2 : y + 3, max(z - 1, 0) : max(z + 2, 0)] = 1
    assert np.array_equal(occupancy.grid.blocked, expected)


@pytest.mark.parametrize(("source", "frames", "remembers"), [("depth", 6, True), ("cloud", 1, False)])
def test_depth_takes_six_frames_and_remembers_while_a_cloud_is_instant_and_forgets(source, frames, remembers):
    occupancy, wall = Occupancy(BRIEFING, Ego(input=source), np.zeros(3), np.ones(3)), np.array([[3.02, 0.0, 0.0]])
    seen, ranges_m = [], np.where(3.02 / SENSOR.rays_S[:, 0] < 5, 3.02 / SENSOR.rays_S[:, 0], np.inf)
    for _ in range(6):
        occupancy.add(Scan.from_ranges(SENSOR, 0.0, np.eye(3), np.zeros(3), ranges_m))
        seen.append(first_blocked(occupancy.grid, wall) == 0)
    assert seen.index(True) + 1 == frames
    occupancy.add(Scan.from_ranges(SENSOR, 0.0, np.diag([-1.0, -1.0, 1.0]), np.zeros(3), ranges_m))
    assert (first_blocked(occupancy.grid, wall) == 0) == remembers

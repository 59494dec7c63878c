import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from nprim_models.policies.clearance_field.network import LIBRARY, ClearanceField

from nprim_models.core.frames import velocity_frame
from nprim_models.planners.point_selection import field_points
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives import closed_form, reach
from nprim_models.trajectory import Quintic, quintic_to_rest
from rigs import map_of, rngs, shipped


def plan(points, velocity=(4, 0, 0), acceleration=(0, 0, 0), goal=(30, 0, 0), radius_m=5.0, spare_m=0.0):
    state = np.float32([*velocity, *acceleration, *goal, radius_m, radius_m / 2.5, spare_m])
    output = shipped("neural-primitive").infer(np.float32(points).reshape(-1, 3), state)
    rows = [*output[:9].reshape(3, 3), np.divide(acceleration, 2), velocity, np.zeros(3)]
    return Quintic(np.array(rows, float), float(output[9]))


def path_of(quintic):
    return quintic.positions(np.linspace(0, quintic.duration_s, 300))


@given(rngs)
def test_the_labels_are_true_distances(rng):
    start = np.array([[0, 0, 0], [rng.uniform(0, 7), 0, 0], rng.normal(0, 3, 3)])
    end, time_s = LIBRARY.end_points_V[rng.integers(133)], rng.uniform(0, 2)
    quintic = quintic_to_rest(start, end, 2.0)
    place = closed_form.positions(start[None], 2.0, end[None, None], np.array([[time_s]]))
    np.testing.assert_allclose(place[0, 0], quintic.sample(time_s)[0], atol=1e-9)
    point = place + np.array([0, 0.4, 0.4])
    true_m = np.linalg.norm(path_of(quintic) - point[0], axis=1).min()
    assert closed_form.distances(start[None], 2.0, end[None], point).item() == pytest.approx(true_m, abs=0.02)


def test_the_shipped_field_knows_near_misses_to_a_few_centimetres():
    network, rng = ClearanceField(), np.random.default_rng(0)
    network.load_state_dict(torch.jit.load(SHIPPED_POLICIES["neural-primitive"]).state_dict())
    starts = np.zeros((200, 3, 3))
    starts[:, 1, 0], starts[:, 2] = rng.uniform(0, 6, 200), rng.normal(0, 2, (200, 3))
    points = rng.uniform((-1, -4, -3), (6, 4, 3), (200, 100, 3))
    true_m = closed_form.distances(starts, 2.0, LIBRARY.end_points_V, points)
    motion = torch.tensor(np.column_stack([starts[:, 1, 0], starts[:, 2]])).float()
    with torch.no_grad():
        predicted_m = network.squared_distances(torch.tensor(points).float(), motion, network.directions).abs().sqrt()
    errors_m = np.abs(predicted_m.numpy() - true_m)[true_m < 0.7]
    assert np.median(errors_m) < 0.02
    assert np.percentile(errors_m, 99) < 0.12


@given(rngs)
def test_every_plan_ends_at_rest_within_its_reach(rng):
    points = rng.uniform(-6, 6, (rng.integers(0, 300), 3))
    radius_m = rng.uniform(5, 8)
    quintic = plan(points, (rng.uniform(0, 4.4), 0, 0), rng.normal(0, 2, 3), rng.normal(0, 9, 3), radius_m)
    position, velocity, acceleration, _ = quintic.sample(quintic.duration_s)
    np.testing.assert_allclose([velocity, acceleration], 0, atol=2e-3)
    assert np.linalg.norm(position) <= radius_m + 1e-3


def test_in_open_air_it_heads_exactly_for_the_goal_and_ends_on_a_near_one():
    assert path_of(plan([], goal=(30, 4, 1)))[-1] == pytest.approx(5 * np.array([30, 4, 1]) / 917**0.5, abs=1e-3)
    assert path_of(plan([], velocity=(2, 0, 0), goal=(2, 0.5, 0)))[-1] == pytest.approx([2, 0.5, 0], abs=1e-3)
    assert np.isfinite(plan([], velocity=(0, 0, 0), goal=(0, 0, 0)).coefficients).all()


def test_it_swerves_round_a_trunk_and_slows_before_a_wall():
    trunk = [(3.5, y, z) for y in (-0.2, 0, 0.2) for z in np.arange(-4, 4, 0.2)]
    wall = [(2.6, y, z) for y in np.arange(-5, 5, 0.2) for z in np.arange(-4, 4, 0.2)]
    for points, min_m, max_m in ((trunk, 4.9, 5.1), (wall, 1, 3.1)):
        path = path_of(plan(points))
        assert np.linalg.norm(path[:, None] - np.array(points), axis=2).min() > 0.3
        assert min_m < np.linalg.norm(path[-1]) < max_m


@given(rngs)
def test_thinning_leaves_a_point_close_to_each_that_matters(rng):
    local_map, walls = map_of(rng.uniform((0, -1, -0.5), (5, 1, 0.5), (3000, 3))), rng.uniform(2, 2.5, (9, 3))
    points = np.vstack([local_map.points_near(np.zeros(3), 9), walls * (1, 1, 0)])
    R_WV = velocity_frame(np.array([4.0, 0.0, 0.0]), 0.0)
    kept = field_points(local_map.blocks, walls * (1, 1, 0), R_WV, np.zeros(3), 5.0)
    gaps_m = np.linalg.norm(points[:, None] - kept, axis=2).min(axis=1)
    assert len(kept) < 0.6 * len(points)
    assert gaps_m.max() < 0.49 and gaps_m[np.linalg.norm(points, axis=1) < 1.5].max() < 0.21


@given(rngs)
def test_the_field_is_shown_the_fan_ahead_and_nothing_else(rng):
    local_map, origin = map_of(rng.uniform(-9, 9, (3000, 3))), rng.uniform(-2, 2, 3)
    R_WV = velocity_frame(rng.normal(0, 3, 3), 0.0)
    x, y, z = (points := (local_map.points_near(origin, 6.0) - origin) @ R_WV).T
    fan = points[(np.abs(y) <= x + 1.2) & (np.abs(z) <= 0.6 * x + 1.2) & (x >= -0.5)]
    kept = field_points(local_map.blocks, np.empty((0, 3)), R_WV, origin, 5.0)
    gaps_m = np.linalg.norm(fan[:, None] - kept, axis=2)
    assert gaps_m.min(axis=0).max() < 1e-4 and gaps_m.min(axis=1).max() < 0.49


def test_reach_grows_only_above_the_papers_speed():
    assert [round(reach.grown_for(LIBRARY, speed).radius_m, 1) for speed in (1, 4, 7)] == [5, 5, 8]


def test_the_shipped_file_is_small_and_needs_only_torch(tmp_path):
    assert (SHIPPED_POLICIES["neural-primitive"]).stat().st_size < 1.5 * 2**20
    assert shipped("neural-primitive").metadata.provenance["finished"]
    program = f"""
import sys, torch
policy = torch.jit.load({str(SHIPPED_POLICIES["neural-primitive"])!r})
assert policy(torch.zeros(0, 3), torch.tensor([4.0, 0, 0, 0, 0, 0, 30, 0, 0, 5, 2, 0]))[9] == 2
assert not any(name.startswith("nprim") for name in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)

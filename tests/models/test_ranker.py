"""The default policy: its primitives, its geometry, and what the shipped weights do."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

from nprim_models.core.frames import velocity_frame
from nprim_models.planners.point_selection import points_ahead
from nprim_models.policies.ranker import layout
from nprim_models.policies.ranker.choice import NO_TRACK_ROWS
from nprim_models.policies.ranker.features import features_of, view_of
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_models.primitives import reach
from nprim_models.primitives.library import Library
from nprim_models.primitives.velocity_changes import (
    LATTICE,
    MIRRORED,
    SEEN,
    STATE_SIZE,
    TOP_SPEED,
    output_of,
    situation_of,
)
from nprim_models.trajectory import Quintic
from rigs import map_of, rngs, shipped

TRUNK = [(4.0, y, z) for y in (-0.2, 0, 0.2) for z in np.arange(-4, 4, 0.1)]


def state_of(velocity=(4, 0, 0), acceleration=(0, 0, 0), goal=(30, 0, 0), size=1.0, spare_m=0.0, seen_m=99.0):
    scales = 5 * size, 2 * size, spare_m, size, 0.05, 0.33
    return np.float32([*velocity, *acceleration, *goal, *scales, *np.broadcast_to(seen_m, STATE_SIZE - SEEN)])


def quintic_of(output, state):
    return Quintic(
        np.array([*output[:9].reshape(3, 3), state[3:6] / 2, state[:3], np.zeros(3)], float), float(output[9])
    )


def plan(points, tracks=NO_TRACK_ROWS, **state):
    state = state_of(**state)
    return quintic_of(shipped("neural-primitive").infer(np.float32(points).reshape(-1, 3), state, tracks), state)


def end_of(quintic):
    return quintic.sample(quintic.duration_s)


def path_of(quintic, to_s=None):
    return quintic.positions(np.linspace(0, to_s or quintic.duration_s, 200))


@given(rngs)
def test_a_primitive_ends_at_its_speed_with_no_acceleration(rng):
    state, row = state_of((rng.uniform(0, 4), 0, 0), rng.normal(0, 2, 3), size=rng.uniform(1, 3)), rng.choice(LATTICE)
    _, velocity, acceleration, _ = end_of(quintic_of(output_of(situation_of(state), row), state))
    assert np.linalg.norm(velocity) == pytest.approx(row[2] * TOP_SPEED, abs=1e-4)
    np.testing.assert_allclose(acceleration, 0, atol=1e-4)


@given(rngs)
def test_a_segments_slack_is_its_true_clearance_less_the_required_one(rng):
    state, row = state_of(acceleration=rng.normal(0, 1, 3)), rng.integers(len(LATTICE))
    situation = situation_of(state)
    quintic = quintic_of(output_of(situation, LATTICE[row]), state)
    point = np.float32(quintic.sample(rng.uniform(0.1, 0.7))[0] + rng.uniform(-0.3, 0.3, 3))
    squashed = features_of(view_of(point[None], state, NO_TRACK_ROWS), LATTICE)[row, :4].min()
    true_m = np.linalg.norm(path_of(quintic, 0.8) - point, axis=1).min()
    # A chord cuts the bend of a sharp primitive, and an acceleration adds to what is required.
    assert layout.SLACK_SCALE_M * squashed / (1 - abs(squashed)) == pytest.approx(
        true_m - situation.required_m, abs=0.08
    )


@given(rngs)
def test_a_mirrored_scene_gives_the_mirrored_primitives_the_same_clearances(rng):
    points, pull = np.float32(rng.uniform((0, -4, -2), (8, 4, 2), (60, 3))), rng.normal(0, 2, 3)
    one, other = (
        features_of(view_of(points * flip, state_of(acceleration=pull * flip), NO_TRACK_ROWS), LATTICE)
        for flip in np.float32([[1, 1, 1], [1, -1, 1]])
    )
    np.testing.assert_allclose(one[:, : layout.BESIDE], other[MIRRORED, : layout.BESIDE], atol=2e-3)


def test_in_open_air_it_cruises_toward_the_goal_and_stops_on_a_near_one():
    _, velocity, *_ = end_of(plan([], goal=(30, 4, 0)))
    assert np.linalg.norm(velocity) > 3.9 and 0.03 < velocity[1] / velocity[0] < 0.2 and abs(velocity[2]) < 0.15
    position, velocity, *_ = end_of(plan([], velocity=(2, 0, 0), goal=(2, 0.5, 0)))
    np.testing.assert_allclose([position, velocity], [[2, 0.5, 0], [0, 0, 0]], atol=1e-3)
    assert np.isfinite(plan([], velocity=(0, 0, 0), goal=(0, 0, 0)).coefficients).all()


def test_its_end_state_follows_the_goal_continuously():
    bearings = {round(end_of(plan([], goal=(30, y, 0)))[1, 1], 5) for y in np.linspace(0, 1, 9)}
    assert len(bearings) == 9


def test_it_does_not_stop_on_a_goal_through_a_trunk():
    trunk = np.subtract(TRUNK, (2.5, 0, 0))
    assert np.linalg.norm(end_of(plan(trunk, velocity=(1, 0, 0), goal=(3, 0, 0)))[0] - (3, 0, 0)) > 0.5


def test_it_swerves_round_a_trunk_and_wider_with_a_larger_aircraft():
    small, large = (path_of(plan(np.subtract(TRUNK, (1, 0, 0)), spare_m=spare_m)) for spare_m in (0.0, 0.25))
    small_m, large_m = (np.hypot(path[:, 0] - 3, np.abs(path[:, 1]) - 0.2).min() for path in (small, large))
    assert 0.2 < small_m < large_m - 0.1


def test_it_slows_before_a_wall():
    wall = [(3.0, y, z) for y in np.arange(-5, 5, 0.15) for z in np.arange(-3, 3, 0.15)]
    assert end_of(plan(wall))[1, 0] < 2.5


@pytest.mark.parametrize("side", [1, -1])
def test_it_turns_toward_the_space_that_it_has_seen(side):
    seen_m = np.tile(np.where(side * np.linspace(-1, 1, 25) > 0.1, 3.0, 1.2), 5)
    assert side * end_of(plan([], seen_m=seen_m))[1, 1] > 0.3


def test_it_gives_way_to_a_tracked_person_who_will_cross():
    person = np.float32([[1, 4.0, 1.5, 0, 0, -1.5, 0, 0.25, 0.9]])
    gaps_m = []
    for tracks in (NO_TRACK_ROWS, person):
        quintic = plan([], tracks)
        times_s = np.linspace(0, 1.5, 50)
        beyond_s = np.maximum(times_s - quintic.duration_s, 0)[:, None]
        path = quintic.positions(np.minimum(times_s, quintic.duration_s)) + beyond_s * end_of(quintic)[1]
        gaps_m.append(np.linalg.norm(path - person[0, 1:4] - times_s[:, None] * person[0, 4:7], axis=1).min())
    assert gaps_m[0] < 0.3 and gaps_m[1] > 0.55


@given(rngs)
def test_thinning_leaves_a_point_close_to_each_that_matters(rng):
    local_map, walls = map_of(rng.uniform((0, -1, -0.5), (5, 1, 0.5), (3000, 3))), rng.uniform(2, 2.5, (9, 3))
    points = np.vstack([local_map.points_near(np.zeros(3), 9), walls * (1, 1, 0)])
    R_WV = velocity_frame(np.array([4.0, 0.0, 0.0]), 0.0)
    kept = points_ahead(local_map.blocks, walls * (1, 1, 0), R_WV, np.zeros(3), 6.0)
    gaps_m = np.linalg.norm(points[:, None] - kept, axis=2).min(axis=1)
    assert len(kept) < 0.6 * len(points)
    assert gaps_m.max() < 0.49 and gaps_m[np.linalg.norm(points, axis=1) < 1.5].max() < 0.21


@given(rngs)
def test_the_policy_is_shown_the_fan_ahead_and_nothing_else(rng):
    local_map, origin = map_of(rng.uniform(-9, 9, (3000, 3))), rng.uniform(-2, 2, 3)
    R_WV = velocity_frame(rng.normal(0, 3, 3), 0.0)
    x, y, z = (points := (local_map.points_near(origin, 6.0) - origin) @ R_WV).T
    fan = points[(np.abs(y) <= x + 2) & (np.abs(z) <= 0.35 * x + 1.1) & (x >= -0.5)]
    kept = points_ahead(local_map.blocks, np.empty((0, 3)), R_WV, origin, 6.0)
    gaps_m = np.linalg.norm(fan[:, None] - kept, axis=2)
    assert gaps_m.min(axis=0).max() < 1e-4 and gaps_m.min(axis=1).max() < 0.49


def test_reach_grows_only_above_the_papers_speed():
    assert [round(reach.grown_for(Library(), speed).radius_m, 1) for speed in (1, 4, 7)] == [5, 5, 8]


def test_the_shipped_file_is_small_and_needs_only_torch(tmp_path):
    assert (SHIPPED_POLICIES["neural-primitive"]).stat().st_size < 1.5 * 2**20
    assert shipped("neural-primitive").metadata.provenance["finished"]
    program = f"""
import sys, torch
policy = torch.jit.load({str(SHIPPED_POLICIES["neural-primitive"])!r})
assert policy(torch.zeros(0, 3), torch.tensor([4.0, 0, 0, 0, 0, 0, 30, 0, 0, 5, 2, 0])).shape == (10,)
assert not any(name.startswith("nprim") for name in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)

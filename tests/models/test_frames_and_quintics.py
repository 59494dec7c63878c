import numpy as np
import pytest
from hypothesis import given
from scipy.spatial.transform import Rotation

from nprim_models.core.frames import velocity_frame
from nprim_models.core.geometry import attitude, matrix_of, wrap_angle, yaw_of
from nprim_models.planners.local_frame import LocalFrame
from nprim_models.planners.protocol import Briefing, Observation
from nprim_models.primitives.library import Library
from nprim_models.trajectory import coefficients_to_rest, quintic_to_rest
from rigs import BRIEFING, rngs


def assert_rotation_with_level_y(R_WV):
    np.testing.assert_allclose(R_WV.T @ R_WV, np.eye(3), atol=1e-9)
    assert np.linalg.det(R_WV) == pytest.approx(1)
    assert R_WV[2, 1] == 0


@given(rngs)
def test_frame_v_points_along_the_velocity(rng):
    velocity = rng.normal(size=3)
    velocity *= rng.uniform(0.21, 9) / np.linalg.norm(velocity)
    R_WV = velocity_frame(velocity, rng.uniform(-3, 3))
    assert_rotation_with_level_y(R_WV)
    np.testing.assert_allclose(velocity @ R_WV, [np.linalg.norm(velocity), 0, 0], atol=1e-9)
    assert R_WV[2, 2] >= 0


@pytest.mark.parametrize("velocity", [(0, 0, 0), (-0.1, 0.1, 0), (0, 0, 3), (0, 0, -3)])
def test_the_heading_settles_frame_v_at_rest_and_in_vertical_flight(velocity):
    R_WV = velocity_frame(np.array(velocity, float), np.pi / 2)
    assert_rotation_with_level_y(R_WV)
    np.testing.assert_allclose(R_WV[:, 1], [-1, 0, 0], atol=1e-9)


@given(rngs)
def test_an_attitude_gives_back_its_axis_and_yaw(rng):
    up = rng.normal(size=3) + np.array([0, 0, 3])
    up /= np.linalg.norm(up)
    yaw = rng.uniform(-np.pi, np.pi)
    q = np.array(attitude(tuple(up), yaw))
    np.testing.assert_allclose(matrix_of(q), Rotation.from_quat(q, scalar_first=True).as_matrix(), atol=1e-9)
    np.testing.assert_allclose(matrix_of(q)[:, 2], up, atol=1e-9)
    assert wrap_angle(yaw_of(q) - yaw) == pytest.approx(0, abs=1e-9)


@given(rngs)
def test_a_quintic_meets_both_ends_and_its_own_derivatives(rng):
    start, end, duration_s = 3 * rng.normal(size=(3, 3)), 5 * rng.normal(size=3), rng.uniform(0.5, 4)
    quintic = quintic_to_rest(start, end, duration_s)
    np.testing.assert_allclose(quintic.sample(0.0)[:3], start, atol=1e-9)
    np.testing.assert_allclose(quintic.sample(duration_s)[:3], [end, [0] * 3, [0] * 3], atol=1e-8)
    t, h = rng.uniform(0, duration_s), 1e-6
    slopes = (quintic.sample(t + h) - quintic.sample(t - h)) / (2 * h)
    np.testing.assert_allclose(slopes[:3], quintic.sample(t)[1:], atol=1e-4)
    np.testing.assert_allclose(quintic.positions(np.array([t]))[0], quintic.sample(t)[0])


@given(rngs)
def test_a_primitive_made_in_frame_v_starts_from_the_world_state_at_any_speed(rng):
    library, start = Library(), rng.normal(size=(3, 3)) * [[1e6], [rng.choice([0.01, 3])], [3]]
    briefing = Briefing(rng.uniform(0.5, 10), 0.15, BRIEFING.fence)
    frame = LocalFrame(Observation(0.0, start, 1.0, np.zeros(3), None), briefing, library)
    end_V = library.end_points_V[rng.integers(70)]
    quintic = frame.to_world(coefficients_to_rest(frame.start, end_V, library.duration_s), library.duration_s)
    np.testing.assert_allclose(quintic.sample(0.0)[:3], start, rtol=0, atol=1e-8)
    np.testing.assert_allclose(frame.points(quintic.sample(quintic.duration_s)[:1])[0], end_V, atol=1e-5)
    assert quintic.duration_s == pytest.approx(library.radius_m / (0.6 * briefing.speed_mps))

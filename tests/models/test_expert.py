import numpy as np
import pytest
from hypothesis import given, settings

from nprim_models.planners.fence import Fence
from nprim_models.primitives import closed_form, literal
from nprim_models.primitives.library import Expert, Library, Problem
from nprim_models.primitives.solvers import label
from nprim_models.trajectory import coefficients_to_rest
from rigs import rngs

PAPER = Expert(comfort_weight=0)
OPEN = Fence().walls(np.eye(3), np.zeros(3))


def problem(goal=(30, 0, 0), points=(), velocity=(4, 0, 0), acceleration=(0, 0, 0), walls=OPEN):
    start = np.array([(0, 0, 0), velocity, acceleration], float)
    return Problem(start, np.array(goal, float), np.array(points, np.float32).reshape(-1, 3), walls)


def trunk(x, y):
    return [(x, y, z) for z in np.arange(-3, 3, 0.1)]


def chosen_end(expert, problem):
    return expert.library.end_points_V[label(expert, problem).ranking(expert)[0]]


def test_the_lattice_is_the_authors():
    ends = Library().end_points_V
    np.testing.assert_allclose(np.linalg.norm(ends, axis=1), np.full(70, 5.0))
    assert set(np.degrees(np.arctan2(ends[:, 1], ends[:, 0])).round()) == set(range(-45, 46, 10))
    assert set(np.degrees(np.arcsin(ends[:, 2] / 5)).round()) == set(range(-30, 31, 10))


@given(rngs)
def test_osqp_finds_the_closed_form(rng):
    start = problem(velocity=(rng.uniform(0, 5), 0, 0), acceleration=rng.uniform(-3, 3, 3)).start
    end = Library().end_points_V[rng.integers(70)]
    np.testing.assert_allclose(literal.solve(Library(), start, end), coefficients_to_rest(start, end, 2.0), atol=1e-4)


@settings(max_examples=15)
@given(rngs)
def test_the_fast_expert_agrees_with_the_papers(rng):
    expert = PAPER.model_copy(update={"library": Library(max_acceleration_mps2=float(rng.choice([5.5, 12])))})
    points = [point for x, y in rng.uniform((1.5, -3), (6, 3), (3, 2)) for point in trunk(x, y)]
    walls = Fence(min=(-50, -50, -2), max=(50, 3, 50)).walls(np.eye(3), np.zeros(3))
    goal = rng.normal(size=3) * rng.choice([2, 20])  # within reach, or beyond it
    step = problem(goal, points, (rng.uniform(2, 5), 0, 0), rng.uniform(-3, 3, 3), walls)
    fast, slow = closed_form.label(expert, step), literal.label(expert, step)

    np.testing.assert_array_equal(fast.feasible, slow.feasible)
    solved = slow.feasible
    np.testing.assert_allclose(fast.cost[solved], slow.cost[solved], atol=1e-3)
    np.testing.assert_allclose(fast.clearance_m[solved], slow.clearance_m[solved], atol=1e-3)
    # A voxel stands for its points to within half its diagonal; beyond that the two must agree.
    decisive = solved & (np.abs(fast.clearance_m - expert.safe_m) > expert.voxel_m * 3**0.5 / 2)
    assert decisive.any()
    np.testing.assert_array_equal(fast.safe[decisive], slow.safe[decisive])


def test_limits_remove_the_same_primitives_from_both_solvers():
    library = Library(max_acceleration_mps2=4.5)
    fast, slow = (label(Expert(library=library, solver=solver), problem()) for solver in ("closed-form", "literal"))
    assert 0 < fast.feasible.sum() < 70
    np.testing.assert_array_equal(fast.feasible, slow.feasible)


def test_a_far_goal_is_judged_by_the_end_point():
    end = Library().end_points_V[47]
    np.testing.assert_allclose(chosen_end(PAPER, problem(goal=8 * end)), end)


def test_a_near_goal_is_judged_by_the_closest_approach():
    step = problem(velocity=(4, 0, 0))
    end = Library().end_points_V[39]
    path = np.vander([0.8], 6) @ coefficients_to_rest(step.start, end, 2.0)
    assert np.degrees(np.arctan2(path[0, 1], path[0, 0])) < 25  # the end point that faces it is another one
    np.testing.assert_allclose(chosen_end(PAPER, problem(goal=path[0])), end)


@pytest.mark.parametrize("solver", ["closed-form", "literal"])
def test_it_passes_a_trunk_on_the_nearer_side_and_gives_up_at_a_wall(solver):
    expert = Expert(solver=solver, comfort_weight=0)
    assert chosen_end(expert, problem(points=trunk(4, 0.2) + trunk(4, -0.1) + trunk(4, 0.5)))[1] < -0.5
    wall = [point for y in np.arange(-4, 4, 0.2) for point in trunk(2.5, y)]
    assert len(label(expert, problem(points=wall)).ranking(expert)) == 0


def test_the_comfort_cost_buys_clearance():
    step = problem(points=trunk(4, 0.05))
    clearances = [label(e, step).clearance_m[label(e, step).ranking(e)[0]] for e in (PAPER, Expert())]
    assert PAPER.safe_m <= clearances[0] < 0.5 < clearances[1]


def test_it_stays_inside_the_fence():
    walls = Fence(min=(-50, -50, -50), max=(50, 1, 50)).walls(np.eye(3), np.zeros(3))
    assert chosen_end(PAPER, problem(goal=(20, 20, 0), walls=walls))[1] < 1 - PAPER.safe_m

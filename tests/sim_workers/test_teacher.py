"""What the teacher knows beyond the geometry that a policy sees."""

import numpy as np
import pytest

from nprim_models.planners.fence import Fence
from nprim_models.planners.policy_inputs import SENSOR, policy_inputs
from nprim_models.primitives.velocity_changes import LATTICE, SPEED, TOP_SPEED, TURN
from nprim_sim_workers.backends.simulator import open_simulator
from nprim_sim_workers.env.episode import Episode
from nprim_sim_workers.env.flight import Setup
from nprim_sim_workers.teacher.costs import Teaching
from nprim_sim_workers.teacher.field import CELL_M, Field, read
from nprim_sim_workers.teacher.teacher import Teacher
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.scripted_movers import Mover, packed
from nprim_sim_workers.worlds.world import World
from rigs import BRIEFING, NATIVE, VEHICLE, dense

WEIGHTS = Teaching().weights
FREE_S_PER_M = 1 / TOP_SPEED + WEIGHTS.length_s


def wall(x, from_y, to_y):
    return x, (from_y + to_y) / 2, 0.1, (to_y - from_y) / 2, 0.0, 10.0


def costs_in(world):
    """The labels of the first plan, at 4 m/s toward a goal 30 m ahead."""
    course = Course(world, (0.0, 0.0, 3.0), 0.0, ((30.0, 0.0, 3.0),), 1.0, Fence(), velocity=(4.0, 0.0, 0.0))
    observation = Episode(open_simulator(NATIVE)).reset(Setup(course, SENSOR, VEHICLE, 4.0, np.random.default_rng(0)))
    inputs = policy_inputs(observation, BRIEFING)
    return Teacher(course, 0.15, VEHICLE.envelope, Teaching()).costs_s(observation, inputs), inputs


def test_its_field_has_the_true_clearance_along_a_slanting_leg():
    world, start, goal = dense(0).world, np.array([-12.0, -6.0, 2.0]), np.array([3.0, 5.0, 4.0])
    field = Field(world, Fence(), start, goal, WEIGHTS)
    places = start + np.outer(np.linspace(0, 1, 400), goal - start) + np.random.default_rng(0).uniform(-1, 1, (400, 3))
    true_m = np.array([world.clearance_m(place[None])[0] for place in places])
    read_m = np.array([read(field.clearance_m, tuple(field.in_cells(place))) for place in places])
    is_near = (true_m > 0.2) & (true_m < 1.0)
    assert is_near.sum() > 100 and np.abs(read_m - true_m)[is_near].max() < CELL_M / 2
    assert np.median(np.abs(read_m - true_m)[is_near]) < 0.01


@pytest.mark.parametrize(("columns", "length_m"), [([], 20.0), ([wall(10, -5, 5)], 2 * np.hypot(10, 5.5))])
def test_the_cost_to_go_is_that_of_the_shortest_way(columns, length_m):
    start = np.array([0.0, 0.0, 3.0])
    field = Field(World(columns=np.reshape(columns, (-1, 6))), Fence(), start, np.array([20.0, 0.0, 3.0]), WEIGHTS)
    cost_s = read(field.cost_to_go_s(0.28), tuple(field.in_cells(start)))
    assert cost_s == pytest.approx(FREE_S_PER_M * length_m, rel=0.03)


def test_in_open_air_the_best_primitive_goes_straight_on():
    best = LATTICE[costs_in(World())[0].argmin()]
    assert (best[TURN], best[SPEED]) == (0, 1)


@pytest.mark.parametrize("side", [1, -1])
def test_it_turns_for_a_gap_that_the_sensor_cannot_see(side):
    costs_s, inputs = costs_in(World(columns=np.array([wall(12, *sorted((-30 * side, 4 * side)))])))
    assert inputs.points[:, 2].max(initial=-9) < -2.5  # the floor at most
    assert side * LATTICE[costs_s.argmin(), TURN] > 0.05


@pytest.mark.parametrize("side", [1, -1])
def test_it_knows_where_a_mover_that_now_stands_will_be(side):
    path = [(0.3, 4.0, 1.5 * side, 0.0), (0.9, 4.0, 0.3 * side, 0.0)]
    costs_s, _ = costs_in(World(movers=packed([Mover(radius_m=0.3, height_m=9.0, path=path)])))
    assert side * LATTICE[costs_s.argmin(), TURN] < -0.05


def test_with_no_safe_way_out_the_primitives_still_differ_and_braking_is_best():
    costs_s, _ = costs_in(World(columns=np.array([wall(2.3, -30, 30)])))
    assert np.isfinite(costs_s).all() and costs_s.min() == 0 and np.median(costs_s) > 0.5
    assert LATTICE[costs_s.argmin(), SPEED] < 0.5

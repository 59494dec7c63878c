from functools import partial

import numpy as np
import pytest

from nprim_flight.control.braking import free_stop
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.core.airframe import level_state
from nprim_flight.navigation.navigator import BadTrajectory, Navigation, Navigator, navigate
from nprim_flight.safety.check import Check
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.straight import StraightPlanner
from nprim_models.primitives.library import Expert, Library
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic
from rigs import BRIEFING, full_guard, map_of, scan_of

STRAIGHT = StraightPlanner(BRIEFING, Library(), Sensor())
EXPERT = ExpertPlanner(BRIEFING, Expert(), Sensor())
CRUISING = np.array([[0.0, 0, 0], [4, 0, 0], [0, 0, 0]])


def at(x, yaw_rad=0.0):
    return level_state((x, 0.0, 0.0), yaw_rad)


def started(guard=None, goals=((50.0, 0.0, 0.0),), planner=STRAIGHT):
    """A navigator at 4 m/s, and the first plan that it accepted."""
    navigator = Navigator(
        Sensor(), guard, map_of(), goals, 1.0, Navigation(), TimedTrajectory(0.0, free_stop(CRUISING), 0.0)
    )
    navigator.cycle = partial(navigate, navigator, planner)
    return navigator, navigator.cycle(0.0, at(0.0), [scan_of([])])


def wall(x):
    return [(x, y, z) for y in np.arange(-5, 5, 0.1) for z in np.arange(-4, 4, 0.1)]


def test_nothing_is_planned_before_the_first_scan():
    navigator = Navigator(
        Sensor(), None, map_of(), [(9.0, 0, 0)], 1.0, Navigation(), TimedTrajectory(0.0, free_stop(CRUISING), 0.0)
    )
    assert navigator.update(0.0, at(0.0)) is None


def test_distance_triggers_a_plan_that_continues_the_old_one():
    navigator, first = started()
    assert first.start_s == 0.02
    assert navigator.cycle(0.1, at(0.49)) is None
    second = navigator.cycle(0.12, at(0.5))
    np.testing.assert_allclose(second.sample(second.start_s)[:3], first.sample(second.start_s)[:3], atol=1e-9)


def test_time_triggers_a_plan():
    navigator, first = started()
    due_s = first.start_s + 2 / 3 * first.trajectory.duration_s
    assert navigator.cycle(due_s - 0.01, at(0.0)) is None
    assert navigator.cycle(due_s + 0.01, at(0.0)) is not None


def test_a_collision_ahead_triggers_a_plan():
    navigator, _ = started(Check(BRIEFING), planner=EXPERT)
    assert navigator.cycle(0.04, at(0.1), [scan_of([(4, 3, 0)], 0.04)]) is None
    threat = [(4, y, 0) for y in (-0.4, -0.2, 0, 0.2, 0.4)]
    swerve = navigator.cycle(0.06, at(0.2), [scan_of(threat, 0.06)])
    assert not Check(BRIEFING).is_threatened(swerve.trajectory, 0.0, map_of(threat))


def test_the_check_asks_again_and_never_flies_a_rejected_plan():
    guard = Check(BRIEFING)
    navigator, _ = started(guard)
    assert navigator.cycle(0.04, at(0.1), [scan_of([(3, 0, 0)], 0.04)]) is None
    assert navigator.cycle(0.06, at(0.2)) is None
    assert (navigator.replans, guard.interventions) == (3, 2)


def test_the_full_guard_puts_its_own_plan_in_place_of_one_that_would_collide():
    navigator, _ = started(full_guard())
    timed = navigator.cycle(0.04, at(0.1), [scan_of([(3.5, 0, 0)], 0.04)])
    path = timed.trajectory.positions(np.linspace(0, timed.trajectory.duration_s, 200))
    assert path[-1, 0] > 3.5
    assert np.linalg.norm(path - (3.5, 0, 0), axis=1).min() > 0.25


def test_the_full_guard_brakes_along_the_path_when_nothing_is_safe():
    navigator, first = started(full_guard())
    stop = navigator.cycle(0.04, at(0.1), [scan_of(wall(1.75), 0.04)])
    np.testing.assert_allclose(stop.sample(0.06 + 1e-12)[:3], first.sample(0.06)[:3], atol=1e-9)
    assert 0.5 < stop.sample(9.0)[0, 0] < 1.75 - BRIEFING.radius_m


def test_goals_are_taken_in_turn_and_the_last_ends_in_a_stop():
    navigator, _ = started(goals=[(2.0, 0.0, 0.0), (4.0, 0.0, 0.0)])
    assert navigator.cycle(0.4, at(1.5)) is not None
    assert navigator.goals_left == [(4.0, 0.0, 0.0)]
    stop = navigator.cycle(0.8, at(3.2))
    assert navigator.goals_left == []
    np.testing.assert_allclose(stop.sample(stop.end_s)[1:3], 0, atol=1e-9)
    assert navigator.cycle(0.9, at(3.4)) is None


def test_a_trajectory_with_nan_is_refused():
    class Broken:
        def plan(self, observation):
            return Quintic(np.full((6, 3), np.nan), 2.0)

    with pytest.raises(BadTrajectory):
        started(planner=Broken())

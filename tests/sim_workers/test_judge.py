from dataclasses import replace

import numpy as np
import pytest

from nprim_models.planners.fence import Fence
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.judge import Judge
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.world import World
from rigs import course


def straight_states(speed_mps, duration_s):
    states = np.zeros((round(duration_s / STEP_S) + 1, 13))
    states[:, 0], states[:, 2], states[:, 3] = speed_mps * STEP_S * np.arange(len(states)), 3, speed_mps
    return states


def judged(course, states, every=50):
    judge = Judge(course, 0.15, 4.0)
    for count in range(1, len(states) + 1, every):
        if outcome := judge.update(states[:count]):
            return outcome, judge.score(states)
    return None, judge.score(states)


def test_a_perfect_flight_is_as_long_as_the_straight_line():
    outcome, score = judged(course((20, 0, 3)), straight_states(4, 10))
    assert outcome == "success"
    assert (score.length_m, score.peak_speed_mps, score.jerk_integral) == pytest.approx((20, 4, 0))
    assert score.time_s == pytest.approx(19 / 4, abs=STEP_S * 1.01)


@pytest.mark.parametrize(("offset_m", "outcome"), [(0.149, "collision"), (0.152, "success")])
def test_a_wire_is_not_stepped_over_at_any_speed(offset_m, outcome):
    wire = World(capsules=np.array([[10.26, -1, 3.001 + offset_m, 10.26, 1, 3.001 + offset_m, 0.001]]))
    for speed_mps in (4, 100):
        verdict, score = judged(course((20, 0, 3), world=wire), straight_states(speed_mps, 6))
        assert verdict == outcome
        assert score.min_clearance_m == pytest.approx(offset_m, abs=1e-3)


@pytest.mark.parametrize("every", [1, 50, 1200])
@pytest.mark.parametrize(("trunk_x", "outcome"), [(19.3, "collision"), (19.6, "success")])
def test_what_happens_first_decides_however_often_it_looks(every, trunk_x, outcome):
    trial = course((20, 0, 3), world=World(cylinders=np.array([[trunk_x, 0, 0.3, 10]])))
    states = straight_states(4, 6)
    assert judged(trial, states, every) == judged(trial, states)
    assert judged(trial, states, every)[0] == outcome


def test_goals_count_only_in_turn():
    assert judged(course((5, 0, 3), (5.5, 0, 3), (10, 0, 3)), straight_states(4, 4))[0] == "success"
    outcome, score = judged(course((10, 0, 3), (5, 0, 3)), straight_states(4, 4))
    assert outcome is None
    assert score.length_m == pytest.approx(16 + 11)


def test_leaving_the_fence():
    outcome, score = judged(course((20, 0, 3), fence=Fence(max=(8, 9, 9))), straight_states(4, 6))
    assert (outcome, score.time_s) == ("out_of_bounds", pytest.approx(2, abs=0.01))


@pytest.mark.parametrize(("speed_mps", "outcome", "time_s"), [(0.09, "stuck", 10), (0.11, "timeout", 20 + 3 * 20 / 4)])
def test_too_slow(speed_mps, outcome, time_s):
    verdict, score = judged(course((20, 0, 3)), straight_states(speed_mps, 60))
    assert (verdict, score.time_s) == (outcome, time_s)


def test_the_jerk_integral_of_a_constant_jerk():
    states = straight_states(1, 2)
    states[:, 4] = 3 * (STEP_S * np.arange(len(states))) ** 2 / 2
    assert judged(course((20, 0, 3)), states)[1].jerk_integral == pytest.approx(3**2 * 2, rel=0.01)


@pytest.mark.parametrize("every", [1, 50])
@pytest.mark.parametrize(("hover_s", "outcome"), [(12.0, "success"), (15.0, "collision")])
def test_a_hover_at_the_goal_is_judged_to_its_end_and_is_not_stuck(every, hover_s, outcome):
    states = straight_states(4, 18)
    states[:, 0] = np.minimum(states[:, 0], 5)
    late = Movers.of([Motion(True, (0.25, 0.25, 5), np.array([[0, 5, 15, 3], [15, 5, 0, 3.0]]))])
    verdict, score = judged(replace(course((5, 0, 3), world=World(movers=late)), hover_s=hover_s), states, every)
    assert (verdict, score.time_s) == (outcome, pytest.approx(min(1 + hover_s, 14.6), abs=0.011))

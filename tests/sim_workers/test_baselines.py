from dataclasses import replace

import numpy as np
import pytest

from nprim_models.baselines.settings import Super
from nprim_models.baselines.yopo.inputs import SENSOR
from nprim_models.baselines.yopo.planner import YopoPlanner
from nprim_models.planners.protocol import Briefing
from nprim_sim_workers.jobs.planner_registry import build_planner
from nprim_sim_workers.worlds.world import World
from rigs import course, dense, fly_with, shipped, trials_of, tuning_course

every_baseline = pytest.mark.parametrize("name", ["fast", "ego", "super"])


def planner_for(name, fence, **settings):
    (trial,) = trials_of(planners=[name], baselines={name: settings})
    briefing = Briefing(4.0, 0.15, fence)
    return build_planner(trial, briefing, None, None, np.random.default_rng(0)), briefing.stages


@every_baseline
def test_it_crosses_dense_trees_the_same_way_each_time_and_times_its_stages(name):
    trees = replace(dense(0), start=(-29.0, 0.0, 3.0), goals=((-8.0, 0.0, 3.0),))
    (planner, stages), (again, _) = planner_for(name, trees.fence), planner_for(name, trees.fence)
    flight = fly_with(trees, planner)
    assert flight.outcome == "success" and flight.score.time_s < 12
    assert [stage for stage, spent_s in stages.spent_s.items() if spent_s] == ["mapping", "front_end", "back_end"]
    np.testing.assert_array_equal(fly_with(trees, again).states, flight.states)


@every_baseline
def test_it_goes_round_a_trunk_dead_ahead_and_takes_goals_in_turn(name):
    route = course((12.0, 0.0, 3.0), (20.0, 4.0, 3.0), world=World(cylinders=np.array([[6.0, 0.0, 0.4, 20.0]])))
    assert fly_with(route, planner_for(name, route.fence)[0], speed_mps=4.0).outcome == "success"


def test_super_stops_short_of_a_wall_on_its_last_plan_alone():
    route = course((30.0, 0.0, 3.0), world=World(columns=np.array([[14.0, 0.0, 0.3, 40.0, 0.0, 40.0]])))
    planner, _ = planner_for("super", route.fence)
    plan = planner.plan
    planner.plan = lambda observation: plan(observation) if observation.start[0, 0] < 10.5 else None
    flight = fly_with(route, planner)
    assert flight.outcome == "stuck" and flight.states[-1, 0] > 10.5


def test_supers_other_profile_sets_its_defaults_and_flies():
    route = course((12.0, 0.0, 3.0), world=World(cylinders=np.array([[6.0, 0.0, 0.4, 20.0]])))
    settings = Super(profile="static_dense", kept_m=2)
    assert (settings.acceleration_mps2, settings.cell_m, settings.kept_m) == (15, 0.05, 2)
    eager, smooth = (
        fly_with(route, planner_for("super", route.fence, **own)[0]) for own in ({"profile": "static_dense"}, {})
    )
    assert eager.outcome == "success" and eager.score.time_s < smooth.score.time_s


@pytest.mark.parametrize(("name", "speed_mps"), [("yopo", 3.0), ("yopo", 6.0), ("yopo-full", 6.0)])
def test_the_shipped_yopo_crosses_sparse_trees_at_any_speed(name, speed_mps):
    trees = replace(tuning_course("sparse", 0), tolerance_m=4.0)
    flight = fly_with(
        trees, YopoPlanner(Briefing(speed_mps, 0.15, trees.fence), shipped(name).infer, SENSOR), speed_mps=speed_mps
    )
    assert flight.outcome == "success" and 0.8 < flight.score.peak_speed_mps / speed_mps < 1.1

"""Planners other than policies behind the guard, judged against the true world."""

from dataclasses import replace

import numpy as np
import pytest

import unruly_planners as unruly
from nprim_flight.safety.layer import SafetyLayer
from nprim_models.planners.protocol import Observation
from nprim_models.trajectory import Piecewise, quintic_to_rest
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec
from rigs import BRIEFING, VEHICLE, full_guard, map_of, resolved

AMONG_TREES = {"start": [-28, 0, 3], "goal": [-6, 0, 3]}
CRUISING = np.array([[0.0, 0, 0], [3, 0, 0], [0, 0, 0]])


class Watcher:
    """Keeps every trajectory that reaches the tracker."""

    def __init__(self):
        self.timed = []

    def see(self, time_s, scans, timed):
        self.timed += [timed] if timed else []

    def end(self, flight):
        self.flight = flight


def fly_guarded(planner, seed=0, **campaign):
    """A built-in planner by its name, or a class."""
    name, classes = (planner, {}) if isinstance(planner, str) else ("own:Planner", {"own:Planner": planner})
    campaign = {"scenario": AMONG_TREES, "worlds": "tuning"} | campaign
    asked = resolved(classes, planners=[name], guarded=[name], **campaign)
    (runner := Benchmarker(asked.trials, asked.files, classes)).load()
    runner.fly(EpisodeSpec(asked.trials[0], seed), watcher := Watcher())
    return watcher.flight, watcher.timed, asked.trials[0].course(seed)


def assert_safe(flight, trajectories, course):
    assert flight.outcome not in (Outcome.COLLISION, Outcome.OUT_OF_BOUNDS, Outcome.PLANNER_ERROR), flight.detail
    assert np.linalg.norm(flight.states[:, 3:6], axis=1).max() <= 1.02 * 4
    for before, timed in zip([None, *trajectories], trajectories, strict=False):
        times_s = np.linspace(0, timed.trajectory.duration_s, 200)
        path = timed.trajectory.positions(times_s)
        assert course.world.clearance_m(path).min() > VEHICLE.airframe.radius_m
        assert VEHICLE.envelope.allows(path[::5].copy(), times_s[5], 1.01 * 4)
        np.testing.assert_allclose(timed.sample(timed.end_s)[1:3], 0, atol=1e-6)
        if before and timed.start_s > before.start_s:
            np.testing.assert_allclose(timed.sample(timed.start_s)[:3], before.sample(timed.start_s)[:3], atol=1e-5)


@pytest.mark.parametrize(
    "planner",
    [
        *("straight", "fixed-library", "ego"),
        *(unruly.Charger, unruly.WholeWay, unruly.TooFast, unruly.ConstantVelocity, unruly.Endless, unruly.VeryShort),
        *(unruly.Jumps, unruly.PlansOnce, unruly.NeverPlans, unruly.Hovers),
    ],
)
def test_whatever_a_planner_returns_it_arrives_on_safe_trajectories(planner):
    flight, *rest = fly_guarded(planner, seed=1)
    assert_safe(flight, *rest)
    assert flight.outcome is Outcome.SUCCESS
    if planner in (unruly.Jumps, unruly.NeverPlans, unruly.VeryShort):
        assert flight.interventions == flight.replans
    elif planner not in ("fixed-library", "ego"):  # these two see the trees
        assert 0 < flight.interventions < flight.replans


@pytest.mark.parametrize("seed", range(8))
def test_random_polynomials_never_reach_the_tracker_unchecked(seed):
    flight, *rest = fly_guarded(type("Random", (unruly.Random,), {"seed": seed}), seed)
    assert_safe(flight, *rest)
    assert flight.interventions < flight.replans  # some were flown, so the check above is not only of fallbacks


@pytest.mark.parametrize("planner", [unruly.ConstantVelocity, unruly.TooFast, unruly.Endless, unruly.PlansOnce])
def test_in_the_open_a_line_is_flown_at_the_limit_with_nothing_replaced(planner):
    flight, _, _ = fly_guarded(planner, scenario=AMONG_TREES | {"forest": {"cylinders": 0, "rings": 0}})
    assert flight.outcome is Outcome.SUCCESS and flight.score.time_s < 22 / 4 + 1.5 and flight.interventions <= 1


def test_a_planner_that_ignores_the_waypoints_is_led_out_of_dead_ends():
    flight, *rest = fly_guarded(unruly.KeepsItsFirstGoal, scenarios=["trap"], scenario={})
    assert_safe(flight, *rest)
    assert flight.outcome is Outcome.SUCCESS


def test_nan_anywhere_in_a_plan_is_the_planners_error():
    flight, trajectories, _ = fly_guarded(unruly.NanInTheMiddle)
    assert flight.outcome is Outcome.PLANNER_ERROR and "NaN" in flight.detail and not trajectories


def test_the_check_rejects_a_chargers_plans_and_puts_nothing_in_their_place():
    flight, _, _ = fly_guarded(unruly.ConstantVelocity, seed=1, guard="check")
    assert flight.outcome is not Outcome.SUCCESS and flight.interventions > 0


def limited(plan):
    class Fixed:
        sensor = None

        def plan(self, observation):
            return plan

    planner = SafetyLayer("full", BRIEFING, VEHICLE.envelope, is_policy=False).limit(Fixed())
    return planner.plan(Observation(0.0, CRUISING, 0.0, np.array([30.0, 0, 0]), map_of([])))


def test_a_sound_plan_is_flown_as_it_was_planned():
    plan = quintic_to_rest(CRUISING, np.array([4.0, 1, 0]), 2.0)
    np.testing.assert_array_equal(limited(plan).coefficients, plan.coefficients)
    times_s = np.linspace(0, 2, 50)
    np.testing.assert_allclose(limited(Piecewise.like(plan)).positions(times_s), plan.positions(times_s), atol=1e-6)


def test_a_plan_that_stands_still_brakes():
    stop = limited(Piecewise.standing(CRUISING[0]))
    np.testing.assert_allclose(stop.sample(stop.duration_s)[:3], [[0.9, 0, 0], [0, 0, 0], [0, 0, 0]], atol=0.1)


def test_nothing_hides_between_the_samples_of_a_long_plan():
    """Its 41 samples lie on a straight line, and between two of them it swings through a post."""
    states = np.array([[(k / 2, 0.6 * (k == 3), 0), (0.5, 0, 0), (0, 0, 0)] for k in range(81)], float)
    plan, post = Piecewise.through(states, np.arange(81.0)), [(1.5, 0.6, z) for z in np.arange(-1, 1, 0.05)]
    observation = Observation(0.0, states[0], 0.0, np.array([30.0, 0, 0]), map_of([]))
    for points, is_flown in (([], True), (post, False)):
        surroundings = map_of(points)
        flown = full_guard().review(plan, replace(observation, surroundings=surroundings), surroundings)
        assert (flown is not None and flown.whole is plan) == is_flown

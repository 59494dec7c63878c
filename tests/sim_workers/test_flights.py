"""Whole flights in the native simulator, on tuning worlds."""

import io
from collections import Counter

import h5py
import numpy as np
import pytest

from nprim_flight.safety.check import Check
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.errors import NoWayForward
from nprim_models.planners.expert import ExpertPlanner
from nprim_models.planners.fixed_library import FixedLibraryPlanner
from nprim_models.planners.protocol import Briefing
from nprim_models.planners.straight import StraightPlanner
from nprim_models.policies.planners import Npe2ePlanner
from nprim_models.policies.torchscript import one_thread
from nprim_models.primitives import closed_form
from nprim_models.primitives.library import Expert, Library, Problem
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.collection import Collection
from nprim_sim_workers.jobs.collector import Collector
from nprim_sim_workers.jobs.tasks import Tasks
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.world import World
from rigs import BRIEFING, VEHICLE, course, dense, fly_default, fly_with, full_guard, shipped, tuning_course

STRAIGHT = SpeedLimited(StraightPlanner(BRIEFING, Library(), Sensor()), 4.0, VEHICLE.envelope)
DENSE_BRIEFING = Briefing(4.0, 0.15, dense(0).fence)


def test_the_expert_crosses_dense_forests_and_straight_does_not():
    flights = [fly_with(dense(seed)) for seed in range(20)]
    assert {flight.outcome for flight in flights} == {"success"}
    assert np.mean([flight.score.length_m for flight in flights]) < 65.5
    assert np.mean([flight.score.time_s for flight in flights]) < 18
    assert {fly_with(dense(seed), STRAIGHT).outcome for seed in range(20)} == {"collision"}


@one_thread()
def test_the_papers_network_crosses_dense_forests_behind_the_check():
    """The manual has it at about 97 % with the check and 85 % with none, and the bound lies between the two."""
    planner = Npe2ePlanner(DENSE_BRIEFING, shipped("npe2enet"), Sensor(), np.random.default_rng(0))
    planner = SpeedLimited(planner, 4.0, VEHICLE.envelope)
    outcomes = Counter(fly_with(dense(seed), planner, Check(DENSE_BRIEFING)).outcome for seed in range(60))
    assert outcomes["success"] >= 57 and not outcomes["planner_error"]


def test_the_default_policy_crosses_dense_forests_with_no_guard():
    flights = [fly_default(dense(seed), guarded=False) for seed in range(15)]
    assert {flight.outcome for flight in flights} == {"success"}
    assert np.median([flight.score.length_m for flight in flights]) < 65.0


@pytest.mark.parametrize("scenario", ["trap", "wires", "rooms"])
def test_the_default_policy_gets_through_the_other_scenarios(scenario):
    assert {fly_default(tuning_course(scenario, seed)).outcome for seed in range(4)} == {"success"}


@pytest.mark.parametrize("speed_mps", [1.0, 7.0])
def test_one_policy_serves_every_speed(speed_mps):
    flight = fly_default(dense(0), speed_mps)
    assert flight.outcome == "success"
    assert 0.8 * speed_mps < 64 / flight.score.time_s < flight.score.peak_speed_mps < 1.02 * speed_mps


def test_a_fixed_library_makes_the_acceleration_jump_and_ours_does_not():
    assert fly_with(dense(0), FixedLibraryPlanner(DENSE_BRIEFING, Expert(), Sensor())).acceleration_jump_mps2 > 2
    assert fly_default(dense(0)).acceleration_jump_mps2 < 1e-6


def test_the_full_guard_takes_even_a_blind_planner_through_the_forest():
    for seed in range(5):
        guard = full_guard(DENSE_BRIEFING)
        assert fly_with(dense(seed), STRAIGHT, guard).outcome == "success"
        assert guard.interventions > 0


@pytest.mark.parametrize("speed_mps", [0.5, 2.0, 4.0, 6.0])
def test_the_speed_limit_is_reached_and_kept(speed_mps):
    flight = fly_with(course((30.0, 0.0, 3.0)), speed_mps=speed_mps)
    assert flight.outcome == "success"
    assert 0.95 * speed_mps < flight.score.peak_speed_mps < 1.02 * speed_mps


def test_the_reference_has_no_jump_in_acceleration():
    acceleration = np.diff(fly_with(dense(0)).references_W, n=2, axis=0) / STEP_S**2
    assert np.abs(acceleration).max() > 2
    assert np.abs(np.diff(acceleration, axis=0)).max() < 0.4


def test_several_goals_are_visited_in_turn():
    goals = ((15.0, 0.0, 3.0), (15.0, 15.0, 5.0), (0.0, 5.0, 2.0))
    flight = fly_with(course(*goals))
    assert flight.outcome == "success"
    arrivals = [np.flatnonzero(np.linalg.norm(flight.states[:, :3] - goal, axis=1) <= 1)[0] for goal in goals]
    assert arrivals == sorted(arrivals)


def test_with_the_goal_behind_it_looks_before_it_moves():
    flight = fly_with(course((-10.0, 0.0, 3.0), world=World(cylinders=np.array([[-3.0, 0, 0.4, 10]]))))
    assert flight.outcome == "success"
    first_moving = flight.states[np.linalg.norm(flight.states[:, 3:6], axis=1) > 0.1][0]
    assert abs(first_moving[9]) > np.sin(np.radians(150) / 2)


def test_perfect_tracking_has_no_error_even_in_a_gale():
    vehicle = Vehicle(conditions=Conditions(wind_mps=(0, 15, 0)))
    perfect = fly_with(course((20.0, 5.0, 3.0)), simulation=Simulation(perfect_tracking=True), vehicle=vehicle)
    assert perfect.tracking_rms_m < 1e-3
    assert fly_with(course((20.0, 5.0, 3.0)), vehicle=vehicle).tracking_rms_m > 0.1


def test_noise_has_its_stated_size():
    conditions = Conditions(wind_mps=(3, 0, 0), gust_mps=2, range_noise_m=0.05, position_noise_m=0.1)
    disturbances = Disturbances(conditions, np.random.default_rng(0))
    winds = np.array([disturbances.wind(1.0) for _ in range(20_000)])
    np.testing.assert_allclose([winds.mean(axis=0), winds.std(axis=0)], [[3, 0, 0], [2, 2, 2]], atol=0.1)
    assert disturbances.measure(np.full(20_000, 4.0)).std() == pytest.approx(0.05, rel=0.03)
    spread = np.std([disturbances.estimate(np.zeros(13), 0.0) for _ in range(5000)], axis=0)
    np.testing.assert_allclose(spread, [0.1] * 3 + [0] * 10, atol=0.005)


@pytest.mark.parametrize(
    ("error", "outcome"), [(ZeroDivisionError("oops"), "planner_error"), (NoWayForward("oops"), "stuck")]
)
def test_a_planner_that_raises_ends_its_flight_with_the_cause(error, outcome):
    class Failing(StraightPlanner):
        def plan(self, observation):
            if observation.time_s > 1:
                raise error
            return super().plan(observation)

    flight = fly_with(course((20.0, 0.0, 3.0)), Failing(BRIEFING, Library(), Sensor()))
    assert (flight.outcome, flight.detail[-4:]) == (outcome, "oops")
    assert 1 <= flight.score.time_s < 1.5


def test_a_shard_holds_only_successful_tasks_and_labels_that_follow_from_its_inputs():
    collection = Collection(pilot="expert", tasks=Tasks(per_map=12))
    shard = Collector(collection).run(2)
    assert "success" in shard.outcomes and len(set(shard.outcomes)) > 1
    with h5py.File(io.BytesIO(shard.content)) as file:
        data = {name: file[name][:] for name in [*file.keys() - {"labels"}, "labels/choice", "labels/clearance_m"]}
    assert set(data["episode"]) == {24 + task for task, outcome in enumerate(shard.outcomes) if outcome == "success"}
    assert len(data["step"]) == shard.samples
    assert data["point_count"].max() == 1024

    same_flight = np.diff(data["episode"]) == 0
    assert 0.2 <= np.median(np.linalg.norm(np.diff(data["position_W"], axis=0), axis=1)[same_flight]) < 0.36
    assert data["goal_distance_m"][np.append(~same_flight, True)].max() < 1.5

    ends = np.einsum("p,npa->na", np.vander([2.0], 6)[0], data["coefficients"])
    np.testing.assert_allclose(ends, Library().end_points_V[data["labels/choice"]], atol=1e-3)
    for i, points in enumerate(np.split(data["points"], np.cumsum(data["point_count"])[:-1])):
        start = np.array([np.zeros(3), data["velocity"][i], data["acceleration"][i]])
        problem = Problem(start, np.ones(3), points.astype(np.float32), np.empty((0, 4)))
        from_points = closed_form.label(collection.expert, problem).clearance_m
        assert (from_points > data["labels/clearance_m"][i] - 0.005).all()  # the fence can only lower a label
        assert from_points[data["labels/choice"][i]] > collection.expert.safe_m - 0.005


def test_the_literal_expert_flies():
    planner = ExpertPlanner(BRIEFING, Expert(solver="literal"), Sensor())
    flight = fly_with(course((8.0, 0.0, 3.0), world=World(cylinders=np.array([[4.0, 0, 0.3, 10]]))), planner)
    assert flight.outcome == "success"


def test_an_aircraft_that_drifts_stops_where_it_believes_the_goal_to_be():
    flight = fly_with(course((8.0, 0.0, 3.0), tolerance_m=0.3), vehicle=Vehicle(conditions=Conditions(drift_mps=0.4)))
    assert (flight.outcome, "by its own estimate" in flight.detail) == ("stuck", True)
    assert np.linalg.norm(flight.states[-1, :3] - flight.references_W[-1]) == pytest.approx(
        0.4 * flight.score.time_s, rel=0.2
    )

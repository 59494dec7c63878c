"""The full guard among movers: its manoeuvres, its judgement of risk, and whole flights."""

import math
from dataclasses import replace

import numpy as np
import pytest

import nprim
from bench_top import HEAVY_AIRCRAFT, BenchTop, heavy_in_wind, mission_to
from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.log import records
from nprim_flight.mapping.local_map import LocalMap
from nprim_flight.onboard.phases import Phase
from nprim_flight.safety.avoidance.manoeuvres import STEP_S, STEPS, Agility, as_trajectory
from nprim_flight.safety.avoidance.phantoms import Phantoms
from nprim_flight.safety.avoidance.prediction import Predictor
from nprim_flight.safety.avoidance.risk import path_risk_s
from nprim_flight.safety.avoidance.search import Task, lattice, rank
from nprim_flight.safety.full_guard import AMONG_MOVERS
from nprim_models.planners.tracks import NO_TRACKS, Tracks
from nprim_sim_workers.core.time_step import STEP_S as SIMULATION_STEP_S
from nprim_sim_workers.worlds.movers import Motion, Movers
from nprim_sim_workers.worlds.world import World
from rigs import map_of

LIMITS = Agility(5.0, 8.0, 2.5, 40.0, 0.05)
TIMES_S = STEP_S * np.arange(STEPS + 1)
NO_FENCE = np.array([[-99.0] * 3, [99.0] * 3])


def people(places, velocities, time_s=0.0):
    count = len(places)
    sizes = np.repeat([[0.3], [0.9], [0.05], [0.3], [time_s]], count, axis=1)
    return Tracks(time_s, np.arange(count), np.array(places, float), np.array(velocities, float), *sizes)


def risk_s(tracks, velocity, start=(0.0, 0.0, 0.0), predictor=None):
    prediction = (predictor or Predictor()).predict(tracks, tracks.time_s, np.array(start), 5.0, 0.25)
    return path_risk_s(prediction, start + np.outer(TIMES_S, velocity))


@pytest.mark.parametrize("seed", range(5))
def test_a_manoeuvre_is_smooth_keeps_its_limits_and_survives_the_log(seed):
    rng, flown = np.random.default_rng(seed), 0
    for _ in range(20):
        start, row = rng.uniform(-2.5, 2.5, (3, 3)) * (1, 1, 0.3), rng.uniform(-3, 3, 7) * (1, 1, 0.3, 1, 1, 0.3, 1)
        whole = as_trajectory(start, row, LIMITS)
        if math.isnan(whole.duration_s):
            continue
        times_s, flown = np.arange(0, whole.duration_s, 0.004), flown + 1
        motion = np.array([whole.sample(time_s) for time_s in times_s])
        assert motion[0, :3] == pytest.approx(start) and motion[-1, 1] == pytest.approx(row[3:6])
        assert np.abs(np.diff(motion[:, :3], axis=0) - 0.004 * motion[:-1, 1:]).max() < 0.004 * 2 * LIMITS.jerk_mps3
        assert np.abs(np.diff(motion[:, 0], axis=0) - 0.004 * motion[:-1, 1]).max() < 1e-4
        peaks = np.linalg.norm(motion[:, 1:], axis=2).max(axis=0)
        assert (peaks < 1.03 * np.array([LIMITS.speed_mps, LIMITS.level_mps2, LIMITS.jerk_mps3])).all()
        braked = BrakingTrajectory(whole, 0.2)
        assert (records.trajectory_from(records._trajectory_fields(braked)).sample(0.4) == braked.sample(0.4)).all()
    assert flown > 15


def test_a_path_is_judged_by_where_a_person_will_be_and_not_where_they_are():
    ahead = (3.0, 0.0, 0.0)
    leaving, coming = people([(3, 0, 0)], [(0, 2, 0)]), people([(3, -2, 0)], [(0, 2, 0)])
    assert risk_s(coming, ahead) > 4 * risk_s(leaving, ahead) and risk_s(NO_TRACKS, ahead) == 0
    assert risk_s(coming, ahead, start=(0.0, 0.0, 5.0)) < 0.01


def test_a_mover_is_not_stepped_over_between_two_samples():
    risks_s = [risk_s(people([(x, 0, 0)], [(-10, 0, 0)]), (5.0, 0.0, 0.0)) for x in np.linspace(6.05, 7.45, 9)]
    assert min(risks_s) > 0.7 * max(risks_s) > 10


def test_room_is_left_for_a_person_who_stops_and_for_one_who_speeds_up():
    def stopped(tracks):
        prediction = Predictor().predict(tracks, 0.0, np.zeros(3), 5.0, 0.25)
        return prediction.centres[:, 5]

    assert stopped(people([(3, 0, 0)], [(0, 2, 0)])) == pytest.approx(np.array([(3, 1, 0), (3, 0, 0)]))
    predictor = Predictor()
    for time_s in np.arange(0, 1.01, 0.1):
        gaining = people([(3, -2.4, 0)], [(0, 1.5 * time_s, 0)], time_s)
        with_history = risk_s(gaining, (3.0, 0.0, 0.0), predictor=predictor)
    assert with_history > 3 * risk_s(gaining, (3.0, 0.0, 0.0))


@pytest.mark.parametrize("seed", range(5))
def test_branch_and_bound_finds_what_a_full_search_does(seed):
    rng = np.random.default_rng(seed)
    tracks = people(rng.uniform((1, -4, 0), (8, 4, 0), (10, 3)), rng.uniform(-2, 2, (10, 3)) * (1, 1, 0))
    space = map_of(rng.uniform((1, -3, -0.3), (5.5, 3, 0.3), (8, 3))).space(NO_FENCE)
    task = Task(np.array([(0, 0, 0), (3, 0, 0), (0, 0, 0.0)]), (30.0, 0.0, 0.0), 4.9)
    problem = Predictor().predict(tracks, 0.0, task.start[0], 5.0, 0.25), space, task, LIMITS
    pruned_s, full_s = (rank(*problem, lattice(task, 0.0, np.empty((0, 7))), math.inf, s) for s in (0.1, math.inf))
    is_near = full_s < full_s.min() + 0.1
    assert pruned_s[is_near] == pytest.approx(full_s[is_near]) and np.isinf(pruned_s).sum() > len(full_s) / 2


def field_flight(tmp_path, path, goal_m=20.0, hover_s=0.0, others="", **options):
    (tmp_path / "person.toml").write_text(
        f"start = [0, 0, 1.3]\ngoal = [{goal_m}, 0, 1.3]\nhover_s = {hover_s}\ntolerance_m = 0.3\n"
        "forest = { cylinders = 0, rings = 0 }\nfence = { min = [-9, -9, 0], max = [30, 9, 1.9] }\n"
        f"[[movers]]\nradius_m = 0.25\nheight_m = 1.8\npath = {path}\n{others}"
    )
    return nprim.fly(scenario=tmp_path / "person.toml", preset="field", worlds="tuning", **options)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ([[0.6, 10, -4.2, 0], [6.6, 10, 4.2, 0]], {}),
        ([[0, 15, 0, 0], [8, 3.8, 0, 0]], {}),
        ([[0.6, 10, -4.2, 0], [3.6, 10, 0, 0]], {}),
        ([[2, 2, 6, 0], [10, 2, -6, 0]], {"goal_m": 2.0, "hover_s": 6.0}),
        ([[4, -6, 0, 0], [14, 8, 0, 0]], {"goal_m": 2.0, "hover_s": 9.0}),
    ],
    ids=["crossing", "head-on", "stopping", "at-a-hover", "from-behind"],
)
def test_it_keeps_well_clear_of_a_person_whom_it_would_hit_or_graze_without_tracks(
    tmp_path, monkeypatch, path, options
):
    flight = field_flight(tmp_path, path, **options)
    assert flight.outcome == "success" and flight.measures["mover_clearance_m"] > 0.3 + 0.6
    assert flight.measures["peak_speed_mps"] < 1.02 * 4
    monkeypatch.setattr(LocalMap, "tracks", NO_TRACKS)
    assert field_flight(tmp_path, path, **options).measures["mover_clearance_m"] < 0.3 + 0.25


TRUNK_AND_PASSER = """
[[movers]]  # one that never moves is a trunk to the lidar
radius_m = 0.4
height_m = 5
path = [[0, 12, 1.2, 0]]
[[movers]]
radius_m = 0.25
height_m = 1.8
path = [[0, 7, 5, 0], [10, -5, 5, 0]]
"""


def test_where_people_are_about_it_misses_one_who_steps_out_from_behind_a_trunk(tmp_path, monkeypatch):
    def clearances_m():
        for steps_out_s in 3.5, 3.6, 3.7:
            path = [[steps_out_s, 12.7, 1.27, 0], [steps_out_s + 4, 12.7, -6, 0]]
            yield field_flight(tmp_path, path, 16.0, others=TRUNK_AND_PASSER).measures["mover_clearance_m"]

    assert min(clearances_m()) > 0.3 + 0.5
    monkeypatch.setattr(Phantoms, "update", lambda *_: None)
    assert min(clearances_m()) < 0.3 + 0.2


def test_a_phantom_costs_only_where_the_aircraft_could_not_stop_for_it():
    def phantom_risk_s(speed_mps, *places):
        prediction = Predictor().predict(NO_TRACKS, 0.0, np.zeros(3), 5.0, 0.25, np.array(places, float))
        return path_risk_s(prediction, np.outer(TIMES_S, (speed_mps, 0, 0)))

    assert phantom_risk_s(4, (3, 1)) > 5 * phantom_risk_s(2, (3, 1)) > 0
    assert phantom_risk_s(0.9, (1, 0.6)) == phantom_risk_s(4, (3, 4)) == phantom_risk_s(4, (-0.5, 0.6)) == 0
    assert phantom_risk_s(4, (3, 1), (3, -1)) == phantom_risk_s(4, (3, 1))


def test_the_flight_program_stays_in_charge_at_its_goal_until_a_person_has_passed():
    goals = [{"east_m": 6, "north_m": 0, "up_m": 1.4}]
    mission = mission_to(goals=goals, take_off_m=1.4, aircraft=HEAVY_AIRCRAFT, finish="hold")

    def flown(world):
        bench, notices = BenchTop(mission, world, vehicle=heavy_in_wind(0, 0)).start(), set()
        bench.run(40, until=lambda: notices.add(bench.report.notice) or bench.supervisor.phase > Phase.NAVIGATING)
        return bench, len(bench.states) * SIMULATION_STEP_S, notices

    _, arrival_s, notices = flown(World())
    assert AMONG_MOVERS not in notices
    path = np.array([[arrival_s - 4, 6, 6, 0.9], [arrival_s + 6, 6, -6, 0.9]])
    person = Movers.of([Motion(True, (0.25, 0.25, 0.9), path)])
    bench, handed_over_s, notices = flown(replace(World(), movers=person))
    assert AMONG_MOVERS in notices and handed_over_s > arrival_s + 1.5 and bench.finish() is None
    positions = np.array(bench.states)[::10, :3].copy()
    assert person.clearance_m(positions, 10 * SIMULATION_STEP_S * np.arange(len(positions))).min() > 0.3 + 0.4


def test_beside_a_person_it_is_safer_to_move_away_than_to_stay():
    beside = people([(0, 0.9, 0)], [(2, 0, 0)])
    leaving = np.column_stack([2 * TIMES_S, -np.maximum(TIMES_S - 0.3, 0), 0 * TIMES_S])
    prediction = Predictor(lag_s=0.13).predict(beside._replace(radii_m=np.array([0.6])), 0.0, np.zeros(3), 2.0, 0.3)
    staying = leaving * (1, 0, 0)
    assert path_risk_s(prediction, leaving) < 0.87 * path_risk_s(prediction, staying)

"""In still air, no planner of ours flies faster than 102 % of its speed limit. They are built as a benchmark does."""

import math

import numpy as np
import pytest

import nprim
from nprim_models.planners.protocol import Briefing
from nprim_sim_workers.jobs.planner_registry import behind_safety_layer, build_planner
from rigs import course, dense, fly_with, shipped, trials_of

OURS = [
    *((policy, guard) for policy in ("neural-primitive", "npe2enet") for guard in ("off", "check", "full")),
    *((planner, "off") for planner in ("expert", "fixed-library", "straight")),
]
FLOOR = (-math.inf, -math.inf, 2.0)
HEAVY = {  # an ordinary 1.8 kg quadrotor
    "airframe": {
        "mass_kg": 1.8,
        "radius_m": 0.3,
        "thrust_to_weight": 2.0,
        "motor_lag_s": 0.06,
        "arm_m": 0.19,
        "inertia_kgm2": [0.022, 0.022, 0.04],
        "drag_per_s": 0.3,
    },
    "navigation": {"delay_s": 0.06},
}


def flight_of(planner, guard, limit_mps, course, **campaign):
    trial = trials_of(planners=[planner], guard=guard, speeds_mps=[limit_mps], **campaign)[0]
    briefing, rng = Briefing(limit_mps, trial.vehicle.airframe.radius_m, course.fence), np.random.default_rng(0)
    bare = build_planner(trial, briefing, course, shipped(planner) if trial.policy_sha256 else None, rng)
    built = behind_safety_layer(trial, briefing, bare)
    return fly_with(course, *built, trial.simulation, trial.vehicle, limit_mps)


def legs(rng, limit_mps):
    """Up to three, from 1.5 m to five seconds' flight, that turn, climb and descend."""
    place, heading_rad, goals = np.array([0.0, 0.0, 3.0]), 0.0, []
    for _ in range(rng.integers(1, 4)):
        length_m, slope = 1.5 * (5 * limit_mps / 1.5) ** rng.random(), rng.uniform(-0.4, 0.4)
        place = np.maximum(place + length_m * np.array([math.cos(heading_rad), math.sin(heading_rad), slope]), FLOOR)
        goals.append(tuple(place))
        heading_rad += rng.normal(0, 0.8)
    return course(*goals)


def assert_the_limit_holds(planner, guard, limits_mps, rng, **campaign):
    """And that it is reached, so that an aircraft that never sets off cannot pass."""
    shares = []
    for limit_mps in limits_mps:
        for route in (legs(rng, limit_mps), course((2.5 + 6 * limit_mps, 0.0, 3.0))):
            flight = flight_of(planner, guard, limit_mps, route, **campaign)
            assert flight.outcome != "planner_error", flight.detail
            assert planner == "fixed-library" or flight.acceleration_jump_mps2 < 1e-6
            shares.append(flight.score.peak_speed_mps / limit_mps)
    assert max(shares) <= 1.02
    # 5 m primitives, as `straight` and `npe2enet` have, level off near 8 m/s. Under the full guard `npe2enet` must also
    # be able to stop within its 6 m of sight, which it can from a little over 6 m/s.
    assert min(shares[1::2]) > (0.55 if (planner, guard) == ("npe2enet", "full") else 0.75)


@pytest.mark.parametrize(("planner", "guard"), OURS)
def test_the_limit_holds_at_any_limit_on_long_legs_and_short(planner, guard):
    rng = np.random.default_rng(OURS.index((planner, guard)))
    assert_the_limit_holds(planner, guard, [0.5, *rng.uniform(1, 10, 3), 10.0], rng)


@pytest.mark.parametrize("controller", ["px4-attitude", "px4-setpoints"])
@pytest.mark.parametrize(("planner", "guard"), [("neural-primitive", "full"), ("npe2enet", "check"), ("expert", "off")])
def test_it_holds_for_a_heavier_aircraft_with_a_mid360_through_px4(controller, planner, guard):
    rng, vehicle = np.random.default_rng(OURS.index((planner, guard))), HEAVY | {"controller": controller}
    assert_the_limit_holds(planner, guard, [4.0, 7.0], rng, vehicle=vehicle, sensor={"kind": "mid360"})


def test_slow_motors_do_not_make_the_default_controller_oscillate():
    flights = [flight_of("neural-primitive", "full", 4.0, dense(seed), vehicle=HEAVY) for seed in range(14)]
    assert {flight.outcome for flight in flights} == {"success"}
    assert max(flight.score.peak_speed_mps for flight in flights) <= 1.02 * 4.0


@pytest.mark.parametrize("length_m", [1.5, 3.0, 4.9, 5.5, 8.0])
def test_it_holds_on_a_leg_that_one_primitive_covers(length_m):
    flight = flight_of("neural-primitive", "full", 4.0, course((length_m, 0.0, 3.0), tolerance_m=0.2))
    assert flight.outcome == "success" and flight.score.peak_speed_mps <= 1.02 * 4.0


@pytest.mark.parametrize("limit_mps", [4.0, 10.0])
def test_it_holds_among_trees_and_costs_little_of_the_mean_speed(limit_mps):
    flights = [flight_of("neural-primitive", "full", limit_mps, dense(seed)) for seed in range(5)]
    assert {flight.outcome for flight in flights} == {"success"}
    assert max(flight.score.peak_speed_mps for flight in flights) <= 1.02 * limit_mps
    # At 10 m/s the trees hide much of the distance that it needs to stop.
    assert np.median([flight.score.time_s for flight in flights]) < 64 / limit_mps + (1.0 if limit_mps == 4 else 4.0)


def test_a_low_limit_holds_although_px4s_velocity_error_does_not_shrink_with_it(tmp_path):
    (open_air := tmp_path / "open.toml").write_text(
        "start = [0, 0, 3]\ngoal = [12, 0, 3]\nforest = { cylinders = 0, rings = 0 }\n"
    )
    for seed in range(2):
        flight = nprim.fly(scenario=open_air, seed=seed, speed_mps=1.0, preset="field", worlds="tuning")
        assert flight.outcome == "success" and 0.9 < flight.measures["peak_speed_mps"] <= 1.02

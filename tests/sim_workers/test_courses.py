"""Flights of the full guard where a local planner alone gets nowhere, and in conditions that it must notice."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import nprim

STUDIES = Path(__file__).parents[2] / "examples" / "studies"
WIND = {"wind_mps": [0, 4, 0], "gust_mps": 1.5}


def fly(scenario, seed=0, preset="field", speed_mps=4, **vehicle):
    return nprim.fly(scenario=scenario, seed=seed, preset=preset, speed_mps=speed_mps, worlds="tuning", vehicle=vehicle)


@pytest.fixture
def generated(tmp_path):
    (tmp_path / "courses.py").write_bytes((STUDIES / "courses.py").read_bytes())

    def scenario(name, parameters=""):
        path = tmp_path / f"{name}.toml"
        path.write_text(f'[generator]\nname = "courses:{name}"\nparameters = {{ {parameters} }}\n')
        return str(path)

    return scenario


@pytest.fixture(scope="module")
def study():
    spec = importlib.util.spec_from_file_location("error_bound_study", STUDIES / "error_bound.py")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("preset", ["paper", "field"])
def test_steep_legs_are_flown_on_a_ramp(generated, preset):
    assert [fly(generated("steep_leg"), seed, preset).outcome for seed in range(4)] == ["success"] * 4


@pytest.mark.parametrize("preset", ["paper", "field"])
def test_a_wall_that_reaches_the_fence_is_flown_over(generated, preset):
    flight = fly(generated("low_wall"), preset=preset)
    assert flight.outcome == "success" and flight.position_m[:, 2].max() > 3


@pytest.mark.parametrize(("preset", "width_m"), [("paper", 0.7), ("field", 1.0)])
@pytest.mark.parametrize(("name", "window"), [("wall", "false"), ("wall", "true"), ("hut", "false")])
def test_an_opening_with_room_to_spare_is_found_and_entered(generated, preset, width_m, name, window):
    assert fly(generated(name, f"width_m = {width_m}, window = {window}"), preset=preset).outcome == "success"


def test_an_opening_that_leaves_no_margin_is_not_entered(generated):
    flight = fly(generated("wall", "width_m = 0.4"), preset="paper")
    assert flight.outcome in ("stuck", "timeout") and flight.position_m[:, 0].max() < 3.5
    assert flight.measures["min_clearance_m"] > 0.15 + 0.01  # a corner between two rays takes most of the map's margin


def test_the_field_aircraft_crosses_in_wind_without_crawling():
    flights = [fly("dense", seed, conditions=WIND) for seed in range(5)]
    assert {flight.outcome for flight in flights} == {"success"}
    assert np.median([flight.time_s for flight in flights]) < 21.5


def test_in_gusts_beyond_its_means_it_stops_and_says_why():
    flight = fly("dense", conditions={"wind_mps": [0, 5, 0], "gust_mps": 7})
    assert flight.outcome == "stuck" and flight.detail.startswith("stopping in the most open place")


def test_a_jittery_state_estimate_is_no_reason_to_stop():
    noise = {"position_noise_m": 0.1, "velocity_noise_mps": 0.3}
    assert fly("dense", preset="paper", controller="px4-attitude", conditions=noise).outcome == "success"


@pytest.mark.parametrize("seed", [15, 19])
def test_at_a_limit_of_15_mps_trunks_may_be_wider_than_their_returns(seed):
    flight = fly("dense", seed, "paper", 15)
    assert flight.outcome == "success" and np.linalg.norm(flight.velocity_mps, axis=1).max() > 8


def test_the_predicted_bound_covers_the_errors_of_random_airframes_and_is_not_idle(study):
    flights = [study.compared(lambda seed=seed: study.fly(seed, 7, 4, 1.5)) for seed in range(100, 104)]
    bounds, errors = map(np.vstack, zip(*flights, strict=True))
    assert np.mean((errors > bounds).any(axis=1)) < 0.03 and (errors - bounds).max() < 0.08
    assert np.mean((errors > bounds / 2).any(axis=1)) > 0.1

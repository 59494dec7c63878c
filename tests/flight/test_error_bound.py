"""Laws of the predicted bound on the tracking error, and of the smoothing of the state that it learns from."""

from dataclasses import replace

import numpy as np
from hypothesis import given

from nprim_flight.control.response import Response
from nprim_flight.core.airframe import level_state
from nprim_flight.core.smoothing import StateSmoother
from nprim_flight.safety.error_bound import ErrorBound, bounds_m
from nprim_models.core.geometry import attitude
from nprim_models.trajectory import quintic_to_rest
from rigs import rngs

HEAVY = Response(6.0, 4.0, 9.0, 0.13, 38.0, 9.8, 0.25, 0.3)
CRUISE = np.array([[0.0, 0, 0], [4, 0, 0], [0, 0, 0]])


def largest_m(bound, end, duration_s, start=CRUISE):
    path = quintic_to_rest(start, np.array(end, float), duration_s).positions(np.linspace(0, duration_s, 41))
    return bounds_m(bound.forecast, path, duration_s / 40)[0].max()


def test_the_bound_grows_with_a_swerve_before_any_error_has_shown():
    straight, gentle, hard = (largest_m(ErrorBound(HEAVY), (4, aside_m, 0), 1.8) for aside_m in (0, 1.5, 4))
    assert straight < gentle < hard and hard > 2 * straight


def test_a_slower_or_weaker_aircraft_gets_a_larger_bound():
    usual_m = largest_m(ErrorBound(HEAVY), (4, 3, 0), 1.8)
    for change in ({"lag_s": 0.2}, {"max_level_mps2": 5.0}):
        assert largest_m(ErrorBound(replace(HEAVY, **change)), (4, 3, 0), 1.8) > 1.2 * usual_m


def test_a_wrong_tilt_raises_the_bound_before_the_position_is_wrong():
    level, tilted = ErrorBound(HEAVY), ErrorBound(HEAVY)
    for step in range(5):
        state = level_state((0.0, 0.0, 0.0), 0.0)
        level.note(step / 50, state, np.zeros((4, 3)), 0.06)
        state = state.copy()
        if step == 4:
            state[6:10] = attitude((0.0, 0.6, 0.8), 0.0)
        tilted.note(step / 50, state, np.zeros((4, 3)), 0.06)
    calm_m, pushed_m = (largest_m(bound, (0, 0, 0), 1.0, np.zeros((3, 3))) for bound in (level, tilted))
    assert pushed_m > 2 * calm_m


def flight_states(rng):
    """Two seconds of a smooth sway, in steps of 10 ms."""
    times_s, (size_m, rate) = np.arange(200) / 100, rng.uniform(0.2, 1.5, 2)
    moves = zip(size_m * np.sin(rate * times_s), size_m * rate * np.cos(rate * times_s), strict=True)
    return times_s, np.array([level_state((x, 0.0, 3.0), 0.0, (v, 0.0, 0.0)) for x, v in moves])


@given(rngs)
def test_a_smooth_estimate_and_a_jump_in_it_pass_the_smoother_untouched(rng):
    (times_s, states), smoother = flight_states(rng), StateSmoother()
    states[rng.integers(1, 200) :, :6] += rng.uniform(-3, 3, 6)
    assert np.array_equal([smoother.smoothed(*sample) for sample in zip(times_s, states, strict=True)], states)


def test_white_noise_in_the_estimate_is_mostly_removed():
    rng = np.random.default_rng(0)
    (times_s, states), smoother = flight_states(rng), StateSmoother()
    noisy = states + np.pad(rng.normal(0, [0.1] * 3 + [0.3] * 3, (200, 6)), ((0, 0), (0, 7)))
    errors = (np.array([smoother.smoothed(*sample) for sample in zip(times_s, noisy, strict=True)]) - states)[100:]
    assert errors[:, :3].std() < 0.05 and errors[:, 3:6].std() < 0.12

"""The laws of the speed limit, on single plans."""

import numpy as np
import pytest
from hypothesis import given

from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.navigation.navigator import BadTrajectory, require_flyable
from nprim_flight.safety.retiming import Limits, retimed
from nprim_flight.safety.speed_limit import SpeedLimited
from nprim_models.planners.protocol import Observation
from nprim_models.planners.straight import StraightPlanner
from nprim_models.primitives.library import Library
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic, quintic_to_rest
from rigs import BRIEFING, VEHICLE, rngs

AT_REST = np.zeros((3, 3))


def speeds_mps(plan):
    """By NumPy's polynomials, and far more finely than the code under test looks."""
    times_s = np.linspace(0, plan.duration_s, 4000)
    return np.linalg.norm([np.polyval(np.polyder(axis), times_s) for axis in plan.coefficients.T], axis=0)


def primitive(rng, limit_mps, speed_share, acceleration_share):
    """A start along x, and a 5 m primitive from it whose cruise speed is above the limit."""
    pace = limit_mps / Library().cruise_mps
    acceleration = acceleration_share * pace**2 * rng.uniform(-2, 2, 3)
    start = np.array([rng.normal(0, 50, 3), [speed_share * limit_mps, 0, 0], acceleration])
    end = start[0] + rng.choice(Library().end_points_V)
    return start, quintic_to_rest(start, end, 2 / pace / rng.uniform(1, 1.3))


@given(rngs)
def test_a_retimed_plan_keeps_the_limit_its_start_and_its_end_and_is_no_slower_than_it_must_be(rng):
    limit_mps = rng.uniform(0.5, 10)
    start, plan = primitive(rng, limit_mps, rng.uniform(0, 0.8), 1.0)
    fitted = retimed(plan, start, Limits(limit_mps))
    np.testing.assert_allclose(fitted.sample(0.0)[:3], start, atol=1e-9)
    np.testing.assert_allclose(fitted.sample(fitted.duration_s)[:3], plan.sample(plan.duration_s)[:3], atol=1e-6)
    assert 0.995 * min(limit_mps, speeds_mps(plan).max()) < speeds_mps(fitted).max() < 1.002 * limit_mps


@given(rngs)
def test_a_start_at_the_limit_that_is_still_gaining_gets_no_plan_that_passes_it(rng):
    limit_mps, fitted = rng.uniform(0.5, 10), []
    for _ in range(20):
        start, plan = primitive(rng, limit_mps, rng.uniform(0.97, 1), 1.0)
        fitted.append(retimed(plan, start, Limits(limit_mps)))
    peaks_mps = [speeds_mps(plan).max() for plan in fitted if plan]
    assert len(peaks_mps) >= 12 and max(peaks_mps) < 1.002 * limit_mps


@given(rngs)
def test_a_start_above_the_limit_only_slows_down(rng):
    limit_mps = rng.uniform(0.5, 10)
    start, plan = primitive(rng, limit_mps, rng.uniform(1.01, 1.5), 0.0)
    speeds = speeds_mps(retimed(plan, start, Limits(limit_mps)))
    assert speeds[0] > limit_mps and speeds[-1] < 1e-6
    assert (speeds <= 1.002 * np.maximum(np.minimum.accumulate(speeds), limit_mps)).all()


def test_a_plan_that_ends_in_motion_leaves_room_for_the_stop_that_follows_it():
    gaining = Quintic(np.array([[0.0, 0, 0]] * 3 + [[1, 0, 0], [0, 0, 0], [0, 0, 0]]), 2.0)  # ends at 4 m/s and 2 m/s^2
    fitted = retimed(gaining, gaining.sample(0.0), Limits(4.0))
    assert speeds_mps(TimedTrajectory(0.0, fitted, 0.0)._tail).max() <= 4.0


def test_setting_off_is_slowed_to_the_acceleration_and_the_jerk_allowed():
    plan = quintic_to_rest(AT_REST, np.array([5.0, 0, 0]), 1.0)
    gentle = retimed(plan, AT_REST, Limits(99.0, level_mps2=6.0))
    assert gentle.duration_s == pytest.approx((10 / 3**0.5 * 5 / 6.0) ** 0.5, rel=0.005)
    smooth = retimed(plan, AT_REST, Limits(99.0, jerk_mps3=25.0))
    assert smooth.duration_s == pytest.approx((60 * 5 / 25.0) ** (1 / 3), rel=0.005)


@pytest.mark.parametrize(("value", "duration_s"), [(np.nan, 2.0), (np.inf, 2.0), (9.0, 0.0), (9.0, np.nan)])
def test_a_broken_plan_is_still_refused_as_broken(value, duration_s):
    with pytest.raises(BadTrajectory):
        require_flyable(retimed(Quintic(np.full((6, 3), value), duration_s), AT_REST, Limits(4.0)))


def test_an_aircraft_that_has_fallen_behind_is_left_room_to_catch_up():
    planner = SpeedLimited(StraightPlanner(BRIEFING, Library(), Sensor()), 4.0, VEHICLE.envelope)
    plans = (
        planner.plan(Observation(0.0, AT_REST, 0.0, np.array([30.0, 0, 0]), None, tracking_error_m=error_m))
        for error_m in (0.0, 0.45, 9.0)
    )
    assert [speeds_mps(plan).max() for plan in plans] == pytest.approx([4.0, 3.4, 2.0], rel=0.005)

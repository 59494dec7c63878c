import numpy as np
import pytest
from hypothesis import given

from nprim_flight.control.braking import BrakingTrajectory
from nprim_flight.control.envelope import Envelope
from nprim_flight.control.se3 import Gains, Se3Controller
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.control.tracker import MAX_YAW_RATE_RADPS, Reference, Tracker
from nprim_flight.core.airframe import DESIRED, GRAVITY_MPS2, THRUST, TORQUE, Airframe, level_state
from nprim_models.core.geometry import matrix_of, yaw_of
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic, quintic_to_rest
from nprim_sim_workers.backends.native.simulator import NativeSimulator
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.worlds.world import World
from rigs import rngs

CONTROLLER = Se3Controller(Airframe(), Gains())


def hold(position, look_rad=0.0, start_s=0.0):
    return TimedTrajectory(
        start_s, quintic_to_rest(np.array([position, [0.0] * 3, [0.0] * 3]), np.array(position), 1.0), look_rad
    )


def track(tracker, state, duration_s):
    simulator = NativeSimulator()
    simulator.reset(World(), Airframe(), Sensor(), state[None])
    states = [state]
    for step in range(round(duration_s / STEP_S)):
        states.append(
            simulator.step(CONTROLLER.command(states[-1], tracker.reference(step * STEP_S))[None], np.zeros(3))[0]
        )
    return np.array(states)


def test_hover_takes_the_weight_and_no_torque():
    command = CONTROLLER.command(level_state((0.0, 0.0, 0.0), 1.0), Reference(np.zeros((4, 3)), 1.0, 0.0))
    assert command[THRUST] == pytest.approx(GRAVITY_MPS2)
    np.testing.assert_allclose(command[TORQUE : TORQUE + 3], 0, atol=1e-12)


@given(rngs)
def test_no_error_asks_for_more_tilt_or_thrust_than_there_is(rng):
    command = CONTROLLER.command(level_state((0.0, 0.0, 0.0), 0.0), Reference(50 * rng.normal(size=(4, 3)), 0.0, 0.0))
    assert 0 <= command[THRUST] <= Airframe().max_thrust_n + 1e-9
    assert matrix_of(command[DESIRED + 6 :])[2, 2] >= np.cos(np.radians(Gains().max_tilt_deg)) - 1e-9


def test_it_recovers_from_an_offset():
    states = track(Tracker(hold([1.0, -1.0, 5.5])), level_state((0.0, 0.0, 5.0), 0.5), 5.0)
    np.testing.assert_allclose(states[-1, :6], [1, -1, 5.5, 0, 0, 0], atol=1e-3)


def test_it_follows_the_sharpest_primitive_closely():
    start = np.array([[0.0, 0, 5], [4, 0, 0], [0, 0, 0]])
    timed = TimedTrajectory(0.0, quintic_to_rest(start, np.array([3.06, 3.06, 7.5]), 2.0), 0.0)
    states = track(Tracker(timed), level_state((0.0, 0.0, 5.0), 0.0, (4.0, 0.0, 0.0)), 2.0)
    assert np.linalg.norm(states[:, :3] - timed.trajectory.positions(np.arange(401) * STEP_S), axis=1).max() < 0.05


def test_a_timed_trajectory_takes_over_at_its_own_time():
    tracker = Tracker(hold([0.0, 0.0, 1.0]))
    tracker.follow(hold([0.0, 0.0, 2.0], start_s=0.5))
    assert [tracker.reference(time_s).motion[0, 2] for time_s in (0.499, 0.5)] == [1, 2]


def test_it_turns_at_a_bounded_rate():
    tracker = Tracker(hold([0.0, 0.0, 5.0]))
    tracker.follow(hold([0.0, 0.0, 5.0], look_rad=3.0))
    states = track(tracker, level_state((0.0, 0.0, 5.0), 0.0), 4.0)
    assert yaw_of(states[-1, 6:]) == pytest.approx(3.0, abs=0.01)
    assert np.abs(states[:, 12]).max() < 1.25 * MAX_YAW_RATE_RADPS
    assert np.abs(states[:, :3] - (0, 0, 5)).max() < 0.01


def test_it_stops_by_itself_when_a_trajectory_runs_out_at_speed():
    steady = TimedTrajectory(0.0, Quintic(np.array([[0.0, 0, 0]] * 4 + [[4, 0, 0], [0, 0, 5]]), 1.0), 0.0)
    np.testing.assert_allclose(steady.sample(1 + 1e-9)[:3], steady.sample(1.0)[:3], atol=1e-6)
    states = track(Tracker(steady), level_state((0.0, 0.0, 5.0), 0.0, (4.0, 0.0, 0.0)), 4.0)
    assert np.linalg.norm(states[-1, 3:6]) < 0.01
    assert states[:, 0].max() < 4 + 1.6


@given(rngs)
def test_stopping_along_a_path_is_smooth_and_stays_on_it(rng):
    path = quintic_to_rest(2 * rng.normal(size=(3, 3)), 3 * rng.normal(size=3), 2.0)
    from_s = rng.uniform(0, 1.9)
    stop = BrakingTrajectory(path, from_s)
    np.testing.assert_allclose(stop.sample(from_s + 1e-12)[:3], path.sample(from_s)[:3], atol=1e-9)
    np.testing.assert_allclose(stop.sample(stop.duration_s)[1:3], 0, atol=1e-9)
    t, h = rng.uniform(from_s, stop.duration_s), 1e-6
    np.testing.assert_allclose(stop.positions(np.array([t / 9, t])), [stop.sample(t / 9)[0], stop.sample(t)[0]])
    np.testing.assert_allclose(((stop.sample(t + h) - stop.sample(t - h)) / (2 * h))[:3], stop.sample(t)[1:], atol=1e-3)
    assert np.linalg.norm(path.positions(np.linspace(from_s, 2, 9000)) - stop.sample(t)[0], axis=1).min() < 2e-3


@pytest.mark.parametrize("speed_mps", [1.0, 1.4, 1.8, 2.2, 3.0, 4.0])
def test_a_stop_out_of_a_climb_stays_within_the_guards_tilt(speed_mps):
    velocity = speed_mps * np.array([np.cos(0.45), 0, np.sin(0.45)])
    climb = TimedTrajectory(
        0.0, BrakingTrajectory(Quintic(np.array([[0.0, 0, 0]] * 4 + [velocity, [0, 0, 5]]), 2.0), 0.5), 0.0
    )
    states = track(Tracker(climb), level_state((0.0, 0.0, 5.0), 0.0, velocity), 2.5)
    tilt_deg = np.degrees(np.arccos(min(matrix_of(state[6:])[2, 2] for state in states)))
    assert tilt_deg < Envelope(thrust_mps2=25.0).tilt_deg + 3

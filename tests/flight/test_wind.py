"""The disturbance observer, and the control that uses it."""

import math

import numpy as np
import pytest

from bench_top import HEAVY_AIRCRAFT, HEAVY_AIRFRAME, BenchTop, heavy_in_wind, mission_to
from nprim_flight.control import px4_steering
from nprim_flight.control.px4_steering import LOOP_GAINS, MotionSteering
from nprim_flight.control.tracker import Reference
from nprim_flight.core.airframe import ATTITUDE, Airframe, level_state
from nprim_flight.core.frame_change import FrameChange
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import Mode
from nprim_flight.estimation.wind import GUST_TIME_S, WindEstimate
from nprim_flight.onboard import setpoint_stream
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_models.core.geometry import yaw_of
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.vehicle import through_px4
from nprim_sim_workers.vehicle.px4_model import Px4Model
from nprim_sim_workers.vehicle.through_px4 import Link, ThroughPx4

HEAVY = Airframe(**HEAVY_AIRFRAME)
SLUGGISH = HEAVY.model_copy(update={"inertia_kgm2": (0.035, 0.035, 0.06), "motor_lag_s": 0.08})
PX4_TUNES = [
    {},
    {"mc_ref_w_n": 50},
    {"mpc_xy_p": 0.5, "mpc_xy_vel_p_acc": 1.2, "mc_roll_p": 3, "mc_pitch_p": 3},
    {
        "mpc_xy_p": 2,
        "mpc_xy_vel_p_acc": 5,
        "mpc_xy_vel_d_acc": 1,
        "mpc_z_vel_p_acc": 8,
        "mc_roll_p": 8,
        "mc_pitch_p": 8,
    },
]


def hover(_):
    return Reference(np.array([[0.0, 0, 50], *np.zeros((3, 3))]), 0.0, 0.0)


def weave(time_s):
    """Sideways and up and down at once, at up to 4 m/s^2 each."""
    motion = np.outer(2.0 ** np.arange(4) * np.sin(2 * time_s + math.pi / 2 * np.arange(4)), (0, 1, 1))
    motion[0, 2] += 50
    return Reference(motion, 0.0, 0.0)


def fly(reference, wind_W, control="px4-attitude", airframe=HEAVY, true=None, duration_s=6.0, delay_s=0.01, **gains):
    """The states, 5 ms apart."""
    body, states = Body(true or airframe, 0.0, 0.0, 0.0), []
    body.state = level_state((0.0, 0.0, 50.0), 0.0, tuple(reference(0.0).motion[1]))
    link, rng = Link(delay_s=delay_s), np.random.default_rng(0)
    controller = ThroughPx4(control, airframe, Px4Gains(**gains), link, body.state, rng)
    for step in range(round(duration_s / STEP_S)):
        body.step(controller.command(body.state, reference(step * STEP_S)), np.array(wind_W, float))
        states.append(body.state)
    return np.array(states)


@pytest.mark.parametrize("wind_W", [(0, 0, 0), (3, -4, 0)])
@pytest.mark.parametrize("every", [2, 7])
def test_manoeuvres_and_a_wrong_mass_are_not_taken_for_wind(wind_W, every):
    states, wind = fly(weave, wind_W, true=HEAVY.model_copy(update={"mass_kg": 2.2})), WindEstimate(HEAVY, GUST_TIME_S)
    for step in range(0, len(states), every):
        wind.add(step * STEP_S, states[step])
        if step * STEP_S > 2:
            np.testing.assert_allclose(wind.acceleration_mps2, 0.3 * np.array(wind_W), atol=0.08)


def test_a_reset_of_the_estimator_turns_the_estimate_and_adds_nothing_to_it():
    states, wind, turn = fly(weave, (0, 4, 0)), WindEstimate(HEAVY, GUST_TIME_S), FrameChange(math.pi / 2)
    for step, state in enumerate(states[:-1]):
        wind.add(step * STEP_S, state)
    wind.follow(turn)
    wind.add(len(states) * STEP_S, turn.state(states[-1]))
    np.testing.assert_allclose(wind.acceleration_mps2, (-1.2, 0, 0), atol=0.08)


@pytest.mark.parametrize(("control", "share"), [("px4-attitude", 0.5), ("px4-setpoints", 0.7)])  # PX4 integrates
def test_a_sudden_wind_moves_the_aircraft_less_far_than_without_the_estimate(control, share, monkeypatch):
    drift_m = np.abs(fly(hover, (0, 5, 0), control)[:, 1]).max()
    monkeypatch.setattr(through_px4, "GUST_TIME_S", 1e9)
    assert drift_m < share * np.abs(fly(hover, (0, 5, 0), control)[:, 1]).max()


@pytest.mark.parametrize("control", ["px4-attitude", "px4-setpoints"])
def test_hold_does_not_drift_in_wind_when_it_takes_over(control, monkeypatch):
    def drift_m():
        mission = mission_to(aircraft=HEAVY_AIRCRAFT | {"control": control})
        bench = BenchTop(mission, vehicle=heavy_in_wind(5, gust_mps=0)).reach_speed(after_m=3)
        bench.supervisor.fail(bench.now_s, FaultEvent(Fault.INTERRUPTED, ""))
        bench.run(3)
        first = len(bench.states)
        bench.run(12)
        assert bench.modes.mode == Mode.HOLD
        return np.ptp(np.array(bench.states)[first:, 1])

    assert drift_m() < 0.2
    monkeypatch.setattr(setpoint_stream, "_UNHELD_WIND_MPS2", math.inf)
    monkeypatch.setattr(px4_steering, "_MAX_CHARGING_MPS", 1e-9)
    assert drift_m() > 0.4


def test_a_heavy_aircraft_turns_without_much_overshoot_and_a_light_one_no_later(monkeypatch):
    def turn(time_s):
        return hover(0)._replace(yaw_rad=min(2 * time_s, 2.0), yaw_rate_radps=2.0 * (time_s < 1))

    def headings_rad(airframe):
        return np.array([yaw_of(state[ATTITUDE:]) for state in fly(turn, (0, 0, 0), airframe=airframe)])

    heavy, light = headings_rad(HEAVY), headings_rad(Airframe())
    monkeypatch.setattr(px4_steering, "_MAX_YAW_DAMPING", 0.0)
    assert heavy.max() - 2 < math.radians(10) and headings_rad(HEAVY).max() - 2 > math.radians(30)
    np.testing.assert_allclose(light, headings_rad(Airframe()), atol=math.radians(3))


def test_a_sluggish_aircraft_on_a_late_link_comes_to_rest(monkeypatch):
    def speed_after_a_push_mps():
        states = fly(hover, (0, 3, 0), airframe=SLUGGISH, duration_s=10, delay_s=0.03)
        return np.linalg.norm(states[-300:, 3:6], axis=1).max()

    assert speed_after_a_push_mps() < 0.02
    monkeypatch.setitem(LOOP_GAINS, "px4-attitude", LOOP_GAINS["px4-attitude"]._replace(tilt_damping=0.0))
    assert speed_after_a_push_mps() > 0.2


@pytest.mark.parametrize("tune", PX4_TUNES)
def test_position_setpoints_track_within_twice_the_error_of_attitude_setpoints_whatever_px4s_gains(tune):
    def largest_error_m(control):
        states = fly(weave, (0, 4, 0), control, duration_s=8, **tune)
        wanted = np.array([weave((step + 1) * STEP_S).motion[0] for step in range(len(states))])
        return np.abs(states[:, 1] - wanted[:, 1]).max()

    assert largest_error_m("px4-setpoints") < 2 * largest_error_m("px4-attitude")


@pytest.mark.parametrize("tune", PX4_TUNES)
def test_position_setpoints_bring_a_sluggish_aircraft_on_a_late_link_to_rest_whatever_px4s_gains(tune):
    states = fly(hover, (0, 3, 0), "px4-setpoints", SLUGGISH, duration_s=10, delay_s=0.03, **tune)
    assert np.linalg.norm(states[-300:, 3:6], axis=1).max() < 0.03


def test_without_a_state_px4s_own_loop_still_brings_the_aircraft_to_its_reference():
    body, steering = Body(HEAVY, 0.0, 0.0, 0.0), MotionSteering(HEAVY, Px4Gains())
    body.state = level_state((0.7, 0.0, 49.5), 0.0, (0.0, 1.0, 0.0))
    px4 = Px4Model(HEAVY, Px4Gains(), body.state)
    for _ in range(round(8 / STEP_S)):
        body.step(px4.command(body.state, steering.setpoint(None, hover(0), np.zeros(3))), np.zeros(3))
    np.testing.assert_allclose(body.state[:6], (0, 0, 50, 0, 0, 0), atol=0.05)

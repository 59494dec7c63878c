import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from bench_top import HEAVY_AIRFRAME
from nprim_flight.control.braking import free_stop
from nprim_flight.control.px4_steering import PERIOD_S, AttitudeSteering, MotionSteering
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.control.tracker import Reference, Tracker
from nprim_flight.core.airframe import level_state
from nprim_flight.drivers.px4.frames import east_north_m, swap_attitude
from nprim_flight.drivers.px4.gains import Px4Gains
from nprim_flight.drivers.px4.messages import Message, round_trips, setpoint_message
from nprim_flight.drivers.px4.parameters import TYPES, harmful_parameters
from nprim_flight.drivers.px4.setpoints import MotionSetpoint
from nprim_flight.drivers.px4.telemetry import Telemetry
from nprim_models.core.geometry import matrix_of
from nprim_models.planners.protocol import Caution
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.jobs.sitl_settings import Sitl
from nprim_sim_workers.sitl.body import Body
from nprim_sim_workers.sitl.setup import px4_parameters
from nprim_sim_workers.sitl.stand_in import STOCK_PARAMETERS
from nprim_sim_workers.vehicle.px4_model import Px4Model
from nprim_sim_workers.vehicle.vehicle import Vehicle
from rigs import VEHICLE, course, dense, fly_default, full_guard, hover_off_plan, rngs

SAFE = STOCK_PARAMETERS | px4_parameters(Sitl(), VEHICLE)


def test_east_north_up_becomes_north_east_down():
    fields = setpoint_message(MotionSetpoint(np.array([1.0, 2, 3]), np.zeros(3), np.zeros(3), 0.0, 0.5)).fields
    assert [fields[name] for name in ("x", "y", "z", "yaw", "yaw_rate")] == pytest.approx([2, 1, -3, math.pi / 2, -0.5])


@given(rngs)
def test_an_attitude_turns_the_same_vectors_in_both_frames(rng):
    q = rng.normal(size=4)
    q /= np.linalg.norm(q)
    world, body = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.diag([1, -1, -1])
    assert np.allclose(matrix_of(np.array(swap_attitude(q))), world @ matrix_of(q) @ body)


def test_degrees_become_metres_also_across_the_date_line():
    assert east_north_m((60, 179.9995), (60, -179.9995)) == pytest.approx((55.6, 0), abs=0.01)
    assert east_north_m((-33, 151), (-33.001, 151)) == pytest.approx((0, -111.19), abs=0.01)


def odometry(stamp_s, north):
    zeros = dict.fromkeys(
        (
            "y",
            "z",
            "vx",
            "vy",
            "vz",
            "rollspeed",
            "pitchspeed",
            "yawspeed",
            "reset_counter",
            "frame_id",
            "child_frame_id",
        ),
        0,
    )
    return Message(
        "ODOMETRY", zeros | {"time_usec": 1e6 * stamp_s, "x": north, "q": [1, 0, 0, 0], "pose_covariance": [None] * 21}
    )


def test_only_the_newest_odometry_is_used_and_it_is_dated_by_round_trips():
    telemetry = Telemetry()
    telemetry.take(Message("TIMESYNC", {"tc1": 10.004e9, "ts1": 500e9}), 500.008)
    telemetry.take(Message("TIMESYNC", {"tc1": 10.104e9, "ts1": 500.1e9}), 500.19)  # held up on its way back
    assert telemetry.take(odometry(10.2, 2.0), 500.3).time_s == pytest.approx(500.2)
    assert telemetry.take(odometry(10.1, 1.0), 500.31) is None
    assert telemetry.odometry.state[1] == 2


def test_odometry_is_dated_although_no_answer_to_timesync_arrives():
    telemetry, (_, ping) = Telemetry(), round_trips(500.0)
    telemetry.take(Message("PING", {"time_usec": 500.007e6, "seq": 3}), 500.008)  # MAVSDK's own
    telemetry.take(Message("TIMESYNC", {"tc1": 0, "ts1": 10.1e9}), 500.104)
    assert telemetry.take(odometry(10.1, 1.0), 500.11) is None
    telemetry.take(ping, 500.008)
    assert telemetry.take(odometry(10.2, 2.0), 500.3).time_s == pytest.approx(500.2)


def test_stock_parameters_are_refused_each_with_its_cure():
    problems = list(harmful_parameters(STOCK_PARAMETERS, 2.0))
    assert [(text.split()[0], text.split("; ")[-1]) for text in problems] == [
        ("COM_OBL_RC_ACT", "set it to 5"),
        ("COM_OF_LOSS_T", "set it to 0.2"),
        ("COM_RC_OVERRIDE", "set it to 3"),
        ("COM_LOW_BAT_ACT", "set it to 2"),
        ("NAV_RCL_ACT", "set it to 1"),
        ("COM_RCL_EXCEPT", "set it to 4"),
        ("MPC_ACC_HOR", "set it to 10"),
        ("MPC_JERK_MAX", "set it to 50"),
        ("MPC_JERK_AUTO", "set it to 20"),
        ("MPC_TILTMAX_LND", "set it to 20"),
    ]
    assert list(harmful_parameters(SAFE, 4.0)) == []


@pytest.mark.parametrize(
    "change",
    [
        {"GF_ACTION": 3},
        {"NAV_DLL_ACT": 2},
        {"MPC_XY_VEL_MAX": 3},
        {"COM_OBL_RC_ACT": 7},
        {"COM_POS_LOW_EPH": 5},
        {"MPC_JERK_AUTO": 80},
        {"COM_OF_LOSS_T": 0.5},
    ],
)
def test_other_harmful_parameters_are_refused(change):
    assert len(list(harmful_parameters(SAFE | change, 4.0))) == 1


@pytest.mark.parametrize(
    ("name", "harmless", "return_or_terminate"),
    [
        ("NAV_TRAFF_AVOID", [0, 1, 3, 4], [2]),
        ("COM_GNSSLOSS_ACT", [0, 2], [1, 3]),
        ("COM_PARACHUTE", [0, 1, 3], [2]),
        ("COM_ARM_ODID", [0, 1, 2, 4], [3, 5]),
    ],
)
def test_no_failsafe_may_return_or_terminate(name, harmless, return_or_terminate):
    assert name in TYPES, "it would never be read"
    for value in harmless + return_or_terminate:
        problems = list(harmful_parameters(SAFE | {name: value}, 4.0))
        assert [problem.split()[0] for problem in problems] == [name] * (value in return_or_terminate)


def test_the_responsiveness_slider_is_named_only_if_it_would_undo_a_cure():
    assert list(harmful_parameters(SAFE | {"SYS_VEHICLE_RESP": 0.9}, 4.0)) == []
    problems = harmful_parameters(SAFE | {"SYS_VEHICLE_RESP": 0.4, "MPC_ACC_HOR": 3.2}, 4.0)
    assert [problem.split()[0] for problem in problems] == ["MPC_ACC_HOR", "SYS_VEHICLE_RESP"]


def test_px4_1_18_is_fit_to_fly_while_its_sticks_can_take_over():
    without_override = {name: value for name, value in SAFE.items() if name != "COM_RC_OVERRIDE"}
    new = without_override | {"MAN_OVERRIDE_SPD": 1.0, "MC_REF_W_N": 50.0, "MC_REF_FF": 0.5}
    assert list(harmful_parameters(new, 4.0)) == [] and Px4Gains.from_parameters(new).mc_ref_ff == 0.5
    for spoiled in (new | {"MAN_OVERRIDE_SPD": -1.0}, new | {"MAN_OVERRIDE_SPD": 10.0}, without_override):
        (problem,) = harmful_parameters(spoiled, 4.0)
        assert "MAN_OVERRIDE_SPD" in problem


def slalom_error_m(controller, told, true):
    """The largest, on a weave of 2.5 m/s^2. The steering is `told` gains, and PX4 has the `true` ones."""
    airframe = Vehicle(airframe=HEAVY_AIRFRAME).airframe
    body, errors_m = Body(airframe, 0.0, 0.0, 0.0), []
    body.state = level_state((0.0, 0.0, 5.0), 0.0)
    px4 = Px4Model(airframe, true, body.state)
    steering = AttitudeSteering(airframe, told, 0.5) if controller == "attitude" else MotionSteering(airframe, told)
    for step in range(2000):
        phases = 4 * step * STEP_S + math.pi / 2 * np.arange(4)
        motion = np.outer(0.16 * 4.0 ** np.arange(4) * np.sin(phases), (0, 1, 0))
        motion[0, 2] = 5.0
        if step % 2 == 0:
            setpoint = steering.setpoint(body.state, Reference(motion, 0.0, 0.0), np.zeros(3))
        body.step(px4.command(body.state, setpoint), np.zeros(3))
        errors_m.append(math.dist(body.state[:3], motion[0]))
    return max(errors_m[1200:])


@pytest.mark.parametrize("controller", ["attitude", "setpoints"])
@pytest.mark.parametrize("gains", [{"mc_ref_w_n": 50}, {"mc_ref_w_n": 25}, {"mc_ref_w_n": 50, "mc_ref_ff": 1}])
def test_the_attitude_filter_of_px4_1_18_is_allowed_for(controller, gains):
    plain, filtered = Px4Gains(), Px4Gains(**gains)
    error_m = slalom_error_m(controller, filtered, filtered)
    assert error_m < 0.8 * slalom_error_m(controller, plain, filtered)
    assert error_m < 1.5 * slalom_error_m(controller, plain, plain)


@pytest.mark.parametrize(
    ("port", "cause"), [("locked", "dialout group"), ("absent", "does not exist"), ("plain", "not a serial port")]
)
def test_a_serial_port_that_does_not_open_is_explained(port, cause):
    program = "import os, sys; from nprim_flight.drivers.px4.link import connect; os.geteuid() or os.seteuid(65534)"
    with tempfile.TemporaryDirectory() as folder:  # where another user can look, unlike in tmp_path
        for path, mode in ((Path(folder), 0o755), (Path(folder, "locked"), 0), (Path(folder, "plain"), 0o666)):
            path.touch()
            path.chmod(mode)
        command = [sys.executable, "-c", f"{program}; connect(sys.argv[1]).__enter__()"]
        done = subprocess.run([*command, f"serial://{folder}/{port}:921600"], capture_output=True, text=True)
    assert cause in done.stderr.splitlines()[-1]


def test_a_failsafe_that_cannot_be_read_is_not_assumed_safe():
    (problem,) = harmful_parameters({name: value for name, value in SAFE.items() if name != "NAV_RCL_ACT"}, 2.0)
    assert "did not report NAV_RCL_ACT" in problem


@pytest.mark.parametrize("guess", [0.26, 0.43])
def test_the_hover_throttle_is_learned_in_flight(guess):
    body, airframe = Body(VEHICLE.airframe, 0.0, 0.0, 0.0), VEHICLE.airframe
    body.state = level_state((0.0, 0.0, 5.0), 0.0)
    tracker = Tracker(TimedTrajectory(0.0, free_stop(np.array([[0.0, 0, 5], [0, 0, 0], [0, 0, 0]])), 0.0))
    steering, px4 = AttitudeSteering(airframe, VEHICLE.px4, guess), Px4Model(airframe, VEHICLE.px4, body.state)
    for step in range(1400):
        if step % round(PERIOD_S / STEP_S) == 0:
            setpoint = steering.setpoint(body.state, tracker.reference(step * STEP_S), np.zeros(3))
        body.step(px4.command(body.state, setpoint), np.zeros(3))
    assert steering.hover_throttle == pytest.approx(1 / 3, abs=0.003) and body.state[2] == pytest.approx(5, abs=0.02)


@pytest.mark.parametrize("controller", ["px4-attitude", "px4-setpoints"])
def test_a_campaign_can_fly_through_the_model_of_px4(controller):
    flight = fly_default(dense(0), vehicle=Vehicle(controller=controller, navigation={"delay_s": 0.06}))
    assert flight.outcome == "success"
    assert fly_default(dense(0)).tracking_rms_m < flight.tracking_rms_m < 0.05


def test_speed_drops_and_clearance_grows_with_the_tracking_error():
    guard = full_guard()
    assert guard.caution() == Caution(0.0, 1.0, 4.0)
    hover_off_plan(guard, 0.5, 0, 2)
    margin_m, speed_share, *_ = guard.caution()
    assert margin_m > 0.48 and speed_share == 0.5
    calm, gusty, stormy = (
        fly_default(
            course((50.0, 0.0, 3.0)), vehicle=Vehicle(controller="px4-setpoints", conditions={"gust_mps": gust})
        )
        for gust in (0.0, 4.0, 12.0)
    )
    assert gusty.outcome == "success" and gusty.score.time_s > 1.05 * calm.score.time_s
    assert stormy.outcome == "stuck" and stormy.detail.startswith("stopping in the most open place")

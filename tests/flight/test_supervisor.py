import math

import numpy as np
import pytest

from bench_top import AIRCRAFT, LIDAR, BenchTop, editing, mission_to
from nprim_flight.control.timed_trajectory import TimedTrajectory
from nprim_flight.drivers.px4.frames import swap_world
from nprim_flight.drivers.px4.messages import ARM, SET_MODE, Mode, set_armed, set_mode
from nprim_flight.onboard.faults import Fault, FaultEvent
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.setpoint_generator import MAX_SETPOINT_OFFSET_M
from nprim_models.scan import Sensor
from nprim_models.trajectory import Quintic
from nprim_sim_workers.vehicle.vehicle import Vehicle
from nprim_sim_workers.worlds.world import World
from rigs import dense

CONTROLS = ["px4-attitude", "px4-setpoints"]


def flown_by(control, **changes):
    return mission_to(aircraft=AIRCRAFT | {"control": control}, **changes)


def in_forest(seed, mission=None):
    return BenchTop(mission or mission_to(64), dense(seed).world, start=(-32.0, 0.0), seed=seed)


@pytest.mark.parametrize("control", CONTROLS)
def test_a_flight_goes_from_the_ground_through_a_forest_to_a_landing(control):
    bench = in_forest(1, flown_by(control, east_m=64)).start()
    assert bench.finish() is None
    assert not bench.modes.is_armed and bench.body.is_on_ground
    assert math.dist(bench.position[:2], (32, 0)) < 1.3  # the tolerance, and 1 % of drift
    assert bench.least_clearance_m > 0.15
    assert bool(bench.sent_since(0, "SET_ATTITUDE")) == (control == "px4-attitude")
    names = [message.fields.get("command", message.name) for message in bench.sent_since(0)]
    assert names[0] == ARM


def test_a_larger_aircraft_with_its_lidar_on_top_keeps_its_own_clearance():
    aircraft = {"radius_m": 0.3, "lidar": LIDAR | {"position_m": [0.05, 0, 0.1]}}
    bench = in_forest(2, mission_to(40, speed_mps=2, aircraft=aircraft, finish="hold")).start()
    bench.run(60, until=lambda: bench.position[0] > 0 or bench.supervisor.fault_event)
    assert bench.supervisor.fault_event is None and bench.position[0] > 0
    assert bench.least_clearance_m > 0.35


def raise_in_planner(bench):
    bench.planning_loop.plan = lambda observation: 1 / 0


FAULTS = {
    "interrupt": (lambda b: b.supervisor.fail(b.now_s, FaultEvent(Fault.INTERRUPTED, "")), Fault.INTERRUPTED, 0.02),
    "raise": (raise_in_planner, Fault.PLANNER, 0.25),
    "hang": (lambda b: setattr(b, "planner_runs", False), Fault.PLANNER, 0.3),
    "silent": (lambda b: setattr(b.lidar, "is_silent", True), Fault.LIDAR, 0.5),
    "covered": (lambda b: setattr(b.lidar, "is_covered", True), Fault.LIDAR, 0.25),
    "stale": (lambda b: setattr(b, "edit", lambda m: None if m.name == "ODOMETRY" else m), Fault.ODOMETRY, 0.2),
    "nan": (lambda b: setattr(b, "edit", editing("ODOMETRY", vy=None)), Fault.ODOMETRY, 0.05),
    "jump": (lambda b: b.pose.jump(np.array([0.0, 3.0, 0.0])), Fault.JUMP, 0.05),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_at_speed_brakes_clear_of_the_trees_and_ends_in_hold(name):
    strike, fault, deadline_s = FAULTS[name]
    bench = in_forest(list(FAULTS).index(name)).reach_speed(after_m=14)
    struck_s, struck_at = bench.now_s, bench.position
    strike(bench)
    assert bench.finish() == fault
    assert bench.supervisor.braking_s - struck_s < deadline_s + 0.07  # a plan that is under way starts first
    done_s = bench.now_s
    bench.run(2)
    assert (bench.modes.mode, bench.modes.intended) == (Mode.HOLD, Mode.HOLD)
    assert bench.speed_mps < 0.3 and math.dist(bench.position, struck_at) < 2.6 + 4 * deadline_s
    assert bench.least_clearance_m > 0.15
    assert bench.sent_since(done_s) == []


def test_a_low_battery_lands():
    bench = BenchTop().reach_speed()
    bench.edit = editing("SYS_STATUS", battery_remaining=19)
    assert bench.finish() == Fault.BATTERY
    assert bench.body.is_on_ground and not bench.modes.is_armed


def test_a_battery_that_is_no_longer_reported_lands():
    bench = BenchTop().reach_speed()
    bench.edit = lambda message: None if message.name == "SYS_STATUS" else message
    assert bench.finish() == Fault.BATTERY


def test_a_lost_pose_is_braked_for_before_the_autopilot_gives_up():
    bench = BenchTop().reach_speed()
    bench.pose.is_lost = True
    assert bench.finish() == Fault.POSE and bench.modes.mode == Mode.HOLD and bench.speed_mps < 0.3


def test_a_remote_control_that_is_lost_is_braked_for():
    bench = BenchTop().reach_speed()
    bench.remote_is_on = False
    assert bench.finish() == Fault.REMOTE and bench.modes.mode == Mode.HOLD


@pytest.mark.parametrize("unknown", [None, 0.0])
def test_a_covariance_that_becomes_unknown_is_braked_for(unknown):
    bench = BenchTop().reach_speed()
    bench.edit = editing("ODOMETRY", pose_covariance=[unknown] * 21)
    assert bench.finish() == Fault.POSE and bench.modes.mode == Mode.HOLD


def test_a_small_step_counts_only_if_the_estimator_calls_it_a_reset():
    bench = BenchTop().reach_speed()
    bench.pose.offset_m = bench.pose.offset_m + np.array([0.0, 0.15, 0.0])
    bench.run(0.2)
    assert bench.supervisor.fault_event is None
    bench.pose.jump(np.array([0.0, 0.15, 0.0]))
    assert bench.finish() == Fault.JUMP


def test_a_short_gap_in_the_odometry_changes_nothing():
    bench = BenchTop(mission_to(8)).start()
    bench.run(20, until=lambda: bench.supervisor.planning.is_navigating)
    bench.edit, gap_s = lambda message: None if message.name == "ODOMETRY" else message, bench.now_s
    bench.run(0.1)
    bench.edit = lambda message: message
    assert bench.finish() is None and bench.sent_since(gap_s, "SET_POSITION") == []


def test_a_second_flight_follows_a_landing():
    bench = BenchTop(mission_to(3)).start()
    assert bench.finish() is None and bench.modes.mode == Mode.OFFBOARD
    bench.supervisor = None
    assert bench.start().finish() is None and bench.position[0] > 4.5


@pytest.mark.parametrize("after_s", [0.05, 0.3, 0.7, 1.0])
def test_a_pilot_who_disarms_is_not_overruled(after_s):
    bench = BenchTop().start()
    bench.run(5, until=lambda: bench.modes.is_armed)
    bench.run(after_s - 0.02)
    bench.autopilot.take(set_armed(False))
    assert bench.finish() and not bench.modes.is_armed and bench.body.is_on_ground


def test_a_pilot_who_goes_back_to_the_first_mode_is_not_overruled():
    bench = BenchTop()
    bench.modes.intended = Mode.POSITION
    bench.start().run(5, until=lambda: bench.modes.is_armed)
    bench.modes.intended, chosen_s = Mode.POSITION, bench.now_s
    bench.run(0.1)
    assert bench.supervisor.fault_event.fault == Fault.PILOT and bench.sent_since(chosen_s) == []


def test_after_a_refusal_to_arm_nothing_more_is_sent():
    bench = BenchTop().start()
    bench.modes.set_armed = lambda armed: False
    assert bench.finish() == Fault.TAKE_OFF and len(bench.sent) == 1


def test_a_fault_latches_although_its_cause_goes_away():
    bench = BenchTop().reach_speed()
    bench.planner_runs = False
    bench.run(0.3)
    bench.planner_runs = True
    assert bench.finish() == Fault.PLANNER and bench.position[0] < 16


def test_a_trajectory_with_nan_never_reaches_the_autopilot():
    bench = BenchTop().reach_speed()
    bench.supervisor.setpoint_generator.follow(TimedTrajectory(bench.now_s, Quintic(np.full((6, 3), np.nan), 2.0), 0.0))
    assert bench.finish() == Fault.PLANNER and bench.modes.mode == Mode.HOLD
    assert all(np.isfinite(np.hstack(list(message.fields.values()))).all() for message in bench.sent_since(0))


@pytest.mark.parametrize("control", CONTROLS)
def test_the_reference_stays_near_an_aircraft_that_is_held_still(control):
    bench = BenchTop(flown_by(control)).reach_speed()
    bench.body.held_per_s = 30.0
    for _ in range(300):
        bench.run(0.01)
        assert (
            math.dist(bench.supervisor.setpoint_generator.reference_W, bench.telemetry.odometry.state[:3])
            < MAX_SETPOINT_OFFSET_M + 0.05
        )
    bench.body.held_per_s, held_at = 0.0, bench.position
    assert bench.finish() == Fault.OFF_TRACK
    bench.run(4)
    assert math.dist(bench.position, held_at) < 1.2


def test_after_a_jump_no_setpoint_points_back_to_the_old_place():
    bench = BenchTop(flown_by("px4-setpoints")).reach_speed()
    bench.pose.jump(np.array([0.0, 3.0, 0.0]))
    jumped_s = bench.now_s
    assert bench.finish() == Fault.JUMP
    places = [swap_world([m.fields[axis] for axis in "xyz"]) for m in bench.sent_since(jumped_s + 0.02, "SET_POS")]
    assert len(places) > 50 and min(north for _, north, _ in places) > 2.5
    assert abs(bench.position[1]) < 0.5


@pytest.mark.parametrize("control", CONTROLS)
@pytest.mark.parametrize("turn_deg", [20, -90])
def test_when_the_heading_is_reset_the_braking_keeps_its_way_among_the_trees(control, turn_deg):
    bench = BenchTop(flown_by(control)).reach_speed()
    reset_at = bench.position
    bench.pose.turn(reset_at, math.radians(turn_deg))
    assert bench.finish() == Fault.JUMP
    assert bench.position[0] > reset_at[0] + 1.5 and abs(bench.position[1] - reset_at[1]) < 0.15


def test_a_velocity_that_px4_leaves_in_the_old_frame_does_not_steer_the_braking():
    bench = BenchTop().reach_speed()
    reset_at = bench.position
    bench.pose.turn(reset_at, math.radians(20))
    bench.edit = lambda m: editing("ODOMETRY", vx=m.fields.get("vx", 0) - 1.3)(m)  # north, by 20 degrees of 4 m/s
    bench.run(3, until=lambda: bench.speed_mps < 0.3)
    assert bench.supervisor.fault_event.fault == Fault.JUMP and bench.speed_mps < 0.3
    assert abs(bench.position[1] - reset_at[1]) < 0.15


@pytest.mark.parametrize("late_s", [0.1, 0.19])
def test_a_plan_that_comes_late_is_dropped_and_the_flight_goes_on(late_s):
    bench = in_forest(1).start()
    bench.run(20, until=lambda: bench.supervisor.planning.is_navigating)  # plans differ most as it sets off
    references, tracker = [], bench.supervisor.setpoint_generator._tracker
    reference = tracker.reference
    tracker.reference = lambda time_s: references.append(reference(time_s)) or references[-1]
    for _ in range(6):
        for bench.report_delay_s, duration_s in ((late_s, 0.22), (0.0, 1.0)):
            bench.run(duration_s)
    velocities, accelerations = (np.array([one.motion[row] for one in references]) for row in (1, 2))
    unexplained_mps = np.linalg.norm(np.diff(velocities, axis=0) - 0.01 * accelerations[:-1], axis=1)
    assert unexplained_mps.max() < 0.02
    assert bench.supervisor.planning.late_plans >= 4
    assert bench.finish() is None and bench.position[0] > 30 and bench.least_clearance_m > 0.15


def test_plans_that_keep_coming_late_end_the_flight():
    bench = BenchTop().reach_speed()
    bench.report_delay_s = 0.12
    assert bench.finish() == Fault.PLANNER and "too late" in bench.supervisor.fault_event.detail
    assert bench.modes.mode == Mode.HOLD


@pytest.mark.parametrize("gains", [{}, {"mc_ref_w_n": 50.0}])
def test_a_stick_takes_over_in_each_release_of_px4(gains):
    bench = BenchTop(vehicle=Vehicle(px4=gains)).reach_speed()
    bench.remote_is_on = False
    for roll in (0.05, 0.1, 0.15):
        bench.modes.take_sticks(roll)
        bench.run(0.02)
    assert bench.finish() == Fault.PILOT and bench.modes.mode == Mode.POSITION


def test_an_updraft_beyond_control_costs_height_and_not_the_way_between_the_trunks():
    bench = in_forest(3, mission_to(64, fence={"min": [-99, -10, -99], "max": [99, 10, 3.2]})).reach_speed(after_m=15)
    bench.body.push_mps2 = np.array([0.0, 0.0, 10.0])
    bench.run(0.8)
    bench.body.push_mps2 = np.zeros(3)
    assert bench.finish() in (Fault.FENCE, Fault.OFF_TRACK) and bench.least_clearance_m > 0.15


def test_leaving_the_fence_ends_the_flight():
    bench = BenchTop(mission_to(fence={"max": [99, 99, 3.2]})).reach_speed(after_m=3)
    bench.body.push_mps2 = np.array([0.0, 0.0, 7.0])
    bench.run(0.8)
    bench.body.push_mps2 = np.zeros(3)
    assert bench.finish() == Fault.FENCE and bench.modes.mode == Mode.HOLD


@pytest.mark.parametrize("phase", [Phase.CLIMBING, Phase.NAVIGATING, Phase.BRAKING, Phase.HANDING_OVER])
def test_control_is_never_taken_back_from_the_pilot(phase):
    bench = BenchTop(mission_to(6)).start()
    bench.run(30, until=lambda: bench.supervisor.phase == phase and bench.modes.is_flying)
    bench.telemetry.mode_s -= 0.1  # no request is due in this very cycle, which would cross the choice on the link
    bench.autopilot.take(set_mode(Mode.RETURN))
    chosen_s = bench.now_s
    assert bench.finish() == Fault.PILOT
    bench.run(1)
    assert bench.modes.mode == Mode.RETURN
    assert bench.sent_since(chosen_s + 0.05) == bench.sent_since(chosen_s, "COMMAND") == []


def test_no_mode_is_asked_for_while_the_pilots_choice_cannot_be_heard():
    bench = BenchTop().reach_speed()
    bench.edit, deaf_s = lambda message: None, bench.now_s
    bench.autopilot.take(set_mode(Mode.RETURN))
    assert bench.finish() == Fault.LINK
    assert bench.sent_since(deaf_s, "COMMAND") == [] and bench.modes.mode == Mode.RETURN


def test_when_only_the_downlink_fails_it_brakes_and_then_falls_silent():
    bench = BenchTop().reach_speed()
    bench.edit, lost_at = lambda message: None, bench.position
    assert bench.finish() == Fault.LINK
    assert bench.modes.mode == Mode.HOLD and math.dist(bench.position, lost_at) < 3.5


@pytest.mark.parametrize("outage", ["program_runs", "uplink_works"])
def test_setpoints_do_not_resume_after_the_autopilots_failsafe(outage):
    bench = BenchTop().reach_speed()
    setattr(bench, outage, False)
    bench.run(1)
    assert bench.modes.is_in_failsafe
    setattr(bench, outage, True)
    back_s = bench.now_s
    assert bench.finish() in (Fault.STALLED, Fault.FAILSAFE, Fault.OFF_TRACK)
    bench.run(1)
    assert bench.sent_since(back_s) == [] and bench.modes.mode == Mode.HOLD


def test_a_hold_that_is_refused_becomes_a_landing():
    bench = BenchTop(mission_to(4, finish="hold")).start()
    bench.run(20, until=lambda: bench.supervisor.phase == Phase.NAVIGATING)
    choose = bench.modes.choose
    bench.modes.choose = lambda mode: mode != Mode.HOLD and choose(mode)
    assert bench.finish() == Fault.POSE and not bench.modes.is_armed
    assert len([m for m in bench.sent_since(0, "COMMAND") if m.fields["command"] == SET_MODE]) > 3


def test_nothing_is_streamed_to_an_aircraft_that_somebody_else_armed():
    bench = BenchTop().start()
    bench.telemetry.armed = True
    assert bench.finish() == Fault.PILOT and bench.sent == []


@pytest.mark.parametrize(("phase", "height_m"), [(Phase.ENGAGING, 0), (Phase.CLIMBING, 1)])
def test_a_fault_on_the_ground_disarms_and_one_in_the_climb_lands(phase, height_m):
    bench = BenchTop().start()
    bench.run(20, until=lambda: bench.supervisor.phase == phase and bench.position[2] > height_m)
    bench.supervisor.fail(bench.now_s, FaultEvent(Fault.INTERRUPTED, ""))
    assert bench.finish() == Fault.INTERRUPTED
    bench.run(0.1)
    assert not bench.modes.is_armed and bench.body.is_on_ground


def test_a_lidar_that_is_covered_with_the_trees_still_out_of_the_maps_range_is_noticed():
    wall = World(columns=np.array([[24.0, 0, 0.5, 15, 0, 10]]))
    bench = BenchTop(mission_to(take_off_m=5, goals=[{"east_m": 40, "north_m": 0, "up_m": 5}]), wall).reach_speed()
    assert bench.position[0] < 12
    bench.lidar.is_covered = True
    assert bench.finish() == Fault.LIDAR and bench.position[0] < 16


def cut_packets_short(bench):
    step = bench.lidar.step
    bench.lidar.step = lambda *now: tuple([packet[:-1] for packet in packets] for packets in step(*now))


def every_twentieth_odometry(message):
    return message if message.name != "ODOMETRY" or message.fields["time_usec"] % 200_000 < 10_000 else None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda b: setattr(b.lidar, "is_silent", True), "lidar is silent"),
        (lambda b: setattr(b.lidar, "is_covered", True), "sees nothing"),
        (lambda b: setattr(b, "edit", every_twentieth_odometry), "5 Hz|no fresh"),
        (lambda b: setattr(b, "delay_s", 0.16), "late"),
        (lambda b: setattr(b, "edit", editing("ODOMETRY", x=math.nan)), "valid odometry"),
        (lambda b: setattr(b, "edit", editing("SYS_STATUS", battery_remaining=30)), "battery is at 30%"),
        (lambda b: setattr(b, "edit", editing("SYS_STATUS", battery_remaining=-1)), "does not report the battery"),
        (lambda b: setattr(b, "edit", editing("SYS_STATUS", onboard_control_sensors_health=0)), "not ready to arm"),
        (lambda b: setattr(b, "edit", editing("ODOMETRY", pose_covariance=[4.0] * 21)), "only to 2.8 m"),
        (lambda b: setattr(b, "edit", editing("ODOMETRY", pose_covariance=[None] * 21)), "no covariance"),
        (lambda b: setattr(b, "edit", editing("ODOMETRY", pose_covariance=[0.0] * 21)), "no covariance"),
        (lambda b: setattr(b, "edit", editing("ODOMETRY", pose_covariance=[-1.0] + [2.0] * 20)), "no covariance"),
        (lambda b: setattr(b, "edit", lambda m: None if m.name == "CURRENT_MODE" else m), "update it to 1.16 or later"),
        (lambda b: setattr(b, "edit", editing("ODOMETRY", x=5227320.5)), "5,227 km from its origin"),
        (lambda b: setattr(b, "uplink_works", False), "answers neither PING"),
        (cut_packets_short, "packets arrive damaged"),
        (lambda b: setattr(b, "remote_is_on", False), "no remote control"),
        (lambda b: setattr(b, "planner_runs", False), "planning process"),
        (lambda b: (b.run(3.5), b.autopilot.take(set_armed(True))), "landed and disarmed"),
    ],
)
def test_arming_is_refused_with_the_cause_and_a_cure(spoil, cause):
    bench = BenchTop()
    spoil(bench)
    (problem,) = bench.problems()
    assert any(words in problem for words in cause.split("|")) and "; " in problem


def test_an_aircraft_that_needs_no_remote_flies_without_one():
    bench = BenchTop(mission_to(5.0, aircraft=AIRCRAFT | {"needs_remote": False}))
    bench.remote_is_on = False
    assert bench.start().finish() is None


def test_a_lidar_that_is_not_mounted_as_stated_is_found_out():
    (problem,) = BenchTop(true_lidar=Sensor(kind="mid360", mount_tilt_deg=-5)).problems()
    assert "15 degrees off its stated mount" in problem

"""What poor odometry and a draining battery make the aircraft do, in simulated time."""

import math

import numpy as np
import pytest

from bench_top import HEAVY_AIRCRAFT, BenchTop, editing, heavy_in_wind, mission_to
from nprim_flight.drivers.px4.messages import NOT_NOW, Mode
from nprim_flight.drivers.px4.parameters import harmful_parameters
from nprim_flight.estimation.odometry.health import CORRIDOR, COVERED, OPEN_GROUND, SATURATED, OdometryHealth, Quality
from nprim_flight.estimation.odometry.status import NOT_RUNNING
from nprim_flight.onboard.battery import BatteryWatch
from nprim_flight.onboard.faults import Fault
from nprim_flight.onboard.odometry_watch import SLOW_MPS
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.preflight import odometry_problems

GOOD = OdometryHealth()


def test_weak_odometry_slows_it_until_that_has_been_good_for_a_while_and_the_log_replays(tmp_path):
    bench = BenchTop(mission_to(60)).reach_speed(4)
    bench.health = lambda: OdometryHealth(Quality.WEAK, OPEN_GROUND)
    bench.run(1.2)
    slowed = len(bench.states)
    bench.run(1)
    bench.health = lambda: GOOD
    bench.run(2.5)
    speeds_mps = np.linalg.norm(np.array(bench.states[slowed:])[:, 3:6], axis=1)
    assert speeds_mps[-1] > 1 and speeds_mps.max() < 1.1 * SLOW_MPS
    bench.run(4)
    assert bench.speed_mps > 3 and bench.supervisor.fault_event is None
    assert [OPEN_GROUND in text for _, text in bench.supervisor.notices] == [True, False]
    assert {one.trajectory_m for one in bench.replayed(tmp_path / "log")} <= {0.0, None}


def test_in_a_corridor_it_turns_back_promptly_and_holds_where_the_odometry_is_good():
    bench = BenchTop()
    bench.health = lambda: OdometryHealth(Quality.POOR, CORRIDOR) if bench.position[0] > 14 else GOOD
    bench.start().reach(Phase.TURNING_BACK)
    assert bench.act("pause")[0] == bench.act("resume")[0] == NOT_NOW
    assert bench.finish() == Fault.POSE and CORRIDOR in bench.supervisor.fault_event.detail
    easts_m = np.array(bench.states)[:, 0]
    assert 0.005 * (easts_m > 14).sum() < 5.5 and easts_m.max() < 17
    assert 6 < bench.position[0] < 12.5 and bench.modes.mode == Mode.HOLD


def test_a_recovery_while_it_brakes_does_not_leave_it_where_the_odometry_was_poor():
    bench = BenchTop().reach_speed(14)
    bench.health, poor_at = lambda: OdometryHealth(Quality.POOR, OPEN_GROUND), bench.position
    bench.reach(Phase.TURNING_BACK)
    bench.health = lambda: GOOD
    assert bench.finish() == Fault.POSE and 2.5 < poor_at[0] - bench.position[0] < 7


def test_odometry_that_stays_poor_ends_the_turn_back_in_hold_over_the_take_off():
    bench = BenchTop().reach_speed(3)
    bench.health = lambda: OdometryHealth(Quality.POOR, OPEN_GROUND)
    assert bench.finish() == Fault.POSE and bench.modes.mode == Mode.HOLD and math.hypot(*bench.position[:2]) < 1


@pytest.mark.parametrize(
    ("health", "lands"),
    [
        (OdometryHealth(Quality.POOR, SATURATED), False),
        (OdometryHealth(Quality.POOR, COVERED), True),
        (OdometryHealth(Quality.LOST, CORRIDOR), True),
    ],
)
def test_odometry_that_flying_back_cannot_mend_is_braked_for_and_a_blind_one_lands(health, lands):
    bench = BenchTop().reach_speed(3)
    bench.health, struck_at = lambda: health, bench.position
    assert bench.finish() == Fault.POSE and health.cause in bench.supervisor.fault_event.detail
    assert 1 < bench.position[0] - struck_at[0] < 3
    assert bench.body.is_on_ground == lands and (lands or bench.modes.mode == Mode.HOLD)


def test_arming_needs_good_odometry_that_px4_uses():
    assert not [*odometry_problems(GOOD)] and "start `nprim odometry`" in next(odometry_problems(NOT_RUNNING))
    assert "weak (open ground); take off where" in next(odometry_problems(OdometryHealth(Quality.WEAK, OPEN_GROUND)))
    for bits, is_own, is_refused in ((11, True, True), (15, True, False), (11, False, False)):
        problems = harmful_parameters({"EKF2_EV_CTRL": bits}, 2, is_own)
        assert any("EKF2_EV_CTRL" in problem for problem in problems) == is_refused


def drain(bench, from_percent, percent_per_s):
    """Returns the function that gives the charge."""
    began_s = bench.now_s

    def percent():
        return from_percent - percent_per_s * (bench.now_s - began_s)

    bench.edit = lambda message: editing("SYS_STATUS", battery_remaining=math.floor(percent()))(message)
    return percent


def test_a_draining_battery_brings_it_home_with_the_reserve_left():
    bench = BenchTop(mission_to(300)).start()
    percent = drain(bench, 56, 0.6)
    bench.reach(Phase.RETURNING)
    assert bench.position[0] > 30 and "way home" in bench.act("goal 50 0 3")[1]
    assert bench.finish() == Fault.BATTERY and not bench.modes.is_armed
    assert math.hypot(*bench.position[:2]) < 1.5 and percent() > 20


def test_it_does_not_turn_home_when_its_own_landing_is_nearer():
    bench = BenchTop(mission_to(55)).start()
    drain(bench, 56, 0.6)
    assert bench.finish() is None and bench.position[0] > 53


def test_a_battery_that_fails_on_the_way_home_lands_near_by():
    bench = BenchTop().reach_speed(20)
    bench.act("return")
    bench.run(4)
    drain(bench, 15, 0)
    assert bench.finish() == Fault.BATTERY and not bench.modes.is_armed and bench.position[0] > 10


def test_a_sag_of_the_voltage_is_not_taken_for_a_rate_of_discharge():
    watch = BatteryWatch()
    for time_s in np.arange(0, 9, 0.2):
        watch.take(time_s, round(max(0.6 - 0.05 * time_s, 0.45), 2))
    assert not watch.is_needed_for(50, 2)


def test_a_blind_aircraft_in_wind_comes_straight_down_before_px4_lands_it():
    mission = mission_to(40, aircraft=HEAVY_AIRCRAFT)
    bench = BenchTop(mission, vehicle=heavy_in_wind(4, 0)).reach_speed(3)
    bench.health = lambda: OdometryHealth(Quality.POOR, COVERED)
    bench.run(1.2)
    stopped_at = bench.position
    assert bench.modes.mode == Mode.OFFBOARD and stopped_at[2] > 1
    bench.supervisor.pause(bench.supervisor._now_s)  # which must not turn the landing into a Hold
    bench.run(3.5)
    assert bench.modes.mode == Mode.LAND and bench.position[2] < 0.5
    assert math.dist(bench.position[:2], stopped_at[:2]) < 0.15

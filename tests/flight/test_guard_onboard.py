"""What the flight program tells the guard, and what it tells the operator of the guard."""

import math
from types import SimpleNamespace

import pytest

from bench_top import HEAVY_AIRCRAFT, BenchTop, heavy_in_wind, mission_to
from nprim_dashboards.catalogue import Metrics
from nprim_flight.log import topics
from nprim_flight.onboard.faults import Fault
from nprim_flight.onboard.health_monitor import Report
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.recorder import Recorder
from nprim_flight.onboard.setpoint_stream import OFF_TRACK_M
from nprim_sim_workers.vehicle.vehicle import Vehicle


def recorder():
    logged, said, metrics = [], [], Metrics()
    return Recorder(SimpleNamespace(send=logged.append), metrics, said.append), logged, said, metrics


def test_in_a_storm_it_says_why_it_slows_and_stops_and_waits_before_it_gives_up():
    bench = BenchTop(mission_to(90, aircraft=HEAVY_AIRCRAFT), vehicle=heavy_in_wind(0, 0)).reach_speed(4)
    (heard, logged, said, metrics), calm_m, began_s = recorder(), bench.report.margin_m, bench.now_s
    bench.blow(wind_mps=(0, 15, 0))
    while bench.supervisor.phase == Phase.NAVIGATING:
        bench.run(0.02)
        heard.report(bench.report)
    fault, detail = bench.supervisor.fault_event
    assert fault == Fault.STUCK and "the wind leaves too little thrust" in detail and bench.now_s - began_s > 30
    assert said[-1] == f"Guard: {detail}" and [record.fields["text"] for record in logged] == said
    updates = [record.fields for record in bench.records if record.topic == topics.UPDATE]
    assert (updates[0]["notice"], updates[-1]["notice"]) == ("", detail)
    assert max(update["margin_m"] for update in updates) > 1.5 * calm_m
    assert metrics.registry.get_sample_value("nprim_flight_guard_margin_meters") == updates[-1]["margin_m"]


def test_a_notice_that_comes_and_goes_is_printed_once_and_so_is_its_end():
    heard, _, said, _ = recorder()
    for step in range(500):
        heard.report(Report(step / 50, notice="slowing" * (step < 200 and step % 2), margin_m=0.3))
    assert said == ["Guard: slowing", "Guard: no longer holding the aircraft back"]


@pytest.mark.parametrize(
    ("margin_m", "error_m", "fault"),
    [(0.9, 0.85, None), (0.2, 0.85, Fault.OFF_TRACK), (math.nan, 0.85, Fault.OFF_TRACK), (3, 1.1, Fault.OFF_TRACK)],
)
def test_an_error_that_the_guard_has_allowed_for_is_no_fault_up_to_a_metre(margin_m, error_m, fault):
    bench = BenchTop().reach_speed(2)
    supervisor, odometry = bench.supervisor, bench.telemetry.odometry
    odometry.state[1] += error_m
    supervisor.take_report(bench.now_s, bench.report._replace(margin_m=margin_m, trajectory=None))
    supervisor.step(bench.now_s)
    assert supervisor.setpoint_generator.error_m > OFF_TRACK_M
    assert (supervisor.fault_event and supervisor.fault_event.fault) == fault


@pytest.mark.parametrize("control", ["px4-attitude", "px4-setpoints"])
def test_the_guard_gets_the_response_of_this_control_on_this_link_as_in_a_benchmark(control):
    bench = BenchTop(mission_to(aircraft=HEAVY_AIRCRAFT | {"control": control}))
    bench.delay_s = 0.06  # all of it toward the program, which takes half for each way
    bench.start().run(20, until=lambda: bench.supervisor.planning.is_navigating)
    (flown,) = (record.fields["envelope"]["response"] for record in bench.records if record.topic == topics.REQUEST)
    prompt, late = (
        Vehicle(airframe=bench.mission.aircraft.airframe, controller=control, link={"delay_s": delay_s}).envelope
        for delay_s in (0, 0.03)
    )
    assert flown == pytest.approx(vars(late.response), abs=0.012) and flown["lag_s"] > prompt.response.lag_s + 0.025

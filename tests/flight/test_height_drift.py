"""An estimate that drifts in height does not sink the aircraft, and terrain is not taken for drift."""

import numpy as np
import pytest

from bench_top import AIRCRAFT, BenchTop, mission_to
from nprim_dashboards.catalogue import Metrics
from nprim_flight.drivers.px4.messages import Mode
from nprim_flight.estimation.height_drift import HeightDrift
from nprim_flight.onboard.faults import Fault
from nprim_flight.onboard.phases import Phase
from nprim_flight.onboard.recorder import Recorder
from nprim_sim_workers.core.time_step import STEP_S
from rigs import dense

TERRAINS = {
    "level": lambda x: 0 * x,
    "uphill": lambda x: 0.15 * np.maximum(x - 5, 0),
    "downhill": lambda x: -0.15 * np.maximum(x - 5, 0),
    "steps": lambda x: 0.2 * (x > 15) + 0.4 * (x > 30) + 1.0 * (x > 45),
}


def flown_over(terrain, drift_mps=0.0, tilt_deg=0.0, speed_mps=4.0, follows=False):
    """The last `Sinking` and true heights over the ground of 20 s at 2.4 m, over the take-off or else the terrain."""
    rng, drift, heights_m = np.random.default_rng(0), HeightDrift(2.1, 0.3), []
    drift.start(0.3)
    for time_s in np.arange(-2, 20, 0.1):
        x, error_m = np.array(speed_mps * max(time_s, 0)), drift_mps * max(time_s, 0) - drift.sinking.correction_m
        position = np.array([x, 0, 2.4 + follows * terrain(x)])
        ahead_m, aside_m = rng.uniform((5 if time_s > -1 else 1, -8), (15, 8), (2000, 2)).T
        seen_m = terrain(x + ahead_m) + error_m - np.radians(tilt_deg) * ahead_m + rng.normal(0, 0.02, 2000)
        drift.add(time_s, position, np.column_stack([x + ahead_m, aside_m, seen_m]), drift.sinking.correction_m)
        heights_m.append(position[2] - error_m - terrain(x))
    return drift.sinking, np.array(heights_m)


@pytest.mark.parametrize("terrain", TERRAINS)
@pytest.mark.parametrize("follows", [False, True])
def test_terrain_is_not_taken_for_drift(terrain, follows):
    sinking, _ = flown_over(TERRAINS[terrain], speed_mps=4 if follows or terrain != "uphill" else 0.8, follows=follows)
    assert abs(sinking.sunk_m) < 0.1 and sinking.correction_m == 0


@pytest.mark.parametrize("terrain", ["level", "uphill", "downhill"])
@pytest.mark.parametrize("speed_mps", [0, 4])
def test_drift_is_found_and_the_height_over_the_ground_is_kept(terrain, speed_mps):
    sinking, heights_m = flown_over(TERRAINS[terrain], drift_mps=0.08, speed_mps=speed_mps, follows=True)
    assert sinking.sunk_m == pytest.approx(1.6, abs=0.1) and heights_m.min() > 2.15


@pytest.mark.parametrize("tilt_deg", [-2, 2])
def test_a_lidar_that_is_tilted_from_its_stated_mount_never_lowers_the_aircraft_and_lifts_it_little(tilt_deg):
    sinking, heights_m = flown_over(TERRAINS["level"], tilt_deg=tilt_deg)
    assert tilt_deg < 0 or sinking.sunk_m > 2
    assert 2.4 <= heights_m.min() <= heights_m.max() < 3


def drifting(control, drift_mps):
    """The aircraft is among trees, and its estimated height starts to rise once it is up."""
    bench = BenchTop(mission_to(30, aircraft=AIRCRAFT | {"control": control}), dense(3).world, start=(-32.0, 0.0))
    bench.start().run(15, until=lambda: bench.supervisor.phase == Phase.NAVIGATING)
    step = bench.pose.step

    def drift(state):
        bench.pose.offset_m = bench.pose.offset_m + (0, 0, drift_mps * STEP_S)
        return step(state)

    bench.pose.step = drift
    return bench


@pytest.mark.parametrize("control", ["px4-attitude", "px4-setpoints"])
def test_a_flight_on_a_drifting_estimate_arrives_at_its_height_and_says_so(control):
    bench, said = drifting(control, 0.15), []
    bench.run(30, until=lambda: bench.supervisor.phase != Phase.NAVIGATING)
    assert bench.supervisor.fault_event is None and bench.pose.offset_m[2] > 1.2
    assert bench.position[2] == pytest.approx(3.0, abs=0.4)
    assert bench.report.sinking.sunk_m == pytest.approx(bench.pose.offset_m[2], abs=0.15)
    log = type("Log", (), {"send": lambda _, record: said.append(record.fields["text"])})()
    Recorder(log, Metrics(), said.append).report(bench.report)
    assert len(said) == 2 and "too high" in said[0]


def test_a_drift_that_is_too_fast_to_correct_ends_in_hold_well_above_the_ground():
    bench = drifting("px4-attitude", 0.8)
    bench.run(5, until=lambda: bench.supervisor.fault_event)
    assert bench.supervisor.fault_event.fault == Fault.HEIGHT and bench.position[2] > 2
    del bench.pose.step
    assert bench.finish() == Fault.HEIGHT and bench.modes.mode == Mode.HOLD and bench.position[2] > 2


def test_drift_before_arming_does_not_leave_a_lower_ground_in_the_map():
    bench = BenchTop(mission_to(8))
    for _ in range(40):
        bench.pose.offset_m = bench.pose.offset_m + np.array([0, 0, 0.015])
        bench.run(0.1)
    bench.start().run(20, until=lambda: bench.position[0] > 4)
    assert bench.report.height_m == pytest.approx(bench.position[2], abs=0.1)
    assert bench.finish() is None and bench.position[0] == pytest.approx(8, abs=1)

"""A sensor keeps its rate on average, whether or not its period is a whole number of steps."""

import numpy as np
import pytest

from nprim_flight.core.airframe import GRAVITY_MPS2, Airframe, level_state
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation, open_simulator
from nprim_sim_workers.core.time_step import STEP_S, is_scan_due, next_scan_step
from nprim_sim_workers.sensors.model import SensorSetup, build_sensor_model
from nprim_sim_workers.vehicle.conditions import Conditions, Disturbances
from nprim_sim_workers.worlds.world import World
from rigs import NATIVE

FLOWN_S = 3.0


def scan_steps(simulation, kind, rate_hz):
    """Of a hover over the floor, after the scan that a grid takes at the start."""
    sensor, world, rng = Sensor(kind=kind, rate_hz=rate_hz, columns=16, rows=8), World(), np.random.default_rng(0)
    simulator, state = open_simulator(simulation), level_state((0.0, 0.0, 1.0), 0.0)
    simulator.reset(world, Airframe(), sensor, state[None])
    noise = Disturbances(Conditions(), rng)
    lidar = build_sensor_model(SensorSetup(sensor, world, 0.15, lambda: simulator.ranges()[0], noise, rng))
    steps = []
    for step in range(round(FLOWN_S / STEP_S) + 1):
        steps += [step] if lidar.poll(step, state, state) and step else []
        state = simulator.step(np.array([[Airframe().mass_kg * GRAVITY_MPS2, 0, 0, 0]]), np.zeros(3))[0]
    return np.array(steps)


@pytest.mark.parametrize("rate_hz", [1, 7, 15, 30, 47])
@pytest.mark.parametrize(
    ("simulation", "kind"),
    [
        (NATIVE, "grid"),
        (NATIVE, "depth"),
        (NATIVE, "mid360"),
        pytest.param(Simulation(name="gazebo"), "grid", marks=pytest.mark.gazebo),
    ],
)
def test_every_scan_comes_within_a_step_of_its_time(simulation, kind, rate_hz):
    steps = scan_steps(simulation, kind, rate_hz)
    assert len(steps) == FLOWN_S * rate_hz
    assert np.abs(steps * STEP_S - np.arange(1, len(steps) + 1) / rate_hz).max() < STEP_S


@pytest.mark.parametrize("period_steps", [4, 5, 7, 10, 20, 200])
def test_a_period_of_whole_steps_is_kept_exactly(period_steps):
    assert set(np.diff(scan_steps(NATIVE, "grid", 1 / (period_steps * STEP_S)), prepend=0)) == {period_steps}


@pytest.mark.parametrize("rate_hz", [1, 7, 10, 30, 33.3, 47, 50])
def test_the_next_scans_step_skips_none_that_is_due(rate_hz):
    sensor = Sensor(rate_hz=rate_hz)
    due = [step for step in range(5000) if is_scan_due(sensor, step)]
    assert [next_scan_step(sensor, step) for step in due[:-1]] == due[1:]

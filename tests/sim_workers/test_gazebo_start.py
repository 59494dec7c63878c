"""Gazebo as a program of the user's starts it."""

import subprocess
import sys

import pytest

from command_line import ENVIRONMENT

PROGRAM = """
import {first}
import os
from nprim_flight.core.airframe import Airframe
from nprim_models.scan import Sensor
from nprim_sim_workers.backends.simulator import Simulation, prove_simulator

prove_simulator(Simulation(name="gazebo"), Airframe(), Sensor())
print(os.environ["HOME"])
"""


def start(first, home):
    environment = {name: value for name, value in ENVIRONMENT.items() if name != "XDG_CACHE_HOME"} | {"HOME": str(home)}
    environment.pop("MESA_SHADER_CACHE_DISABLE", None)
    command = [sys.executable, "-c", PROGRAM.format(first=first)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.gazebo
def test_it_starts_after_torch_has_been_imported(tmp_path):
    start("torch", tmp_path)


@pytest.mark.gazebo
def test_it_writes_nothing_in_a_home_that_workers_share(tmp_path):
    assert start("numpy", tmp_path) == f"{tmp_path}\n"
    assert not list(tmp_path.iterdir())

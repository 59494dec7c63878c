import gc
import os
import shutil
import signal
import sys

import pytest
from hypothesis import settings

from command_line import BENCH, COLLECT, nprim
from nprim_orchestrator.cli import main
from nprim_sim_workers.backends.simulator import Simulation, lack_of
from rigs import write_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(700, 10, 200)  # as `nprim` has it: full collections would take a tenth of the time to compile

LACKS = {
    "gazebo": lambda: lack_of(Simulation(name="gazebo")),
    "isaac": lambda: lack_of(Simulation(name="isaac")),
    "ros": lambda: not shutil.which("rosmaster") and "ROS 1 is not installed",
    "prometheus": lambda: not all(map(shutil.which, ["promtool", "prometheus-pushgateway"])) and "no Prometheus",
}


def pytest_runtest_setup(item):
    if item.get_closest_marker("px4") and not os.environ.get("NPRIM_PX4"):
        pytest.skip("NPRIM_PX4 names no PX4 SITL build")
    for marker, lack in LACKS.items():
        if item.get_closest_marker(marker) and (lacking := lack()):
            (pytest.fail if os.environ.get("NPRIM_REQUIRE_ALL") else pytest.skip)(lacking)


@pytest.fixture(scope="session")
def dataset_folder(tmp_path_factory):
    """About a thousand real samples. Tests must not change it."""
    return write_dataset(tmp_path_factory.mktemp("dataset"), shards=4)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A benchmark and a dataset from one worker, made in a folder that has a `models.py` of the user's."""
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "models.py").write_text("raise RuntimeError('the user has one too')")
    (folder / "printed").write_text(nprim(f"{BENCH} --workers 1 --traces --out bench", folder))
    nprim(f"{COLLECT} --workers 1 --out data", folder)
    return folder


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `nprim` in this process and a new folder. Gives what it printed, or its one line if it must be refused."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(arguments, is_refused=False):
        monkeypatch.setattr(sys, "argv", ["nprim", *arguments.split()])
        if not is_refused:
            main()
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as ending:
            main()
        (line,) = capsys.readouterr().err.splitlines()
        assert ending.value.code == 2
        return line

    return run

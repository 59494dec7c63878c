"""An install and a home that cannot be written to. Root may write anywhere, so files stand where folders would go."""

import os
import shutil
import subprocess

import pytest

import nprim_models
from command_line import BIN, ENVIRONMENT
from nprim_models.errors import InputError
from nprim_sim_workers.backends.isaac.simulator import IsaacSimulator

_CACHES = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")


@pytest.fixture
def homeless(tmp_path):
    package = shutil.copytree(
        nprim_models.__path__[0], tmp_path / "nprim_models", ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    environment = {name: value for name, value in ENVIRONMENT.items() if name not in _CACHES}
    path = os.pathsep.join(filter(None, [str(tmp_path), environment.get("PYTHONPATH")]))

    def run(arguments, **more):
        variables = environment | {"HOME": os.devnull, "PYTHONPATH": path} | more
        return subprocess.run([BIN / "nprim", *arguments.split()], env=variables, capture_output=True, text=True)

    return run


def test_one_line_says_what_to_set_and_that_is_enough(homeless, tmp_path):
    refused = homeless("bench --planners straight --dry-run")
    (line,) = refused.stderr.splitlines()
    assert refused.returncode == 1 and "set HOME or NUMBA_CACHE_DIR" in line
    cured = homeless("bench --planners straight --dry-run", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert (cured.returncode, cured.stderr) == (0, "")


def test_isaac_lab_says_what_to_set(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    with pytest.raises(InputError, match="set XDG_CACHE_HOME"):
        IsaacSimulator(own_lidar=True)

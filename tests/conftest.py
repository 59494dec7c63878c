import os

import numpy  # noqa: F401  Before torch, whose older libstdc++ would otherwise stop Gazebo from loading.
import pytest
from hypothesis import settings

from nprim_models.errors import InputError
from nprim_sim_workers.simulator import Simulation, require_installed
from rigs import write_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("px4") and not os.environ.get("NPRIM_PX4"):
        pytest.skip("NPRIM_PX4 names no PX4 SITL build")
    if item.get_closest_marker("gazebo"):
        try:
            require_installed(Simulation(name="gazebo"))
        except InputError as error:
            (pytest.fail if os.environ.get("NPRIM_REQUIRE_GAZEBO") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def dataset_folder(tmp_path_factory):
    """About a thousand real samples. Tests must not change it."""
    return write_dataset(tmp_path_factory.mktemp("dataset"), shards=4)

"""A new kind of sensor is one module and one entry in the registry. This file is such a module."""

from dataclasses import replace

import pytest

from nprim_models.errors import InputError
from nprim_models.scan import SENSOR_KINDS, SensorSpec
from nprim_orchestrator.campaigns.campaign import variants_of
from nprim_orchestrator.campaigns.trials import Folders, resolve
from nprim_sim_workers.jobs.benchmark import Benchmarker
from nprim_sim_workers.jobs.trial import EpisodeSpec
from nprim_sim_workers.sensors.grid import GridLidar

CAMPAIGN = {
    "planners": ["neural-primitive"],
    "worlds": "tuning",
    "scenario": {"start": [-27, 0, 3], "goal": [-15, 0, 3]},
    "sensor": {"kind": "returns-only"},
}
DELIVERED = []


class ReturnsOnlyLidar(GridLidar):
    """Like most real lidars, it does not say which of its rays missed."""

    def poll(self, step, state, estimate):
        if scan := super().poll(step, state, estimate):
            DELIVERED.append(scan := replace(scan, missed_S=None, ranges_m=None))
        return scan


def resolved(**changes):
    return resolve(variants_of(CAMPAIGN | changes, "", {}), Folders())


def test_one_entry_makes_a_kind_of_sensor_that_can_be_named_and_flown(monkeypatch):
    with pytest.raises(InputError, match="unknown sensor 'returns-only'"):
        resolved()
    monkeypatch.setitem(SENSOR_KINDS, "returns-only", SensorSpec(f"{__name__}:ReturnsOnlyLidar", mount_tilt_deg=-5.0))
    asked = resolved()
    (runner := Benchmarker(asked.trials, asked.files)).start()
    DELIVERED.clear()
    row = runner.fly(EpisodeSpec(asked.trials[0], 0)).measures
    assert row["outcome"] == "success"
    assert len(DELIVERED) >= 10 * row["time_s"] - 1
    assert {scan.sensor.name for scan in DELIVERED} == {"returns-only tilted -5"}
    with pytest.raises(InputError, match="--fast-lidar"):
        resolved(simulation={"name": "gazebo"})

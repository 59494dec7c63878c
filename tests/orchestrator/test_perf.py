"""That `nprim perf` measures what it says. How fast anything is, is not tested."""

import math

import pytest

from nprim_orchestrator.perf import start_up
from nprim_orchestrator.perf.learning import collection_rows, gymnasium_rows
from nprim_orchestrator.perf.planning import field_rows, planning_rows, sizes_mib
from nprim_orchestrator.perf.rows import Row


def test_a_row_is_met_only_at_its_target_and_with_its_work_done():
    rows = [Row("work", 1.0, "baseline", theirs, "ms", 3, counts) for theirs, counts in ((3, 1), (2.9, 1), (9, 0))]
    assert [row.cells["met"] for row in rows] == ["yes", "NO", "NO"]


@pytest.mark.slow
def test_every_row_is_measured_beside_its_baseline():
    *rows, arrivals = planning_rows(1)
    rows += [*field_rows(1), *collection_rows(1), *gymnasium_rows(1)]
    assert "full guard 1/1" in arrivals
    assert all(0 < time < math.inf for row in rows for time in (row.ours, row.theirs))
    assert [row.baseline.split(",")[0] for row in rows[3:7]] == ["fast", "ego", "super", "yopo"]
    assert "7,680 rays at 10 Hz" in rows[0].work and len(rows) == 15 and rows[8].ours < rows[9].ours


@pytest.mark.slow
def test_each_command_is_timed_beside_torch(monkeypatch):
    monkeypatch.setattr(start_up, "_ROUNDS", 1)
    monkeypatch.setattr(start_up, "_SIXTEEN", "--planners straight --episodes 1")
    rows = list(start_up.start_up_rows(is_cold_too=False))
    assert [row.baseline for row in rows] == ["importing torch"] * 3 and all(0 < row.ours < math.inf for row in rows)


def test_the_policy_needs_less_memory_than_the_papers():
    file_mib, policy_mib, flight_mib = sizes_mib()
    assert file_mib < 1.38 and file_mib + 0.04 < policy_mib < 11.5 < flight_mib

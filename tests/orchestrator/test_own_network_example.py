"""examples/own_network.py, on a smaller dataset."""

import runpy
from pathlib import Path

import pytest

import nprim

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_network.py"


@pytest.mark.alone
@pytest.mark.slow
def test_a_network_goes_from_a_dataset_to_a_guarded_benchmark_and_sitl(tmp_path):
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) < 60
    runpy.run_path(str(EXAMPLE))["main"](tmp_path, samples=15_000, episodes=8)
    results = nprim.load_results(tmp_path / "bench")
    guarded, unguarded = results.query("guard == 'full'"), results.query("guard == 'off'")
    assert (guarded.outcome == "success").all()
    # A network that has learned nothing never arrives alone, and has 44 % of its plans replaced: docs/own-network.md.
    assert (unguarded.outcome == "success").sum() >= 4
    assert guarded.guard_interventions.sum() < 0.3 * guarded.replans.sum()
    assert nprim.load_results(tmp_path / "sitl").outcome.tolist() == ["success"]

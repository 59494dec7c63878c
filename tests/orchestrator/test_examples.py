"""The examples of the Python API, run as a user would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import nprim
from command_line import ENVIRONMENT

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, *arguments):
    command = [sys.executable, EXAMPLES / example, *map(str, arguments)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_results_in_pandas(tmp_path):
    printed = run("results_in_pandas.py", tmp_path, 6)
    times_s = nprim.load_results(tmp_path).groupby("planner").time_s.mean()
    assert f"{times_s['npe2enet'] - times_s['neural-primitive']:.2f} s quicker in 6 worlds" in printed
    assert re.search(r"straight +0\.0 ", printed)


@pytest.mark.slow
def test_reinforcement_learning_gives_a_policy_that_the_guard_seldom_overrules(tmp_path):
    """An agent that has not learned hovers at the start, and arrives in none of these flights."""
    run("reinforcement_learning.py", tmp_path, 12_000)
    guarded = nprim.load_results(tmp_path / "bench").query("guard == 'full'")
    assert "collision" not in set(guarded.outcome) and (guarded.outcome == "success").mean() >= 0.8
    assert guarded.guard_interventions.sum() < 0.4 * guarded.replans.sum()

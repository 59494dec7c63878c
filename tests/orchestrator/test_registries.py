"""A world generator, a measure and a Prometheus metric are each added to a copy of the source, by editing one file."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import nprim_dashboards
import nprim_sim_workers
from command_line import BIN, ENVIRONMENT, nprim, rows, total
from nprim_orchestrator.stores.results import COLUMNS

GATE = """
import numpy as np
from nprim_sim_workers.worlds.generator import Layout, WorldGenerator
from nprim_sim_workers.worlds.world import World

class Gate(WorldGenerator):
    width_m: float = 4.0
    def generate(self, request):
        posts = np.array([(3, side * self.width_m / 2, 0.25, 9) for side in (-1, 1)])
        return Layout(World(cylinders=posts), start=(0, 0, 2), goal=(6, 0, 2))
"""
EDITS = {  # by file: a line, and what is put in front of it
    "nprim_sim_workers/worlds/scenario.py": {
        "from nprim_sim_workers.worlds.route import": "from nprim_sim_workers.worlds.gate import Gate\n",
        "    caves: Caves | None": "    gate: Gate | None = None\n",
    },
    "nprim_sim_workers/env/measures.py": {
        "    length_m: Annotated": "    height_m: Annotated[float, Measure(_height_m, 'height m')]\n",
        "def _time_s(": "def _height_m(path):\n    return path.positions[:, 2].mean()\n",
    },
    "nprim_dashboards/catalogue.py": {
        '"replans": self': "'height_m': self._histogram('bench_height_meters', 'Mean.', (1, 3)),\n"
    },
}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The folder that holds the changed source and a run of it, and the environment that runs it."""
    folder = tmp_path_factory.mktemp("extended")
    for package in (nprim_dashboards, nprim_sim_workers):
        shutil.copytree(package.__path__[0], folder / "source" / package.__name__)
    (folder / "source/nprim_sim_workers/worlds/gate.py").write_text(GATE, encoding="utf-8")
    for name, additions in EDITS.items():
        text = (file := folder / "source" / name).read_text(encoding="utf-8")
        for line, addition in additions.items():
            assert text.count(line) == 1
            text = text.replace(line, addition + line)
        file.write_text(text, encoding="utf-8")
    path = os.pathsep.join(filter(None, [str(folder / "source"), ENVIRONMENT.get("PYTHONPATH")]))
    (folder / "gate.toml").write_text("gate.width_m = 3", encoding="utf-8")
    environment = ENVIRONMENT | {"PYTHONPATH": path}
    nprim("bench --planners straight --scenarios gate.toml --episodes 2 --workers 1 --out run", folder, (), environment)
    return folder, environment


def test_a_new_generator_is_flown_stored_and_part_of_the_identity(extended):
    folder, environment = extended
    assert [float(row["min_clearance_m"]) for row in rows(folder / "run")] == pytest.approx([1.25] * 2, abs=0.02)
    assert json.loads((folder / "run/run.json").read_bytes())["trials"][0]["scenario"]["gate"] == {"width_m": 3}
    (folder / "source/nprim_sim_workers/worlds/gate.py").write_text(GATE.replace("0.25", "0.5"), encoding="utf-8")
    command = [BIN / "nprim", "bench", "--planners=straight", "--scenarios=gate.toml", "--dry-run", "--out=run"]
    refused = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert refused.returncode == 2 and "the worlds or the judge has changed" in refused.stderr


def test_a_new_measure_follows_the_old_columns_and_reaches_the_summary_and_the_report(extended):
    run = extended[0] / "run"
    assert list(rows(run)[0]) == [*COLUMNS, "height_m"]
    (summary,) = csv.DictReader((run / "report/summary.csv").read_text("utf-8").splitlines())
    assert float(summary["height_m"]) == pytest.approx(2, abs=0.05)
    assert "height m" in (run / "report.html").read_text("utf-8")
    assert r"height\\m" in (run / "report/summary.tex").read_text("utf-8")


def test_results_from_before_a_measure_open_with_its_column_empty(extended):
    folder, environment = extended
    shutil.copytree(Path(__file__).parents[1] / "stored/0.1.0/results", folder / "old")
    before = rows(folder / "old")
    nprim("report old", folder, (), environment)
    added = ("slowest_cycle_ms", "mean_speed_mps", "mover_clearance_m", "hit", "approach_mps", "moving_toward")
    assert rows(folder / "old") == [row | dict.fromkeys([*added, "height_m"], "") for row in before]


def test_a_new_prometheus_metric_is_fed(extended):
    exposition = (extended[0] / "run/metrics.prom").read_text("utf-8")
    assert total(exposition, "nprim_bench_height_meters_sum", planner="straight") == pytest.approx(4, abs=0.1)

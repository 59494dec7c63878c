"""A benchmark's folder. `results.sqlite` is the record; `episodes.csv` and `run.json` are written from it."""

import csv
import io
import json
import platform
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.errors import InputError, NprimError
from nprim_models.files import write_whole
from nprim_models.geometry import Array
from nprim_models.settings import differences, parse
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.trial import Episode, Trial
from nprim_sim_workers.judge import Outcome

VERSION = 1
DATABASE, TABLE, RECORD, REPORT = "results.sqlite", "episodes.csv", "run.json", "report.html"
COLUMNS = (
    *("episode_id", "planner", "scenario", "sim", "seed", "speed_mps", "guard", "controller", "outcome"),
    *("length_m", "time_s", "jerk_integral", "min_clearance_m", "peak_speed_mps", "plan_ms_p50", "plan_ms_p99"),
    *("guard_interventions", "replans", "trace", "tracking_rms_m", "acceleration_jump_mps2"),
    *("planning_ms_per_s", "mapping_ms", "front_end_ms", "back_end_ms", "model_ms"),
    *("sensor", "lidar", "input_noise", "detail"),
)
_PACKAGES = ("neural-primitive", "numba", "numpy", "ray", "torch")
_SCHEMA = f"""
BEGIN;
CREATE TABLE trials (trial INTEGER PRIMARY KEY, labels TEXT UNIQUE, settings TEXT, versions TEXT);
CREATE TABLE episodes (trial INTEGER, seed INTEGER, row TEXT, outline BLOB, PRIMARY KEY (trial, seed));
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextmanager
def open_results(folder: Path, create: bool) -> Iterator["ResultStore"]:
    path = folder / DATABASE
    if not path.exists():
        if not create:
            raise InputError(f"{folder} holds no results: it has no {DATABASE} from `nprim bench`")
        if taken := [name for name in (TABLE, RECORD, REPORT) if (folder / name).exists()]:
            raise InputError(f"{folder} has a {taken[0]} but no {DATABASE}; choose another --out, so as not to lose it")
    try:
        with closing(sqlite3.connect(path)) as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > VERSION:
                raise InputError(f"{path} has results format {found}; this release reads up to {VERSION}")
            if found == 0:
                database.executescript(_SCHEMA)
            yield ResultStore(folder, database)
    except sqlite3.OperationalError as error:
        raise NprimError(f"cannot use {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is damaged: {error}") from None


class ResultStore:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database

    def admit(self, trials: Sequence[Trial]) -> None:
        """Record these trials, or refuse them all if one would share a table's line with other settings."""
        versions = json.dumps({"python": platform.python_version()} | {name: version(name) for name in _PACKAGES})
        with self._database:
            self._database.execute("DELETE FROM trials WHERE trial NOT IN (SELECT trial FROM episodes)")
            for trial in trials:
                labels, settings = json.dumps(trial.labels), trial.model_dump_json()
                self._database.execute(
                    "INSERT OR IGNORE INTO trials VALUES (NULL, ?, ?, ?)", (labels, settings, versions)
                )
                (stored,) = self._database.execute("SELECT settings FROM trials WHERE labels = ?", (labels,)).fetchone()
                if changes := differences(json.loads(stored), json.loads(settings)):
                    raise InputError(
                        f"{self.folder} holds flights of {trial.planner} on {trial.scenario_name} with other settings "
                        f"({changes[0]}); choose another --out"
                    )

    def finished_seeds(self, trial: Trial, with_trace: bool) -> set[int]:
        return {
            row["seed"]
            for row in self._rows("WHERE trial = ?", self._number(trial))
            if row["outcome"] != Outcome.INFRASTRUCTURE_ERROR
            and (not with_trace or (row["trace"] and (self.folder / row["trace"]).exists()))
        }

    def add(self, episode: Episode, result: Result) -> None:
        row = dict.fromkeys(COLUMNS) | episode.trial.labels | {"episode_id": episode.id, "seed": episode.seed}
        row |= result.measures
        key = (self._number(episode.trial), episode.seed)
        known = next(self._rows("WHERE trial = ? AND seed = ?", *key), None)
        if known and known["outcome"] != Outcome.INFRASTRUCTURE_ERROR:  # it was flown again only for its trace
            if row["outcome"] == Outcome.INFRASTRUCTURE_ERROR:
                return
            if (row["outcome"], row["time_s"]) != (known["outcome"], known["time_s"]):
                raise InputError(f"flight {episode.id} flies differently here, so its trace would not fit its row")
            row = known
        if result.trace:
            row["trace"] = f"traces/{episode.id}.h5"
            (self.folder / "traces").mkdir(exist_ok=True)
            write_whole(self.folder / f"traces/{episode.id}.h5", result.trace)
        with self._database:
            values = (*key, json.dumps(row), result.outline.astype("<f4").tobytes())
            self._database.execute("INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?)", values)
        if not known:
            with (self.folder / TABLE).open("ab") as table:
                table.write(_to_csv([map(row.get, COLUMNS)]))

    def export(self) -> None:
        columns = list(dict.fromkeys(chain(COLUMNS, chain.from_iterable(self._rows()))))  # SITL rows have more
        write_whole(self.folder / TABLE, _to_csv([columns]) + _to_csv(map(row.get, columns) for row in self._rows()))
        stored = self._database.execute("SELECT settings, versions FROM trials ORDER BY trial")
        trials = [json.loads(settings) | {"versions": json.loads(versions)} for settings, versions in stored]
        record = {"format": "nprim-results", "version": VERSION, "trials": trials}
        write_whole(self.folder / RECORD, json.dumps(record, indent=2).encode())

    def trials(self) -> list[Trial]:
        """Those that have flights, oldest first."""
        query = "SELECT settings FROM trials WHERE trial IN (SELECT trial FROM episodes) ORDER BY trial"
        return [parse(Trial, json.loads(settings), DATABASE) for (settings,) in self._database.execute(query)]

    def rows(self, trial: Trial) -> list[dict[str, Any]]:
        return list(self._rows("WHERE trial = ?", self._number(trial)))

    def outline(self, trial: Trial, seed: int) -> Array:
        query = "SELECT outline FROM episodes WHERE trial = ? AND seed = ?"
        (outline,) = self._database.execute(query, (self._number(trial), seed)).fetchone()
        return np.frombuffer(outline, "<f4").reshape(-1, 3)

    def _number(self, trial: Trial) -> int:
        query = "SELECT trial FROM trials WHERE labels = ?"
        return self._database.execute(query, (json.dumps(trial.labels),)).fetchone()[0]

    def _rows(self, condition: str = "", *values: int) -> Iterator[dict[str, Any]]:
        for (row,) in self._database.execute(f"SELECT row FROM episodes {condition} ORDER BY trial, seed", values):
            yield json.loads(row)


def _to_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue().encode()

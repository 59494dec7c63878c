"""A benchmark's folder. `results.sqlite` is the record; `episodes.csv` and `run.json` are written from it."""

import json
import platform
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nprim_models.core.files import append_whole, write_whole, written_whole
from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, NprimError
from nprim_models.policies.shipped import SHIPPED_POLICIES
from nprim_orchestrator.stores.comparability import TASK, code_changes, setting_changes, table_changes, table_of
from nprim_orchestrator.stores.spreadsheet import to_csv
from nprim_orchestrator.stores.stored_settings import is_stated, restored
from nprim_sim_workers.env import track_history
from nprim_sim_workers.env.contact import CONTACT_COLUMNS
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.measures import MEASURES
from nprim_sim_workers.jobs.benchmark import Result
from nprim_sim_workers.jobs.identity import with_code
from nprim_sim_workers.jobs.trial import EpisodeSpec, Trial
from nprim_sim_workers.worlds.scenario import Course

VERSION = 1  # of the results' format
DATABASE = "results.sqlite"
TABLE = "episodes.csv"
RECORD = "run.json"
REPORT = "report.html"
_FIRST_COLUMNS = (  # in the order that users' programs rely on; any newer measure follows them
    *("episode_id", "planner", "scenario", "sim", "seed", "speed_mps", "guard", "controller", "outcome"),
    *("length_m", "time_s", "jerk_integral", "min_clearance_m", "peak_speed_mps", "plan_ms_p50", "plan_ms_p99"),
    *("guard_interventions", "replans", "trace", "tracking_rms_m", "acceleration_jump_mps2"),
    *("planning_ms_per_s", "mapping_ms", "front_end_ms", "back_end_ms", "model_ms", "other_ms"),
    *("sensor", "lidar", "input_noise", "tolerance_m", "study", "detail", "slowest_cycle_ms"),
    *("mean_speed_mps", "mover_clearance_m", *CONTACT_COLUMNS),
)
COLUMNS = tuple(dict.fromkeys([*_FIRST_COLUMNS, *MEASURES]))
_PACKAGES = ("neural-primitive", "numba", "numpy", "ray", "torch")
_SCHEMA = f"""
BEGIN;
CREATE TABLE trials (trial INTEGER PRIMARY KEY, labels TEXT UNIQUE, settings TEXT, versions TEXT);
CREATE TABLE episodes (trial INTEGER, seed INTEGER, row TEXT, outline BLOB, PRIMARY KEY (trial, seed));
CREATE TABLE files (sha256 TEXT PRIMARY KEY, content BLOB);
PRAGMA user_version = {VERSION};
COMMIT;
"""
# Made for the first flight that ends with tracks. A release that does not know the table passes over it.
_TRACKS = "CREATE TABLE IF NOT EXISTS tracks (trial INTEGER, seed INTEGER, last BLOB, PRIMARY KEY (trial, seed))"
_HAS_FLIGHTS = "trial IN (SELECT trial FROM episodes)"
_PAGE = 256  # rows read at once, so that a reader never keeps a running campaign waiting

Row = dict[str, Any]
IsFinished = Callable[[Trial], bool]  # whether the folder has every flight of it that is asked for


@contextmanager
def open_results(folder: Path, create: bool) -> Iterator["ResultStore"]:
    """Open a results folder. With `create`, one that has no database yet is given one."""
    path = folder / DATABASE
    if not path.exists():
        if not create:
            raise InputError(f"{folder} holds no results: it has no {DATABASE} from `nprim bench`")
        if taken := [name for name in (TABLE, RECORD, REPORT) if (folder / name).exists()]:
            raise InputError(f"{folder} has a {taken[0]} but no {DATABASE}; choose another --out, so as not to lose it")
    try:
        with closing(sqlite3.connect(path, timeout=120)) as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > VERSION:
                raise InputError(f"{path} has results format {found}; this release reads up to {VERSION}")
            if found == 0:
                database.executescript(_SCHEMA)
            yield ResultStore(folder, database)
    except sqlite3.OperationalError as error:
        raise NprimError(
            f"cannot use {path}: {error}; finished flights are kept, and the same command resumes"
        ) from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is damaged: {error}") from None


class ResultStore:
    """The trials, flights and files of a results folder."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder = folder
        self._database = database
        self._columns = list(COLUMNS)
        self._admitted_generators: set[str] = set()  # the source hashes of those that the user has just named

    @staticmethod
    def exists_in(folder: Path) -> bool:
        return (folder / DATABASE).exists()

    def require_no_conflict(self, trials: Sequence[Trial], is_finished: IsFinished = lambda _: False) -> list[str]:
        """Raise `InputError` for a trial whose flights would be mixed with unlike ones, in a line or in a table.

        A finished trial adds no flights, so the code and the defaults may have changed since. Returns notes on that.
        """
        tables: dict[tuple[str, ...], list[Trial]] = {}
        lines = {json.dumps(old.labels): old for old in self.trials()}
        for old in lines.values():
            tables.setdefault(table_of(old), []).append(old)
        notes = []
        for new in map(with_code, trials):
            if (line := lines.get(json.dumps(new.labels))) is None:
                for old in tables.get(table_of(new), []):
                    self._refuse(old, new, table_changes(old, new))
                continue
            settings, code = setting_changes(line, new), code_changes(line, new)
            if (settings or code) and line.release != new.release and is_finished(new):
                self._refuse(line, new, [words for key, words in settings.items() if _is_asked_for(new, key)])
                changes = "; ".join([*code[:1], *settings.values()])
                notes.append(f"Finished flights are kept as they were flown, though {changes}.")
            else:
                self._refuse(line, new, [*settings.values(), *code])
        return list(dict.fromkeys(notes))

    def _refuse(self, old: Trial, new: Trial, changes: Sequence[str]) -> None:
        if changes:
            place = "line" if old.labels == new.labels else "table"
            raise InputError(
                f"{self.folder} holds flights of {old.planner} on {old.scenario_name} with other settings or code "
                f"({changes[0]}), so those of {new.planner} cannot join their {place}; choose another --out"
            )

    def admit(
        self, trials: Sequence[Trial], files: Mapping[str, bytes], is_finished: IsFinished = lambda _: False
    ) -> None:
        """Record these trials, and the files without which they could not be flown again."""
        for note in self.require_no_conflict(trials, is_finished):
            print(note)
        self._admitted_generators |= {own.source_sha256 for one in trials if (own := one.scenario.generator)}
        versions = json.dumps({"python": platform.python_version()} | {name: version(name) for name in _PACKAGES})
        records = [(json.dumps(trial.labels), with_code(trial).model_dump_json(), versions) for trial in trials]
        with self._database:
            # One that has no flights yet keeps its place, so that rows come in the order of an undisturbed run.
            self._database.execute(f"UPDATE trials SET settings = NULL WHERE NOT {_HAS_FLIGHTS}")
            renewed = "SET settings = excluded.settings, versions = excluded.versions WHERE settings IS NULL"
            query = f"INSERT INTO trials VALUES (NULL, ?, ?, ?) ON CONFLICT (labels) DO UPDATE {renewed}"
            self._database.executemany(query, records)
            self._database.execute("DELETE FROM trials WHERE settings IS NULL")
            self._database.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", files.items())

    def finished_seeds(self, trial: Trial, with_trace: bool) -> Iterator[int]:
        """Yield the seeds that need not be flown again."""
        for row in self.rows(trial):
            has_trace = with_trace and row["trace"] and (self.folder / row["trace"]).exists()
            if row["outcome"] != Outcome.INFRASTRUCTURE_ERROR and (has_trace or not with_trace):
                yield row["seed"]

    def add(self, flights: Sequence[tuple[EpisodeSpec, Result]]) -> None:
        """Store these flights in one transaction, and append them to the table."""
        with self._database:
            new = [row for episode, result in flights if (row := self._add(episode, result))]
        append_whole(self.folder / TABLE, to_csv(map(row.get, self._columns) for row in new))

    def _add(self, episode: EpisodeSpec, result: Result) -> Row | None:
        """Store one flight. Returns its row, or None if it replaces one."""
        trial, key = episode.trial, (self._number(episode.trial), episode.seed)
        identity = {"episode_id": episode.id, "seed": episode.seed, "tolerance_m": trial.scenario.tolerance_m}
        row: Row = dict.fromkeys(COLUMNS) | trial.labels | identity | result.measures
        stored = self._database.execute("SELECT row FROM episodes WHERE trial = ? AND seed = ?", key).fetchone()
        if stored and (known := json.loads(stored[0]))["outcome"] != Outcome.INFRASTRUCTURE_ERROR:
            if row["outcome"] == Outcome.INFRASTRUCTURE_ERROR:  # it was flown again only for its trace
                return None
            if (row["outcome"], row["time_s"]) != (known["outcome"], known["time_s"]):
                raise InputError(f"flight {episode.id} flies differently here, so its trace would not fit its row")
            row = known
        if result.trace:
            row["trace"] = f"traces/{row['episode_id']}.h5"
            (self.folder / "traces").mkdir(exist_ok=True)
            write_whole(self.folder / row["trace"], result.trace)
        values = (*key, json.dumps(row), result.outline.astype("<f4").tobytes())
        self._database.execute("INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?)", values)
        if len(result.last_tracks):
            self._database.execute(_TRACKS)
            tracks = result.last_tracks.astype("<f4").tobytes()
            self._database.execute("INSERT OR REPLACE INTO tracks VALUES (?, ?, ?)", (*key, tracks))
        return None if stored else row

    def export(self) -> None:
        """Write episodes.csv and run.json afresh from the database."""
        stored = self._database.execute("SELECT labels, settings, versions FROM trials ORDER BY trial").fetchall()
        columns = dict.fromkeys(COLUMNS) | {key: None for labels, *_ in stored for key in json.loads(labels)}
        for trial in self.trials():
            for row in self.rows(trial) if trial.sitl else ():  # they have more measures
                columns |= row
        self._columns = list(columns)
        with written_whole(self.folder / TABLE) as table:
            table.write(to_csv([columns]))
            table.writelines(to_csv([map(row.get, columns)]) for trial in self.trials() for row in self.rows(trial))
        trials = [json.loads(settings) | {"versions": json.loads(versions)} for _, settings, versions in stored]
        record = {"format": "nprim-results", "version": VERSION, "trials": trials}
        write_whole(self.folder / RECORD, json.dumps(record, indent=2).encode())

    def trials(self) -> list[Trial]:
        """Return the trials that have flights, oldest first."""
        stored = self._database.execute(f"SELECT settings FROM trials WHERE {_HAS_FLIGHTS} ORDER BY trial").fetchall()
        return [self._trial(settings) for (settings,) in stored]

    def rows(self, trial: Trial) -> Iterator[Row]:
        query = f"SELECT seed, row FROM episodes WHERE trial = ? AND seed > ? ORDER BY seed LIMIT {_PAGE}"
        number, seed = self._number(trial), -1
        while page := self._database.execute(query, (number, seed)).fetchall():
            yield from (json.loads(row) for _, row in page)
            seed = page[-1][0]

    def row(self, trial: Trial, seed: int) -> Row:
        query = "SELECT row FROM episodes WHERE trial = ? AND seed = ?"
        return json.loads(self._database.execute(query, (self._number(trial), seed)).fetchone()[0])

    def find(self, episode_id: str) -> tuple[Trial, Row]:
        query = "SELECT settings, row FROM episodes JOIN trials USING (trial) WHERE json_extract(row, ?) = ?"
        if not (found := self._database.execute(query, ("$.episode_id", episode_id)).fetchone()):
            raise InputError(f"{self.folder} has no flight {episode_id}; give an episode_id, or a row's number")
        return self._trial(found[0]), json.loads(found[1])

    def tally(self) -> Iterator[tuple[Trial, str, int]]:
        """Yield each trial's number of flights, by outcome."""
        query = "SELECT json_extract(row, '$.outcome'), count(*) FROM episodes WHERE trial = ? GROUP BY 1"
        for trial in self.trials():
            for outcome, flights in self._database.execute(query, (self._number(trial),)).fetchall():
                yield trial, outcome, flights

    def outline(self, trial: Trial, seed: int) -> Array:
        """Return a flight's positions at 10 Hz, for drawing."""
        query = "SELECT outline FROM episodes WHERE trial = ? AND seed = ?"
        (outline,) = self._database.execute(query, (self._number(trial), seed)).fetchone()
        return np.frombuffer(outline, "<f4").reshape(-1, 3)

    def last_tracks(self, trial: Trial, seed: int) -> Array:
        """Return the rows of a flight's track history at its end, for drawing."""
        has_table = self._database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tracks'").fetchone()
        query = "SELECT last FROM tracks WHERE trial = ? AND seed = ?"
        found = has_table and self._database.execute(query, (self._number(trial), seed)).fetchone()
        return np.frombuffer(found[0] if found else b"", "<f4").reshape(-1, track_history.WIDTH)

    def files(self, trial: Trial) -> dict[str, bytes]:
        query = "SELECT content FROM files WHERE sha256 = ?"
        return {sha256: self._database.execute(query, (sha256,)).fetchone()[0] for sha256 in trial.file_hashes}

    def course_to_draw(self, trial: Trial, seed: int) -> Course | None:
        """Return a flight's course for a report, or None if it cannot be made without running stored code.

        A folder may come from a stranger, so a user's generator runs only for the command that was given its code.
        The worlds that it makes then are kept for later reports.
        """
        if not (own := trial.scenario.generator):
            return trial.course(seed, self.files(trial))
        path = self.folder / "worlds" / f"{EpisodeSpec(trial, seed).id}.json"
        if not path.exists() and own.source_sha256 in self._admitted_generators:
            path.parent.mkdir(exist_ok=True)
            write_whole(path, trial.course(seed, self.files(trial)).as_json().encode())
        return Course.from_json(path.read_text(encoding="utf-8")) if path.exists() else None

    def _number(self, trial: Trial) -> int | None:
        found = self._database.execute("SELECT trial FROM trials WHERE labels = ?", (json.dumps(trial.labels),))
        return (found.fetchone() or [None])[0]

    @staticmethod
    def _trial(settings: str) -> Trial:
        return restored(Trial, json.loads(settings))


def _is_asked_for(trial: Trial, key: str) -> bool:
    """Whether the user chose a setting. Defaults, shipped weights and a scan's voxels follow from the release."""
    if key == "policy_sha256":
        return trial.planner not in SHIPPED_POLICIES
    if key.startswith("sensor."):
        return key.removeprefix("sensor.") in trial.shared_sensor_keys
    if key == "scenario.site_sha256" or (key.startswith("scenario.fence") and trial.scenario.route):
        return False
    return key.startswith(TASK) or is_stated(trial, key)

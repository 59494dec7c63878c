"""A trial's flights as columns, and the names under which tables and figures show it."""

import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.core.stages import Stage
from nprim_orchestrator.reporting.statistics import wilson_interval
from nprim_orchestrator.stores.comparability import setting_of, table_changes
from nprim_sim_workers.env.contact import TOWARD_MPS
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.measures import MEASURES
from nprim_sim_workers.jobs.planner_registry import sees_true_world
from nprim_sim_workers.jobs.trial import Trial

OVERSPEED = 1.02  # of the speed limit, in still air: the benchmark's rule
OVERSPEED_IN_WIND = 1.1  # likewise; wind can push an aircraft past a limit that its plan keeps
OUTCOMES = [outcome.value for outcome in Outcome]
STAGES = [f"{stage}_ms" for stage in (*get_args(Stage), "other")]
_COLUMNS = (  # summarised
    *MEASURES,
    *("tracking_rms_m", "plan_ms_p50", "planning_ms_per_s", "replans", "guard_interventions", *STAGES),
    "mover_approach_mps",  # `approach_mps`, where what was hit is a mover
)


@dataclass(frozen=True, eq=False)
class Summary:
    """One line of a table: all flights of one trial, as arrays."""

    trial: Trial
    seeds: Array  # rising
    outcomes: Array  # indices into OUTCOMES
    measures: dict[str, Array]  # NaN where a flight has none

    @property
    def succeeded(self) -> Array:
        return self.outcomes == OUTCOMES.index(Outcome.SUCCESS)

    @property
    def rate(self) -> tuple[float, float, float]:
        """The success rate, and the two ends of its Wilson interval."""
        successes, flights = self.count(Outcome.SUCCESS), len(self.seeds)
        return successes / flights, *wilson_interval(successes, flights)

    @property
    def too_fast(self) -> int:
        """The number of flights that broke the speed limit. With any, the line can claim no win in time."""
        conditions = self.trial.vehicle.conditions
        share = OVERSPEED_IN_WIND if any(conditions.wind_mps) or conditions.gust_mps else OVERSPEED
        return int((self.measures["peak_speed_mps"] > np.float32(share * self.trial.speed_mps)).sum())

    @property
    def has_movers(self) -> bool:
        return len(self.known("mover_clearance_m")) > 0

    @property
    def mover_hits(self) -> tuple[int, int]:
        """The number of collisions with a mover, and of those in which the aircraft was moving toward it."""
        approaches_mps = self.known("mover_approach_mps")
        return len(approaches_mps), int((approaches_mps > TOWARD_MPS).sum())

    @property
    def plan_ms(self) -> float:
        """The one figure for planning time: the median over flights of each flight's median. NaN without any."""
        return float(np.median(known)) if len(known := self.known("plan_ms_p50")) else math.nan

    @property
    def stage_shares(self) -> Array:
        """Each stage's share of the planning time, in the order of STAGES. All are zero where it was not measured."""
        spent_ms = np.array([self.known(stage).sum() for stage in STAGES])
        return spent_ms / (spent_ms.sum() or 1)

    def count(self, outcome: str) -> int:
        return int((self.outcomes == OUTCOMES.index(outcome)).sum())

    def only(self, flights: Array) -> "Summary":
        """Return the summary of the flights that this mask selects."""
        measures = {name: column[flights] for name, column in self.measures.items()}
        return Summary(self.trial, self.seeds[flights], self.outcomes[flights], measures)

    def known(self, measure: str, only_successes: bool = False) -> Array:
        """Return a measure's values, without the flights that lack it."""
        values = self.measures[measure][self.succeeded] if only_successes else self.measures[measure]
        return values[~np.isnan(values)].astype(float)

    def outcome_of(self, seed: int) -> str | None:
        index = int(np.searchsorted(self.seeds, seed))
        return OUTCOMES[self.outcomes[index]] if seed in self.seeds[index : index + 1] else None

    @property
    def planner(self) -> str:
        trial = self.trial
        marks = ["reimplemented"] if trial.baseline and not trial.build else []
        if sees_true_world(trial):
            marks.append("upper bound: sees the true world")
        if trial.baseline == "yopo":
            marks.append(f"within {trial.scenario.tolerance_m:g} m")
        if trial.baseline and self.has_movers:
            marks.append("built for still worlds")
        return f"{trial.planner} ({', '.join(marks)})" if marks else trial.planner

    @property
    def guard(self) -> str:
        noise = f", {100 * self.trial.input_noise:g} % noise" if self.trial.input_noise else ""
        return self.trial.guard + noise if self.trial.is_policy or self.trial.guard != "off" else "-"

    @property
    def name(self) -> str:
        return self.planner if self.guard == "-" else f"{self.planner} (guard {self.guard})"

    @property
    def setting(self) -> dict[str, str]:
        return setting_of(self.trial)


def summarise(trial: Trial, rows: Iterable[Mapping[str, Any]]) -> Summary:
    """Summarise a trial's rows. It takes about sixty bytes a flight, so that a campaign of any size fits in memory."""
    seeds, outcomes, measures = array("q"), array("b"), {name: array("f") for name in _COLUMNS}
    for row in rows:
        seeds.append(row["seed"])
        outcomes.append(OUTCOMES.index(row["outcome"]))
        values = {**row, "mover_approach_mps": row["approach_mps"] if row.get("hit") == "moving" else None}
        for name, column in measures.items():
            column.append(math.nan if values.get(name) is None else values[name])
    columns = {name: np.asarray(column) for name, column in measures.items()}
    return Summary(trial, np.asarray(seeds), np.asarray(outcomes), columns)


def on_same_worlds(one: Summary, other: Summary) -> tuple[Summary, Summary]:
    """Return both summaries, cut down to the seeds that they share."""
    return one.only(np.isin(one.seeds, other.seeds)), other.only(np.isin(other.seeds, one.seeds))


def by_setting(summaries: Iterable[Summary], apart_from: str = "") -> dict[str, list[Summary]]:
    """Group into tables, by their headings, the lines that differ only in planner, guard and `apart_from`.

    A folder may hold unlike lines under one heading, as when an earlier release wrote it. They get tables of their own.
    """
    headed: dict[str, list[_Table]] = {}
    for line in summaries:
        tables = headed.setdefault(", ".join(words for key, words in line.setting.items() if key != apart_from), [])
        if not (table := next((one for one in tables if not one.changes(line, apart_from)), None)):
            tables.append(table := _Table())
        table.add(line)
    groups = {}
    for heading, (first, *others) in headed.items():
        groups[heading] = first.lines
        for number, other in enumerate(others, 2):
            groups[f"{heading} (table {number}: {first.changes(other.lines[0], apart_from)[0]})"] = other.lines
    return groups


class _Table:
    def __init__(self) -> None:
        self.lines: list[Summary] = []
        self._trials: dict[tuple[str, str], Trial] = {}  # one of each planner and guard, as a sweep may have thousands

    def add(self, line: Summary) -> None:
        self.lines.append(line)
        self._trials.setdefault((line.trial.planner, line.trial.guard), line.trial)

    def changes(self, line: Summary, varied: str) -> list[str]:
        return [words for trial in self._trials.values() for words in table_changes(trial, line.trial, varied)]

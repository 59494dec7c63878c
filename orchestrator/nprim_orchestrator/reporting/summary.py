"""A trial's flights as columns, and the names under which tables and figures show it."""

import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from nprim_models.geometry import Array
from nprim_models.stages import Stage
from nprim_orchestrator.reporting.statistics import wilson_interval
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.judge import Outcome

OUTCOMES = [outcome.value for outcome in Outcome]
STAGES = [f"{stage}_ms" for stage in (*get_args(Stage), "other")]
_MEASURES = (
    *("length_m", "time_s", "jerk_integral", "min_clearance_m", "peak_speed_mps"),
    *("plan_ms_p50", "planning_ms_per_s", "replans", "guard_interventions", *STAGES),
)


@dataclass(frozen=True, eq=False)
class Summary:
    trial: Trial
    seeds: Array  # rising
    outcomes: Array  # indices into OUTCOMES
    measures: dict[str, Array]  # NaN where a flight has none

    @property
    def won(self) -> Array:
        return self.outcomes == OUTCOMES.index(Outcome.SUCCESS)

    @property
    def rate(self) -> tuple[float, float, float]:
        """Of success, and the two ends of its interval."""
        won, flights = self.count(Outcome.SUCCESS), len(self.seeds)
        return won / flights, *wilson_interval(won, flights)

    def count(self, outcome: str) -> int:
        return int((self.outcomes == OUTCOMES.index(outcome)).sum())

    def only(self, flights: Array) -> "Summary":
        measures = {name: column[flights] for name, column in self.measures.items()}
        return Summary(self.trial, self.seeds[flights], self.outcomes[flights], measures)

    def known(self, measure: str, only_won: bool = False) -> Array:
        values = self.measures[measure][self.won] if only_won else self.measures[measure]
        return values[~np.isnan(values)].astype(float)

    def outcome_of(self, seed: int) -> str | None:
        index = int(np.searchsorted(self.seeds, seed))
        return OUTCOMES[self.outcomes[index]] if seed in self.seeds[index : index + 1] else None

    @property
    def planner(self) -> str:
        trial = self.trial
        marks = ["reimplemented"] if trial.baseline and not trial.build else []
        if trial.baseline == "yopo":
            marks.append(f"within {trial.scenario.tolerance_m:g} m")
        return f"{trial.planner} ({', '.join(marks)})" if marks else trial.planner

    @property
    def guard(self) -> str:
        noise = f", {100 * self.trial.input_noise:g} % noise" if self.trial.input_noise else ""
        return self.trial.guard + noise if self.trial.policy_sha256 and not self.trial.baseline else "-"

    @property
    def name(self) -> str:
        return self.planner if self.guard == "-" else f"{self.planner} (guard {self.guard})"

    @property
    def setting(self) -> dict[str, str]:
        """All that sets it apart besides its planner and guard, in words."""
        trial, simulation, sitl = self.trial, self.trial.simulation, self.trial.sitl
        sensor = "" if trial.is_own_mount else trial.sensor.name
        if "sensor.mount_tilt_deg" in trial.swept:  # the tilt then has words of its own
            sensor = trial.sensor.kind
        parts = {
            "study": trial.study,
            "scenario": trial.scenario_name,
            "speed_mps": f"{trial.speed_mps:g} m/s",
            "sim": str(trial.labels["sim"]),
            "controller": "" if trial.vehicle.controller == "se3" else trial.vehicle.controller,
            "pose": "outside pose" if sitl and sitl.pose == "outside" else "",
            "fault": f"fault {sitl.fault}" if sitl and sitl.fault != "none" else "",
            "lidar": "fast lidar" if simulation.fast_lidar else "",
            "tracking": "perfect tracking" if simulation.perfect_tracking else "",
            "sensor": sensor,
            "worlds": "tuning worlds" if trial.worlds == "tuning" else "",
        }
        swept = {key: f"{key} = {value}" for key, value in trial.swept.items()}
        return {key: words for key, words in parts.items() if words} | swept


def summarise(trial: Trial, rows: Iterable[Mapping[str, Any]]) -> Summary:
    """About sixty bytes a flight, so that a campaign of any size fits."""
    seeds, outcomes, measures = array("q"), array("b"), {name: array("f") for name in _MEASURES}
    for row in rows:
        seeds.append(row["seed"])
        outcomes.append(OUTCOMES.index(row["outcome"]))
        for name, column in measures.items():
            column.append(math.nan if row.get(name) is None else row[name])
    columns = {name: np.asarray(column) for name, column in measures.items()}
    return Summary(trial, np.asarray(seeds), np.asarray(outcomes), columns)


def on_same_worlds(one: Summary, other: Summary) -> tuple[Summary, Summary]:
    return one.only(np.isin(one.seeds, other.seeds)), other.only(np.isin(other.seeds, one.seeds))


def by_setting(summaries: Iterable[Summary], apart_from: str = "") -> dict[str, list[Summary]]:
    """Under a heading each, the lines that differ only in planner and guard, and in `apart_from`."""
    groups: dict[str, list[Summary]] = {}
    for summary in summaries:
        heading = ", ".join(words for key, words in summary.setting.items() if key != apart_from)
        groups.setdefault(heading, []).append(summary)
    return groups

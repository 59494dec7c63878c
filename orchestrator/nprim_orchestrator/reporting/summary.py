"""One line of the table: a trial's flights, reduced and worded."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, get_args

from nprim_models.baselines.settings import Baselines
from nprim_models.stages import Stage
from nprim_orchestrator.reporting.statistics import wilson_interval
from nprim_sim_workers.jobs.trial import Trial
from nprim_sim_workers.judge import Outcome

OVERSPEED = 1.1  # of the limit


@dataclass(frozen=True)
class Summary:
    trial: Trial
    outcomes: dict[int, str]  # by seed
    cells: dict[str, str]  # by heading

    @property
    def name(self) -> str:
        planner = self.cells["planner"]
        return f"{planner} (guard {self.cells['guard']})" if self.trial.policy_sha256 else planner

    @property
    def successes(self) -> dict[int, bool]:
        return {seed: outcome == Outcome.SUCCESS for seed, outcome in self.outcomes.items()}


def summarise(trial: Trial, rows: Sequence[Mapping[str, Any]]) -> Summary:
    """Every flight counts in the success rate. Means are over successes, since a crash is short and quick."""
    won = [row for row in rows if row["outcome"] == Outcome.SUCCESS]
    low, high = wilson_interval(len(won), len(rows))
    failures = Counter(row["outcome"] for row in rows if row["outcome"] != Outcome.SUCCESS)
    too_fast = sum(speed > OVERSPEED * trial.speed_mps for speed in _known(rows, "peak_speed_mps"))
    replans, rejected = sum(_known(rows, "replans")), sum(_known(rows, "guard_interventions"))
    noise = f", {100 * trial.input_noise:g} % noise" if trial.input_noise else ""
    rays = f", {trial.sensor.columns} x {trial.sensor.rows}" if trial.sensor.kind == "grid" else ""
    cells = {
        "planner": trial.planner + " (reimplemented)" * (trial.planner in Baselines.model_fields),
        "guard": trial.guard + noise if trial.policy_sha256 else "-",
        "success": f"{len(won)}/{len(rows)}",
        "rate (95 % interval)": f"{len(won) / len(rows):.3f} ({low:.3f} to {high:.3f})",
        "failures": ", ".join(f"{count} {outcome}" for outcome, count in failures.most_common()) or "none",
        "length m": _reduce(fmean, _known(won, "length_m"), ".2f"),
        "time s": _reduce(fmean, _known(won, "time_s"), ".2f"),
        "jerk m²/s⁵": _reduce(fmean, _known(won, "jerk_integral"), ".0f"),
        "clearance m": _reduce(fmean, _known(won, "min_clearance_m"), ".2f"),
        "peak m/s": _reduce(max, _known(rows, "peak_speed_mps"), ".2f")
        + (f" ({too_fast} too fast)" if too_fast else ""),
        "plan ms": _reduce(median, _known(rows, "plan_ms_p50"), ".2f"),
        "map / front / back / model ms": " / ".join(
            _reduce(fmean, _known(rows, f"{stage}_ms"), ".2f") for stage in get_args(Stage)
        ),
        "ms per s flown": _reduce(median, _known(rows, "planning_ms_per_s"), ".0f"),
        "rejected": f"{rejected / replans:.1%}" if replans and trial.guard != "off" else "-",
        "sensor": f"{trial.sensor.range_m:.3g} m, {trial.sensor.rate_hz:g} Hz{rays}",
    }
    return Summary(trial, {row["seed"]: row["outcome"] for row in rows}, cells)


def by_setting(summaries: Iterable[Summary]) -> dict[str, list[Summary]]:
    """Under a heading each, the lines that differ only in planner and guard."""
    groups: dict[str, list[Summary]] = {}
    for summary in summaries:
        trial, simulation = summary.trial, summary.trial.simulation
        parts = [trial.scenario_name, f"{trial.speed_mps:g} m/s", str(trial.labels["sim"])]
        parts += [trial.vehicle.controller] * (trial.vehicle.controller != "se3")
        if trial.sitl:
            parts += ["outside pose"] * (trial.sitl.pose == "outside")
            parts += [f"fault {trial.sitl.fault}"] * (trial.sitl.fault != "none")
        parts += ["fast lidar"] * simulation.fast_lidar + ["perfect tracking"] * simulation.perfect_tracking
        parts += [trial.sensor.name] * (trial.sensor.name != "grid")
        parts += ["tuning worlds"] * (trial.worlds == "tuning")
        groups.setdefault(", ".join(parts), []).append(summary)
    return groups


def _known(rows: Iterable[Mapping[str, Any]], column: str) -> list[float]:
    return [row[column] for row in rows if row.get(column) is not None]


def _reduce(reduction: Callable[[list[float]], float], values: list[float], style: str) -> str:
    return format(reduction(values), style) if values else "-"

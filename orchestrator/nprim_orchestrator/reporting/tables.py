"""Summaries as the cells of tables. Every flight counts in a rate; means are over successes, since a crash is short."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from nprim_models.geometry import Array
from nprim_orchestrator.reporting.statistics import half_interval, paired_test, shift_test, wilson_interval
from nprim_orchestrator.reporting.summary import OUTCOMES, STAGES, Summary

OVERSPEED = 1.1  # of the limit
MEANS = {
    "length_m": ("length m", 2),
    "time_s": ("time s", 2),
    "jerk_integral": ("jerk m²/s⁵", 0),
    "min_clearance_m": ("clearance m", 2),
}
Cells = dict[str, str]  # by heading


def cells_of(line: Summary) -> Cells:
    trial, sensor, won, flights = line.trial, line.trial.sensor, int(line.won.sum()), len(line.seeds)
    counts = np.bincount(line.outcomes[~line.won], minlength=len(OUTCOMES))
    failures = [f"{counts[index]} {OUTCOMES[index]}" for index in np.argsort(-counts, kind="stable") if counts[index]]
    too_fast = (line.known("peak_speed_mps") > OVERSPEED * trial.speed_mps).sum()
    replans, rejected = line.known("replans").sum(), line.known("guard_interventions").sum()
    rays = f", {sensor.columns} x {sensor.rows}" * (sensor.kind != "mid360") + " depth" * (sensor.kind == "depth")
    return {
        "planner": line.planner,
        "guard": line.guard,
        "success": f"{won}/{flights}",
        "rate (95 % interval)": "{:.3f} ({:.3f} to {:.3f})".format(won / flights, *wilson_interval(won, flights)),
        "failures": ", ".join(failures) or "none",
        **{heading: _mean(line.known(name, only_won=True), digits) for name, (heading, digits) in MEANS.items()},
        "peak m/s": _reduced(np.max, line.known("peak_speed_mps"), 2) + f" ({too_fast} too fast)" * bool(too_fast),
        "plan ms": _reduced(np.median, line.known("plan_ms_p50"), 2),
        "map / front / back / model / other ms": " / ".join(
            _reduced(np.mean, line.known(stage), 2) for stage in STAGES
        ),
        "ms per s flown": _reduced(np.median, line.known("planning_ms_per_s"), 0),
        "rejected": f"{rejected / replans:.1%}" if replans and trial.guard != "off" else "-",
        "sensor": f"{sensor.range_m:.3g} m, {sensor.rate_hz:g} Hz{rays}",
        "delay ms": f"{1e3 * trial.vehicle.navigation.delay_s:g}",
    }


def figures_of(line: Summary) -> dict[str, Any]:
    """The same as numbers, for a spreadsheet."""
    won, flights = int(line.won.sum()), len(line.seeds)
    low, high = wilson_interval(won, flights)
    figures = line.trial.labels | {"name": line.name, "flights": flights, "rate": won / flights}
    figures |= {"rate_low": low, "rate_high": high}
    figures |= dict(zip(OUTCOMES, np.bincount(line.outcomes, minlength=len(OUTCOMES)).tolist(), strict=True))
    for name in MEANS:
        if len(values := line.known(name, only_won=True)):
            figures[name] = round(float(values.mean()), 4)
        if len(values) > 1:
            figures[f"{name}_half_interval"] = round(half_interval(values), 4)
    reductions: dict[str, Any] = {"plan_ms_p50": np.median, "planning_ms_per_s": np.median} | dict.fromkeys(
        STAGES, np.mean
    )
    return figures | {
        name: round(float(how(known)), 4) for name, how in reductions.items() if len(known := line.known(name))
    }


def pairs_of(lines: Sequence[Summary]) -> list[Cells]:
    """Each two on the worlds that both flew; length and time where both arrived."""
    pairs = []
    for a, b in combinations(lines, 2) if len(lines) <= 8 else ((lines[0], other) for other in lines[1:]):
        _, in_a, in_b = np.intersect1d(a.seeds, b.seeds, assume_unique=True, return_indices=True)
        if not len(in_a):
            continue
        test, both = paired_test(a.won[in_a], b.won[in_b]), a.won[in_a] & b.won[in_b]
        cells = {"A": a.name, "B": b.name, "worlds": str(test.worlds), "only A": str(test.only_first)}
        cells |= {"only B": str(test.only_second), "p": f"{test.p_value:.2g}"}
        for name in ("length_m", "time_s"):
            first, second = a.measures[name][in_a[both]].astype(float), b.measures[name][in_b[both]].astype(float)
            p_value = f" (p {shift_test(first, second, True):.2g})" if both.any() else ""
            cells[f"B - A, {MEANS[name][0]}"] = _mean(second - first, 2) + p_value
        pairs.append(cells)
    return pairs


def _mean(values: Array, digits: int) -> str:
    return _reduced(np.mean, values, digits) + (f" ± {half_interval(values):.{digits}f}" if len(values) > 1 else "")


def _reduced(reduction: Callable[[Array], Any], values: Array, digits: int) -> str:
    return f"{reduction(values):.{digits}f}" if len(values) else "-"

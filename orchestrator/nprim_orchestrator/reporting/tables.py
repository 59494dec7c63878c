"""Summaries as the cells of tables. Every flight counts in a rate; means are over successes, since a crash is short."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from nprim_models.core.geometry import Array
from nprim_orchestrator.reporting.statistics import half_interval, paired_test, shift_test
from nprim_orchestrator.reporting.summary import OUTCOMES, STAGES, Summary, on_same_worlds
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.measures import MEASURES

PLAN_MS = "median plan ms"
MOVERS_HIT = "movers hit (toward)"
MOVER_CLEARANCE = "mover clearance m"
MOVERS_LEGEND = "Movers hit counts the collisions with a mover, and those in which the aircraft was moving toward it."
LEGEND = (
    "Length, time, jerk, clearance and mean speed are means over successes. "
    "A planner that is too fast broke the speed limit, and its time is no win. "
    "Rejected is the share and the number of plans that the guard replaced, or under `check` asked for again."
)
_ALL_PAIRS_OF = 8  # lines; more are each compared with the first alone
MEANS = {column: (one.heading, one.digits) for column, one in MEASURES.items() if one.heading}
Cells = dict[str, str]  # by heading


def cells_of(line: Summary) -> Cells:
    """Return a line of the report's table as text, by heading."""
    trial, sensor, successes, flights = line.trial, line.trial.sensor, int(line.succeeded.sum()), len(line.seeds)
    failures = Counter({name: line.count(name) for name in OUTCOMES if name != Outcome.SUCCESS}).most_common()
    means = {heading: _mean(line.known(name, only_successes=True), digits) for name, (heading, digits) in MEANS.items()}
    if (too_fast := line.too_fast) and successes:
        means["time s"] += " (too fast)"
    replans, rejected = line.known("replans").sum(), line.known("guard_interventions").sum()
    stages = " / ".join(f"{100 * share:.0f}" for share in line.stage_shares)
    size = f"{sensor.columns} x {sensor.rows}{' depth' if sensor.spec.is_camera else ''}"
    rays = "" if sensor.spec.view_deg else f", {size}"
    return {
        "planner": line.planner,
        "guard": line.guard,
        "success": f"{successes}/{flights}",
        "rate (95 % interval)": "{:.3f} ({:.3f} to {:.3f})".format(*line.rate),
        "failures": ", ".join(f"{count} {name}" for name, count in failures if count) or "none",
        **means,
        **(_mover_cells(line) if line.has_movers else {}),
        "peak m/s": _reduced(np.max, line.known("peak_speed_mps"), 2) + (f" ({too_fast} too fast)" if too_fast else ""),
        PLAN_MS: "-" if np.isnan(line.plan_ms) else f"{line.plan_ms:.2f}",
        "map / front / back / model / other %": stages if line.stage_shares.any() else "-",
        "median ms per s flown": _reduced(np.median, line.known("planning_ms_per_s"), 1),
        "rejected": f"{rejected / replans:.1%} ({rejected:.0f})" if replans and trial.guard != "off" else "-",
        "sensor": f"{sensor.range_m:.3g} m, {sensor.rate_hz:g} Hz{rays}",
        "delay ms": f"{1e3 * trial.vehicle.navigation.delay_s:g}",
    }


def _mover_cells(line: Summary) -> Cells:
    clearances_m = line.known("mover_clearance_m", only_successes=True)
    return {MOVERS_HIT: "{} ({})".format(*line.mover_hits), MOVER_CLEARANCE: _mean(clearances_m, 2)}


def rows_of(lines: Sequence[Summary]) -> list[Cells]:
    """Return these lines with the same headings: one whose flights were all lost has no cells for movers."""
    rows = [*map(cells_of, lines)]
    fullest = max(rows, key=len)
    return [dict.fromkeys(fullest, "-") | row for row in rows]


def figures_of(line: Summary) -> dict[str, Any]:
    """Return a line of summary.csv: the same figures as numbers."""
    figures = line.trial.labels | {"name": line.name, "flights": len(line.seeds)}
    figures |= zip(("rate", "rate_low", "rate_high"), line.rate, strict=True)
    figures |= {outcome: line.count(outcome) for outcome in OUTCOMES}
    for name in (*MEANS, "mover_clearance_m"):
        if len(values := line.known(name, only_successes=True)):
            figures[name] = round(float(values.mean()), 4)
        if len(values) > 1:
            figures[f"{name}_half_interval"] = round(half_interval(values), 4)
    for name in ("plan_ms_p50", "planning_ms_per_s", *STAGES):
        if len(values := line.known(name)):
            figures[name] = round(float(np.mean(values) if name in STAGES else np.median(values)), 4)
    if len(values := line.known("peak_speed_mps")):
        figures["peak_speed_mps"] = round(float(values.max()), 4)
    figures["too_fast"] = line.too_fast
    if line.has_movers:
        figures |= zip(("movers_hit", "movers_hit_toward"), line.mover_hits, strict=True)
    return figures


def pairs_of(lines: Sequence[Summary]) -> list[Cells]:
    """Compare each two lines on the worlds that both flew, and their length and time where both arrived."""
    pairs = []
    for pair in combinations(lines, 2) if len(lines) <= _ALL_PAIRS_OF else product(lines[:1], lines[1:]):
        a, b = on_same_worlds(*pair)
        if not len(a.seeds):
            continue
        test, both = paired_test(a.succeeded, b.succeeded), a.succeeded & b.succeeded
        cells = {"A": a.name, "B": b.name, "worlds": str(test.worlds), "only A": str(test.only_first)}
        cells |= {"only B": str(test.only_second), "p": f"{test.p_value:.2g}"}
        for name in ("length_m", "time_s"):
            first, second = a.measures[name][both].astype(float), b.measures[name][both].astype(float)
            verdict = f" (p {shift_test(first, second, True):.2g})" if both.any() else ""
            if name == "time_s" and (later_s := (second - first).sum()):
                letter, line = ("A", pair[0]) if later_s > 0 else ("B", pair[1])
                verdict = f" (no win: {letter} is too fast)" if line.too_fast else verdict
            cells[f"B - A, {MEANS[name][0]}"] = _mean(second - first, 2) + verdict
        pairs.append(cells)
    return pairs


def _mean(values: Array, digits: int) -> str:
    return _reduced(np.mean, values, digits) + (f" ± {half_interval(values):.{digits}f}" if len(values) > 1 else "")


def _reduced(reduction: Callable[[Array], Any], values: Array, digits: int) -> str:
    return f"{reduction(values):.{digits}f}" if len(values) else "-"

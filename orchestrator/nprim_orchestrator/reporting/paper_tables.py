"""A report's tables as a paper prints them: with display names, the number of flights, and the best in bold."""

from collections.abc import Mapping, Sequence

from nprim_orchestrator.reporting.display_names import display_name
from nprim_orchestrator.reporting.latex import to_latex
from nprim_orchestrator.reporting.summary import Summary
from nprim_orchestrator.reporting.tables import MEANS, MOVERS_HIT, PLAN_MS, Cells, rows_of
from nprim_sim_workers.jobs.planner_registry import sees_true_world

_SUCCESS = "success (95\N{NO-BREAK SPACE}%\N{NO-BREAK SPACE}CI)"
_TIME = MEANS["time_s"][0]
_LEFT_OUT = (MEANS["mean_speed_mps"][0],)  # it follows from the length and the time, and the page is narrow
_BEST = {_SUCCESS: max, "length m": min, _TIME: min, "jerk m²/s⁵": min, "clearance m": max, PLAN_MS: min}
_LEGEND = (
    "n is the number of flights, and the interval of success is Wilson's. "
    "Length, time, jerk and clearance are means over successes, and ± is half of their 95 % confidence interval. "
    "The best value is bold, whether or not its lead is significant. "
    "Replaced is the share of plans that a guard rejected."
)
_TOO_FAST = " ‡ marks a planner that broke the speed limit, whose time is no win."
_YOPO = " YOPO counts as arrived farther from the goal than the others."
_PAIRS_LEGEND = (
    "Only A and only B count the worlds that one planner crossed and the other did not, with McNemar's p. "
    "Differences are over the worlds that both crossed: ± is half of their 95 % confidence interval, "
    "and p is Wilcoxon's."
)


def summary_tex(groups: Mapping[str, Sequence[Summary]]) -> str:
    """Return a table for each setting."""
    tables = {setting: [*map(_row, lines, rows_of(lines))] for setting, lines in groups.items()}
    bold = {setting: _best(lines, tables[setting]) for setting, lines in groups.items()}
    every = [line for lines in groups.values() for line in lines]
    notes = _TOO_FAST * any(one.too_fast for one in every) + _YOPO * any(one.trial.baseline == "yopo" for one in every)
    return to_latex(tables, "summary", _LEGEND + notes, bold)


def pairs_tex(pairs: Mapping[str, Sequence[Cells]], summaries: Sequence[Summary]) -> str:
    """Return a table of paired tests for each setting."""
    names = {line.name: display_name(line) for line in summaries}
    tables = {key: [row | {"A": names[row["A"]], "B": names[row["B"]]} for row in rows] for key, rows in pairs.items()}
    return to_latex(tables, "pairs", _PAIRS_LEGEND)


def _row(line: Summary, cells: Cells) -> Cells:
    digits = 2 if len(line.seeds) <= 100 else 3  # so that one failure shows
    rate = "{:.{digits}f} ({:.{digits}f}--{:.{digits}f})".format(*line.rate, digits=digits)
    row = {"planner": display_name(line), "n": str(len(line.seeds)), _SUCCESS: rate}
    shown = [*(name for name, _ in MEANS.values() if name not in _LEFT_OUT), MOVERS_HIT, "peak m/s", PLAN_MS]
    row |= {name: cells[name] for name in shown if name in cells} | {"replaced": cells["rejected"].partition(" (")[0]}
    if line.too_fast:
        row |= {name: row[name].partition(" (")[0] + "‡" for name in (_TIME, "peak m/s") if row[name] != "-"}
    return row


def _best(lines: Sequence[Summary], rows: Sequence[Cells]) -> set[tuple[int, str]]:
    """As printed, so that a tie is bold twice. An upper bound is no rival, and a lone line has none."""
    rivals, best = [index for index, line in enumerate(lines) if not sees_true_world(line.trial)], set()
    for heading, choose in _BEST.items() if len(rivals) > 1 else ():
        texts = {index: rows[index][heading] for index in rivals}
        values = {index: float(text.split()[0]) for index, text in texts.items() if text != "-" and "‡" not in text}
        winner = choose(values.values(), default=0.0)
        best |= {(index, heading) for index, value in values.items() if value == winner and value}
    return best

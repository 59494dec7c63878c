"""The measures of one setting, side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nprim_orchestrator.reporting.display_names import display_name
from nprim_orchestrator.reporting.style import LETTER_IN, LINE_IN, PAGE_IN, Sheet, Style, wrapped
from nprim_orchestrator.reporting.summary import STAGES, Summary

_DISTRIBUTIONS = {"length_m": "Length (m)", "time_s": "Time (s)", "jerk_integral": "Jerk (m²/s⁵)"}
_STAGE_COLOURS = ("#332288", "#44aa99", "#ddcc77", "#aa4499", "#bbbbbb")
_NAME_IN = 1.2  # the widest that a line of a planner's name gets
_MEAN: dict[str, Any] = {"color": "black", "marker": "|", "markersize": 9, "linestyle": ""}


def rate_of(line: Summary) -> tuple[float, float, float]:
    """Return the success rate, and its distances to the two ends of its interval."""
    rate, low, high = line.rate
    return rate, max(rate - low, 0.0), max(high - rate, 0.0)


def measures(lines: Sequence[Summary], styles: Mapping[str, Style], width_in: float = PAGE_IN) -> Figure:
    """Draw the five measures of the paper's Figure 2. One that no line has gets no panel."""
    names = [
        wrapped(display_name(line) + ", too\N{NO-BREAK SPACE}fast" * bool(line.too_fast), _NAME_IN) for line in lines
    ]
    has_plans = any(line.plan_ms > 0 for line in lines)
    shown = [name for name in _DISTRIBUTIONS if any(len(line.known(name, only_successes=True)) for line in lines)]
    sheet = Sheet(width_in)
    success, *others = _panels(sheet, names, 1 + has_plans + len(shown))
    colours = [styles[line.name].color for line in lines]
    rates, below, above = np.array([*map(rate_of, lines)]).T
    success.hlines(range(len(lines)), rates - below, rates + above, colours, linewidth=1.2)
    success.scatter(rates, range(len(lines)), 18, colours, clip_on=False)
    lowest = max(success.get_xlim()[0], -0.02)
    success.set(xlabel="Success", xlim=(lowest, 1 + 0.05 * (1 - lowest)))  # so that no tick is past 1
    legend = _stack_stages(others.pop(0), lines) if has_plans else {}
    for axes, name in zip(others, shown, strict=True):
        _draw_distributions(axes, [line.known(name, only_successes=True) for line in lines], colours)
        axes.set_xlabel(_DISTRIBUTIONS[name])
    if "jerk_integral" in shown:
        _use_log_scale(others[-1])
    return sheet.finished(legend | ({"mean of successes": Line2D([], [], **_MEAN)} if shown else {}))


def _panels(sheet: Sheet, names: Sequence[str], count: int) -> list[Axes]:
    """Panels with a row for each name: side by side across a page, and two abreast in a column."""
    parts = [name.split("\n") for name in names]
    left_in = 0.15 + LETTER_IN * max(len(text) for name in parts for text in name)
    height_in = len(names) * (0.08 + LINE_IN * max(map(len, parts)))
    abreast, panels = count if sheet.width_in == PAGE_IN else 2, []
    for first in range(0, count, abreast):
        panels += (row := sheet.row(min(abreast, count - first), height_in, left_in))
        row[0].set_yticks(range(len(names)), names)
    for axes in panels:
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        axes.grid(axis="x", alpha=0.3)
    return panels


def _draw_distributions(axes: Axes, columns: Sequence[np.ndarray], colours: Sequence[str]) -> None:
    """Draw each line's quartiles, its 5th to 95th percentile and its mean."""
    for row, (values, colour) in enumerate(zip(columns, colours, strict=True)):
        if len(values):
            p5, p25, p75, p95 = np.percentile(values, [5, 25, 75, 95])
            axes.hlines([row, row], [p5, p25], [p95, p75], colour, linewidth=[1, 6])
            axes.plot(values.mean(), row, **_MEAN)
        else:
            axes.text(0.05, row, "no success", va="center", color="#666666", transform=axes.get_yaxis_transform())


def _stack_stages(axes: Axes, lines: Sequence[Summary]) -> dict[str, object]:
    """Draw planning time by stage, and return the stages' legend.

    Each bar is as long as the table's figure, and unmeasured time is all "other".
    """
    shares = np.array([line.stage_shares for line in lines])
    shares[~shares.any(axis=1), -1] = 1
    spent, legend = shares * np.nan_to_num([[line.plan_ms] for line in lines]), dict[str, object]()
    for column in np.flatnonzero(spent.any(axis=0)):
        left, colour = spent[:, :column].sum(axis=1), _STAGE_COLOURS[column]
        bars = axes.barh(range(len(lines)), spent[:, column], 0.55, left, color=colour)
        legend[STAGES[column].removesuffix("_ms").replace("_", " ")] = bars
    axes.bar_label(bars, [f"{total:.2f}" if total else "" for total in spent.sum(axis=1)], padding=2, fontsize=7)
    axes.set(xlabel="Median plan (ms)", xlim=(0, 1.5 * spent.sum(axis=1).max()))
    return legend


def _use_log_scale(axes: Axes) -> None:
    """Use a logarithmic axis if the values span two decades, as planners' jerks can."""
    low, high = axes.dataLim.intervalx
    if low > 0 and high > 100 * low:
        ticks = 10.0 ** np.arange(np.ceil(np.log10(low)), np.log10(high), 1 + (high > 300 * low))
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        axes.minorticks_off()

"""The measures of one setting side by side, and success against anything that was varied."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nprim_orchestrator.reporting.style import Style, styles_of
from nprim_orchestrator.reporting.summary import STAGES, Summary, by_setting

_DISTRIBUTIONS = {"length_m": "Length (m)", "time_s": "Time (s)", "jerk_integral": "Jerk integral (m²/s⁵)"}
_STAGE_COLOURS = ("#332288", "#44aa99", "#ddcc77", "#aa4499", "#bbbbbb")


def rate_of(line: Summary) -> tuple[float, float, float]:
    """Return the success rate, and its distances to the two ends of its interval."""
    rate, low, high = line.rate
    return rate, max(rate - low, 0.0), max(high - rate, 0.0)


def measures(lines: Sequence[Summary], styles: Mapping[str, Style]) -> Figure:
    """Draw the five measures of the paper's Figure 2."""
    figure = Figure(figsize=(12, 1.15 + 0.36 * len(lines)), layout="constrained")
    success, latency, *distributions = figure.subplots(1, 5, sharey=True)
    for row, line in enumerate(lines):
        (rate, below, above), colour = rate_of(line), styles[line.name].color
        success.errorbar(rate, row, xerr=[[below], [above]], fmt="o", color=colour, capsize=3, clip_on=False)
        for axes, name in zip(distributions, _DISTRIBUTIONS, strict=True):
            if len(values := line.known(name, only_successes=True)):
                p5, p25, p75, p95 = np.percentile(values, [5, 25, 75, 95])
                axes.hlines([row, row], [p5, p25], [p95, p75], colour, linewidth=[1, 7])
                axes.plot(values.mean(), row, "|", color="black", markersize=11)
    _stack_stages(latency, lines)
    names = [f"{line.name}, too\N{NO-BREAK SPACE}fast" if line.too_fast else line.name for line in lines]
    success.set_yticks(range(len(lines)), [textwrap.fill(name, 38) for name in names])
    success.set(ylim=(len(lines) - 0.5, -0.5), xlabel="Success", xlim=(max(success.get_xlim()[0], -0.02), 1.02))
    for axes, label in zip(distributions, _DISTRIBUTIONS.values(), strict=True):
        axes.set_xlabel(label)
    _use_log_scale(distributions[-1])
    for axes in figure.axes:
        axes.grid(axis="x", alpha=0.3)
    mean = Line2D([], [], color="black", marker="|", markersize=11, linestyle="", label="mean over successes")
    handles = [*latency.get_legend_handles_labels()[0], mean]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False)
    return figure


def _stack_stages(axes: Axes, lines: Sequence[Summary]) -> None:
    """Draw planning time by stage. Each bar is as long as the table's figure; unmeasured time is all "other"."""
    shares = np.array([line.stage_shares for line in lines])
    shares[~shares.any(axis=1), -1] = 1
    spent = shares * np.nan_to_num([[line.plan_ms] for line in lines])
    for column, (stage, colour) in enumerate(zip(STAGES, _STAGE_COLOURS, strict=True)):
        label, left = stage.removesuffix("_ms").replace("_", " "), spent[:, :column].sum(axis=1)
        bars = axes.barh(range(len(lines)), spent[:, column], 0.55, left, color=colour, label=label)
    axes.bar_label(bars, [f"{total:.2f}" if total else "" for total in spent.sum(axis=1)], padding=2, fontsize=8)
    axes.set(xlabel="Median plan time (ms)", xlim=(0, 1.3 * spent.sum(axis=1).max() or 1))


def _use_log_scale(axes: Axes) -> None:
    """Use a logarithmic axis if the values span over a decade, as planners' jerks do."""
    low, high = axes.dataLim.intervalx
    if low > 0 and high > 10 * low:
        ticks = 10.0 ** np.arange(np.ceil(np.log10(low)), np.log10(high))
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        axes.minorticks_off()


def trends(summaries: Sequence[Summary], styles: Mapping[str, Style]) -> Iterator[tuple[str, Figure]]:
    """A caption and a figure for the speed limit, and for each swept number, wherever it takes several values."""
    for key in dict.fromkeys(["speed_mps", "input_noise", *(key for line in summaries for key in line.trial.swept)]):
        numeric = [line for line in summaries if isinstance(line.trial.labels.get(key), int | float)]
        groups = {
            setting: lines
            for setting, lines in by_setting(numeric, apart_from=key).items()
            if len({line.trial.labels[key] for line in lines}) > 1
        }
        for first in range(0, len(groups), 2):
            label = "speed limit (m/s)" if key == "speed_mps" else key
            yield f"Success against {label}", _trend(dict([*groups.items()][first : first + 2]), key, label, styles)


def _name(line: Summary, key: str) -> str:
    return (
        replace(line, trial=line.trial.model_copy(update={"input_noise": 0.0})).name
        if key == "input_noise"
        else line.name
    )


def _trend(groups: Mapping[str, Sequence[Summary]], key: str, label: str, styles: Mapping[str, Style]) -> Figure:
    figure, handles = Figure(figsize=(12, 4), layout="constrained"), {}
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (setting, lines) in zip(panels, groups.items(), strict=True):
        names = list(dict.fromkeys(_name(line, key) for line in lines))
        values = sorted({float(line.trial.labels[key]) for line in lines})
        for index, name in enumerate(names):
            points = sorted(
                (float(line.trial.labels[key]), *rate_of(line)) for line in lines if _name(line, key) == name
            )
            x, rate, *errors = np.array(points).T
            aside = 0.008 * (values[-1] - values[0]) * (index - (len(names) - 1) / 2)  # so that equal rates all show
            handles[name] = axes.errorbar(
                x + aside,
                rate,
                errors,
                elinewidth=0.6,
                markersize=4,
                **(styles.get(name) or styles_of(names)[name])._asdict(),
            )
        axes.set(
            title=textwrap.fill(setting, 70), xlabel=label, xticks=values[:: 1 + len(values) // 12], ylim=(-0.02, 1.02)
        )
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Success")
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4, frameon=False)
    return figure

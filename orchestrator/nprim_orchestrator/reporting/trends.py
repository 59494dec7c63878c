"""Success against the speed limit, the forest's density, and each number that was swept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from nprim_orchestrator.reporting.charts import rate_of
from nprim_orchestrator.reporting.display_names import axis_label, display_name
from nprim_orchestrator.reporting.style import LINE_IN, PAGE_IN, Sheet, Style, wrapped
from nprim_orchestrator.reporting.summary import Summary, by_setting
from nprim_sim_workers.worlds.forest import Forest

_DENSITY = "scenario"  # the part of a heading in which forests of different densities differ
_CAPTIONS = {"speed_mps": "speed limit (m/s)", _DENSITY: "density (trunks per 100 m²)"}
_PANELS = 2  # in a figure


def trends(
    summaries: Sequence[Summary], styles: Mapping[str, Style]
) -> Iterator[tuple[str, Callable[[float], Figure]]]:
    """Yield a caption, and what draws its figure at a given width, for each quantity that takes several values."""
    swept = (key for line in summaries for key in line.trial.swept)
    for key in dict.fromkeys([*_CAPTIONS, "input_noise", *swept]):
        groups = by_setting([line for line in summaries if _value(line, key) is not None], apart_from=key)
        varied = [group for group in groups.items() if len({_value(line, key) for line in group[1]}) > 1]
        for first in range(0, len(varied), _PANELS):
            caption = f"Success against {_CAPTIONS.get(key, key)}"
            yield caption, partial(_trend, dict(varied[first : first + _PANELS]), key, styles)


def _value(line: Summary, key: str) -> float | None:
    if key != _DENSITY:
        return float(value) if isinstance(value := line.trial.labels.get(key), int | float) else None
    scenario = line.trial.scenario
    if scenario.site_file or not isinstance(forest := scenario.world_generator, Forest):
        return None
    if forest.traps or forest.wires or any(forest.rooms) or scenario.movers:
        return None
    return round(100 * (forest.cylinders + forest.columns) / (forest.size_m[0] * forest.size_m[1]), 1)


def _trend(groups: Mapping[str, Sequence[Summary]], key: str, styles: Mapping[str, Style], width_in: float) -> Figure:
    sheet, legend, abreast = Sheet(width_in), {}, len(groups) if width_in == PAGE_IN else 1
    titles = [wrapped(setting, width_in / abreast - 0.6) for setting in groups]
    above_in = 0.1 + LINE_IN * (1 + max(title.count("\n") for title in titles))
    rows = [sheet.row(abreast, 1.5, 0.55, above_in=above_in) for _ in range(len(groups) // abreast)]
    for axes, title, lines in zip((axes for row in rows for axes in row), titles, groups.values(), strict=True):
        curves: dict[str, list[Summary]] = {}
        for line in lines:
            curves.setdefault(display_name(line, with_noise=key != "input_noise"), []).append(line)
        values = sorted({_value(line, key) or 0.0 for line in lines})
        for index, (name, curve) in enumerate(curves.items()):
            x, rate, *errors = np.array(sorted((_value(line, key), *rate_of(line)) for line in curve)).T
            aside = 0.012 * (values[-1] - values[0]) * (index - (len(curves) - 1) / 2)  # so that equal rates all show
            style = styles[curve[0].name]._asdict()
            legend[name] = axes.errorbar(x + aside, rate, errors, linewidth=1, elinewidth=0.6, markersize=3.5, **style)
        ticks, label = values[:: 1 + len(values) // 9], _CAPTIONS.get(key, "").capitalize() or axis_label(key)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_yticks(np.linspace(0, 1, 5))
        axes.set(title=title, xlabel=label, ylim=(-0.03, 1.03))
        axes.tick_params(labelleft=False)
        axes.grid(alpha=0.3)
    for first, *_ in rows:
        first.set_ylabel("Success")
        first.tick_params(labelleft=True)
    return sheet.finished(legend)

"""The transfer report: how a policy fares in each simulator, and how far each condition can worsen before it fails."""

import math
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from nprim_orchestrator.reporting.charts import rate_of
from nprim_orchestrator.reporting.html import render
from nprim_orchestrator.reporting.statistics import LEVEL, paired_test, wilson_interval
from nprim_orchestrator.reporting.style import PAGE_IN, Sheet, data_url
from nprim_orchestrator.reporting.summary import Summary, on_same_worlds
from nprim_orchestrator.reporting.tables import Cells, cells_of
from nprim_sim_workers.env.judge import Outcome


class Sweep(NamedTuple):
    """One condition that the transfer report worsens."""

    label: str
    values: tuple[Any, ...]  # from the mildest to the worst
    nominal: float = 0.0


SPEED = "speed"  # the name of the study that sweeps the speed limit
SPEEDS_MPS = (2, 3, 4, 5, 6, 7)
SWEEPS = {
    "vehicle.conditions.wind_mps": Sweep("Wind along y (m/s)", ([0, 4, 0], [0, 8, 0], [0, 12, 0])),
    "vehicle.conditions.gust_mps": Sweep("Gusts (m/s)", (2, 4, 6)),
    "vehicle.navigation.delay_s": Sweep("Planning delay (s)", (0.1, 0.2, 0.4)),
    "vehicle.conditions.mass_factor": Sweep("True mass over assumed", (1.15, 1.3, 1.5), 1),
    "vehicle.conditions.position_noise_m": Sweep("Position noise (m)", (0.02, 0.05, 0.1)),
    "vehicle.conditions.velocity_noise_mps": Sweep("Velocity noise (m/s)", (0.1, 0.3, 0.6)),
    "vehicle.conditions.drift_mps": Sweep("Position drift (m/s)", (0.02, 0.05, 0.15)),
}
_SIMULATOR_HEADINGS = ("success", "rate (95 % interval)", "failures", "time s", "peak m/s", "clearance m")
_Series = list[tuple[float, Summary]]


def render_margins(
    lines: Sequence[Summary], skipped: Mapping[str, str], policy: str, airframe: str
) -> tuple[bytes, dict[str, list[Cells]]]:
    """Return the page, and its tables by title."""
    by_simulator = [line for line in lines if line.trial.study not in (*SWEEPS, SPEED)]
    series: dict[str, _Series] = {}
    for key, sweep in SWEEPS.items():
        nominal = by_simulator[0].trial.vehicle.navigation.delay_s if key.endswith("delay_s") else sweep.nominal
        swept = [(float(np.max(line.trial.swept[key])), line) for line in lines if line.trial.study == key]
        series[sweep.label] = [(nominal, by_simulator[0]), *swept]
    speeds = [(line.trial.speed_mps, line) for line in lines if line.trial.study == SPEED]
    gaps = [_gap(by_simulator[0], line) for line in by_simulator[1:] if not line.trial.sitl]
    tables = {
        "Through the simulators": [_simulator_row(line) for line in by_simulator],
        **({"The gap from the native simulator, world by world": gaps} if gaps else {}),
        "Where success starts to fall": [_margin(label, points) for label, points in series.items()],
        "The highest speed without a collision": [_highest_speed(speeds)],
    }
    picture = data_url(_figure(series | {"Speed limit (m/s)": speeds}))
    return render("transfer", tables=tables, picture=picture, skipped=skipped, policy=policy, airframe=airframe), tables


def _simulator_row(line: Summary) -> Cells:
    cells = cells_of(line)
    return {"simulator": str(line.trial.labels["sim"]), "world": line.trial.scenario_name} | {
        key: cells[key] for key in _SIMULATOR_HEADINGS
    }


def _gap(native: Summary, other: Summary) -> Cells:
    """Means are over the worlds that both crossed."""
    ours, theirs = on_same_worlds(native, other)
    test, both = paired_test(ours.succeeded, theirs.succeeded), ours.succeeded & theirs.succeeded
    cells = {"simulator": str(other.trial.labels["sim"]), "only native arrived": str(test.only_first)}
    cells["only it arrived"] = str(test.only_second)
    for heading, name in {"tracking RMS m": "tracking_rms_m", "time s": "time_s"}.items():
        means = [line.measures[name][both].mean() for line in (ours, theirs)] if both.any() else []
        cells[f"{heading}: native, it"] = ", ".join(f"{mean:.3g}" for mean in means) or "-"
    return cells


def _margin(label: str, points: _Series) -> Cells:
    """Return where success first falls. With few flights a loss is rarely significant, so any loss is shown too."""
    (_, nominal), *worse = points

    def first(values: list[tuple[float, Summary]]) -> str:
        return (
            "{:g} ({})".format(values[0][0], cells_of(values[0][1])["success"])
            if values
            else f"not up to {worse[-1][0]:g}"
        )

    tests = [(point, paired_test(*(line.succeeded for line in on_same_worlds(nominal, point[1])))) for point in worse]
    lower = [(point, test.p_value) for point, test in tests if test.only_first > test.only_second]
    return {
        "condition": label,
        "first fewer successes": first([point for point, _ in lower]),
        "first significantly fewer": first([point for point, p_value in lower if p_value < LEVEL]),
        "first collision": first([one for one in points if one[1].count(Outcome.COLLISION)]),
    }


def _highest_speed(points: _Series) -> Cells:
    """Return the highest speed at and below which it arrived and hit nothing. Only arrivals count in the interval."""
    if not (
        free := list(
            takewhile(lambda point: point[1].succeeded.any() and not point[1].count(Outcome.COLLISION), points)
        )
    ):
        return {"limit m/s": f"none: it fails at {points[0][0]:g}"}
    speed_mps, line = free[-1]
    lengths_m, times_s = (line.known(name, only_successes=True) for name in ("length_m", "time_s"))
    return {
        "limit m/s": f"{speed_mps:g}" + (" (the highest tried)" if len(free) == len(points) else ""),
        "mean m/s": f"{lengths_m.sum() / times_s.sum():.1f}" if len(times_s) else "-",
        "success": cells_of(line)["success"],
        "chance of a collision (95 % interval)": f"0 to {wilson_interval(0, int(line.succeeded.sum()))[1]:.3f}",
        "peak m/s": cells_of(line)["peak m/s"],
    }


def _figure(series: Mapping[str, _Series]) -> Figure:
    sheet, abreast = Sheet(PAGE_IN), math.ceil(len(series) / 2)
    rows = [sheet.row(abreast, 1.1) for _ in range(2)]
    for axes, (label, points) in zip([*rows[0], *rows[1]], series.items(), strict=False):
        values, (rate, *errors) = [value for value, _ in points], np.array([rate_of(line) for _, line in points]).T
        collided = [line.count(Outcome.COLLISION) / len(line.seeds) for _, line in points]
        legend = {
            "success": axes.errorbar(values, rate, errors, fmt="o-", color="#0072b2", markersize=3, capsize=2),
            "collision": axes.plot(values, collided, "X--", color="#d55e00", markersize=4)[0],
        }
        axes.set(xlabel=label, yticks=[0, 0.5, 1], ylim=(-0.04, 1.04))
        axes.tick_params(labelleft=axes in (rows[0][0], rows[1][0]))
        axes.grid(alpha=0.3)
    return sheet.finished(legend)

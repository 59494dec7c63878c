"""A world from above, with the flights through it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Rectangle

from nprim_models.geometry import Array
from nprim_orchestrator.reporting.style import Style
from nprim_sim_workers.judge import Outcome
from nprim_sim_workers.worlds.scenario import Course

_CLOSE_M = np.array([7.5, 4.0])


@dataclass(frozen=True)
class Track:
    name: str
    outcome: str
    positions: Array  # (n, 3)
    style: Style


def overview(course: Course, tracks: Sequence[Track]) -> Figure:
    figure = Figure(figsize=(12, 4.9), layout="constrained")
    axes = figure.subplots()
    draw_course(axes, course)
    lines = [_draw_track(axes, track) for track in tracks]
    axes.autoscale_view()
    labels = [f"{track.name}: {track.outcome}" for track in tracks]
    figure.legend(lines, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def close_up(course: Course, track: Track) -> Figure:
    """Where a flight ended."""
    figure = Figure(figsize=(4.4, 2.6), layout="constrained")
    axes = figure.subplots()
    draw_course(axes, course)
    _draw_track(axes, track)
    (left, bottom), (right, top) = track.positions[-1, :2] - _CLOSE_M, track.positions[-1, :2] + _CLOSE_M
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="", ylabel="")
    return figure


def draw_course(axes: Axes, course: Course) -> None:
    world = course.world
    trunks = [Circle((x, y), radius) for x, y, radius, _ in world.cylinders]
    columns = [
        Rectangle((x - dx, y - dy), 2 * dx, 2 * dy, angle=np.degrees(yaw), rotation_point="center")
        for x, y, dx, dy, yaw, _ in world.columns
    ]
    axes.add_collection(PatchCollection([*trunks, *columns], facecolor="#6b6b6b", linewidth=0))
    axes.add_collection(LineCollection(list(world.capsules[:, [0, 1, 3, 4]].reshape(-1, 2, 2)), colors="#b9b9b9"))
    axes.plot(*course.start[:2], "ko")
    for goal in course.goals:
        axes.add_patch(Circle(goal[:2], course.tolerance_m, fill=False))
        axes.plot(*goal[:2], "k*")
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")


def _draw_track(axes: Axes, track: Track) -> Line2D:
    (colour, dashes, _), (x, y, _) = track.style, track.positions.T
    if track.outcome != Outcome.SUCCESS:
        axes.plot(x[-1:], y[-1:], "X", color=colour, markersize=10, markeredgecolor="white", zorder=4)
    return axes.plot(x, y, color=colour, linestyle=dashes, linewidth=1.6)[0]

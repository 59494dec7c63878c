"""A world from above, with the flights through it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from nprim_models.geometry import Array
from nprim_sim_workers.judge import Outcome
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.world import World

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_DASHES = ("-", "--", "-.", ":")


@dataclass(frozen=True)
class Track:
    name: str
    outcome: str
    positions: Array  # (n, 3)
    style: int  # the same for one planner in every view


def draw(course: Course, tracks: Sequence[Track]) -> bytes:
    """As SVG."""
    figure = Figure(figsize=(12, 4.9), layout="constrained")
    axes = figure.subplots()
    _draw_world(axes, course.world)
    lines = []
    for track in tracks:
        colour, (x, y, _) = _COLOURS[track.style % len(_COLOURS)], track.positions.T
        lines += axes.plot(x, y, color=colour, linestyle=_DASHES[track.style % len(_DASHES)], linewidth=1.6)
        if track.outcome != Outcome.SUCCESS:
            axes.plot(x[-1:], y[-1:], "X", color=colour, markersize=10, markeredgecolor="white", zorder=4)
    axes.plot(*course.start[:2], "ko")
    for goal in course.goals:
        axes.add_patch(Circle(goal[:2], course.tolerance_m, fill=False))
        axes.plot(*goal[:2], "k*")
    axes.autoscale_view()
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    labels = [f"{track.name}: {track.outcome}" for track in tracks]
    legend = figure.legend(lines, labels, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _draw_world(axes: Axes, world: World) -> None:
    trunks = [Circle((x, y), radius) for x, y, radius, _ in world.cylinders]
    columns = [
        Rectangle((x - dx, y - dy), 2 * dx, 2 * dy, angle=np.degrees(yaw), rotation_point="center")
        for x, y, dx, dy, yaw, _ in world.columns
    ]
    axes.add_collection(PatchCollection([*trunks, *columns], facecolor="#6b6b6b", linewidth=0))
    axes.add_collection(LineCollection(list(world.capsules[:, [0, 1, 3, 4]].reshape(-1, 2, 2)), colors="#b9b9b9"))

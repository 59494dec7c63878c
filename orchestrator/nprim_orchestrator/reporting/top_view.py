"""A world from above, with the flights through it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Rectangle

from nprim_models.core.geometry import Array
from nprim_orchestrator.reporting.mover_view import MoverView
from nprim_orchestrator.reporting.style import Style
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.track_history import NO_HISTORY
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.voxels import Voxels

_CLOSE_M = np.array([7.5, 4.0])  # half the size of a close-up
_SLICE_M = 0.6  # voxels up to this far above and below the slice are drawn in a lighter shade
_OVER_GROUND_M = 2.2  # the height of the slice through a bare scan
_UNFLOWN_S = 10.0  # of the movers' ways, in a world that is drawn without a flight
_TRAIL_S = 2.0  # of the movers' ways, before the end of a flight
_MAX_PIXELS = 1500  # along a side of that slice


@dataclass(frozen=True)
class FlownPath:
    """One flight's path, as it is drawn."""

    name: str
    outcome: str
    positions: Array  # (n, 3)
    style: Style
    end_s: float = 0.0
    last_tracks: Array = field(default_factory=NO_HISTORY.copy)  # rows of its track history at the end


def overview(course: Course, paths: Sequence[FlownPath]) -> Figure:
    """Draw the whole course, with these flights. Movers are shown at the start, with the ways that they go."""
    figure = Figure(figsize=(12, 4.9), layout="constrained")
    axes = figure.subplots()
    draw_course(axes, course)
    lines = [_draw_path(axes, path) for path in paths]
    view = MoverView(axes, course.world.movers)
    view.show(0.0)
    view.show_ways(0.0, max((path.end_s for path in paths), default=_UNFLOWN_S))
    axes.autoscale_view()
    labels = [f"{path.name}: {path.outcome}" for path in paths]
    if paths:
        figure.legend(lines, labels, loc="outside lower center", ncols=3, frameon=False)
    return figure


def close_up(course: Course, path: FlownPath) -> Figure:
    """Draw the place where a flight ended, with the movers and the tracks at that time."""
    figure = Figure(figsize=(4.4, 2.6), layout="constrained")
    axes = figure.subplots()
    draw_course(axes, course, float(path.positions[-1, 2]))
    _draw_path(axes, path)
    view = MoverView(axes, course.world.movers)
    view.show(path.end_s, float(path.positions[-1, 2]), path.last_tracks)
    view.show_ways(max(path.end_s - _TRAIL_S, 0.0), path.end_s)
    (left, bottom), (right, top) = path.positions[-1, :2] - _CLOSE_M, path.positions[-1, :2] + _CLOSE_M
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="", ylabel="")
    return figure


def draw_course(axes: Axes, course: Course, height_m: float | None = None) -> None:
    """Draw the still obstacles, the start and the goals. Voxels and meshes are sliced, at `height_m` if given."""
    world = course.world
    trunks = [Circle((x, y), radius) for x, y, radius, _ in world.cylinders]
    columns = [
        Rectangle((x - dx, y - dy), 2 * dx, 2 * dy, angle=np.degrees(yaw), rotation_point="center")
        for x, y, dx, dy, yaw, _ in world.columns
    ]
    boxes = [Rectangle((x - dx, y - dy), 2 * dx, 2 * dy) for x, y, _, dx, dy, _ in world.boxes]
    axes.add_collection(PatchCollection(boxes, facecolor="#b9b9b9", linewidth=0))
    axes.add_collection(PatchCollection([*trunks, *columns], facecolor="#6b6b6b", linewidth=0))
    axes.add_collection(LineCollection(list(world.capsules[:, [0, 1, 3, 4]].reshape(-1, 2, 2)), colors="#b9b9b9"))
    if world.voxels:
        _draw_cubes(axes, world.voxels, course, height_m)
    if world.surfaces:
        _draw_triangles(axes, world.surfaces.corners, course, height_m)
    if course.goals:
        axes.plot(*course.start[:2], "ko")
    for goal in course.goals:
        axes.add_patch(Circle(goal[:2], course.tolerance_m, fill=False))
        axes.plot(*goal[:2], "k*")
    x, y = (
        f"{axis} - {shift:.0f} (m)" if shift else f"{axis} (m)"
        for axis, shift in zip("xy", course.origin, strict=False)
    )
    axes.set(aspect="equal", xlabel=x, ylabel=y)


def _draw_cubes(axes: Axes, voxels: Voxels, course: Course, height_m: float | None) -> None:
    """A slice at this height, or one that tilts from the start's to the goal's; for a bare scan, above the ground."""
    (left, bottom, floor), (right, top, _) = voxels.box
    step = 1 + 4 * max(voxels.bricks.shape) // _MAX_PIXELS
    columns = step * np.indices([4 * count // step for count in voxels.bricks.shape[:2]]).reshape(2, -1).T
    if course.goals:
        start, way = np.array(course.start), np.subtract(course.goals[-1], course.start)
        shares = ((columns * voxels.cell_m + (left, bottom) - start[:2]) @ way[:2] / max(way[:2] @ way[:2], 1e-9)).clip(
            0, 1
        )
        heights_m = start[2] + shares * way[2] if height_m is None else np.full(len(columns), height_m)
    else:
        heights_m = (
            floor + 4 * voxels.cell_m * (voxels.bricks != 0).argmax(axis=2)[tuple(columns.T // 4)] + _OVER_GROUND_M
        )
    layers, reach = ((heights_m - floor) / voxels.cell_m).astype(int), round(_SLICE_M / voxels.cell_m)
    solid = [voxels.are_solid(np.column_stack([columns, layers + offset])) for offset in range(-reach, reach + 1)]
    shades = (0.25 * np.any(solid, axis=0) + 0.4 * solid[reach]).reshape(4 * voxels.bricks.shape[0] // step, -1)
    axes.imshow(shades.T, "Greys", vmin=0, vmax=1, origin="lower", extent=(left, right, bottom, top))
    axes.use_sticky_edges = False


def _draw_triangles(axes: Axes, corners: Array, course: Course, height_m: float | None) -> None:
    """Their outlines at this height, or at the route's; and in a lighter shade, a little above and below that."""
    if height_m is None:
        heights_m = [stop[2] for stop in (course.start, *course.goals)]
        height_m = float(np.mean(heights_m)) if course.goals else course.start[2] + _OVER_GROUND_M
    for offset_m, colour in ((-_SLICE_M, "#c9c9c9"), (_SLICE_M, "#c9c9c9"), (0.0, "#4b4b4b")):
        are_above = corners[..., 2] > height_m + offset_m
        cut = corners[are_above.any(axis=1) & ~are_above.all(axis=1)].astype(float)
        edges = np.stack([cut, np.roll(cut, -1, axis=1)], axis=2)
        a, b = edges[np.diff(edges[..., 2] > height_m + offset_m, axis=2)[..., 0]].transpose(1, 0, 2)  # two of each
        ends = a + (b - a) * (height_m + offset_m - a[:, 2:]) / (b - a)[:, 2:]
        lines = np.pad(ends[:, :2].reshape(-1, 2, 2), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
        axes.plot(*lines.reshape(-1, 2).T, color=colour, linewidth=0.9, zorder=1, rasterized=True)


def _draw_path(axes: Axes, path: FlownPath) -> Line2D:
    (colour, dashes, _), (x, y, _) = path.style, path.positions.T
    if path.outcome != Outcome.SUCCESS:
        axes.plot(x[-1:], y[-1:], "X", color=colour, markersize=10, markeredgecolor="white", zorder=4)
    return axes.plot(x, y, color=colour, linestyle=dashes, linewidth=1.6)[0]

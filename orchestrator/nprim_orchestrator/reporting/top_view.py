"""A world from above and from the side, with the flights through it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from nprim_models.core.geometry import Array
from nprim_orchestrator.reporting.mover_view import CIRCLE, SQUARE, MoverView
from nprim_orchestrator.reporting.style import PAGE_IN, Sheet, Style
from nprim_sim_workers.env.judge import Outcome
from nprim_sim_workers.env.track_history import NO_HISTORY
from nprim_sim_workers.worlds.scenario import Course
from nprim_sim_workers.worlds.voxels import Voxels

_CLOSE_M = np.array([7.5, 4.0])  # half the size of a close-up
_SLICE_M = 0.6  # voxels up to this far above and below the slice are drawn in a lighter shade
_OVER_GROUND_M = 2.2  # the height of the slice through a bare scan
_UNFLOWN_S = 10.0  # of the movers' ways, in a world that is drawn without a flight
_TRAIL_S = 2.0  # of the movers' ways, before the end of a flight
_AROUND_M = 1.5  # that an overview shows beyond all that it must hold
_SECTION = (400, 40)  # the places along a path, and the heights, at which the side view looks for obstacles
_SECTION_M = 0.15  # within which it finds one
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


def overview(course: Course, paths: Sequence[FlownPath], width_in: float = PAGE_IN) -> Figure:
    """Draw the whole course from above, and these flights also from the side.

    Movers are shown at the start, with the ways that they go.
    """
    sheet, boxes = Sheet(width_in), _extent(course, paths)
    (length_m, breadth_m), left_in = np.ptp(boxes, axis=0), 0.55
    height_in = float(np.clip((width_in - left_in) * breadth_m / length_m, 0.9, 0.6 * width_in))
    (axes,) = sheet.row(1, height_in, left_in, below_in=0.1 if paths else 0.4)
    draw_course(axes, course)
    legend = {_label(path): _draw_path(axes, path, 1) for path in paths}
    view = MoverView(axes, course.world.movers)
    view.show(0.0)
    view.show_ways(0.0, max((path.end_s for path in paths), default=_UNFLOWN_S))
    # The limits are widened to the panel's shape, so that both views have one x axis.
    half_m = (
        0.53 * max(length_m / (width_in - left_in), breadth_m / height_in) * np.array([width_in - left_in, height_in])
    )
    (left, bottom), (right, top) = boxes.mean(axis=0) - half_m, boxes.mean(axis=0) + half_m
    axes.set(xlim=(left, right), ylim=(bottom, top))
    if paths:
        (side,) = sheet.row(1, 0.12 * width_in + 0.2, left_in)
        _draw_side(side, course, paths)
        side.set(xlim=(left, right), xlabel=axes.get_xlabel())
        axes.set(xlabel="", xticks=[])
    return sheet.finished(legend)


def _label(path: FlownPath) -> str:
    return path.name if path.outcome == Outcome.SUCCESS else f"{path.name}: {path.outcome.replace('_', ' ')}"


def _extent(course: Course, paths: Sequence[FlownPath]) -> Array:
    """Return the corners (2, 2) of the area that holds the still obstacles, the stops and the paths."""
    world = course.world
    parts = [np.array([course.start, *course.goals]), *world.solids, *(path.positions for path in paths)]
    parts += [world.voxels.box] if world.voxels else []
    parts += [world.surfaces.corners.reshape(-1, 3)] if world.surfaces else []
    parts += [world.movers.centres_at(0.0)] if world.movers else []
    parts += [world.boxes[:, :2] + sign * world.boxes[:, 3:5] for sign in (-1, 1)]
    corners = np.array([(part[:, :2].min(axis=0), part[:, :2].max(axis=0)) for part in parts if len(part)])
    return np.array([corners[:, 0].min(axis=0) - _AROUND_M, corners[:, 1].max(axis=0) + _AROUND_M])


def _draw_side(axes: Axes, course: Course, paths: Sequence[FlownPath]) -> None:
    """Draw the heights against x, and what stands straight above and below the longest flight."""
    for path in paths:
        _draw_path(axes, path, 2)
    heights_m = np.concatenate([path.positions[:, 2] for path in paths])
    low_m, high_m = max(heights_m.min() - 4, 0.0), heights_m.max() + 1.5
    way = max((path.positions[:, :2] for path in paths), key=lambda way: math.dist(way[0], way[-1]))
    steps = np.linspace(0, len(way) - 1, _SECTION[0])
    points = np.empty((*_SECTION, 3))
    points[..., :2] = np.column_stack([np.interp(steps, np.arange(len(way)), axis) for axis in way.T])[:, None]
    points[..., 2] = np.linspace(low_m + _SECTION_M, high_m, _SECTION[1])
    stretches = np.array_split(points.reshape(-1, 3), _SECTION[0] // 10)  # a short one is tested against few solids
    solid = np.concatenate([part[course.world.clearance_m(part) < _SECTION_M] for part in stretches])
    axes.plot(solid[:, 0], solid[:, 2], "s", color="#b9b9b9", markersize=1.6, zorder=1, rasterized=True)
    axes.set(ylim=(low_m, high_m), ylabel=_axis_name("z", course.origin[2]))
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))


def _axis_name(axis: str, shift_m: float) -> str:
    return f"{axis} {'-+'[shift_m < 0]} {abs(shift_m):.0f} (m)" if round(shift_m) else f"{axis} (m)"


def close_up(course: Course, path: FlownPath) -> Figure:
    """Draw the place where a flight ended, with the movers and the tracks at that time."""
    figure, end = Figure(figsize=(2.8, 2.8 * _CLOSE_M[1] / _CLOSE_M[0])), path.positions[-1]
    axes = figure.add_axes((0, 0, 1, 1))
    draw_course(axes, course, float(end[2]))
    _draw_path(axes, path, 1)
    view = MoverView(axes, course.world.movers)
    view.show(path.end_s, float(end[2]), path.last_tracks)
    view.show_ways(max(path.end_s - _TRAIL_S, 0.0), path.end_s)
    (left, bottom), (right, top) = end[:2] - _CLOSE_M, end[:2] + _CLOSE_M
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    return figure


def draw_course(axes: Axes, course: Course, height_m: float | None = None) -> None:
    """Draw the still obstacles, the start and the goals. Voxels and meshes are sliced, at `height_m` if given."""
    world = course.world
    trunks = world.cylinders[:, None, :2] + world.cylinders[:, None, 2:3] * CIRCLE
    turns = np.exp(1j * world.columns[:, 4:5]) * ((world.columns[:, None, 2:4] * SQUARE) @ (1, 1j))
    columns = world.columns[:, None, :2] + np.stack([turns.real, turns.imag], axis=-1)
    boxes = world.boxes[:, None, :2] + world.boxes[:, None, 3:5] * SQUARE
    for outlines, colour in ((boxes, "#b9b9b9"), (trunks, "#6b6b6b"), (columns, "#6b6b6b")):
        if len(outlines):
            axes.add_collection(PolyCollection(outlines, facecolor=colour, linewidth=0))
    rods = np.pad(world.capsules[:, [0, 1, 3, 4]].reshape(-1, 2, 2), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    axes.plot(*rods.reshape(-1, 2).T, color="#b9b9b9", linewidth=0.8, zorder=1)
    if world.voxels:
        _draw_cubes(axes, world.voxels, course, height_m)
    if world.surfaces:
        _draw_triangles(axes, world.surfaces.corners, course, height_m)
    if course.goals:
        axes.plot(*course.start[:2], "ko", markersize=4)
    for goal in course.goals:
        axes.add_patch(Circle(goal[:2], course.tolerance_m, fill=False))
        axes.plot(*goal[:2], "k*", markersize=4)
    axes.set(aspect="equal", xlabel=_axis_name("x", course.origin[0]), ylabel=_axis_name("y", course.origin[1]))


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


def _draw_path(axes: Axes, path: FlownPath, upward: int) -> Line2D:
    """Draw one of its coordinates against x."""
    (colour, dashes, _), x, y = path.style, path.positions[:, 0], path.positions[:, upward]
    if path.outcome != Outcome.SUCCESS:
        axes.plot(x[-1:], y[-1:], "X", color=colour, markersize=8, markeredgecolor="white", zorder=4)
    return axes.plot(x, y, color=colour, linestyle=dashes, linewidth=1.1)[0]

"""A flight as a GIF: the whole course, and a close view of what the aircraft saw and planned."""

import io

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image

from nprim_models.core.geometry import Array
from nprim_orchestrator.reporting.mover_view import MoverView
from nprim_orchestrator.reporting.top_view import draw_course
from nprim_sim_workers.core.time_step import STEP_S
from nprim_sim_workers.env.recording import Recording
from nprim_sim_workers.env.track_history import held_at
from nprim_sim_workers.worlds.scenario import Course

_FRAME_S = 0.1  # of flight between frames
_MAX_FRAMES = 200  # a longer flight gets longer steps
_LAST_FRAME_MS = 2500  # how long the ending is shown
_CLOSE_M = np.array([9.0, 3.6])  # half the size of the close view
_BAND_M = 0.75  # returns are drawn up to this far above and below the aircraft


def animate(
    course: Course, positions: Array, recording: Recording, tracks: Array, radius_m: float, title: str
) -> bytes:
    """Return the GIF. `positions` (n, 3) are STEP_S apart, and `tracks` is the flight's track history."""
    figure = Figure(figsize=(8, 6.4), dpi=90, layout="constrained")
    canvas, (whole, close) = FigureCanvasAgg(figure), figure.subplots(2, 1, height_ratios=(1, 1.1))
    for axes in (whole, close):
        draw_course(axes, course)
    whole.plot(*positions[:, :2].T, color="#c6dbef", linewidth=1)
    whole.set_title(title)
    whole.autoscale_view()
    key = f"Red: returns within {_BAND_M:g} m of its height. Green: the plan."
    if course.world.movers or len(tracks):
        key += "\nPurple: movers, paler above or below it. Black: tracks, and their next second."
    close.set(xticks=[], yticks=[], ylabel="", xlabel=key)
    far_view, close_view = (MoverView(axes, course.world.movers) for axes in (whole, close))
    trails = [axes.plot([], [], color="#0072b2", animated=True)[0] for axes in (whole, close)]
    (returns,), (plan,) = close.plot([], [], ".", color="#d55e00", markersize=2), close.plot([], [], color="#009e73")
    body = close.add_patch(Circle((0, 0), radius_m, color="#0072b2", zorder=5))
    clock = close.text(0.01, 0.93, "", transform=close.transAxes, backgroundcolor="white")
    close.set(xlim=(-_CLOSE_M[0], _CLOSE_M[0]), ylim=(-_CLOSE_M[1], _CLOSE_M[1]))
    canvas.draw()
    figure.set_layout_engine("none")
    background = canvas.copy_from_bbox(figure.bbox)
    close.xaxis.set_visible(False)  # its label stays on the canvas, and would be drawn over itself

    stride, frames = max(round(_FRAME_S / STEP_S), len(positions) // _MAX_FRAMES), []
    for step in [*range(0, len(positions) - 1, stride), len(positions) - 1]:
        place, (seen, planned) = positions[step], recording.at(step * STEP_S)
        returns.set_data(*seen[np.abs(seen[:, 2] - place[2]) < _BAND_M, :2].T)
        plan.set_data(*planned[:, :2].T)
        body.set_center(tuple(place[:2]))
        clock.set_text(f"{step * STEP_S:.1f} s, z = {place[2]:.1f} m")
        (left, bottom), (right, top) = place[:2] - _CLOSE_M, place[:2] + _CLOSE_M
        close.set(xlim=(left, right), ylim=(bottom, top))
        far_view.show(step * STEP_S, place[2])
        close_view.show(step * STEP_S, place[2], held_at(tracks, step * STEP_S))
        canvas.restore_region(background)
        whole.draw_artist(far_view.bodies)
        figure.draw_artist(close)
        for axes, trail in zip((whole, close), trails, strict=True):
            trail.set_data(*positions[: step + 1, :2].T)
            axes.draw_artist(trail)
        frames.append(
            Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
        )
    gif, durations_ms = io.BytesIO(), [round(1e3 * stride * STEP_S)] * (len(frames) - 1) + [_LAST_FRAME_MS]
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations_ms, loop=0)
    return gif.getvalue()

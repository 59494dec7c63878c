"""Movers from above, and the aircraft's tracks of them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba

from nprim_models.core.geometry import Array
from nprim_sim_workers.env.track_history import CENTRE, NO_HISTORY, RADIUS, VELOCITY
from nprim_sim_workers.worlds.movers import Movers

_MOVER_COLOUR = "#7b3294"  # no planner's line has it
_PALE = 0.3  # the opacity of a mover that is above or below the aircraft
_LEVEL_M = 0.5  # a mover that comes this near to the aircraft's height is level with it
_AHEAD_S = 1.0  # a track's line ends where it is expected after this long
_WAY_STEP_S = 0.1  # between the points of a mover's way
_ANGLES_RAD = np.linspace(0, 2 * np.pi, 25)
CIRCLE = np.column_stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)])
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class MoverView:
    """Draws on one pair of axes. It shows nothing until it is given a time, and can be given one after another."""

    def __init__(self, axes: Axes, movers: Movers) -> None:
        self._axes, self._movers = axes, movers
        self.bodies = PolyCollection([], linewidth=0, zorder=1.5)
        self._tracks = LineCollection([], colors="black", linewidth=0.9, zorder=3)
        for collection in (self.bodies, self._tracks):
            axes.add_collection(collection, autolim=False)

    def show(self, time_s: float, height_m: float | None = None, tracks: Array = NO_HISTORY) -> None:
        """Show the movers at a time, paler if they are off the aircraft's height, and these rows of its tracks."""
        movers, centres = self._movers, self._movers.centres_at(time_s)
        shapes = zip(movers.is_round, movers.half_sizes_m[:, :2], centres[:, :2], strict=True)
        self.bodies.set_verts([centre + half * (CIRCLE if is_round else SQUARE) for is_round, half, centre in shapes])
        gaps_m = (
            np.zeros(len(movers)) if height_m is None else abs(centres[:, 2] - height_m) - movers.half_sizes_m[:, 2]
        )
        self.bodies.set_facecolor([to_rgba(_MOVER_COLOUR, 1.0 if gap_m < _LEVEL_M else _PALE) for gap_m in gaps_m])
        rings = [row[CENTRE][:2] + row[RADIUS] * CIRCLE for row in tracks]
        lines = [row[CENTRE][:2] + np.outer([0, _AHEAD_S], row[VELOCITY][:2]) for row in tracks]
        self._tracks.set_segments(rings + lines)

    def show_ways(self, from_s: float, to_s: float) -> None:
        """Add the lines that the movers' centres follow between two times."""
        if self._movers:
            times_s = np.append(np.arange(from_s, to_s, _WAY_STEP_S), to_s)
            ways = np.stack([self._movers.centres_at(time_s)[:, :2] for time_s in times_s], axis=1)
            self._axes.add_collection(
                LineCollection(list(ways), colors=_MOVER_COLOUR, alpha=_PALE, linewidth=0.7, zorder=1)
            )

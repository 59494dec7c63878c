"""The tracks that an aircraft held during a flight, as one table for drawing and storing."""

from collections.abc import Iterable

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.planners.tracks import Tracks

TIME, ID, CENTRE, VELOCITY, RADIUS, HALF_HEIGHT = 0, 1, slice(2, 5), slice(5, 8), 8, 9  # the table's columns
WIDTH = 10
NO_HISTORY = np.empty((0, WIDTH))
_HELD_S = 0.25  # the table has no row for a scan without tracks, so rows older than this count as ended


def tabulated(history: Iterable[Tracks]) -> Array:
    """Return (n, WIDTH): a row for each track at each time."""
    tables = [
        np.column_stack(
            [
                np.full(len(one.ids), one.time_s),
                one.ids,
                one.centres_W,
                one.velocities_W,
                one.radii_m,
                one.half_heights_m,
            ]
        )
        for one in history
    ]
    return np.vstack([NO_HISTORY, *tables])


def held_at(table: Array, time_s: float) -> Array:
    """Return the rows of the newest tracks at a time, with their centres predicted to that time."""
    recent = table[(table[:, TIME] <= time_s) & (table[:, TIME] > time_s - _HELD_S)]
    rows = recent[recent[:, TIME] == recent[:, TIME].max(initial=-np.inf)]
    rows[:, CENTRE] += (time_s - rows[:, TIME, None]) * rows[:, VELOCITY]
    rows[:, TIME] = time_s
    return rows
